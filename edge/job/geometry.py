"""A job's outline and no-fly area as shapely geometry, in metres east (x) and north (y) of its origin."""

import math
from collections.abc import Iterable

import shapely
from shapely.geometry.base import BaseGeometry

from edge.config.job import Exclusion, Job

ARC_SEGMENT_COUNT = 8  # per quarter circle
ROUNDING_TOLERANCE_M = 0.005  # stored coordinates are rounded to millimetres
ARC_TOLERANCE_FRACTION = 0.02  # of a buffer: two polygonal approximations of its arcs differ by less


def buffer_conservatively(geometry: BaseGeometry, distance_m: float) -> BaseGeometry:
    """Arcs are approximated by chords, so the distance is increased until no chord cuts into the buffer."""
    if not distance_m:
        return geometry
    return geometry.buffer(distance_m / math.cos(math.pi / 4 / ARC_SEGMENT_COUNT), ARC_SEGMENT_COUNT)


def fill_holes(area: BaseGeometry) -> BaseGeometry:
    return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area))))


def extract_holes(area: BaseGeometry) -> list[BaseGeometry]:
    return [hole for hole in shapely.get_parts(fill_holes(area).difference(area)) if hole.area]


def merge_exclusions(exclusions: Iterable[Exclusion]) -> BaseGeometry:
    """Return the union of `exclusions` with their buffers."""
    return shapely.union_all(
        [
            buffer_conservatively(shapely.make_valid(shapely.from_wkt(exclusion.wkt)), exclusion.buffer_m)
            for exclusion in exclusions
        ]
    )


def build_outline(job: Job) -> BaseGeometry:
    """Return the field with its holes filled. The holes are exclusions."""
    return fill_holes(shapely.from_wkt(job.field_wkt))


def list_exclusions(job: Job) -> tuple[Exclusion, ...]:
    """Return the job's exclusions. Those of a version 1 job are recovered, include their buffers, and are no-fly."""
    return job.exclusions if job.version > 1 else _recover_exclusions(job)


def build_no_fly_area(job: Job) -> shapely.MultiPolygon:
    """Return the union of the exclusions that may not be overflown, with their buffers. It may be empty."""
    area = merge_exclusions(exclusion for exclusion in list_exclusions(job) if not exclusion.overfly)
    return shapely.MultiPolygon([part for part in shapely.get_parts(area) if isinstance(part, shapely.Polygon)])


def _recover_exclusions(job: Job) -> tuple[Exclusion, ...]:
    """Separate the ground that is not allowed into the boundary's buffer and the exclusions.

    An exclusion that reaches the boundary's buffer is extended across it. One wholly inside it cannot be recovered.
    """
    outline = build_outline(job)
    allowed_area = shapely.from_wkt(job.allowed_wkt)
    buffer_m = float(allowed_area.distance(outline.boundary))
    tolerance_m = ROUNDING_TOLERANCE_M + ARC_TOLERANCE_FRACTION * buffer_m
    forbidden_area = outline.difference(allowed_area)
    inner_outline = outline.buffer(-buffer_m - tolerance_m)
    boundary_strip = forbidden_area.difference(inner_outline)
    exclusions = []
    for part in shapely.get_parts(forbidden_area.intersection(inner_outline)):
        if not part.area:
            continue
        shape = part
        if part.dwithin(boundary_strip, ROUNDING_TOLERANCE_M):
            shape = part.union(part.buffer(buffer_m + 2 * tolerance_m).intersection(boundary_strip))
        exclusions.append(Exclusion(wkt=shapely.to_wkt(shape, 3)))
    return tuple(exclusions)
