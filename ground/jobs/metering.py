"""Distributes a flow meter's count over the strips, in proportion to their commanded volumes.

The meter lags and counts in steps, so half a second of it is too noisy. Each burst of spraying, with the count that
trails it, is divided into windows of a few seconds, and each window has one ratio of measured to commanded volume.
"""

from itertools import pairwise

import numpy as np

from edge.core.tank import METER_LAG_S

MARKS_PER_WINDOW = 8  # four seconds
SETTLING_TIME_S = 1.5  # a volume counted later than this after a burst did not leave an open nozzle
MIN_VOLUME_L = 1e-5  # above the rounding residue of a strip that proved dry


class MeterAllocation:
    def __init__(
        self, mark_times_s: np.ndarray, counted_l: np.ndarray, strips: np.ndarray, signed_volumes_l: np.ndarray
    ) -> None:
        """`counted_l` is the running count at each mark. `signed_volumes_l` is per strip, and negative if it is dry."""
        mark_times_s = np.maximum.accumulate(mark_times_s)
        self._mark_times_s = mark_times_s
        self._ratios = np.append(np.zeros(len(mark_times_s)), np.nan)  # unknown after the last mark

        mark_indices = self._find_mark_indices(strips["end_s"])
        uncounted_s = strips["end_s"] + METER_LAG_S - np.append(mark_times_s, np.inf)[mark_indices]
        uncounted_fraction = np.clip(uncounted_s / np.maximum(strips["end_s"] - strips["start_s"], 1e-3), 0, 1)
        self._commanded_l = np.bincount(mark_indices, signed_volumes_l, len(self._ratios))[:-1]
        self._uncounted_l = np.bincount(mark_indices, signed_volumes_l * uncounted_fraction, len(self._ratios))

        counted_l = np.append(0, counted_l)
        burst_edges = np.flatnonzero(np.diff(self._commanded_l > MIN_VOLUME_L, prepend=False, append=False))
        starts = burst_edges[::2]
        stops = burst_edges[1::2]
        next_starts = np.append(starts, len(mark_times_s))[1:]
        settled = np.minimum(np.searchsorted(mark_times_s, mark_times_s[stops - 1] + SETTLING_TIME_S), next_starts)
        for start, stop, settled_index in zip(starts.tolist(), stops.tolist(), settled.tolist(), strict=True):
            self._allocate_burst(start, np.append(counted_l[start:stop], counted_l[settled_index]) - counted_l[start])
        self.unallocated_l = max(float(counted_l[-1] - self._commanded_l @ self._ratios[:-1]), 0.0)

    def get_ratios(self, end_times_s: np.ndarray) -> np.ndarray:
        """Return the ratio of measured to commanded volume for strips that end at `end_times_s`."""
        return np.asarray(self._ratios[self._find_mark_indices(end_times_s)])

    def _find_mark_indices(self, end_times_s: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._mark_times_s, end_times_s)

    def _allocate_burst(self, start: int, counted_l: np.ndarray) -> None:
        """`counted_l` is the burst's count at its start, at each mark within it, and after it has settled."""
        mark_count = len(counted_l) - 1
        total_l = counted_l[-1]
        commanded_l = self._commanded_l[start : start + mark_count]
        counted_l[1:-1] += self._uncounted_l[start : start + mark_count - 1] * total_l / commanded_l.sum()
        counted_l = np.minimum(np.maximum.accumulate(counted_l), total_l)
        window_count = max(mark_count // MARKS_PER_WINDOW, 1)
        for first, last in pairwise(mark_count * index // window_count for index in range(window_count + 1)):
            ratio = (counted_l[last] - counted_l[first]) / commanded_l[first:last].sum()
            self._ratios[start + first : start + last] = ratio
