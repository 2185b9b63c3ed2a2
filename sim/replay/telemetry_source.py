"""Recorded telemetry in place of the live link. States absent from the log are synthesized and listed as assumed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from enum import Enum

from edge.config.rig import Rig
from edge.core.events import Event, PreflightStatus, StatedWind
from edge.core.step_scheduler import POSE_REPORTS
from edge.core.wind import build_assumed_wind, is_valid_estimate
from firmware_bridge import events as ev
from firmware_bridge.framing import mavlink
from firmware_bridge.telemetry import TelemetryDecoder

RC_CHANNEL_COUNT = 18
SWITCH_OFF_PWM = 1000
SWITCH_ON_PWM = 2000
STATE_INTERVAL_S = 0.5
# A larger step between consecutive timestamps means that the logging computer's wall clock was adjusted.
MAX_BACKWARD_STEP_S = 0.5
MAX_FORWARD_STEP_S = 30.0


class RequiredState(Enum):
    """A state without which the core does not spray. The values of the first four are the names of health checks."""

    GPS = "gps"
    EKF = "ekf"
    RADIO = "radio"
    AIRBORNE = "airborne"
    RC_CHANNELS = "rc channels"
    HEARTBEAT = "heartbeat"
    MISSION_CURRENT = "mission current"


MESSAGE_IDS_BY_STATE = {
    RequiredState.GPS: {mavlink.MAVLINK_MSG_ID_GPS_RAW_INT},
    RequiredState.EKF: {mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT, mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS},
    RequiredState.RADIO: {mavlink.MAVLINK_MSG_ID_SYS_STATUS},
    RequiredState.AIRBORNE: {mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE},
    RequiredState.RC_CHANNELS: {mavlink.MAVLINK_MSG_ID_RC_CHANNELS},
    RequiredState.HEARTBEAT: {mavlink.MAVLINK_MSG_ID_HEARTBEAT},
    RequiredState.MISSION_CURRENT: {mavlink.MAVLINK_MSG_ID_MISSION_CURRENT},
}
ASSUMPTIONS_BY_STATE = {
    RequiredState.GPS: "The GPS had a fix: the log has no GPS status.",
    RequiredState.EKF: "The EKF was healthy: the log has no EKF status.",
    RequiredState.RADIO: "The radio receiver was healthy: the log has no receiver status.",
    RequiredState.AIRBORNE: "The aircraft was not taking off or landing: the log has no landed state.",
    RequiredState.RC_CHANNELS: "The enable switch was on: the rig has no spray.enable_channel, or the log lacks it.",
    RequiredState.HEARTBEAT: "The aircraft was armed and in a mode that allows spraying: the log has no flight mode.",
    RequiredState.MISSION_CURRENT: (
        "The aircraft flew between waypoints unless the log reports another mission item: "
        "the log has no MISSION_CURRENT or equivalent."
    ),
}
COMMON_ASSUMPTIONS = "Preflight passed.", "The pilot cycled the enable switch before the flight."
UNREPORTED_ITEMS_ASSUMPTION = "Mission items that the log does not report, except the first and last, were waypoints."


class TelemetrySource(ABC):
    """Supplies the telemetry of one autopilot boot on a monotonic clock."""

    next_arrival_s: float  # infinity after the last message

    def __init__(self, rig: Rig, system_id: int, missing_states: Iterable[RequiredState]) -> None:
        self.system_id = system_id
        missing = set(missing_states)
        if not rig.spray.enable_channel:
            missing.add(RequiredState.RC_CHANNELS)
        self._missing_states = [state for state in RequiredState if state in missing]
        self.assumptions = [*COMMON_ASSUMPTIONS, *(ASSUMPTIONS_BY_STATE[state] for state in self._missing_states)]
        self._assumed_mode = rig.spray.modes[0]
        self._reported_item_indices: set[int] = set()
        self._current_item_index = 0
        self._last_synthesis_s = -math.inf
        self._stated_wind = build_assumed_wind(rig)
        self._wind_source = None if rig.wind.speed_m_s is None else "the rig"
        self._first_estimate_s = math.inf

    @abstractmethod
    def to_local_time_s(self, boot_s: float) -> float:
        """Convert autopilot boot time to the monotonic clock."""

    @abstractmethod
    def to_log_time_s(self, now_s: float) -> float:
        """Convert the monotonic clock to the log's timestamps."""

    @abstractmethod
    def _read_next_events(self) -> list[ev.TelemetryEvent]:
        """Return the logged events that arrive at `next_arrival_s`, and advance `next_arrival_s`."""

    def receive_events(self) -> list[Event]:
        """Return the logged and synthesized events that arrive at `next_arrival_s`, and advance `next_arrival_s`."""
        now_s = self.next_arrival_s
        logged_events = self._read_next_events()
        events: list[Event] = [*logged_events]
        is_single_pose = len(logged_events) == 1 and isinstance(logged_events[0], POSE_REPORTS)
        if logged_events and not is_single_pose:  # most messages are a single pose, which needs none of this
            if RequiredState.RC_CHANNELS in self._missing_states:
                events = [event for event in events if not isinstance(event, ev.RcChannels)]
            if isinstance(logged_events[0], ev.Rebooted):  # within one boot, this indicates a reordered packet
                del events[0]
            events += self._synthesize_mission_items(logged_events)
            events += self._expire_assumed_calm(now_s, logged_events)
        if self._last_synthesis_s == -math.inf:
            switch_off = ev.RcChannels(-math.inf, (SWITCH_OFF_PWM,) * RC_CHANNEL_COUNT)
            events = [PreflightStatus(True), switch_off, self._stated_wind, *events]
        if now_s - self._last_synthesis_s >= STATE_INTERVAL_S:
            self._last_synthesis_s = now_s
            events += self._synthesize_missing_states(now_s)
        return events

    def set_stated_wind(self, wind: StatedWind) -> None:
        """Replace the rig's wind, or the assumption of calm. Call it before the first `receive_events`."""
        self._stated_wind = wind
        self._wind_source = "--wind"

    def describe_wind(self, start_s: float) -> str:
        """Return the assumption about the wind for a replay whose first frame was at `start_s`."""
        has_estimate = self._first_estimate_s < math.inf
        if self._wind_source:
            north_m_s, east_m_s = self._stated_wind.velocity_m_s
            speed_m_s = math.hypot(north_m_s, east_m_s)
            from_deg = round(math.degrees(math.atan2(-east_m_s, -north_m_s))) % 360 if speed_m_s else 0
            description = f"The wind was {speed_m_s:g} m/s from {from_deg} degrees, as stated by {self._wind_source}."
            return f"{description} The log's estimate was used where it was stronger." if has_estimate else description
        if self._first_estimate_s <= start_s:
            return "The wind was the autopilot's estimate in the log."
        if has_estimate:
            return f"The air was calm until the log's first wind estimate, at {self._first_estimate_s - start_s:.1f} s."
        return "The log has no wind estimate, so the air was calm. Pass --wind to assume a wind."

    def _expire_assumed_calm(self, now_s: float, logged_events: list[ev.TelemetryEvent]) -> Iterator[Event]:
        """From the log's first valid estimate, the wind is known or unknown exactly as it was in flight."""
        if self._first_estimate_s < math.inf:
            return
        if any(isinstance(event, ev.WindEstimate) and is_valid_estimate(event) for event in logged_events):
            self._first_estimate_s = now_s
            if self._wind_source is None:
                yield StatedWind((0, 0), expires_s=now_s)

    def _synthesize_mission_items(self, logged_events: list[ev.TelemetryEvent]) -> Iterator[Event]:
        """The live link downloads the whole mission, but a log reports each item only when it starts, or never."""
        for event in logged_events:
            if isinstance(event, ev.MissionItemKind):
                self._reported_item_indices.add(event.seq)
            elif isinstance(event, ev.MissionCurrent):
                self._current_item_index = event.seq
                is_first_or_last = event.seq <= 1 or event.seq == event.total
                if event.seq not in self._reported_item_indices and not is_first_or_last:
                    if UNREPORTED_ITEMS_ASSUMPTION not in self.assumptions:
                        self.assumptions.append(UNREPORTED_ITEMS_ASSUMPTION)
                    yield ev.MissionItemKind(event.seq, True)

    def _synthesize_missing_states(self, now_s: float) -> Iterator[Event]:
        for state in self._missing_states:
            match state:
                case RequiredState.RC_CHANNELS:
                    yield ev.RcChannels(now_s, (SWITCH_ON_PWM,) * RC_CHANNEL_COUNT)
                case RequiredState.HEARTBEAT:
                    yield ev.Heartbeat(now_s, armed=True, mode=self._assumed_mode, failsafe=False)
                case RequiredState.MISSION_CURRENT:
                    yield ev.MissionItemKind(0, True)
                    yield ev.MissionCurrent(now_s, self._current_item_index, 0)
                case _:
                    yield ev.HealthReport(now_s, state.value, True)


class PacketSource(TelemetrySource):
    """MAVLink packets at their logged arrival times, with the link's delays and losses."""

    def __init__(
        self, rig: Rig, packets: Iterable[tuple[float, bytes]], system_id: int, message_ids: frozenset[int]
    ) -> None:
        """`packets` holds (timestamp_s, packet), and `message_ids` every message type that occurs in the log."""
        missing_states = [state for state, ids in MESSAGE_IDS_BY_STATE.items() if ids.isdisjoint(message_ids)]
        super().__init__(rig, system_id, missing_states)
        self._packets = iter(packets)
        self._decoder = TelemetryDecoder(system_id)
        self.next_arrival_s, self._next_packet = next(self._packets)
        # Log time minus monotonic time, for the current packet and for the next.
        self._clock_offset_s = 0.0
        self._next_clock_offset_s = 0.0

    def to_local_time_s(self, boot_s: float) -> float:
        return self._decoder.clock.to_local_time_s(boot_s)

    def to_log_time_s(self, now_s: float) -> float:
        return now_s + self._clock_offset_s

    def _read_next_events(self) -> list[ev.TelemetryEvent]:
        now_s = self.next_arrival_s
        self._clock_offset_s = self._next_clock_offset_s
        events = self._decoder.decode_packet(self._next_packet, now_s)
        timestamp_s, self._next_packet = next(self._packets, (math.inf, b""))
        step_s = timestamp_s - self.to_log_time_s(now_s)
        if self._next_packet and not -MAX_BACKWARD_STEP_S < step_s < MAX_FORWARD_STEP_S:
            self._next_clock_offset_s = timestamp_s - now_s
        self.next_arrival_s = max(timestamp_s - self._next_clock_offset_s, now_s)
        return events
