"""The harness's ground station and pilot. It monitors the valve's output on its own link, independently of `fly`."""

import math
import select
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from edge.common.errors import InputError
from firmware_bridge.address import Address
from firmware_bridge.framing import AUTOPILOT_COMPONENT, StreamParser, encode_packet, mavlink
from firmware_bridge.mission import MissionCommand
from firmware_bridge.mission_upload import encode_item
from firmware_bridge.sender import build_command_long
from firmware_bridge.streams import get_message_id
from firmware_bridge.transport import Transport
from firmware_bridge.valve import Valve
from sim.sitl.worker import POLL_INTERVAL_S, BackgroundThread, wait_until
from sim.world.autopilot.autopilot import GROUND_STATION_ID, RC_OVERRIDE_UNCHANGED
from sim.world.autopilot.streams import MODE_NUMBERS

HEARTBEAT_INTERVAL_S = 0.2
SIM_STATE_RATE_HZ = 100
PARAMETER_READ_ATTEMPTS = 20
SWITCH_ON_PWM = 1900
SWITCH_OFF_PWM = 1100


class GroundStation(BackgroundThread):
    def __init__(self, address: Address, valve: Valve, enable_channel: int) -> None:
        self._transport = Transport(address)
        self._valve = valve
        self._enable_channel = enable_channel
        self._codec = mavlink.MAVLink(None, GROUND_STATION_ID, mavlink.MAV_COMP_ID_MISSIONPLANNER)
        self._parser = StreamParser()
        self._outbox: deque[Any] = deque()
        self._next_heartbeat_s = 0.0
        self._mission: Sequence[MissionCommand] = ()
        self._is_simulator = False
        self.system_id = 0
        self.is_link_down = False  # if set, no heartbeats or RC overrides are sent
        self.switch_pwm = 0  # 0 releases the channel to the simulator's own radio
        self.latest_messages: dict[str, Any] = {}  # by message type
        self.parameters: dict[str, float] = {}
        self.texts: list[tuple[float, str]] = []  # the arrival time and text of each STATUSTEXT
        self.edges_s: list[float] = []  # the times at which the valve's output opens and closes, alternately
        # The same for each nozzle, which is open while both the valve and its own section are.
        self.nozzle_edges_s: list[list[float]] = [[] for _ in valve.sections or (valve,)]
        self._sections_open = [not valve.sections] * len(self.nozzle_edges_s)
        self.sim_state_callbacks: list[Callable[[float, Any], None]] = []

    @property
    def is_valve_open(self) -> bool:
        return len(self.edges_s) % 2 == 1

    @property
    def mission_seq(self) -> int:
        message = self.latest_messages.get("MISSION_CURRENT")
        return int(message.seq) if message else 0

    @property
    def is_armed(self) -> bool:
        return bool(self.latest_messages["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def _target(self) -> tuple[int, int]:
        return self.system_id, AUTOPILOT_COMPONENT

    def has_received_text(self, substring: str, since_s: float = 0) -> bool:
        """Whether a STATUSTEXT that contains `substring` has arrived since `since_s`."""
        return any(substring in text for at_s, text in self.texts if at_s >= since_s)

    def was_closing_at(self, at_s: float) -> bool:
        """Whether by `at_s` the output was closed, or `fly` had reported closing it since it last opened."""
        edges_s = [edge_s for edge_s in self.edges_s if edge_s < at_s]
        if len(edges_s) % 2 == 0:
            return True
        return any(" off: " in text for text_s, text in self.texts if edges_s[-1] < text_s < at_s)

    def run_once(self) -> None:
        select.select(self._transport.descriptors, [], [], POLL_INTERVAL_S)
        now_s = time.monotonic()
        for message in self._parser.parse_bytes(self._transport.read(now_s)):
            self._handle_message(now_s, message)
        if now_s >= self._next_heartbeat_s and self._is_simulator and not self.is_link_down:
            self._next_heartbeat_s = now_s + HEARTBEAT_INTERVAL_S
            self._queue_heartbeat_and_override()
        while self._outbox:
            self._transport.write(now_s, encode_packet(self._codec, self._outbox.popleft()))

    def close(self) -> None:
        self._transport.close()

    def _queue_heartbeat_and_override(self) -> None:
        heartbeat = mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0, 3)
        self._outbox.append(heartbeat)
        pwms = [
            self.switch_pwm if channel == self._enable_channel else RC_OVERRIDE_UNCHANGED for channel in range(1, 9)
        ]
        self._outbox.append(mavlink.MAVLink_rc_channels_override_message(*self._target, *pwms))

    def _handle_message(self, now_s: float, message: Any) -> None:
        message_type = message.get_type()
        if message_type == "STATUSTEXT":
            self.texts.append((now_s, message.text))
        if message_type == "HEARTBEAT" and not self.system_id and message.get_srcComponent() == AUTOPILOT_COMPONENT:
            self.system_id = message.get_srcSystem()
        if (message.get_srcSystem(), message.get_srcComponent()) != self._target:
            return
        self.latest_messages[message_type] = message
        if message_type == "SIM_STATE":
            for callback in self.sim_state_callbacks:
                callback(now_s, message)
        elif message_type == "PARAM_VALUE":
            self.parameters[message.param_id] = message.param_value
        elif message_type in ("MISSION_REQUEST", "MISSION_REQUEST_INT") and message.seq < len(self._mission):
            self._outbox.append(encode_item(self._target, message.seq, self._mission[message.seq]))
        elif message_type in ("SERVO_OUTPUT_RAW", "RELAY_STATUS"):
            self._record_edges(now_s, message)

    def _record_edges(self, now_s: float, message: Any) -> None:
        if self._valve.decode_open_state(message) not in (None, self.is_valve_open):
            self.edges_s.append(now_s)
        for index, section in enumerate(self._valve.sections):
            is_open = section.decode_open_state(message)
            if is_open is not None:
                self._sections_open[index] = is_open
        for edges_s, is_section_open in zip(self.nozzle_edges_s, self._sections_open, strict=True):
            was_open = len(edges_s) % 2 == 1
            if (self.is_valve_open and is_section_open) != was_open:
                edges_s.append(now_s)

    def _send_with_retry(
        self, message: Any, is_confirmed: Callable[[], object], timeout_s: float, retry_interval_s: float = 0.5
    ) -> bool:
        for _ in range(math.ceil(timeout_s / retry_interval_s)):
            self._outbox.append(message)
            if wait_until(is_confirmed, retry_interval_s):
                return True
        return False

    def _apply_change(
        self,
        action: str,
        message: Any,
        is_confirmed: Callable[[], object],
        timeout_s: float = 10,
        retry_interval_s: float = 0.5,
    ) -> None:
        """Every request that changes the vehicle passes through here, so that a real aircraft is never changed."""
        if not self._is_simulator:
            raise InputError("The vehicle is not verified to be a simulator, so it was not changed.")
        if not self._send_with_retry(message, is_confirmed, timeout_s, retry_interval_s):
            last_text = f" Its last message was: {self.texts[-1][1]}." if self.texts else ""
            raise InputError(f"The simulator did not {action}.{last_text} Restart it with default parameters.")

    def _build_parameter_request(self, name: str) -> Any:
        return mavlink.MAVLink_param_request_read_message(*self._target, name.encode(), -1)

    def _build_stream_request(self, name: str, rate_hz: float) -> Any:
        command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, get_message_id(name), 1e6 / rate_hz
        return build_command_long(self.system_id, command)

    def verify_simulator(self) -> None:
        """Raise InputError unless the vehicle has the parameter SIM_SPEEDUP and sends SIM_STATE."""
        address = self._transport.address
        if not wait_until(lambda: self.system_id, 15):
            raise InputError(f"No autopilot responds at {address}. Check that SITL is running there.")
        parameter_request = self._build_parameter_request("SIM_SPEEDUP")
        if self._send_with_retry(parameter_request, lambda: abs(self.parameters.get("SIM_SPEEDUP", 0)) > 0, 8):
            stream_request = self._build_stream_request("SIM_STATE", SIM_STATE_RATE_HZ)
            self._is_simulator = self._send_with_retry(stream_request, lambda: "SIM_STATE" in self.latest_messages, 4)
        if not self._is_simulator:
            raise InputError(
                f"The vehicle at {address} could not be verified to be a simulator, so it was not changed. "
                "Connect to SITL."
            )

    def request_stream(self, name: str, rate_hz: float) -> None:
        self.latest_messages.pop(name, None)
        request = self._build_stream_request(name, rate_hz)
        self._apply_change(f"send {name}", request, lambda: name in self.latest_messages)

    def set_parameters(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._set_parameter(name, value)

    def set_renamed_parameter(self, scales: Mapping[str, int], si_value: float) -> None:
        """Set whichever name in `scales` (name -> units per SI unit) this firmware version has."""

        def find_name() -> str | None:
            return next((name for name in scales if name in self.parameters), None)

        for candidate in [*scales] * PARAMETER_READ_ATTEMPTS:
            self._send_with_retry(self._build_parameter_request(candidate), find_name, 0.2, retry_interval_s=0.2)
            if name := find_name():
                self._set_parameter(name, si_value * scales[name])
                return
        raise InputError(f"The simulator has no parameter {' or '.join(scales)}. Use ArduCopter 4.5 or later.")

    def _set_parameter(self, name: str, value: float) -> None:
        def is_confirmed() -> bool:
            return math.isclose(self.parameters.get(name, math.nan), value, rel_tol=1e-6)  # it is sent as float32

        self.parameters.pop(name, None)
        request = mavlink.MAVLink_param_set_message(*self._target, name.encode(), value, mavlink.MAV_PARAM_TYPE_REAL32)
        self._apply_change(f"set {name}", request, is_confirmed)

    def upload_mission(self, mission: Sequence[MissionCommand]) -> None:
        def is_accepted() -> bool:
            acknowledgement = self.latest_messages.get("MISSION_ACK")
            return acknowledgement is not None and acknowledgement.type == mavlink.MAV_MISSION_ACCEPTED

        self._mission = mission
        self.latest_messages.pop("MISSION_ACK", None)
        request = mavlink.MAVLink_mission_count_message(*self._target, len(mission))
        self._apply_change("accept the mission", request, is_accepted, timeout_s=15, retry_interval_s=5)

    def set_mode(self, mode: str) -> None:
        mode_number = MODE_NUMBERS[mode]
        command = mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, mode_number
        request = build_command_long(self.system_id, command)
        self._apply_change(
            f"enter {mode}", request, lambda: self.latest_messages["HEARTBEAT"].custom_mode == mode_number
        )

    def arm_vehicle(self) -> None:
        request = build_command_long(self.system_id, (mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1))
        self._apply_change("arm", request, lambda: self.is_armed, timeout_s=60, retry_interval_s=2)

    def set_switch(self, is_on: bool) -> None:
        """Set the pilot's enable switch. The RC override is sent immediately."""
        self.switch_pwm = SWITCH_ON_PWM if is_on else SWITCH_OFF_PWM
        self._next_heartbeat_s = 0
