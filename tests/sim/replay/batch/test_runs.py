"""The setups and the fingerprint of a replay run."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from edge.common.errors import InputError
from sim.replay.batch.runs import ReplaySetup, plan_run, resolve_setups
from sim.replay.batch.worker import execute_run
from tests.support.flight_directories import create_and_discover_flights

INPUT_NAMES = "v.mp4", "v.SRT", "rig.yaml", "model", "truth.csv", "v.yaml"


def test_baseline_setup_depends_on_flight_type_and_options(tmp_path):
    video, record = create_and_discover_flights(tmp_path, "a.mp4", "a.tlog", "rig.yaml", "b.mcap").values()
    new_model, old_model, new_rig = map(Path, ("new", "old", "rig"))
    candidate = ReplaySetup(new_model, new_rig)
    baseline = ReplaySetup(old_model)
    empty = ReplaySetup()
    assert resolve_setups(video, ReplaySetup(new_model), empty) == (ReplaySetup(new_model, video.rig_path), None)
    assert resolve_setups(video, candidate, empty) == (candidate, ReplaySetup(new_model, video.rig_path))
    assert resolve_setups(video, candidate, baseline) == (candidate, ReplaySetup(old_model, video.rig_path))
    video_without_rig = replace(video, rig_path=None)
    assert resolve_setups(video_without_rig, candidate, baseline) == (candidate, ReplaySetup(old_model, new_rig))
    assert resolve_setups(record, candidate, empty) == (candidate, empty)
    assert resolve_setups(record, candidate, baseline) == (candidate, baseline)


@pytest.mark.parametrize("changed_name", INPUT_NAMES)
def test_change_to_any_input_changes_run_directory(tmp_path, changed_name):
    def plan_video_run(*file_specs):
        flight = create_and_discover_flights(tmp_path, *file_specs)["v.mp4"]
        return plan_run(flight, ReplaySetup(tmp_path / "model", flight.rig_path), tmp_path)

    original_run = plan_video_run(*(f"{name}=height_m: 1" for name in INPUT_NAMES))
    assert plan_video_run().directory == original_run.directory
    (tmp_path / changed_name).write_text("height_m: 2")
    os.utime(tmp_path / changed_name, (1, 1))
    assert plan_video_run().directory != original_run.directory
    if changed_name != "v.yaml":  # the run holds a copy of the notes
        with pytest.raises(InputError, match="have changed"):
            execute_run(original_run)
