"""Resampling of a frame onto a north-aligned ground grid."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from calibration.geometry.camera import Camera
from calibration.geometry.lens import build_camera_matrix
from edge.perception.orthorectify import compute_pixel_from_grid, orthorectify_frame
from tests.support.projection import HEADINGS_RAD, TILT_ANGLES_RAD, project_point

CELL_SIZE_M = 0.05


def compute_centroid_ne_m(raster, grid_origin_ne_m):
    moments = cv2.moments(raster)
    return np.array([moments["m01"], moments["m10"]]) / moments["m00"] * CELL_SIZE_M + grid_origin_ne_m


@given(TILT_ANGLES_RAD, TILT_ANGLES_RAD, HEADINGS_RAD, st.floats(3, 15), st.sampled_from([(640, 360), (1920, 1080)]))
def test_marker_is_rectified_to_its_ground_position(roll_rad, pitch_rad, yaw_rad, height_m, size_px):
    camera = Camera(*size_px, hfov_deg=80, tilt_deg=0, offset_m=(0.1, 0, 0.1))
    homography = camera.compute_pixel_from_ground(0, 0, height_m, (roll_rad, pitch_rad, yaw_rad))
    outline_px = [
        project_point(homography, 0.2 + 0.2 * math.cos(angle), -0.1 + 0.2 * math.sin(angle))
        for angle in np.linspace(0, math.tau, 32)
    ]
    # Pixels at the frame's border are replicated outward, which would move the centroid.
    margin_px = size_px[0] / 40  # a large frame is reduced further, so its border pixels are larger
    assume(np.min(outline_px) > margin_px and (np.max(outline_px, axis=0) < np.subtract(size_px, margin_px)).all())
    frame = np.zeros(size_px[::-1], np.uint8)
    cv2.fillPoly(frame, [np.int32(np.array(outline_px) * 16)], 255, cv2.LINE_AA, shift=4)
    raster = orthorectify_frame(frame, compute_pixel_from_grid(homography, -1 - 1j, CELL_SIZE_M), 40, 40)
    assert compute_centroid_ne_m(raster, (-1, -1)) == pytest.approx([0.2, -0.1], abs=0.025)


@pytest.mark.parametrize("supersample", [True, False])
def test_fine_stripes_are_averaged_without_aliasing(supersample):
    frame = np.tile(np.uint8([0, 0, 255]), (1080, 640))
    homography = Camera(1920, 1080, hfov_deg=80, tilt_deg=0, offset_m=(0, 0, 0)).compute_pixel_from_ground(
        0, 0, 4, (0, 0, 0)
    )
    raster = orthorectify_frame(
        frame, compute_pixel_from_grid(homography, -1 - 1j, CELL_SIZE_M), 40, 40, supersample=supersample
    )
    assert np.abs(raster - 85.0).max() < 15


@settings(max_examples=25)
@given(st.floats(-0.3, 0.2), st.floats(-1.4, 1.4), st.floats(-2.4, 2.4), st.sampled_from([320, 1280]))
def test_lens_distortion_and_colour_gains_are_corrected(k1, north_m, east_m, width_px):
    size_px = width_px, width_px * 3 // 4
    lens = 0.7, 0.95, 0.52, 0.48, k1, 0.08, 0.002, -0.001, 0
    marker_m = np.array([[east_m, -north_m, 5.0]])
    camera_matrix = build_camera_matrix(lens, size_px)
    marker_px = cv2.projectPoints(marker_m, np.zeros(3), np.zeros(3), camera_matrix, np.array(lens[4:]))[0].ravel()
    frame = np.zeros((size_px[1], size_px[0], 3), np.uint8)
    fixed_point_centre = np.rint(16 * marker_px).astype(int).tolist()
    cv2.circle(frame, fixed_point_centre, width_px // 4, (200, 100, 50), cv2.FILLED, cv2.LINE_AA, shift=4)
    homography = Camera(*size_px, 0, 0, (0, 0, 0), lens=lens).compute_pixel_from_ground(0, 0, 5, (0, 0, 0))
    raster = orthorectify_frame(
        frame, compute_pixel_from_grid(homography, -2 - 3j, CELL_SIZE_M), 80, 120, lens, (0.5, 1, 2)
    )
    assert compute_centroid_ne_m(raster[..., 1], (-2, -3)) == pytest.approx((north_m, east_m), abs=0.015)
    assert raster.max(axis=(0, 1)).tolist() == [100, 100, 100]
