"""Replay of a recorded flight with a chosen model, for the Teach screen."""

from pathlib import Path
from typing import Any

from edge.perception.pipeline import load_perception
from edge.recording.reader import is_flight_record
from ground.reports.flight_page import REPORT_FILE_NAME
from ground.reports.summary_schema import FlightSummary
from models.callbacks import ProgressCallback
from sim.replay.record_replay import replay_record
from sim.replay.video_replay import ReplayOptions, replay_video


def rehearse_flight(
    progress: ProgressCallback,
    flight_path: Path,
    model_path: Path,
    output_directory: Path,
    log_path: Path | None,
    rig_path: Path | None,
    first_frame_boot_s: float | None,
    rate_l_ha: float,
) -> dict[str, Any]:
    summary: FlightSummary
    if is_flight_record(flight_path):
        perception = load_perception(model_path, None, "litert")
        summary = replay_record(flight_path, perception, output_directory, False, progress)
    else:
        options = ReplayOptions(flight_path, model_path, output_directory, log_path, first_frame_boot_s, rig_path)
        summary, _ = replay_video(options, progress)
    return {
        "report": f"results/{output_directory.name}/{REPORT_FILE_NAME}",
        "flown_m": summary["flown_m"],
        "sprayed_m": summary["sprayed_m"],
        "sprayed_m2": summary["sprayed_m2"],
        "rate_l_ha": rate_l_ha,
        "litres": summary["sprayed_m2"] / 1e4 * rate_l_ha,
        "targets": summary["targets"],
        "warnings": summary["warnings"],
    }
