"""The format of `season.json`, which is also the output of `season --json`."""

from typing_extensions import TypedDict

SUMMARY_VERSION = 1


class ReplayMetrics(TypedDict):
    sprayed_m2: float | None
    volume_l: float | None
    openings: int
    chemical_saved: float | None
    grades: dict[str, int] | None
    flown_m: float
    balanced_accuracy: float | None
    model: str | None
    results: str  # the directory of the replay's results, relative to that of the summary


class AreaChanges(TypedDict):
    """None if either side does not locate its sprayed ground."""

    gained_m2: float | None
    lost_m2: float | None


class FlightComparison(TypedDict):
    flight: str
    against: str | None  # what `before` is: "earlier season", "baseline", "as flown" or "own rig"
    error: str | None
    warnings: list[str]
    before: ReplayMetrics | None
    after: ReplayMetrics | None
    gained_m2: float | None
    lost_m2: float | None


class MetricTotals(TypedDict):
    """None if any counted flight lacks the metric."""

    sprayed_m2: float | None
    volume_l: float | None
    openings: float | None


class BatchTotals(TypedDict):
    flights: int
    before: MetricTotals
    after: MetricTotals
    gained_m2: float | None
    lost_m2: float | None


class BatchSummary(TypedDict):
    version: int
    replayed: int  # replays run by this command
    kept: int  # replays reused from an earlier command
    failed: int  # flights
    flights: list[FlightComparison]
    total: BatchTotals
