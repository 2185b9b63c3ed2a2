"""The main job, `learn` then `replay`, on the shared flights, scored by the independent scorer that comes with them.

`orchard` and `peach` are rendered flights over real orthomosaics. `fig` is a real flight.
"""

import json
import subprocess
import sys

import pytest
import yaml

from sim.world.flight_renderer import FlightFiles
from tests.support.cli import build_replay_arguments, run_cli_ok


def read_flight_metadata(flight_directory):
    return yaml.safe_load((flight_directory / "flight.yaml").read_text())


def learn_from_scout(flight_directory, model_path):
    gsd_m = read_flight_metadata(flight_directory)["scout_gsd_m"]
    run_cli_ok("learn", flight_directory / "scout", "--gsd", gsd_m, "--out", model_path)


def score_replay(shared, flight_directory, output_directory):
    command = [sys.executable, shared / "tools/score_flight.py", flight_directory, output_directory / "commands.tlog"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize(
    ("name", "min_accuracy", "max_off_target_fraction", "max_edge_error_m"),
    [("orchard", 0.97, 0.04, 0.1), ("peach", 0.92, 0.05, 0.25)],
)
def test_rendered_flight_meets_accuracy_limits(
    shared_directory, tmp_path, name, min_accuracy, max_off_target_fraction, max_edge_error_m
):
    directory = shared_directory / "flights" / name
    model_path = tmp_path / "model"
    flight = FlightFiles(directory, read_flight_metadata(directory)["first_frame_boot_s"])
    learn_from_scout(directory, model_path)
    run_cli_ok(*build_replay_arguments(flight, model_path, tmp_path))
    scores = score_replay(shared_directory, directory, tmp_path)
    assert scores["balanced_accuracy"] >= min_accuracy
    assert scores["non_crop_sprayed"] <= max_off_target_fraction
    assert scores["edge_error_median_m"] <= max_edge_error_m
    assert scores["openings"] <= 1.35 * scores["crop_stretches"]
    if name == "orchard":  # it also has a DataFlash log, with which the time offset is estimated
        arguments = build_replay_arguments(
            flight, model_path, tmp_path, log=directory / "flight.BIN", first_frame_at=None
        )
        run_cli_ok(*arguments, "--overwrite")
        dataflash_scores = score_replay(shared_directory, directory, tmp_path)
        assert dataflash_scores["balanced_accuracy"] == pytest.approx(scores["balanced_accuracy"], abs=0.01)


def test_real_flight_sprays_fig_orchard_and_little_else(shared_directory, tmp_path):
    """The truth labels the gaps between crowns as crop, so spraying only the crowns covers about 0.6 of it."""
    directory = shared_directory / "flights/fig"
    model_path = tmp_path / "model"
    learn_from_scout(directory, model_path)
    run_cli_ok(
        "replay", directory / "photos", "--model", model_path, "--config", directory / "rig.yaml", "--out", tmp_path
    )
    scores = score_replay(shared_directory, directory, tmp_path)
    print(scores)
    assert 0.55 <= scores["crop_covered"] <= 0.7
    assert scores["non_crop_sprayed"] <= 0.025
