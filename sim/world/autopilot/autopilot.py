"""The built-in autopilot: MAVLink packets in and out. Simulated time advances only in `Autopilot.step`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import VelocityNE
from firmware_bridge.framing import AUTOPILOT_COMPONENT, decode_packet, encode_packet, mavlink
from firmware_bridge.mission import MissionCommand
from firmware_bridge.mission_speed import SPEED_PARAMETER_SCALES, get_horizontal_speed
from firmware_bridge.required_parameters import get_battery_prefix
from firmware_bridge.telemetry import COPTER_MODES
from firmware_bridge.valve import FEED_WATCHDOG
from sim.world.autopilot.navigator import Navigator
from sim.world.autopilot.outputs import OUTPUT_COMMANDS, AutopilotOutputs
from sim.world.autopilot.parameters import DEFAULT_VERSION, create_parameters, get_si_value
from sim.world.autopilot.services import ProtocolServices
from sim.world.autopilot.streams import FLOW_METER_VOLTS, STREAMS, SimulatedAircraft
from sim.world.autopilot.watchdog import SimulatedWatchdog
from sim.world.vehicle import Vehicle

STEP_S = 0.01
HOME = LocalFrame(-35.363261, 149.165230)  # the default location of ArduPilot's SITL
SYSTEM_ID = 1
GROUND_STATION_ID = 255
DEFAULT_RC_PWM = (1500, 1500, 1000, 1500, 1800, 1000, 1000, 1800, *[1000] * 8)
RC_OVERRIDE_UNCHANGED = 65535
RC_OVERRIDE_CHANNEL_COUNT = 16
BATTERY_LOW_TIMEOUT_S = 10  # BATTn_LOW_TIMER


class RcOverride(NamedTuple):
    pwm: int
    received_s: float


class AutopilotPort:
    """One serial port. It streams only heartbeats until other messages are requested."""

    def __init__(self) -> None:
        self.intervals_s = {"HEARTBEAT": 1.0}
        self.next_send_s: dict[str, float] = {}
        self.outbox: list[bytes] = []
        self._codec = mavlink.MAVLink(None, SYSTEM_ID, AUTOPILOT_COMPONENT)

    def send_message(self, message: Any) -> None:
        self.outbox.append(encode_packet(self._codec, message))

    def drain_packets(self) -> list[bytes]:
        """Return the queued packets, and empty the queue."""
        packets = self.outbox
        self.outbox = []
        return packets


class Autopilot:
    def __init__(
        self,
        wind_m_s: VelocityNE = 0j,
        version: str = DEFAULT_VERSION,
        boot_parameters: Mapping[str, float] | None = None,
        has_can: bool = True,
        home: LocalFrame = HOME,
    ) -> None:
        """`version` is the ArduCopter release to model, 4.6 or 4.7. `has_can` is an option of its build."""
        self.parameters: dict[str, float] = {**create_parameters(version), **(boot_parameters or {})}
        self.navigator = Navigator(Vehicle(wind_m_s), home, self._send_text, self._execute_do_item)
        self.aircraft = SimulatedAircraft(self.navigator, AutopilotOutputs(self.parameters), self.parameters)
        self.transmitter_pwm = list(DEFAULT_RC_PWM)
        self.ports: list[AutopilotPort] = []
        self.watchdog = SimulatedWatchdog(self.aircraft.outputs)
        self._services = ProtocolServices(self.parameters, self.navigator, self._broadcast_message)
        self._spool_up_blocked = version == "4.7" and not has_can
        self._battery_low_s = 0.0
        self._rc_overrides: dict[int, RcOverride] = {}  # by channel index
        self._last_ground_station_s = math.inf  # the link failsafe is inactive until the first heartbeat
        self._last_mode_and_armed: tuple[str, bool] | None = None

    def open_port(self) -> AutopilotPort:
        self.ports.append(AutopilotPort())
        return self.ports[-1]

    def step(self) -> None:
        """Advance the simulation by STEP_S."""
        aircraft = self.aircraft
        navigator = self.navigator
        now_s = round(aircraft.boot_s + STEP_S, 6)
        aircraft.boot_s = now_s
        self._update_failsafes(now_s)
        if not self._spool_up_blocked:
            speed_m_s = navigator.mission_speed_m_s or get_si_value(self.parameters, SPEED_PARAMETER_SCALES)
            navigator.advance_time(speed_m_s, STEP_S)
        aircraft.outputs.advance_time(now_s, abs(navigator.vehicle.velocity_ne_m_s))
        if aircraft.hydraulics:
            aircraft.hydraulics.advance_time(now_s, STEP_S, aircraft.outputs)
        if self.parameters["SCR_ENABLE"] and (watchdog_heartbeat := self.watchdog.advance_time(now_s)):
            self._broadcast_message(watchdog_heartbeat)
        self._send_streams(now_s)

    def _send_streams(self, now_s: float) -> None:
        """Send each stream that is due. A change of mode or arming sends HEARTBEAT immediately."""
        mode_and_armed = self.navigator.mode, self.navigator.armed
        has_changed = mode_and_armed != self._last_mode_and_armed
        self._last_mode_and_armed = mode_and_armed
        for port in self.ports:
            for name, interval_s in port.intervals_s.items():
                if now_s >= port.next_send_s.get(name, 0) or (has_changed and name == "HEARTBEAT"):
                    port.next_send_s[name] = now_s + interval_s - STEP_S / 2
                    messages = STREAMS[name](self.aircraft)
                    for message in messages if isinstance(messages, list) else [messages]:
                        port.send_message(message)

    def _update_failsafes(self, now_s: float) -> None:
        """An RC override counts as both a radio and a ground station, so it masks both of their failsafes."""
        parameters = self.parameters
        override_pwms = {
            index: override.pwm
            for index, override in self._rc_overrides.items()
            if now_s - override.received_s < parameters["RC_OVERRIDE_TIME"]
        }
        is_radio_lost = bool(parameters["SIM_RC_FAIL"]) and not override_pwms
        radio_pwm = [override_pwms.get(index, pwm) for index, pwm in enumerate(self.transmitter_pwm)]
        self.aircraft.radio_pwm = [] if is_radio_lost else radio_pwm
        silence_s = now_s - self._last_ground_station_s
        is_link_lost = bool(parameters["FS_GCS_ENABLE"]) and silence_s > parameters["FS_GCS_TIMEOUT"]
        is_failsafe = is_radio_lost or is_link_lost
        if is_failsafe and not self.aircraft.failsafe and self.navigator.armed:
            self._send_text("Radio Failsafe" if is_radio_lost else "GCS Failsafe")
            self.navigator.set_mode("RTL")
        self.aircraft.failsafe = is_failsafe or self._update_battery_failsafe()

    def _update_battery_failsafe(self) -> bool:
        """A flow meter is a battery monitor, so its constant voltage is compared with that monitor's thresholds."""
        monitor = self.aircraft.flow_meter_monitor if self.navigator.armed else None
        if monitor is None:
            self._battery_low_s = 0.0
            return False
        prefix = get_battery_prefix(monitor)
        threshold_volts = max(self.parameters[f"{prefix}_LOW_VOLT"], self.parameters[f"{prefix}_CRT_VOLT"])
        self._battery_low_s = self._battery_low_s + STEP_S if threshold_volts > FLOW_METER_VOLTS else 0.0
        return self._battery_low_s > BATTERY_LOW_TIMEOUT_S

    def receive_packet(self, port: AutopilotPort, packet: bytes) -> None:
        """Handle one packet from `port`. A message with no target is also forwarded to every other port."""
        message = decode_packet(packet)
        if message is None or getattr(message, "target_system", 0) not in (0, SYSTEM_ID):
            return
        self._handle_message(port, message)
        if not hasattr(message, "target_system"):
            for other_port in self.ports:
                if other_port is not port:
                    other_port.outbox.append(packet)

    def _handle_message(self, port: AutopilotPort, message: Any) -> None:
        message_type = message.get_type()
        now_s = self.aircraft.boot_s
        if message.get_srcSystem() == GROUND_STATION_ID and message_type in ("HEARTBEAT", "RC_CHANNELS_OVERRIDE"):
            self._last_ground_station_s = now_s
            if message_type == "RC_CHANNELS_OVERRIDE":
                self._apply_rc_override(now_s, message)
        elif message_type == "COMMAND_LONG":
            params = [getattr(message, f"param{number}") for number in range(1, 8)]
            result = self._execute_command(port, message.command, params)
            port.send_message(mavlink.MAVLink_command_ack_message(message.command, result))
        elif message_type == "TIMESYNC" and message.tc1 == 0:
            port.send_message(mavlink.MAVLink_timesync_message(round(now_s * 1e9), message.ts1))
        elif reply := self._services.handle_request(message):
            port.send_message(reply)

    def _apply_rc_override(self, now_s: float, message: Any) -> None:
        """A PWM of 0 releases the channel to the radio."""
        for index in range(RC_OVERRIDE_CHANNEL_COUNT):
            pwm = getattr(message, f"chan{index + 1}_raw")
            if pwm != RC_OVERRIDE_UNCHANGED:
                self._rc_overrides[index] = RcOverride(pwm, now_s if pwm else -math.inf)

    def _execute_command(self, port: AutopilotPort, command: int, params: Sequence[float]) -> int:
        """Return the MAV_RESULT."""
        has_succeeded = True
        if command in OUTPUT_COMMANDS:
            has_succeeded = self.aircraft.outputs.execute_command(self.aircraft.boot_s, command, params)
        elif command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            name = _get_message_name(params[0])
            if name not in STREAMS:
                return int(mavlink.MAV_RESULT_DENIED)
            port.intervals_s.pop(name, None)
            if params[1] > 0:
                port.intervals_s[name] = params[1] / 1e6
        elif command == mavlink.MAV_CMD_GET_MESSAGE_INTERVAL:
            name = _get_message_name(params[0])
            has_succeeded = name in STREAMS
            interval_us = round(port.intervals_s[name] * 1e6) if name in port.intervals_s else -1
            port.send_message(
                mavlink.MAVLink_message_interval_message(int(params[0]), interval_us if has_succeeded else 0)
            )
        elif command == FEED_WATCHDOG and self.parameters["SCR_ENABLE"]:
            self.watchdog.handle_feed(self.aircraft.boot_s, params)
        elif command == mavlink.MAV_CMD_DO_SET_MODE:
            self.navigator.set_mode(COPTER_MODES[int(params[1])])
        elif command == mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH:
            self.navigator.set_mode("RTL")
        elif command == mavlink.MAV_CMD_COMPONENT_ARM_DISARM:
            self.navigator.armed = bool(params[0])
        else:
            return int(mavlink.MAV_RESULT_UNSUPPORTED)
        return int(mavlink.MAV_RESULT_ACCEPTED if has_succeeded else mavlink.MAV_RESULT_FAILED)

    def _execute_do_item(self, item: MissionCommand) -> None:
        if item.command in OUTPUT_COMMANDS:
            self.aircraft.outputs.execute_command(self.aircraft.boot_s, item.command, item.params)
        elif speed_m_s := get_horizontal_speed(item):
            self.navigator.mission_speed_m_s = speed_m_s

    def _send_text(self, text: str) -> None:
        self._broadcast_message(mavlink.MAVLink_statustext_message(mavlink.MAV_SEVERITY_INFO, text.encode()))

    def _broadcast_message(self, message: Any) -> None:
        for port in self.ports:
            port.send_message(message)


def _get_message_name(message_id: float) -> str:
    """Return an empty string for an id that is not in the dialect."""
    return str(getattr(mavlink.mavlink_map.get(int(message_id)), "msgname", ""))
