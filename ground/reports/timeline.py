"""A flight's timeline: a row for each reason, marked whenever that reason applied."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

from edge.core.events import PLANNED_REASONS
from edge.core.interlocks import INTERLOCKS
from edge.core.reasons import Reason
from ground.reports.flight_statistics import FlightStatistics, ReasonInterval

CONFIRMED_ROW = "confirmed"
OPEN_ROW_LABELS = {Reason.CROP: "Open: crop", CONFIRMED_ROW: "Output confirmed open"}
MIN_MARK_FRACTION = 0.001  # of the duration, so that a short interval is visible


class ReasonCategory(str, Enum):
    """The values are CSS classes."""

    OPEN = "open"
    CLOSED_AS_PLANNED = "closed"
    INTERLOCK = "interlock"
    UNCERTAIN = "uncertain"


class TimelineRow(NamedTuple):
    label: str
    total_s: float
    category: ReasonCategory
    svg_path: str


class ValveTimeline(NamedTuple):
    duration_s: float
    rows: list[TimelineRow]
    ticks_s: list[float]


def categorize_reason(reason: str) -> ReasonCategory:
    if reason in OPEN_ROW_LABELS:
        return ReasonCategory.OPEN
    if reason in PLANNED_REASONS:
        return ReasonCategory.CLOSED_AS_PLANNED
    return ReasonCategory.INTERLOCK if reason in INTERLOCKS else ReasonCategory.UNCERTAIN


def build_timeline(
    statistics: FlightStatistics, seconds_by_reason: Mapping[str, float], confirmed_open_s: float | None
) -> ValveTimeline:
    """There is a row for the reported output only if `confirmed_open_s` is not None."""
    duration_s = max(statistics.end_s - statistics.start_s, 0.01)
    intervals = statistics.list_reason_intervals()
    if confirmed_open_s is not None:
        seconds_by_reason = {**seconds_by_reason, CONFIRMED_ROW: confirmed_open_s}
        intervals += [ReasonInterval(*times_s, CONFIRMED_ROW) for times_s in statistics.list_confirmed_intervals()]
    subpaths: dict[str, list[str]] = {reason: [] for reason in seconds_by_reason}
    for start_s, end_s, reason in intervals:
        length_s = max(end_s - start_s, duration_s * MIN_MARK_FRACTION)
        subpaths[reason].append(f"M{start_s - statistics.start_s:.2f},.5h{length_s:.3f}")
    rows = [
        TimelineRow(
            label=OPEN_ROW_LABELS.get(reason, f"Closed: {reason}"),
            total_s=total_s,
            category=categorize_reason(reason),
            svg_path="".join(subpaths[reason]),
        )
        for reason, total_s in seconds_by_reason.items()
    ]
    ticks_s = np.arange(0, duration_s * 0.9, _select_tick_interval(duration_s / 3))
    return ValveTimeline(duration_s, rows, ticks_s.tolist())


def _select_tick_interval(max_interval: float) -> float:
    """Return the largest of 1, 2 and 5 times a power of ten that does not exceed `max_interval`."""
    decade: float = 10 ** math.floor(math.log10(max_interval))
    return max(factor * decade for factor in (1, 2, 5) if factor * decade <= max_interval)
