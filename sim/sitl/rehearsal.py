"""The rehearsal of a user's job: the real `fly` flies its planned sorties with the user's rig, in real time.

The job is copied first, so its own journals never record simulated spray.
"""

import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from calibration.geometry.position import to_xy_arrays
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.core.droplet_model import ASSUMED_DOWNWASH_M_S, ASSUMED_DROPLETS
from edge.job.directory import JobDirectory
from edge.preflight.upload import upload_mission
from edge.runtime.aircraft_state import FULL_TANK_L
from firmware_bridge.framing import mavlink
from ground.geo.mission_files import EMPTY_FENCE_AND_RALLY, read_waypoints
from ground.jobs.mission_export import JobPlan, get_file_names, plan_job, write_mission_files
from ground.jobs.planning.parameters import MissionParameters
from ground.jobs.planning.sorties import Sortie
from sim.scenarios.deposition import DEPOSITION_CELL_SIZE_M, DepositionGrid, deposit_parcels
from sim.scenarios.evaluation import DOUBLE_SPRAY_PASS_COUNT, GRID_MARGIN_M, MIN_TREATED_PASSES
from sim.sitl import fault_cases
from sim.sitl.fault_cases import SitlTrialResult
from sim.sitl.harness import SitlHarness
from sim.sitl.spray_trace import SprayTrace
from sim.sitl.worker import wait_until
from sim.world.autopilot.autopilot import STEP_S

JOB_DIRECTORY_NAME = "job"
MISSION_DIRECTORY_NAME = "missions"
SORTIE_TIMEOUT_FACTOR = 3  # times the estimated duration
MAX_DOUBLE_DOSE_FRACTION = 0.01
MIN_TREATED_FRACTION = 0.9  # of the planned area


def plan_rehearsal(job_path: Path, rig: Rig, parameters: MissionParameters) -> JobPlan:
    """Without a take-off position in `parameters`, the simulator starts at the first lane."""
    job_directory = JobDirectory(job_path)
    plan = plan_job(job_directory, rig, parameters)
    if not plan.sorties:
        raise InputError(f"Nothing of {job_path} is left to treat, so there is nothing to rehearse.")
    return plan if parameters.home_deg else plan_job(job_directory, rig, replace(parameters, home_deg=plan.home_deg))


def run_rehearsal_trials(
    harness: SitlHarness,
    job_path: Path,
    plan: JobPlan,
    model_options: list[object],
    max_sortie_count: int,
    log: Callable[[str], None],
) -> Iterator[SitlTrialResult]:
    job_copy_path = harness.directory / JOB_DIRECTORY_NAME
    shutil.copytree(job_path, job_copy_path)
    write_mission_files(plan, EMPTY_FENCE_AND_RALLY, harness.directory / MISSION_DIRECTORY_NAME, overwrite=False)
    sorties = plan.sorties[:max_sortie_count]
    duration_min = math.ceil(sum(sortie.duration_s for sortie in sorties) / 60)
    log(f"Flying {len(sorties)} of {len(plan.sorties)} sorties in real time: about {duration_min} minutes.")
    harness.prepare_mission(lambda home: [], plan.parameters.speed_m_s)
    trace = SprayTrace(harness.station, plan.job.origin)
    fly_options = ["--job", job_copy_path, *model_options]
    for index in range(len(sorties)):
        result = _fly_sortie(harness, trace, plan, index, fly_options)
        yield result
        if not result.passed:
            return
        harness.stop_fly()
    yield fault_cases.run_replay_trial(harness)
    yield _evaluate_no_fly_clearance(plan, trace)
    yield from _evaluate_deposition(plan, trace, sorties)


def _fly_sortie(
    harness: SitlHarness, trace: SprayTrace, plan: JobPlan, index: int, fly_options: list[object]
) -> SitlTrialResult:
    station = harness.station
    sortie = plan.sorties[index]
    file_names = get_file_names(index)
    directory = harness.directory / MISSION_DIRECTORY_NAME
    station.set_mode("STABILIZE")  # entering AUTO then starts the new mission
    items = read_waypoints(directory / file_names.waypoints, with_home=True)
    upload_mission(harness.rig, items, read_waypoints(directory / file_names.fence))
    harness.state.set_wind(0, 0)
    harness.state.set_tank_level(FULL_TANK_L)
    harness.start_fly(fly_options)
    harness.cycle_switch()
    harness.start_mission()
    started_s = trace.samples[-1].at_s
    harness.validate_liftoff()
    has_landed = wait_until(lambda: not station.is_armed, SORTIE_TIMEOUT_FACTOR * sortie.duration_s)
    has_reached_end = station.has_received_text(f"Mission: {len(items) - 1} RTL", started_s)
    is_tank_empty = station.has_received_text("tank empty", started_s)
    # No pilot changes the mode here, so an RTL that the mission did not reach is the rig's automatic return.
    is_in_rtl = station.latest_messages["HEARTBEAT"].custom_mode == mavlink.COPTER_MODE_RTL
    has_returned_early = bool(plan.rig.tank and plan.rig.tank.auto_return) and is_tank_empty and is_in_rtl
    tank_text = "; the tank ran empty" if is_tank_empty else ""
    tank_text += ", and the aircraft returned automatically" if has_returned_early else ""
    return SitlTrialResult(
        f"sortie {index + 1} is flown to its end",
        has_landed and (has_reached_end or has_returned_early),
        f"{trace.samples[-1].at_s - started_s:.0f} s, planned {sortie.duration_s:.0f} s{tank_text}",
    )


def _evaluate_no_fly_clearance(plan: JobPlan, trace: SprayTrace) -> SitlTrialResult:
    trial = "no entry into a no-fly buffer"
    no_fly_area = plan.lane_plan.airspace.no_fly_area
    if no_fly_area.is_empty:
        return SitlTrialResult(trial, True, "the job has none")
    track = shapely.LineString([(sample.state.east_m, sample.state.north_m) for sample in trace.samples[::5]])
    clearance_m = track.distance(no_fly_area)
    return SitlTrialResult(trial, bool(clearance_m > 0), f"the track's nearest point is {clearance_m:.2f} m from one")


def _evaluate_deposition(plan: JobPlan, trace: SprayTrace, sorties: list[Sortie]) -> Iterator[SitlTrialResult]:
    rig = plan.rig
    if rig.droplets is None:
        rig = rig.model_copy(update={"droplets": ASSUMED_DROPLETS})
    world = trace.simulate_spray(rig)
    if not world.parcels:
        yield SitlTrialResult("the planned ground is sprayed", False, "no nozzle opened; see fly.txt")
        return
    positions = np.array([complex(parcel.state.north_m, parcel.state.east_m) for parcel in world.parcels])
    margin = GRID_MARGIN_M * (1 + 1j)
    south_west = complex(positions.real.min(), positions.imag.min()) - margin
    grid = DepositionGrid(south_west, complex(positions.real.max(), positions.imag.max()) + margin - south_west)
    downwash_m_s = ASSUMED_DOWNWASH_M_S if rig.downwash_m_s is None else rig.downwash_m_s
    impacts = deposit_parcels(grid, rig, world.parcels, np.array([0j]), STEP_S, downwash_m_s)
    outside_count = np.count_nonzero(
        ~shapely.contains_xy(shapely.from_wkt(plan.job.allowed_wkt), *to_xy_arrays(impacts))
    )
    yield SitlTrialResult("nothing lands outside", not outside_count, f"{outside_count} simulated drops do")

    treated_count = max(int(np.count_nonzero(grid.pass_count > MIN_TREATED_PASSES)), 1)
    double_fraction = np.count_nonzero(grid.pass_count > DOUBLE_SPRAY_PASS_COUNT) / treated_count
    yield SitlTrialResult(
        "under 1% is dosed twice", bool(double_fraction < MAX_DOUBLE_DOSE_FRACTION), f"{double_fraction:.2%} is"
    )
    treated_m2 = treated_count * DEPOSITION_CELL_SIZE_M**2
    planned_area_m2 = sum(sortie.area_m2 for sortie in sorties)
    planned_l = sum(sortie.volume_l for sortie in sorties)
    dose = plan.job.dose
    has_unsprayed_grade = bool(dose and dose.by_grade and 0 in (dose.l_ha, *dose.by_grade.values()))
    is_sprayed = has_unsprayed_grade or treated_m2 >= MIN_TREATED_FRACTION * planned_area_m2
    hint = "" if is_sprayed else "; fly.txt lists the interlocks that closed the valve"
    yield SitlTrialResult(
        "the planned ground is sprayed",
        is_sprayed,
        f"{treated_m2:.0f} m² of {planned_area_m2:.0f} m², "
        f"with {world.hydraulics.dispensed_l:.2f} L of {planned_l:.2f} L{hint}",
    )
