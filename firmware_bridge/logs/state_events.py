"""Conversion of logged columns into telemetry events. An event is emitted only where a value changes."""

import numpy as np

from firmware_bridge import events as ev
from firmware_bridge.logs.log import StateEvent
from firmware_bridge.logs.time_series import TimeSeries

# The first RC channels are the sticks. They never enable spraying and change constantly, so they are reported as 0.
STICK_CHANNEL_COUNT = 4


def build_health_events(check: str, at_s: np.ndarray, is_healthy: np.ndarray) -> list[StateEvent]:
    changes = _list_changes(TimeSeries.from_columns(at_s, is_healthy))
    return [(time_s, ev.HealthReport(time_s, check, bool(value))) for time_s, (value,) in changes]


def build_heartbeat_events(
    armed: TimeSeries, mode: TimeSeries, failsafe: TimeSeries, mode_names: dict[int, str]
) -> list[StateEvent]:
    if not len(mode):
        return []
    at_s = np.unique(np.concatenate([armed.at_s, mode.at_s, failsafe.at_s]))
    states = TimeSeries.from_columns(at_s, *(series.get_latest_values(at_s) for series in (armed, mode, failsafe)))
    return [
        (time_s, ev.Heartbeat(time_s, bool(is_armed), mode_names.get(int(mode_id), "UNKNOWN"), bool(in_failsafe)))
        for time_s, (is_armed, mode_id, in_failsafe) in _list_changes(states)
    ]


def build_rc_events(at_s: np.ndarray, pwm_by_channel: list[np.ndarray]) -> list[StateEvent]:
    if len(pwm_by_channel) <= STICK_CHANNEL_COUNT:
        return []
    changes = _list_changes(TimeSeries.from_columns(at_s, *pwm_by_channel[STICK_CHANNEL_COUNT:]))
    stick_pwm = (0,) * STICK_CHANNEL_COUNT
    return [(time_s, ev.RcChannels(time_s, stick_pwm + tuple(map(int, switch_pwm)))) for time_s, switch_pwm in changes]


def build_mission_events(at_s: np.ndarray, item_numbers: np.ndarray, is_waypoint: np.ndarray) -> list[StateEvent]:
    events: list[StateEvent] = []
    for time_s, (item_number, waypoint_flag) in _list_changes(TimeSeries.from_columns(at_s, item_numbers, is_waypoint)):
        events.append((time_s, ev.MissionItemKind(int(item_number), bool(waypoint_flag))))
        events.append((time_s, ev.MissionCurrent(time_s, int(item_number), 0)))
    return events


def build_accuracy_events(accuracy_m: TimeSeries) -> list[StateEvent]:
    return [
        (time_s, ev.GpsAccuracy(time_s, sigma_m)) for time_s, (sigma_m,) in _list_changes(accuracy_m) if sigma_m > 0
    ]


def build_wind_events(velocity_m_s: TimeSeries) -> list[StateEvent]:
    if not velocity_m_s.values.any():  # an estimator with wind estimation disabled logs zeros
        return []
    return [(time_s, ev.WindEstimate(time_s, (north, east))) for time_s, (north, east) in _list_changes(velocity_m_s)]


def _list_changes(series: TimeSeries) -> list[tuple[float, list[float]]]:
    changes = series.select_finite().select_changes()
    return list(zip(changes.at_s.tolist(), changes.values.tolist(), strict=True))
