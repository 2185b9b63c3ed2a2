"""Writes the summary and the HTML report of one flight."""

import json
from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from edge.core.reasons import Reason
from ground.reports.flight_map import build_flight_map
from ground.reports.flight_statistics import FlightStatistics
from ground.reports.formatting import (
    TextTable,
    build_alarms_table,
    build_applied_table,
    build_exceptions_table,
    format_area,
    format_number,
    format_percentage,
)
from ground.reports.layered_map import encode_data_url
from ground.reports.rendering import write_page
from ground.reports.summary_schema import DecisionDifference, HazardDescription
from ground.reports.timeline import build_timeline

MAX_TABLE_ROWS = 2000
MAX_HAZARD_IMAGES = 200
SUMMARY_VERSION = 1
SUMMARY_FILE_NAME = "summary.json"
REPORT_FILE_NAME = "report.html"


class CaptionedFrame(NamedTuple):
    frame_index: int
    data_url: str
    caption: str


class HazardFigure(NamedTuple):
    data_url: str | None
    caption: str


def write_report(directory: Path, summary: Mapping[str, Any], statistics: FlightStatistics) -> None:
    """`summary` is a `RecordSummary` or a `VideoReplaySummary`."""
    document = {"version": SUMMARY_VERSION, **summary}
    (directory / SUMMARY_FILE_NAME).write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    applied = summary["applied"]
    product_unit = statistics.job.details.product_unit if statistics.job else None
    write_page(
        directory / REPORT_FILE_NAME,
        "flight_report.html",
        summary=summary,
        headlines=_build_headlines(summary),
        map=build_flight_map(statistics),
        applied_table=build_applied_table(applied, product_unit) if applied else None,
        exceptions_table=build_exceptions_table(applied) if applied else None,
        alarms_table=build_alarms_table("Seconds", ((str(alarm["at_s"]), alarm) for alarm in summary["alarms"])),
        timeline=build_timeline(statistics, summary["seconds_by_reason"], summary.get("confirmed_open_s")),
        changes_table=_build_changes_table(statistics),
        change_count=len(statistics.reason_changes),
        differences_table=_build_differences_table(summary.get("differences")),
        hazard_figures=_build_hazard_figures(statistics, summary["hazards"]),
        samples=_caption_samples(statistics),
        confusion_table=_build_confusion_table(summary.get("online_test")),
        latency_table=_build_latency_table(statistics),
    )


def _build_headlines(summary: Mapping[str, Any]) -> dict[str, str]:
    headlines = {"flown": f"{summary['flown_m']:,.0f} m", "sprayed": format_area(summary["sprayed_m2"])}
    if summary["uncommanded_m2"]:
        headlines["open against command"] = format_area(summary["uncommanded_m2"])
    applied = summary["applied"]
    if applied:
        if applied["commanded"]["dose_l_ha"]:
            headlines["commanded"] = format_number(applied["commanded"]["dose_l_ha"], 1, "L/ha")
        headlines["missed"] = format_area(applied["missed_m2"])
    targets = summary["targets"]
    if targets:
        headlines["targets sprayed"] = f"{targets['sprayed']:,}"
        headlines["targets missed"] = f"{targets['missed']:,}"
        headlines[f"targets under {targets['min_size_m']:g} m, not opened for"] = f"{targets['undersized']:,}"
    headlines["saved against blanket spraying"] = format_percentage(summary["chemical_saved"])
    headlines["openings"] = f"{summary['openings']:,}"
    if summary["model"]:
        headlines[f"of {summary['frames']:,} frames classified"] = f"{summary['frames_classified']:,}"
    return headlines


def _build_changes_table(statistics: FlightStatistics) -> TextTable:
    rows = [
        [f"{at_s - statistics.start_s:.2f}", "open" if reason == Reason.CROP else "closed", reason]
        for at_s, reason in statistics.reason_changes[:MAX_TABLE_ROWS]
    ]
    return TextTable(["Seconds", "Valve", "Reason"], rows)


def _build_differences_table(differences: list[DecisionDifference] | None) -> TextTable | None:
    if differences is None:
        return None
    rows = [
        [f"{difference['from_s']:.2f}", f"{difference['to_s']:.2f}", difference["flown"], difference["replayed"]]
        for difference in differences[:MAX_TABLE_ROWS]
    ]
    return TextTable(["From s", "To s", "Flown", "Replayed"], rows)


def _build_hazard_figures(statistics: FlightStatistics, descriptions: list[HazardDescription]) -> list[HazardFigure]:
    figures = []
    for hazard, description in zip(statistics.hazard_log.hazards[:MAX_HAZARD_IMAGES], descriptions, strict=False):
        latitude = format_number(description["latitude_deg"], 6)
        longitude = format_number(description["longitude_deg"], 6)
        caption = f"{description['at_s']:.1f} s, at {latitude}, {longitude}. Evidence: {description['evidence']}."
        data_url = None if hazard.jpeg is None else encode_data_url(hazard.jpeg.tobytes(), "jpeg")
        figures.append(HazardFigure(data_url, caption))
    return figures


def _caption_samples(statistics: FlightStatistics) -> list[CaptionedFrame]:
    changes = statistics.reason_changes
    frames = []
    for sample in statistics.thumbnails.samples:
        reason = changes[max(bisect_right(changes, (sample.exposed_s,)) - 1, 0)].reason
        valve_state = "open" if reason == Reason.CROP else f"closed, {reason}"
        caption = f"{sample.exposed_s - statistics.start_s:.1f} s: {valve_state}"
        frames.append(CaptionedFrame(sample.frame_index, encode_data_url(sample.jpeg, "jpeg"), caption))
    return frames


def _build_confusion_table(online_test: Mapping[str, float | None] | None) -> TextTable | None:
    if not online_test or online_test["accuracy"] is None:
        return None
    rows = [
        ["Spray", str(online_test["true_positive"]), str(online_test["false_positive"])],
        ["Non-spray", str(online_test["false_negative"]), str(online_test["true_negative"])],
    ]
    return TextTable(["Decided", "Truly spray", "Truly non-spray"], rows)


def _build_latency_table(statistics: FlightStatistics) -> TextTable:
    rows = [
        [stage, *(f"{value:g}" for value in metrics.values())]
        for stage, metrics in statistics.latencies.compute_statistics().items()
    ]
    return TextTable(["Stage", "Runs", "Mean ms", "p50 ms", "p99 ms", "Worst ms"], rows)
