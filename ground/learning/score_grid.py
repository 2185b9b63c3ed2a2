"""Classification of every cell of an image of any size, a tile at a time, and the pixel mask that follows from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.errors import InputError
from ground.survey.spot_zones import count_min_target_cells, remove_undersized_targets
from models.callbacks import ProgressCallback
from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE
from models.spray.cell_model import CellModel

# The levels of a grid. Those up to `FULL_LEVEL` are spray fractions.
FULL_LEVEL = 253
THRESHOLD_LEVEL = FULL_LEVEL / 2
UNKNOWN_LEVEL = 254  # out of distribution
NO_DATA_LEVEL = 255

MAX_CELL_COUNT = 200_000_000
MAX_TILE_RASTER_PX = 768
MAX_TILE_SOURCE_PX = 3072
BLOCK_SIDE = 2048  # of the blocks in which a grid or a mask is processed
MIN_DATA_FRACTION = 0.75  # of a valid cell

Window = tuple[slice, slice]  # rows and columns


@dataclass(frozen=True)
class ImageSource:
    name: str
    shape: tuple[int, int]
    size_m: tuple[float, float]  # the ground that its rows and its columns span
    read: Callable[[Window], tuple[np.ndarray, np.ndarray | None]]  # BGR, and 1 where it has data (None: everywhere)

    @classmethod
    def from_image(cls, name: str, image: np.ndarray, gsd_m: float) -> "ImageSource":
        height, width = image.shape[:2]
        return cls(name, (height, width), (height * gsd_m, width * gsd_m), lambda window: (image[window], None))


class RasterTile(NamedTuple):
    """The arguments of `CellModel.describe_cells` for a window of cells with their context."""

    raster: np.ndarray
    valid_mask: np.ndarray
    selection_mask: np.ndarray
    data_mask: np.ndarray  # `selection_mask` within the window


@dataclass(frozen=True, eq=False)
class ScoreGrid:
    """A level for each cell. The cells span the image exactly."""

    levels: np.ndarray

    def render_mask(self, shape: tuple[int, ...], window: Window | None = None) -> np.ndarray:
        """Return `window` of a mask of `shape`. Levels are interpolated, so an edge can fall inside a cell."""
        if window is None:
            mask = np.empty(shape[:2], np.uint8)
            for block in iterate_windows(shape, BLOCK_SIDE):
                mask[block] = self.render_mask(shape, block)
            return mask
        rows, columns = window
        cells_per_px = np.divide(self.levels.shape, shape[:2])
        cell_window = pad_window(scale_window(window, shape, self.levels.shape), 2, self.levels.shape)
        first_cell = (np.array([rows.start, columns.start]) + 0.5) * cells_per_px - 0.5
        first_row, first_column = first_cell - [cells.start for cells in cell_window]
        cell_from_pixel = np.array([[cells_per_px[1], 0, first_column], [0, cells_per_px[0], first_row]])

        def interpolate(plane: np.ndarray) -> np.ndarray:
            size_px = columns.stop - columns.start, rows.stop - rows.start
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(plane, cell_from_pixel, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)

        levels = self.levels[cell_window]
        is_unknown = levels > FULL_LEVEL
        is_spray = interpolate(np.where(is_unknown, np.uint8(0), levels)) > THRESHOLD_LEVEL
        mask = np.where(is_spray, np.uint8(SPRAY), np.uint8(NON_SPRAY))
        if is_unknown.any():
            mask[interpolate(is_unknown * np.uint8(255)) > 127] = UNSURE
        return mask

    def compute_fractions(self) -> tuple[float, float]:
        """Return the spray fraction and the unknown fraction of the cells that have data."""
        counts = np.zeros(256)
        for window in iterate_windows(self.levels.shape, BLOCK_SIDE):
            counts += np.bincount(self.levels[window].ravel(), minlength=256)
        cell_count = max(counts[:NO_DATA_LEVEL].sum(), 1)
        return float(counts[is_spray_level(np.arange(256))].sum() / cell_count), float(
            counts[UNKNOWN_LEVEL] / cell_count
        )


def is_spray_level(levels: np.ndarray) -> np.ndarray:
    return np.asarray((levels > THRESHOLD_LEVEL) & (levels <= FULL_LEVEL))


def score_image(model: CellModel, source: ImageSource, report_progress: ProgressCallback | None = None) -> ScoreGrid:
    """Classify each cell of `source` from one view. It needs one byte for each cell, and memory for one tile."""
    levels = np.full(compute_grid_shape(source, model.cell_size_m), NO_DATA_LEVEL, np.uint8)
    windows = list_tile_windows(model, source, MAX_TILE_RASTER_PX)
    for index, window in enumerate(windows, 1):
        if tile := read_raster_tile(model, source, window):
            embeddings = model.describe_cells(tile.raster, tile.valid_mask, tile.selection_mask).embeddings
            levels[window][tile.data_mask] = compute_levels(model, embeddings)
        if report_progress:
            report_progress(index, len(windows))
    return build_score_grid(model, levels)


def compute_levels(model: CellModel, embeddings: np.ndarray) -> np.ndarray:
    levels = np.rint(model.compute_spray_fraction(embeddings[:, None]) * FULL_LEVEL)
    return np.where(embeddings.any(axis=1), levels, UNKNOWN_LEVEL).astype(np.uint8)


def build_score_grid(model: CellModel, levels: np.ndarray) -> ScoreGrid:
    """For a spot model, the targets under its minimum size are cleared in `levels`."""
    min_size_m = model.spot.min_size_m if model.spot else 0
    margin_cells = count_min_target_cells(min_size_m, model.cell_size_m)
    if margin_cells > 1:
        for window in iterate_windows(levels.shape, BLOCK_SIDE):
            padded_window = pad_window(window, margin_cells, levels.shape)
            is_target = is_spray_level(levels[padded_window])
            is_undersized = is_target & ~remove_undersized_targets(is_target, min_size_m, model.cell_size_m)
            levels[window][is_undersized[get_inner_window(window, padded_window)]] = 0
    return ScoreGrid(levels)


def compute_grid_shape(source: ImageSource, cell_size_m: float) -> tuple[int, int]:
    row_count, column_count = (round(side_m / cell_size_m) for side_m in source.size_m)
    gsd_m = max(np.divide(source.size_m, source.shape))
    if gsd_m > cell_size_m * 1.001:
        raise InputError(
            f"{source.name} has pixels of {gsd_m:.3g} m, and the model's cells are {cell_size_m:g} m. "
            "Check any --gsd, or pass a finer image."
        )
    if row_count * column_count > MAX_CELL_COUNT:
        raise InputError(
            f"{source.name} covers over {MAX_CELL_COUNT * cell_size_m**2 / 1e4:.0f} ha. Export one field only."
        )
    if not (row_count and column_count):
        raise InputError(f"{source.name} shows less than one cell of {cell_size_m:g} m. Check --gsd.")
    return row_count, column_count


def list_tile_windows(model: CellModel, source: ImageSource, max_raster_px: int) -> list[Window]:
    """Split the cells of `source` into tiles."""
    grid_shape = compute_grid_shape(source, model.cell_size_m)
    source_px_per_cell = max(np.divide(source.shape, grid_shape))
    side_cells = max(int(min(max_raster_px / model.block_px, MAX_TILE_SOURCE_PX / source_px_per_cell)), 1)
    return list(iterate_windows(grid_shape, side_cells))


def read_raster_tile(model: CellModel, source: ImageSource, window: Window) -> RasterTile | None:
    """Return the cells `window` at the resolution of `model`, or None if they have no data."""
    grid_shape = compute_grid_shape(source, model.cell_size_m)
    padded_window = pad_window(window, model.context_cells + 1, grid_shape)
    row_count, column_count = (cells.stop - cells.start for cells in padded_window)
    image, data_mask = source.read(scale_window(padded_window, grid_shape, source.shape))
    valid_mask = np.ones((row_count, column_count), bool)
    if data_mask is not None:
        valid_mask = resize_image(data_mask * np.uint8(255), valid_mask.shape) > 255 * MIN_DATA_FRACTION
    inner_window = get_inner_window(window, padded_window)
    selection_mask = np.zeros_like(valid_mask)
    selection_mask[inner_window] = valid_mask[inner_window]
    if not selection_mask.any():
        return None
    raster = resize_image(image, (row_count * model.block_px, column_count * model.block_px))
    return RasterTile(raster, valid_mask, selection_mask, data_mask=valid_mask[inner_window])


def read_overview(source: ImageSource, max_side_px: int, window: Window | None = None) -> np.ndarray:
    """Return `window` of `source`, or all of it, reduced to at most `max_side_px`."""
    rows, columns = window or (slice(0, source.shape[0]), slice(0, source.shape[1]))
    shape = rows.stop - rows.start, columns.stop - columns.start
    scale = min(max_side_px / max(shape), 1)
    overview = np.zeros((max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1), 3), np.uint8)
    for block in iterate_windows(shape, BLOCK_SIDE):
        target = overview[scale_window(block, shape, overview.shape)]
        if target.size:
            target[:] = resize_image(source.read(shift_window(block, rows.start, columns.start))[0], target.shape)
    return overview


def resize_image(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    interpolation = cv2.INTER_AREA if shape[0] < len(image) else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=interpolation)


def iterate_windows(shape: tuple[int, ...], side: int) -> Iterator[Window]:
    for top, left in product(range(0, shape[0], side), range(0, shape[1], side)):
        yield slice(top, min(top + side, shape[0])), slice(left, min(left + side, shape[1]))


def pad_window(window: Window, margin: int, shape: tuple[int, ...]) -> Window:
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, length in zip(window, shape[:2], strict=True)
    )
    return rows, columns


def scale_window(window: Window, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Window:
    """Return the part of an array of `new_shape` that `window` is of an array of `shape`."""
    rows, columns = (
        slice(round(span.start * new_length / length), round(span.stop * new_length / length))
        for span, length, new_length in zip(window, shape[:2], new_shape[:2], strict=True)
    )
    return rows, columns


def get_inner_window(window: Window, padded_window: Window) -> Window:
    """Return `window` relative to `padded_window`."""
    return shift_window(window, -padded_window[0].start, -padded_window[1].start)


def shift_window(window: Window, row_count: int, column_count: int) -> Window:
    rows, columns = window
    return slice(rows.start + row_count, rows.stop + row_count), slice(
        columns.start + column_count, columns.stop + column_count
    )
