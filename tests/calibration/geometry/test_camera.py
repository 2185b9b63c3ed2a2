"""The axis conventions of the pinhole camera model."""

import math

import numpy as np
import pytest

from calibration.geometry.camera import Camera, is_in_frame
from tests.support.projection import project_point


def test_image_top_is_forward_and_image_right_is_starboard():
    camera = Camera(101, 101, hfov_deg=90, tilt_deg=0, offset_m=(0, 0, 0))
    east_facing_homography = camera.compute_pixel_from_ground(0, 0, 5, (0, 0, math.pi / 2))
    assert project_point(east_facing_homography, 0, 5) == pytest.approx((50, -0.5))
    assert project_point(east_facing_homography, -5, 0) == pytest.approx((100.5, 50))


@pytest.mark.parametrize(
    ("tilt_deg", "angles_deg", "offset_m", "expected_ne_m"),
    [
        (45, (0, 0, 0), (0, 0, 0), (5, 0)),
        (0, (0, -45, 0), (0, 0, 0), (-5, 0)),  # nose down points the camera backward
        (0, (45, 0, 0), (0, 0, 0), (0, -5)),  # right wing down points it left
        (45, (0, 0, 90), (1, 0, 2), (0, 4)),
    ],
)
def test_optical_axis_intersects_ground_at_expected_point(tilt_deg, angles_deg, offset_m, expected_ne_m):
    homography = Camera(101, 51, 70, tilt_deg, offset_m).compute_pixel_from_ground(
        0, 0, 5, tuple(np.radians(angles_deg))
    )
    assert project_point(homography, *expected_ne_m) == pytest.approx((50, 25))


def test_ground_behind_camera_is_not_in_frame():
    camera = Camera(100, 100, hfov_deg=120, tilt_deg=60, offset_m=(0, 0, 0))
    homography = camera.compute_pixel_from_ground(0, 0, 5, (0, 0.5, 0))
    assert is_in_frame(homography, np.array([30, -30]), np.zeros(2), (100, 100)).tolist() == [True, False]


def test_mount_angles_are_equivalent_to_aircraft_attitude():
    rotated_camera = Camera(101, 51, hfov_deg=70, tilt_deg=12, offset_m=(0, 0, 0), roll_deg=-7, yaw_deg=90)
    nadir_camera = Camera(101, 51, hfov_deg=70, tilt_deg=0, offset_m=(0, 0, 0))
    expected = nadir_camera.compute_pixel_from_ground(0, 0, 5, tuple(np.radians([-7, 12, 90])))
    assert rotated_camera.compute_pixel_from_ground(0, 0, 5, (0, 0, 0)) == pytest.approx(expected)
