"""The commands that open and close a valve, for each driver.

An open valve always times out if the companion computer stops sending:

- `servo_lease` is a one-cycle DO_REPEAT_SERVO, which holds the output for half its cycle, then returns it to trim.
- `servo`, `relay` and `sprayer` latch, so each open command first feeds the Lua watchdog with the close command.
- `px4_actuator` latches too, and relies on a timeout in the hardware.

Only one output can be leased. Sections and the pump therefore latch, which is safe because the leased valve is in
series with them.
"""

import math
from dataclasses import dataclass
from typing import Any

from firmware_bridge.driver import ValveDriver
from firmware_bridge.events import SectionOutputs, ValveFeedback

# MAVLink command IDs. They are literals so that the control core, which imports this module, does not load pymavlink.
MAV_CMD_DO_SET_RELAY = 181
MAV_CMD_DO_SET_SERVO = 183
MAV_CMD_DO_REPEAT_SERVO = 184
MAV_CMD_DO_SET_ACTUATOR = 187
MAV_CMD_DO_SPRAYER = 216
MAV_CMD_USER_1 = 31010

LEASE_S = 0.3
MAX_NOZZLES = 8
PUMP_BIT = 1 << MAX_NOZZLES
ALL_OUTPUTS_MASK = -1
FEED_WATCHDOG = MAV_CMD_USER_1
WATCHDOG_NAME = "SPRAYWD"
WATCHDOG_DRIVERS = (ValveDriver.SERVO, ValveDriver.RELAY, ValveDriver.SPRAYER)
CLOSED_PWM_TOLERANCE = 10
PX4_MAIN_OUTPUT_COUNT = 8
PX4_ACTUATOR_COUNT = 6

Command = tuple[float, ...]  # a MAV_CMD followed by its leading parameters


@dataclass(frozen=True)
class Pump:
    servo: int
    off_pwm: int
    min_pwm: int
    max_pwm: int

    def build_command(self, pwm: float) -> Command:
        """A `pwm` of 0 turns the pump off."""
        return MAV_CMD_DO_SET_SERVO, self.servo, pwm or self.off_pwm


@dataclass(frozen=True)
class Valve:
    driver: ValveDriver
    servo: int
    relay: int  # from 1, as in RELAYn_PIN
    actuator: int
    open_pwm: int
    closed_pwm: int
    sections: tuple["Valve", ...] = ()
    pump: Pump | None = None

    @property
    def needs_watchdog(self) -> bool:
        return self.driver in WATCHDOG_DRIVERS

    @property
    def servo_channels(self) -> list[int]:
        """The PWM outputs of the valve, its sections and the pump."""
        channels = [valve.servo for valve in (self, *self.sections) if valve.driver != ValveDriver.RELAY]
        return channels + ([self.pump.servo] if self.pump else [])

    @property
    def relay_numbers(self) -> list[int]:
        """The relays of the valve and its sections."""
        return [valve.relay for valve in (self, *self.sections) if valve.driver == ValveDriver.RELAY]

    @property
    def watchdog_token(self) -> float:
        """The value of the watchdog's heartbeat while it guards this valve."""
        command_id, output_number, _ = self.build_switch_command(False)
        return command_id * 100 + output_number

    def build_switch_command(self, open_valve: bool) -> Command:
        if self.driver == ValveDriver.RELAY:
            return MAV_CMD_DO_SET_RELAY, self.relay - 1, int(open_valve)
        if self.driver == ValveDriver.SPRAYER:
            return MAV_CMD_DO_SPRAYER, int(open_valve), 0
        if self.driver == ValveDriver.PX4_ACTUATOR:
            level = 1 if open_valve else -1
            # NaN leaves an actuator unchanged.
            levels = (level if number == self.actuator else math.nan for number in range(1, PX4_ACTUATOR_COUNT + 1))
            return MAV_CMD_DO_SET_ACTUATOR, *levels
        if self.driver == ValveDriver.SERVO_LEASE and open_valve:
            return MAV_CMD_DO_REPEAT_SERVO, self.servo, self.open_pwm, 1, 2 * LEASE_S
        return MAV_CMD_DO_SET_SERVO, self.servo, self.open_pwm if open_valve else self.closed_pwm

    def build_valve_commands(self, open_valve: bool) -> list[Command]:
        """Return the commands in sending order: the watchdog is fed before an open command, and after a close."""
        switch_command = self.build_switch_command(open_valve)
        if not self.needs_watchdog:
            return [switch_command]
        feed_command = FEED_WATCHDOG, int(open_valve), *self.build_switch_command(False)
        return [feed_command, switch_command] if open_valve else [switch_command, feed_command]

    def build_section_commands(
        self, open_mask: int = 0, pump_pwm: int = 0, send_mask: int = ALL_OUTPUTS_MASK
    ) -> list[Command]:
        """Return the commands for the sections in `send_mask`, and for the pump if that mask has PUMP_BIT.

        Bit 0 of each mask is the first section.
        """
        commands = [
            section.build_switch_command(bool(open_mask >> index & 1))
            for index, section in enumerate(self.sections)
            if send_mask >> index & 1
        ]
        if self.pump and send_mask & PUMP_BIT:
            commands.append(self.pump.build_command(pump_pwm))
        return commands

    def decode_open_state(self, message: Any) -> bool | None:
        """Return whether `message` reports this valve's output as open, or None if it does not report the output."""
        if self.driver == ValveDriver.RELAY:
            if message.get_type() != "RELAY_STATUS":
                return None
            return bool(message.on >> (self.relay - 1) & 1)
        get_pwm = _get_px4_pwm if self.driver == ValveDriver.PX4_ACTUATOR else _get_reported_pwm
        pwm = get_pwm(message, self.servo)
        if pwm is None:
            return None
        # Any PWM away from closed counts as open, because the sprayer library can output intermediate values.
        # 0 means that there are no pulses.
        return pwm != 0 and abs(pwm - self.closed_pwm) > CLOSED_PWM_TOLERANCE


def decode_output_events(valve: Valve, message: Any, at_s: float) -> list[ValveFeedback | SectionOutputs]:
    """Convert a SERVO_OUTPUT_RAW or RELAY_STATUS to events for the valve, and for its sections and pump."""
    is_open = valve.decode_open_state(message)
    events: list[ValveFeedback | SectionOutputs] = [] if is_open is None else [ValveFeedback(at_s, is_open)]
    if valve.sections or valve.pump:
        sections_open = tuple(section.decode_open_state(message) for section in valve.sections)
        pump_pwm = _get_reported_pwm(message, valve.pump.servo) if valve.pump else None
        events.append(SectionOutputs(at_s, sections_open, pump_pwm))
    return events


def _get_reported_pwm(message: Any, servo: int) -> int | None:
    if message.get_type() != "SERVO_OUTPUT_RAW" or message.port != 0:
        return None
    return int(getattr(message, f"servo{servo}_raw"))


def _get_px4_pwm(message: Any, servo: int) -> int | None:
    """Servos 9 to 16 are AUX 1 to 8, which PX4 reports as port 1. A board with no AUX bank reports them in port 0."""
    if servo <= PX4_MAIN_OUTPUT_COUNT:
        return _get_reported_pwm(message, servo)
    if message.get_type() == "SERVO_OUTPUT_RAW" and message.port == 1:
        return int(getattr(message, f"servo{servo - PX4_MAIN_OUTPUT_COUNT}_raw"))
    return _get_reported_pwm(message, servo) or None
