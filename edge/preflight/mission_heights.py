"""Checks of the mission's heights against the autopilot's rangefinder, terrain and return parameters."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edge.config.rig import Rig
from edge.preflight.ground_session import GroundSession
from edge.preflight.mission import get_spray_waypoints, get_waypoints
from edge.preflight.result import FAIL, NOT_TESTED, PASS, CheckResult
from firmware_bridge.framing import AUTOPILOT_COMPONENT, mavlink
from firmware_bridge.mission import MissionCommand
from firmware_bridge.rangefinder import SENSOR_SUFFIXES, is_downward
from firmware_bridge.required_parameters import (
    RANGEFINDER_USE_SCALES,
    RETURN_FRAME_SCALES,
    RETURN_HEIGHT_SCALES,
    get_range_scales,
)

TERRAIN_FRAMES = (mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT, mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT_INT)
RELATIVE_FRAMES = (mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT, mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT)
RANGE_PER_HEIGHT = 1.2  # the slant range at 30 degrees of tilt, with a little for the height's error
RETURN_ABOVE_TERRAIN = 1  # of RTL_ALT_TYPE
READ_ATTEMPT_COUNT = 4
READ_INTERVAL_S = 0.25


class AutopilotSettings:
    """Parameters that are read once. Each is identified by its names and their units per SI unit."""

    def __init__(self, values: Mapping[str, float], sensor_suffixes: Sequence[str]) -> None:
        """`sensor_suffixes` are the n of RNGFNDn for each downward rangefinder."""
        self._values = values
        self.range_scales = [get_range_scales(suffix, "MAX") for suffix in sensor_suffixes]

    def find_parameter(self, scales: Mapping[str, int]) -> tuple[str, float] | None:
        """Return the name that this firmware has, and the value in SI units."""
        return next(((name, self._values[name] / scales[name]) for name in scales if name in self._values), None)

    def find_longest_range(self) -> tuple[str, float] | None:
        parameters = filter(None, map(self.find_parameter, self.range_scales))
        return max(parameters, key=lambda parameter: parameter[1], default=None)


def read_autopilot_settings(ground_session: GroundSession) -> AutopilotSettings:
    session = ground_session.session
    values: dict[str, float] = {}
    sensor_ids: set[int] = set()

    def handle_message(message: Any) -> None:
        if message.get_type() == "PARAM_VALUE":
            values[message.param_id] = message.param_value
        elif message.get_type() == "DISTANCE_SENSOR" and is_downward(message) and message.id < len(SENSOR_SUFFIXES):
            sensor_ids.add(message.id)

    session.message_listener = handle_message
    ground_session.run_link(READ_INTERVAL_S)
    settings = AutopilotSettings(values, [SENSOR_SUFFIXES[sensor_id] for sensor_id in sorted(sensor_ids)])
    for _ in range(READ_ATTEMPT_COUNT):
        all_scales = [RETURN_HEIGHT_SCALES, RETURN_FRAME_SCALES, RANGEFINDER_USE_SCALES, *settings.range_scales]
        names = [name for scales in all_scales if not settings.find_parameter(scales) for name in scales]
        for name in names:
            request = mavlink.MAVLink_param_request_read_message(
                session.system_id, AUTOPILOT_COMPONENT, name.encode(), -1
            )
            session.send_messages(time.monotonic(), request)
        ground_session.run_link(READ_INTERVAL_S if names else 0)
    session.message_listener = None
    return settings


def check_mission_heights(
    rig: Rig, items: Sequence[MissionCommand], settings: AutopilotSettings
) -> Iterator[CheckResult]:
    """`items` is the mission without home."""
    waypoints = get_waypoints(items)
    terrain_heights_m = [item.height_m for item in waypoints if item.frame in TERRAIN_FRAMES]
    measured_heights_m = list(terrain_heights_m)
    spray_heights_m = {item.height_m for item in get_spray_waypoints(items) if item.frame in RELATIVE_FRAMES}
    # Heights above home that vary follow an elevation model, so they do not give the height above the ground.
    if rig.spray.height_from == "rangefinder" and len(spray_heights_m) == 1:
        measured_heights_m += spray_heights_m
    if measured_heights_m:
        yield _check_range(max(measured_heights_m), settings)
    if terrain_heights_m:
        yield _check_terrain_source(settings)
    highest_m = max((item.height_m for item in waypoints if item.frame in RELATIVE_FRAMES + TERRAIN_FRAMES), default=0)
    yield _check_return_height(highest_m, settings)


def _check_range(height_m: float, settings: AutopilotSettings) -> CheckResult:
    subject = "rangefinder range"
    parameter = settings.find_longest_range()
    if parameter is None:
        return CheckResult(subject, NOT_TESTED, "No downward rangefinder reports, so its range is not known.")
    name, range_m = parameter
    required_m = math.ceil(10 * RANGE_PER_HEIGHT * height_m - 1e-3) / 10
    return CheckResult.from_condition(
        subject,
        passed=range_m >= required_m,
        detail=f"The mission flies at {height_m:g} m, which needs {required_m:g} m; {name} is {range_m:g} m.",
        hint=f"Beyond it the height is lost. Fly lower, or raise {name} if the sensor reaches that far.",
    )


def _check_terrain_source(settings: AutopilotSettings) -> CheckResult:
    subject = "terrain following"
    parameter = settings.find_parameter(RANGEFINDER_USE_SCALES)
    if parameter is None:
        return CheckResult(subject, FAIL, "WP_RFND_USE could not be read. Use ArduCopter 4.5 or later.")
    name, value = parameter
    return CheckResult.from_condition(
        subject,
        passed=value == 1,
        detail=f"The mission's heights are above the terrain, and {name} is {value:g}.",
        hint="Set it to 1, to follow the rangefinder: the terrain database is too coarse for a spraying height.",
    )


def _check_return_height(highest_m: float, settings: AutopilotSettings) -> CheckResult:
    subject = "return"
    parameter = settings.find_parameter(RETURN_HEIGHT_SCALES)
    frame_parameter = settings.find_parameter(RETURN_FRAME_SCALES)
    if parameter is None or frame_parameter is None:
        return CheckResult(subject, FAIL, "RTL_ALT_M or RTL_ALT_TYPE could not be read. Use ArduCopter 4.5 or later.")
    name, height_m = parameter
    if frame_parameter[1] != RETURN_ABOVE_TERRAIN:
        return CheckResult.from_condition(
            subject,
            passed=height_m >= highest_m,
            detail=f"RTL flies straight home at {height_m:g} m above it, and the mission reaches {highest_m:g} m.",
            hint=f"Raise {name} above that, and above every obstacle.",
        )
    detail = f"RTL flies straight home at {height_m:g} m above the terrain."
    range_parameter = settings.find_longest_range()
    if range_parameter and RANGE_PER_HEIGHT * height_m > range_parameter[1]:
        return CheckResult(subject, FAIL, f"{detail} That is beyond {range_parameter[0]}. Set RTL_ALT_TYPE to 0.")
    return CheckResult(subject, PASS, detail)
