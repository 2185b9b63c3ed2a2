"""Parsing of areas drawn in a ground station: Mission Planner polygons and fences, and QGroundControl plans."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import shapely

from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from ground.geo.feature import Feature, FeatureRole, buffer_geometry
from ground.geo.map_files import MapError

CIRCLE_SEGMENT_COUNT = 64  # What shapely's `buffer` produces by default.
IS_INCLUSION_BY_VERTEX_COMMAND = {
    mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION: True,
    mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION: False,
}
IS_INCLUSION_BY_CIRCLE_COMMAND = {
    mavlink.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION: True,
    mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION: False,
}


def parse_poly(text: str, is_fence: bool = False) -> list[Feature]:
    """Parse a polygon or an ArduPilot fence list: one latitude and longitude per line, with `#` comments.

    A fence list starts with its return point, which is not a vertex. It is recognized by `is_fence`, or because the
    last line repeats the second.
    """
    vertices = []
    for line_number, line in enumerate(text.splitlines(), 1):
        content = line.partition("#")[0].strip()
        if content:
            vertices.append(_parse_vertex(content, line_number))
    if len(vertices) > 1 and vertices[0] != vertices[-1] and (is_fence or vertices[1] == vertices[-1]):
        del vertices[0]
    if len(set(vertices)) < 3:
        raise MapError("has fewer than three vertices. Draw the complete outline.")
    return [Feature(_build_polygon(vertices))]


def _parse_vertex(line: str, line_number: int) -> tuple[float, float]:
    degrees = r"([-+]?\d+(?:[.,]\d+)?)"
    match = re.fullmatch(rf"{degrees}[\s,;]+{degrees}[,;]?", line)
    is_single_decimal = re.fullmatch(r"[-+]?\d+,\d+", line)
    if not match or is_single_decimal:
        raise MapError(
            f"has {line[:40]!r} on line {line_number}. Each line must be a latitude and a longitude in degrees."
        )
    return float(match[1].replace(",", ".")), float(match[2].replace(",", "."))


def _build_polygon(lat_lon_deg: Iterable[Sequence[float]]) -> shapely.Polygon:
    return shapely.Polygon([(vertex[1], vertex[0]) for vertex in lat_lon_deg])


def parse_fence_items(items: Sequence[MissionCommand]) -> list[Feature]:
    """Parse a fence saved as waypoints. Parameter 1 is a circle's radius, or the vertex count of a vertex's polygon."""
    polygons = []
    circles = []
    vertices = []
    for item in items:
        position = (item.lat_deg, item.lon_deg)
        if item.command in IS_INCLUSION_BY_CIRCLE_COMMAND:
            circle = {"center": position, "radius": item.params[0]}
            circles.append({"circle": circle, "inclusion": IS_INCLUSION_BY_CIRCLE_COMMAND[item.command]})
        elif item.command in IS_INCLUSION_BY_VERTEX_COMMAND:
            vertices.append(position)
            if len(vertices) == item.params[0]:
                polygons.append({"polygon": vertices, "inclusion": IS_INCLUSION_BY_VERTEX_COMMAND[item.command]})
                vertices = []
    if vertices:
        raise MapError("has a fence polygon with missing vertices. Save the fence again.")
    return parse_plan_areas({"geoFence": {"polygons": polygons, "circles": circles}})


def parse_plan_areas(plan: dict[str, Any]) -> list[Feature]:
    """Return the survey areas and the fences of a decoded QGroundControl plan."""
    surveys = [item for item in plan.get("mission", {}).get("items", []) if item.get("polygon")]
    features = [
        Feature(_build_polygon(survey["polygon"]), name=f"survey {number}") for number, survey in enumerate(surveys, 1)
    ]
    for number, (area, is_inclusion) in enumerate(_parse_geofence(plan.get("geoFence", {})), 1):
        role = FeatureRole.INCLUSION_FENCE if is_inclusion else FeatureRole.EXCLUSION
        features.append(Feature(area, name=f"fence {number}", role=role))
    if not features:
        raise MapError(
            "is a mission that contains no area. "
            "Draw a fence or a survey in QGroundControl, or save a polygon as .poly."
        )
    return features


def _parse_geofence(geofence: dict[str, Any]) -> Iterator[tuple[shapely.Polygon, bool]]:
    """Yield each fence's polygon, and whether it is an inclusion fence."""
    if geofence.get("polygon"):  # Version 1 of the format has a single inclusion polygon.
        yield _build_polygon(geofence["polygon"]), True
    for entry in geofence.get("polygons", []):
        yield _build_polygon(entry["polygon"]), entry["inclusion"]
    for entry in geofence.get("circles", []):
        lat_deg, lon_deg, *_ = entry["circle"]["center"]
        radius_m = entry["circle"]["radius"]
        if not radius_m > 0:
            raise MapError(f"has a fence circle of radius {radius_m}. Delete it, or set a positive radius.")
        # The polygon is inscribed in an inclusion circle, and circumscribed about an exclusion circle.
        if not entry["inclusion"]:
            radius_m /= math.cos(math.pi / CIRCLE_SEGMENT_COUNT)
        yield buffer_geometry(shapely.Point(lon_deg, lat_deg), radius_m), entry["inclusion"]
