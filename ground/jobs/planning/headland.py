"""The headland: a pass along the edges of the ground to treat, where the lanes are too slow to spray."""

import cmath
import math

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import extract_polygons
from ground.jobs.planning.polylines import (
    SprayPass,
    compute_directions,
    extend_polyline,
    to_coordinates,
    to_positions,
)

SIMPLIFY_TOLERANCE_M = 0.25
MAX_TURN_RAD = math.radians(25)  # at a sharper corner, the aircraft stops and starts another pass


def build_headland_ring(target_area: BaseGeometry, swath_m: float) -> BaseGeometry:
    """Return the area whose boundary is half a swath inside `target_area`, where two swaths fit side by side."""
    ring_area = target_area.buffer(-swath_m).buffer(swath_m / 2, join_style="mitre")
    return shapely.MultiPolygon(extract_polygons(shapely.make_valid(ring_area)))


def generate_headland_lines(ring_area: BaseGeometry, swath_m: float, min_edge_m: float) -> list[np.ndarray]:
    """Return the boundary of `ring_area` as gently curved polylines, without its edges shorter than `min_edge_m`."""
    lines = []
    for ring in shapely.simplify(shapely.get_rings(shapely.get_parts(ring_area)), SIMPLIFY_TOLERANCE_M):
        vertices = to_positions(ring)
        is_long = np.abs(np.diff(vertices)) >= min_edge_m
        if not is_long.any():
            continue
        directions = compute_directions(vertices).tolist()
        edge_count = len(directions)
        continues_previous = [
            is_long[edge - 1] and abs(cmath.phase(directions[edge] / directions[edge - 1])) <= MAX_TURN_RAD
            for edge in range(edge_count)
        ]
        first_edge = continues_previous.index(False) if not all(continues_previous) else 0
        chains: list[list[complex]] = []
        for edge in np.roll(np.arange(edge_count), -first_edge).tolist():
            if not is_long[edge]:
                continue
            if not (chains and continues_previous[edge]):
                chains.append([vertices[edge]])
            chains[-1].append(vertices[edge + 1])
        lines += [extend_polyline(np.array(chain), swath_m / 2) for chain in chains]
    return lines


def split_at_gaps(spray_pass: SprayPass, max_gap_m: float) -> list[SprayPass]:
    """Return the parts of `spray_pass` that spray for at least `max_gap_m` without a longer gap."""
    stations_m = spray_pass.stations_m[spray_pass.areas_m2 > 0]
    half_spacing_m = spray_pass.stations_m[0]
    runs_m = np.split(stations_m, np.flatnonzero(np.diff(stations_m) > max_gap_m) + 1)
    return [
        spray_pass.extract_range(run_m[0] - half_spacing_m, run_m[-1] + half_spacing_m)
        for run_m in runs_m
        if run_m[-1] - run_m[0] >= max_gap_m
    ]


def build_headland_area(
    passes: list[SprayPass], ring_area: BaseGeometry, swath_m: float, cell_size_m: float
) -> BaseGeometry:
    """Return the swaths of `passes`, with any sliver outside them, which must not attract a lane."""
    lines = [shapely.linestrings(to_coordinates(spray_pass.points)) for spray_pass in passes]
    sliver_width_m = 2 * SIMPLIFY_TOLERANCE_M + cell_size_m
    swath_area, widened_area = (
        shapely.union_all(shapely.make_valid(shapely.buffer(lines, distance_m, cap_style="flat")))
        for distance_m in (swath_m / 2, swath_m / 2 + sliver_width_m)
    )
    return shapely.MultiPolygon(extract_polygons(swath_area.union(widened_area.difference(ring_area))))
