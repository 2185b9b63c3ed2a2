"""Short paths inside a polygon with holes, by A* on a visibility graph whose edges are tested only when needed."""

import heapq
import math
from functools import cache
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.polygon import orient

from calibration.geometry.position import PositionNE, to_xy
from ground.jobs.planning.polylines import compute_cross_product, to_positions

BOUNDARY_TOLERANCE_M = 0.01  # a path may run along the boundary
DETOUR_LIMITS_M = (3.0, 20.0, 150.0, 1000.0, math.inf)  # each search considers only the vertices within one of these
MIN_SEARCH_WIDTH_M = 15
MIN_LARGE_HOLE_PERIMETER_M = 200
MAX_LARGE_HOLE_COUNT = 30
TANGENT_TOLERANCE_M2 = 1e-3
# A path may be this many times the shortest. Among many small holes, far fewer edges are then tested.
HEURISTIC_WEIGHT = 1.02


class _VisibilityGraph:
    """The nodes are the reflex vertices of `area`, because a shortest path bends only at those."""

    def __init__(self, area: shapely.Polygon) -> None:
        self.padded_area = area.buffer(BOUNDARY_TOLERANCE_M, join_style="mitre")
        self._boundary = self.padded_area.boundary
        shapely.prepare([self.padded_area, self._boundary])
        columns = []
        for ring in shapely.get_rings(orient(area)):
            vertices = to_positions(ring)[:-1]
            to_previous = np.roll(vertices, 1) - vertices
            to_next = np.roll(vertices, -1) - vertices
            is_reflex = compute_cross_product(to_previous, to_next) < 0
            columns.append(np.array([vertices, to_previous, to_next])[:, is_reflex])
        self._vertices, self._to_previous, self._to_next = np.concatenate(columns, axis=1)

    def is_visible(self, start: PositionNE, end: PositionNE) -> bool:
        """`start` must be inside the area. Unlike `covers`, this test ends at the first crossing."""
        return start == end or not self._boundary.intersects(shapely.linestrings([to_xy(start), to_xy(end)]))

    def find_path(self, start: PositionNE, end: PositionNE) -> list[PositionNE] | None:
        if self.is_visible(start, end):
            return [start, end]
        length_m = abs(end - start)
        offsets = (self._vertices - (start + end) / 2) * ((end - start) / length_m).conjugate()
        for limit_m in DETOUR_LIMITS_M:
            # The rectangle around the ellipse of the points that lengthen the path by `limit_m`.
            is_near = np.abs(offsets.imag) <= math.sqrt(limit_m * (2 * length_m + limit_m)) / 2 + MIN_SEARCH_WIDTH_M
            is_near &= np.abs(offsets.real) <= (length_m + limit_m) / 2 + MIN_SEARCH_WIDTH_M
            if path := self._search_vertices(start, end, np.flatnonzero(is_near)):
                return path
        return None

    def _search_vertices(self, start: PositionNE, end: PositionNE, indices: np.ndarray) -> list[PositionNE] | None:
        """Each expanded node has its edges sorted by estimated total length, and only the next of them in the heap."""
        nodes = np.concatenate([self._vertices[indices], [start, end]])
        to_previous = np.append(self._to_previous[indices], [0, 0])
        to_next = np.append(self._to_next[indices], [0, 0])
        positions: list[complex] = nodes.tolist()
        start_index = len(nodes) - 2
        end_index = len(nodes) - 1
        remaining_m = HEURISTIC_WEIGHT * np.abs(nodes - end)
        parents = {start_index: start_index}
        distances_m = {start_index: 0.0}
        edges_by_node: dict[int, list[tuple[float, int]]] = {}
        heap: list[tuple[float, int, int]] = []

        def push_next_edge(source: int) -> None:
            if edges_by_node[source]:
                total_m, target = edges_by_node[source].pop()
                heapq.heappush(heap, (total_m, source, target))

        def expand_node(source: int) -> None:
            edges = nodes - nodes[source]
            lengths_m = np.abs(edges)
            directions = edges / np.maximum(lengths_m, 1e-9)
            # An edge is tangent at a vertex if both of the vertex's neighbours lie on one side of it.
            is_tangent = np.ones(len(nodes), bool)
            for selection in (slice(None), slice(source, source + 1)):
                previous_sides = compute_cross_product(directions, to_previous[selection])
                next_sides = compute_cross_product(directions, to_next[selection])
                is_tangent &= previous_sides * next_sides >= -TANGENT_TOLERANCE_M2
            targets = np.flatnonzero(is_tangent)
            totals_m = distances_m[source] + lengths_m[targets] + remaining_m[targets]
            order = np.argsort(-totals_m)
            edges_by_node[source] = list(zip(totals_m[order].tolist(), targets[order].tolist(), strict=True))
            push_next_edge(source)

        expand_node(start_index)
        while heap and end_index not in parents:
            _, source, target = heapq.heappop(heap)
            push_next_edge(source)
            if target not in parents and self.is_visible(positions[source], positions[target]):
                parents[target] = source
                distances_m[target] = distances_m[source] + abs(positions[target] - positions[source])
                if target != end_index:
                    expand_node(target)
        if end_index not in parents:
            return None
        path_indices = [end_index]
        while path_indices[-1] != start_index:
            path_indices.append(parents[path_indices[-1]])
        return [positions[index] for index in reversed(path_indices)]


class Router:
    """Routes around the outline and the large holes first, and then takes each leg around the small holes.

    One search would test every edge between the small holes before it accepted a long detour.
    """

    def __init__(self, area: shapely.Polygon) -> None:
        holes = sorted(area.interiors, key=lambda ring: -ring.length)[:MAX_LARGE_HOLE_COUNT]
        large_holes = [ring for ring in holes if ring.length >= MIN_LARGE_HOLE_PERIMETER_M]
        self._coarse_graph = _VisibilityGraph(shapely.Polygon(area.exterior, large_holes))
        self._fine_graph = _VisibilityGraph(area)
        self._find_leg_path = cache(self._fine_graph.find_path)  # every transit shares its legs near home

    def find_path(self, start: PositionNE, end: PositionNE) -> list[PositionNE] | None:
        """Return the vertices from `start` to `end` inclusive, or None if either is outside the area."""
        if not shapely.contains_xy(self._fine_graph.padded_area, [to_xy(start), to_xy(end)]).all():
            return None
        path = [start]
        for leg in pairwise(self._coarse_graph.find_path(start, end) or [start, end]):
            leg_path = self._find_leg_path(*leg)
            if leg_path is None:
                return None
            path += leg_path[1:]
        return path
