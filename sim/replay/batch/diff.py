"""Comparison of a flight's new replay results with its baseline results."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.geo.feature import Feature, compute_area_ha, extract_polygons
from sim.replay.batch.runs import SPRAYED_GEOMETRY_NAME
from sim.replay.batch.schema import AreaChanges, BatchTotals, FlightComparison, MetricTotals, ReplayMetrics

MIN_PATCH_AREA_M2 = 0.05  # a smaller patch is an edge that moved by a few milliseconds


@dataclass(frozen=True)
class RunResult:
    metrics: ReplayMetrics
    warnings: list[str]
    # In longitude and latitude. None for a version 1 record as flown, which does not locate its sprayed ground.
    sprayed_geometry: BaseGeometry | None


def read_run_result(run_directory: Path, output_directory: Path) -> RunResult:
    """`metrics["results"]` is `run_directory` relative to `output_directory`."""
    try:
        summary = json.loads((run_directory / "summary.json").read_bytes())
        geometry = shapely.from_wkb((run_directory / SPRAYED_GEOMETRY_NAME).read_bytes())
        applied = summary["applied"]
        is_located = not geometry.is_empty or bool(applied) or not summary["openings"]
        metrics = ReplayMetrics(
            sprayed_m2=_compute_area_m2(geometry) if is_located else summary["sprayed_m2"],
            volume_l=applied["commanded"]["volume_l"] if applied else None,
            openings=summary["openings"],
            chemical_saved=summary["chemical_saved"],
            grades=summary["grades"],
            flown_m=summary["flown_m"],
            balanced_accuracy=(summary.get("online_test") or {}).get("balanced_accuracy"),
            model=summary["model"]["name"],
            results=os.path.relpath(run_directory, output_directory),
        )
        return RunResult(metrics, summary["warnings"], geometry if is_located else None)
    except (OSError, ValueError, LookupError, TypeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"The results in {run_directory} are missing or corrupt. Run that season again.") from error


def compare_results(flight_name: str, before: RunResult | None, after: RunResult) -> tuple[AreaChanges, list[Feature]]:
    """Return the areas that are newly and no longer sprayed, and their patches as map features."""
    if before is None or before.sprayed_geometry is None or after.sprayed_geometry is None:
        return AreaChanges(gained_m2=None, lost_m2=None), []
    gained = after.sprayed_geometry.difference(before.sprayed_geometry)
    lost = before.sprayed_geometry.difference(after.sprayed_geometry)
    patches = []
    for change, geometry in (("gained", gained), ("lost", lost)):
        for polygon in extract_polygons(geometry):
            area_m2 = compute_area_ha(polygon) * 1e4
            if area_m2 >= MIN_PATCH_AREA_M2:
                patches.append(
                    Feature(polygon, {"flight": flight_name, "change": change, "area_m2": round(area_m2, 2)})
                )
    return AreaChanges(gained_m2=_compute_area_m2(gained), lost_m2=_compute_area_m2(lost)), patches


def compute_totals(rows: Sequence[FlightComparison]) -> BatchTotals:
    """Sum over the compared flights, so that both sides cover the same ones, or over all if none was compared."""
    completed_rows = [row for row in rows if row["after"]]
    counted_rows = [row for row in completed_rows if row["before"]] or completed_rows
    return BatchTotals(
        flights=len(counted_rows),
        before=_sum_metrics([row["before"] for row in counted_rows if row["before"]]),
        after=_sum_metrics([row["after"] for row in counted_rows if row["after"]]),
        gained_m2=_sum_values([row["gained_m2"] for row in counted_rows]),
        lost_m2=_sum_values([row["lost_m2"] for row in counted_rows]),
    )


def _sum_metrics(replays: Sequence[ReplayMetrics]) -> MetricTotals:
    return MetricTotals(
        sprayed_m2=_sum_values([metrics["sprayed_m2"] for metrics in replays]),
        volume_l=_sum_values([metrics["volume_l"] for metrics in replays]),
        openings=_sum_values([metrics["openings"] for metrics in replays]),
    )


def _sum_values(values: Sequence[float | None]) -> float | None:
    """Return None if `values` is empty or contains None."""
    if not values or None in values:
        return None
    return round(sum(value for value in values if value is not None), 3)


def _compute_area_m2(geometry: BaseGeometry) -> float:
    return round(compute_area_ha(geometry) * 1e4, 1)
