"""Routes that follow an elevation model, the rows of an orchard, or scattered spots."""

import cmath
import math
from itertools import pairwise

import numpy as np
import pytest
import shapely
from shapely import affinity

from edge.common.errors import InputError
from firmware_bridge.framing import mavlink
from ground.geo.geotiff import create_geotiff
from ground.geo.local_grid import LocalGrid
from ground.jobs.mission import build_mission_items
from ground.jobs.planning.lanes import generate_lanes, generate_lanes_at_offsets
from ground.jobs.planning.polylines import SprayPass
from ground.jobs.planning.rows import find_row_lanes
from ground.jobs.planning.sorties import plan_sorties
from ground.jobs.planning.tour import order_passes
from sim.scenarios.scenario import to_lon_lat
from sim.sitl.harness import replace_rig_settings
from tests.ground.jobs.test_routes import RIG, make_coverage, plan_flight

GRID = LocalGrid.from_bounds((-50, -50, 50, 50), 0.25, 1e6)


def compute_elevation_m(east_m):
    return 300 + 0.1 * east_m + 3 * np.sin(east_m / 15)


def write_elevation_model(path, east_limit_m):
    west, south, east, north = to_lon_lat(shapely.box(-20, -20, east_limit_m, 40)).bounds
    column_count = east_limit_m + 20
    affine = ((east - west) / column_count, 0, west, 0, (south - north) / 60, north)
    with create_geotiff(path, shape=(60, column_count), band_count=1, dtype="float32", affine=affine) as dataset:
        dataset.write(np.tile(compute_elevation_m(np.arange(column_count) - 19.5), (60, 1)).astype(np.float32), 1)
    return path


def test_heights_follow_elevation_model_and_need_rangefinder(tmp_path):
    coverage = make_coverage(shapely.box(0, 0, 100, 16))
    path = write_elevation_model(tmp_path / "dem.tif", 120)
    plan, (sortie,), parameters = plan_flight(coverage, (-10, 5), elevation_path=path)
    for start, end in pairwise(sortie.waypoints):
        east_m = np.linspace(start.position.imag, end.position.imag)
        ground_m = compute_elevation_m(east_m) - compute_elevation_m(-10)
        heights_m = np.linspace(start.height_m, end.height_m) - ground_m
        assert heights_m.min() > 2.7
        assert end.is_transit or heights_m.max() < 3.3
    items = build_mission_items(sortie, coverage.job, RIG, parameters)
    assert {item.frame for item in items} == {mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT}
    with pytest.raises(InputError, match="Use a rangefinder"):
        plan_sorties(plan, coverage.job, replace_rig_settings(RIG, spray={"height_from": "home"}), parameters)
    with pytest.raises(InputError, match="has no elevation at"):
        plan_flight(coverage, (-10, 5), elevation_path=write_elevation_model(tmp_path / "part.tif", 50))


@pytest.mark.parametrize("heading_deg", [0, 33, 118])
def test_lanes_are_centred_on_orchard_rows(heading_deg):
    row_offsets_m = np.arange(-27, 28, 6)
    trees = shapely.multipoints([(x, y) for x in row_offsets_m for y in np.arange(-30, 31, 3)]).buffer(1.2)
    mask = GRID.rasterize_area(affinity.rotate(trees, -heading_deg, (0, 0)))
    heading_rad, offsets_m = find_row_lanes(mask, GRID, 4, None)
    lanes = np.array(generate_lanes_at_offsets(mask, GRID, heading_rad, 4, offsets_m, 10))
    lateral_m = np.sort((lanes / cmath.rect(1, math.radians(heading_deg))).imag, axis=0)
    assert lateral_m == pytest.approx(np.column_stack([row_offsets_m] * 2), abs=0.25)


def test_solid_prescription_has_no_rows():
    with pytest.raises(InputError, match="no straight, parallel rows"):
        find_row_lanes(GRID.rasterize_area(shapely.box(-30, -30, 30, 30)), GRID, 4, None)


def test_spots_on_circle_get_one_lane_each_and_are_toured_around_it():
    centres = 40 * np.exp(1j * np.linspace(0, math.tau, 12, endpoint=False))
    spots = shapely.multipoints(np.column_stack([centres.imag, centres.real])).buffer(1.5)
    lanes = generate_lanes(GRID.rasterize_area(spots), GRID, 0.3, 4, 8, max_gap_m=10)
    assert len(lanes) == 12
    tour = order_passes([SprayPass(np.array(lane), *np.ones((3, 1))) for lane in lanes], 0j, lambda start, end: True)
    assert sum(abs(second.start - first.end) for first, second in pairwise(tour)) < 40 * math.tau * 11 / 12
