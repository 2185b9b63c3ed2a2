"""`calibrate camera`."""

import json

import cv2
import numpy as np
import pytest
import yaml

from calibration.geometry.lens import unproject_points
from edge.common.errors import InputError
from edge.config.rig import LensSettings
from edge.config.rig_file import load_rig, save_rig
from ground.rig_setup.camera import calibrate_from_chessboard
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from tests.support.calibration_video import write_video
from tests.support.cli import assert_cli_error, run_cli_ok

LENS = {"size_px": (640, 360), "focal_px": (400, 404), "centre_px": (331, 172), "distortion": (-0.3, 0.09, 0, 0, 0)}


def render_chessboard_views(count, max_tilt_rad):
    """Yield BGR images of a board with 9x6 inner corners in random poses, ray-traced through `LENS`."""
    rng = np.random.default_rng(1)
    squares = np.indices((7, 10)).sum(axis=0) % 2 * 200 + 25
    board = np.kron(np.pad(squares, 1, constant_values=225), np.ones((40, 40))).astype(np.uint8)
    frame_fractions = (np.dstack(np.meshgrid(np.arange(640), np.arange(360))) + 0.5) / (640, 360)
    rays = unproject_points(LensSettings(**LENS).lens, frame_fractions)
    for _ in range(count):
        rotation = cv2.Rodrigues(rng.uniform(-1, 1, 3) * (max_tilt_rad, max_tilt_rad, 0.3))[0]
        translation = rng.uniform((-400, -130, 650), (400, 130, 800)) - rotation @ (240, 180, 0)
        board_points = cv2.perspectiveTransform(rays, np.linalg.inv(np.column_stack([rotation[:, :2], translation])))
        view = cv2.remap(
            cv2.GaussianBlur(board, (0, 0), 1.2), board_points.astype(np.float32), None, 1, borderValue=120
        )
        yield cv2.cvtColor((view + rng.normal(0, 2, view.shape)).astype(np.uint8), cv2.COLOR_GRAY2BGR)


def test_simulated_lens_is_recovered_at_capture_resolution(rig_path, tmp_path):
    save_rig(rig_path, replace_rig_settings(DEMO_RIG, camera={"size_px": (1280, 720)}))
    video = write_video(render_chessboard_views(24, 0.6), tmp_path / "board.mp4")
    assert json.loads(run_cli_ok("calibrate", "camera", video, "--config", rig_path, "--json").stdout)["corners"] == [
        9,
        6,
    ]
    calibrated_rig = load_rig(rig_path)
    assert calibrated_rig.camera.lens.focal_px == pytest.approx((800, 808), rel=0.005)
    assert calibrated_rig.camera.lens.centre_px == pytest.approx((662.5, 344.5), abs=3)
    frame_fractions = np.random.default_rng(0).uniform(0.03, 0.97, (200, 2))
    rays, true_rays = (
        unproject_points(lens.lens, frame_fractions) for lens in (calibrated_rig.camera.lens, LensSettings(**LENS))
    )
    assert np.abs(rays - true_rays).max() < 0.015
    assert 0 < calibrated_rig.calibrated.focal_sd_px < 4


@pytest.mark.parametrize(
    ("count", "max_tilt_rad", "expected_message"),
    [(3, 0.5, "5 are needed"), (12, 0.0, "tilted in each direction"), (0, 0, "No chess")],
)
def test_insufficient_views_are_rejected(tmp_path, count, max_tilt_rad, expected_message):
    video = write_video(
        [np.zeros((360, 640, 3), np.uint8), *render_chessboard_views(count, max_tilt_rad)], tmp_path / "board.mp4"
    )
    with pytest.raises(InputError, match=expected_message):
        calibrate_from_chessboard([video], None, DEMO_RIG.camera)


def test_real_images_fit_at_least_as_well_as_opencv_default(shared_directory, rig_path):
    directory = shared_directory / "data/files/calibration/chessboard"
    views = [cv2.findChessboardCorners(cv2.imread(str(path), 0), (7, 5))[1] for path in directory.iterdir()]
    points = np.float32([(x, y, 0) for y in range(5) for x in range(7)])
    baseline_rms_px = cv2.calibrateCamera([points] * 14, views, (640, 480), None, None)[0]
    summary = json.loads(run_cli_ok("calibrate", "camera", directory, "--config", rig_path, "--json").stdout)
    assert (summary["views"], summary["corners"]) == (14, [7, 5])
    assert summary["rms_px"] <= baseline_rms_px
    fx, fy = load_rig(rig_path).camera.lens.focal_px
    assert fx == pytest.approx(fy, rel=0.005)  # the pixels are square; OpenCV's default fit is 3% off


def test_ros_camera_info_is_imported_unless_aspect_or_model_differs(rig_path, tmp_path):
    camera_info = {
        "image_width": 640,
        "image_height": 360,
        "camera_name": "front",
        "camera_matrix": {"rows": 3, "cols": 3, "data": [400, 0, 331, 0, 404, 172, 0, 0, 1]},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": list(LENS["distortion"])},
    }
    path = tmp_path / "camera_info.yaml"
    path.write_text(yaml.safe_dump(camera_info))
    run_cli_ok("calibrate", "camera", path, "--config", rig_path, "--dry-run")
    assert load_rig(rig_path) == DEMO_RIG
    run_cli_ok("calibrate", "camera", path, "--config", rig_path)
    assert load_rig(rig_path).camera.lens == LensSettings(**LENS)
    with pytest.raises(InputError, match="another shape"):
        load_rig(rig_path).camera.build_camera(640, 480)
    save_rig(rig_path, replace_rig_settings(DEMO_RIG, camera={"size_px": (640, 480)}))
    assert "another shape" in assert_cli_error("calibrate", "camera", path, "--config", rig_path)
    path.write_text(yaml.safe_dump({**camera_info, "distortion_model": "equidistant"}))
    assert "plumb_bob" in assert_cli_error("calibrate", "camera", path, "--config", rig_path)


@pytest.mark.parametrize("overrides", [{"distortion": (-3, 0, 0, 0)}, {"distortion": (0, 0)}, {"centre_px": (900, 0)}])
def test_invalid_lens_parameters_are_rejected(overrides):
    with pytest.raises(ValueError, match=r"fold the picture|4, 5 or 8"):
        LensSettings(**{**LENS, **overrides})
