"""The height, velocity and wind that a journal holds for each mark at which a nozzle could be open."""

import cmath
import math
from dataclasses import replace
from typing import NamedTuple

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig
from edge.core.events import Event, StatedWind
from edge.core.pose import PoseHistory
from edge.core.wind import WindSelector
from firmware_bridge.events import Attitude, Position, RangefinderReading, WindEstimate

POSE_REPORT_TYPES = Attitude, Position, RangefinderReading  # in the order in which the height depends on them


class SprayConditions(NamedTuple):
    at_s: float
    height_m: float  # of the autopilot, by spray.height_from
    velocity_m_s: VelocityNE
    wind_m_s: VelocityNE
    is_wind_stated: bool  # by the operator; otherwise it is the autopilot's estimate


class ConditionsSampler:
    """Follows the events of a core. It retains only the latest report of each kind, so it costs little per step."""

    def __init__(self, rig: Rig) -> None:
        self._height_from = rig.spray.height_from
        self._wind_selector = WindSelector(rig.wind.limit_m_s)
        self._pose_reports: dict[type, Attitude | Position | RangefinderReading] = {}

    def handle_event(self, event: Event) -> None:
        if isinstance(event, POSE_REPORT_TYPES):
            self._pose_reports[type(event)] = event
        elif isinstance(event, WindEstimate | StatedWind):
            self._wind_selector.handle_event(event)

    def sample_conditions(self, now_s: float) -> SprayConditions | None:
        """Return None if the pose or the wind is unknown. Nothing is sprayed then."""
        poses = PoseHistory(self._height_from)
        reports = [self._pose_reports[kind] for kind in POSE_REPORT_TYPES if kind in self._pose_reports]
        for report in reports:
            poses.add_report(replace(report, at_s=now_s))
        pose = poses.get_pose(now_s)
        velocity = complex(*pose.velocity_m_s[:2])
        wind = self._wind_selector
        wind.update(now_s)
        if not (wind.candidates and math.isfinite(pose.height_m) and cmath.isfinite(velocity)):
            return None
        return SprayConditions(now_s, pose.height_m, velocity, wind.velocity, wind.is_stated)
