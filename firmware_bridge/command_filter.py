"""The final check on every message that is sent to the autopilot.

It is independent of the core, and knows nothing of the ground or the interlocks. Whatever fails elsewhere, it blocks
any message that could arm, steer or reconfigure the aircraft, and any open command that is stale, was not decided, or
could latch. Sections and the pump do latch, but they pass liquid only while the master valve is open.

Two exceptions are off by default: a return to launch from AUTO, and a mission upload while disarmed.
"""

import math
from typing import Any

from firmware_bridge.framing import mavlink
from firmware_bridge.valve import FEED_WATCHDOG, Command, Valve

ALLOWED_MESSAGES = frozenset(
    {
        "HEARTBEAT",
        "TIMESYNC",
        "STATUSTEXT",
        "NAMED_VALUE_FLOAT",
        "PARAM_REQUEST_READ",
        "MISSION_REQUEST_LIST",
        "MISSION_REQUEST_INT",
        "MISSION_ACK",
    }
)
UPLOAD_MESSAGES = frozenset({"MISSION_COUNT", "MISSION_ITEM_INT"})
RETURN_COMMAND: Command = (mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH, 0)
TELEMETRY_COMMANDS = (mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_GET_MESSAGE_INTERVAL)
MAX_DECISION_AGE_S = 0.05
WATCHDOG_TIMEOUT_S = 0.6
MAX_REPEAT_CYCLE_S = 0.75
OMITTED_PARAMETERS = (0,) * 7


class CommandFilter:
    def __init__(self, valve: Valve, dry_run: bool, allows_return: bool = False) -> None:
        self._valve = valve
        self._dry_run = dry_run
        self._close_commands = valve.build_valve_commands(False) + valve.build_section_commands()
        self._section_open_commands = [section.build_switch_command(True) for section in valve.sections]
        self._allows_return = allows_return
        self.allows_upload = False
        # From the autopilot's latest heartbeat. Both are false until the first.
        self.is_disarmed = False
        self.is_armed_in_auto = False
        self.open_decision_s = -math.inf  # the time of the last decision to open
        self.watchdog_heartbeat_s = -math.inf  # the time at which the watchdog last confirmed that it guards this valve

    def is_allowed(self, now_s: float, message: Any) -> bool:
        if message.get_type() in UPLOAD_MESSAGES:
            return self.allows_upload and self.is_disarmed
        if message.get_type() != "COMMAND_LONG":
            return message.get_type() in ALLOWED_MESSAGES
        command = (message.command, *(getattr(message, f"param{number}") for number in range(1, 8)))
        if message.command in TELEMETRY_COMMANDS or _matches_any(command, self._close_commands):
            return True
        if self._dry_run:
            return False
        if _matches_any(command, [RETURN_COMMAND]):
            return self._allows_return and self.is_armed_in_auto
        if self._is_pump_command(command):  # the pump must reach pressure before the valve opens
            return True
        if not 0 <= now_s - self.open_decision_s <= MAX_DECISION_AGE_S:
            return False
        opens_valve = _matches_any(command, self._valve.build_valve_commands(True)) and self._has_timeout(
            now_s, command
        )
        return opens_valve or _matches_any(command, self._section_open_commands)

    def _is_pump_command(self, command: Command) -> bool:
        """Whether `command` sets the pump to a PWM within its flow curve."""
        pump = self._valve.pump
        pwm = command[2]
        if pump is None or not pump.min_pwm <= pwm <= pump.max_pwm:
            return False
        return _matches_any(command, [pump.build_command(pwm)])

    def _has_timeout(self, now_s: float, command: Command) -> bool:
        """Whether the output closes by itself if `command` is the last one ever sent."""
        if command[0] == mavlink.MAV_CMD_DO_REPEAT_SERVO:
            cycle_count, cycle_s = command[3:5]
            return cycle_count == 1 and 0 < cycle_s <= MAX_REPEAT_CYCLE_S
        if command[0] in (mavlink.MAV_CMD_DO_SET_ACTUATOR, FEED_WATCHDOG):
            return True
        return now_s - self.watchdog_heartbeat_s <= WATCHDOG_TIMEOUT_S


def _is_same_value(first: float, second: float) -> bool:
    return first == second or (math.isnan(first) and math.isnan(second))


def _matches_any(command: Command, candidates: list[Command]) -> bool:
    """`command` has all seven parameters. Those that a candidate omits must be 0."""
    return any(
        all(map(_is_same_value, command, candidate + OMITTED_PARAMETERS))
        for candidate in candidates
        if candidate[0] == command[0] and _is_same_value(candidate[1], command[1])
    )
