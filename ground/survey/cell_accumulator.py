"""Accumulation of all the views of each ground cell into a crop decision and votes for its nitrogen grade."""

import math
from itertools import product
from typing import IO

import numpy as np

from edge.core.crop_lookup import MIN_VIEW_COUNT
from edge.core.target_rate import MIN_GRADE_CONFIDENCE
from edge.perception.pipeline import MIN_CROP_FRACTION_TO_GRADE
from ground.geo.local_grid import LocalGrid
from ground.survey.frame_footprint import FrameFootprint
from ground.survey.tiles import TILE_CELLS, TileStore, compute_slices, get_tile_extent, pad_grid
from models.patch_classifier import PatchClassifier
from models.spray.cell_model import CellModel

REGRADE_WEIGHT_RATIO = 2.0  # A patch is graded again from a view with this many times the weight.
MAX_PATCH_STRIDE_FRACTION = 0.75  # Of a patch's side.
NO_GRADE_VOTE = 0  # The index in `votes` for a prediction of low confidence. The grader's labels follow it.


class CellAccumulator:
    """In flight a cell is classified from its last few views. A survey has dozens, and uses their weighted sum."""

    def __init__(self, model: CellModel, grader: PatchClassifier | None, spill_file: IO[bytes]) -> None:
        self.model = model
        self.grader = grader
        self.grade_labels = grader.labels if grader else ()
        fields = [
            ("embedding_sum", np.float32, (model.axis_count,)),
            ("in_distribution_score", np.float32),  # The weight of in-distribution views, minus that of the others.
            ("votes", np.float32, (1 + len(self.grade_labels),)),
            ("graded_weight", np.float32),  # The best weight at which the patch centred on this cell was graded.
            ("view_count", np.uint16),
            ("in_distribution_count", np.uint16),
        ]
        self.tiles = TileStore(np.dtype(fields), spill_file)

    def add_view(self, footprint: FrameFootprint, frame: np.ndarray, region: LocalGrid, weights: np.ndarray) -> None:
        """Add one frame's view of a `region` within one tile. A frame coarser than the cells is ignored."""
        if footprint.gsd_m > region.cell_size_m:
            return
        margin_cells = self.model.context_cells + 1
        padded_region = pad_grid(region, margin_cells)
        is_visible = weights > 0
        raster = footprint.orthorectify_frame(frame, padded_region, self.model.block_px)
        views = self.model.describe_cells(
            raster, footprint.compute_visibility(padded_region), np.pad(is_visible, margin_cells)
        )
        embeddings = views.embeddings  # An out-of-distribution view is all zeros.
        is_in_distribution = embeddings.any(axis=1)
        view_weights = weights[is_visible] * views.weights

        cells = self.tiles.get_view(region)
        cells["embedding_sum"][is_visible] += embeddings * view_weights[:, None]
        cells["in_distribution_score"][is_visible] += np.where(is_in_distribution, view_weights, -view_weights)
        cells["view_count"] += is_visible
        cells["in_distribution_count"][is_visible] += is_in_distribution
        if self.grader:
            self._grade_patches(self.grader, footprint, frame, region, weights)

    def compute_crop_mask(self, cells: np.ndarray) -> np.ndarray:
        is_classifiable = compute_in_distribution_mask(cells)
        is_crop = np.zeros_like(is_classifiable)
        is_crop[is_classifiable] = (
            self.model.compute_spray_fraction(cells["embedding_sum"][is_classifiable][:, None]) > 0.5
        )
        return is_crop

    def _grade_patches(
        self,
        grader: PatchClassifier,
        footprint: FrameFootprint,
        frame: np.ndarray,
        region: LocalGrid,
        weights: np.ndarray,
    ) -> None:
        """Grade the fully visible patches of crop, which lie on a fixed, overlapping lattice in each tile."""
        cells = self.tiles.get_view(region)
        side = min(max(round(grader.footprint_m / region.cell_size_m), 1), TILE_CELLS)
        row_range, column_range = compute_slices(region, get_tile_extent(region))
        is_crop = None  # Computed on first use: most views improve on no patch.
        for row, column in product(_list_patch_offsets(row_range, side), _list_patch_offsets(column_range, side)):
            patch = np.s_[row : row + side, column : column + side]
            centre = (row + side // 2, column + side // 2)
            if weights[centre] <= REGRADE_WEIGHT_RATIO * cells["graded_weight"][centre] or not weights[patch].all():
                continue
            if is_crop is None:
                is_crop = self.compute_crop_mask(cells)
            if is_crop[patch].mean() < MIN_CROP_FRACTION_TO_GRADE:
                continue
            patch_grid = LocalGrid(region.top - row, region.left + column, (side, side), region.cell_size_m)
            label, confidence = grader.predict_label(
                footprint.orthorectify_frame(frame, patch_grid, grader.size_px / side)
            )
            vote = 1 + self.grade_labels.index(label) if confidence >= MIN_GRADE_CONFIDENCE else NO_GRADE_VOTE
            cells["votes"][patch][..., vote] += is_crop[patch] * weights[centre] * confidence
            cells["graded_weight"][centre] = weights[centre]


def _list_patch_offsets(cell_range: slice, side: int) -> list[int]:
    """List the tile's patch positions on one axis that fit in `cell_range`, relative to its start."""
    patch_count = math.ceil((TILE_CELLS - side) / side / MAX_PATCH_STRIDE_FRACTION) + 1
    starts = np.linspace(0, TILE_CELLS - side, patch_count).astype(int).tolist()
    return [start - cell_range.start for start in starts if cell_range.start <= start <= cell_range.stop - side]


def compute_observed_mask(cells: np.ndarray) -> np.ndarray:
    """Select the cells that have enough views to be classified."""
    return cells["view_count"] >= MIN_VIEW_COUNT


def compute_in_distribution_mask(cells: np.ndarray) -> np.ndarray:
    """Select the cells whose in-distribution views are numerous enough, and outweigh the others."""
    return np.asarray((cells["in_distribution_count"] >= MIN_VIEW_COUNT) & (cells["in_distribution_score"] > 0))
