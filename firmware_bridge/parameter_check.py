"""Continuous checking of the autopilot's parameters and mission for anything that makes spraying unsafe."""

import math
import struct
from itertools import count, cycle
from typing import Any

from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import AUTOPILOT_COMPONENT, mavlink
from firmware_bridge.mission import MissionCommand, decode_item
from firmware_bridge.mission_speed import SPEED_PARAMETER_SCALES, check_default_speed
from firmware_bridge.rangefinder import OFFSET_PARAMETERS, is_downward
from firmware_bridge.required_parameters import LinkProblem, check_parameters, get_required_parameters
from firmware_bridge.valve import Valve

RETRY_INTERVAL_S = 0.3
REFRESH_INTERVAL_S = 0.2
SPEED_KEY = "the default speed"  # one parameter, whose name depends on the firmware version
MISSION_KEY = "the mission"
NO_MISSION_TOTAL = 65535  # MISSION_CURRENT.total when there is no mission
REPEAT_COMMAND_NAMES = {
    mavlink.MAV_CMD_DO_REPEAT_SERVO: "DO_REPEAT_SERVO",
    mavlink.MAV_CMD_DO_REPEAT_RELAY: "DO_REPEAT_RELAY",
}
OUTPUT_ITEM_REMEDY = "Remove it from the mission: only Sprayline may do that."


def _decode_px4_value(message: Any) -> float:
    """PX4 copies the bytes of an integer parameter into the float field, where ArduPilot converts the number."""
    if message.param_type == mavlink.MAV_PARAM_TYPE_REAL32:
        return float(message.param_value)
    return float(struct.unpack("<i", struct.pack("<f", message.param_value))[0])


def check_mission_item(valve: Valve, seq: int, item: MissionCommand) -> LinkProblem | None:
    """Return a problem if `item` could drive one of the rig's outputs, or cancel the lease."""
    if item.command in REPEAT_COMMAND_NAMES:
        return LinkProblem(
            f"item {seq} is {REPEAT_COMMAND_NAMES[item.command]}",
            "Remove it from the mission: it cancels the valve's close.",
        )
    output_number = item.params[0]
    valve_command_id, valve_output_number = valve.build_switch_command(False)[:2]
    has_no_output_number = valve.driver in (ValveDriver.SPRAYER, ValveDriver.PX4_ACTUATOR)
    if item.command == valve_command_id and (has_no_output_number or output_number == valve_output_number):
        return LinkProblem(f"item {seq} drives the valve", OUTPUT_ITEM_REMEDY)
    if any((item.command, output_number) == command[:2] for command in valve.build_section_commands()):
        return LinkProblem(f"item {seq} drives a section or pump", OUTPUT_ITEM_REMEDY)
    return None


class ParameterCheck:
    """Reads one parameter or mission item at a time. Once all are read, it rereads them slowly to detect changes."""

    def __init__(
        self,
        valve: Valve,
        system_id: int,
        meter: int | None = None,
        speed_range_m_s: tuple[float, float] | None = None,
        auto_return: bool = False,
    ) -> None:
        """With `speed_range_m_s`, the rig's limits, the default mission speed is checked too."""
        self._valve = valve
        self._target = system_id, AUTOPILOT_COMPONENT
        self._is_px4 = valve.driver == ValveDriver.PX4_ACTUATOR
        self._required = get_required_parameters(valve, meter, auto_return)
        self._speed_range_m_s = None if self._is_px4 else speed_range_m_s
        self._speed_names = cycle(SPEED_PARAMETER_SCALES)
        # On PX4 a mission download blocks the ground station's, so it is not repeated.
        self._refresh_interval_s = math.inf if self._is_px4 else REFRESH_INTERVAL_S
        self._refresh_counter = count()
        self.reset()

    def reset(self) -> None:
        """Discard all that has been read, so that it is read again."""
        self._values: dict[str, float] = {}
        self._parameter_keys = [*self._required, *([SPEED_KEY] if self._speed_range_m_s else [])]
        self._speed_name: str | None = None
        self._reset_mission()

    def _reset_mission(self, item_count: int | None = None) -> None:
        self.item_count = item_count  # None until MISSION_COUNT is received
        self.mission_items: list[MissionCommand] = []  # those read so far, indexed by sequence number
        self._item_problems: list[LinkProblem | None] = []
        self._next_request_s = -math.inf

    @property
    def first_unread_key(self) -> str | None:
        """The first parameter that has not been read, then MISSION_KEY, then None."""
        if len(self._values) < len(self._parameter_keys):
            return next(key for key in self._parameter_keys if key not in self._values)
        return MISSION_KEY if len(self.mission_items) != self.item_count else None

    @property
    def default_speed_m_s(self) -> float | None:
        if self._speed_name is None:
            return None
        return self._values[SPEED_KEY] / SPEED_PARAMETER_SCALES[self._speed_name]

    def find_problems(self) -> list[LinkProblem]:
        problems = check_parameters(self._values, self._required)
        problems += [problem for problem in self._item_problems if problem]
        if self.first_unread_key:
            problems.append(LinkProblem(f"cannot yet read {self.first_unread_key}", "Use ArduCopter 4.5 or later."))
        elif self._speed_name and self._speed_range_m_s:
            speed = self._values[SPEED_KEY]
            speed_problem = check_default_speed(self._speed_name, speed, self.mission_items, self._speed_range_m_s)
            if speed_problem:
                problems.append(speed_problem)
        return problems

    def create_request(self, now_s: float) -> Any | None:
        """Return the next message to send, or None if none is due."""
        if now_s < self._next_request_s:
            return None
        unread_key = self.first_unread_key
        self._next_request_s = now_s + (RETRY_INTERVAL_S if unread_key else self._refresh_interval_s)
        if unread_key == MISSION_KEY:
            return self._build_mission_request(len(self.mission_items))
        if unread_key:
            return self._build_parameter_request(unread_key)
        if self._is_px4:  # an unacknowledged download times out with a critical message to the pilot
            return mavlink.MAVLink_mission_ack_message(*self._target, mavlink.MAV_MISSION_ACCEPTED)
        return self._build_refresh_request()

    def _build_refresh_request(self) -> Any:
        """Alternate between the next mission item and the next parameter. The item count follows the last parameter."""
        round_index, is_parameter_request = divmod(next(self._refresh_counter), 2)
        if not is_parameter_request:
            return self._build_mission_request(round_index % (self.item_count or 1))
        key_index = round_index % (len(self._parameter_keys) + 1)
        if key_index == len(self._parameter_keys):
            return mavlink.MAVLink_mission_request_list_message(*self._target)
        return self._build_parameter_request(self._parameter_keys[key_index])

    def _build_parameter_request(self, key: str) -> Any:
        name = key
        if key == SPEED_KEY:  # before 4.7 an unknown name gets no reply, so the names are tried in turn
            name = self._speed_name or next(self._speed_names)
        return mavlink.MAVLink_param_request_read_message(*self._target, name.encode(), -1)

    def _build_mission_request(self, seq: int) -> Any:
        """Request item `seq`, or the item count while that is unknown or 0."""
        if not self.item_count:
            return mavlink.MAVLink_mission_request_list_message(*self._target)
        return mavlink.MAVLink_mission_request_int_message(*self._target, seq)

    def handle_message(self, message: Any) -> bool:
        """Return True if the problems may have changed."""
        message_type = message.get_type()
        was_reading = self.first_unread_key is not None
        if message_type == "PARAM_VALUE":
            if not self._store_parameter(message):
                return False
        elif self._is_mission_replaced(message):
            self._reset_mission()
        elif message_type not in ("MISSION_COUNT", "MISSION_ITEM_INT") or message.mission_type:
            return False
        elif message_type == "MISSION_ITEM_INT":
            self._store_item(message)
        elif message.count != self.item_count:
            self._reset_mission(message.count)
        if was_reading:
            self._next_request_s = -math.inf
        return True

    def _store_parameter(self, message: Any) -> bool:
        """Return False if the parameter is not one that is checked."""
        name = message.param_id
        if name in self._parameter_keys:
            self._values[name] = _decode_px4_value(message) if self._is_px4 else message.param_value
            return True
        if name in SPEED_PARAMETER_SCALES and self._speed_range_m_s:
            self._speed_name = name
            self._values[SPEED_KEY] = message.param_value
            return True
        return False

    def _store_item(self, message: Any) -> None:
        """Append the next item, or replace one already read. Any other is ignored."""
        seq = message.seq
        if seq <= len(self.mission_items) and seq < (self.item_count or 0):
            item = decode_item(message)
            self.mission_items[seq : seq + 1] = [item]
            self._item_problems[seq : seq + 1] = [check_mission_item(self._valve, seq, item)]

    def add_rangefinder(self, message: Any) -> bool:
        """Schedule the position parameters of a DISTANCE_SENSOR's sender to be read. True if the sensor is new."""
        names = OFFSET_PARAMETERS.get(message.id)
        if self._is_px4 or not names or not is_downward(message) or names[0] in self._parameter_keys:
            return False
        self._parameter_keys += names
        self._next_request_s = -math.inf
        return True

    def _is_mission_replaced(self, message: Any) -> bool:
        if message.get_type() == "MISSION_CURRENT" and self.item_count:
            # ArduPilot does not count the home item.
            return message.total not in (0, NO_MISSION_TOTAL, self.item_count, self.item_count - 1)
        return bool(message.get_type() == "STATUSTEXT" and message.text == "Flight plan received")
