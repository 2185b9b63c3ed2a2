"""Whether a rig can do a job, and whether the aircraft is at the field."""

from collections.abc import Sequence

from edge.common.errors import InputError
from edge.config.job import Job
from edge.config.placeholders import find_unmeasured_settings
from edge.config.rig import NO_CAMERA_ERROR, Rig
from edge.core.interlocks import MAX_DISTANCE_FROM_FIELD_M


def validate_rig_for_flight(rig: Rig, dry_run: bool = False, uses_camera: bool = True) -> None:
    """Raise one InputError that names everything in `rig` that may be replayed but not flown.

    A `dry_run` may lack only camera.tilt_deg, because `calibrate mount` measures that from a dry run's record.
    """
    errors = [NO_CAMERA_ERROR] if uses_camera and not rig.has_camera else []
    unmeasured = [name for name in find_unmeasured_settings(rig) if uses_camera or not name.startswith("camera.")]
    if unmeasured and not (dry_run and unmeasured == ["camera.tilt_deg"]):
        errors.append(
            f"The rig still has the starter's placeholders for {', '.join(unmeasured)}. "
            "Enter measured values, or run `sprayline calibrate`; see docs/guides/calibration.md."
        )
        if len(unmeasured) > len(rig.placeholder_paths):
            errors.append("If a measurement equals the starter's number, add a digit to it, such as 1.501 for 1.5.")
    if rig.wind.speed_m_s is not None:
        errors.append(
            "A wind in the rig never expires. Remove wind.speed_m_s and wind.from_deg, "
            "and pass --wind SPEED FROM_DEG or run `sprayline wind` before each flight."
        )
    if rig.droplets and rig.downwash_m_s is None:
        errors.append(
            "The rig has droplets but no downwash. Set droplets.downwash_m_s, "
            "or airframe.mass_kg, airframe.rotor_count and airframe.rotor_diameter_m to derive it."
        )
    if errors:
        raise InputError(" ".join(errors))


def validate_blanket_job(job: Job | None, has_grader: bool = False) -> None:
    """Raise InputError unless `job` can be sprayed with no spray model, and so with no camera."""
    if job is None or job.spray != "everywhere":
        raise InputError(
            "There is no spray model. Create one with `sprayline learn`, and pass it with --model. "
            "Only a job with `spray: everywhere` needs none."
        )
    if has_grader or (job.dose and job.dose.by_grade):
        raise InputError("Only ground that the spray model classifies as crop is graded. Pass --model and --grader.")


def validate_rig_for_job(rig: Rig, job: Job | None, grades: Sequence[str]) -> None:
    """Raise InputError if `rig` cannot do `job`. `grades` are the grader's labels, or empty without one."""
    if rig.pump and not rig.nozzles[0].flow_curve:
        raise InputError("The pump needs each nozzle's flow_l_min. Measure it with `sprayline calibrate nozzle`.")
    if job is None:
        if rig.spray.boundary is None:
            raise InputError(
                "There is no field boundary. Pass a job with --job, or set spray.boundary to none in the rig."
            )
        _validate_dose_ceiling(rig)
        return
    if not (rig.droplets or rig.spray.drift):
        raise InputError(
            "A boundary applies to where liquid lands. Add droplets to the rig, "
            "or set spray.drift to none to aim straight down with a wider margin."
        )
    if job.dose and not rig.nozzles[0].flow_curve:
        raise InputError("The job sets a rate, which needs each nozzle's flow. Add flow_l_min to the rig.")
    if rig.pump and not job.dose:
        raise InputError("The rig has a pump, so the job must say how much to apply. Add rate to the job.")
    if not job.dose:
        _validate_dose_ceiling(rig)
    unknown_grades = job.dose.by_grade.keys() - {label.lower() for label in grades} if job.dose else set()
    if unknown_grades:
        if not grades:
            raise InputError("The job's rate follows the nitrogen grade. Pass a grader with --grader.")
        raise InputError(
            f"The job has a rate for {min(unknown_grades)}, which is not a grade. Use {', '.join(grades)}."
        )


def _validate_dose_ceiling(rig: Rig) -> None:
    if rig.spray.min_speed_without_rate_m_s >= rig.spray.speed_m_s[1]:
        raise InputError(
            f"Without a job's rate, nothing is sprayed below {rig.spray.min_speed_without_rate_m_s:g} m/s, which "
            "spray.speed_m_s excludes. Set spray.cruise_speed_m_s to the mission's speed, or fly a job with a rate."
        )


def check_distance_to_field(job: Job, lat_deg: float, lon_deg: float) -> str | None:
    """Return an error message if the aircraft is far from the job's field, or else None."""
    from edge.core.geofence import Geofence  # shapely is loaded only for a job

    geofence = Geofence(job.allowed_wkt)
    distance_m = geofence.compute_distance_outside_bbox_m(job.origin.to_position(lat_deg, lon_deg))
    swapped_distance_m = geofence.compute_distance_outside_bbox_m(job.origin.to_position(lon_deg, lat_deg))
    if distance_m <= MAX_DISTANCE_FROM_FIELD_M:
        return None
    hint = "Check that it is the right job, and its boundary's projection."
    if swapped_distance_m <= 2 * MAX_DISTANCE_FROM_FIELD_M:
        hint = "Its boundary has latitude and longitude swapped: correct the file, and make the job again."
    return f"The field is about {distance_m / 1e3:,.0f} km from the aircraft, at {lat_deg:.5f}, {lon_deg:.5f}. {hint}"
