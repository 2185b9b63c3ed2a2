"""Console output of the commands. Results go to stdout; progress and warnings go to stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ground.jobs.record_schema import ApplicationRecord

PROGRESS_LOG_INTERVAL_S = 5.0


def print_message(message: str) -> None:
    print(message, file=sys.stderr)


def sanitize_text(text: str) -> str:
    """Replace control characters, so that a file's name or content cannot send escape sequences to the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """The first column is aligned left and the others right."""
    text_rows = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    for first_cell, *other_cells in text_rows:
        print("  ".join([first_cell.ljust(widths[0]), *map(str.rjust, other_cells, widths[1:])]))


def print_confusion(metrics: Mapping[str, Any]) -> None:
    print_table(
        [
            ("", "truly spray", "truly non-spray"),
            ("decided spray", metrics["true_positive"], metrics["false_positive"]),
            ("decided non-spray", metrics["false_negative"], metrics["true_negative"]),
        ]
    )
    scores = {"Accuracy": metrics["accuracy"], "balanced accuracy": metrics["balanced_accuracy"]}
    print(", ".join(f"{name} {score:.3f}" for name, score in scores.items() if score is not None))


def print_summary(summary: Mapping[str, Any], output_directory: Path) -> None:
    """`summary` is a `RecordSummary` or a `VideoReplaySummary`."""
    _print_warnings(summary["warnings"])
    print(f"Sprayed {summary['sprayed_m']:.0f} m of {summary['flown_m']:.0f} m in {summary['openings']} openings.")
    if summary.get("online_test"):
        print("Online test:")
        print_confusion(summary["online_test"])
    differences = summary.get("differences")
    if differences:
        total_s = sum(difference["to_s"] - difference["from_s"] for difference in differences)
        print(f"It differs from the flight {len(differences)} times, for {total_s:.1f} s in all.")
    elif differences is not None:
        print("The replay does not differ from the flight.")
    print(f"Report: {output_directory / 'report.html'}")


def print_application_record(record: "ApplicationRecord", output_directory: Path) -> None:
    from ground.jobs.units import UNITS_BY_SYSTEM
    from ground.reports.formatting import build_applied_table, format_area

    total = record["total"]
    _print_warnings(record["warnings"])
    units = UNITS_BY_SYSTEM[record["units"]]
    table = build_applied_table(total, record["product_unit"], units)
    print_table([table.header, *table.rows])
    areas_m2 = {
        "Missed": total["missed_m2"],
        "safety margin": total["margin_m2"],
        "overlaps": total["overlap_m2"],
        "uncertain": total["uncertain_m2"],
    }
    areas = ", ".join(f"{name} {format_area(area_m2, units)}" for name, area_m2 in areas_m2.items())
    print(f"{areas.replace('²', '2')}.")
    print(f"Record: {output_directory / 'record.html'}")
    print(f"Report: {output_directory / 'report.html'}")


def _print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_message(f"Warning: {sanitize_text(warning)}")


@contextmanager
def show_progress(title: str, unit: str = "frames") -> Iterator[Callable[[int, int], None]]:
    """Yield a callback of (completed count, total count), where a total of 0 is unknown.

    It draws a progress bar on a terminal, and otherwise prints a line every `PROGRESS_LOG_INTERVAL_S`.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(title, total=None)
            yield lambda completed, total: bar.update(task, completed=completed, total=total or None)
        return
    next_log_s = 0.0

    def log_progress(completed: int, total: int) -> None:
        nonlocal next_log_s
        is_finished = total > 0 and completed == total
        if is_finished or time.monotonic() >= next_log_s:
            next_log_s = time.monotonic() + PROGRESS_LOG_INTERVAL_S
            print_message(f"{title}: {completed} of {total} {unit}" if total else f"{title}: {completed} {unit}")

    yield log_progress
