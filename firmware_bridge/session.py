"""A live session with one autopilot: everything between the transport's bytes and the core's events."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firmware_bridge import events as ev
from firmware_bridge.command_filter import RETURN_COMMAND
from firmware_bridge.driver import ValveDriver
from firmware_bridge.errors import LinkError
from firmware_bridge.framing import AUTOPILOT_COMPONENT, StreamParser, mavlink
from firmware_bridge.mission import is_transit_leg
from firmware_bridge.parameter_check import ParameterCheck
from firmware_bridge.required_parameters import LinkProblem
from firmware_bridge.sender import COMPANION_COMPONENT, MessageEncoder, build_command_long
from firmware_bridge.streams import StreamRateMonitor, fit_stream_rates
from firmware_bridge.telemetry import TelemetryDecoder
from firmware_bridge.transport import Transport
from firmware_bridge.uplink_probe import UplinkProbe
from firmware_bridge.valve import WATCHDOG_NAME, Command, Valve, decode_output_events

HEARTBEAT_INTERVAL_S = 1.0
# TIMESYNC is forwarded to the ground radio, so it is frequent only while the clock offset is in doubt.
TIMESYNC_INTERVAL_S = 1.0
LAGGING_TIMESYNC_INTERVAL_S = 0.1
MAX_PENDING_TIMESYNCS = 50
LINK_CONFLICT_TIMEOUT_S = 3.0
NO_AUTOPILOT = LinkProblem("no autopilot heard", "Check the wiring, link.address and link.system_id.")
SECOND_VEHICLE = LinkProblem("two vehicles on the link", "Set link.system_id in the rig.")
SECOND_COMPANION = LinkProblem("a second companion is running", "Stop the other program that is component 191.")
SAFETY_ENGAGED = LinkProblem(
    "safety switch is engaged", "Press the autopilot's safety switch: it disables the outputs."
)
UTF8_BOM = b"\xef\xbb\xbf"


def read_signing_key(path: Path) -> bytes:
    """The file holds 64 hexadecimal digits, or a passphrase, which is hashed as Mission Planner and MAVProxy do."""
    text = path.read_bytes().removeprefix(UTF8_BOM).strip()
    if not text:
        raise LinkError(f"The signing key file {path} is empty. Put the autopilot's passphrase in it.")
    is_hexadecimal = len(text) == 64 and not text.strip(b"0123456789abcdefABCDEF")
    return bytes.fromhex(text.decode()) if is_hexadecimal else hashlib.sha256(text).digest()


@dataclass(frozen=True)
class SessionConfig:
    valve: Valve
    system_id: int | None  # None selects the first vehicle whose heartbeat is received
    signing_key: bytes | None
    uses_rangefinder: bool
    dry_run: bool
    requests_wind: bool = False  # whether to request the wind estimate
    flow_meter_monitor: int | None = None  # the number of the battery monitor that counts millilitres
    speed_range_m_s: tuple[float, float] | None = None  # of spraying in AUTO; None skips the mission speed check
    allows_return: bool = False  # whether the command filter passes a return to launch

    @property
    def excluded_streams(self) -> set[str]:
        is_px4 = self.valve.driver == ValveDriver.PX4_ACTUATOR
        is_needed_by_stream = {
            "SERVO_OUTPUT_RAW": bool(self.valve.servo_channels),
            "RELAY_STATUS": bool(self.valve.relay_numbers),
            "EKF_STATUS_REPORT": not is_px4,
            "ESTIMATOR_STATUS": is_px4,
            "MISSION_CURRENT": not is_px4,  # PX4 sends it at a fixed 1 Hz, and on each change
            "DISTANCE_SENSOR": self.uses_rangefinder,
            "WIND": self.requests_wind and not is_px4,
            "WIND_COV": self.requests_wind and is_px4,
            "HOME_POSITION": self.allows_return,
            "BATTERY_STATUS": bool(self.flow_meter_monitor),
        }
        return {name for name, is_needed in is_needed_by_stream.items() if not is_needed}


class Session:
    """Sends no MAVLink until it has received a message from the vehicle, and then addresses only that vehicle."""

    def __init__(self, transport: Transport, config: SessionConfig) -> None:
        self.transport = transport
        self._config = config
        self.codec = mavlink.MAVLink(None)
        self.codec.signing.secret_key = config.signing_key
        self.codec.signing.allow_unsigned_callback = lambda *_: False  # makes pymavlink count rejected packets
        self._stream_parser = StreamParser(self.codec)
        self.messages_read = 0
        self.system_id = 0
        self.heartbeat: ev.Heartbeat | None = None  # the autopilot's latest
        self.home_deg: tuple[float, float] | None = None  # latitude and longitude; reported only with `allows_return`
        self.message_listener: Callable[[Any], None] | None = None  # receives each of the autopilot's messages
        self._select_system(config.system_id or 0)
        self._is_connected = False
        baud = transport.baud if transport.address.scheme == "serial" else math.inf
        self.streams = StreamRateMonitor(fit_stream_rates(config.excluded_streams, baud, bool(config.signing_key)))
        self._next_heartbeat_s = -math.inf
        self._last_timesync_s = -math.inf
        self._timesync_requests_ns: deque[int] = deque(maxlen=MAX_PENDING_TIMESYNCS)
        self._probe = UplinkProbe()
        self._safety_engaged = False
        self._outputs_disabled = False
        self._link_conflicts_s: dict[LinkProblem, float] = {}  # when each was last detected
        self._parameter_problems: list[LinkProblem] = [NO_AUTOPILOT]

    def _select_system(self, system_id: int) -> None:
        config = self._config
        self.system_id = system_id
        self.decoder = TelemetryDecoder(system_id)
        self.parameter_check = ParameterCheck(
            config.valve, system_id, config.flow_meter_monitor, config.speed_range_m_s, config.allows_return
        )
        self._sender = MessageEncoder(system_id, config.valve, config.dry_run, config.allows_return)
        self._sender.codec.signing.secret_key = config.signing_key
        self._sender.codec.signing.sign_outgoing = bool(config.signing_key)

    @property
    def is_disarmed(self) -> bool:
        """False until a heartbeat has reported it."""
        return self._sender.command_filter.is_disarmed

    @property
    def is_armed_in_auto(self) -> bool:
        return self._sender.command_filter.is_armed_in_auto

    def allow_upload(self) -> None:
        """Let mission items pass the command filter while the vehicle is disarmed. Call it once connected."""
        self._sender.command_filter.allows_upload = True

    def request_return(self, now_s: float) -> None:
        self.send_messages(now_s, build_command_long(self.system_id, RETURN_COMMAND))

    def get_problems(self, now_s: float) -> list[LinkProblem]:
        """Return every reason, in the link or the autopilot's configuration, not to spray."""
        problems = [
            conflict
            for conflict, detected_s in self._link_conflicts_s.items()
            if now_s - detected_s < LINK_CONFLICT_TIMEOUT_S
        ]
        problems += self._parameter_problems
        if self._safety_engaged and self._outputs_disabled:
            problems.append(SAFETY_ENGAGED)
        return problems

    def receive_events(self, now_s: float) -> list[ev.TelemetryEvent]:
        """Read the transport without blocking, and return the selected autopilot's events."""
        events: list[ev.TelemetryEvent] = []
        for message in self._stream_parser.parse_bytes(self.transport.read(now_s)):
            self.messages_read += 1
            if message.get_type() == "HEARTBEAT":
                self._handle_heartbeat(now_s, message)
            if (message.get_srcSystem(), message.get_srcComponent()) == (self.system_id, AUTOPILOT_COMPONENT):
                events += self._handle_autopilot_message(now_s, message)
        return events

    def _handle_heartbeat(self, now_s: float, heartbeat: Any) -> None:
        system_id = heartbeat.get_srcSystem()
        component_id = heartbeat.get_srcComponent()
        if component_id == AUTOPILOT_COMPONENT and heartbeat.autopilot != mavlink.MAV_AUTOPILOT_INVALID:
            if not self.system_id:
                self._select_system(system_id)
            elif system_id != self.system_id and not self._config.system_id:
                # This never times out, because the vehicle that was selected first may be the wrong one.
                self._link_conflicts_s[SECOND_VEHICLE] = math.inf
        elif (system_id, component_id) == (self.system_id, COMPANION_COMPONENT):
            self._link_conflicts_s[SECOND_COMPANION] = now_s

    def _handle_autopilot_message(self, now_s: float, message: Any) -> list[ev.TelemetryEvent]:
        message_type = message.get_type()
        self.streams.received_counts[message_type] += 1
        if self.message_listener:
            self.message_listener(message)
        events = self.decoder.decode_message(message, now_s)
        for index, event in enumerate(events):
            if isinstance(event, ev.Heartbeat):
                self._store_heartbeat(event)
            elif isinstance(event, ev.MissionItemKind) and is_transit_leg(
                self.parameter_check.mission_items, event.seq
            ):
                events[index] = ev.MissionItemKind(event.seq, is_waypoint=False)
        has_rebooted = bool(events) and isinstance(events[0], ev.Rebooted)
        if has_rebooted:
            self.streams.reset()
            self.parameter_check.reset()
        has_changed = self.parameter_check.handle_message(message)
        if message_type == "DISTANCE_SENSOR" and self._config.uses_rangefinder:
            has_changed = self.parameter_check.add_rangefinder(message)
        if has_changed or has_rebooted or not self._is_connected:
            self._parameter_problems = self.parameter_check.find_problems()
            self._is_connected = True
        return events + self._decode_session_events(now_s, message_type, message)

    def _store_heartbeat(self, heartbeat: ev.Heartbeat) -> None:
        self.heartbeat = heartbeat
        self._sender.command_filter.is_disarmed = not heartbeat.armed
        self._sender.command_filter.is_armed_in_auto = heartbeat.armed and heartbeat.mode == "AUTO"

    def _decode_session_events(self, now_s: float, message_type: str, message: Any) -> list[ev.TelemetryEvent]:
        """Handle the messages whose meaning depends on the rig, or on a request from this session."""
        valve = self._config.valve
        if message_type in ("SERVO_OUTPUT_RAW", "RELAY_STATUS"):
            if self._safety_engaged and message_type == "SERVO_OUTPUT_RAW" and message.port == 0:
                # Channels in BRD_SAFETY_MASK keep their pulses.
                pwms = (getattr(message, f"servo{channel}_raw") for channel in valve.servo_channels)
                self._outputs_disabled = not all(pwms)
            return [*decode_output_events(valve, message, now_s)]
        if message_type == "MESSAGE_INTERVAL":
            request_s = self._probe.get_request_time(message.message_id)
            if request_s is not None:
                return [ev.HealthReport(request_s, "uplink", True)]
        elif message_type == "TIMESYNC" and message.tc1 and message.ts1 in self._timesync_requests_ns:
            self.decoder.clock.apply_timesync_reply(message.ts1 / 1e9, message.tc1 / 1e9)
        elif message_type == "HOME_POSITION":
            self.home_deg = message.latitude / 1e7, message.longitude / 1e7
        elif message_type == "SYS_STATUS":
            disabled_sensors = message.onboard_control_sensors_present & ~message.onboard_control_sensors_enabled
            self._safety_engaged = bool(disabled_sensors & mavlink.MAV_SYS_STATUS_SENSOR_MOTOR_OUTPUTS)
        elif message_type == "BATTERY_STATUS":
            if message.id + 1 == self._config.flow_meter_monitor and message.current_consumed >= 0:
                return [ev.FlowMeterReading(now_s, message.current_consumed / 1e3)]
        elif message_type == "NAMED_VALUE_FLOAT" and message.name == WATCHDOG_NAME and valve.needs_watchdog:
            is_guarding = message.value == valve.watchdog_token
            self._sender.command_filter.watchdog_heartbeat_s = now_s if is_guarding else -math.inf
            return [ev.HealthReport(now_s, "watchdog", is_guarding)]
        return []

    def send_valve_commands(
        self,
        now_s: float,
        open_valve: bool,
        decided_s: float,
        discard_queued: bool = False,
        section_commands: Sequence[Command] = (),
    ) -> bool:
        """Send a decision made at `decided_s`, with the given section and pump commands. True if it was sent.

        With `discard_queued`, it replaces any output that is still queued in a serial port.
        """
        self._update_signing_timestamp()
        packets = self._sender.encode_valve_commands(now_s, open_valve, decided_s, section_commands)
        return self._write_packets(now_s, packets, discard_queued)

    def send_messages(self, now_s: float, *messages: Any) -> None:
        """Send all of `messages`, or none if the command filter rejects one."""
        self._update_signing_timestamp()
        self._write_packets(now_s, self._sender.encode_messages(now_s, *messages))

    def send_periodic_messages(self, now_s: float) -> None:
        """Send the periodic messages that are due. Call it after `send_valve_commands`, which has priority."""
        is_heartbeat_due = now_s >= self._next_heartbeat_s
        if not self._is_connected:
            if self.transport.address.scheme == "udp" and is_heartbeat_due:
                self._next_heartbeat_s = now_s + HEARTBEAT_INTERVAL_S
                self.transport.write(now_s, b"\0")  # a UDP server sends only to addresses that have sent to it
            return
        messages = []
        timesync_interval_s = LAGGING_TIMESYNC_INTERVAL_S if self.decoder.clock.is_lagging else TIMESYNC_INTERVAL_S
        if now_s - self._last_timesync_s >= timesync_interval_s:
            self._last_timesync_s = now_s
            self._timesync_requests_ns.append(round(now_s * 1e9))
            messages.append(mavlink.MAVLink_timesync_message(0, self._timesync_requests_ns[-1]))
        if probe_request := self._probe.create_request(now_s):
            messages.append(build_command_long(self.system_id, probe_request))
        messages += [build_command_long(self.system_id, request) for request in self.streams.build_requests(now_s)]
        if is_heartbeat_due:
            self._next_heartbeat_s = now_s + HEARTBEAT_INTERVAL_S
            messages.append(_build_heartbeat())
        if parameter_request := self.parameter_check.create_request(now_s):
            messages.append(parameter_request)
        self.send_messages(now_s, *messages)

    def _write_packets(self, now_s: float, packets: list[bytes], discard_queued: bool = False) -> bool:
        if not (self._is_connected and packets):
            return False
        return self.transport.write(now_s, b"".join(packets), discard_queued)

    def _update_signing_timestamp(self) -> None:
        """Signatures take their time from the autopilot's, because this computer's wall clock may be in 1970."""
        signing = self._sender.codec.signing
        signing.timestamp = max(signing.timestamp, self.codec.signing.timestamp + 1)


def _build_heartbeat() -> Any:
    return mavlink.MAVLink_heartbeat_message(
        type=mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
        autopilot=mavlink.MAV_AUTOPILOT_INVALID,
        base_mode=0,
        custom_mode=0,
        system_status=mavlink.MAV_STATE_ACTIVE,
        mavlink_version=3,
    )
