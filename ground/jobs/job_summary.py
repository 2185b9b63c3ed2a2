"""A job's details, rates and progress, for `inspect` and the console."""

import numpy as np
from typing_extensions import TypedDict

from edge.job.directory import JobDirectory
from edge.job.geometry import list_exclusions
from ground.jobs.application_record import build_application_record, has_sorties
from ground.jobs.coverage_status import NOT_FLOWN, CoverageStatus, build_job_grid
from ground.jobs.job_description import describe_details, describe_job
from ground.jobs.record_schema import DetailsDescription, RateDescription, SensitiveAreaDescription
from ground.jobs.units import M2_PER_HA


class JobProgress(TypedDict):
    """The fraction is of the ground that is treated or remains. The safety margin and spared ground are neither."""

    treated_m2: float
    volume_l: float | None  # as commanded
    remaining_m2: float
    remaining_m2_by_reason: dict[str, float]
    remaining_l: float | None  # None without a rate; with rates by grade, at the highest
    margin_m2: float
    completed_fraction: float
    start_utc: str | None
    end_utc: str | None


class JobSummary(TypedDict):
    units: str
    field_m2: float
    allowed_m2: float
    exclusion_count: int
    no_fly_exclusion_count: int
    sensitive_areas: list[SensitiveAreaDescription]
    details: DetailsDescription
    rate: RateDescription | None
    rates_l_ha: list[float]  # every rate above 0, ascending
    progress: JobProgress
    warnings: list[str]


def summarize_job(directory: JobDirectory) -> JobSummary:
    """Read every journal. Raises `InputError` if one is corrupt."""
    job = directory.job
    description = describe_job(job)
    exclusions = list_exclusions(job)
    progress, warnings = _measure_progress(directory)
    return {
        "units": job.units,
        "field_m2": description["field_m2"],
        "allowed_m2": description["allowed_m2"],
        "exclusion_count": len(exclusions),
        "no_fly_exclusion_count": sum(not exclusion.overfly for exclusion in exclusions),
        "sensitive_areas": description["sensitive_areas"],
        "details": describe_details(job.details),
        "rate": description["rate"],
        "rates_l_ha": sorted({round(rate_l_ha, 4) for rate_l_ha in job.dose.rates_l_ha}) if job.dose else [],
        "progress": progress,
        "warnings": warnings,
    }


def _measure_progress(directory: JobDirectory) -> tuple[JobProgress, list[str]]:
    if not has_sorties(directory):
        missing_ids = directory.find_missing_sorties()
        warnings = [f"The journal of sortie {sortie_id} is missing." for sortie_id in missing_ids]
        return _describe_unflown_job(CoverageStatus(build_job_grid(directory.job), directory.job)), warnings
    applied, record = build_application_record(directory)
    total = record["total"]
    treated_m2 = total["commanded"]["area_m2"] or 0
    progress: JobProgress = {
        "treated_m2": treated_m2,
        "volume_l": total["commanded"]["volume_l"],
        "remaining_m2": total["missed_m2"],
        "remaining_m2_by_reason": total["missed_m2_by_reason"],
        "remaining_l": _compute_required_volume_l(applied.status, applied.missed_mask),
        "margin_m2": total["margin_m2"],
        "completed_fraction": round(treated_m2 / (treated_m2 + total["missed_m2"]), 3) if total["missed_m2"] else 1.0,
        "start_utc": total["start_utc"],
        "end_utc": total["end_utc"],
    }
    return progress, record["warnings"]


def _describe_unflown_job(status: CoverageStatus) -> JobProgress:
    pending_mask = status.compute_pending_mask()
    remaining_m2 = round(int(np.count_nonzero(pending_mask)) * status.grid.cell_size_m**2, 1)
    return {
        "treated_m2": 0.0,
        "volume_l": 0.0,
        "remaining_m2": remaining_m2,
        "remaining_m2_by_reason": {NOT_FLOWN: remaining_m2},
        "remaining_l": _compute_required_volume_l(status, pending_mask),
        "margin_m2": 0.0,
        "completed_fraction": 0.0,
        "start_utc": None,
        "end_utc": None,
    }


def _compute_required_volume_l(status: CoverageStatus, mask: np.ndarray) -> float | None:
    if not (status.job and status.job.dose):
        return None
    if status.prescribed_l_ha is None:
        rate_sum_l_ha = max(status.job.dose.rates_l_ha) * int(np.count_nonzero(mask))
    else:
        rate_sum_l_ha = float(status.prescribed_l_ha.sum(where=mask, dtype=float))
    return round(rate_sum_l_ha * status.grid.cell_size_m**2 / M2_PER_HA, 2)
