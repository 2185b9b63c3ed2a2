"""The autopilot's geofence for a sortie: it excludes the no-fly area, and includes the field and the route."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import shapely

from calibration.geometry.geodesy import LocalFrame
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from ground.geo.feature import extract_polygons
from ground.geo.mission_files import FenceAndRally
from ground.jobs.planning.airspace import Airspace, enclose_coarsely
from ground.jobs.planning.polylines import to_coordinates
from ground.jobs.planning.sorties import Sortie

INCLUSION_MARGIN_M = 5.0  # beyond the route and the outline, so that an overshoot is no breach
INCLUSION_TOLERANCE_M = 1.5
EXCLUSION_TOLERANCE_M = 0.4
SORTIE_MARGIN_M = 20.0  # around one sortie's route, if the whole field's fence is too large
NEARBY_DISTANCE_M = 100.0
MAX_POINT_COUNT = 70  # what ArduPilot stores without an SD card on every board; a circle counts as two


class FenceCircle(NamedTuple):
    centre: shapely.Point
    radius_m: float


class Fence(NamedTuple):
    """Coordinates are metres east (x) and north (y) of the job's origin."""

    inclusion: shapely.Polygon | None
    exclusions: list[shapely.Polygon | FenceCircle]

    @property
    def point_count(self) -> int:
        polygons = [shape for shape in (self.inclusion, *self.exclusions) if isinstance(shape, shapely.Polygon)]
        circle_count = sum(isinstance(shape, FenceCircle) for shape in self.exclusions)
        return 2 * circle_count + int(np.sum(shapely.get_num_coordinates(polygons))) - len(polygons)


def build_fences(airspace: Airspace, sorties: list[Sortie], has_inclusion: bool) -> list[Fence]:
    """Return a fence for each sortie. It is the same for all, unless that would exceed `MAX_POINT_COUNT`.

    Pass `has_inclusion` only if the take-off position is known: the aircraft cannot arm outside an inclusion.
    """
    if not sorties:
        return []
    routes = [
        shapely.linestrings(to_coordinates(np.array([waypoint.position for waypoint in sortie.waypoints])))
        for sortie in sorties
    ]
    padded_outline = airspace.outline.buffer(INCLUSION_TOLERANCE_M)
    shapely.prepare(padded_outline)
    # The legs outside the outline recur in every sortie.
    outside_legs = {
        frozenset(map(tuple, leg))
        for legs in map(_list_legs, routes)
        for leg in legs[~shapely.covers(padded_outline, shapely.linestrings(legs))].tolist()
    }
    flown_area = shapely.union_all(
        [airspace.outline, *(shapely.multipoints([*leg]).convex_hull for leg in outside_legs)]
    )
    if has_inclusion:
        limit = enclose_coarsely(flown_area, INCLUSION_MARGIN_M, INCLUSION_TOLERANCE_M)
    else:
        limit = flown_area.convex_hull.buffer(NEARBY_DISTANCE_M)
    blocked_area = enclose_coarsely(airspace.no_fly_area, 0, EXCLUSION_TOLERANCE_M)
    area = _select_part(limit.difference(blocked_area), routes[0])
    inclusion = shapely.Polygon(area.exterior) if has_inclusion else None
    obstacles = [shapely.Polygon(ring) for ring in area.interiors]
    if not has_inclusion:  # no inclusion stands in for the obstacles that reach the limit
        obstacles += [
            part for part in extract_polygons(blocked_area) if not part.interiors and part.intersects(area.exterior)
        ]
    exclusions = [_fit_circle(obstacle) or obstacle for obstacle in obstacles]
    if Fence(inclusion, exclusions).point_count <= MAX_POINT_COUNT:
        return [Fence(inclusion, exclusions)] * len(sorties)

    tree = shapely.STRtree(obstacles)
    fences = []
    for route in routes:
        corridor = route.simplify(INCLUSION_MARGIN_M, preserve_topology=False).buffer(SORTIE_MARGIN_M, quad_segs=2)
        hull = shapely.Polygon(corridor.exterior).simplify(SORTIE_MARGIN_M / 3)
        nearby_exclusions = [exclusions[index] for index in sorted(tree.query(hull, "intersects"))]
        fences.append(Fence(inclusion and _select_part(inclusion.intersection(hull), route), nearby_exclusions))
    return fences


def _list_legs(route: shapely.LineString) -> np.ndarray:
    coordinates = shapely.get_coordinates(route)
    return np.stack([coordinates[:-1], coordinates[1:]], axis=1)


def _select_part(area: Any, route: shapely.LineString) -> shapely.Polygon:
    return next(part for part in extract_polygons(area) if part.intersects(shapely.get_point(route, 0)))


def _fit_circle(obstacle: shapely.Polygon) -> FenceCircle | None:
    """Return the circle around `obstacle`, if it is hardly larger."""
    centre = obstacle.centroid
    radius_m = float(shapely.distance(centre, shapely.points(obstacle.exterior.coords)).max())
    is_round = (
        obstacle.contains(centre) and radius_m - centre.distance(obstacle.exterior) <= 1.5 * EXCLUSION_TOLERANCE_M
    )
    return FenceCircle(centre, radius_m) if is_round else None


def _list_shapes_deg(fence: Fence, origin: LocalFrame) -> list[tuple[shapely.Polygon | FenceCircle, list[list[float]]]]:
    """Return each shape with the latitude and longitude of its centre or its vertices, without repeating the first."""
    shapes = [*([fence.inclusion] if fence.inclusion else []), *fence.exclusions]
    if not shapes:
        return []
    geometries = np.array([shape.centre if isinstance(shape, FenceCircle) else shape for shape in shapes], object)
    vertices_deg = iter(origin.unproject_points(shapely.get_coordinates(geometries))[:, ::-1].round(8).tolist())
    return [
        (shape, list(islice(vertices_deg, count))[: max(count - 1, 1)])
        for shape, count in zip(shapes, shapely.get_num_coordinates(geometries).tolist(), strict=True)
    ]


def build_fence_items(fence: Fence, origin: LocalFrame) -> list[MissionCommand]:
    frame = mavlink.MAV_FRAME_GLOBAL
    items = []
    for shape, vertices_deg in _list_shapes_deg(fence, origin):
        if isinstance(shape, FenceCircle):
            command = mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION
            size = round(shape.radius_m, 2)
        else:
            command = mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION
            if shape is fence.inclusion:
                command = mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION
            size = len(vertices_deg)
        items += [MissionCommand(command, lat, lon, 0, (size, 0, 0, 0), frame) for lat, lon in vertices_deg]
    return items


def add_fence_to_plan(plan_sections: FenceAndRally, fence: Fence, origin: LocalFrame) -> FenceAndRally:
    """Return QGroundControl's `plan_sections` with the shapes of `fence` appended."""
    circles = list(plan_sections.geofence.get("circles", []))
    polygons = list(plan_sections.geofence.get("polygons", []))
    for shape, vertices_deg in _list_shapes_deg(fence, origin):
        entry: dict[str, object] = {"inclusion": shape is fence.inclusion, "version": 1}
        if isinstance(shape, FenceCircle):
            circle = {"center": vertices_deg[0], "radius": round(shape.radius_m, 2)}
            circles.append({"circle": circle, **entry})
        else:
            polygons.append({"polygon": vertices_deg, **entry})
    return plan_sections._replace(geofence={**plan_sections.geofence, "circles": circles, "polygons": polygons})
