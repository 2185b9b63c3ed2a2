"""Checks of the job: that the rig can perform it, that its journals are readable, and that its field is nearby."""

from collections.abc import Iterator, Sequence

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory
from edge.job.validation import check_distance_to_field, validate_rig_for_job
from edge.preflight.result import FAIL, PASS, CheckResult


def check_job(
    rig: Rig, job_directory: JobDirectory | None, grade_labels: Sequence[str], aircraft_position: LocalFrame | None
) -> Iterator[CheckResult]:
    """`aircraft_position` is None if the autopilot has reported no position."""
    try:
        validate_rig_for_job(rig, job_directory.job if job_directory else None, grade_labels)
        if job_directory is None:
            yield CheckResult("job", PASS, "There is no job, and the rig's spray.boundary is none.")
            return
        CoverageStore(job_directory, rig)  # Reads every journal, as `fly` does at startup.
    except InputError as error:
        yield CheckResult("job", FAIL, str(error))
        return
    job = job_directory.job
    yield CheckResult("job", PASS, f"{job.name}, after {len(job_directory.list_journals())} sorties.")
    if aircraft_position is None:
        return
    distance_error = check_distance_to_field(job, aircraft_position.lat_deg, aircraft_position.lon_deg)
    if distance_error:
        yield CheckResult("field", FAIL, distance_error)
    else:
        yield CheckResult("field", PASS, "The field is near the aircraft.")
