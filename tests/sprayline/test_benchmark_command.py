"""The `benchmark` commands, at their smallest sizes."""

import json

import pytest

from sim.assets import SHIPPED_GRADER
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.paths import STORED


def test_grader_benchmark_times_each_model():
    model_paths = [SHIPPED_GRADER, STORED / "grader-v1.model"]
    medians_ms = json.loads(run_cli_ok("benchmark", "grader", *model_paths, "--rounds", 1).stdout)
    assert all(medians_ms[f"{path}: litert"] > 0 for path in model_paths)


def test_startup_ratio_is_help_over_baseline():
    result = json.loads(run_cli_ok("benchmark", "startup", "--rounds", 1).stdout)
    assert result["ratio"]["cpu_s"] == pytest.approx(result["cpu_s"]["help"] / result["cpu_s"]["numpy_cv2"], abs=0.01)


def test_log_loaders_read_the_same_positions():
    lines = run_cli_ok("benchmark", "logs", "--seconds", 20, "--rounds", 1).stdout.splitlines()
    results = [json.loads(line) for line in lines]
    assert [result["log"] for result in results] == ["flight.tlog", "flight.BIN"]
    for result in results:
        (position_count,) = set(result["positions"].values())
        assert position_count > 100


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["loop", "--peer", "json:missing"], "MODULE:FUNCTION"),
        (["loop", "--width", 100], "854, 960"),
        (["loop", "--flight", STORED], "has no flight.yaml"),
        (["segmenter-memory", SHIPPED_GRADER, 256], str(SHIPPED_GRADER)),
    ],
)
def test_benchmark_rejects_invalid_input(arguments, expected_text):
    assert expected_text in assert_cli_error("benchmark", *arguments)


@pytest.mark.realtime
@pytest.mark.slow
def test_big_field_live_run_sprays():
    options = ["--hectares", 4, "--vertices", 40, "--hours", 0.01, "--rounds", 1, "--live", 3, "--size", "384x216"]
    output = run_cli_ok("benchmark", "big-field", *options).stdout
    assert "4 ha, 40 vertices, 8 nozzles: median" in output
    seconds_by_reason = json.loads(output.rpartition("Seconds by reason: ")[2])
    assert seconds_by_reason["crop"] > 2


@pytest.mark.slow
def test_fast_flight_meets_the_accuracy_and_visibility_limits():
    result = json.loads(run_cli_ok("benchmark", "fast-flight").stdout)
    assert result["balanced_accuracy"] >= 0.95
    assert result["unseen_fraction"] < 0.01
