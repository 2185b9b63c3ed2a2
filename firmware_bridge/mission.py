"""A mission item, independent of its encoding in MAVLink or in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

DO_CHANGE_SPEED = 178  # MAV_CMD
SPEED_TYPE_GROUND = 1
# Values of DO_CHANGE_SPEED's throttle parameter. ArduCopter stores and ignores it, so it can label the next leg.
THROTTLE_UNCHANGED = -1
THROTTLE_DEFAULT = -2  # marks a transit leg, on which nothing is sprayed


@dataclass(frozen=True)
class MissionCommand:
    command: int  # MAV_CMD
    lat_deg: float = 0.0
    lon_deg: float = 0.0
    height_m: float = 0.0
    params: tuple[float, float, float, float] = (0, 0, 0, 0)
    frame: int = 3  # MAV_FRAME; 3 means that height_m is above home


def decode_item(message: Any) -> MissionCommand:
    """Convert a MISSION_ITEM_INT message."""
    params = message.param1, message.param2, message.param3, message.param4
    return MissionCommand(message.command, message.x / 1e7, message.y / 1e7, message.z, params, message.frame)


def build_speed_item(speed_m_s: float, is_transit: bool) -> MissionCommand:
    """Return the item that precedes a waypoint, and sets the speed and the kind of the leg to it."""
    throttle = THROTTLE_DEFAULT if is_transit else THROTTLE_UNCHANGED
    return MissionCommand(DO_CHANGE_SPEED, params=(SPEED_TYPE_GROUND, speed_m_s, throttle, 0))


def is_transit_leg(items: Sequence[MissionCommand], seq: int) -> bool:
    """Whether the item before `items[seq]` marks the leg to it as a transit."""
    if not 0 < seq <= len(items):
        return False
    previous_item = items[seq - 1]
    return previous_item.command == DO_CHANGE_SPEED and previous_item.params[2] == THROTTLE_DEFAULT
