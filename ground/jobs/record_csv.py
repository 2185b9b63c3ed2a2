"""Writes the application record as CSV tables of sorties, products and passes. An empty cell is unknown."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ground.jobs.record_schema import (
    ApplicationRecord,
    ConditionsSummary,
    DetailsDescription,
    JobDescription,
    PassEntry,
    ProductAmount,
    SensitiveAreaDistance,
)
from ground.jobs.volume_totals import BASES
from ground.tables.table import write_csv

UNKNOWN_TIME = "unknown"
JOB_COLUMNS = "job", "product", "authorisation", "operator", "customer", "crop_code", "place"
POSITION_COLUMNS = "latitude_deg", "longitude_deg"
METRIC_COLUMNS = "overlap_m2", "dry_m2", "dry_l", "uncertain_m2", "uncertain_l", "missed_m2", "margin_m2"
# These come last, so that the columns of version 1 keep their indices.
VERSION_2_COLUMNS = (
    "uncommanded_m2",
    "uncommanded_l",
    "retracted_m2",
    "retracted_l",
    "sprayed_outside_m2",
    "alarm_count",
)
DETAIL_COLUMNS = tuple(
    name for name in DetailsDescription.__annotations__ if name not in (*JOB_COLUMNS, "product_unit", "products")
)
LOCAL_TIME_COLUMNS = "start_local", "end_local", "reentry_from_local", "harvest_from_local"


def write_products_csv(path: Path, record: ApplicationRecord) -> None:
    """Write a row for each product in each sortie, and in the total."""
    entries = [(sortie["sortie"], sortie["start_local"], sortie["product_amounts"]) for sortie in record["sorties"]]
    entries.append(("total", record["total"]["start_local"], record["total"]["product_amounts"]))
    rows = [[label, start, *amount.values()] for label, start, amounts in entries for amount in amounts]
    write_csv(path, ["sortie", "start_local", *ProductAmount.__annotations__], rows)


def write_passes_csv(path: Path, record: ApplicationRecord) -> None:
    """Write a row for each pass and sensitive area, or for each pass if there is no such area."""
    pass_columns = [name for name in PassEntry.__annotations__ if name != "sensitive_areas"]
    pass_columns.sort(key=lambda name: name in ConditionsSummary.__annotations__)
    area_columns = list(SensitiveAreaDistance.__annotations__)
    rows = []
    for sortie in record["sorties"]:
        for entry in sortie["passes"]:
            row = [sortie["sortie"], *map(entry.get, pass_columns)]
            area_cells = [[*map(area.get, area_columns)] for area in entry["sensitive_areas"]]
            rows += [row + cells for cells in area_cells or [[None] * len(area_columns)]]
    write_csv(path, ["sortie", *pass_columns, *(f"sensitive_area_{name}" for name in area_columns)], rows)


def write_record_csv(path: Path, record: ApplicationRecord) -> None:
    """Write a row for each sortie, and one for the total."""
    sorties = record["sorties"]
    total_entry = {
        **record["total"],
        "sortie": "total",
        "whole": all(sortie["whole"] for sortie in sorties) and not record["missing_sorties"],
        "sprayed": True,
        "as_job_now_stands": not record["amended"],
        "alarm_count": len(record["alarms"]),
    }
    rows = [_build_row(sortie, sortie["flown_with"], record["version"]) for sortie in sorties]
    rows.append(_build_row(total_entry, record, record["version"]))
    write_csv(path, list(rows[0]), [list(row.values()) for row in rows])


def _build_row(entry: Mapping[str, Any], job: JobDescription, version: int) -> dict[str, Any]:
    """`entry` is a `SortieEntry`, or the totals with the keys of one."""
    missing_time = UNKNOWN_TIME if entry["sprayed"] else None
    return {
        "sortie": entry["sortie"],
        **{name: job.get(name) for name in (*JOB_COLUMNS, *POSITION_COLUMNS)},
        "start_utc": entry["start_utc"] or missing_time,
        "end_utc": entry["end_utc"] or missing_time,
        **{f"{basis}_{name}": value for basis in BASES for name, value in entry[basis].items()},
        **{name: entry.get(name) for name in METRIC_COLUMNS},
        "journal_whole": "yes" if entry["whole"] else "no",
        "amended_since": "no" if entry["as_job_now_stands"] else "yes",
        "product_unit": job["product_unit"] if job["product_per_l"] else None,
        "version": version,
        **{name: entry.get(name) for name in VERSION_2_COLUMNS},
        **{name: job.get(name) for name in DETAIL_COLUMNS},
        **{name: entry.get(name) for name in LOCAL_TIME_COLUMNS},
        **{name: (entry["conditions"] or {}).get(name) for name in ConditionsSummary.__annotations__},
        **{f"{basis}_{name}": value for basis in BASES for name, value in entry["us_units"][basis].items()},
    }
