"""Builds the application record from a job's journals: what was applied, where, when and by whom."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Literal, cast

import numpy as np

from edge.common.errors import InputError
from edge.config.job import Job, SensitiveArea
from edge.core.downwind_buffer import load_sensitive_shape
from edge.job.conditions import SprayConditions
from edge.job.directory import SORTIES_DIRECTORY, JobDirectory, get_sortie_id
from edge.job.journal_reader import JournalReader
from edge.job.revisions import reproject_area
from ground.jobs.alarms import describe_alarm, format_utc
from ground.jobs.as_applied import AsAppliedMap
from ground.jobs.coverage_status import build_job_grid
from ground.jobs.job_description import describe_job, merge_later_details
from ground.jobs.local_time import format_local_time
from ground.jobs.passes import describe_passes, select_spraying_conditions, summarize_conditions
from ground.jobs.product_amounts import compute_sortie_amounts, sum_sortie_amounts
from ground.jobs.record_schema import (
    ApplicationRecord,
    ApplicationSummary,
    AppliedAmounts,
    JobDescription,
    JobTotals,
    ProductAmount,
    SortieEntry,
    SprayPeriod,
    StripMetrics,
    UsAmounts,
)
from ground.jobs.record_warnings import FLOWN_DETAIL_NAMES, collect_record_warnings, group_sorties_by_detail
from ground.jobs.retract import describe_retraction
from ground.jobs.units import US
from ground.jobs.volume_totals import BASES, SortieVolumes, VolumeTotals, round_optional

RECORD_VERSION = 2


def build_application_record(directory: JobDirectory) -> tuple[AsAppliedMap, ApplicationRecord]:
    job = directory.job
    retractions = directory.load_retractions()
    volumes_by_reader = {}
    for path in _list_unique_journals(directory):
        reader = JournalReader(path, directory, retractions)
        volumes = SortieVolumes(reader)
        if reader.header:  # otherwise power was lost before anything could be sprayed
            volumes_by_reader[reader] = volumes
    if not volumes_by_reader:
        raise InputError(
            f"Job {directory.path} has no sortie to record. Copy its {SORTIES_DIRECTORY} directory from the aircraft."
        )
    flights = {reader: volumes for reader, volumes in volumes_by_reader.items() if _is_flight(reader, volumes)}
    volumes_by_reader = flights or volumes_by_reader
    readers = list(volumes_by_reader)
    applied = _build_map(job, volumes_by_reader)
    sorties = [_describe_sortie(reader, volumes, job) for reader, volumes in volumes_by_reader.items()]
    description = _describe_job_as_flown(job, sorties)
    samples = [
        sample
        for reader, volumes in volumes_by_reader.items()
        for sample in select_spraying_conditions(reader.conditions, volumes.wetted_strips)
    ]
    record: ApplicationRecord = {
        "version": RECORD_VERSION,
        "sprayline": version("sprayline"),
        "units": job.units,
        **description,
        "total": _describe_total(job, description, applied, sorties, samples),
        "sorties": sorties,
        "saving": applied.compute_saving(),
        "amended": not all(sortie["as_job_now_stands"] for sortie in sorties),
        "alarms": [
            {"sortie": reader.path.stem, **describe_alarm(alarm, job.origin, reader.unix_at_zero_s)}
            for reader in readers
            for alarm in reader.alarms
        ],
        "retractions": [describe_retraction(retraction, readers) for retraction in retractions],
        "missing_sorties": directory.find_missing_sorties(),
        "warnings": [],
    }
    record["warnings"] = list(collect_record_warnings(record))
    return applied, record


def has_sorties(directory: JobDirectory) -> bool:
    """Return whether any journal has a header, so that there is a record to build."""
    for path in directory.list_journals():
        reader = JournalReader(path, directory)
        next(iter(reader), None)
        if reader.header:
            return True
    return False


def _is_flight(reader: JournalReader, volumes: SortieVolumes) -> bool:
    """Every start of `fly` begins a journal, even if the aircraft is never armed. Version 1 does not show which."""
    assert reader.header
    has_content = bool(len(volumes.strips) or reader.alarms or volumes.measured_l)
    return reader.was_armed or has_content or reader.header.version == 1


def _list_unique_journals(directory: JobDirectory) -> list[Path]:
    """Raise `InputError` for a renamed copy of a journal, which would be counted as a second dose."""
    paths_by_id: dict[str, Path] = {}
    for path in directory.list_journals():
        first_path = paths_by_id.setdefault(get_sortie_id(path), path)
        if first_path != path:
            raise InputError(f"Journals {first_path} and {path.name} are copies of one sortie. Keep only the longer.")
    return list(paths_by_id.values())


def _build_map(job: Job, volumes_by_reader: Mapping[JournalReader, SortieVolumes]) -> AsAppliedMap:
    wetted_tables = [volumes.wetted_strips for volumes in volumes_by_reader.values()]
    wetted_positions = np.concatenate([strips[column] for strips in wetted_tables for column in ("start", "end")])
    grid = build_job_grid(job, wetted_positions)
    applied = AsAppliedMap(grid, job, covers_whole_job=True)
    flown_job = job
    flown_allowed_mask = None
    for reader, volumes in volumes_by_reader.items():
        assert reader.header
        if volumes.has_sprayed and (reader.flown_job or job) is not flown_job:
            flown_job = reader.flown_job or job
            flown_allowed_mask = grid.rasterize_area(
                reproject_area(flown_job.allowed_wkt, flown_job.origin, job.origin)
            )
        applied.add_sortie(reader, volumes, reader.header.rig, flown_allowed_mask)
    return applied


def _describe_job_as_flown(job: Job, sorties: Sequence[SortieEntry]) -> JobDescription:
    """Describe `job` with the details that the sorties sprayed with, and None for each in which they differ."""
    description = dict(describe_job(job))
    for name in FLOWN_DETAIL_NAMES:
        values_json = list(group_sorties_by_detail(sorties, name))
        if values_json:
            description[name] = json.loads(values_json[0]) if len(values_json) == 1 else None
    if description["product_unit"] is None:
        description["product_per_l"] = None
    return cast(JobDescription, description)


def _describe_sortie(reader: JournalReader, volumes: SortieVolumes, job: Job) -> SortieEntry:
    header = reader.header
    assert header
    flown_job = reader.flown_job or job
    details, added_names = merge_later_details(flown_job.details, job.details)
    flown_with = describe_job(flown_job, details)
    period = _find_sortie_period(volumes, reader.unix_at_zero_s)
    metrics = VolumeTotals([volumes]).compute_metrics(flown_with["product_per_l"])
    strips = volumes.wetted_strips
    shapes = [
        (area.name, load_sensitive_shape(_reproject_sensitive_area(area, flown_job, job)))
        for area in flown_job.sensitive_areas
    ]
    samples = select_spraying_conditions(reader.conditions, strips)
    return {
        "sortie": reader.path.stem,
        "flight_record": header.record_name,
        "job_sha256": header.job_sha256,
        "as_job_now_stands": reader.flown_job is job,
        "flown_with": flown_with,
        "details_added_later": added_names,
        "is_revision_known": reader.flown_job is not None,
        "whole": reader.is_complete,
        "sprayed": volumes.has_sprayed,
        **period,
        "margin_allowed_for_drift": header.version > 1 or header.rig.droplets is not None,
        "alarm_count": len(reader.alarms),
        **metrics,
        **_collect_details(period, metrics, samples, compute_sortie_amounts(details.tank_mix, metrics), job),
        "passes": describe_passes(reader.conditions, strips, shapes, reader.unix_at_zero_s),
    }


def _reproject_sensitive_area(area: SensitiveArea, flown_job: Job, job: Job) -> SensitiveArea:
    return area.model_copy(update={"wkt": reproject_area(area.wkt, flown_job.origin, job.origin).wkt})


def _describe_total(
    job: Job,
    description: JobDescription,
    applied: AsAppliedMap,
    sorties: Sequence[SortieEntry],
    samples: Sequence[SprayConditions],
) -> JobTotals:
    period = _find_job_period(sorties)
    metrics = applied.compute_metrics(description["product_per_l"])
    product_amounts = sum_sortie_amounts(sorties, metrics["commanded"]["area_m2"])

    def find_interval_end(name: Literal["reentry_interval_h", "preharvest_interval_days"], unit_h: int) -> str | None:
        """If the sorties and the present job differ in an interval, the longest applies."""
        intervals = [getattr(job.details, name), *(sortie["flown_with"][name] for sortie in sorties)]
        longest = max((interval for interval in intervals if interval is not None), default=None)
        if longest is None:
            return None
        return format_local_time(period["end_utc"], job.details.time_zone, delay_h=longest * unit_h)

    return {
        **period,
        **metrics,
        **_collect_details(period, metrics, samples, product_amounts, job),
        "reentry_from_local": find_interval_end("reentry_interval_h", 1),
        "harvest_from_local": find_interval_end("preharvest_interval_days", 24),
    }


def _collect_details(
    period: SprayPeriod,
    metrics: StripMetrics,
    samples: Sequence[SprayConditions],
    product_amounts: list[ProductAmount],
    job: Job,
) -> ApplicationSummary:
    return {
        "start_local": format_local_time(period["start_utc"], job.details.time_zone),
        "end_local": format_local_time(period["end_utc"], job.details.time_zone),
        "conditions": summarize_conditions(samples),
        "product_amounts": product_amounts,
        "us_units": {basis: _convert_to_us_units(metrics[basis]) for basis in BASES},
    }


def _convert_to_us_units(amounts: AppliedAmounts) -> UsAmounts:
    return {
        "area_ac": round_optional(US.area.convert(amounts["area_m2"]), 4),
        "volume_gal": round_optional(US.volume.convert(amounts["volume_l"]), 3),
        "dose_gal_ac": round_optional(US.rate.convert(amounts["dose_l_ha"]), 3),
    }


def _find_sortie_period(volumes: SortieVolumes, unix_at_zero_s: float | None) -> SprayPeriod:
    if unix_at_zero_s is None or not volumes.has_sprayed:
        return {"start_utc": None, "end_utc": None}
    strips = volumes.wetted_strips
    return {
        "start_utc": format_utc(unix_at_zero_s + float(strips["start_s"].min())),
        "end_utc": format_utc(unix_at_zero_s + float(strips["end_s"].max())),
    }


def _find_job_period(sorties: Sequence[SortieEntry]) -> SprayPeriod:
    """The start is unknown if the first spraying sortie had no GPS time, and the end if the last had none."""
    starts = [sortie["start_utc"] for sortie in sorties if sortie["sprayed"]]
    ends = [sortie["end_utc"] for sortie in sorties if sortie["sprayed"]]
    return {
        "start_utc": min(filter(None, starts)) if starts and starts[0] else None,
        "end_utc": max(filter(None, ends)) if ends and ends[-1] else None,
    }
