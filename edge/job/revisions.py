"""Whether two revisions of a job are the same application: one product on one field."""

from typing import Any

import numpy as np

from calibration.geometry.geodesy import LocalFrame
from edge.config.job import Job

MIN_FIELD_OVERLAP_FRACTION = 0.5  # of the smaller field


def find_revision_conflict(flown_job: Job, job: Job) -> str | None:
    """Return why ground sprayed under `flown_job` is not coverage of `job`, or None if it is."""
    if flown_job is job:
        return None
    flown_products = _list_product_names(flown_job)
    if flown_products and flown_products != _list_product_names(job):
        return f"with another product ({', '.join(flown_products)})"
    if _compute_overlap_fraction(flown_job, job) < MIN_FIELD_OVERLAP_FRACTION:
        return "on another field ({:.5f}, {:.5f})".format(*flown_job.origin_deg)
    return None


def _list_product_names(job: Job) -> list[str]:
    return sorted(product.name for product in job.details.tank_mix if product.name)


def reproject_area(area_wkt: str, source: LocalFrame, target: LocalFrame) -> Any:
    """Return an area given in metres east and north of `source`, in metres east and north of `target`."""
    import shapely  # loaded only for a job

    def reproject_points(points: np.ndarray) -> np.ndarray:
        return target.project_points(source.unproject_points(points))

    return shapely.transform(shapely.from_wkt(area_wkt), reproject_points)


def _compute_overlap_fraction(flown_job: Job, job: Job) -> float:
    import shapely

    flown_field = shapely.make_valid(reproject_area(flown_job.field_wkt, flown_job.origin, job.origin))
    field = shapely.from_wkt(job.field_wkt)
    return float(flown_field.intersection(field).area / min(flown_field.area, field.area))
