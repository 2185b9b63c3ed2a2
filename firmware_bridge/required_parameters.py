"""The autopilot parameters that a rig depends on, and the hint for each wrong value."""

from typing import NamedTuple

from firmware_bridge.driver import ValveDriver
from firmware_bridge.valve import Valve

SPRAYER_PUMP_FUNCTION = 22  # of SERVOn_FUNCTION
FLOW_METER_MONITOR = 11  # of BATTn_MONITOR
# Parameters that `check` compares with the mission: the names in ArduCopter 4.7 and 4.6 -> units per SI unit.
RETURN_HEIGHT_SCALES = {"RTL_ALT_M": 1, "RTL_ALT": 100}
RETURN_FRAME_SCALES = {"RTL_ALT_TYPE": 1}
RANGEFINDER_USE_SCALES = {"WP_RFND_USE": 1, "WPNAV_RFND_USE": 1}
# By parameter name suffix: what another value would cause.
CONSEQUENCES = {
    "_DEFAULT": "Otherwise the relay can open the valve from power-up.",
    "_REVERSED": "Otherwise stopping the sprayer opens the valve.",
    "_PUMP_MIN": "Otherwise the output follows ground speed and may not open the valve.",
    "_VOLT": "The flow meter reports 1.0 V, which would trigger the battery failsafe.",
    "RALLY_TOTAL": "With tank.auto_return, remove the rally points: only the path to home is checked for obstacles.",
    "_FORWARD": "Otherwise Sprayline's messages and alarms do not reach the pilot.",
}


class LinkProblem(NamedTuple):
    description: str  # short enough for one STATUSTEXT
    hint: str


def get_range_scales(sensor: int | str, limit: str) -> dict[str, int]:
    """Parameter name -> units per metre, in 4.7 and in 4.6, for a rangefinder's MIN or MAX `limit`."""
    return {f"RNGFND{sensor}_{limit}": 1, f"RNGFND{sensor}_{limit}_CM": 100}


def get_battery_prefix(monitor: int) -> str:
    return "BATT" if monitor == 1 else f"BATT{monitor}"


def _get_output_parameters(valve: Valve) -> dict[str, float]:
    servo = f"SERVO{valve.servo}"
    parameters_by_driver: dict[ValveDriver, dict[str, float]] = {
        ValveDriver.SERVO_LEASE: {f"{servo}_FUNCTION": 0, f"{servo}_TRIM": valve.closed_pwm},
        ValveDriver.SERVO: {f"{servo}_FUNCTION": 0},
        ValveDriver.RELAY: {f"RELAY{valve.relay}_FUNCTION": 1, f"RELAY{valve.relay}_DEFAULT": 0},
        ValveDriver.SPRAYER: {
            "SPRAY_ENABLE": 1,
            "SPRAY_PUMP_MIN": 100,
            f"{servo}_FUNCTION": SPRAYER_PUMP_FUNCTION,
            f"{servo}_REVERSED": 0,
            f"{servo}_MIN": valve.closed_pwm,
            f"{servo}_MAX": valve.open_pwm,
        },
        ValveDriver.PX4_ACTUATOR: {"MAV_1_FORWARD": 1},
    }
    return parameters_by_driver[valve.driver]


def get_required_parameters(valve: Valve, meter: int | None = None, auto_return: bool = False) -> dict[str, float]:
    """`meter` is the number of the battery monitor that is the flow meter."""
    required = _get_output_parameters(valve)
    if valve.needs_watchdog:
        required["SCR_ENABLE"] = 1
    for section in valve.sections:
        required |= _get_output_parameters(section)
    if meter and valve.driver != ValveDriver.PX4_ACTUATOR:
        battery = get_battery_prefix(meter)
        required |= {f"{battery}_MONITOR": FLOW_METER_MONITOR, f"{battery}_LOW_VOLT": 0, f"{battery}_CRT_VOLT": 0}
    if valve.pump:
        required[f"SERVO{valve.pump.servo}_FUNCTION"] = 0
    if auto_return and valve.driver != ValveDriver.PX4_ACTUATOR:
        required["RALLY_TOTAL"] = 0
    return required


def check_parameters(values: dict[str, float], required: dict[str, float]) -> list[LinkProblem]:
    """A problem for each entry of `values` that differs from `required`."""
    problems = []
    for name, expected in required.items():
        if values.get(name, expected) == expected:
            continue
        # The monitor may be the flight battery, whose failsafe the hint must never disable.
        if name.endswith("_VOLT") and values.get(f"{name.partition('_')[0]}_MONITOR") != FLOW_METER_MONITOR:
            continue
        hint = f"Set it to {expected:g}."
        if name.endswith("_MONITOR"):
            hint = f"Check that tank.meter names the flow meter and not a battery, then set it to {expected:g}."
        consequences = [text for suffix, text in CONSEQUENCES.items() if name.endswith(suffix)]
        problems.append(LinkProblem(f"{name} is {values[name]:g}, not {expected:g}", " ".join([hint, *consequences])))
    return problems
