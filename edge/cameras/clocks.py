"""Conversion of camera timestamps to mid-exposure times on `time.monotonic()`."""

import math

from firmware_bridge.clock import ClockSync

# A timestamp that precedes the frame's arrival by less than this must be on the monotonic clock.
MAX_MONOTONIC_AGE_S = 10.0
# A stream's startup backlog has drained once its clock offset falls by less than the tolerance within the window.
BACKLOG_WINDOW_S = 0.2
BACKLOG_TOLERANCE_S = 0.02


class DriverClock:
    """Timestamps from a Linux driver. Most use the monotonic clock; a few use another clock or report 0.

    `timestamp_delay_s` is the time from mid-exposure to a monotonic timestamp. `latency_s` is the time from
    mid-exposure to arrival, and applies when the timestamp is absent or on another clock.
    """

    def __init__(self, latency_s: float, timestamp_delay_s: float) -> None:
        self._latency_s = latency_s
        self._timestamp_delay_s = timestamp_delay_s
        self._is_monotonic = False
        self._clock_sync = ClockSync()

    def estimate_exposure_time_s(self, timestamp_s: float, arrival_s: float) -> float:
        if not timestamp_s > 0:
            return arrival_s - self._latency_s
        # The flag is latched. Otherwise a long stall would look like another clock, and stale frames like fresh ones.
        if 0 <= arrival_s - timestamp_s < MAX_MONOTONIC_AGE_S:
            self._is_monotonic = True
        if self._is_monotonic:
            return min(timestamp_s, arrival_s) - self._timestamp_delay_s
        self._clock_sync.observe_timestamp(timestamp_s, arrival_s)
        return self._clock_sync.to_local_time_s(timestamp_s) - self._latency_s


class StreamClock:
    """Timestamps from a network stream, whose epoch is unknown.

    The frame with the lowest transport delay is assumed to be `latency_s` old on arrival. Every other frame is older
    by its additional delay.
    """

    def __init__(self, latency_s: float) -> None:
        self._latency_s = latency_s
        self._previous_timestamp_s = -math.inf
        self._is_backlog_drained = False
        self._reset_sync()

    def estimate_exposure_time_s(self, timestamp_s: float, arrival_s: float) -> float:
        """Return NaN until the frames queued during connection have drained: each would set a new lowest delay."""
        # OpenCV synthesises timestamps for the first few H.264 frames, then steps back to the real ones.
        if not self._is_backlog_drained and timestamp_s < self._previous_timestamp_s:
            self._reset_sync()
        self._previous_timestamp_s = timestamp_s
        self._clock_sync.observe_timestamp(timestamp_s, arrival_s)
        if not self._is_backlog_drained:
            self._update_backlog_state(arrival_s)
        if not self._is_backlog_drained:
            return math.nan
        return self._clock_sync.to_local_time_s(timestamp_s) - self._latency_s

    def _reset_sync(self) -> None:
        self._clock_sync = ClockSync()
        self._window_start_s = math.nan
        self._window_offset_s = math.inf

    def _update_backlog_state(self, arrival_s: float) -> None:
        offset_s = self._clock_sync.to_local_time_s(0)
        if offset_s < self._window_offset_s - BACKLOG_TOLERANCE_S:
            self._window_start_s = arrival_s
            self._window_offset_s = offset_s
        self._is_backlog_drained = arrival_s - self._window_start_s >= BACKLOG_WINDOW_S
