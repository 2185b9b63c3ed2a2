"""Parallel lanes that cover a mask of ground.

Positions are complex numbers in metres: north + east * 1j.
"""

import cmath
import math

import cv2
import numpy as np

from ground.geo.local_grid import LocalGrid

Lane = tuple[complex, complex]  # start and end positions


def generate_lanes(
    mask: np.ndarray, grid: LocalGrid, heading_rad: float, swath_m: float, nozzle_count: int, max_gap_m: float
) -> list[Lane]:
    """Return lanes of width `swath_m` along `heading_rad` that cover the true cells of `mask`, a layer of `grid`.

    Each cluster of cells has its own lanes, so that a small target needs no more of them than its width does. A lane
    starts at the first row that the previous lane does not cover, and is split at gaps above `max_gap_m`.
    """
    rotated = _RotatedMask(mask, grid, heading_rad, swath_m)
    rows_per_lane = rotated.rows_per_lane
    kernel = np.ones((rows_per_lane, math.ceil(max_gap_m / rotated.cell_size_m)), np.uint8)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(rotated.cells, kernel))
    lanes = []
    for label, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        window = slice(top, top + height), slice(left, left + width)
        cluster = (labels[window] == label) & rotated.cells[window].view(bool)
        previous_last_row = -2
        remaining_rows = np.flatnonzero(cluster.any(axis=1))
        while len(remaining_rows):
            first_row = int(remaining_rows[0])
            lane_rows = remaining_rows[remaining_rows < first_row + rows_per_lane]
            remaining_rows = remaining_rows[len(lane_rows) :]
            last_row = int(lane_rows[-1])
            # Centring a lane on its rows allows for tracking error. Next to another lane, it shifts by whole nozzles.
            shift_rows = (rows_per_lane - 1 - (last_row - first_row)) / 2
            if first_row == previous_last_row + 1:
                shift_rows -= shift_rows % (rows_per_lane / nozzle_count)
            centre_row = first_row + (rows_per_lane - 1) / 2 - shift_rows
            previous_last_row = last_row
            columns = np.flatnonzero(cluster[first_row : first_row + rows_per_lane].any(axis=0))
            lanes += rotated.build_lanes(top + centre_row, left + columns, max_gap_m)
    return lanes


def generate_lanes_at_offsets(
    mask: np.ndarray, grid: LocalGrid, heading_rad: float, swath_m: float, offsets_m: list[float], max_gap_m: float
) -> list[Lane]:
    """Return the parts of the lines `offsets_m` to the right of the origin whose swaths contain true cells."""
    rotated = _RotatedMask(mask, grid, heading_rad, swath_m)
    lanes = []
    for offset_m in offsets_m:
        centre_row = (offset_m - (rotated.origin / rotated.direction).imag) / rotated.cell_size_m
        first_row = round(centre_row - (rotated.rows_per_lane - 1) / 2)
        lane_cells = rotated.cells[max(first_row, 0) : max(first_row + rotated.rows_per_lane, 0)]
        lanes += rotated.build_lanes(centre_row, np.flatnonzero(lane_cells.any(axis=0)), max_gap_m)
    return lanes


class _RotatedMask:
    """A mask resampled so that its columns advance along the lanes, and a lane is a whole number of rows."""

    def __init__(self, mask: np.ndarray, grid: LocalGrid, heading_rad: float, swath_m: float) -> None:
        self.direction = cmath.rect(1, heading_rad)
        self.rows_per_lane = math.ceil(swath_m / grid.cell_size_m)
        self.cell_size_m = swath_m / self.rows_per_lane
        self.cells, self.origin = _rotate_mask(mask, grid, self.direction, self.cell_size_m)

    def build_lanes(self, centre_row: float, columns: np.ndarray, max_gap_m: float) -> list[Lane]:
        split_indices = np.flatnonzero(np.diff(columns) * self.cell_size_m > max_gap_m) + 1
        step = self.direction * self.cell_size_m
        return [
            (
                self.origin + step * complex(run[0] - 0.5, centre_row),
                self.origin + step * complex(run[-1] + 0.5, centre_row),
            )
            for run in np.split(columns, split_indices)
            if len(run)
        ]


def _rotate_mask(
    mask: np.ndarray, grid: LocalGrid, direction: complex, cell_size_m: float
) -> tuple[np.ndarray, complex]:
    """Resample `mask` so that the column index increases along `direction`. Return it and its first cell's position."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    corners = (
        grid.compute_cell_centres_m(np.array([[top - 1], [top + height]]), np.array([left - 1, left + width]))
        / direction
    )
    origin = complex(corners.real.min(), corners.imag.min()) * direction
    size = math.ceil(np.ptp(corners.real) / cell_size_m), math.ceil(np.ptp(corners.imag) / cell_size_m)
    translation = origin - grid.compute_cell_centres_m(np.array(0), np.array(0))
    affine_columns = np.array([direction * cell_size_m, 1j * direction * cell_size_m, translation])
    grid_from_rotated = np.array([affine_columns.imag, -affine_columns.real]) / grid.cell_size_m
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(mask.view(np.uint8), grid_from_rotated, size, flags=flags), origin
