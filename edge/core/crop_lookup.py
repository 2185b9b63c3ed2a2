"""Looks up positions in the latest perception result."""

from functools import lru_cache

import cv2
import numpy as np

from calibration.geometry.lens import remap_frame
from calibration.geometry.position import PositionNE
from edge.core.events import CropGrid, FrameClassification
from edge.core.reasons import Reason

MIN_VIEW_COUNT = 2  # a single frame could be corrupt
CELL_TIMEOUT_S = 6.0  # the position estimate drifts, and objects move
SAMPLE_SPACING_M = 0.05  # along a track

PerceptionResult = CropGrid | FrameClassification | None
# The first sample's position, the unit direction, and the direction times the swath's width.
Track = tuple[complex, complex, complex]


def find_cell(crop_grid: CropGrid, position: PositionNE) -> tuple[int, int] | None:
    """Return the row and column of the cell that contains `position`, or None outside the grid."""
    offset_m = position - crop_grid.corner_m
    row = round(offset_m.real / crop_grid.cell_size_m)
    column = round(offset_m.imag / crop_grid.cell_size_m)
    row_count, column_count = crop_grid.view_counts.shape
    return (row, column) if 0 <= row < row_count and 0 <= column < column_count else None


def list_swath_corners(track: Track, near_m: float, far_m: float) -> list[PositionNE]:
    start, direction, across = track
    near = start + direction * near_m
    far = start + direction * far_m
    side = 0.5j * across
    return [near - side, near + side, far - side, far + side]


def find_cell_box(crop_grid: CropGrid, positions: list[PositionNE]) -> tuple[slice, slice] | None:
    """Return the rows and columns of the cells whose centres enclose `positions`, or None if any is outside."""
    cells = [(position - crop_grid.corner_m) / crop_grid.cell_size_m for position in positions]
    rows = sorted([cell.real for cell in cells])
    columns = sorted([cell.imag for cell in cells])
    row_count, column_count = crop_grid.view_counts.shape
    if not (0 <= rows[0] <= rows[-1] < row_count - 1 and 0 <= columns[0] <= columns[-1] < column_count - 1):
        return None
    return slice(int(rows[0]), int(rows[-1]) + 2), slice(int(columns[0]), int(columns[-1]) + 2)


def find_uniform_class(result: PerceptionResult, tracks: list[Track], length_m: float) -> bool | None:
    """Return whether the swaths are crop, if a cheap test shows that they have no edge within `length_m`."""
    if not isinstance(result, CropGrid):
        return None
    box = find_cell_box(result, [corner for track in tracks for corner in list_swath_corners(track, 0, length_m)])
    if box is None:
        return None
    scores = result.spray_scores[box].tolist()
    if min(map(min, scores)) > 0.5:
        return True
    return False if max(map(max, scores)) < 0.5 else None


def compute_sample_positions(tracks: list[Track], sample_count: int, lateral_count: int) -> np.ndarray:
    """Return the positions (track, along, across) at which the swaths of `tracks` are sampled."""
    axes = np.array([(start, direction, 1j * across) for start, direction, across in tracks])
    positions: np.ndarray = axes @ _build_sampling_matrix(sample_count, lateral_count, float).T
    return positions.reshape(-1, sample_count, lateral_count)


def sample_crop_fractions(
    result: PerceptionResult, tracks: list[Track], sample_count: int, lateral_count: int
) -> list[list[float]]:
    """Return the mean spray score across the swath, by track and sample. A whole frame's class applies everywhere."""
    if not isinstance(result, CropGrid):
        return [[1.0 if result and result.spray else 0.0] * sample_count] * len(tracks)
    scale = 1 / result.cell_size_m
    axes_xy: list[float] = []
    for start, direction, across in tracks:
        for axis in start - result.corner_m, direction, 1j * across:
            axes_xy += axis.imag * scale, axis.real * scale
    sampling_matrix = _build_sampling_matrix(sample_count, lateral_count, np.float32)
    points_xy = sampling_matrix @ np.array(axes_xy, np.float32).reshape(-1, 3, 2)
    scores = remap_frame(result.spray_scores, points_xy.reshape(-1, lateral_count, 2), cv2.BORDER_CONSTANT)
    fractions = [sum(row) / lateral_count for row in scores.tolist()]
    return [fractions[start : start + sample_count] for start in range(0, len(fractions), sample_count)]


@lru_cache(maxsize=128)
def _build_sampling_matrix(sample_count: int, lateral_count: int, dtype: type) -> np.ndarray:
    """Return a row for each sample: 1, its distance along the track, and its offset as a fraction of the width."""
    matrix: np.ndarray = np.ones((sample_count, lateral_count, 3), dtype)
    matrix[..., 1] = SAMPLE_SPACING_M * np.arange(sample_count)[:, None]
    matrix[..., 2] = (np.arange(lateral_count) + 0.5) / lateral_count - 0.5
    return matrix.reshape(-1, 3)


def get_not_crop_reason(result: PerceptionResult, position: PositionNE) -> Reason:
    if result is None:
        return Reason.GROUND_NOT_SEEN
    if isinstance(result, FrameClassification):
        return Reason.UNKNOWN_GROUND if result.spray is None else Reason.NOT_CROP
    cell = find_cell(result, position)
    if cell is None or result.view_counts[cell] < MIN_VIEW_COUNT:
        return Reason.GROUND_NOT_SEEN
    return Reason.NOT_CROP if result.is_in_distribution[cell] else Reason.UNKNOWN_GROUND
