"""The direction and the positions of straight, parallel crop rows in a mask, and the lanes that follow them."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from edge.common.errors import InputError
from ground.geo.local_grid import LocalGrid

MAX_SAMPLE_COUNT = 40_000
COARSE_RADIUS_M = 30  # rows this short still align at the coarse angle step
COARSE_ANGLES_RAD = np.radians(np.arange(0, 180, 0.5))
FINE_ANGLES_RAD = np.radians(np.arange(-1, 1.001, 0.02))
MIN_BIN_WIDTH_M = 0.2
SMOOTHING_WIDTH_M = 12  # wider than the spacing of any rows
ROW_THRESHOLD = 0.5  # of the smoothed profile
MAX_ROW_WIDTH_M = 10
UNCOVERED_SWATH_FRACTION = 0.25  # a row that exceeds its lanes by less gets no further lane


class RowLanes(NamedTuple):
    heading_rad: float
    offsets_m: list[float]  # of each lane, to the right of the line through the origin along `heading_rad`


def find_row_lanes(mask: np.ndarray, grid: LocalGrid, swath_m: float, heading_rad: float | None) -> RowLanes:
    """Centre a lane on each row, or on each group of rows that fits one swath. None detects the heading."""
    rng = np.random.default_rng(0)
    positions = grid.compute_cell_centres_m(*np.nonzero(mask))
    # Without the jitter, the cells themselves would form rows along the grid's axes.
    positions += rng.uniform(-0.5, 0.5, (len(positions), 2)) @ np.array([1, 1j]) * grid.cell_size_m
    bin_width_m = max(MIN_BIN_WIDTH_M, grid.cell_size_m / 2)
    if heading_rad is None:
        centre = positions[np.abs(positions - positions.mean()).argmin()]
        central_positions = positions[np.abs(positions - centre) <= COARSE_RADIUS_M]
        heading_rad = _find_sharpest_angle_rad(central_positions, COARSE_ANGLES_RAD, bin_width_m)
        heading_rad = _find_sharpest_angle_rad(positions, heading_rad + FINE_ANGLES_RAD, bin_width_m)

    profile, first_m = _project_positions(positions, heading_rad, bin_width_m)
    window = np.ones(round(SMOOTHING_WIDTH_M / bin_width_m) | 1)
    smoothed = np.convolve(np.pad(profile, len(window) // 2), window / len(window), "valid")
    is_row = np.pad(profile > ROW_THRESHOLD * smoothed, 1)
    rows_m = first_m + bin_width_m * np.flatnonzero(np.diff(is_row)).reshape(-1, 2)
    if np.diff(rows_m).max() > MAX_ROW_WIDTH_M:
        raise InputError(
            "The prescription shows no straight, parallel rows. Pass their direction as --heading, or omit --rows."
        )
    groups_m: list[list[float]] = []
    for left_m, right_m in rows_m.tolist():
        if groups_m and right_m - groups_m[-1][0] <= swath_m:
            groups_m[-1][1] = right_m
        else:
            groups_m.append([left_m, right_m])
    offsets_m = []
    for left_m, right_m in groups_m:
        lane_count = max(math.ceil((right_m - left_m) / swath_m - UNCOVERED_SWATH_FRACTION), 1)
        offsets_m += [(left_m + right_m) / 2 + swath_m * (index - (lane_count - 1) / 2) for index in range(lane_count)]
    return RowLanes(heading_rad, offsets_m)


def _project_positions(positions: np.ndarray, heading_rad: float, bin_width_m: float) -> tuple[np.ndarray, float]:
    """Return the histogram of the offsets across `heading_rad`, and the offset at which it starts."""
    offsets_m = (positions * cmath.rect(1, -heading_rad)).imag
    first_m = float(offsets_m.min())
    return np.bincount(((offsets_m - first_m) / bin_width_m).astype(int)), first_m


def _find_sharpest_angle_rad(positions: np.ndarray, angles_rad: np.ndarray, bin_width_m: float) -> float:
    """Return the angle along which the positions are most concentrated."""
    samples = np.random.default_rng(0).choice(positions, min(len(positions), MAX_SAMPLE_COUNT), replace=False)
    scores = [np.square(_project_positions(samples, angle_rad, bin_width_m)[0]).sum() for angle_rad in angles_rad]
    return float(angles_rad[np.argmax(scores)])
