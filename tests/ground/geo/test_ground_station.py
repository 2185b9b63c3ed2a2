"""Reading of polygons, fences and surveys from Mission Planner and QGroundControl."""

import math

import numpy as np
import pytest
import shapely

from edge.common.errors import InputError
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from ground.geo.boundary import read_boundary, read_exclusions
from ground.geo.feature import compute_area_ha
from ground.geo.mission_files import write_waypoints
from tests.support.map_files import FIELD, POND, WELL, assert_same_area, make_square, to_lon_lat, write_document

CIRCLE = {"center": to_lon_lat(70, 70)[::-1], "radius": 10}
CIRCLE_AREA_HA = math.pi / 100


def list_lat_lon_vertices(polygon):
    return [[lat_deg, lon_deg] for lon_deg, lat_deg in polygon.exterior.coords[:-1]]


@pytest.mark.parametrize("line_format", ["{} {}", "{},{}", "{};{}", "{}\t{}\r\n"])
@pytest.mark.parametrize("decimal_separator", ".,")
def test_poly_file_accepts_any_separator(tmp_path, line_format, decimal_separator):
    lines = ["\ufeff#saved by Mission Planner"]
    for lat_deg, lon_deg in list_lat_lon_vertices(FIELD):
        lines.append(line_format.format(lat_deg, lon_deg).replace(".", decimal_separator))
    assert_same_area(read_boundary(write_document(tmp_path / "a.poly", "\n".join(lines))).field, FIELD)


def test_plan_survey_is_clipped_to_inclusion_fence_with_exclusions(tmp_path):
    geofence = {
        "polygons": [
            {"polygon": list_lat_lon_vertices(make_square(50, 0, 200)), "inclusion": True},
            {"polygon": list_lat_lon_vertices(POND), "inclusion": False},
        ],
        "circles": [{"circle": CIRCLE, "inclusion": False}],
    }
    mission = {"items": [{"polygon": list_lat_lon_vertices(FIELD)}]}
    path = write_document(tmp_path / "a.plan", {"fileType": "Plan", "geoFence": geofence, "mission": mission})
    boundary = read_boundary(path)
    assert_same_area(boundary.field, shapely.box(*to_lon_lat(50, 0), *to_lon_lat(100, 100)))
    assert_same_area(boundary.exclusions[0], POND)
    circumference = [
        to_lon_lat(70 + 9.999 * math.cos(angle_rad), 70 + 9.999 * math.sin(angle_rad))
        for angle_rad in np.linspace(0, 7, 200)
    ]
    assert boundary.exclusions[1].contains(shapely.MultiPoint(circumference))
    assert compute_area_ha(boundary.exclusions[1]) == pytest.approx(CIRCLE_AREA_HA, rel=0.002)
    with pytest.raises(InputError, match="Pass it as the boundary"):
        read_exclusions(path)


def test_inclusion_circle_becomes_inscribed_polygon(tmp_path):
    plan = {"fileType": "Plan", "geoFence": {"circles": [{"circle": CIRCLE, "inclusion": True}]}}
    field = read_boundary(write_document(tmp_path / "a.plan", plan)).field
    assert 0.998 < compute_area_ha(field) / CIRCLE_AREA_HA < 1


@pytest.fixture
def fence_vertex_items():
    polygons = [
        (mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION, FIELD),
        (mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION, POND),
        (mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION, make_square(5, 5, 10)),
    ]
    return [
        MissionCommand(command, *vertex, params=(4, 0, 0, 0))
        for command, polygon in polygons
        for vertex in list_lat_lon_vertices(polygon)
    ]


def test_fence_is_read_from_waypoint_file(tmp_path, fence_vertex_items):
    circle_item = MissionCommand(mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION, WELL.y, WELL.x, params=(5, 0, 0, 0))
    write_waypoints(tmp_path / "a.txt", (0, 0), [*fence_vertex_items, circle_item])
    boundary = read_boundary(tmp_path / "a.txt")
    assert_same_area(boundary.field, FIELD)
    assert [compute_area_ha(area) for area in boundary.exclusions] == pytest.approx([0.04, 0.01, 0.00785], rel=0.01)


def test_fence_with_missing_vertex_is_rejected(tmp_path, fence_vertex_items):
    write_waypoints(tmp_path / "a.txt", (0, 0), fence_vertex_items[:-1])
    with pytest.raises(InputError, match="missing vertices"):
        read_boundary(tmp_path / "a.txt")
