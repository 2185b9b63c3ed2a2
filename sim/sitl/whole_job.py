"""The SITL test of a job: the real `fly` flies a generated mission with eight nozzles, and is killed once.

The autopilot's reported outputs and true pose are then played through the hydraulics and deposition models.
"""

import math
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely

from edge.config.rig import Rig
from edge.job.directory import JobDirectory
from ground.geo.mission_files import read_waypoints, write_waypoints
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.mission import MissionParameters, build_missions, plan_lanes
from sim.scenarios.deposition import DEPOSITION_CELL_SIZE_M
from sim.scenarios.evaluation import DOUBLE_SPRAY_PASS_COUNT, compute_clearances_m, compute_deposition
from sim.scenarios.scenario import BOOM_PRESETS, RATES_L_HA, Scenario, make_boom_rig, write_job
from sim.scenarios.sortie import SimulatedEnvironment
from sim.sitl import fault_cases
from sim.sitl.fault_cases import SitlTrialResult
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.spray_trace import SprayTrace
from sim.sitl.worker import wait_until
from sim.world.autopilot.autopilot import HOME

BOOM_PRESET = BOOM_PRESETS["narrow"]
NOZZLE_COUNT = 8
TANK_CAPACITY_L = 10
SPEED_M_S = 4.0
RATE_L_HA = RATES_L_HA[1]
KILL_DELAY_S = 2.5  # from the first opening
EROSION_KERNEL_CELLS = 5  # the rate is evaluated only away from the edges of the treated area
RATE_TOLERANCE = 0.1
MIN_ON_RATE_FRACTION = 0.9
MAX_OVERLAP_FRACTION = 0.02
MIN_TREATED_FRACTION = 0.35  # the rest of this small field is margin, and the gap that the kill leaves


def create_scenario(frame_size_px: tuple[int, int]) -> Scenario:
    """In still air and with no flow meter: by default, SITL estimates no wind and measures no flow."""
    rig = make_boom_rig(BOOM_PRESET, NOZZLE_COUNT, SPEED_M_S, TANK_CAPACITY_L, False)
    rig = replace_rig_settings(rig, camera={"size_px": frame_size_px}, restarts={"count": 100})
    field = shapely.box(0, 0, 50, 18)
    well = shapely.Point(34, 9)
    return Scenario(0, BOOM_PRESET, rig, SPEED_M_S, 0j, field, [well], [(field.buffer(1), RATE_L_HA)])


def run_job_trials(harness: SitlHarness, scenario: Scenario, model_path: Path) -> Iterator[SitlTrialResult]:
    station = harness.station
    job_directory = write_job(scenario, harness.directory / "field", spray="crop")
    mission_path = harness.directory / "mission.waypoints"
    _write_mission(job_directory, harness.rig, mission_path)
    items = read_waypoints(mission_path, with_home=True)
    harness.prepare_mission(lambda home: items, SPEED_M_S)
    trace = SprayTrace(station, HOME)
    harness.start_fly(["--model", model_path, "--job", job_directory.path])
    yield fault_cases.run_takeoff_trial(harness)
    if harness.wait_until_spraying(60):
        time.sleep(KILL_DELAY_S)
    yield fault_cases.run_signal_trial(harness, "control", signal.SIGKILL, 1)
    last_seq = len(items) - 1
    is_complete = wait_until(lambda: station.mission_seq == last_seq, 240)
    yield SitlTrialResult("the generated mission is flown", is_complete, f"{station.mission_seq} of {last_seq} items")
    yield fault_cases.run_replay_trial(harness)
    yield from _evaluate_deposition(scenario, job_directory, trace.simulate_spray(harness.rig))


def _write_mission(job_directory: JobDirectory, rig: Rig, path: Path) -> None:
    home_deg = HOME.lat_deg, HOME.lon_deg
    coverage = load_coverage_status(job_directory)
    parameters = MissionParameters(BOOM_PRESET.height_m, SPEED_M_S, home_deg=home_deg)
    (items,) = build_missions(plan_lanes(coverage, rig, parameters), coverage, rig, parameters)
    write_waypoints(path, home_deg, items)


def _evaluate_deposition(
    scenario: Scenario, job_directory: JobDirectory, world: SimulatedEnvironment
) -> Iterator[SitlTrialResult]:
    deposition, droplets = compute_deposition(scenario, world)
    clearance_m = float(compute_clearances_m(scenario, droplets).min(initial=math.inf))
    yield SitlTrialResult(
        "nothing lands outside", 0 < clearance_m < math.inf, f"the nearest drop is {clearance_m:.2f} m inside"
    )

    treated_mask = deposition.pass_count > 0.5
    kernel = np.ones((EROSION_KERNEL_CELLS, EROSION_KERNEL_CELLS), np.uint8)
    interior_mask = cv2.erode(treated_mask.view(np.uint8), kernel).view(bool)
    rate_errors = np.abs(deposition.rate_l_ha[interior_mask] / RATE_L_HA - 1)
    on_rate_fraction = (rate_errors <= RATE_TOLERANCE).sum() / max(int(interior_mask.sum()), 1)
    yield SitlTrialResult(
        trial="the dose is within 10%",
        passed=bool(on_rate_fraction >= MIN_ON_RATE_FRACTION),
        measured=f"on {on_rate_fraction:.1%} of the ground away from edges",
    )

    overlap_fraction = (deposition.pass_count > DOUBLE_SPRAY_PASS_COUNT).sum() / max(int(treated_mask.sum()), 1)
    yield SitlTrialResult(
        "no ground is dosed twice", bool(overlap_fraction < MAX_OVERLAP_FRACTION), f"{overlap_fraction:.2%} is"
    )

    coverage = load_coverage_status(job_directory)
    treated_m2 = treated_mask.sum() * DEPOSITION_CELL_SIZE_M**2
    recorded_m2 = (coverage.passes > 0).sum() * coverage.grid.cell_size_m**2
    is_consistent = (
        treated_m2 > MIN_TREATED_FRACTION * scenario.allowed_area.area and 0.9 < recorded_m2 / treated_m2 < 1.05
    )
    yield SitlTrialResult(
        "the journal agrees with the ground", bool(is_consistent), f"{recorded_m2:.0f} m² of {treated_m2:.0f} m²"
    )
