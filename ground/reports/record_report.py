"""Writes every result of `report`: a flight record's summary and page."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from edge.common.output_files import staged_output_directory
from edge.recording.reader import FlightRecord
from ground.reports.flight_page import REPORT_FILE_NAME, SUMMARY_FILE_NAME, write_report
from ground.reports.record_analysis import RecordAnalysis


def write_record_report(
    record_path: Path, output_directory: Path, overwrite: bool, progress: Callable[[int, int], None] | None = None
) -> Mapping[str, Any]:
    """Return the summary."""
    with staged_output_directory(output_directory, (SUMMARY_FILE_NAME, REPORT_FILE_NAME), overwrite) as directory:
        record = FlightRecord(record_path)
        record.report_progress = progress
        analysis = RecordAnalysis(record)
        analysis.process_record()
        summary = analysis.build_summary()
        write_report(directory, summary, analysis.statistics)
    return summary
