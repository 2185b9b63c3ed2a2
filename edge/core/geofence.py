"""Whether liquid stays on allowed ground. The result is exact, and its cost hardly grows with the field's size."""

import numpy as np
import shapely

from calibration.geometry.position import PositionNE, to_xy, to_xy_arrays

MAX_DISC_RADIUS_M = 60.0
MIN_DISC_MOVE_M = 3.0


class Geofence:
    def __init__(self, allowed_wkt: str) -> None:
        self._allowed = shapely.from_wkt(allowed_wkt)
        shapely.prepare(self._allowed)
        rings = shapely.get_rings(shapely.get_parts(self._allowed))
        vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
        edges = np.stack([vertices[:-1], vertices[1:]], axis=1)[ring_indices[:-1] == ring_indices[1:]]
        self._edge_tree = shapely.STRtree(shapely.linestrings(edges))
        self._bounds_m: list[float] = shapely.bounds(self._allowed).tolist()
        self._move_cached_disc(0j)

    def compute_distance_outside_bbox_m(self, position: PositionNE) -> float:
        """The result is negative inside the bounding box of the allowed ground."""
        west, south, east, north = self._bounds_m
        return max(south - position.real, position.real - north, west - position.imag, position.imag - east)

    def check_clearance(
        self, starts: list[PositionNE], ends: list[PositionNE], clearances_m: list[float]
    ) -> list[bool]:
        """Return for each line segment whether it is on allowed ground, at least its clearance from every edge."""
        candidate_centre = starts[len(starts) // 4]
        radius_m = self._compute_enclosing_radius_m(starts, ends, clearances_m)
        if radius_m > self._disc_radius_m and abs(candidate_centre - self._disc_centre) > MIN_DISC_MOVE_M:
            self._move_cached_disc(candidate_centre)
            radius_m = self._compute_enclosing_radius_m(starts, ends, clearances_m)
        if radius_m <= self._disc_radius_m:
            return [self._is_disc_allowed] * len(starts)
        points = np.array([starts, ends]).T
        segments = shapely.linestrings(*to_xy_arrays(points))
        is_clear = shapely.contains_xy(self._allowed, *to_xy_arrays(points[:, 0]))
        is_clear &= self._compute_edge_distances_m(segments, max(clearances_m)) >= clearances_m
        return list(is_clear.tolist())

    def _compute_enclosing_radius_m(
        self, starts: list[PositionNE], ends: list[PositionNE], clearances_m: list[float]
    ) -> float:
        return max(abs(position - self._disc_centre) for position in starts + ends) + max(clearances_m)

    def _move_cached_disc(self, centre: PositionNE) -> None:
        """No edge crosses this disc. Most queries fall inside it, and need no search."""
        self._disc_centre = centre
        self._is_disc_allowed = bool(shapely.contains_xy(self._allowed, *to_xy(centre)))
        centre_points = shapely.points([to_xy(centre)])
        self._disc_radius_m = float(self._compute_edge_distances_m(centre_points, MAX_DISC_RADIUS_M)[0])

    def _compute_edge_distances_m(self, geometries: np.ndarray, max_distance_m: float) -> np.ndarray:
        """Return each geometry's distance to the nearest edge, limited to `max_distance_m`."""
        (indices, _), nearest_m = self._edge_tree.query_nearest(
            geometries, max_distance_m, return_distance=True, all_matches=False
        )
        distances_m = np.full(len(geometries), max_distance_m)
        distances_m[indices] = np.minimum(nearest_m, max_distance_m)
        return distances_m
