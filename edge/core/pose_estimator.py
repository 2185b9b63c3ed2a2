"""The best available pose for the record, when telemetry is too incomplete to spray with."""

import math

from edge.core.pose import Pose
from edge.core.state import ControllerState

MAX_EXTRAPOLATION_S = 2.0
MAX_FIX_AGE_S = 0.5
MAX_DISTANCE_FROM_ORIGIN_M = 50_000.0
MAX_HEIGHT_M = 120.0

Fix = tuple[float, Pose]


class PoseEstimator:
    """A reboot or an invalid report clears the pose history, so the fixes on both sides of an outage are kept here."""

    def __init__(self) -> None:
        self.has_fix = False
        self.latest_fix: Fix | None = None
        self._outage: tuple[Fix, Fix] | None = None

    def update(self, state: ControllerState) -> None:
        had_fix = self.has_fix
        self.has_fix = state.now_s - state.poses.position_measured_s <= MAX_FIX_AGE_S and _has_position(state.pose)
        if self.has_fix:
            fix = state.now_s, state.pose
            if self.latest_fix and not had_fix:
                self._outage = self.latest_fix, fix
            self.latest_fix = fix

    def estimate_pose(self, state: ControllerState, time_s: float) -> Pose | None:
        """Return a pose with finite values, or None if the position at `time_s` is unknown."""
        pose = self._estimate_position(state, time_s)
        if pose is None:
            return None
        if not (math.isfinite(sum(pose.angles_rad)) and time_s - state.poses.measured_s <= MAX_EXTRAPOLATION_S):
            course_rad = math.atan2(pose.velocity_m_s[1], pose.velocity_m_s[0])
            pose = pose._replace(angles_rad=(0.0, 0.0, course_rad), angle_rates_rad_s=(0.0, 0.0, 0.0))
        if not 0 <= pose.height_m <= MAX_HEIGHT_M:
            pose = pose._replace(height_m=state.limits.height_m[0])
        return pose

    def _estimate_position(self, state: ControllerState, time_s: float) -> Pose | None:
        pose = state.poses.get_pose(time_s)
        if _has_position(pose) and time_s - state.poses.position_measured_s <= MAX_EXTRAPOLATION_S:
            return pose
        if self._outage:
            (before_s, before), (after_s, after) = self._outage
            if before_s <= time_s <= after_s and before_s < after_s:
                fraction = (time_s - before_s) / (after_s - before_s)
                return _translate(before, after.north_m - before.north_m, after.east_m - before.east_m, fraction)
        if self.latest_fix:
            fix_s, pose = self.latest_fix
            if abs(time_s - fix_s) <= MAX_EXTRAPOLATION_S:
                return _translate(pose, pose.velocity_m_s[0], pose.velocity_m_s[1], time_s - fix_s)
        return None


def _has_position(pose: Pose) -> bool:
    return math.hypot(pose.north_m, pose.east_m) <= MAX_DISTANCE_FROM_ORIGIN_M


def _translate(pose: Pose, north: float, east: float, scale: float) -> Pose:
    return pose._replace(north_m=pose.north_m + north * scale, east_m=pose.east_m + east * scale)
