"""The checks of the mission in the autopilot, and of the camera's view in that mission's conditions."""

import math
import re
from dataclasses import replace

import pytest
import shapely

from edge.preflight.envelope import FlightConditions, check_track_visibility
from edge.preflight.mission import check_mission_field, derive_flight_conditions
from edge.preflight.result import FAIL, NOT_TESTED, PASS
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from sim.demo import DEMO_RIG
from tests.support.core_harness import make_job

JOB = make_job(shapely.box(0, 0, 40, 100))


def make_survey(west_m, east_m, south_m=0, north_m=100, height_m=5):
    """Return the waypoints of north-south lanes at 2 m spacing."""
    waypoints = []
    for lane_index, lane_east_m in enumerate(range(west_m, east_m + 1, 2)):
        for end_north_m in (north_m, south_m) if lane_index % 2 else (south_m, north_m):
            lat_deg, lon_deg = JOB.origin.to_lat_lon_deg(complex(end_north_m, lane_east_m))
            waypoints.append(MissionCommand(mavlink.MAV_CMD_NAV_WAYPOINT, lat_deg, lon_deg, height_m))
    return waypoints


@pytest.mark.parametrize(
    ("items", "expected_status"),
    [
        pytest.param(make_survey(1, 39), PASS, id="whole field"),
        pytest.param(make_survey(10, 10, 40, 50), PASS, id="one patch"),
        pytest.param(make_survey(-300, 300), PASS, id="several fields"),
        pytest.param(make_survey(550, 590), FAIL, id="distant field"),
        pytest.param(make_survey(1, 39, 92, 200), FAIL, id="adjacent field with overlapping turns"),
        pytest.param([], NOT_TESTED, id="no mission"),
    ],
)
def test_mission_must_overlap_job_field(items, expected_status):
    assert check_mission_field(DEMO_RIG, JOB, items).status is expected_status


def test_conditions_come_from_mission():
    speed_item = MissionCommand(mavlink.MAV_CMD_DO_CHANGE_SPEED, params=(1, 3, -1, 0))
    conditions = derive_flight_conditions(DEMO_RIG, [speed_item, *make_survey(1, 9, height_m=7)], 8, 2j)
    assert (conditions.height_m, conditions.speed_m_s, conditions.wind) == (7, 3, 2j)
    assert conditions.headings_rad == pytest.approx((0, math.pi), abs=0.01)


def test_mission_without_speed_item_uses_autopilot_default():
    assert derive_flight_conditions(DEMO_RIG, make_survey(1, 9), 8, 0j).speed_m_s == 8


def test_altitude_above_sea_level_is_not_used_as_height():
    items = [replace(item, frame=mavlink.MAV_FRAME_GLOBAL) for item in make_survey(1, 9, height_m=590)]
    assert derive_flight_conditions(DEMO_RIG, items, 4, 0j).height_m <= DEMO_RIG.spray.height_m[1]


def test_conditions_without_mission_use_cruise_speed_and_worst_heading():
    conditions = derive_flight_conditions(DEMO_RIG, [], 10, 0j)
    assert conditions.speed_m_s == DEMO_RIG.spray.cruise_speed_m_s
    assert conditions.headings_rad == (None,)


def test_invisible_track_fails_and_suggested_height_passes():
    conditions = FlightConditions(height_m=2.1, speed_m_s=7, wind=0j)
    result = check_track_visibility(DEMO_RIG, conditions)
    assert result.status is FAIL
    suggested_height_m = float(re.search(r"fly at (\S+) m", result.detail)[1])
    assert check_track_visibility(DEMO_RIG, replace(conditions, height_m=suggested_height_m)).status is PASS
