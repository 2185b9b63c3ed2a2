"""Where the aircraft's track may lie: inside the field's outline, and clear of the no-fly area.

A region is one connected part of that airspace. A path leaves it only to reach home or another part of the field.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.position import PositionNE, to_xy
from edge.common.errors import InputError
from edge.config.job import Job
from edge.job.geometry import buffer_conservatively, build_no_fly_area, build_outline
from ground.geo.feature import extract_polygons
from ground.jobs.planning.polylines import (
    build_segments,
    compute_cross_product,
    compute_stations_m,
    interpolate_positions,
    to_coordinates,
    to_positions,
)
from ground.jobs.planning.routing import BOUNDARY_TOLERANCE_M, Router

OUTLINE_TOLERANCE_M = 0.2
NO_FLY_TOLERANCE_M = 0.8  # the aircraft stops at each vertex of a detour, so few vertices are worth a wider one
SURROUNDINGS_MARGIN_M = 100
CLIP_CHUNK_LENGTH_M = 40  # the bounding box of a long diagonal would select most of the boundary's edges
MIN_PIECE_LENGTH_M = 0.3


def enclose_coarsely(area: BaseGeometry, distance_m: float, tolerance_m: float) -> BaseGeometry:
    """Return an area with few vertices that contains everything within `distance_m` of `area`."""
    required_area = buffer_conservatively(area, distance_m)
    parts = shapely.get_parts(buffer_conservatively(area, distance_m + tolerance_m))
    coarse_area = shapely.union_all(shapely.simplify(parts, 0.98 * tolerance_m))
    # Simplification can exceed its tolerance at the first vertex of a ring.
    shapely.prepare(coarse_area)
    uncovered_parts = [part for part in shapely.get_parts(required_area) if not coarse_area.covers(part)]
    return shapely.union_all([coarse_area, *uncovered_parts]) if uncovered_parts else coarse_area


class Airspace:
    def __init__(self, job: Job, clearance_m: float, overrun_m: float, home: PositionNE | None) -> None:
        """`clearance_m` is kept from the no-fly area. Raises `InputError` if `home` does not have it."""
        outline = build_outline(job)
        boundary_buffer_m = shapely.from_wkt(job.allowed_wkt).distance(outline.boundary)
        self.outline = outline.buffer(overrun_m - boundary_buffer_m - OUTLINE_TOLERANCE_M).simplify(OUTLINE_TOLERANCE_M)
        self.no_fly_area = build_no_fly_area(job)
        self._blocked_area = enclose_coarsely(self.no_fly_area, clearance_m, NO_FLY_TOLERANCE_M)
        if home is not None and shapely.intersects_xy(self._blocked_area, *to_xy(home)):
            raise InputError(
                f"--home is {self.no_fly_area.distance(shapely.Point(to_xy(home))):.1f} m from a no-fly exclusion's "
                f"buffer. Take off at least {clearance_m + NO_FLY_TOLERANCE_M + 0.1:.1f} m from it."
            )
        self._home = home
        self.regions = sorted(
            extract_polygons(self.outline.difference(self._blocked_area)), key=lambda part: -part.area
        )
        self._area = shapely.MultiPolygon(self.regions)
        self._padded_regions = shapely.buffer(self.regions, BOUNDARY_TOLERANCE_M, join_style="mitre")
        self._padded_area = shapely.union_all(self._padded_regions)
        shapely.prepare([self._area, self._padded_area, *self._padded_regions])
        self._edge_starts, self._edge_ends = _extract_edges(self._area)
        self._edge_tree = shapely.STRtree(build_segments(self._edge_starts, self._edge_ends))
        self._padded_edge_tree = shapely.STRtree(build_segments(*_extract_edges(self._padded_area)))
        self._routers: dict[int, Router] = {}
        self._crossings: dict[tuple[int | complex, int | complex], list[PositionNE] | None] = {}

    def find_region(self, position: PositionNE) -> int | None:
        """Return an index into `regions`."""
        x, y = to_xy(position)
        return next((index for index, part in enumerate(self._padded_regions) if shapely.contains_xy(part, x, y)), None)

    def is_visible(self, start: PositionNE, end: PositionNE) -> bool:
        """Whether the straight leg stays inside one region."""
        return start == end or bool(self._padded_area.covers(shapely.linestrings([to_xy(start), to_xy(end)])))

    def contains_triangles(self, corners: np.ndarray) -> np.ndarray:
        """`corners` has the shape (triangle count, 3)."""
        coordinates = to_coordinates(corners)
        is_inside = shapely.contains_xy(self._padded_area, coordinates[:, 0])
        triangles = shapely.convex_hull(shapely.linestrings(coordinates))
        is_inside[self._padded_edge_tree.query(triangles, "intersects")[0]] = False
        return np.asarray(is_inside)

    def clip_polylines(self, polylines: Sequence[np.ndarray]) -> list[list[tuple[float, float]]]:
        """Return, for each polyline, the first and last station of each of its pieces inside the airspace."""
        if not polylines:
            return []
        # The polylines are joined into one, so that each step below is a single call.
        points = np.concatenate(polylines)
        vertex_stations_m = compute_stations_m(points)
        last_indices = np.cumsum([len(polyline) for polyline in polylines]) - 1
        first_stations_m = vertex_stations_m[np.append(0, last_indices[:-1] + 1)]
        last_stations_m = vertex_stations_m[last_indices]
        stations_m = np.union1d(vertex_stations_m, np.arange(0, vertex_stations_m[-1], CLIP_CHUNK_LENGTH_M))
        positions = np.interp(stations_m, vertex_stations_m, points)
        chunks, edges = self._edge_tree.query(build_segments(positions[:-1], positions[1:]), "intersects")
        edge_vectors = self._edge_ends[edges] - self._edge_starts[edges]
        denominators = compute_cross_product(positions[chunks + 1] - positions[chunks], edge_vectors)
        numerators = compute_cross_product(self._edge_starts[edges] - positions[chunks], edge_vectors)
        fractions = np.clip(numerators / np.where(denominators == 0, np.inf, denominators), 0, 1)
        crossings_m = stations_m[chunks] + fractions * np.diff(stations_m)[chunks]
        cuts_m = np.unique(np.concatenate([first_stations_m, last_stations_m, crossings_m]))

        middles_m = (cuts_m[:-1] + cuts_m[1:]) / 2
        owners = np.searchsorted(first_stations_m, middles_m, "right") - 1
        is_piece = (middles_m < last_stations_m[owners]) & (np.diff(cuts_m) >= MIN_PIECE_LENGTH_M)
        is_piece &= shapely.contains_xy(self._area, to_coordinates(interpolate_positions(points, middles_m)))
        ranges_m = np.column_stack([cuts_m[:-1], cuts_m[1:]]) - first_stations_m[owners, None]
        pieces: list[list[tuple[float, float]]] = [[] for _ in polylines]
        for owner, (start_m, end_m) in zip(owners[is_piece].tolist(), ranges_m[is_piece].tolist(), strict=True):
            pieces[owner].append((start_m, end_m))
        return pieces

    def find_path(self, start: PositionNE, end: PositionNE) -> list[PositionNE] | None:
        """Return the vertices from `start` to `end` inclusive, or None if the no-fly area separates them."""
        if self.is_visible(start, end):
            return [start, end]
        start_region = self.find_region(start)
        end_region = self.find_region(end)
        if start_region is not None and start_region == end_region:
            return self._get_router(start_region).find_path(start, end)
        key = (start if start_region is None else start_region, end if end_region is None else end_region)
        if key not in self._crossings:
            self._crossings[key] = self._find_crossing(*key)
        crossing = self._crossings[key]
        if crossing is None:
            return None
        head = [start] if start_region is None else self._get_router(start_region).find_path(start, crossing[0])
        tail = [end] if end_region is None else self._get_router(end_region).find_path(crossing[-1], end)
        return [*head, *crossing[1:-1], *tail] if head and tail else None

    def _get_router(self, region: int) -> Router:
        if region not in self._routers:
            self._routers[region] = Router(self.regions[region])
        return self._routers[region]

    def _find_crossing(self, origin: int | complex, destination: int | complex) -> list[PositionNE] | None:
        """Return a path between the nearest points of two regions or positions, which may leave the outline."""
        shapes = [
            self.regions[end] if isinstance(end, int) else shapely.Point(to_xy(end)) for end in (origin, destination)
        ]
        start, end = to_positions(shapely.shortest_line(*shapes)).tolist()
        paths = (router.find_path(start, end) for router in self._surroundings_routers)
        return next((path for path in paths if path), None)

    @cached_property
    def _surroundings_routers(self) -> list[Router]:
        home_points = [] if self._home is None else [shapely.Point(to_xy(self._home))]
        envelope = shapely.GeometryCollection([self.outline, self._blocked_area, *home_points]).envelope
        surroundings = envelope.buffer(SURROUNDINGS_MARGIN_M, join_style="mitre").difference(self._blocked_area)
        return [Router(part) for part in extract_polygons(surroundings)]


def _extract_edges(area: BaseGeometry) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the end of every edge of every ring."""
    coordinates, ring_indices = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(area)), return_index=True)
    vertices = coordinates[:, 1] + 1j * coordinates[:, 0]
    is_edge = ring_indices[:-1] == ring_indices[1:]
    return vertices[:-1][is_edge], vertices[1:][is_edge]
