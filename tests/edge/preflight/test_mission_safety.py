"""The checks of a mission's route and heights, its upload, its transit legs, and the automatic return."""

from dataclasses import replace

import pytest
import shapely

from edge.common.errors import InputError
from edge.config.job import Exclusion
from edge.core.pose import Pose
from edge.core.reasons import Reason
from edge.core.state_tracker import StateTracker
from edge.preflight.mission import check_mission_route
from edge.preflight.mission_heights import AutopilotSettings, check_mission_heights
from edge.preflight.result import FAIL, PASS
from edge.preflight.upload import upload_mission
from edge.runtime.auto_return import AutoReturn
from firmware_bridge.events import MissionItemKind
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand, build_speed_item
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig
from sim.sitl.harness import replace_rig_settings
from sim.sitl.server import AutopilotServer
from sim.world.autopilot.autopilot import HOME, Autopilot
from tests.support.core_harness import make_job
from tests.support.simulated_link import SimulatedLink

RIG = make_boom_rig(BOOM_PRESETS["narrow"], 8, 4, 16, False)
JOB = make_job(shapely.box(-50, -50, 50, 100)).model_copy(
    update={
        "version": 2,
        "origin_deg": (HOME.lat_deg, HOME.lon_deg),
        "exclusions": (Exclusion(wkt="POINT (0 40)", buffer_m=5),),
    }
)
RETURN_ITEM = MissionCommand(mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH)
DEFAULT_VALUES = {"RNGFND1_MAX": 7, "WP_RFND_USE": 1, "RTL_ALT_M": 15, "RTL_ALT_TYPE": 0}


def make_waypoint(position, height_m=3, frame=mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT):
    return MissionCommand(mavlink.MAV_CMD_NAV_WAYPOINT, *HOME.to_lat_lon_deg(position), height_m, frame=frame)


def make_status(position, velocity=0j):
    pose = Pose(position.real, position.imag, 3, (0, 0, 0), (velocity.real, velocity.imag, 0), (0, 0, 0))
    return StateTracker(RIG).status._replace(pose=pose, origin=HOME)


MISSION = [
    make_waypoint(0j),
    build_speed_item(4, True),
    make_waypoint(30j),
    build_speed_item(4, False),
    make_waypoint(80 + 30j),
]


@pytest.mark.parametrize(
    ("aircraft", "positions", "expected_status", "expected_text"),
    [
        (0j, [30j, 80 + 30j], PASS, "nearest"),
        (0j, [80 + 0j, 30j], FAIL, "from the take-off position to item 1"),
        (0j, [30j, 80 + 30j, 80 + 0j], FAIL, "item 4 (RTL)"),
        (40 - 30j, [30j, 40 + 30j], FAIL, "--home"),
    ],
)
def test_route_check_includes_takeoff_and_return(aircraft, positions, expected_status, expected_text):
    result = check_mission_route(RIG, JOB, [*map(make_waypoint, positions), RETURN_ITEM], make_status(aircraft))
    assert result.status is expected_status
    assert expected_text in result.detail


@pytest.mark.parametrize(
    ("height_m", "values", "expected_failures"),
    [
        (5, DEFAULT_VALUES, []),
        (6.5, DEFAULT_VALUES, ["rangefinder range"]),
        (8, {"RNGFND1_MAX_CM": 700, "WPNAV_RFND_USE": 1, "RTL_ALT": 1500, "RTL_ALT_TYPE": 0}, ["rangefinder range"]),
        (5, DEFAULT_VALUES | {"WP_RFND_USE": 0}, ["terrain following"]),
        (5, DEFAULT_VALUES | {"RTL_ALT_M": 4}, ["return"]),
        (5, DEFAULT_VALUES | {"RTL_ALT_TYPE": 1}, ["return"]),
    ],
)
def test_heights_are_compared_with_autopilot_parameters(height_m, values, expected_failures):
    results = check_mission_heights(RIG, [make_waypoint(30j, height_m)], AutopilotSettings(values, ["1"]))
    assert [result.subject for result in results if result.status is not PASS] == expected_failures


def test_transit_leg_is_not_reported_as_spray_leg():
    autopilot = Autopilot()
    autopilot.navigator.mission = MISSION
    link = SimulatedLink(autopilot, RIG.valve)
    events = link.run_for(1.5)
    autopilot.navigator.set_mode("AUTO")  # announces item 2 as a waypoint
    events += link.run_for(0.1)
    kinds = {(event.seq, event.is_waypoint) for event in events if isinstance(event, MissionItemKind)}
    assert {kind for kind in kinds if kind[0] in (2, 4)} == {(2, False), (4, True)}


def test_auto_return_waits_for_clear_path_and_acts_once():
    autopilot = Autopilot()
    navigator = autopilot.navigator
    navigator.mission = MISSION
    navigator.armed = True
    navigator.set_mode("AUTO")
    link = SimulatedLink(autopilot, RIG.valve, allows_return=True)
    auto_return = AutoReturn(replace_rig_settings(RIG, tank={"auto_return": True}), JOB, link.session)

    def get_mode_after_request(position, velocity, *active_interlocks):
        link.run_for(0.6)
        auto_return.request_if_due(link.now_s, make_status(position, velocity), active_interlocks.__contains__)
        link.run_for(0.05)
        return navigator.mode

    assert get_mode_after_request(80 + 30j, 4j) == "AUTO"
    assert get_mode_after_request(80 + 30j, 4j, Reason.TANK_EMPTY, Reason.SWITCH_OFF) == "AUTO"
    assert get_mode_after_request(80 + 0j, 4j, Reason.TANK_EMPTY) == "AUTO"
    assert get_mode_after_request(80 + 22j, -4j, Reason.TANK_EMPTY) == "AUTO"  # it would stop behind the pole
    assert get_mode_after_request(80 + 22j, 4j, Reason.TANK_EMPTY) == "RTL"
    assert get_mode_after_request(80 + 22j, 4j, Reason.TANK_EMPTY) == "RTL"
    navigator.set_mode("AUTO")
    assert get_mode_after_request(80 + 22j, 4j, Reason.TANK_EMPTY) == "AUTO"


@pytest.mark.realtime
def test_mission_and_fence_are_uploaded_only_while_disarmed():
    fence = [
        replace(make_waypoint(40 + 0j, 0, 0), command=mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION, params=(5, 0, 0, 0))
    ]
    with AutopilotServer() as server:
        navigator = server.autopilot.navigator
        rig = replace_rig_settings(RIG, link={"address": server.companion.address})
        upload_mission(rig, MISSION, fence)
        assert [item.params for item in navigator.mission] == [item.params for item in MISSION]
        navigator.armed = True
        with pytest.raises(InputError, match="armed"):
            upload_mission(rig, MISSION[:1])
        assert len(navigator.mission) == len(MISSION)
