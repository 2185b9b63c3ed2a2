"""The summary of a batch replay as JSON, as CSV, and as rows for the terminal."""

import json
from collections.abc import Mapping
from pathlib import Path

from edge.common.errors import InputError
from ground.tables.table import write_csv
from sim.replay.batch.schema import SUMMARY_VERSION, BatchSummary, BatchTotals, FlightComparison

JSON_NAME = "season.json"
CSV_NAME = "season.csv"
CSV_METRIC_NAMES = "sprayed_m2", "volume_l", "openings", "chemical_saved", "balanced_accuracy", "grades"


def write_summary_files(directory: Path, summary: BatchSummary) -> None:
    (directory / JSON_NAME).write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    metric_columns = [f"{name}_{side}" for name in CSV_METRIC_NAMES for side in ("before", "after")]
    header = ["flight", "against", "gained_m2", "lost_m2", *metric_columns, "error", "warnings", "results"]
    write_csv(directory / CSV_NAME, header, [_build_csv_row(row) for row in summary["flights"]])


def read_run_directories(path: Path) -> dict[str, Path]:
    """Return the results directory of each flight in an earlier batch. `path` is its directory, JSON or CSV file."""
    if path.is_dir():
        path = path / JSON_NAME
    elif path.name == CSV_NAME:
        path = path.with_name(JSON_NAME)
    try:
        summary: BatchSummary = json.loads(path.read_bytes())
        if summary["version"] > SUMMARY_VERSION:
            raise InputError(f"Season {path} has format version {summary['version']}. Upgrade Sprayline to open it.")
        return {row["flight"]: path.parent / row["after"]["results"] for row in summary["flights"] if row["after"]}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path} is not a season's table. Pass an earlier season's --out as --against.") from None


def format_terminal_rows(summary: BatchSummary) -> list[list[str]]:
    """Return the header, a row for each flight, and the totals. Columns that are empty in every row are omitted."""
    rows = [
        {"flight": row["flight"], "against": "failed" if row["error"] else row["against"] or "nothing"}
        | _format_metric_cells(row)
        for row in summary["flights"]
    ]
    totals = summary["total"]
    rows.append({"flight": f"total of {totals['flights']}", "against": ""} | _format_metric_cells(totals))
    header = [title for title in rows[0] if any(row[title] for row in rows)]
    return [header, *([row[title] for title in header] for row in rows)]


def _build_csv_row(row: FlightComparison) -> list[object]:
    cells: list[object] = [row["flight"], row["against"], row["gained_m2"], row["lost_m2"]]
    for name in CSV_METRIC_NAMES:
        for metrics in (row["before"], row["after"]):
            value = _get_metric(metrics, name)
            if isinstance(value, dict):
                value = "; ".join(f"{grade}: {count}" for grade, count in value.items())
            cells.append(value)
    return [*cells, row["error"], " ".join(row["warnings"]), _get_metric(row["after"], "results")]


def _format_metric_cells(row: FlightComparison | BatchTotals) -> dict[str, str]:
    return {
        "sprayed m2": _format_change(row, "sprayed_m2", ".1f"),
        "gained m2": _format_number(row["gained_m2"], ".1f"),
        "lost m2": _format_number(row["lost_m2"], ".1f"),
        "litres": _format_change(row, "volume_l", ".2f"),
        "openings": _format_change(row, "openings", "d"),
        "balanced accuracy": _format_change(row, "balanced_accuracy", ".3f"),
    }


def _format_change(row: FlightComparison | BatchTotals, metric_name: str, format_spec: str) -> str:
    before = _format_number(_get_metric(row["before"], metric_name), format_spec)
    after = _format_number(_get_metric(row["after"], metric_name), format_spec)
    return f"{before} -> {after or '?'}" if before else after


def _format_number(value: object, format_spec: str) -> str:
    return "" if value is None else format(value, format_spec)


def _get_metric(metrics: Mapping[str, object] | None, name: str) -> object:
    return None if metrics is None else metrics.get(name)
