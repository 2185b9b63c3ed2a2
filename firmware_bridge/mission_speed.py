"""Validation of ArduCopter's default mission speed.

Each entry to AUTO clears DO_CHANGE_SPEED, so a mission that is paused and resumed continues at the default speed.
"""

from collections.abc import Iterable

from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from firmware_bridge.required_parameters import LinkProblem

# Parameter name -> units per m/s. ArduCopter 4.7 replaced WPNAV_SPEED (cm/s) with WP_SPD (m/s).
SPEED_PARAMETER_SCALES = {"WP_SPD": 1, "WPNAV_SPEED": 100}
SPEED_TOLERANCE_M_S = 0.01
HORIZONTAL_SPEED_TYPES = (0, 1)  # airspeed and ground speed, which ArduCopter treats alike


def get_horizontal_speed(item: MissionCommand) -> float | None:
    """The speed in m/s that a DO_CHANGE_SPEED item sets, or None if the item sets no horizontal speed."""
    speed_type, speed_m_s = item.params[:2]
    is_speed_item = item.command == mavlink.MAV_CMD_DO_CHANGE_SPEED and speed_type in HORIZONTAL_SPEED_TYPES
    return speed_m_s if is_speed_item and speed_m_s > 0 else None


def check_default_speed(
    name: str, value: float, items: Iterable[MissionCommand], speed_range_m_s: tuple[float, float]
) -> LinkProblem | None:
    """Return None if parameter `name` is safe to resume the mission at.

    Mission speeds outside the rig's `speed_range_m_s` are ignored, because nothing is sprayed at them.
    """
    scale = SPEED_PARAMETER_SCALES[name]
    default_m_s = value / scale
    min_m_s, max_m_s = speed_range_m_s
    speeds_m_s = (get_horizontal_speed(item) for item in items)
    mission_m_s = min((speed for speed in speeds_m_s if speed and min_m_s <= speed <= max_m_s), default=None)
    if mission_m_s is not None and default_m_s > mission_m_s + SPEED_TOLERANCE_M_S:
        return LinkProblem(
            f"{name} is {value:g}, mission has {mission_m_s * scale:g}",
            f"Set {name} to {mission_m_s * scale:g}: a resumed mission flies at {name}, not at its DO_CHANGE_SPEED.",
        )
    if not min_m_s - SPEED_TOLERANCE_M_S <= default_m_s <= max_m_s + SPEED_TOLERANCE_M_S:
        return LinkProblem(
            f"{name} is {value:g}, outside rig limits",
            f"Set {name} to between {min_m_s * scale:g} and {(mission_m_s or max_m_s) * scale:g}, "
            f"within the rig's spray.speed_m_s: a resumed mission flies at {name}.",
        )
    return None
