"""Measure how the control step, memory and files grow with the size and duration of a job."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from edge.common.errors import InputError
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory
from edge.recording.schema import RecordHeader
from edge.recording.writer import RecordWriter
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.mission import MissionParameters, build_missions, plan_lanes
from sim.scenarios.scenario import BOOM_PRESETS, RATES_L_HA, Scenario, make_boom_rig, write_job
from sim.scenarios.sortie import PERCEPTION_SPEC, SimulatedEnvironment, SimulatedSortie
from sim.world.autopilot.autopilot import HOME
from sim.world.flight_renderer import Route

BOOM_PRESET = BOOM_PRESETS["narrow"]
SPEED_M_S = 8.0
WIND_M_S = 2 + 1j  # north + east * 1j
MISSION_PARAMETERS = MissionParameters(BOOM_PRESET.height_m, SPEED_M_S, wind=WIND_M_S)
BOUNDARY_RIPPLE_M = 0.3
STEPS_PER_ROUND = 30
RECORD_SYNC_INTERVAL_STEPS = 14
SECONDS_PER_HOUR = 3600


class JobSize(NamedTuple):
    area_ha: float
    vertex_count: int
    nozzle_count: int

    def __str__(self) -> str:
        nozzles = "1 nozzle" if self.nozzle_count == 1 else f"{self.nozzle_count} nozzles"
        return f"{self.area_ha:g} ha, {self.vertex_count:,} vertices, {nozzles}"


BASELINE_JOB_SIZES = (
    JobSize(area_ha=1, vertex_count=4, nozzle_count=1),
    JobSize(area_ha=1, vertex_count=4, nozzle_count=8),
)


class ControlStepTiming(NamedTuple):
    job_size: JobSize
    median_ms: float
    mean_ms: float
    p99_ms: float


class EnduranceSample(NamedTuple):
    elapsed_h: float  # of simulated time
    median_step_ms: float  # since the previous sample
    resident_mb: float
    journal_mb: float
    record_mb: float  # without images


def build_square_scenario(size: JobSize) -> Scenario:
    """Return a square field with three rate zones. Its boundary ripples, so the outer lanes pass many vertices."""
    half_side_m = 50 * size.area_ha**0.5
    outline = shapely.box(-half_side_m, -half_side_m, half_side_m, half_side_m).exterior
    vertex_indices = np.arange(size.vertex_count)
    vertices_m = shapely.get_coordinates(outline.interpolate(vertex_indices / size.vertex_count, normalized=True))
    radial_scales = 1 + np.sin(vertex_indices / 5) * BOUNDARY_RIPPLE_M / half_side_m
    field = shapely.Polygon(vertices_m * radial_scales[:, None])
    zones = []
    for index, rate_l_ha in enumerate(RATES_L_HA):
        south_m = (index - 1.5) * half_side_m
        zones.append((shapely.box(-2 * half_side_m, south_m, 2 * half_side_m, south_m + half_side_m), float(rate_l_ha)))
    # With no tank, the sortie never stops for a refill.
    rig = make_boom_rig(BOOM_PRESET, size.nozzle_count, SPEED_M_S, 1000, False).model_copy(update={"tank": None})
    return Scenario(0, BOOM_PRESET, rig, SPEED_M_S, WIND_M_S, field, [shapely.Point(20, 20)], zones)


def start_sortie(scenario: Scenario, job_directory: JobDirectory) -> SimulatedSortie:
    """Start the job's first mission. The simulator retains no history, so any growth in memory is the runtime's."""
    rig = scenario.rig
    coverage = load_coverage_status(job_directory)
    plan = plan_lanes(coverage, rig, MISSION_PARAMETERS)
    mission = build_missions(plan, coverage, rig, MISSION_PARAMETERS)[0]
    world = SimulatedEnvironment(rig, WIND_M_S, BOOM_PRESET.position_sigma_m, 0, stores_history=False)
    return SimulatedSortie(world, CoverageStore(job_directory, rig), mission, SPEED_M_S)


def compare_control_steps(sizes: Sequence[JobSize], round_count: int, directory: Path) -> Iterator[ControlStepTiming]:
    """Time the control step on a job of each size, in interleaved rounds. The jobs are written in `directory`."""
    step_iterators = []
    for index, size in enumerate(sizes):
        scenario = build_square_scenario(size)
        sortie = start_sortie(scenario, write_job(scenario, directory / str(index)))
        step_iterators.append(_iter_active_step_durations_s(sortie))
    durations_by_job_s: list[list[float]] = [[] for _ in sizes]
    for _ in range(round_count):
        for durations_s, steps in zip(durations_by_job_s, step_iterators, strict=True):
            durations_s.extend(islice(steps, STEPS_PER_ROUND))
    for size, durations_s in zip(sizes, durations_by_job_s, strict=True):
        median_ms, p99_ms = (np.percentile(durations_s, [50, 99]) * 1e3).tolist()
        yield ControlStepTiming(size, median_ms=median_ms, mean_ms=1e3 * float(np.mean(durations_s)), p99_ms=p99_ms)


def run_endurance_sortie(
    scenario: Scenario, job_directory: JobDirectory, duration_h: float
) -> Iterator[EnduranceSample]:
    """Spray for `duration_h` of simulated time, or to the end of the mission. Yield a sample each hour and at the end.

    One core and one flight record are used throughout. That is a worse case than `fly`, which replaces them hourly.
    """
    sortie = start_sortie(scenario, job_directory)
    record = RecordWriter(job_directory.path, RecordHeader(scenario.rig.to_record_dict(), PERCEPTION_SPEC, {}, False))
    decisions = sortie.simulate_flight()
    for end_h in (*range(1, int(np.ceil(duration_h))), duration_h):
        durations_s = []
        while sortie.world.now_s < end_h * SECONDS_PER_HOUR and next(decisions, None):
            record.add_entry(sortie.last_step)
            durations_s.append(sortie.last_step.duration_s)
            if len(durations_s) % RECORD_SYNC_INTERVAL_STEPS == 0:
                record.sync()
        if not durations_s:
            break
        yield EnduranceSample(
            elapsed_h=sortie.world.now_s / SECONDS_PER_HOUR,
            median_step_ms=1e3 * float(np.median(durations_s)),
            resident_mb=_read_resident_memory_mb(),
            journal_mb=job_directory.list_journals()[0].stat().st_size / 1e6,
            record_mb=record.path.stat().st_size / 1e6,
        )
    record.close(is_complete=True)
    sortie.coverage_store.end_sortie(control_ended=True)


def plan_untreated_route(scenario: Scenario, job_directory: JobDirectory) -> Route:
    """Return a long untreated lane, at the speed that the rig's pump is sized for. On it, `fly` opens the valve."""
    lanes = plan_lanes(load_coverage_status(job_directory), scenario.rig, MISSION_PARAMETERS).lanes
    if not lanes:
        raise InputError("No untreated lane is left for `fly` to spray. Pass fewer --hours or more --hectares.")
    max_length_m = max(abs(end - start) for start, end in lanes)
    long_lanes = [(start, end) for start, end in lanes if abs(end - start) > max_length_m / 2]
    middle_lane = long_lanes[len(long_lanes) // 2]  # the first and last are beside the boundary
    ends_deg = [job_directory.job.origin.to_lat_lon_deg(position) for position in middle_lane]
    ends_m = tuple(HOME.to_position(lat_deg, lon_deg) for lat_deg, lon_deg in ends_deg)
    return Route(ends_m, BOOM_PRESET.height_m, SPEED_M_S)


def _iter_active_step_durations_s(sortie: SimulatedSortie) -> Iterator[float]:
    """Skip the steps in which an interlock stops the pump, since they do less work."""
    for decision in sortie.simulate_flight():
        if decision.pump_pwm:
            yield sortie.last_step.duration_s


def _read_resident_memory_mb() -> float:
    resident_kib = re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    return int(resident_kib) * 1024 / 1e6
