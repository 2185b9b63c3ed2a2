"""Servos, relays and the sprayer library, with the hazardous behaviour measured on ArduCopter SITL."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from firmware_bridge.framing import mavlink
from firmware_bridge.required_parameters import SPRAYER_PUMP_FUNCTION

SERVO_COUNT = 16
RELAY_COUNT = 6
MOTOR_COUNT = 4
FIRST_MOTOR_FUNCTION = 33
RELAY_FUNCTION = 1
COMMANDABLE_SERVO_FUNCTIONS = (0, SPRAYER_PUMP_FUNCTION)
REPEAT_TASK_INTERVAL_S = 0.02
SPRAYER_TASK_INTERVAL_S = 1 / 3
SPRAYER_MIN_SPEED_M_S = 1.0
SPRAYER_START_TICKS = 2
OUTPUT_COMMANDS = (
    mavlink.MAV_CMD_DO_SET_SERVO,
    mavlink.MAV_CMD_DO_REPEAT_SERVO,
    mavlink.MAV_CMD_DO_SET_RELAY,
    mavlink.MAV_CMD_DO_REPEAT_RELAY,
    mavlink.MAV_CMD_DO_SPRAYER,
)


class OutputId(NamedTuple):
    is_servo: bool
    number: int  # as in the commands: servos count from 1, and relays from 0


def create_output_parameters() -> dict[str, float]:
    """Return the output parameters of a quadcopter with ArduCopter's defaults."""
    parameters: dict[str, float] = {"SPRAY_ENABLE": 0, "SPRAY_PUMP_RATE": 10, "SPRAY_PUMP_MIN": 0}
    for relay in range(1, RELAY_COUNT + 1):
        parameters |= {f"RELAY{relay}_FUNCTION": 0, f"RELAY{relay}_PIN": -1, f"RELAY{relay}_DEFAULT": 0}
    for servo in range(1, SERVO_COUNT + 1):
        function = FIRST_MOTOR_FUNCTION + servo - 1 if servo <= MOTOR_COUNT else 0
        defaults = {"FUNCTION": function, "MIN": 1100, "TRIM": 1500, "MAX": 1900, "REVERSED": 0}
        parameters |= {f"SERVO{servo}_{suffix}": value for suffix, value in defaults.items()}
    return parameters


class AutopilotOutputs:
    """As in ArduCopter, the outputs do not depend on arming, the flight mode or failsafes."""

    def __init__(self, parameters: Mapping[str, float]) -> None:
        self._parameters = parameters
        self.pwm = [0] * SERVO_COUNT  # no pulses until the first command
        self.relay_mask = 0
        for index in range(RELAY_COUNT):
            prefix = f"RELAY{index + 1}"
            if parameters.get(f"{prefix}_FUNCTION") == RELAY_FUNCTION and parameters[f"{prefix}_DEFAULT"] == 1:
                self.relay_mask |= 1 << index
        self.safety_engaged = False  # `pwm` keeps the commanded values, but no pulses are output
        # There is one repeat slot, shared by every servo and relay.
        self._repeat_output = OutputId(is_servo=True, number=0)
        self._get_repeat_level: Callable[[], float] = lambda: 0
        self._repeat_steps_remaining = 0
        self._repeat_half_cycle_s = 0.0
        self._last_repeat_step_s = 0.0
        self._next_repeat_task_s = 0.0
        self._is_sprayer_running = False
        self._sprayer_tick_count = 0
        self._next_sprayer_task_s = 0.0

    def execute_command(self, now_s: float, command: int, params: Sequence[float]) -> bool:
        """Execute one of OUTPUT_COMMANDS. Return False for MAV_RESULT_FAILED."""
        number = int(params[0])
        if command == mavlink.MAV_CMD_DO_SPRAYER:
            self._set_sprayer_running(bool(number))
            return True
        output = OutputId(command in (mavlink.MAV_CMD_DO_SET_SERVO, mavlink.MAV_CMD_DO_REPEAT_SERVO), number)
        if not self._is_commandable(output):
            return False
        if command == mavlink.MAV_CMD_DO_REPEAT_SERVO:
            pwm, cycle_count, cycle_s = params[1:4]
            trim_pwm = self._parameters[f"SERVO{number}_TRIM"]
            self._get_repeat_level = lambda: trim_pwm if self._repeat_steps_remaining % 2 else pwm
            self._start_repeat(now_s, output, cycle_count, cycle_s)
        elif command == mavlink.MAV_CMD_DO_REPEAT_RELAY:
            self._get_repeat_level = lambda: not self.is_relay_on(number)  # each step toggles the relay
            self._start_repeat(now_s, output, cycle_count=params[1], cycle_s=params[2])
        else:
            if output == self._repeat_output:
                self._repeat_steps_remaining = 0
            self._set_level(output, params[1])
        return True

    def advance_time(self, now_s: float, speed_m_s: float = 0.0) -> None:
        """Run the repeat task and the sprayer task, if they are due."""
        if now_s >= self._next_repeat_task_s:
            self._next_repeat_task_s = now_s + REPEAT_TASK_INTERVAL_S - 1e-6
            self._update_repeat(now_s)
        if now_s >= self._next_sprayer_task_s:
            self._next_sprayer_task_s = now_s + SPRAYER_TASK_INTERVAL_S
            self._update_sprayer(speed_m_s)

    def is_relay_on(self, index: int) -> bool:
        return bool(self.relay_mask >> index & 1)

    def _is_commandable(self, output: OutputId) -> bool:
        if output.is_servo:
            return self._parameters.get(f"SERVO{output.number}_FUNCTION") in COMMANDABLE_SERVO_FUNCTIONS
        return self._parameters.get(f"RELAY{output.number + 1}_FUNCTION") == RELAY_FUNCTION

    def _set_level(self, output: OutputId, level: float) -> None:
        if output.is_servo:
            self.pwm[output.number - 1] = int(level)
        elif level:
            self.relay_mask |= 1 << output.number
        else:
            self.relay_mask &= ~(1 << output.number)

    def _start_repeat(self, now_s: float, output: OutputId, cycle_count: float, cycle_s: float) -> None:
        self._repeat_output = output
        self._repeat_steps_remaining = 2 * int(cycle_count)
        self._repeat_half_cycle_s = cycle_s / 2
        self._last_repeat_step_s = -math.inf
        self._update_repeat(now_s)

    def _update_repeat(self, now_s: float) -> None:
        if self._repeat_steps_remaining and now_s - self._last_repeat_step_s >= self._repeat_half_cycle_s - 1e-4:
            self._set_level(self._repeat_output, self._get_repeat_level())
            self._repeat_steps_remaining -= 1
            self._last_repeat_step_s = now_s

    def _set_sprayer_running(self, is_running: bool) -> None:
        self._is_sprayer_running = is_running and bool(self._parameters["SPRAY_ENABLE"])
        if not self._is_sprayer_running:
            self._sprayer_tick_count = 0
            self._set_pump_output(0)

    def _update_sprayer(self, speed_m_s: float) -> None:
        should_spray = self._is_sprayer_running and speed_m_s >= SPRAYER_MIN_SPEED_M_S
        self._sprayer_tick_count = self._sprayer_tick_count + 1 if should_spray else 0
        percent = max(speed_m_s * self._parameters["SPRAY_PUMP_RATE"], self._parameters["SPRAY_PUMP_MIN"])
        self._set_pump_output(min(percent / 100, 1) if self._sprayer_tick_count >= SPRAYER_START_TICKS else 0)

    def _set_pump_output(self, fraction: float) -> None:
        if not self._parameters["SPRAY_ENABLE"]:
            return
        for servo in range(1, SERVO_COUNT + 1):
            if self._parameters[f"SERVO{servo}_FUNCTION"] == SPRAYER_PUMP_FUNCTION:
                min_pwm = self._parameters[f"SERVO{servo}_MIN"]
                max_pwm = self._parameters[f"SERVO{servo}_MAX"]
                position = 1 - fraction if self._parameters[f"SERVO{servo}_REVERSED"] else fraction
                self.pwm[servo - 1] = int(min_pwm + position * (max_pwm - min_pwm))
