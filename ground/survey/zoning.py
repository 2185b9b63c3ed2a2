"""Assignment of one zone class to each cell from its accumulated views, with small regions removed."""

import cv2
import numpy as np

from ground.geo.local_grid import LocalGrid
from ground.geo.zones import NO_DATA_CLASS
from ground.survey.cell_accumulator import CellAccumulator, compute_in_distribution_mask, compute_observed_mask
from ground.survey.spot_zones import DEFAULT_SPOT_BUFFER_M, buffer_cells, remove_undersized_targets
from ground.survey.tiles import compute_slices, pad_grid

# Class indices, and their names in the output files. The grader's labels follow; plain "crop" has no grade.
NON_CROP, OUT_OF_DISTRIBUTION, CROP = range(3)
BASE_ZONE_NAMES = ("non-crop", "unfamiliar", "crop")

MAX_SMALL_REGION_CELLS = 5
MIN_GRADE_REGION_M2 = 2.0
VOTE_RADIUS_M = 2.0
BLOCK_MARGIN_M = 6.4
# Used instead of a box filter, whose running sums leave rounding residue in cells that have no votes.
_MEAN_KERNEL = np.full(3, 1 / 3, np.float32)


def classify_block(accumulator: CellAccumulator, block: LocalGrid) -> np.ndarray:
    """Return the class index of each cell, or the no-data value where a cell has fewer than two views."""
    cell_size_m = block.cell_size_m
    padded_block = pad_grid(block, round(BLOCK_MARGIN_M / cell_size_m))
    cells = accumulator.tiles.read(padded_block)
    is_in_distribution = compute_in_distribution_mask(cells)
    is_observed = compute_observed_mask(cells)
    classes = np.select([is_in_distribution, is_observed], [NON_CROP, OUT_OF_DISTRIBUTION], NO_DATA_CLASS).astype(
        np.uint8
    )
    is_crop = accumulator.compute_crop_mask(cells)
    if spot := accumulator.model.spot:
        is_target = remove_undersized_targets(is_crop, spot.min_size_m, cell_size_m)
        is_crop = buffer_cells(is_target, DEFAULT_SPOT_BUFFER_M, cell_size_m) & is_observed
    else:
        is_crop = remove_small_regions(is_crop, is_in_distribution)
    classes[is_crop] = CROP
    if accumulator.grade_labels:
        classes[is_crop] += _assign_grades(cells["votes"], is_crop, cell_size_m)[is_crop]
    return classes[compute_slices(block, padded_block)]


def remove_small_regions(is_crop: np.ndarray, is_in_distribution: np.ndarray) -> np.ndarray:
    """Remove small crop regions and fill small holes. A hole with an out-of-distribution cell is never filled."""
    crop_labels, is_small_region = _label_regions(is_crop, connectivity=4)
    is_crop = is_crop & ~is_small_region[crop_labels]
    hole_labels, is_fillable_hole = _label_regions(~is_crop, connectivity=8)
    is_fillable_hole[hole_labels[~is_in_distribution]] = False
    return np.asarray(is_crop | is_fillable_hole[hole_labels])


def _label_regions(mask: np.ndarray, connectivity: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's connected-component label, and for each label whether its component is small."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=connectivity)
    return labels, statistics[:, cv2.CC_STAT_AREA] <= MAX_SMALL_REGION_CELLS


def _assign_grades(votes: np.ndarray, is_crop: np.ndarray, cell_size_m: float) -> np.ndarray:
    """Return each cell's winning vote index. Votes diffuse only through crop, so they never reach the next plot."""
    from rasterio.features import sieve

    crop_weights = is_crop.astype(np.float32)
    planes = [plane * crop_weights for plane in np.moveaxis(votes, 2, 0)]
    for _ in range(round(VOTE_RADIUS_M / cell_size_m)):
        planes = [cv2.sepFilter2D(plane, -1, _MEAN_KERNEL, _MEAN_KERNEL) * crop_weights for plane in planes]
    winners = np.argmax(planes, axis=0).astype(np.uint8)
    return np.asarray(sieve(winners, round(MIN_GRADE_REGION_M2 / cell_size_m**2), mask=is_crop))
