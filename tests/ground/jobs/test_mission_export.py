"""`sprayline job mission` and the files that it writes."""

import json

import pytest
import shapely

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.config.rig_file import save_rig
from edge.job.directory import JobDirectory, save_job
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import is_transit_leg
from firmware_bridge.mission_speed import get_horizontal_speed
from ground.geo.mission_files import EMPTY_FENCE_AND_RALLY, read_waypoints
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.mission import MissionParameters, build_missions, plan_lanes
from ground.jobs.mission_export import plan_job, write_mission_files
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from tests.support.cli import run_cli_ok
from tests.support.core_harness import make_job

FIELD = shapely.box(0, 0, 60, 20)
PARAMETERS = MissionParameters(height_m=5, speed_m_s=4)
MISSION_RIG = replace_rig_settings(DEMO_RIG, spray={"drift": "none", "height_from": "rangefinder"})
MAX_AUTOPILOT_ITEMS = 650


@pytest.fixture
def command_line(tmp_path):
    """The arguments of `job mission`, without --wind. The output directory is `tmp_path / "plans"`."""
    save_job(tmp_path / "job", make_job(FIELD, dose=None))
    save_rig(tmp_path / "rig.yaml", MISSION_RIG)
    paths = (tmp_path / "job", "--config", tmp_path / "rig.yaml", "--out", tmp_path / "plans")
    return ("job", "mission", *paths, "--height", 5, "--speed", 4)


def export_job(directory, rig=MISSION_RIG, parameters=PARAMETERS, **job_settings):
    save_job(directory / "job", make_job(FIELD, dose=None, **job_settings))
    job_directory = JobDirectory(directory / "job")
    plan = plan_job(job_directory, rig, parameters)
    write_mission_files(plan, EMPTY_FENCE_AND_RALLY, directory / "plans", overwrite=False)
    return plan


def test_command_reports_calm_assumption_without_wind_option(command_line):
    assert "planned for calm air" in run_cli_ok(*command_line).stderr


def test_track_that_is_seen_too_late_for_the_speed_is_a_warning(tmp_path):
    nadir_camera_rig = replace_rig_settings(MISSION_RIG, camera={"tilt_deg": 0})
    export = export_job(tmp_path, nadir_camera_rig, MissionParameters(height_m=3, speed_m_s=6))
    assert len(export.sorties) == 1
    assert "cannot see the boom's track in time" in export.warnings[0]


def test_command_prints_margin_parts_and_copies_fence(command_line, tmp_path):
    circle = {"circle": {"center": [52, 5], "radius": 300}, "inclusion": True, "version": 1}
    aircraft_plan = {
        "geoFence": {"version": 2, "circles": [circle], "polygons": []},
        "rallyPoints": {"version": 2, "points": [[52, 5, 30]]},
    }
    (tmp_path / "aircraft.plan").write_text(json.dumps(aircraft_plan))
    process = run_cli_ok(*command_line, "--wind", 1, 90, "--fence-from", tmp_path / "aircraft.plan")
    for expected_text in ("position error", "drift", "swerve", "Set WP_SPD to 4", "WPNAV_SPEED to 400"):
        assert expected_text in process.stdout
    assert "erases" not in process.stderr
    assert aircraft_plan.items() <= json.loads((tmp_path / "plans/mission.plan").read_text()).items()


def test_overwrite_retains_user_mission_files(command_line, tmp_path):
    (tmp_path / "plans").mkdir()
    user_paths = [tmp_path / "plans" / name for name in ("mission-around-pylon.waypoints", "mission-2.plan")]
    for path in user_paths:
        path.write_text("user content")
    process = run_cli_ok(*command_line, "--wind", 0, 0, "--overwrite")
    assert [path.read_text() for path in user_paths] == ["user content"] * 2
    assert "erases the aircraft's geofence" in process.stderr


def test_plan_items_declare_altitude_mode(tmp_path):
    export_job(tmp_path)
    entries = json.loads((tmp_path / "plans/mission.plan").read_text())["mission"]["items"]
    altitude_fields = {
        (entry["frame"], entry["AltitudeMode"], entry["Altitude"], entry["AMSLAltAboveTerrain"])
        for entry in entries
        if entry["command"] in (mavlink.MAV_CMD_NAV_WAYPOINT, mavlink.MAV_CMD_NAV_TAKEOFF)
    }
    assert altitude_fields == {(3, 1, 5, None), (10, 4, 5, None)}


def test_speed_is_set_before_every_waypoint(tmp_path):
    export_job(tmp_path)
    items = read_waypoints(tmp_path / "plans/mission.waypoints")
    waypoint_indices = [index for index, item in enumerate(items) if item.command == mavlink.MAV_CMD_NAV_WAYPOINT]
    assert len(waypoint_indices) > 2
    assert {get_horizontal_speed(items[index - 1]) for index in waypoint_indices} == {4}


def test_long_plan_is_split_within_autopilot_item_limit(tmp_path):
    save_job(tmp_path, make_job(shapely.box(0, 0, 20, 500), dose=None))
    coverage = load_coverage_status(JobDirectory(tmp_path))
    parameters = MissionParameters(height_m=5, speed_m_s=4, heading_deg=90)
    plan = plan_lanes(coverage, MISSION_RIG, parameters)
    item_lists = build_missions(plan, coverage, MISSION_RIG, parameters)
    assert len(item_lists) > 1
    assert max(map(len, item_lists)) < MAX_AUTOPILOT_ITEMS
    spray_legs = [
        item
        for items in item_lists
        for seq, item in enumerate(items)
        if item.command == mavlink.MAV_CMD_NAV_WAYPOINT and not is_transit_leg(items, seq)
    ]
    assert len(spray_legs) == len(plan.lanes)


def test_invisible_track_is_rejected_unless_job_sprays_everywhere(tmp_path):
    rear_camera_rig = replace_rig_settings(MISSION_RIG, camera={"tilt_deg": -40})
    with pytest.raises(InputError, match="cannot see the boom's track"):
        export_job(tmp_path, rear_camera_rig)
    assert export_job(tmp_path, rear_camera_rig, spray="everywhere").sorties


@pytest.mark.parametrize(
    ("rig", "parameters", "expected_text"),
    [
        (replace_rig_settings(MISSION_RIG, nozzle={"open_delay_s": "measure"}), PARAMETERS, "placeholders"),
        (MISSION_RIG, MissionParameters(height_m=5, speed_m_s=4, wind=14j), "wind.limit_m_s"),
        (MISSION_RIG, MissionParameters(height_m=5, speed_m_s=1), "without a rate"),
        (MISSION_RIG, MissionParameters(height_m=50, speed_m_s=4), "--height is 50 m"),
    ],
)
def test_mission_that_would_not_spray_is_rejected(tmp_path, rig, parameters, expected_text):
    with pytest.raises(InputError, match=expected_text):
        export_job(tmp_path, rig, parameters)


def test_rig_without_camera_plans_only_a_job_that_sprays_everywhere(tmp_path):
    rig = Rig.model_validate(MISSION_RIG.model_dump(exclude={"camera"}))
    for spray in ("crop", "everywhere"):
        (tmp_path / spray).mkdir()
    with pytest.raises(InputError, match="camera is missing"):
        export_job(tmp_path / "crop", rig, spray="crop")
    assert export_job(tmp_path / "everywhere", rig, spray="everywhere").sorties
