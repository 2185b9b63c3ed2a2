"""The targets of a spot model, and where along a nozzle's track they need liquid.

A target is a connected group of spray cells. Its size is the longer side of its bounding box.
"""

import math
from bisect import bisect

import cv2
import numpy as np

from calibration.geometry.position import PositionNE
from edge.core.crop_lookup import MIN_VIEW_COUNT, find_cell_box, list_swath_corners
from edge.core.events import CropGrid
from edge.core.reasons import Reason
from models.spray.spot_settings import SpotSettings

TARGET_SCORE_THRESHOLD = 0.5
SIZE_TOLERANCE_M = 1e-6  # so that a target of exactly the minimum size is sprayed
RETENTION_MARGIN_M = 1.0  # beyond the trail distance, for targets that the grid has left behind
NO_POSITIONS = np.zeros(0, complex)


def is_large_enough(size_m: np.ndarray, settings: SpotSettings) -> np.ndarray:
    return np.asarray(size_m + SIZE_TOLERANCE_M >= settings.min_size_m)


class SpotTargets:
    """Holds the centres of the target cells in the latest crop grid, and of those just behind it."""

    def __init__(self, settings: SpotSettings) -> None:
        self._settings = settings
        self.set_grid(None)

    def set_grid(self, grid: CropGrid | None) -> None:
        self._grid = grid
        self._undersized_m = NO_POSITIONS
        if grid is None:
            self._targets_m = NO_POSITIONS
            return
        self._targets_m = self._select_targets_outside(grid)
        is_target = grid.spray_scores > TARGET_SCORE_THRESHOLD
        rows, columns = is_target.nonzero()
        if not len(rows):
            return
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(is_target.view(np.uint8))
        sizes_m = np.maximum(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) * grid.cell_size_m
        is_sprayed = is_large_enough(sizes_m, self._settings)[labels[rows, columns].astype(np.intp)]
        centres_m = grid.corner_m + (rows + 1j * columns) * grid.cell_size_m
        self._targets_m = np.concatenate([self._targets_m, centres_m[is_sprayed]])
        self._undersized_m = centres_m[~is_sprayed]

    def _select_targets_outside(self, grid: CropGrid) -> np.ndarray:
        """Return the known target cells that are outside `grid`, but near enough to it to need their trail."""
        if not len(self._targets_m):
            return NO_POSITIONS
        row_count, column_count = grid.view_counts.shape
        offsets_m = self._targets_m - grid.corner_m - complex(row_count - 1, column_count - 1) * grid.cell_size_m / 2
        outside_m = np.maximum(
            np.abs(offsets_m.real) - row_count * grid.cell_size_m / 2,
            np.abs(offsets_m.imag) - column_count * grid.cell_size_m / 2,
        )
        return np.asarray(self._targets_m[(outside_m > 0) & (outside_m < self._settings.trail_m + RETENTION_MARGIN_M)])

    def compute_demand(
        self, start_m: PositionNE, direction: complex, width_m: float, along_m: list[float]
    ) -> list[float]:
        """Return a value for each distance `along_m` from `start_m`. It exceeds 0.5 where liquid is needed.

        It falls linearly with the distance from that ground, so an edge can be interpolated between two samples.
        """
        if self._grid is None or not len(self._targets_m):
            return [0.0] * len(along_m)
        settings = self._settings
        cell_radius_m = self._grid.cell_size_m / math.sqrt(2)
        offsets_m = (self._targets_m - start_m) * direction.conjugate()
        in_swath_m = offsets_m.real[np.abs(offsets_m.imag) <= (width_m + self._grid.cell_size_m) / 2]
        shift_m = (settings.trail_m - settings.lead_m) / 2
        half_length_m = cell_radius_m + (settings.trail_m + settings.lead_m) / 2
        pulse_centres_m = [-math.inf, *sorted(in_swath_m.tolist()), math.inf]
        demand = []
        for sample_m in along_m:
            sample_m -= shift_m
            index = bisect(pulse_centres_m, sample_m)
            distance_m = min(sample_m - pulse_centres_m[index - 1], pulse_centres_m[index] - sample_m)
            demand.append(max(0.5 + half_length_m - distance_m, 0.0))
        return demand

    def get_closed_reason(self, start_m: PositionNE, direction: complex, width_m: float, length_m: float) -> Reason:
        """Return why a rectangle of the swath is not sprayed. It is NOT_CROP only if no target can be on it."""
        grid = self._grid
        if grid is None:
            return Reason.GROUND_NOT_SEEN
        if not _is_bbox_classified(grid, list_swath_corners((start_m, direction, direction * width_m), 0, length_m)):
            reason = self._find_unclassified_reason(grid, start_m, direction, width_m, length_m)
            if reason:
                return reason
        if not len(self._undersized_m):
            return Reason.NOT_CROP
        offsets_m = (self._undersized_m - start_m) * direction.conjugate() - length_m / 2
        is_inside = np.abs(offsets_m.real) <= length_m / 2 + grid.cell_size_m
        is_inside &= np.abs(offsets_m.imag) <= width_m / 2
        return Reason.TARGET_TOO_SMALL if np.count_nonzero(is_inside) else Reason.NOT_CROP

    def _find_unclassified_reason(
        self, grid: CropGrid, start_m: PositionNE, direction: complex, width_m: float, length_m: float
    ) -> Reason | None:
        """Return None if too few cells of the rectangle are unseen or unknown to hide a target."""
        cell_size_m = grid.cell_size_m
        along_m = np.arange(0, length_m, cell_size_m)
        across_m = np.arange((cell_size_m - width_m) / 2, width_m / 2, cell_size_m)
        cells = (start_m - grid.corner_m + direction * (along_m[:, None] + 1j * across_m)) / cell_size_m
        rows = np.rint(cells.real).astype(np.intp)
        columns = np.rint(cells.imag).astype(np.intp)
        try:
            indices = np.ravel_multi_index((rows, columns), grid.view_counts.shape)
        except ValueError:
            return Reason.GROUND_NOT_SEEN
        min_target_cell_count = max(round(self._settings.min_size_m / cell_size_m), 1)
        if np.count_nonzero(grid.view_counts.take(indices) < MIN_VIEW_COUNT) >= min_target_cell_count:
            return Reason.GROUND_NOT_SEEN
        if np.count_nonzero(~grid.is_in_distribution.take(indices)) >= min_target_cell_count:
            return Reason.UNKNOWN_GROUND
        return None


def _is_bbox_classified(grid: CropGrid, positions: list[PositionNE]) -> bool:
    """Return whether every cell around `positions` is seen and known. That is usual, and cheap to test."""
    box = find_cell_box(grid, positions)
    if box is None:
        return False
    return min(grid.view_counts[box].tobytes()) >= MIN_VIEW_COUNT and 0 not in grid.is_in_distribution[box].tobytes()
