"""A measurement sampled at arbitrary times, with interpolation that does not cross gaps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

# An interval between samples is a gap if it exceeds both of these.
MIN_GAP_S = 1.0
MIN_GAP_PERIODS = 3.5
# Larger numbers come from corrupt data.
MAX_TIME_S = 1e7
MAX_MAGNITUDE = 1e9
BATCH_SIZE = 8192  # bounds the temporary arrays of a computation over all samples


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """In the methods, `period` is the modulus of angular values, such as 360."""

    at_s: np.ndarray  # strictly increasing
    values: np.ndarray  # (sample, column)

    @classmethod
    def from_columns(cls, at_s: np.ndarray, *columns: np.ndarray) -> "TimeSeries":
        """Sort by time, and drop invalid times. Of samples with equal times, the first is retained."""
        at_s = np.asarray(at_s, float)
        values = np.column_stack(columns).astype(float, copy=False)
        values[(values >= MAX_MAGNITUDE) | (values <= -MAX_MAGNITUDE)] = np.nan
        is_valid = (at_s >= 0) & (at_s < MAX_TIME_S)
        if is_valid.all() and (at_s[1:] > at_s[:-1]).all():
            return cls(at_s, values)
        valid_indices = np.flatnonzero(is_valid)
        at_s, first_indices = np.unique(at_s[valid_indices], return_index=True)
        return cls(at_s, values[valid_indices[first_indices]])

    def __len__(self) -> int:
        return len(self.at_s)

    def select_samples(self, mask: np.ndarray) -> "TimeSeries":
        return self if mask.all() else TimeSeries(self.at_s[mask], self.values[mask])

    def select_finite(self) -> "TimeSeries":
        return self.select_samples(np.isfinite(self.values).all(axis=1))

    def select_changes(self) -> "TimeSeries":
        """Select the first sample, and each that differs from its predecessor."""
        return self.select_samples(np.count_nonzero(np.diff(self.values, axis=0, prepend=np.nan), axis=1) > 0)

    def get_latest_values(self, times_s: np.ndarray) -> np.ndarray:
        """Sample column 0 with a zero-order hold. A time before the first sample gets the first value."""
        return cast(np.ndarray, self.values[self._find_previous_indices(times_s), 0])

    @cached_property
    def period_s(self) -> float:
        """The median interval between samples."""
        return float(np.median(np.diff(self.at_s))) if len(self) > 1 else math.inf

    @cached_property
    def gap_mask(self) -> np.ndarray:
        """A mask of the `len(self) - 1` intervals, true for those that are too long to interpolate across."""
        return np.diff(self.at_s) > max(MIN_GAP_S, MIN_GAP_PERIODS * self.period_s)

    def interpolate_at(self, times_s: np.ndarray, period: float = math.inf) -> np.ndarray:
        """Interpolate linearly, along the shorter arc for angles. The result is NaN in gaps and beyond the ends."""
        if not len(self):
            return np.full((len(times_s), self.values.shape[1]), np.nan)
        indices = self._find_previous_indices(times_s)
        elapsed_s = (times_s - self.at_s[indices])[:, None]
        slopes = self._compute_slopes(indices, period)
        increments = np.where(elapsed_s > 0, slopes * elapsed_s, np.where(elapsed_s == 0, 0, np.nan))
        return wrap_angles(self.values[indices] + increments, period)

    def compute_rates(self, period: float = math.inf) -> "TimeSeries":
        """Return the change per second: the mean of the slopes on both sides of a sample, or the only finite one."""
        mean_slopes = np.empty_like(self.values)
        for batch in iter_batch_slices(len(self)):
            # The first sample's predecessor is the last, whose slope is NaN.
            slopes = self._compute_slopes(np.arange(batch.start - 1, batch.stop) % len(self), period)
            mean_slopes[batch] = (np.fmin(slopes[:-1], slopes[1:]) + np.fmax(slopes[:-1], slopes[1:])) / 2
        return TimeSeries(self.at_s, mean_slopes)

    def apply_moving_average(self, window_s: float) -> "TimeSeries":
        """The window stays centred by narrowing near gaps and ends, so linear motion is unchanged."""
        if len(self) < 3:
            return self
        indices = np.arange(len(self))
        run_starts = np.flatnonzero(np.append(True, self.gap_mask))  # a run is a sequence of samples with no gap
        run_ends = np.append(run_starts[1:], len(self))
        run_indices = np.searchsorted(run_starts, indices, "right") - 1
        max_radii = np.minimum(indices - run_starts[run_indices], run_ends[run_indices] - 1 - indices)
        radii = np.minimum(max_radii, round(min(window_s / self.period_s / 2, len(self))))
        # The times are averaged too, because the samples are not evenly spaced.
        table = np.column_stack([self.at_s, self.values])
        cumulative_sums = np.cumsum(np.vstack([table[0], table]) - table[0], axis=0)
        window_sums = cumulative_sums[indices + radii + 1] - cumulative_sums[indices - radii]
        mean_times_s, *mean_columns = (table[0] + window_sums / (2 * radii + 1)[:, None]).T
        columns = [np.interp(self.at_s, mean_times_s, column) for column in mean_columns]
        return TimeSeries(self.at_s, np.column_stack(columns))

    def _find_previous_indices(self, times_s: np.ndarray) -> np.ndarray:
        return cast(np.ndarray, np.maximum(np.searchsorted(self.at_s, times_s, "right") - 1, 0))

    def _compute_slopes(self, indices: np.ndarray, period: float) -> np.ndarray:
        """Return the slope from each sample in `indices` to the next: NaN before a gap and at the end."""
        next_indices = np.minimum(indices + 1, len(self) - 1)
        ends_run = np.append(self.gap_mask, True)[indices]
        intervals_s = np.where(ends_run, np.nan, self.at_s[next_indices] - self.at_s[indices])
        return cast(
            np.ndarray, wrap_angles(self.values[next_indices] - self.values[indices], period) / intervals_s[:, None]
        )


def iter_batch_slices(sample_count: int) -> Iterator[slice]:
    return (slice(start, min(start + BATCH_SIZE, sample_count)) for start in range(0, sample_count, BATCH_SIZE))


def wrap_angles(values: np.ndarray, period: float) -> np.ndarray:
    """Wrap `values` into [-period / 2, period / 2]. An infinite `period` leaves them unchanged."""
    return values if period == math.inf else values - period * np.round(values / period)


EMPTY_SERIES = TimeSeries(np.empty(0), np.empty((0, 3)))
