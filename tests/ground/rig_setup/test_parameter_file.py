"""The boom starter, and the .param file that `rig` writes."""

import pytest
from pymavlink.mavparm import MAVParmDict

from edge.config.rig_file import load_rig, save_rig
from firmware_bridge.required_parameters import get_required_parameters
from tests.support.cli import assert_cli_error
from tests.support.core_harness import make_boom_rig
from tests.support.training import invoke_cli


def load_parameters(path):
    parameters = MAVParmDict()
    parameters.load(str(path), use_excludes=False)
    return dict(parameters)


@pytest.mark.parametrize("nozzle_count", [1, 2, 8])
def test_the_starter_and_its_parameters_match(tmp_path, nozzle_count):
    invoke_cli("rig", "--board", "raspberry-pi", "--nozzles", nozzle_count, "--out", tmp_path / "rig.yaml")
    rig = load_rig(tmp_path / "rig.yaml")
    assert (len(rig.nozzles), bool(rig.master)) == (nozzle_count, nozzle_count > 1)
    assert len(rig.placeholder_paths) == 2 + 4 * nozzle_count
    assert min(rig.valve.servo_channels) > 8  # the motors' outputs
    assert load_parameters(tmp_path / "rig.param") == get_required_parameters(rig.valve)


def test_an_existing_rig_gets_its_parameters(tmp_path):
    rig = make_boom_rig()
    save_rig(tmp_path / "rig.yaml", rig)
    invoke_cli("rig", "--config", tmp_path / "rig.yaml", "--out", tmp_path / "rig.param")
    assert load_parameters(tmp_path / "rig.param") == get_required_parameters(rig.valve, meter=2)


def test_an_existing_parameter_file_is_retained_and_no_rig_is_written(tmp_path):
    (tmp_path / "rig.param").write_text("MINE,1\n")
    assert "--overwrite" in assert_cli_error("rig", "--board", "jetson", "--out", tmp_path / "rig.yaml")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["MINE,1\n"]
    assert "1 to 8" in assert_cli_error("rig", "--board", "jetson", "--nozzles", 9)
