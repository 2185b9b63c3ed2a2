"""The latest views of each ground cell in the corridor ahead, and their classification.

Memory use depends on the size of the corridor, not of the field.
"""

import math
from functools import lru_cache

import cv2
import numpy as np

from calibration.geometry.position import PositionNE, to_north_east
from edge.core.crop_lookup import CELL_TIMEOUT_S, MIN_VIEW_COUNT
from edge.core.events import Corridor, CropGrid, InferenceRequest
from edge.core.frame_scheduler import (
    SIDE_MARGIN_M,
    compute_frame_edges,
    compute_max_corridor_length_m,
    limit_corridor_length,
)
from edge.perception.ground_view import GroundView
from edge.perception.orthorectify import compute_pixel_from_grid, orthorectify_frame
from models.spray.cell_model import CellModel
from models.spray.crop_novelty import RecentCrop

TRAILING_MARGIN_M = 0.4  # the corridor is classified this far behind its start
MIN_CONTEXT_M = 0.8  # of raster around the corridor, so that an object on its edge is seen whole
MIN_SUPERSAMPLED_PIXEL_M = 0.04  # a finer raster is sampled directly, at a quarter of the cost
THUMBNAIL_SIZE_PX = 32, 18
MAX_DUPLICATE_DIFFERENCE = 0.3  # mean absolute difference; a compressed static image varies slightly
# The planes of the window.
LAST_SEEN_S, SPRAY_SCORE, VIEW_COUNT, IS_KNOWN = range(4)


class CellMap:
    """A window of cells that follows the corridor. Rows run north and columns run east."""

    def __init__(self, model: CellModel) -> None:
        self.latest_view: GroundView | None = None  # None if the latest frame was a duplicate or showed no target cell
        self._model = model
        self._recent_crop = RecentCrop()
        # The corridor's side margin is already part of the context of the cells in the swath.
        context_cells = model.context_cells - int(SIDE_MARGIN_M / model.cell_size_m)
        self._context_cells = max(context_cells, round(MIN_CONTEXT_M / model.cell_size_m))
        self._previous_thumbnail: np.ndarray | None = None
        self._last_changed_homography: np.ndarray | None = None
        self._origin_cell = 0, 0  # global row and column of the window's cell [0, 0]
        self._window: np.ndarray = np.zeros((4, 0, 0))
        # Embeddings are too large to copy whenever the window moves, so they are in a ring buffer.
        # A cell's index in it is (global row * side + global column) modulo side squared.
        self._ring_side = 0
        self._embeddings: np.ndarray = np.zeros(0, np.float32)  # (cell, view, dimension)

    def add_view(self, frame: np.ndarray, request: InferenceRequest) -> CropGrid:
        """Add `frame` as one view of each corridor cell that it shows, and return the updated window."""
        exposed_s = request.frame.exposed_s
        pixel_from_ground = request.pixel_from_ground
        assert pixel_from_ground is not None and request.corridor is not None
        cell_size_m = self._model.cell_size_m
        corridor = limit_corridor_length(request.corridor, cell_size_m)
        self._move_window(corridor)
        window = self._window
        window *= window[LAST_SEEN_S] >= exposed_s - CELL_TIMEOUT_S
        corner_m = complex(*self._origin_cell) * cell_size_m
        frame_half_planes = compute_frame_edges(pixel_from_ground, (frame.shape[1], len(frame)))
        is_visible, is_target = _compute_cell_masks(
            frame_half_planes, corridor, corner_m, cell_size_m, window.shape[1:]
        )
        is_duplicate = self._detect_duplicate_frame(frame, pixel_from_ground)
        self.latest_view = None
        if not is_duplicate and (region := _find_raster_region(is_visible, is_target, self._context_cells)):
            region_corner_m = corner_m + complex(region[0].start, region[1].start) * cell_size_m
            self.latest_view = self._describe_region(
                frame, request, region_corner_m, is_visible[region], is_target[region]
            )
            cell_views = self.latest_view.cell_views
            # A longer vector has more weight in a cell's subspace, so views from the frame's edge count for less.
            self._update_cells(is_target, cell_views.embeddings * cell_views.weights[:, None], exposed_s)
        spray_scores = window[SPRAY_SCORE].astype(np.float32)
        view_counts = window[VIEW_COUNT].astype(np.uint8)
        return CropGrid(exposed_s, corner_m, cell_size_m, spray_scores, window[IS_KNOWN].astype(bool), view_counts)

    def _describe_region(
        self,
        frame: np.ndarray,
        request: InferenceRequest,
        corner_m: PositionNE,
        is_visible: np.ndarray,
        is_target: np.ndarray,
    ) -> GroundView:
        """Orthorectify the cells of the masks, whose cell [0, 0] is centred on `corner_m`, and describe the targets."""
        assert request.pixel_from_ground is not None
        cell_size_m = self._model.cell_size_m
        block_px = self._model.block_px
        pixel_m = cell_size_m / block_px
        inset_m = (cell_size_m - pixel_m) / 2
        row_count, column_count = is_visible.shape
        raster = orthorectify_frame(
            frame,
            compute_pixel_from_grid(request.pixel_from_ground, corner_m - complex(inset_m, inset_m), pixel_m),
            row_count * block_px,
            column_count * block_px,
            request.lens,
            request.gains,
            supersample=pixel_m >= MIN_SUPERSAMPLED_PIXEL_M,
        )
        cell_views = self._model.describe_cells(raster, is_visible, is_target, self._recent_crop)
        return GroundView(raster, corner_m, cell_size_m, is_visible, is_target, cell_views)

    def _detect_duplicate_frame(self, frame: np.ndarray, pixel_from_ground: np.ndarray) -> bool:
        """Return whether `frame` is unchanged but has a new homography, so that it shows ground the camera has left."""
        previous = self._previous_thumbnail
        thumbnail = cv2.resize(frame, THUMBNAIL_SIZE_PX, interpolation=cv2.INTER_NEAREST)
        self._previous_thumbnail = thumbnail
        if previous is None or cv2.norm(previous, thumbnail, cv2.NORM_L1) >= MAX_DUPLICATE_DIFFERENCE * previous.size:
            self._last_changed_homography = pixel_from_ground
        return self._last_changed_homography is not pixel_from_ground

    def _update_cells(self, is_target: np.ndarray, new_embeddings: np.ndarray, exposed_s: float) -> None:
        """Replace the oldest view of each target cell, and classify the cell again."""
        rows, columns = is_target.nonzero()
        side = self._ring_side
        # The offset is negative, so that an index beyond the end of the ring wraps by itself.
        slots = rows * side + columns + (self._origin_cell[0] * side + self._origin_cell[1]) % -(side**2)
        previous_counts = self._window[VIEW_COUNT, rows, columns]
        embeddings = np.concatenate([self._embeddings.take(slots, axis=0)[:, 1:], new_embeddings[:, None]], axis=1)
        embeddings[previous_counts == 0, :-1] = 0  # the slot belonged to another cell
        self._embeddings[slots] = embeddings
        view_counts = np.minimum(previous_counts + 1, self._model.window)
        # An out-of-distribution view has a zero embedding.
        in_distribution_counts = np.einsum("cv->c", np.sign(np.einsum("cva,cva->cv", embeddings, embeddings)))
        is_known = 2 * in_distribution_counts > view_counts
        spray_scores = self._model.compute_spray_fraction(embeddings) * (
            is_known & (in_distribution_counts >= MIN_VIEW_COUNT)
        )
        self._window[:, rows, columns] = np.full(len(rows), exposed_s), spray_scores, view_counts, is_known

    def _move_window(self, corridor: Corridor) -> None:
        """Move the window to cover `corridor` and its context, retaining the cells that it already covers."""
        cell_size_m = self._model.cell_size_m
        margin_m = self._context_cells * cell_size_m
        origin_cell, shape, source_slices, target_slices = [], [], [], []
        near_m = to_north_east(corridor.start_m)
        far_m = to_north_east(corridor.get_point(corridor.visible_m[1]))
        direction = to_north_east(corridor.direction)
        for axis, ends_m in enumerate(zip(near_m, far_m, strict=True)):
            spread_m = margin_m + corridor.half_width_m * abs(direction[1 - axis])
            old_start = self._origin_cell[axis]
            new_start = math.floor((min(ends_m) - spread_m) / cell_size_m)
            new_stop = math.ceil((max(ends_m) + spread_m) / cell_size_m) + 1
            overlap_start = max(new_start, old_start)
            overlap_stop = max(min(new_stop, old_start + self._window.shape[1 + axis]), overlap_start)
            origin_cell.append(new_start)
            shape.append(new_stop - new_start)
            source_slices.append(slice(overlap_start - old_start, overlap_stop - old_start))
            target_slices.append(slice(overlap_start - new_start, overlap_stop - new_start))
        window = np.zeros((4, *shape))
        if max(shape) < self._ring_side:
            window[:, target_slices[0], target_slices[1]] = self._window[:, source_slices[0], source_slices[1]]
        else:
            max_extent_m = compute_max_corridor_length_m(cell_size_m) + 2 * (corridor.half_width_m + margin_m)
            self._ring_side = math.ceil(max_extent_m / cell_size_m) + 4
            embeddings_shape = self._ring_side**2, self._model.window, self._model.axis_count
            self._embeddings = np.zeros(embeddings_shape, np.float32)
        self._origin_cell = origin_cell[0], origin_cell[1]
        self._window = window


def _compute_cell_masks(
    frame_half_planes: list[list[float]],
    corridor: Corridor,
    corner_m: PositionNE,
    cell_size_m: float,
    shape: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the cells that are entirely in the frame, and of those among them that are in the corridor.

    The frame and the corridor are each the intersection of four half planes, a * north + b * east + c >= 0.
    """
    north, east = to_north_east(corridor.direction)
    start_north_m, start_east_m = to_north_east(corridor.start_m)
    along_m = north * start_north_m + east * start_east_m
    across_m = north * start_east_m - east * start_north_m
    half_planes = [(a, b, c - (abs(a) + abs(b)) * cell_size_m / 2) for a, b, c in frame_half_planes]
    half_planes += [
        (north, east, TRAILING_MARGIN_M - along_m),
        (-north, -east, corridor.visible_m[1] + along_m),
        (-east, north, corridor.half_width_m - across_m),
        (east, -north, corridor.half_width_m + across_m),
    ]
    window_half_planes = np.array([(a, b, a * corner_m.real + b * corner_m.imag + c) for a, b, c in half_planes])
    is_inside = window_half_planes @ _compute_cell_centres_m(cell_size_m, *shape) >= 0
    is_visible, is_in_corridor = is_inside.reshape(2, 4, *shape).all(axis=1)
    return is_visible, is_visible & is_in_corridor


@lru_cache(maxsize=8)
def _compute_cell_centres_m(cell_size_m: float, row_count: int, column_count: int) -> np.ndarray:
    """Return the homogeneous (north, east, 1) of each cell, relative to cell [0, 0], with shape (3, cells)."""
    centres_m = np.ones((3, row_count, column_count))
    centres_m[0] = np.arange(row_count)[:, None] * cell_size_m
    centres_m[1] = np.arange(column_count) * cell_size_m
    return centres_m.reshape(3, -1)


def _find_raster_region(
    is_visible: np.ndarray, is_target: np.ndarray, context_cells: int
) -> tuple[slice, slice] | None:
    """Return the rows and columns of the target cells, their visible context, and a one-cell border for filters."""
    left, top, width, height = cv2.boundingRect(is_target.view(np.uint8))
    if not width:
        return None
    first_row = max(top - context_cells, 0)
    first_column = max(left - context_cells, 0)
    context = is_visible[first_row : top + height + context_cells, first_column : left + width + context_cells]
    left, top, width, height = cv2.boundingRect(context.view(np.uint8))
    top += first_row
    left += first_column
    return slice(max(top - 1, 0), top + height + 1), slice(max(left - 1, 0), left + width + 1)
