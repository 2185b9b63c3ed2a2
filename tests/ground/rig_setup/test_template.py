"""The starter rigs and the `rig` command."""

import re

import pytest

from edge.config.rig_file import load_rig
from ground.rig_setup.template import BOARDS, build_starter_rig
from tests.support.cli import assert_cli_error, run_cli_ok

BACKENDS = {"usb": "v4l2", "rtsp": "rtsp", "raspberry-pi": "picamera2", "jetson": "gstreamer"}


@pytest.mark.parametrize(("board", "camera"), [(board, camera) for board in BOARDS for camera in BOARDS[board]])
def test_each_starter_loads_with_boundary_and_drift_unset(tmp_path, board, camera):
    (tmp_path / "rig.yaml").write_text(build_starter_rig(board, camera))
    rig = load_rig(tmp_path / "rig.yaml")
    assert rig.camera.backend == BACKENDS.get(camera, BACKENDS[board])
    assert (rig.camera.hfov_deg == 62.2) == (camera == "module-2")
    assert (rig.spray.boundary, rig.spray.drift) == (None, None)


def test_commented_out_settings_are_valid(tmp_path):
    text = re.sub(r"(?m)^( *)# (?= *(?!drift)[a-z_]+:)", r"\1", build_starter_rig("jetson", None))
    for name, value in {"mass_kg": 12, "rotor_count": 4, "rotor_diameter_m": 0.7}.items():
        text = text.replace(f"{name}:", f"{name}: {value}")
    (tmp_path / "rig.yaml").write_text(text.replace("flow_l_min: 1.2", "flow_l_min: [[1200, 1], [1900, 2]]"))
    rig = load_rig(tmp_path / "rig.yaml")
    assert all([rig.droplets, rig.downwash_m_s, rig.pump, rig.tank, rig.master, rig.spray.boundary])


def test_rig_command_requires_overwrite_for_an_existing_file(tmp_path):
    arguments = "rig", "--board", "Raspberry-Pi", "--camera", "module-3-wide", "--out", tmp_path / "rig.yaml"
    run_cli_ok(*arguments)
    assert load_rig(tmp_path / "rig.yaml").camera.hfov_deg == 102
    assert "--overwrite" in assert_cli_error(*arguments)
    assert "module-2, usb, rtsp" in assert_cli_error("rig", "--board", "jetson", "--camera", "module-3")
