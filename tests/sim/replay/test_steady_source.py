"""Replay with the paper profile and no log."""

import shutil

import pytest

from tests.support.cli import run_cli_ok
from tests.support.replay_outputs import has_assumption, read_commands, read_summary


def test_paper_profile_replays_without_log_and_runs_online_test(rendered_flight, spray_model_paths, tmp_path):
    video_path = shutil.copy(rendered_flight.video_path, tmp_path / "<b>&.mp4")
    (tmp_path / "models.py").write_text("raise SystemExit('imported models from the working directory')")
    options = "--model", spray_model_paths["paper"], "--out", "out", "--truth", "Spray", "--annotate"
    process = run_cli_ok("replay", video_path, *options, cwd=tmp_path)
    summary = read_summary(tmp_path / "out")
    timestamps_s = [timestamp_s for timestamp_s, _ in read_commands(tmp_path / "out")]
    assert summary["frames_classified"] == len(range(0, summary["frames"], 20))
    prediction_count = summary["online_test"]["true_positive"] + summary["online_test"]["false_negative"]
    assert prediction_count == summary["frames_classified"] - 3  # the first prediction needs four views
    assert summary["openings"] > 0
    assert summary["origin"] is None
    assert has_assumption(summary, "no log")
    assert (timestamps_s[0], timestamps_s[-1]) == pytest.approx((0, summary["duration_s"]), abs=0.05)
    assert "<b>&" not in (tmp_path / "out" / "report.html").read_text()
    assert "Replaying" in process.stderr
