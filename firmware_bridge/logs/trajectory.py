"""The aircraft's position, velocity and attitude, resampled to common times."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from firmware_bridge.logs.time_series import TimeSeries, iter_batch_slices

NO_HEIGHT_SOURCE = "nothing"  # `inspect` prints this value


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Arrays of equal length. Values are NaN before the log's start, after its end and in its gaps."""

    boot_s: np.ndarray
    lat_deg: np.ndarray
    lon_deg: np.ndarray
    height_m: np.ndarray  # of the autopilot, above the ground
    height_from: str  # "rangefinder", "home" or NO_HEIGHT_SOURCE
    angles_rad: np.ndarray  # (time, 3): the airframe's roll, pitch and yaw
    velocity_m_s: np.ndarray  # (time, 3): north, east and down
    view_rad: np.ndarray | None  # (time, 3): a gimbal's view angles, as defined in `rotations`
    _resampler: Callable[[np.ndarray], "Trajectory"]

    def resample_at(self, boot_s: np.ndarray) -> "Trajectory":
        """Interpolate the log's original samples at other boot times."""
        return self._resampler(boot_s)

    @property
    def has_pose(self) -> np.ndarray:
        """A mask of the times that have a position, a height and an attitude."""
        return cast(np.ndarray, np.isfinite(self.lat_deg + self.height_m + self.angles_rad.sum(axis=1)))


def convert_ranges_to_heights(ranges: TimeSeries, attitude: TimeSeries) -> TimeSeries:
    heights_m = ranges.values.copy()
    for batch in iter_batch_slices(len(ranges)):
        roll_rad, pitch_rad, _ = attitude.interpolate_at(ranges.at_s[batch], math.tau).T
        heights_m[batch] *= (np.cos(roll_rad) * np.cos(pitch_rad))[:, None]
    return TimeSeries(ranges.at_s, heights_m)
