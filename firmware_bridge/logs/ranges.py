"""The ranges that the live link would produce from a log's rangefinder readings."""

import math
from collections.abc import Mapping

import numpy as np

from firmware_bridge.framing import mavlink
from firmware_bridge.logs.time_series import TimeSeries
from firmware_bridge.rangefinder import INVALID_SIGNAL_QUALITY, RangefinderSelector


def select_ranges(
    at_s: np.ndarray, readings: np.ndarray, parameters: Mapping[str, float], attitude: TimeSeries
) -> TimeSeries:
    """`readings` has the fields of DISTANCE_SENSOR. `parameters` are the autopilot's, with the mounting offsets."""
    selector = RangefinderSelector()
    for name, value in parameters.items():
        selector.set_parameter(name, value)
    is_downward = readings["orientation"] == mavlink.MAV_SENSOR_ROTATION_PITCH_270
    at_s = at_s[is_downward]
    readings = readings[is_downward]
    if len(np.unique(readings["id"])) <= 1 and not selector.has_offsets:  # needs no per-message loop
        distance_cm = readings["current_distance"]
        in_range = (readings["min_distance"] < distance_cm) & (distance_cm < readings["max_distance"])
        is_valid = in_range & (readings["signal_quality"] != INVALID_SIGNAL_QUALITY)
        return TimeSeries.from_columns(at_s, np.where(is_valid, distance_cm / 100, np.nan))
    angles_rad = np.nan_to_num(attitude.interpolate_at(at_s, math.tau)).tolist()
    selected = map(selector.select_range, readings.view(np.recarray), at_s.tolist(), angles_rad)
    ranges = np.reshape([(reading.at_s, reading.slant_m) for reading in selected if reading], (-1, 2))
    return TimeSeries.from_columns(ranges[:, 0], ranges[:, 1])
