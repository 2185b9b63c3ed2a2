"""The decisions of a painting's model on the part of an image that is in view."""

import math
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ground.learning.overlay import SPRAY_COLOUR, UNKNOWN_COLOUR
from ground.learning.painting.cache import LruCache
from ground.learning.painting.document import Bounds, PaintedImage
from ground.learning.painting.images import FileVersion, open_painted_image, to_bounds, to_window
from ground.learning.score_grid import (
    FULL_LEVEL,
    NO_DATA_LEVEL,
    THRESHOLD_LEVEL,
    ImageSource,
    ScoreGrid,
    Window,
    build_score_grid,
    compute_grid_shape,
    compute_levels,
    get_inner_window,
    list_tile_windows,
    read_raster_tile,
)
from models.fit.cell_samples import SPRAY, UNSURE
from models.spray.cell_classifier import CellClassifier
from models.spray.fallow_preset import FallowPreset

MAX_VIEW_CELL_COUNT = 60_000  # a larger view is classified around its centre only
TILE_RASTER_PX = 384
MAX_CACHED_TILE_COUNT = 48
OVERLAY_PIXEL_COUNT = 1_000_000
MAX_OVERLAY_PX_PER_CELL = 16
UNCERTAIN_LEVEL_MARGIN = 0.25 * FULL_LEVEL  # on each side of the threshold
UNCERTAIN_COLOUR = (0, 225, 255)
FILL_ALPHA = 95


class PaintingPreview(NamedTuple):
    bounds: Bounds  # of the grid
    grid: ScoreGrid
    is_partial: bool  # whether the view shows more of the image than `bounds`


class _TileFeatures(NamedTuple):
    data_mask: np.ndarray
    features: np.ndarray


# The features of a cell do not depend on the strokes.
_tile_features: LruCache[Hashable, _TileFeatures | None] = LruCache(MAX_CACHED_TILE_COUNT)


def classify_view(model: CellClassifier | FallowPreset, image: PaintedImage, view: Bounds) -> PaintingPreview:
    version = FileVersion.from_path(Path(image.path))
    with open_painted_image(image) as source:
        grid_shape = compute_grid_shape(source, model.cell_size_m)
        view_window = to_window(view, source, grid_shape)
        limited_window = _limit_window(view_window)
        tiles = [tile for tile in list_tile_windows(model, source, TILE_RASTER_PX) if _overlaps(tile, limited_window)]
        window = slice(tiles[0][0].start, tiles[-1][0].stop), slice(tiles[0][1].start, tiles[-1][1].stop)
        levels = np.full([span.stop - span.start for span in window], NO_DATA_LEVEL, np.uint8)
        for tile in tiles:
            _classify_tile(model, source, version, tile, levels[get_inner_window(tile, window)])
    is_partial = any(
        span.start > view_span.start or span.stop < view_span.stop
        for span, view_span in zip(window, view_window, strict=True)
    )
    return PaintingPreview(to_bounds(window, source, grid_shape), build_score_grid(model, levels), is_partial)


def find_uncertain_cells(grid: ScoreGrid) -> np.ndarray:
    """Select the cells near the threshold, except for the single line of them that follows every edge."""
    is_near_threshold = np.abs(grid.levels - np.float32(THRESHOLD_LEVEL)) < UNCERTAIN_LEVEL_MARGIN
    neighbour_counts = cv2.boxFilter(is_near_threshold.view(np.uint8), -1, (3, 3), normalize=False)
    return np.asarray(is_near_threshold & (neighbour_counts >= 5))


def encode_overlay_png(grid: ScoreGrid) -> bytes:
    """Return a transparent image that tints and outlines spray and unknown ground, and hatches uncertain ground."""
    px_per_cell = min(max(math.isqrt(OVERLAY_PIXEL_COUNT // grid.levels.size), 2), MAX_OVERLAY_PX_PER_CELL)
    height_px, width_px = (px_per_cell * length for length in grid.levels.shape)
    mask = grid.render_mask((height_px, width_px))
    colours_bgra = [(0, 0, 0, 0)]
    colour_indices = np.zeros(mask.shape, np.uint8)

    def fill_region(region: np.ndarray, colour: tuple[int, int, int], alpha: int) -> None:
        colour_indices[region] = len(colours_bgra)
        colours_bgra.append((*colour, alpha))

    for value, colour in ((SPRAY, SPRAY_COLOUR), (UNSURE, UNKNOWN_COLOUR)):
        region = mask == value
        fill_region(region, colour, FILL_ALPHA)
        fill_region(region > cv2.erode(region.view(np.uint8), np.ones((3, 3), np.uint8)), colour, 255)
    is_uncertain = cv2.resize(find_uncertain_cells(grid) * np.uint8(255), (width_px, height_px)) > 127
    is_hatched = (np.arange(height_px, dtype=np.uint8)[:, None] + np.arange(width_px, dtype=np.uint8)) % 4 < 2
    fill_region(is_uncertain & is_hatched, UNCERTAIN_COLOUR, 230)
    overlay = np.array(colours_bgra, np.uint8).take(colour_indices, axis=0)
    return cv2.imencode(".png", overlay, [cv2.IMWRITE_PNG_COMPRESSION, 2])[1].tobytes()


def _classify_tile(
    model: CellClassifier | FallowPreset, source: ImageSource, version: FileVersion, window: Window, levels: np.ndarray
) -> None:
    """Write the level of each cell of `window` that has data to `levels`."""
    if isinstance(model, FallowPreset):
        if tile := read_raster_tile(model, source, window):
            views = model.describe_cells(tile.raster, tile.valid_mask, tile.selection_mask)
            levels[tile.data_mask] = compute_levels(model, views.embeddings)
        return

    def extract_features() -> _TileFeatures | None:
        tile = read_raster_tile(model, source, window)
        if tile is None:
            return None
        return _TileFeatures(
            tile.data_mask, model.extract_features(tile.raster, tile.valid_mask, tile.selection_mask)[0]
        )

    key = version, source.size_m, model.cell_size_m, window[0].start, window[1].start
    if cached := _tile_features.get_or_compute(key, extract_features):
        levels[cached.data_mask] = compute_levels(model, model.compute_embeddings(cached.features, cached.data_mask))


def _limit_window(window: Window) -> Window:
    scale = min(math.sqrt(MAX_VIEW_CELL_COUNT / math.prod(span.stop - span.start for span in window)), 1)
    insets = [int((span.stop - span.start) * (1 - scale) / 2) for span in window]
    rows, columns = (slice(span.start + inset, span.stop - inset) for span, inset in zip(window, insets, strict=True))
    return rows, columns


def _overlaps(first: Window, second: Window) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))
