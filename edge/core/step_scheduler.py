"""The rule for when events need a step of the core. Live control and replay share it, so they step alike."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from edge.core.events import Decision, Event
from firmware_bridge.events import (
    Attitude,
    GpsAccuracy,
    HealthReport,
    Heartbeat,
    MissionCurrent,
    Position,
    RangefinderReading,
    RcChannels,
    WallTime,
)

POSE_REPORTS = Attitude, Position, RangefinderReading

# Events that are routine if they pass a test.
_ROUTINE_TESTS: dict[type, Callable[[Any], bool]] = {
    Attitude: lambda event: math.isfinite(sum(event.angles_rad) + sum(event.rates_rad_s)),
    Position: lambda event: math.isfinite(event.lat_deg + event.lon_deg + event.above_home_m + sum(event.velocity_m_s)),
    RangefinderReading: lambda event: math.isfinite(event.slant_m),
    HealthReport: attrgetter("ok"),
    WallTime: lambda event: True,
}
# Events that are routine if these fields equal those of the previous event of the type.
_STATUS_GETTERS: dict[type, Callable[[Any], object]] = {
    Heartbeat: attrgetter("armed", "mode", "failsafe"),
    RcChannels: attrgetter("pwm"),
    MissionCurrent: attrgetter("seq"),
    GpsAccuracy: attrgetter("sigma_m"),
}


class StepScheduler:
    """Defers routine telemetry to the next step, which is at most TICK_S away and handles it before deciding.

    Any other event needs a step at once: an invalid pose, a failed health check, a changed status, a frame or a result.
    """

    def __init__(self) -> None:
        self._deferred_events: list[Event] = []
        self._status_by_type: dict[type, object] = {}

    def collect_events(self, now_s: float, last_decision: Decision, events: Sequence[Event]) -> list[Event] | None:
        """Return the events for a step at `now_s`, deferred ones first, or None if no step is needed yet."""
        self._deferred_events += events
        needs_step = now_s >= last_decision.wake_at_s
        for event in events:
            event_type = type(event)
            if event_type in _STATUS_GETTERS:
                status = _STATUS_GETTERS[event_type](event)
                needs_step |= status != self._status_by_type.get(event_type)
                self._status_by_type[event_type] = status
            elif not needs_step:
                needs_step = not (event_type in _ROUTINE_TESTS and _ROUTINE_TESTS[event_type](event))
        if not needs_step:
            return None
        step_events = self._deferred_events
        self._deferred_events = []
        return step_events
