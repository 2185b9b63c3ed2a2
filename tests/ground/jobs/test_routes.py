"""The geometry of planned routes: no-fly areas, the outline, coverage and length."""

import math
from itertools import pairwise

import numpy as np
import pytest
import shapely
from shapely import affinity

from calibration.geometry.position import to_xy
from edge.common.errors import InputError
from edge.config.job import ApplicationRate, Exclusion, Job, SensitiveArea
from edge.job.flight_clearance import compute_aircraft_radius_m
from edge.job.geometry import merge_exclusions
from firmware_bridge.mission import is_transit_leg
from ground.geo.local_grid import LocalGrid
from ground.jobs.coverage_status import CoverageStatus
from ground.jobs.mission import MissionParameters, build_mission_items, plan_lanes
from ground.jobs.planning.fence import FenceCircle, build_fences
from ground.jobs.planning.sorties import plan_sorties
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig
from sim.world.autopilot.autopilot import HOME

RIG = make_boom_rig(BOOM_PRESETS["narrow"], 8, 4, 16, False)
SWATH_M = RIG.nozzle.swath_m


def make_coverage(field, exclusions=(), **settings):
    """Return the coverage of an unsprayed job, on a coarse grid for speed."""
    settings = {
        "version": 2,
        "exclusions": tuple(exclusions),
        "dose": ApplicationRate(max_l_ha=40, l_ha=25),
        **settings,
    }
    allowed_area = field.difference(merge_exclusions(exclusions))
    origin_deg = HOME.lat_deg, HOME.lon_deg
    job = Job(name="test", origin_deg=origin_deg, field_wkt=field.wkt, allowed_wkt=allowed_area.wkt, **settings)
    return CoverageStatus(LocalGrid.from_bounds(field.buffer(5).bounds, 0.25, 1e7), job)


def plan_flight(coverage, home_xy=None, **options):
    home_deg = HOME.to_lat_lon_deg(complex(home_xy[1], home_xy[0])) if home_xy else None
    parameters = MissionParameters(3, 4, home_deg=home_deg, **options)
    plan = plan_lanes(coverage, RIG, parameters)
    return plan, plan_sorties(plan, coverage.job, RIG, parameters), parameters


def build_route(sortie):
    return shapely.LineString([to_xy(waypoint.position) for waypoint in sortie.waypoints])


def build_sprayed_area(sorties):
    legs = [
        shapely.LineString([to_xy(start.position), to_xy(end.position)])
        for sortie in sorties
        for start, end in pairwise(sortie.waypoints)
        if not end.is_transit
    ]
    return shapely.union_all(shapely.buffer(legs, SWATH_M / 2 + 0.01, cap_style="flat"))


def make_concave_job(rng):
    angles_rad = (np.arange(10) + rng.uniform(0, 0.7, 10)) * math.tau / 10
    radii_m = rng.uniform(85, 120, 10) * np.where(np.arange(10) % 3, 1, 0.55)
    field = shapely.Polygon(np.column_stack([np.cos(angles_rad), np.sin(angles_rad)]) * radii_m[:, None])
    hole, *poles = shapely.points(rng.uniform(-55, 55, (5, 2)))
    start_m = rng.uniform(-50, 50, 2)
    exclusions = [
        Exclusion(wkt=hole.buffer(rng.uniform(4, 12), quad_segs=1).wkt),
        *(Exclusion(wkt=pole.wkt, buffer_m=rng.uniform(1, 8)) for pole in poles),
        Exclusion(wkt=shapely.LineString([start_m, start_m + rng.uniform(-40, 40, 2)]).wkt, buffer_m=3),
        Exclusion(wkt="LINESTRING (130 -25, 130 25)", buffer_m=4),  # between home and the field
    ]
    return field, exclusions


@pytest.mark.parametrize("seed", range(8))
def test_route_avoids_no_fly_area_and_covers_reachable_ground(seed):
    rng = np.random.default_rng(seed)
    field, exclusions = make_concave_job(rng)
    coverage = make_coverage(field, exclusions)
    wind = complex(*rng.uniform(-2, 2, 2)) * (seed % 2)
    plan, sorties, parameters = plan_flight(coverage, (150, 0), wind=wind, heading_deg=rng.uniform(0, 360), load_l=12)
    no_fly_area = merge_exclusions(exclusions)
    padded_field = field.buffer(0.05)

    for sortie, fence in zip(sorties, build_fences(plan.airspace, sorties, has_inclusion=True), strict=True):
        items = build_mission_items(sortie, coverage.job, RIG, parameters)
        points = [to_xy(HOME.to_position(item.lat_deg, item.lon_deg)) for item in items if item.lat_deg]
        route = shapely.LineString([(150, 0), *points, (150, 0)])  # with the take-off and the straight RTL
        assert route.distance(no_fly_area) > compute_aircraft_radius_m(RIG)
        assert sortie.volume_l <= 12
        low_points = [to_xy(waypoint.position) for waypoint in sortie.waypoints if waypoint.height_m == 3]
        assert padded_field.contains(shapely.LineString(low_points))
        for before, corner, after in zip(points, sortie.waypoints[1:], points[2:], strict=False):
            vertex = np.array(to_xy(corner.position))
            arms = [(end - vertex) * min(1, 10 / max(math.dist(end, vertex), 1e-9)) for end in (before, after)]
            assert corner.hold_s or shapely.multipoints([vertex, *(vertex + arms)]).convex_hull.disjoint(no_fly_area)

        fenced_area = fence.inclusion
        for shape in fence.exclusions:
            fenced_area -= shape.centre.buffer(shape.radius_m) if isinstance(shape, FenceCircle) else shape
        assert fenced_area.contains(route.buffer(0.5))
        assert fenced_area.intersection(no_fly_area).area < 0.05

    reachable_area = field.difference(no_fly_area).buffer(-plan.margin_m)
    # In wind the track lies upwind of the liquid.
    drift_m = wind * 0.283
    sprayed_area = affinity.translate(build_sprayed_area(sorties), *to_xy(drift_m))
    assert sprayed_area.intersection(reachable_area).area >= 0.97 * reachable_area.area


@pytest.mark.parametrize("seed", range(6))
def test_route_on_convex_field_is_within_ten_percent_of_plain_lanes(seed):
    rng = np.random.default_rng(seed)
    field = shapely.multipoints(rng.uniform(-1, 1, (12, 2)) * rng.uniform(30, 110, 2)).convex_hull
    _, (sortie,), _ = plan_flight(make_coverage(field), heading_deg=90)
    west_m, south_m, east_m, north_m = field.bounds
    plain_points = []
    for index, y_m in enumerate(np.arange(south_m + SWATH_M / 2, north_m, SWATH_M)):
        lane = field.intersection(shapely.LineString([(west_m, y_m), (east_m, y_m)]))
        plain_points += sorted(lane.coords, reverse=bool(index % 2))
    assert sortie.length_m <= 1.1 * shapely.LineString(plain_points).length


def test_large_field_has_headland_along_every_edge():
    field = shapely.box(0, 0, 200, 80)
    plan, _, _ = plan_flight(make_coverage(field))
    assert plan.headland_pass_count == 4
    for spray_pass in plan.passes[:4]:
        midpoint = shapely.Point(to_xy((spray_pass.start + spray_pass.end) / 2))
        assert field.exterior.distance(midpoint) == pytest.approx(plan.margin_m + SWATH_M / 2, abs=0.05)


@pytest.mark.parametrize(("overfly", "version", "is_crossed"), [(True, 2, True), (False, 2, False), (True, 1, False)])
def test_exclusion_is_crossed_only_if_marked_and_never_in_version_1_job(overfly, version, is_crossed):
    pond = shapely.Point(40, 20).buffer(5)
    coverage = make_coverage(shapely.box(0, 0, 80, 40), [Exclusion(wkt=pond.wkt, overfly=overfly)], version=version)
    _, (sortie,), _ = plan_flight(coverage, (0, -10))
    assert build_route(sortie).intersects(pond) == is_crossed


def test_ground_beyond_dividing_line_is_reported_and_not_flown():
    coverage = make_coverage(shapely.box(0, 0, 120, 40), [Exclusion(wkt="LINESTRING (70 -5, 70 45)", buffer_m=2)])
    plan, (sortie,), _ = plan_flight(coverage, (130, 20))
    assert build_route(sortie).bounds[0] > 72
    assert plan.separated_area_m2 > plan.treated_area_m2 > 1000


def test_parts_of_field_are_joined_at_transit_height_with_valve_closed():
    field = shapely.box(0, 0, 50, 30) | shapely.box(80, 0, 130, 30)
    coverage = make_coverage(field, [Exclusion(wkt="POINT (65 15)", buffer_m=8)])
    _, (sortie,), parameters = plan_flight(coverage, (25, 15), transit_height_m=9)
    items = build_mission_items(sortie, coverage.job, RIG, parameters)
    gap_indices = [
        index
        for index, (start, end) in enumerate(pairwise(sortie.waypoints), 1)
        if not field.buffer(0.1).contains(shapely.multipoints([to_xy(start.position), to_xy(end.position)]).convex_hull)
    ]
    assert len(gap_indices) >= 2
    for index in gap_indices:
        assert sortie.waypoints[index - 1].height_m == items[2 + 2 * index].height_m == 9
        assert is_transit_leg(items, 2 + 2 * index)
    assert build_route(sortie).distance(shapely.Point(65, 15)) > 8


def test_sorties_respect_endurance_and_together_spray_the_field_once():
    coverage = make_coverage(shapely.box(0, 0, 200, 40))
    plan, sorties, _ = plan_flight(coverage, (0, -10), endurance_s=240)
    assert len(sorties) > 2
    assert all(sortie.length_m / 4 < sortie.duration_s <= 240 for sortie in sorties)
    assert sum(sortie.volume_l for sortie in sorties) == pytest.approx(plan.treated_area_m2 * 25 / 1e4, rel=1e-3)
    assert plan.treated_area_m2 == pytest.approx((200 - 2 * plan.margin_m) * (40 - 2 * plan.margin_m), rel=0.04)


def test_downwind_strip_is_planned_only_in_another_wind():
    stream = SensitiveArea(name="stream", wkt=shapely.box(-20, 42, 100, 45).wkt, downwind_buffer_m=20)
    coverage = make_coverage(shapely.box(0, 0, 80, 40), sensitive_areas=(stream,))
    towards, (sortie,), _ = plan_flight(coverage, wind=3, avoids_downwind_buffers=True)
    assert towards.downwind_area_m2 == pytest.approx(80 * 18, rel=0.05)
    assert build_sprayed_area([sortie]).bounds[3] < 22
    away, (sortie,), _ = plan_flight(coverage, wind=-3, avoids_downwind_buffers=True)
    assert away.downwind_area_m2 == 0
    assert build_sprayed_area([sortie]).bounds[3] > 35


@pytest.mark.parametrize(
    ("home_xy", "options", "expected_text"),
    [
        ((40, 26), {}, "from a no-fly exclusion"),
        ((0, -900), {"endurance_s": 300}, "--endurance"),
        (None, {"load_l": math.nan}, "--load"),
        (None, {"transit_height_m": 2}, "--transit-height"),
        (None, {"follows_rows": True}, "prescription"),
    ],
)
def test_impossible_flight_is_rejected(home_xy, options, expected_text):
    coverage = make_coverage(shapely.box(0, 0, 80, 40), [Exclusion(wkt="POINT (40 20)", buffer_m=5)])
    with pytest.raises(InputError, match=expected_text):
        plan_flight(coverage, home_xy, **options)
