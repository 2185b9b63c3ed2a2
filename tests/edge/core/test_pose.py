"""Pose interpolation and lever arms."""

import math

import pytest

from edge.core.pose import PoseHistory
from firmware_bridge import events as telemetry


def test_yaw_interpolation_wraps_and_height_is_corrected_for_tilt():
    poses = PoseHistory("rangefinder")
    poses.add_report(telemetry.Position(0, 52, 5, 99, (2, 0, 0)))
    poses.add_report(telemetry.Attitude(0, (0.3, -0.2, 3.1), (0, 0, 0)))
    poses.add_report(telemetry.Attitude(1, (0.3, -0.2, -3.1), (0, 0, 0)))
    poses.add_report(telemetry.RangefinderReading(0.1, 10))
    pose = poses.get_pose(0.5)
    assert (pose.north_m, pose.angles_rad[2]) == pytest.approx((1, math.pi))
    assert pose.height_m == pytest.approx(10 * math.cos(0.3) * math.cos(0.2))


def test_nozzle_velocity_includes_the_yaw_rate():
    poses = PoseHistory("home")
    poses.add_report(telemetry.Position(0, 52, 5, 5, (3, 0, 0)))
    poses.add_report(telemetry.Attitude(0, (0, 0, 0), (0, 0, 0.5)))
    position_m, velocity = poses.get_pose(0).compute_ground_track((0, 2, 0))
    assert (position_m, velocity) == pytest.approx((2j, 2 + 0j))
