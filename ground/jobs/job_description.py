"""Describes a job for the application record, and merges the details that were added after a sortie was flown."""

from typing import Any, cast

import shapely

from calibration.geometry.position import from_xy
from edge.config.job import ApplicationRate, Job, JobDetails
from edge.job.directory import compute_job_hash
from ground.jobs.record_schema import DetailsDescription, JobDescription, RateDescription
from ground.jobs.units import US

# What was in the tank is known before a flight, so a later revision never supplies it.
TANK_CONTENT_NAMES = "product", "product_per_l", "product_unit", "products", "authorisation"
MIX_SEPARATOR = " + "


def describe_job(job: Job, details: JobDetails | None = None) -> JobDescription:
    """`details` defaults to the job's own."""
    field = shapely.from_wkt(job.field_wkt)
    centre = field.centroid if field.contains(field.centroid) else field.point_on_surface()
    latitude_deg, longitude_deg = job.origin.to_lat_lon_deg(from_xy(centre.x, centre.y))
    return {
        "job": job.name,
        "job_sha256": compute_job_hash(job),
        **describe_details(details or job.details),
        "latitude_deg": round(latitude_deg, 6),
        "longitude_deg": round(longitude_deg, 6),
        "field_m2": round(field.area, 1),
        "allowed_m2": round(shapely.from_wkt(job.allowed_wkt).area, 1),
        "spray": job.spray,
        "rate": _describe_rate(job.dose) if job.dose else None,
        "sensitive_areas": [
            {"name": area.name, "downwind_buffer_m": round(area.downwind_buffer_m, 4)} for area in job.sensitive_areas
        ],
    }


def describe_details(details: JobDetails) -> DetailsDescription:
    """`products` always lists the mix, and `product` and `authorisation` join the values of all its products."""
    mix = details.tank_mix
    description = details.model_dump(mode="json")
    description["products"] = [product.model_dump(mode="json") for product in mix]
    if details.products:
        description["product"] = MIX_SEPARATOR.join(product.name for product in mix)
        if any(product.authorisation for product in mix):
            description["authorisation"] = MIX_SEPARATOR.join(product.authorisation or "not stated" for product in mix)
    if len(mix) == 1:
        description["product_per_l"] = mix[0].per_l
        description["product_unit"] = mix[0].unit
    return cast(DetailsDescription, description)


def merge_later_details(flown: JobDetails, present: JobDetails) -> tuple[JobDetails, list[str]]:
    """Return `flown` with the details that it lacks and `present` has, and their names. Remarks are the latest."""
    changes: dict[str, Any] = {
        name: value
        for name, value in present
        if name not in TANK_CONTENT_NAMES and value is not None and getattr(flown, name) is None
    }
    if present.remarks not in (None, flown.remarks):
        changes["remarks"] = present.remarks
    names = list(changes)
    authorisations = {product.name: product.authorisation for product in present.tank_mix if product.name}
    mix = tuple(
        product.model_copy(update={"authorisation": product.authorisation or authorisations.get(product.name)})
        for product in flown.tank_mix
    )
    if mix != flown.tank_mix:
        changes |= {"products": mix} if flown.products else {"authorisation": mix[0].authorisation}
        names.append("authorisation")
    return flown.model_copy(update=changes), names


def _describe_rate(dose: ApplicationRate) -> RateDescription:
    return {
        "max_l_ha": round(dose.max_l_ha, 4),
        "l_ha": None if dose.l_ha is None else round(dose.l_ha, 4),
        "by_grade": {label: round(rate_l_ha, 4) for label, rate_l_ha in dose.by_grade.items()},
        "prescription": dose.prescription.about if dose.prescription else None,
        "max_gal_ac": round(dose.max_l_ha / US.rate.metric_size, 4),
        "gal_ac": None if dose.l_ha is None else round(dose.l_ha / US.rate.metric_size, 4),
    }
