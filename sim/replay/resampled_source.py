"""Telemetry at the live link's rates, resampled from a log that is slower or is not MAVLink."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from edge.config.rig import Rig
from firmware_bridge import events as ev
from firmware_bridge.logs import LogSegment
from ground.reports.spooled_list import SpooledList
from sim.replay.telemetry_source import STATE_INTERVAL_S, PacketSource, RequiredState, TelemetrySource

POSE_INTERVAL_S = 0.04
POSES_PER_BATCH = 1000
MAX_LEAD_IN_S = 60.0  # telemetry from earlier than this before the first frame is skipped
# As a fraction of the rig's max_pose_age_s. With longer intervals between poses, ordinary jitter would close the valve.
MAX_POSE_INTERVAL_FRACTION = 0.6

StateKey = type | str  # an event's type, or the name of a health check
REQUIRED_STATE_BY_KEY: dict[StateKey, RequiredState] = {
    "gps": RequiredState.GPS,
    "ekf": RequiredState.EKF,
    "radio": RequiredState.RADIO,
    "airborne": RequiredState.AIRBORNE,
    ev.RcChannels: RequiredState.RC_CHANNELS,
    ev.Heartbeat: RequiredState.HEARTBEAT,
    ev.MissionCurrent: RequiredState.MISSION_CURRENT,
}


def open_log_source(segment: LogSegment, rig: Rig, first_frame_boot_s: float) -> TelemetrySource:
    """Return the log's own packets if it has complete poses at a sufficient rate, and otherwise resample it."""
    pose_series = [segment.position, segment.attitude]
    if rig.spray.height_from == "rangefinder":
        pose_series.append(segment.ranges)
    pose_interval_s = max(series.period_s for series in pose_series)
    start_s = first_frame_boot_s - MAX_LEAD_IN_S
    has_sufficient_rate = pose_interval_s <= MAX_POSE_INTERVAL_FRACTION * rig.spray.max_pose_age_s
    has_complete_poses = segment.assumptions.keys().isdisjoint({"attitude", "height"})
    traffic = segment.packet_stream
    if traffic and has_sufficient_rate and has_complete_poses:
        return PacketSource(rig, traffic.iterate_from(start_s), traffic.system_id, traffic.message_ids)
    source = ResampledSource(rig, segment, max(start_s, segment.span_s[0]))
    source.assumptions.append(
        f"The aircraft moved uniformly between the log's poses, {pose_interval_s:.2g} s apart, "
        "and each pose arrived without delay."
    )
    return source


class ResampledSource(TelemetrySource):
    """Poses are interpolated, except across gaps in the log. Each state is repeated until the log changes it.

    Both are spooled to disk on construction, so that the segment can be released.
    """

    def __init__(self, rig: Rig, segment: LogSegment, start_s: float) -> None:
        timed_events = sorted(segment.read_state_events(), key=lambda timed_event: timed_event[0])
        enable_channel = rig.spray.enable_channel or 0
        logged_keys = {
            _get_state_key(event)
            for _, event in timed_events
            if not isinstance(event, ev.RcChannels) or len(event.pwm) >= enable_channel
        }
        missing_states = [state for key, state in REQUIRED_STATE_BY_KEY.items() if key not in logged_keys]
        super().__init__(rig, segment.packet_stream.system_id if segment.packet_stream else 1, missing_states)
        if segment.boot_unix_time_s is not None:
            timed_events.insert(0, (0, ev.WallTime(0, segment.boot_unix_time_s)))
        self._timed_events = iter(SpooledList(timed_events))
        self._next_timed_event = next(self._timed_events, None)
        self._clock_offset_s = segment.packet_stream.timestamp_offset_s if segment.packet_stream else 0.0
        self._latest_states: dict[StateKey, ev.TelemetryEvent] = {}
        self._last_repeat_s = -math.inf
        uses_rangefinder = rig.spray.height_from == "rangefinder"
        pose_tables = SpooledList(_resample_poses(segment, start_s, uses_rangefinder), batch_size=1)
        self._poses = _generate_pose_events(pose_tables, uses_rangefinder)
        self.next_arrival_s, self._next_pose_events = next(self._poses)

    def to_local_time_s(self, boot_s: float) -> float:
        return boot_s

    def to_log_time_s(self, now_s: float) -> float:
        return now_s + self._clock_offset_s

    def _read_next_events(self) -> list[ev.TelemetryEvent]:
        now_s = self.next_arrival_s
        events = self._next_pose_events
        self.next_arrival_s, self._next_pose_events = next(self._poses, (math.inf, []))
        has_state_changed = False
        while self._next_timed_event and self._next_timed_event[0] <= now_s:
            _, event = self._next_timed_event
            self._next_timed_event = next(self._timed_events, None)
            if isinstance(event, ev.MissionItemKind):
                events.append(event)
            else:
                self._latest_states[_get_state_key(event)] = event
                has_state_changed = True
        if has_state_changed or now_s - self._last_repeat_s >= STATE_INTERVAL_S:
            self._last_repeat_s = now_s
            events += [_update_timestamp(state, now_s) for state in self._latest_states.values()]
        return events


def _get_state_key(event: ev.TelemetryEvent) -> StateKey:
    return event.check if isinstance(event, ev.HealthReport) else type(event)


def _update_timestamp(event: ev.TelemetryEvent, now_s: float) -> ev.TelemetryEvent:
    """A WallTime is unchanged, because its `at_s` is paired with a Unix time."""
    if isinstance(event, ev.WallTime | ev.MissionItemKind | ev.Rebooted):
        return event
    return replace(event, at_s=now_s)


def _generate_time_batches(start_s: float, end_s: float) -> Iterator[np.ndarray]:
    first_index = 0
    while start_s + first_index * POSE_INTERVAL_S <= end_s:
        times_s = start_s + (first_index + np.arange(POSES_PER_BATCH)) * POSE_INTERVAL_S
        yield times_s[times_s <= end_s]
        first_index += POSES_PER_BATCH


def _resample_poses(segment: LogSegment, start_s: float, uses_rangefinder: bool) -> Iterator[np.ndarray]:
    """Yield tables with the columns time, position (3), velocity (3), angles (3), body rates (3) and slant range."""
    euler_rates = segment.attitude.compute_rates(math.tau)
    resample_trajectory = segment.build_resampler("home")
    for times_s in _generate_time_batches(start_s, segment.span_s[1]):
        poses = resample_trajectory(times_s)
        heights_m = np.nan_to_num(poses.height_m) if uses_rangefinder else poses.height_m
        body_rates_rad_s = _compute_body_rates(poses.angles_rad, euler_rates.interpolate_at(times_s))
        slant_ranges_m = segment.ranges.interpolate_at(times_s)[:, 0]
        position_columns = poses.lat_deg, poses.lon_deg, heights_m, poses.velocity_m_s
        yield np.column_stack([times_s, *position_columns, poses.angles_rad, body_rates_rad_s, slant_ranges_m])


def _generate_pose_events(
    pose_tables: Iterable[np.ndarray], uses_rangefinder: bool
) -> Iterator[tuple[float, list[ev.TelemetryEvent]]]:
    """Yield each sample's time and events. An attitude or position that the log lacks at that time is omitted."""
    for row in chain.from_iterable(table.tolist() for table in pose_tables):
        now_s, lat_deg, lon_deg, height_m = row[:4]
        events: list[ev.TelemetryEvent] = []
        if math.isfinite(sum(row[7:13])):
            events.append(ev.Attitude(now_s, tuple(row[7:10]), tuple(row[10:13])))
        if math.isfinite(sum(row[1:7])):
            events.append(ev.Position(now_s, lat_deg, lon_deg, height_m, tuple(row[4:7])))
        if uses_rangefinder:
            events.append(ev.RangefinderReading(now_s, row[13]))
        yield now_s, events


def _compute_body_rates(angles_rad: np.ndarray, euler_rates_rad_s: np.ndarray) -> np.ndarray:
    """Convert rows of (roll, pitch, yaw) rates to rows of angular rates about the body axes."""
    roll, pitch, _ = angles_rad.T
    roll_rate, pitch_rate, yaw_rate = euler_rates_rad_s.T
    yz_rates = (pitch_rate + 1j * yaw_rate * np.cos(pitch)) * np.exp(-1j * roll)
    return np.column_stack([roll_rate - yaw_rate * np.sin(pitch), yz_rates.real, yz_rates.imag])
