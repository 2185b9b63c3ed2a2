"""The immutable view of the core's state for code outside the core."""

from typing import NamedTuple

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import VelocityNE
from edge.core.pose import Pose


class CoreStatus(NamedTuple):
    now_s: float  # of the latest step
    pose: Pose  # at `now_s`
    pose_measured_s: float  # of the older of the latest attitude and position reports
    origin: LocalFrame | None  # None until the first position report, unless there is a job
    has_heartbeat: bool
    is_armed: bool
    is_switch_on: bool
    was_switch_off: bool
    tank_level_l: float  # NaN if unknown
    commanded_volume_l: float
    wind: VelocityNE  # the last known value, or 0
    is_wind_known: bool
    wind_candidates: tuple[VelocityNE, ...]  # the valid estimate and the valid statement, where they exist
    is_valve_reported_open: bool
    hazard_stop_count: int = 0  # of confirmed people, animals and vehicles that have kept a nozzle closed
