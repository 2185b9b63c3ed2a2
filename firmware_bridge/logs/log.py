"""The format-independent contents of a flight log."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from firmware_bridge.errors import LinkError
from firmware_bridge.events import TelemetryEvent
from firmware_bridge.logs.time_series import EMPTY_SERIES, MAX_TIME_S, TimeSeries
from firmware_bridge.logs.trajectory import NO_HEIGHT_SOURCE, Trajectory, convert_ranges_to_heights

# A boot time and an autopilot state, which is valid until the next event of the same type.
StateEvent = tuple[float, TelemetryEvent]


@dataclass(frozen=True)
class PacketStream:
    """The raw MAVLink packets of one log segment, in order of arrival."""

    system_id: int
    message_ids: frozenset[int]
    timestamp_offset_s: float  # log timestamp minus boot time
    iterate_from: Callable[[float], Iterator[tuple[float, bytes]]]  # yields (timestamp, packet) from about a boot time


@dataclass(frozen=True, eq=False)
class LogSegment:
    """The part of a log between two restarts of the autopilot. Times are seconds since boot."""

    position: TimeSeries  # latitude and longitude in degrees
    above_home: TimeSeries = EMPTY_SERIES  # metres
    velocity: TimeSeries = EMPTY_SERIES  # north, east and down in m/s
    attitude: TimeSeries = EMPTY_SERIES  # roll, pitch and yaw in radians
    ranges: TimeSeries = EMPTY_SERIES  # metres along the body's down axis; NaN where the sensor had no reading
    view: TimeSeries = EMPTY_SERIES  # a gimbal's view angles, as defined in `rotations`
    altitude: TimeSeries = EMPTY_SERIES  # metres above an unspecified datum
    boot_unix_time_s: float | None = None  # the Unix time at boot
    state_event_reader: Callable[[], list[StateEvent]] = list
    packet_stream: PacketStream | None = None
    assumptions: dict[str, str] = field(default_factory=dict)  # by topic, a message about each derived or assumed input

    @property
    def span_s(self) -> tuple[float, float]:
        """The times of the first and last positions."""
        return float(self.position.at_s[0]), float(self.position.at_s[-1])

    def read_state_events(self) -> list[StateEvent]:
        """Decode the autopilot's state events. They are not sorted by time."""
        with np.errstate(all="ignore"):
            return self.state_event_reader()

    def add_assumption(self, topic: str, message: str) -> "LogSegment":
        """Return a copy that records `message`, replacing any earlier one for `topic`."""
        return replace(self, assumptions={**self.assumptions, topic: message})

    def build_trajectory(self, height_from: str | None = None) -> Trajectory:
        """Resample at the times of all positions and attitudes. `height_from` is as in `build_resampler`."""
        start_s, end_s = self.span_s
        sample_times_s = np.union1d(self.position.at_s, self.attitude.at_s)
        sample_times_s = sample_times_s[(sample_times_s >= start_s) & (sample_times_s <= end_s)]
        return self.build_resampler(height_from)(sample_times_s)

    def build_resampler(self, height_from: str | None = None) -> Callable[[np.ndarray], Trajectory]:
        """Return a function that interpolates the trajectory at boot times.

        `height_from` is "rangefinder" or "home". The default is the rangefinder, if it has any reading.
        """
        if not height_from:
            height_from = "rangefinder" if len(self.ranges.select_finite()) else "home"
        if height_from == "rangefinder":
            heights = convert_ranges_to_heights(self.ranges, self.attitude)
        else:
            heights = self.above_home
        height_source = height_from if len(heights.select_finite()) else NO_HEIGHT_SOURCE
        return partial(self._resample_trajectory, heights, height_source)

    def _resample_trajectory(self, heights: TimeSeries, height_source: str, times_s: np.ndarray) -> Trajectory:
        times_s = np.atleast_1d(np.asarray(times_s, float))
        lat_deg, lon_deg = self.position.interpolate_at(times_s, 360).T
        return Trajectory(
            boot_s=times_s,
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            height_m=heights.interpolate_at(times_s)[:, 0],
            height_from=height_source,
            angles_rad=self.attitude.interpolate_at(times_s, math.tau),
            velocity_m_s=self.velocity.interpolate_at(times_s),
            view_rad=self.view.interpolate_at(times_s, math.tau) if len(self.view) else None,
            _resampler=partial(self._resample_trajectory, heights, height_source),
        )


@dataclass(frozen=True, eq=False)
class FlightLog:
    path: Path
    kind: Literal["tlog", "dataflash", "ulog", "srt", "photos"]
    segments: list[LogSegment]  # only the segments that have a position
    duration_s: float
    corrupt_byte_count: int = 0
    metadata: Mapping[str, object] = field(default_factory=dict)  # specific to the format; `inspect` prints these keys

    def require_segments(self) -> list[LogSegment]:
        """Return the segments, or raise `LinkError` if there is none."""
        if not self.segments:
            raise LinkError(
                f"Log {self.path} contains no position: the GPS had no fix, or was not logged. Pass another log."
            )
        return self.segments

    def build_trajectory(self, segment_index: int | None = None, height_from: str | None = None) -> Trajectory:
        """Return the trajectory of the segment at `segment_index`, by default the longest."""
        segments = self.require_segments()
        if segment_index is not None:
            return segments[segment_index].build_trajectory(height_from)
        return max(segments, key=lambda segment: segment.span_s[1] - segment.span_s[0]).build_trajectory(height_from)


def build_position_series(at_s: np.ndarray, lat_deg: np.ndarray, lon_deg: np.ndarray) -> TimeSeries:
    """Discard coordinates that are out of range, and (0, 0), which a receiver without a fix reports."""
    is_valid = (np.abs(lat_deg) <= 90) & (np.abs(lon_deg) <= 180) & (np.abs(lat_deg) + np.abs(lon_deg) > 1e-3)
    return TimeSeries.from_columns(at_s[is_valid], lat_deg[is_valid], lon_deg[is_valid])


def estimate_boot_unix_time_s(at_s: np.ndarray, unix_s: np.ndarray) -> float | None:
    """Use only GPS times from 2001 to 2096, because a receiver without a fix reports an arbitrary time."""
    is_valid = (unix_s > 1e9) & (unix_s < 4e9) & (np.abs(at_s) < MAX_TIME_S)
    return float(np.median((unix_s - at_s)[is_valid])) if is_valid.any() else None


def compute_duration_s(segment: LogSegment) -> float:
    """Return the interval from the first position or attitude to the last."""
    populated_series = [series for series in (segment.position, segment.attitude) if len(series)]
    start_s = min((float(series.at_s[0]) for series in populated_series), default=0.0)
    end_s = max((float(series.at_s[-1]) for series in populated_series), default=0.0)
    return end_s - start_s
