"""Conversion of hand-drawn or GPS-logged outlines to valid polygons."""

import re

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from shapely.ops import substring

from ground.geo.feature import compute_area_ha, compute_metres_per_degree, extract_polygons
from ground.geo.map_files import MapError

# Self-intersections of up to 1 m2 are repaired: a stationary GPS receiver logs such loops.
MAX_REPAIRED_LOOP_HA = 1e-4
MAX_CLOSING_GAP_FRACTION = 0.1  # Of a line's length.
# A recorded lap that continues past its start retraces its first part within this distance.
MAX_RETRACE_OFFSET_M = 5
MIN_OVERRUN_M = 0.1
MIN_LAP_LENGTH_M = 20 * MAX_RETRACE_OFFSET_M


def can_enclose_area(part: BaseGeometry) -> bool:
    """Return whether `part` is a polygon or line whose points are not all collinear."""
    return isinstance(part, shapely.Polygon | shapely.LineString) and part.convex_hull.area > 0


def is_open_line(part: BaseGeometry) -> bool:
    """A line drawn around a pond seldom ends exactly at its start, so one with a small gap counts as closed."""
    if not isinstance(part, shapely.LineString):
        return False
    gap = np.hypot(*np.subtract(part.coords[0], part.coords[-1]))
    return bool(gap > MAX_CLOSING_GAP_FRACTION * part.length)


def compute_enclosed_area(line: shapely.LineString) -> BaseGeometry:
    """Close `line` and return the union of all the regions that it bounds, whatever its self-intersections."""
    points = shapely.get_coordinates(line)
    # A union nodes the line, and unlike shapely.node it converges on nearly collinear overlaps.
    noded = shapely.union_all([shapely.LineString(np.vstack([points, points[:1]]))])
    return shapely.union_all(extract_polygons(shapely.polygonize([noded])))


def build_valid_area(part: BaseGeometry, name: str) -> BaseGeometry:
    """Return the valid area of a polygon or an enclosing line. A large self-intersection raises `MapError`."""
    polygon = part if isinstance(part, shapely.Polygon) else shapely.Polygon(part.coords)
    if polygon.is_valid:
        return polygon
    shell, *holes = [_repair_ring(ring, name) for ring in shapely.get_rings(polygon)]
    return shell.difference(shapely.union_all(holes))


def _repair_ring(ring: shapely.LinearRing, name: str) -> BaseGeometry:
    original = shapely.Polygon(ring)
    repaired = shapely.MultiPolygon(extract_polygons(shapely.make_valid(original)))
    if repaired.area and abs(compute_area_ha(repaired) - compute_area_ha(original)) > MAX_REPAIRED_LOOP_HA:
        # An exporter may have reversed the ring, to give it the orientation that its format requires.
        for track in (ring, ring.reverse()):
            single_lap = _trim_retraced_end(track)
            if single_lap is not None:
                return _repair_ring(single_lap, name)
        # GEOS reports "Self-intersection[x y]".
        lon_deg, lat_deg = map(float, re.findall(r"\[(\S+) (\S+)\]", shapely.is_valid_reason(original))[0])
        raise MapError(
            f"has an outline, {name!r}, that crosses itself at latitude {lat_deg:.6f}, longitude {lon_deg:.6f}. "
            "Put its vertices in order."
        )
    return repaired


def _trim_retraced_end(ring: shapely.LinearRing) -> shapely.LinearRing | None:
    """Cut a recorded lap where it passes its start. Return None unless the remainder retraces the lap's first part."""
    metres_per_degree = compute_metres_per_degree(ring)
    points_m = (shapely.get_coordinates(ring) - ring.coords[0]) * metres_per_degree
    # The segment that closes the ring was not driven.
    track = shapely.LineString(points_m[: np.flatnonzero(points_m.any(axis=1))[-1] + 1])
    second_half = substring(track, track.length / 2, track.length)
    lap_length_m = track.length / 2 + second_half.project(shapely.Point(0, 0))
    overrun_m = track.length - lap_length_m
    if lap_length_m < MIN_LAP_LENGTH_M or overrun_m < MIN_OVERRUN_M:
        return None
    # The length is doubled because the two passes differ in length.
    first_part = substring(track, 0, min(2 * overrun_m, lap_length_m))
    overrun = substring(track, lap_length_m, track.length)
    passes_start = np.hypot(*overrun.coords[0]) <= MAX_RETRACE_OFFSET_M
    if not (passes_start and first_part.buffer(MAX_RETRACE_OFFSET_M).covers(overrun)):
        return None
    lap_m = shapely.get_coordinates(substring(track, 0, lap_length_m))
    return shapely.LinearRing(lap_m / metres_per_degree + ring.coords[0]) if len(lap_m) > 3 else None
