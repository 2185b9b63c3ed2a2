"""The work of `job mission`: validate the rig for a job, plan the sorties, and write their files."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory
from edge.config.job import Job
from edge.config.rig import Rig
from edge.job.directory import JobDirectory
from edge.job.validation import validate_rig_for_flight, validate_rig_for_job
from edge.preflight.envelope import FlightConditions, check_track_visibility
from edge.preflight.result import CheckStatus
from ground.geo.mission_files import FenceAndRally, write_plan, write_waypoints
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.mission import build_mission_items
from ground.jobs.planning.fence import MAX_POINT_COUNT, Fence, add_fence_to_plan, build_fence_items, build_fences
from ground.jobs.planning.parameters import MissionParameters
from ground.jobs.planning.passes import LanePlan, plan_lanes
from ground.jobs.planning.sorties import Sortie, plan_sorties

LOAD_SPARE_FRACTION = 0.03  # of the usable tank, for the error of the flow


class JobPlan(NamedTuple):
    job: Job
    rig: Rig
    parameters: MissionParameters
    lane_plan: LanePlan
    sorties: list[Sortie]  # empty if nothing is left to treat
    fences: list[Fence]  # one for each sortie
    warnings: list[str]

    @property
    def home_deg(self) -> tuple[float, float]:
        """The stated take-off position, or else the first waypoint."""
        return self.parameters.home_deg or self.job.origin.to_lat_lon_deg(self.sorties[0].waypoints[0].position)


class SortieFileNames(NamedTuple):
    plan: str
    waypoints: str
    fence: str


def get_file_names(sortie_index: int) -> SortieFileNames:
    suffix = f"-{sortie_index + 1}" if sortie_index else ""
    return SortieFileNames(f"mission{suffix}.plan", f"mission{suffix}.waypoints", f"fence{suffix}.txt")


def plan_job(job_directory: JobDirectory, rig: Rig, parameters: MissionParameters) -> JobPlan:
    """Plan sorties over the job's untreated ground, each within the rig's tank."""
    job = job_directory.job
    # The grader is not known yet, so the job's own grade labels are accepted.
    grades = list(job.dose.by_grade) if job.dose else []
    validate_rig_for_flight(rig, uses_camera=job.spray == "crop" or bool(grades))
    validate_rig_for_job(rig, job, grades)
    if rig.tank:
        usable_l = (rig.tank.capacity_l - rig.tank.reserve_l) * (1 - LOAD_SPARE_FRACTION)
        parameters = replace(parameters, load_l=min(parameters.load_l, usable_l))
    lane_plan = plan_lanes(load_coverage_status(job_directory), rig, parameters)
    warnings = [] if job.spray == "everywhere" else _check_camera_view(rig, parameters, lane_plan)
    sorties = plan_sorties(lane_plan, job, rig, parameters)
    fences = build_fences(lane_plan.airspace, sorties, has_inclusion=parameters.home_deg is not None)
    plan = JobPlan(job, rig, parameters, lane_plan, sorties, fences, warnings)
    if sorties:
        warnings += _collect_warnings(plan)
    return plan


def write_mission_files(plan: JobPlan, fence_and_rally: FenceAndRally, output_directory: Path, overwrite: bool) -> None:
    """Write each sortie's mission and fence, and remove the files left by an earlier export."""
    origin = plan.job.origin
    names = [name for index in range(len(plan.sorties)) for name in get_file_names(index)]
    stale_patterns = ["mission*.plan", "mission*.waypoints", "fence*.txt"]
    with staged_output_directory(output_directory, names, overwrite, stale_patterns=stale_patterns) as directory:
        for index, (sortie, fence) in enumerate(zip(plan.sorties, plan.fences, strict=True)):
            file_names = get_file_names(index)
            items = build_mission_items(sortie, plan.job, plan.rig, plan.parameters)
            write_waypoints(directory / file_names.waypoints, plan.home_deg, items)
            sections = add_fence_to_plan(fence_and_rally, fence, origin)
            write_plan(directory / file_names.plan, plan.home_deg, items, plan.parameters.speed_m_s, sections)
            if fence.point_count:
                write_waypoints(directory / file_names.fence, plan.home_deg, build_fence_items(fence, origin))


def _collect_warnings(plan: JobPlan) -> list[str]:
    warnings = []
    if plan.parameters.home_deg is None and not plan.lane_plan.airspace.no_fly_area.is_empty:
        lat_deg, lon_deg = plan.home_deg
        warnings.append(
            f"the route avoids the exclusions only from a take-off at {lat_deg:.6f} {lon_deg:.6f}. "
            "To take off elsewhere, pass that position as --home."
        )
    if math.isfinite(plan.parameters.load_l) and not any(sortie.volume_l for sortie in plan.sorties):
        warnings.append("the sorties are not limited by the tank, because the nozzles' flow_l_min is not set.")
    point_count = max(fence.point_count for fence in plan.fences)
    if point_count > MAX_POINT_COUNT:
        warnings.append(
            f"the largest fence has {point_count} points. If the autopilot rejects it, set BRD_SD_FENCE to store it "
            "on the SD card."
        )
    return warnings


def _check_camera_view(rig: Rig, parameters: MissionParameters, plan: LanePlan) -> list[str]:
    """Raise `InputError` if the spray track is out of view at this height and wind. Warn if it is only seen late."""
    conditions = FlightConditions(parameters.height_m, parameters.speed_m_s, parameters.wind, plan.lane_headings_rad)
    visibility = check_track_visibility(rig, conditions)
    if visibility.status is not CheckStatus.FAIL:
        return []
    min_speed_m_s, _ = rig.spray.speed_m_s
    if check_track_visibility(rig, replace(conditions, speed_m_s=min_speed_m_s)).status is CheckStatus.FAIL:
        raise InputError(visibility.detail)
    return [visibility.detail]
