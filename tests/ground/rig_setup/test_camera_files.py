"""Calibration files of OpenCV and ROS."""

import cv2
import numpy as np
import pytest

from edge.common.errors import InputError
from ground.inspection import inspect_path
from ground.rig_setup.camera_files import CameraInfo, read_camera_info

MATRIX = (900, 0, 640, 0, 905, 360, 0, 0, 1)
DISTORTION = (-0.25, 0.0625, 0.5, -0.125, 0)
EXPECTED = CameraInfo((1280, 720), MATRIX, "plumb_bob", DISTORTION)
ROS_FILE = """image_width: 1280
image_height: 720
camera_matrix: {rows: 3, cols: 3, data: [900, 0, 640, 0, 905, 360, 0, 0, 1]}
distortion_coefficients: {rows: 1, cols: 5, data: [-0.25 0.0625 0.5 -0.125 0]}
"""


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_file_that_opencv_writes_is_read(tmp_path, suffix):
    path = tmp_path / f"camera{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.writeComment("flags: +fix_k3")
    storage.write("cameraResolution", np.array([[1280, 720]], np.int32))
    storage.write("cameraMatrix", np.reshape(MATRIX, (3, 3)).astype(float))
    storage.write("dist_coeffs", np.array([DISTORTION]).T)
    storage.release()
    assert read_camera_info(path) == EXPECTED
    assert inspect_path(path)["focal_px"] == (900, 905)


@pytest.mark.parametrize(
    "text",
    [
        ROS_FILE,
        "%YAML:1.0\n" + ROS_FILE.replace("{", "!!opencv-matrix {"),
        f"height: 720\nwidth: 1280\ndistortion_model: plumb_bob\nD: {list(DISTORTION)}\nK: {list(MATRIX)}\n---\n",
    ],
)
def test_yaml_variants_are_read(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    assert read_camera_info(tmp_path / "camera.yaml") == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.25 0.0625", "-0,25 0,0625", "decimal points"),
        ("-0.25 ", "", "4 numbers"),
        ("640, 0, 905, 360, 0, 0", "0, 0, 905, 0, 640, 360", "by rows"),
        ("image_width: 1280", "", "no image size"),
        ("image_width", "fisheye_model: 1\nimage_width", "'fisheye'"),
    ],
)
def test_ambiguous_or_unsupported_calibration_is_rejected(tmp_path, old, new, message):
    (tmp_path / "camera.yaml").write_text(ROS_FILE.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_camera_info(tmp_path / "camera.yaml")
