"""`calibrate mount`: the camera's angles and latency, from a video or a flight record."""

import json
from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import yaml

from edge.common.video import open_video
from edge.config.rig_file import load_rig, save_rig
from edge.core.step import Core, PerceptionSpec
from edge.perception.pipeline import Perception, load_perception
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep, RecordedFrame, RecordHeader
from edge.recording.writer import RecordWriter
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import TlogReader
from ground.footage.loader import FootageSources
from ground.footage.time_sync import synchronize_video
from ground.reports.record_analysis import RecordAnalysis
from ground.reports.thumbnails import encode_jpeg
from ground.rig_setup.mount import calibrate_mount_from_record, calibrate_mount_from_video
from ground.rig_setup.mount_check import check_mount_from_record
from sim.demo import DEMO_RIG, TEST_FARM_SEED, build_replay_options, make_farm_site
from sim.replay.video_replay import replay_video
from sim.sitl.harness import replace_rig_settings
from sim.world.flight_renderer import Route, generate_lane_waypoints, render_flight
from sim.world.scoring import compute_open_intervals_s, compute_spray_score
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.tracked_flight import FRAME_PERIOD_S, MOUNT_ANGLES_DEG


@pytest.mark.parametrize(("name", "rig_latency_s", "timestamp_delay_s"), [("orchard", 0.1, 0), ("peach", 0, 0.1)])
@pytest.mark.slow
def test_tilt_and_latency_errors_are_recovered_on_shared_flights(
    shared_directory, tmp_path, name, rig_latency_s, timestamp_delay_s
):
    directory = shared_directory / "flights" / name
    path = tmp_path / "rig.yaml"
    rig = load_rig(directory / "rig.yaml")
    metadata = yaml.safe_load((directory / "flight.yaml").read_text())
    save_rig(path, replace_rig_settings(rig, camera={"tilt_deg": rig.camera.tilt_deg + 5, "latency_s": rig_latency_s}))
    options = "--log", directory / "flight.tlog", "--first-frame-at", metadata["first_frame_boot_s"] + timestamp_delay_s
    summary = json.loads(
        run_cli_ok("calibrate", "mount", directory / "video.mp4", *options, "--config", path, "--json").stdout
    )
    calibrated_rig = load_rig(path)
    assert calibrated_rig.camera.tilt_deg == pytest.approx(rig.camera.tilt_deg, abs=0.25)
    assert (calibrated_rig.camera.latency_s, summary["offset_s"]) == pytest.approx(
        (timestamp_delay_s, timestamp_delay_s), abs=0.01
    )
    assert summary["first_frame_boot_s"] == pytest.approx(metadata["first_frame_boot_s"], abs=0.01)
    assert 0 < calibrated_rig.calibrated.tilt_sd_deg < 0.25
    assert cv2.imread(summary["picture"]).std() > 5


@pytest.mark.parametrize("timestamp_delay_s", [None, -0.1])
def test_angles_are_fitted_and_unobservable_latency_is_unchanged(tracked_flight, timestamp_delay_s):
    first_frame_boot_s = None if timestamp_delay_s is None else tracked_flight.start_s + timestamp_delay_s
    result = calibrate_mount_from_video(
        FootageSources([tracked_flight.flight.video_path], tracked_flight.flight.log_path, first_frame_boot_s), DEMO_RIG
    )
    assert {name: value for (_, name), value in result.settings.items()} == pytest.approx(MOUNT_ANGLES_DEG, abs=0.3)
    assert ("--first-frame-at is wrong" in "".join(result.warnings)) == bool(timestamp_delay_s)


def test_wrong_start_time_is_rejected_without_changing_rig(tracked_flight, tmp_path):
    flight = tracked_flight.flight
    path = tmp_path / "rig.yaml"
    save_rig(path, DEMO_RIG)
    options = "--log", flight.log_path, "--config", path, "--first-frame-at", tracked_flight.start_s + 7
    assert "No mount and time offset" in assert_cli_error("calibrate", "mount", flight.video_path, *options)
    assert (load_rig(path), len(list(tmp_path.iterdir()))) == (DEMO_RIG, 1)


def replay_and_record(job, rig, size_px, transform_frame=lambda frame: frame):
    """Replay `job`, and return the flight record that `fly` would write. `transform_frame` alters the stored frames."""
    job.output_directory.mkdir()
    writer = RecordWriter(
        job.output_directory,
        RecordHeader(rig.to_record_dict(), PerceptionSpec("field", 20, 4, False, size_px), {}, False),
    )
    step = Core.step
    classify = Perception.classify_frame

    def step_and_record(core, now_s, events):
        decision = step(core, now_s, events)
        writer.add_entry(ControlStep(now_s, tuple(events), decision, True, now_s, 1, 0))
        return decision

    def classify_and_record(perception, frame, request):
        writer.add_entry(RecordedFrame(request.frame.index, encode_jpeg(transform_frame(frame))))
        return classify(perception, frame, request)

    with patch.object(Core, "step", step_and_record), patch.object(Perception, "classify_frame", classify_and_record):
        replay_video(replace(job, grader_path=None))
    writer.close(True)
    return FlightRecord(writer.path)


def test_lens_and_colour_gains_apply_to_sync_replay_and_record_replay(spray_model_paths, tmp_path):
    lens = {"size_px": (640, 360), "focal_px": (400, 404), "centre_px": (331, 172), "distortion": (-0.3, 0.09, 0, 0)}
    rig = replace_rig_settings(DEMO_RIG, camera={"lens": lens, "hfov_deg": 91, "colour_gains": (0.85, 1, 1.2)})
    site = make_farm_site(TEST_FARM_SEED)
    flight = render_flight(
        site, rig, Route(generate_lane_waypoints(site.size_m, 4)[:2]), tmp_path / "flight", (480, 270)
    )
    estimated_start_s = synchronize_video(
        open_video(flight.video_path), open_log(flight.log_path).build_trajectory(), rig.camera
    ).first_frame_boot_s
    assert estimated_start_s == pytest.approx(flight.first_frame_boot_s, abs=FRAME_PERIOD_S)

    def compute_spray_error(output_directory):
        truth = np.loadtxt(flight.truth_path, delimiter=",", skiprows=1)
        metrics = compute_spray_score(
            truth,
            compute_open_intervals_s(TlogReader(output_directory / "commands.tlog"), DEMO_RIG.nozzle),
            DEMO_RIG.nozzle,
        )
        return 1 - metrics.crop_covered + metrics.non_crop_sprayed

    job = replace(build_replay_options(flight, spray_model_paths["field"], tmp_path / "with"), grader_path=None)
    record = replay_and_record(job, rig, (480, 270), lambda frame: cv2.resize(frame, (384, 216)))
    assert compute_spray_error(job.output_directory) < 0.04
    review = RecordAnalysis(
        record, replay_decisions=True, perception=load_perception(spray_model_paths["field"], None, "litert")
    )
    review.process_record()
    assert sum(span["to_s"] - span["from_s"] for span in review.differences) < 0.25
    for setting in ("lens", "colour_gains"):
        save_rig(flight.rig_path, replace_rig_settings(rig, camera={setting: None}))
        replay_video(replace(job, output_directory=tmp_path / setting))
    assert compute_spray_error(tmp_path / "lens") > 0.06
    # The model tolerates a colour cast, so omitting the gains changes the commands without spoiling them.
    assert len({(tmp_path / name / "commands.tlog").read_bytes() for name in ("with", "colour_gains")}) == 2


def test_record_yields_latency_and_reversed_camera_angles(tracked_flight, spray_model_paths, tmp_path):
    """The frames are rotated by 180 degrees, and are 120 ms late after the rig's 30 ms is subtracted."""
    delayed_flight = replace(tracked_flight.flight, first_frame_boot_s=tracked_flight.start_s + 0.12)
    job = build_replay_options(delayed_flight, spray_model_paths["field"], tmp_path / "out")
    recorded_rig = replace_rig_settings(DEMO_RIG, camera={"backend": "rtsp"})
    record = replay_and_record(job, recorded_rig, (320, 180), lambda frame: frame[::-1, ::-1])
    settings = {
        name: value for (_, name), value in calibrate_mount_from_record(record, DEMO_RIG.camera).settings.items()
    }
    assert settings.pop("latency_s") == pytest.approx(0.15, abs=0.02)
    assert settings == pytest.approx({"tilt_deg": -15, "roll_deg": -3, "yaw_deg": 176}, abs=0.5)
    assert "turned 176 degrees" in next(check_mount_from_record(DEMO_RIG, record)).detail
