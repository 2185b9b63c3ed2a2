"""The `demo` and `bench` commands, and --help."""

import json
import re
import subprocess
import sys

import pytest

from sprayline.cli import COMMAND_NAMES
from tests.support.cli import assert_cli_error, run_cli_ok


def test_demo_rejects_existing_output(tmp_path):
    """install_check.py runs the complete demo."""
    (tmp_path / "field.model").touch()
    assert "already exists" in assert_cli_error("demo", "--out", tmp_path)


@pytest.mark.slow
def test_bench_reports_every_stage_and_matches_reference_classifier():
    metrics = json.loads(run_cli_ok("bench", "--size", "480x270", "--threads", 1, "--json").stdout)
    for loop in metrics["loop"].values():
        assert {"decode", "telemetry", "core", "classify", "grade", "frame"} <= set(loop["stages"])
        assert all(0 < row["p50_ms"] <= row["p99_ms"] <= row["worst_ms"] for row in loop["stages"].values())
        assert loop["stages"]["frame"]["count"] == loop["frames"]
        assert 30 < loop["peak_memory_mb"] < 400
    assert [comparison["same_class"] for comparison in metrics["paper_decision"].values()] == [1, 1]
    assert {"litert", "onnx"} <= {row["backend"] for row in metrics["backends"]["settings"]}
    assert metrics["backends"]["recommended"]["options"].startswith("--backend ")
    assert [finding["subject"] for finding in metrics["findings"]] == ["timing", "highest speed"]
    assert "1920x1080" in assert_cli_error("bench", "--size", "1080p")


@pytest.mark.realtime
@pytest.mark.slow
def test_live_bench_measures_real_processes():
    metrics = json.loads(
        run_cli_ok("bench", "--size", "480x270", "--live", 3, "--backend", "litert", "--threads", 2, "--json").stdout
    )
    assert metrics["stages"]["frame to decision"]["count"] == metrics["frames_classified"] > 60
    assert metrics["seconds_by_reason"]["crop"] > 3
    assert sum(metrics["grades"].values()) > 3
    assert 50 < max(metrics["pss_mb"]) < 400


def test_help_imports_no_heavy_or_user_modules(tmp_path):
    for name in ("models.py", "sim.py", "edge.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    command = [sys.executable, "-X", "importtime", "-m", "sprayline", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    listed_names = re.findall(r"^  ([a-z]+)  ", result.stdout, re.MULTILINE)
    assert sorted(listed_names) == COMMAND_NAMES
    assert listed_names.index("learn") < listed_names.index("replay") < listed_names.index("fly")
    assert not re.search(r"\| +(numpy|cv2|pydantic|pymavlink)$", result.stderr, re.MULTILINE)
