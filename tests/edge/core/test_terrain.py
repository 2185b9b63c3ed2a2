"""The terrain estimate, from simulated telemetry, and the projection that follows from it."""

import cmath
import math

import numpy as np
import pytest

from calibration.geometry.camera import Camera
from calibration.geometry.geodesy import LocalFrame
from edge.core.frame_scheduler import compute_pixel_from_terrain
from edge.core.pose import PoseHistory
from firmware_bridge.events import Attitude, Position, RangefinderReading
from tests.support.projection import project_point

ORIGIN = LocalFrame(52.0, 5.0)
ALTITUDE_M = 15.0
SPEED_M_S = 5.0
RATE_HZ = 20


def fly_over(get_elevation_m, length_m=40, heading_rad=0.0, pitch_rad=0.0, height_from="rangefinder"):
    """Return the poses of a level flight. `get_elevation_m` takes the distance along the track."""
    history = PoseHistory(height_from, ORIGIN)
    rng = np.random.default_rng(0)
    velocity = cmath.rect(SPEED_M_S, heading_rad)
    poses = []
    for at_s in (np.arange(length_m / SPEED_M_S * RATE_HZ) / RATE_HZ).tolist():
        height_m = ALTITUDE_M
        for _ in range(10):  # converges on the point that the tilted beam hits
            height_m = ALTITUDE_M - get_elevation_m(at_s * SPEED_M_S + height_m * math.tan(pitch_rad))
        lat_deg, lon_deg = ORIGIN.to_lat_lon_deg(velocity * at_s)
        history.add_report(Attitude(at_s, (0, pitch_rad, heading_rad), (0, 0, 0)))
        history.add_report(Position(at_s, lat_deg, lon_deg, ALTITUDE_M, (velocity.real, velocity.imag, 0)))
        history.add_report(RangefinderReading(at_s, height_m / math.cos(pitch_rad) + rng.normal(0, 0.02)))
        poses.append(history.get_pose(at_s))
    return poses


def compute_crown_height_m(along_m):
    """Crowns are 3 m tall and 3.5 m wide, with gaps of 1.5 m."""
    return 3 * math.sqrt(max(1 - ((along_m % 5 - 2.5) / 1.75) ** 2, 0))


def compute_ground_below_m(pose):
    if pose.terrain is None:
        return pose.altitude_m - pose.height_m
    return pose.terrain.compute_elevation_m(complex(pose.north_m, pose.east_m))


@pytest.mark.parametrize("slope", [-0.2, 0, 0.2])
def test_ground_and_canopy_are_steady_over_crowns(slope):
    poses = fly_over(lambda along_m: slope * along_m + compute_crown_height_m(along_m), heading_rad=2.0)[80:]
    for pose in poses:
        along_m = math.hypot(pose.north_m, pose.east_m)
        assert compute_ground_below_m(pose) == pytest.approx(slope * along_m, abs=0.3)
        assert pose.terrain.canopy_height_m == pytest.approx(3, abs=0.35)
        # The height interlock and the droplets' fall use the distance to the canopy.
        assert pose.height_m == pytest.approx(ALTITUDE_M - slope * along_m - compute_crown_height_m(along_m), abs=0.1)


@pytest.mark.parametrize(("slope", "heading_rad"), [(0.25, 0.7), (-0.25, -2.5)])
def test_point_on_slope_is_projected_to_its_pixel(slope, heading_rad):
    pose = fly_over(lambda along_m: slope * along_m, heading_rad=heading_rad, pitch_rad=-0.2)[-1]
    camera = Camera(960, 540, hfov_deg=80, tilt_deg=30, offset_m=(0, 0, 0))
    along_m = math.hypot(pose.north_m, pose.east_m) + 4
    point_m = cmath.rect(along_m, heading_rad)
    level_homography = camera.compute_pixel_from_ground(
        pose.north_m, pose.east_m, ALTITUDE_M - slope * along_m, pose.angles_rad
    )
    expected_px = project_point(level_homography, point_m.real, point_m.imag)
    actual_px = project_point(compute_pixel_from_terrain(camera, pose, None), point_m.real, point_m.imag)
    assert actual_px == pytest.approx(expected_px, abs=3)


@pytest.mark.parametrize("step_m", [-2, 2])
def test_terrace_or_closed_canopy_becomes_level_ground(step_m):
    poses = fly_over(lambda along_m: step_m * (along_m > 20))
    assert all(abs(pose.terrain.gradient) < 0.05 for pose in poses if pose.terrain)
    assert all(pose.terrain is None for pose in poses if not 20 < pose.north_m < 29)


@pytest.mark.parametrize("error_m", [-10, 10])
def test_single_false_range_is_ignored(error_m):
    poses = fly_over(lambda along_m: error_m * (abs(along_m - 20) < 0.2))
    assert any(abs(pose.height_m - ALTITUDE_M) > 5 for pose in poses)
    assert all(pose.terrain is None for pose in poses)


def test_rangefinder_is_ignored_when_height_is_from_home():
    assert all(pose.terrain is None for pose in fly_over(compute_crown_height_m, height_from="home"))
