"""Selection of one downward rangefinder, and correction for its mounting position.

ArduPilot sends a DISTANCE_SENSOR for every rangefinder, without applying RNGFNDn_POS_X, _Y and _Z. Its own height
comes from the lowest-numbered downward rangefinder that has a valid reading, and so does the range produced here.
"""

import math
from typing import Any

from firmware_bridge.events import RangefinderReading, Vector
from firmware_bridge.framing import mavlink

SENSOR_SUFFIXES = "123456789A"  # the n of RNGFNDn, by DISTANCE_SENSOR.id
# By DISTANCE_SENSOR.id: the parameters for the forward, right and down offsets, in metres.
OFFSET_PARAMETERS = {
    sensor_id: tuple(f"RNGFND{suffix}_POS_{axis}" for axis in "XYZ") for sensor_id, suffix in enumerate(SENSOR_SUFFIXES)
}
OFFSET_PARAMETER_NAMES = frozenset(name for names in OFFSET_PARAMETERS.values() for name in names)
READING_TIMEOUT_S = 0.15  # longer than the interval at the lowest stream rate
INVALID_SIGNAL_QUALITY = 1


def is_downward(message: Any) -> bool:
    return bool(message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270)


class RangefinderSelector:
    def __init__(self) -> None:
        self._offsets_m: dict[str, float] = {}
        self._last_valid_s: dict[int, float] = {}

    @property
    def has_offsets(self) -> bool:
        return any(self._offsets_m.values())

    def set_parameter(self, name: str, value: float) -> None:
        if name in OFFSET_PARAMETER_NAMES:
            self._offsets_m[name] = value

    def select_range(self, message: Any, at_s: float, angles_rad: Vector) -> RangefinderReading | None:
        """The slant range from the body origin, or None if the message is not from the rangefinder in use."""
        if not is_downward(message):
            return None
        in_range = message.min_distance < message.current_distance < message.max_distance
        is_valid = in_range and message.signal_quality != INVALID_SIGNAL_QUALITY
        self._last_valid_s[message.id] = at_s if is_valid else -math.inf
        for sensor_id, valid_s in self._last_valid_s.items():
            if abs(at_s - valid_s) <= READING_TIMEOUT_S and (sensor_id < message.id or not is_valid):
                return None
        if not is_valid:
            return RangefinderReading(at_s, math.nan)
        return RangefinderReading(
            at_s, message.current_distance / 100 + self._compute_correction(message.id, angles_rad)
        )

    def _compute_correction(self, sensor_id: int, angles_rad: Vector) -> float:
        """The sensor's depth below the body origin, converted to metres along the body's down axis."""
        if not self._offsets_m or sensor_id not in OFFSET_PARAMETERS:
            return 0.0
        forward_m, right_m, down_m = (self._offsets_m.get(name, 0.0) for name in OFFSET_PARAMETERS[sensor_id])
        roll, pitch, _ = angles_rad
        if not (math.isfinite(roll) and math.isfinite(pitch)):
            return math.nan
        return down_m + right_m * math.tan(roll) - forward_m * math.tan(pitch) / math.cos(roll)
