"""The part of the nozzle's future ground track that is visible in a frame."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.geometry.camera import Camera, compute_world_from_body, is_in_frame
from edge.core.frame_scheduler import compute_corridor
from edge.core.pose import Pose
from sim.demo import DEMO_RIG
from tests.support.projection import HEADINGS_RAD, TILT_ANGLES_RAD


@given(TILT_ANGLES_RAD, TILT_ANGLES_RAD, HEADINGS_RAD, HEADINGS_RAD, st.floats(2, 20), st.floats(-60, 60))
def test_corridor_spans_visible_part_of_nozzle_track(roll_rad, pitch_rad, yaw_rad, course_rad, height_m, tilt_deg):
    camera = Camera(640, 360, hfov_deg=60, tilt_deg=tilt_deg, offset_m=(0.1, 0, 0.1))
    angles_rad = roll_rad, pitch_rad, yaw_rad
    homography = camera.compute_pixel_from_ground(7, 9, height_m, angles_rad)
    direction = math.cos(course_rad), math.sin(course_rad), 0
    pose = Pose(7, 9, height_m, angles_rad, direction, (0, 0, 0))
    corridor = compute_corridor(DEMO_RIG.nozzle, camera, pose, 0j, homography)

    nozzle_position_m = (7, 9, 0) + compute_world_from_body(angles_rad) @ DEMO_RIG.nozzle.offset_m
    distances_m = np.arange(min(int(10 * (1 + height_m)), 121)) / 10
    north_m, east_m, _ = (nozzle_position_m + np.outer(distances_m, direction)).T
    visible_distances_m = distances_m[is_in_frame(homography, north_m, east_m, (640, 360))]
    assert (corridor is None) == (len(visible_distances_m) == 0)
    if corridor is not None:
        assert corridor.start_m == pytest.approx(complex(*nozzle_position_m[:2]))
        assert corridor.visible_m == pytest.approx(tuple(visible_distances_m[[0, -1]]))
