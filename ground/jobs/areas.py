"""The area that strips cover, without a raster: the sum of their rectangles, less their overlaps.

Overlaps are measured along parallel scan lines. These cross the lanes obliquely, so no lane spacing aliases with them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edge.core.rasterize import expand_ranges
from ground.jobs.strip_table import compute_signed_areas_m2

SCAN_ANGLE_RAD = 1.0  # from the mean direction of the strips
MIN_SCAN_SPACING_M = 0.02
SCAN_LINE_COUNT = 2000  # across a square of the swept area
SCAN_LINE_STRIDE_M = 1e6  # the scan lines are concatenated on one axis, at this interval
CROSSINGS_PER_BAND = 1 << 14  # bounds the memory


class CoveredArea(NamedTuple):
    at_least_once_m2: float
    at_least_twice_m2: float


class StripAreas:
    """Measures selections from one strip table. All use the same scan lines, so their differences are consistent."""

    def __init__(self, strips: np.ndarray) -> None:
        self._strips = strips
        self._signed_areas_m2 = compute_signed_areas_m2(strips)
        mean_direction_rad = np.angle(((strips["end"] - strips["start"]) ** 2).sum()) / 2
        self._rotation = np.exp(-1j * (mean_direction_rad + SCAN_ANGLE_RAD))
        self._spacing_m = max(MIN_SCAN_SPACING_M, np.sqrt(np.abs(self._signed_areas_m2).sum()) / SCAN_LINE_COUNT)
        self._line_ranges = self._compute_line_ranges()
        self._cache: dict[bytes, CoveredArea] = {}

    def measure_swept_m2(self, mask: np.ndarray) -> float:
        """Return the sum of the selected rectangles, in which ground that is covered twice counts twice."""
        return abs(float(self._signed_areas_m2[mask].sum()))

    def measure_covered(self, mask: np.ndarray) -> CoveredArea:
        key = np.packbits(mask).tobytes()
        if key not in self._cache:
            self._cache[key] = self._scan_selection(mask) if mask.any() else CoveredArea(0.0, 0.0)
        return self._cache[key]

    def _scan_selection(self, mask: np.ndarray) -> CoveredArea:
        """The scan lines are independent, so they are processed in bands."""
        indices = np.flatnonzero(mask)
        first_lines, stop_lines = self._line_ranges[:, indices]
        order = np.argsort(first_lines)
        band_indices = np.cumsum((stop_lines - first_lines)[order]) // CROSSINGS_PER_BAND
        band_starts = np.unique(first_lines[order[np.diff(band_indices, prepend=-1) > 0]])
        excess_length_m = overlap_length_m = 0.0
        for start_line, stop_line in pairwise([*band_starts, stop_lines.max()]):
            band = indices[(first_lines < stop_line) & (stop_lines > start_line)]
            crossings = self._compute_crossings(
                self._strips[band], self._line_ranges[:, band].clip(start_line, stop_line)
            )
            crossings.sort()
            # With entries and exits sorted separately, two strips overlap wherever the next entry precedes this exit.
            entries = crossings[0, 1:]
            exits = crossings[1, :-1]
            excess_length_m += np.maximum(exits - entries, 0).sum()
            np.maximum(entries[1:], exits[:-1], out=entries[1:])
            overlap_length_m += np.maximum(exits - entries, 0).sum()
        covered_m2 = max(self.measure_swept_m2(mask) - float(excess_length_m * self._spacing_m), 0.0)
        return CoveredArea(covered_m2, float(overlap_length_m * self._spacing_m))

    def _rotate_strips(self, strips: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the starts, ends and unit directions, in a frame whose real axis is along the scan lines."""
        start = strips["start"] * self._rotation
        end = strips["end"] * self._rotation
        return start, end, np.exp(1j * (np.angle(end - start) + 1e-9))  # never exactly along an axis

    def _compute_line_ranges(self) -> np.ndarray:
        """Return the first scan line that crosses each strip, and the line after the last, shape (2, strips)."""
        start, end, direction = self._rotate_strips(self._strips)
        corner_extent_m = self._strips["width_m"] / 2 * np.abs(direction.real)
        extent_m = np.sort([start.imag, end.imag], axis=0) + np.outer([-1, 1], corner_extent_m)
        return np.asarray(np.ceil(extent_m / self._spacing_m), np.intp)

    def _compute_crossings(self, strips: np.ndarray, line_ranges: np.ndarray) -> np.ndarray:
        """Return where scan lines enter and exit the strips, shape (2, crossings). A dry strip has the two swapped."""
        start, end, direction = self._rotate_strips(strips)
        half_width_m = strips["width_m"] / 2
        index, scan_line = expand_ranges(*line_ranges)
        y = scan_line * self._spacing_m - start.imag[index]
        cos = direction.real[index]
        sin = direction.imag[index]
        end_crossings = np.array([-y * sin, np.abs(end - start)[index] - y * sin]) / cos
        side_crossings = np.array([y * cos - half_width_m[index], y * cos + half_width_m[index]]) / sin
        entries = np.maximum(end_crossings.min(axis=0), side_crossings.min(axis=0))
        exits = np.maximum(np.minimum(end_crossings.max(axis=0), side_crossings.max(axis=0)), entries)
        crossings = np.where(strips["sign"][index] > 0, [entries, exits], [exits, entries])
        return np.asarray(crossings + start.real[index] + scan_line * SCAN_LINE_STRIDE_M)
