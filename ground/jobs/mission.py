"""The mission items that fly a job's sorties on ArduCopter. `ground.jobs.planning` computes the routes."""

from edge.config.job import Job
from edge.config.rig import Rig
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand, build_speed_item
from ground.jobs.coverage_status import CoverageStatus
from ground.jobs.planning.parameters import MissionParameters
from ground.jobs.planning.passes import LanePlan, plan_lanes
from ground.jobs.planning.sorties import Sortie, plan_sorties

__all__ = ["MissionParameters", "build_mission_items", "build_missions", "plan_lanes"]


def build_mission_items(sortie: Sortie, job: Job, rig: Rig, parameters: MissionParameters) -> list[MissionCommand]:
    """Return the items without home. Heights are above ground with a rangefinder and no elevation model.

    ArduCopter discards DO_CHANGE_SPEED on every entry to AUTO, and resumes at the current waypoint. So the speed is
    set before every waypoint, and an interrupted mission regains it at the end of the interrupted leg.
    """
    origin = job.origin
    follows_rangefinder = rig.spray.height_from == "rangefinder" and not parameters.elevation_path
    frame = mavlink.MAV_FRAME_GLOBAL_TERRAIN_ALT if follows_rangefinder else mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT
    items = [MissionCommand(mavlink.MAV_CMD_NAV_TAKEOFF, height_m=parameters.effective_transit_height_m)]
    for waypoint in sortie.waypoints:
        lat_deg, lon_deg = origin.to_lat_lon_deg(waypoint.position)
        height_m = round(waypoint.height_m, 2) or 0.01  # ArduCopter reads 0 as the present height
        items += [
            build_speed_item(parameters.speed_m_s, waypoint.is_transit),
            MissionCommand(mavlink.MAV_CMD_NAV_WAYPOINT, lat_deg, lon_deg, height_m, (waypoint.hold_s, 0, 0, 0), frame),
        ]
    return [*items, MissionCommand(mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH)]


def build_missions(
    plan: LanePlan, coverage: CoverageStatus, rig: Rig, parameters: MissionParameters
) -> list[list[MissionCommand]]:
    """Return the items of each of the plan's sorties."""
    job = coverage.job
    assert job
    return [build_mission_items(sortie, job, rig, parameters) for sortie in plan_sorties(plan, job, rig, parameters)]
