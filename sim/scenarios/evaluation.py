"""Simulation of a seeded job to completion, and evaluation of its deposition.

The control process is killed during the first sortie, and each later mission is planned from the journals. The tank is
too small for the job. With a flow meter it also holds less than the level given to the core, so it really runs dry.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.position import to_xy_arrays
from edge.core.interlocks import ALARMS
from edge.core.reasons import Reason
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.dose_forecast import forecast_dose_accuracy
from ground.jobs.mission import MissionParameters, build_missions, plan_lanes
from sim.scenarios.deposition import DEPOSITION_CELL_SIZE_M, DepositionGrid, deposit_parcels
from sim.scenarios.scenario import Scenario, write_job
from sim.scenarios.sortie import SimulatedEnvironment, SimulatedSortie
from sim.world.autopilot.autopilot import STEP_S

MAX_SORTIE_COUNT = 4
METERED_TANK_FILL_FRACTION = 0.85
# The rate is evaluated only this far inside the edges. At 8 m/s the margin and the lease's run-out total about 7 m.
BOUNDARY_MARGIN_M = 8.0
ZONE_MARGIN_M = 3.0
MAX_CLEARANCE_M = 3.0  # larger clearances are not computed
GRID_MARGIN_M = 15
MIN_TREATED_PASSES = 0.5
DOUBLE_SPRAY_PASS_COUNT = 1.5  # ground with more passes than this was sprayed twice

# A sortie ends with one of these, or with the value of the Reason that stopped it.
KILLED = "killed"
FINISHED = "finished"


@dataclass(frozen=True)
class ScenarioResult:
    end_reasons: list[str]  # the end reason of each sortie
    outside_droplet_count: int
    min_clearance_m: float  # the minimum clearance of any droplet from forbidden ground
    evaluated_area_m2: float  # all prescribed ground away from edges, sprayed or not
    within_tolerance_fraction: float  # fraction of that ground whose rate is within 10% of the prescription
    forecast_fraction: float  # what the planner forecasts for `within_tolerance_fraction`
    treated_fraction: float  # fraction of the allowed ground
    double_sprayed_fraction: float  # fraction of the treated ground


def run_scenario(scenario: Scenario, directory: Path) -> ScenarioResult:
    """Simulate and evaluate `scenario`. The job and its journals remain in `directory / "job"`."""
    world, end_reasons = simulate_job(scenario, write_job(scenario, directory))
    return evaluate_deposition(scenario, world, end_reasons)


def simulate_job(scenario: Scenario, job_directory: JobDirectory) -> tuple[SimulatedEnvironment, list[str]]:
    """Simulate sorties until the job is finished, and return the world and the end reason of each sortie."""
    rig = scenario.configured_rig
    assert rig.tank
    world = SimulatedEnvironment(scenario.rig, scenario.wind_m_s, scenario.preset.position_sigma_m, scenario.seed)
    coverage_store = CoverageStore(job_directory, rig)
    if rig.tank.meter:
        world.hydraulics.level_l *= METERED_TANK_FILL_FRACTION
    mission_parameters = MissionParameters(scenario.preset.height_m, scenario.speed_m_s, wind=scenario.wind_m_s)
    kill_volume_l = rig.tank.capacity_l * world.rng.uniform(0.2, 0.6)
    end_reasons: list[str] = []
    while len(end_reasons) < MAX_SORTIE_COUNT and FINISHED not in end_reasons:
        coverage = load_coverage_status(job_directory)
        planned_missions = build_missions(
            plan_lanes(coverage, rig, mission_parameters), coverage, rig, mission_parameters
        )
        if not planned_missions:
            break
        sortie = SimulatedSortie(world, coverage_store, planned_missions[0], scenario.speed_m_s, rig)
        end_reason = _run_sortie(sortie, math.inf if end_reasons else kill_volume_l)
        end_reasons.append(end_reason)
        coverage_store.end_sortie(control_ended=True)
        sortie.advance_without_control(duration_s=2)
        if end_reason == KILLED:
            world.stated_level_l = sortie.core.status.tank_level_l
        else:
            world.hydraulics.level_l = rig.tank.capacity_l
            world.stated_level_l = math.inf
    return world, end_reasons


def compute_deposition(scenario: Scenario, world: SimulatedEnvironment) -> tuple[DepositionGrid, np.ndarray]:
    """Return the deposition of all released liquid, and the impact points of the outermost droplets."""
    west_m, south_m, east_m, north_m = scenario.field.buffer(GRID_MARGIN_M).bounds
    grid = DepositionGrid(complex(south_m, west_m), size_m=complex(north_m - south_m, east_m - west_m))
    impacts_m = deposit_parcels(
        grid, scenario.rig, world.parcels, np.array(world.wind_history_m_s), STEP_S, world.downwash_m_s
    )
    return grid, impacts_m


def compute_clearances_m(scenario: Scenario, impacts_m: np.ndarray) -> np.ndarray:
    """Return the clearance of each impact within MAX_CLEARANCE_M of forbidden ground; negative on forbidden ground."""
    allowed_area = scenario.allowed_area
    near_impacts_m = impacts_m[~_contains_points(allowed_area.buffer(-MAX_CLEARANCE_M), impacts_m)]
    distances_m = shapely.distance(allowed_area.boundary, shapely.points(*to_xy_arrays(near_impacts_m)))
    return np.asarray(np.where(_contains_points(allowed_area, near_impacts_m), distances_m, -distances_m))


def evaluate_deposition(scenario: Scenario, world: SimulatedEnvironment, end_reasons: list[str]) -> ScenarioResult:
    grid, impacts_m = compute_deposition(scenario, world)
    clearances_m = compute_clearances_m(scenario, impacts_m)
    cell_centres_m = grid.cell_centres_m
    target_l_ha = np.zeros(grid.shape)
    for zone, rate_l_ha in scenario.zones:
        target_l_ha[_contains_points(zone.buffer(-ZONE_MARGIN_M), cell_centres_m)] += rate_l_ha
    is_allowed = _contains_points(scenario.allowed_area, cell_centres_m)
    is_interior = _contains_points(scenario.allowed_area.buffer(-BOUNDARY_MARGIN_M), cell_centres_m)
    is_evaluated = is_interior & (target_l_ha > 0)
    is_within_tolerance = np.abs(grid.rate_l_ha - target_l_ha) <= 0.1 * target_l_ha
    is_treated = grid.pass_count > MIN_TREATED_PASSES
    return ScenarioResult(
        end_reasons=end_reasons,
        outside_droplet_count=int((clearances_m <= 0).sum()),
        min_clearance_m=float(clearances_m.min(initial=MAX_CLEARANCE_M)),
        evaluated_area_m2=float(is_evaluated.sum() * DEPOSITION_CELL_SIZE_M**2),
        within_tolerance_fraction=float(is_within_tolerance[is_evaluated].mean()),
        forecast_fraction=forecast_dose_accuracy(
            scenario.configured_rig, scenario.preset.height_m, scenario.speed_m_s, scenario.wind_m_s
        ),
        treated_fraction=float(is_treated[is_allowed].mean()),
        double_sprayed_fraction=float((grid.pass_count > DOUBLE_SPRAY_PASS_COUNT).sum() / is_treated.sum()),
    )


def _run_sortie(sortie: SimulatedSortie, kill_volume_l: float) -> str:
    """Return the end reason. Control is killed while spraying, once more than `kill_volume_l` has been released."""
    for decision in sortie.simulate_flight():
        if decision.open and sortie.world.hydraulics.dispensed_l > kill_volume_l:
            return KILLED
        if decision.reason in (Reason.TANK_EMPTY, *ALARMS) and sortie.core.is_at_rest:
            return str(decision.reason)
    return FINISHED


def _contains_points(geometry: BaseGeometry, points_m: np.ndarray) -> np.ndarray:
    """`points_m` holds north + east * 1j."""
    return np.asarray(shapely.contains_xy(geometry, *to_xy_arrays(points_m)))
