"""Training cells from brush strokes. Each block of ground is cached, so a stroke resamples only those it touches."""

import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from edge.common.errors import InputError
from ground.learning.painting.document import PaintedImage, Stroke
from ground.learning.painting.images import FileVersion, open_painted_image, to_bounds
from ground.learning.score_grid import (
    ImageSource,
    Window,
    compute_grid_shape,
    get_inner_window,
    iterate_windows,
    pad_window,
    resize_image,
    scale_window,
)
from ground.learning.small_targets import enlarge_small_targets
from models.fit.cell_samples import (
    NO_DATA,
    NON_SPRAY,
    SAMPLING_GSD_M,
    SPRAY,
    TILE_SIDE_CELLS,
    UNSURE,
    RegionSamples,
    resample_labelled_image,
    sample_region,
)
from models.spray.cell_features import CELL_SIZE_M

BRUSH_LABELS = {"spray": SPRAY, "non-spray": NON_SPRAY, "erase": UNSURE}
PX_PER_CELL = round(CELL_SIZE_M / SAMPLING_GSD_M)
BLOCK_SIDE_CELLS = 32
MAX_BLOCK_COUNT = 250  # the samples of one take up to 1 MB
# A block gets more tiles the more of it is painted.
MIN_TILES_PER_BLOCK = 12
MAX_TILES_PER_BLOCK = 24
CELLS_PER_TILE = 4
SUBPIXEL_BITS = 3


class PaintedBlock(NamedTuple):
    image: PaintedImage  # with only the strokes that touch the block
    version: FileVersion
    cell_size_m: float
    is_spot: bool
    edges: tuple[int, int, int, int]  # top, bottom, left and right, in cells


def list_painted_blocks(
    images: tuple[PaintedImage, ...], cell_size_m: float, is_spot: bool
) -> tuple[PaintedBlock, ...]:
    blocks = tuple(block for image in images if image.strokes for block in _iterate_blocks(image, cell_size_m, is_spot))
    if len(blocks) > MAX_BLOCK_COUNT:
        max_area_ha = MAX_BLOCK_COUNT * (BLOCK_SIDE_CELLS * cell_size_m) ** 2 / 1e4
        raise InputError(f"The strokes are spread over more than {max_area_ha:.1f} ha. Undo some, and paint zoomed in.")
    return blocks


def _iterate_blocks(image: PaintedImage, cell_size_m: float, is_spot: bool) -> Iterator[PaintedBlock]:
    version = FileVersion.from_path(Path(image.path))
    with open_painted_image(image) as source:
        grid_shape = compute_grid_shape(source, cell_size_m)
        windows = list(iterate_windows(grid_shape, BLOCK_SIDE_CELLS))
        boxes = shapely.box(*np.transpose([to_bounds(window, source, grid_shape) for window in windows]))
    paths = [shapely.LineString(stroke.points[:1] + stroke.points) for stroke in image.strokes]
    areas = shapely.buffer(paths, [stroke.radius for stroke in image.strokes], quad_segs=2)
    stroke_indices, block_indices = shapely.STRtree(boxes).query(areas, "intersects")
    for block_index in np.unique(block_indices).tolist():
        strokes = tuple(image.strokes[index] for index in np.sort(stroke_indices[block_indices == block_index]))
        if any(stroke.brush != "erase" for stroke in strokes):
            rows, columns = windows[block_index]
            edges = rows.start, rows.stop, columns.start, columns.stop
            yield PaintedBlock(image.model_copy(update={"strokes": strokes}), version, cell_size_m, is_spot, edges)


@lru_cache(maxsize=MAX_BLOCK_COUNT + 20)
def sample_block(block: PaintedBlock, seed: int) -> RegionSamples:
    """The ground around the block is context, and has no labels."""
    top, bottom, left, right = block.edges
    window = slice(top, bottom), slice(left, right)
    with open_painted_image(block.image) as source:
        grid_shape = compute_grid_shape(source, block.cell_size_m)
        padded_window = pad_window(window, TILE_SIDE_CELLS // 2, grid_shape)
        image, data_mask = source.read(scale_window(padded_window, grid_shape, source.shape))
    rows, columns = padded_window
    mask = np.full(
        (PX_PER_CELL * (rows.stop - rows.start), PX_PER_CELL * (columns.stop - columns.start)), UNSURE, np.uint8
    )
    inner_pixels = scale_window(get_inner_window(window, padded_window), (1, 1), (PX_PER_CELL, PX_PER_CELL))
    # Strokes are drawn beyond the block, so that its edge does not cut a large target into a small one.
    strokes_mask = _draw_strokes(block.image.strokes, source, grid_shape, padded_window)
    labels = (enlarge_small_targets(strokes_mask, PX_PER_CELL) if block.is_spot else strokes_mask)[inner_pixels]
    mask[inner_pixels] = labels
    painted_cell_count = np.count_nonzero(labels != UNSURE) / PX_PER_CELL**2
    image, mask = resample_labelled_image(
        resize_image(image, mask.shape), mask, block.cell_size_m / PX_PER_CELL, block.cell_size_m
    )
    if data_mask is not None:
        mask = np.where(resize_image(data_mask, mask.shape), mask, np.uint8(NO_DATA))
    tile_count = min(max(math.ceil(painted_cell_count / CELLS_PER_TILE), MIN_TILES_PER_BLOCK), MAX_TILES_PER_BLOCK)
    return sample_region(image, mask, tile_count, np.random.default_rng([seed, *block.edges]))


def _draw_strokes(
    strokes: tuple[Stroke, ...], source: ImageSource, grid_shape: tuple[int, int], window: Window
) -> np.ndarray:
    """Return the mask of the cells `window`, at `PX_PER_CELL`."""
    left, top, right, bottom = to_bounds(window, source, grid_shape)
    height_px, width_px = (PX_PER_CELL * (span.stop - span.start) for span in window)
    scales_px = np.array([width_px / (right - left), height_px / (bottom - top)])
    mask = np.full((height_px, width_px), UNSURE, np.uint8)
    for stroke in strokes:
        points_px = (np.array(stroke.points[:1] + stroke.points) - (left, top)) * scales_px - 0.5
        vertices = np.rint(points_px * 2**SUBPIXEL_BITS).astype(np.int32)
        thickness_px = min(max(round(2 * stroke.radius * scales_px[0]), 1), 2**15 - 1)
        cv2.polylines(mask, [vertices], False, (BRUSH_LABELS[stroke.brush],), thickness_px, shift=SUBPIXEL_BITS)
    return mask
