"""A job that sprays everywhere is replayed from a log, with no video, model or camera."""

import json

import pytest
import shapely

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.config.rig_file import load_rig, save_rig
from edge.job.directory import save_job
from edge.job.validation import validate_rig_for_flight
from firmware_bridge.logs import open_log
from sim.replay.blanket_replay import BlanketReplayOptions, replay_blanket_job
from tests.support.core_harness import make_job, make_rig
from tests.support.training import invoke_cli


@pytest.fixture
def rig_path(tmp_path):
    settings = make_rig(drift="none", position_error_m=0.3).model_dump(exclude={"camera"})
    save_rig(tmp_path / "rig.yaml", Rig.model_validate(settings))
    return tmp_path / "rig.yaml"


def test_the_whole_lane_is_sprayed(rendered_flight, rig_path, tmp_path):
    origin_deg = tuple(open_log(rendered_flight.log_path).segments[0].position.values[0])
    job = make_job(shapely.box(-200, -200, 200, 200), origin_deg=origin_deg, spray="everywhere", dose=None)
    save_job(tmp_path / "job", job)
    invoke_cli("replay", rendered_flight.log_path, "--config", rig_path, "--job", tmp_path / "job", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["model"], summary["frames"], "camera" in summary["rig"]) == (None, 0, False)
    assert summary["sprayed_m"] > 0.8 * summary["flown_m"] > 10
    assert "nothing watched for people" in summary["warnings"][0]


def test_a_job_that_sprays_crop_is_rejected(rig_path, tmp_path):
    save_job(tmp_path / "job", make_job(dose=None))
    with pytest.raises(InputError, match="--model"):
        replay_blanket_job(BlanketReplayOptions(tmp_path / "flight.tlog", rig_path, tmp_path / "job", tmp_path / "out"))


def test_a_rig_without_a_camera_is_rejected_wherever_frames_are_used(rig_path):
    rig = load_rig(rig_path)
    validate_rig_for_flight(rig, uses_camera=False)
    with pytest.raises(InputError, match="camera is missing"):
        validate_rig_for_flight(rig)
    with pytest.raises(InputError, match="camera is missing"):
        rig.camera.build_camera(960, 540)
