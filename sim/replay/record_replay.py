"""Replay of a flight record: the core decides again from the recorded events."""

import math
from pathlib import Path
from typing import Any

from edge.common.output_files import staged_output_directory
from edge.core.events import Decision
from edge.perception.pipeline import Perception
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from ground.reports.flight_page import write_report
from ground.reports.record_analysis import RecordAnalysis
from ground.reports.summary_schema import RecordSummary
from sim.replay.command_log import CommandLog
from sim.replay.counterfactual import CounterfactualRecord
from sim.replay.video_replay import COMMAND_LOG_FILE_NAME, OUTPUT_FILE_NAMES, ProgressCallback


def replay_record(
    record_path: Path,
    perception: Perception | None,
    output_directory: Path,
    overwrite: bool,
    progress: ProgressCallback,
) -> RecordSummary:
    """Write the commands, summary and report, and return the summary. Commands are stamped in autopilot boot time."""
    record = FlightRecord(record_path)
    header = record.header
    if perception and not header.dry_run:
        has_other_models = _get_model_hashes(perception.provenance) != _get_model_hashes(header.provenance)
        if has_other_models:
            record = CounterfactualRecord(record_path, None, has_model=True)
    analysis = RecordAnalysis(record, replay_decisions=True, perception=perception)
    with (
        staged_output_directory(output_directory, OUTPUT_FILE_NAMES, overwrite) as staging_directory,
        (staging_directory / COMMAND_LOG_FILE_NAME).open("wb") as command_file,
    ):
        command_log = CommandLog(command_file, analysis.record.rig.valve)

        def handle_decision(step: ControlStep, decision: Decision) -> None:
            progress(analysis.statistics.frame_count, 0)
            if isinstance(record, CounterfactualRecord):
                record.apply_decision(step, decision)
            if decision.send and not math.isnan(step.boot_s):
                command_log.write_decision(step.now_s, step.boot_s, step.system_id, decision)

        analysis.process_record(handle_decision)
        summary = analysis.build_summary()
        write_report(staging_directory, summary, analysis.statistics)
    return summary


def _get_model_hashes(provenance: dict[str, Any]) -> list[str | None]:
    """Return the SHA-256 of the spray model and of the grader, or None for one that is absent."""
    return [(provenance.get(role) or {}).get("sha256") for role in ("model", "grader")]
