"""The `sitl` command on both autopilots. The ArduCopter cases need ARDUPILOT_SITL to name an arducopter binary."""

import json
import os

import numpy as np
import pytest

from edge.common.errors import InputError
from edge.common.video import create_video_writer
from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from firmware_bridge.framing import mavlink
from sim.demo import DEMO_RIG
from sim.sitl.fault_cases import run_takeoff_trial
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.server import AutopilotServer
from sim.world.autopilot import streams
from sim.world.autopilot.autopilot import Autopilot
from sim.world.flight_renderer import Route
from tests.support.cli import assert_cli_error, run_cli, run_cli_ok
from tests.support.images import make_banded_image

pytestmark = pytest.mark.realtime


@pytest.fixture(params=["built-in", "ArduCopter"])
def run_sitl(request, tmp_path):
    """A function that runs the command, requires exit status 0, and returns whether each trial passed."""
    binary = os.environ.get("ARDUPILOT_SITL", "") if request.param == "ArduCopter" else ""
    if request.param == "ArduCopter" and not binary:
        pytest.skip("ARDUPILOT_SITL does not name an arducopter binary")

    def run_command(*options):
        arguments = "sitl", "--lanes", 1, "--json", "--out", tmp_path / "out", *options
        process = run_cli(*arguments, env={"ARDUPILOT_SITL": binary})
        assert process.returncode == 0, process.stdout + process.stderr
        assert request.param in process.stderr
        return {result["trial"]: result["passed"] for result in json.loads(process.stdout)}

    return run_command


def test_every_trial_passes(run_sitl, spray_model_paths):
    results = run_sitl("--model", spray_model_paths["field"])
    assert list(results.values()) == [True] * 13
    assert {"lanes, balanced accuracy of 0.95", "SIGSTOP to control", "ground station link failsafe"} <= set(results)


def test_a_four_nozzle_boom_passes_its_accuracy_trial(run_sitl, spray_model_paths, tmp_path):
    nozzle = DEMO_RIG.nozzle.model_dump()
    nozzles = [{**nozzle, "servo": 5 + index, "offset_m": (-0.2, index - 1.5, 0.3)} for index in range(4)]
    rig = Rig.model_validate({**DEMO_RIG.model_dump(), "nozzles": nozzles, "master": {"servo": 11}})
    save_rig(tmp_path / "boom.yaml", replace_rig_settings(rig, camera={"size_px": (640, 360)}))
    results = run_sitl("--model", spray_model_paths["field"], "--config", tmp_path / "boom.yaml", "--repeats", 0)
    assert results["lanes, balanced accuracy of 0.95"]


@pytest.mark.parametrize(
    ("version", "expected_parameters"),
    [("4.7", {"WP_SPD": 3.3, "RNGFND1_MAX": 40}), ("4.6", {"WPNAV_SPEED": 330, "RNGFND1_MAX_CM": 4000})],
)
def test_the_harness_sets_the_parameter_names_of_each_version(crop_site, tmp_path, version, expected_parameters):
    with (
        AutopilotServer(Autopilot(version=version)) as server,
        SitlHarness(DEMO_RIG, crop_site, server.station.address, server.companion.address, tmp_path) as harness,
    ):
        harness.prepare_route(Route((1j,), speed_m_s=3.3))
    assert {name: server.autopilot.parameters[name] for name in expected_parameters} == pytest.approx(
        expected_parameters
    )


def test_a_binary_without_can_is_diagnosed(crop_site, tmp_path, monkeypatch):
    monkeypatch.setattr("sim.sitl.harness.LIFTOFF_TIMEOUT_S", 1)
    with (
        AutopilotServer(Autopilot(has_can=False)) as server,
        SitlHarness(DEMO_RIG, crop_site, server.station.address, server.companion.address, tmp_path) as harness,
    ):
        harness.prepare_route(Route((1j,)))
        with pytest.raises(InputError, match="built with CAN"):
            run_takeoff_trial(harness)


def test_a_generated_mission_is_flown_and_sprayed(run_sitl, spray_model_paths):
    assert list(run_sitl("--whole-job", "--model", spray_model_paths["field"]).values()) == [True] * 8


@pytest.mark.slow
def test_the_paper_profile_toggles_a_relay_from_a_video(run_sitl, tmp_path):
    rng = np.random.default_rng(0)
    for name, orientation_by_second in (("spray", [0] * 12), ("non-spray", [1] * 12), ("flight", [0] * 4 + [1] * 4)):
        writer = create_video_writer(tmp_path / f"{name}.mp4", 30, (128, 128))
        for orientation in np.repeat(orientation_by_second, 30):
            writer.write(make_banded_image(rng, orientation))
        writer.release()
    run_cli_ok("learn", tmp_path, "--profile", "paper", "--out", tmp_path / "m")
    results = run_sitl(
        "--model", tmp_path / "m", "--video", tmp_path / "flight.mp4", "--driver", "relay", "--repeats", 0
    )
    assert results["the picture toggles the valve"]


@pytest.mark.parametrize("missing_feature", ["parameters", "true state"])
def test_vehicle_not_verified_as_simulator_is_not_changed(spray_model_paths, tmp_path, monkeypatch, missing_feature):
    with AutopilotServer() as server:
        if missing_feature == "parameters":
            monkeypatch.setattr(server.autopilot._services, "handle_request", lambda _: None)
        else:
            monkeypatch.delitem(streams.STREAMS, "SIM_STATE")
        addresses = "--connect", server.station.address, "--companion", server.companion.address
        process = run_cli("sitl", *addresses, "--model", spray_model_paths["field"], "--out", tmp_path / "out")
    assert process.returncode == 2
    assert "was not changed" in process.stderr
    requests = {getattr(message, "command", message.get_type()) for _, message in server.station.received_messages}
    assert requests <= {"PARAM_REQUEST_READ", mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}
    assert not server.companion.received_messages


def test_missing_binary_is_rejected(tmp_path):
    assert "not a program" in assert_cli_error(
        "sitl", "--ardupilot", tmp_path / "arducopter", "--out", tmp_path / "out"
    )
