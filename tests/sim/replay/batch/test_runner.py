"""Batch replay of videos and flight records, in process, through the command, and on a Dask cluster."""

import csv
import json
import os
import shutil
from dataclasses import replace
from itertools import islice

import cv2
import pytest
from distributed import LocalCluster

from edge.common.errors import InputError
from edge.common.video import Video, create_video_writer
from edge.config.rig_file import save_rig
from edge.core.step import Core
from edge.perception.pipeline import Perception, load_perception
from edge.recording.schema import ControlStep, RecordedFrame, RecordHeader
from edge.recording.writer import RecordWriter
from sim.demo import DEMO_RIG
from sim.replay.batch import cluster
from sim.replay.batch.diff import compare_results, read_run_result
from sim.replay.batch.discovery import find_flights
from sim.replay.batch.runner import BatchOptions, run_batch
from sim.replay.batch.runs import ReplaySetup, plan_run
from sim.replay.batch.worker import execute_run
from sim.replay.video_replay import ReplayOptions, replay_video
from sim.sitl.harness import replace_rig_settings
from tests.support.cli import assert_cli_error, run_cli
from tests.support.paths import STORED

WIDE_SWATH_RIG = replace_rig_settings(DEMO_RIG, nozzle={"swath_m": 2})
# Simulates a decoder crash: a process that opens a file in crash/ kills itself.
CRASHING_SITECUSTOMIZE = """
import os, sys

def kill_on_open(event, arguments):
    if event == "open" and "crash/" in str(arguments[0]):
        os.kill(os.getpid(), 9)

sys.addaudithook(kill_on_open)
"""


@pytest.fixture(scope="module")
def short_flight(rendered_flight, tmp_path_factory):
    """The first six seconds of `flight`."""
    directory = shutil.copytree(rendered_flight.directory, tmp_path_factory.mktemp("short") / "flight")
    video = Video(rendered_flight.video_path)
    writer = create_video_writer(directory / rendered_flight.video_path.name, video.fps, video.size_px)
    for _ in islice(video.iter_frame_times_s(), 180):
        writer.write(video.retrieve_frame())
    writer.release()
    return replace(rendered_flight, directory=directory)


@pytest.fixture(scope="module")
def record_path(short_flight, spray_model_paths, tmp_path_factory):
    """The flight record that `fly` would have written for `short_flight`."""
    directory = tmp_path_factory.mktemp("record")
    perception = load_perception(spray_model_paths["field"], None, "litert")
    header = RecordHeader(DEMO_RIG.to_record_dict(), perception.build_spec((480, 270)), perception.provenance, False)
    writer = RecordWriter(directory, header)
    original_step = Core.step
    original_classify = Perception.classify_frame

    def record_step(core, now_s, events):
        decision = original_step(core, now_s, events)
        writer.add_entry(ControlStep(now_s, tuple(events), decision, True, now_s, 1, 0))
        return decision

    def record_frame(instance, frame, request):
        writer.add_entry(RecordedFrame(request.frame.index, cv2.imencode(".jpg", frame)[1].tobytes()))
        return original_classify(instance, frame, request)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Core, "step", record_step)
        patch.setattr(Perception, "classify_frame", record_frame)
        log_and_rig = short_flight.log_path, short_flight.first_frame_boot_s, short_flight.rig_path
        replay_video(
            ReplayOptions(short_flight.video_path, spray_model_paths["field"], directory / "out", *log_and_rig)
        )
    writer.close(is_complete=True)
    return writer.path


@pytest.fixture
def executed_flight_names(monkeypatch):
    """Runs are executed in this process, and their flights are appended to the returned list."""
    flight_names = []

    def execute_in_process(runs, *_):
        for run in runs:
            flight_names.append(run.flight.name)
            execute_run(run)
            yield run, None

    monkeypatch.setattr(cluster, "execute_runs", execute_in_process)
    return flight_names


def test_record_is_replayed_with_new_rig(record_path, spray_model_paths, tmp_path):
    (flight,) = find_flights(record_path.parent)

    def replay_with_changes(model_path=None, **rig_changes):
        save_rig(tmp_path / "rig.yaml", replace_rig_settings(DEMO_RIG, **rig_changes))
        run = plan_run(flight, ReplaySetup(model_path, tmp_path / "rig.yaml" if rig_changes else None), tmp_path)
        execute_run(run)
        return read_run_result(run.directory, tmp_path)

    def compute_changed_area_m2(**rig_changes):
        changes, _ = compare_results("", as_flown, replay_with_changes(spray_model_paths["field"], **rig_changes))
        return changes["gained_m2"] + changes["lost_m2"]

    as_flown = replay_with_changes()
    assert as_flown.metrics["sprayed_m2"] > 5
    assert compute_changed_area_m2() < 0.3
    assert compute_changed_area_m2(camera={"tilt_deg": 25}) > 1
    assert compute_changed_area_m2(camera={"latency_s": 0.15}) > 1

    speed_limited = replay_with_changes(spray={"speed_m_s": (0.5, 1)})
    changes, _ = compare_results("", as_flown, speed_limited)
    assert changes["lost_m2"] == pytest.approx(as_flown.metrics["sprayed_m2"], abs=0.5)
    # The recorded valve feedback is open where this replay commands it closed. That must not count as a stuck valve.
    summary = json.loads((tmp_path / speed_limited.metrics["results"] / "summary.json").read_text())
    assert "valve did not close" not in summary["seconds_by_reason"]
    with pytest.raises(InputError, match="--model"):
        replay_with_changes(camera={"tilt_deg": 25})


def test_rerun_executes_only_changed_or_corrupt_runs(short_flight, spray_model_paths, tmp_path, executed_flight_names):
    for name in ("a", "b"):
        shutil.copytree(short_flight.directory, tmp_path / "flights" / name)
    options = BatchOptions(tmp_path / "flights", tmp_path / "first", ReplaySetup(spray_model_paths["field"]))
    original_rows = run_batch(options)["flights"]
    assert run_batch(options)["flights"] == original_rows
    assert executed_flight_names == ["a/video.mp4", "b/video.mp4"]
    assert original_rows[0]["after"]["balanced_accuracy"] > 0.85

    (options.output_directory / original_rows[0]["after"]["results"] / "summary.json").write_text("{")
    (options.output_directory / "season.csv").write_text("edited")
    assert run_batch(options)["flights"] == original_rows
    assert executed_flight_names[2:] == ["a/video.mp4"]
    assert (options.output_directory / "season.csv.backup-1").read_text() == "edited"

    save_rig(options.flights_directory / "b/rig.yaml", WIDE_SWATH_RIG)
    comparison = replace(options, output_directory=tmp_path / "second", earlier_output_path=options.output_directory)
    unchanged_row, widened_row = run_batch(comparison)["flights"]
    assert (unchanged_row["against"], unchanged_row["gained_m2"], unchanged_row["lost_m2"]) == ("earlier season", 0, 0)
    assert widened_row["gained_m2"] == pytest.approx(widened_row["before"]["sprayed_m2"], rel=0.25)


@pytest.mark.slow
def test_failed_flights_do_not_affect_comparison_of_others(short_flight, record_path, spray_model_paths, tmp_path):
    root = tmp_path / "flights"
    output_directory = tmp_path / "out"
    shutil.copytree(short_flight.directory, root / "=Müller")
    shutil.copy(record_path, root)
    for name in ("crash", "empty"):
        (root / name).mkdir()
        (root / name / "flight-0001.mcap").touch()
    save_rig(tmp_path / "wide.yaml", WIDE_SWATH_RIG)
    (tmp_path / "sitecustomize.py").write_text(CRASHING_SITECUSTOMIZE)
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    options = (
        "--model",
        spray_model_paths["field"],
        "--config",
        tmp_path / "wide.yaml",
        "--out",
        output_directory,
        "--workers",
        2,
    )
    process = run_cli("season", root, *options, env={"PYTHONPATH": python_path})

    assert process.returncode == 1, process.stderr
    assert process.stdout.split().count("failed") == 2
    assert "Flights failed: 2." in process.stdout
    assert "crash/flight-0001.mcap: The replay process died" in process.stderr
    assert "empty or is not a Sprayline flight record" in process.stderr
    summary = json.loads((output_directory / "season.json").read_text())
    video_row, _, _, record_row = summary["flights"]
    assert (video_row["against"], record_row["against"], summary["total"]["flights"]) == ("own rig", "as flown", 2)
    for row in (video_row, record_row):
        before_m2 = row["before"]["sprayed_m2"]
        after_m2 = row["after"]["sprayed_m2"]
        assert after_m2 == pytest.approx(2 * before_m2, rel=0.15)
        assert after_m2 - before_m2 == pytest.approx(row["gained_m2"] - row["lost_m2"], abs=0.21)
        assert f"{before_m2} -> {after_m2}" in process.stdout
        replay_summary = json.loads((output_directory / row["after"]["results"] / "summary.json").read_text())
        assert after_m2 == pytest.approx(replay_summary["sprayed_m2"], rel=0.03)
    csv_row = next(csv.DictReader((output_directory / "season.csv").read_text("utf-8").splitlines()))
    assert (csv_row["flight"], float(csv_row["gained_m2"])) == ("'=Müller/video.mp4", video_row["gained_m2"])
    features = json.loads((output_directory / "changes.geojson").read_text())["features"]
    patches = [feature["properties"] for feature in features]
    mapped_m2 = sum(patch["area_m2"] for patch in patches if patch["change"] == "gained")
    assert mapped_m2 == pytest.approx(summary["total"]["gained_m2"], abs=0.5)


def test_external_cluster_executes_runs_and_enforces_timeout(tmp_path):
    root = tmp_path / "flights"
    root.mkdir()
    shutil.copy(STORED / "record-v1.mcap", root)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as external_cluster:
        candidate = ReplaySetup(STORED / "field-v1.model")
        options = BatchOptions(root, tmp_path / "out", candidate, scheduler_address=external_cluster.scheduler_address)
        (timed_out_row,) = run_batch(replace(options, timeout_s=0.01))["flights"]
        (row,) = run_batch(options)["flights"]
    assert "raise --timeout" in timed_out_row["error"]
    # A version 1 record does not locate its sprayed ground.
    assert (row["error"], row["against"], row["gained_m2"]) == (None, "as flown", None)
    assert row["before"]["sprayed_m2"] > 0


def test_invalid_options_are_rejected_before_any_run(short_flight, spray_model_paths, tmp_path):
    options = BatchOptions(short_flight.directory, tmp_path, ReplaySetup(spray_model_paths["field"]))
    changes_by_message = {
        "Pass --model, --config or both": {"candidate": ReplaySetup()},
        "contains no flight": {"flights_directory": tmp_path},
        "Rig .* is not a file": {"baseline": ReplaySetup(rig_path=tmp_path / "missing.yaml")},
        "not a season's table": {"earlier_output_path": short_flight.directory},
        "Choose another --out": {"earlier_output_path": tmp_path},
        "No Dask scheduler": {"scheduler_address": "nonsense://127.0.0.1:1", "output_directory": tmp_path / "out"},
    }
    for expected_message, changes in changes_by_message.items():
        with pytest.raises(InputError, match=expected_message):
            run_batch(replace(options, **changes))
    (tmp_path / "season.csv").write_text("user data")
    assert "already exists" in assert_cli_error(
        "season", short_flight.directory, "--model", spray_model_paths["field"], "--out", tmp_path
    )
