"""The built-in autopilot's parameters and their ArduCopter defaults, by firmware version."""

from collections.abc import Mapping

from firmware_bridge.mission_speed import SPEED_PARAMETER_SCALES
from firmware_bridge.required_parameters import (
    RANGEFINDER_USE_SCALES,
    RETURN_HEIGHT_SCALES,
    get_battery_prefix,
    get_range_scales,
)
from sim.world.autopilot import outputs

DEFAULT_VERSION = "4.7"
RANGEFINDER_COUNT = 2
BATTERY_MONITOR_COUNT = 9
SITL_RANGEFINDER = 100  # of RNGFNDn_TYPE
ANALOG_BATTERY_MONITOR = 4  # of BATTn_MONITOR
COMMON_PARAMETERS = {
    "FS_GCS_ENABLE": 0,
    "FS_GCS_TIMEOUT": 5,
    "RC_OVERRIDE_TIME": 3,
    "AUTO_OPTIONS": 0,
    "RALLY_TOTAL": 0,
    "RTL_ALT_TYPE": 0,
    "SCR_ENABLE": 0,
    "EK3_DRAG_BCOEF_X": 0,
    "EK3_DRAG_BCOEF_Y": 0,
    "EK3_DRAG_MCOEF": 0,
    "SIM_SPEEDUP": 1,
    "SIM_RC_FAIL": 0,
    "SIM_GPS_DISABLE": 0,
}


def get_si_value(parameters: Mapping[str, float], scales: Mapping[str, int]) -> float:
    """The value, in SI units, of whichever name in `scales` this firmware has."""
    return next(parameters[name] / scale for name, scale in scales.items() if name in parameters)


def set_si_value(parameters: dict[str, float], scales: Mapping[str, int], value: float) -> None:
    parameters.update({name: value * scale for name, scale in scales.items() if name in parameters})


def create_parameters(version: str) -> dict[str, float]:
    """ArduCopter's defaults, on an aircraft with one downward rangefinder and one battery monitor."""
    name_index = ("4.7", "4.6").index(version)
    parameters: dict[str, float] = {**outputs.create_output_parameters(), **COMMON_PARAMETERS}
    renamed_defaults = [(SPEED_PARAMETER_SCALES, 10.0), (RETURN_HEIGHT_SCALES, 15.0), (RANGEFINDER_USE_SCALES, 1.0)]
    for sensor in range(1, RANGEFINDER_COUNT + 1):
        parameters[f"RNGFND{sensor}_TYPE"] = SITL_RANGEFINDER if sensor == 1 else 0
        parameters |= {f"RNGFND{sensor}_POS_{axis}": 0 for axis in "XYZ"}
        renamed_defaults += [(get_range_scales(sensor, "MIN"), 0.2), (get_range_scales(sensor, "MAX"), 7.0)]
    for scales, si_value in renamed_defaults:
        name = list(scales)[name_index]
        parameters[name] = si_value * scales[name]
    for monitor in range(1, BATTERY_MONITOR_COUNT + 1):
        prefix = get_battery_prefix(monitor)
        parameters[f"{prefix}_MONITOR"] = ANALOG_BATTERY_MONITOR if monitor == 1 else 0
        parameters |= {f"{prefix}_LOW_VOLT": 10.5, f"{prefix}_CRT_VOLT": 0}
    return parameters
