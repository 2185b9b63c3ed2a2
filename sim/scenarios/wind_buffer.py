"""A seeded job beside a sensitive area, in a wind that veers, strengthens and drops while the aircraft flies.

The lanes cover the whole field, so only the core keeps liquid out of the buffer. Each droplet is scored against the
true wind at its release, with none of the core's geometry.
"""

import cmath
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from calibration.geometry.position import VelocityNE, from_xy
from edge.config.job import JOB_FORMAT_VERSION, ApplicationRate, Job, SensitiveArea
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory, save_job
from sim.scenarios.deposition import DepositionGrid, deposit_parcels, list_impact_step_indices
from sim.scenarios.scenario import BOOM_PRESETS, MAX_RATE_L_HA, RATES_L_HA, make_boom_rig
from sim.scenarios.sortie import SimulatedEnvironment, SimulatedSortie
from sim.world.autopilot.autopilot import HOME, STEP_S
from sim.world.autopilot.navigator import build_survey_mission

BOOM_PRESET = BOOM_PRESETS["wide"]
NOZZLE_COUNT = 4
FIELD_LENGTH_M = 30.0
FIELD_WIDTH_M = 16.0
LANE_COUNT = 3
MAX_VEER_RAD_S = math.radians(6)
WIND_SWING_FRACTION = 0.4  # of the mean speed
# A droplet is in the buffer if the area is within this angle of the wind, or at any bearing in a wind below CALM_M_S.
DOWNWIND_HALF_ANGLE_RAD = math.radians(22.5)
CALM_M_S = 1.0
OUTLINE_SPACING_M = 0.2
IMPACTS_PER_BATCH = 2000


@dataclass(frozen=True)
class WindBufferResult:
    droplet_count: int
    nearby_droplet_count: int  # within the buffer distance of the area, at any bearing
    buffer_droplet_count: int  # of those, with the area downwind


def run_wind_buffer_job(seed: int, directory: Path, declares_area: bool = True) -> WindBufferResult:
    """Fly one sortie, whose job and journal remain in `directory`. Without `declares_area`, the job omits the area."""
    rng = random.Random(seed)
    speed_m_s = rng.uniform(3, 7)
    buffer_m = rng.uniform(6, 14)
    area = _create_sensitive_shape(rng)
    mean_wind = _create_shifting_wind(rng)
    rig = make_boom_rig(BOOM_PRESET, NOZZLE_COUNT, speed_m_s, capacity_l=10, has_flow_meter=False)
    field_wkt = shapely.box(0, 0, FIELD_LENGTH_M, FIELD_WIDTH_M).wkt
    job = Job(
        version=JOB_FORMAT_VERSION,
        name=f"Simulated buffer {seed}",
        origin_deg=(HOME.lat_deg, HOME.lon_deg),
        field_wkt=field_wkt,
        allowed_wkt=field_wkt,
        spray="everywhere",
        dose=ApplicationRate(max_l_ha=MAX_RATE_L_HA, l_ha=RATES_L_HA[1]),
        sensitive_areas=(SensitiveArea(name="Area", wkt=area.wkt, downwind_buffer_m=buffer_m),) * declares_area,
    )
    save_job(directory, job)
    world = SimulatedEnvironment(rig, mean_wind(0), BOOM_PRESET.position_sigma_m, seed, shifting_wind=mean_wind)
    coverage_store = CoverageStore(JobDirectory(directory), rig)
    corners_m = _list_lane_corners_m()
    _home, *mission = build_survey_mission(HOME, [corners_m[0], *corners_m], BOOM_PRESET.height_m)
    sortie = SimulatedSortie(world, coverage_store, mission, speed_m_s)
    for _ in sortie.simulate_flight():
        pass
    coverage_store.end_sortie(control_ended=True)
    sortie.advance_without_control(duration_s=2)
    return _score_droplets(world, area, buffer_m)


def _create_sensitive_shape(rng: random.Random) -> shapely.Geometry:
    """Return a stream along the north edge, a garden off the east end, or a beehive inside the field."""
    gap_m = rng.uniform(0, 3)
    stream = shapely.LineString([(east_m, FIELD_WIDTH_M + gap_m + rng.uniform(0, 2)) for east_m in range(-10, 50, 10)])
    garden = shapely.box(FIELD_LENGTH_M + gap_m, 3, FIELD_LENGTH_M + gap_m + 8, 13)
    beehive = shapely.Point(rng.uniform(0, FIELD_LENGTH_M), rng.uniform(0, FIELD_WIDTH_M))
    return rng.choice([stream, garden, beehive])


def _create_shifting_wind(rng: random.Random) -> Callable[[float], VelocityNE]:
    initial_wind = cmath.rect(rng.uniform(1, 4), rng.uniform(0, math.tau))
    veer_rad_s = rng.uniform(-MAX_VEER_RAD_S, MAX_VEER_RAD_S)
    period_s = rng.uniform(20, 60)

    def compute_mean_wind(time_s: float) -> VelocityNE:
        speed_ratio = 1 + WIND_SWING_FRACTION * math.sin(math.tau * time_s / period_s)
        return initial_wind * cmath.rect(speed_ratio, veer_rad_s * time_s)

    return compute_mean_wind


def _list_lane_corners_m() -> list[complex]:
    spacing_m = NOZZLE_COUNT * BOOM_PRESET.spacing_m
    corners_m = []
    for index in range(LANE_COUNT):
        north_m = FIELD_WIDTH_M / 2 + (index - (LANE_COUNT - 1) / 2) * spacing_m
        corners_m += [complex(north_m, -2), complex(north_m, FIELD_LENGTH_M + 2)][:: (-1) ** index]
    return corners_m


def _score_droplets(world: SimulatedEnvironment, area: shapely.Geometry, buffer_m: float) -> WindBufferResult:
    winds_m_s = np.array(world.wind_history_m_s)
    unused_grid = DepositionGrid(0j, size_m=1 + 1j)
    impacts_m = deposit_parcels(unused_grid, world.rig, world.parcels, winds_m_s, STEP_S, world.downwash_m_s)
    impact_winds_m_s = winds_m_s[list_impact_step_indices(world.parcels)]
    outline_xy = shapely.get_coordinates(shapely.segmentize(area, OUTLINE_SPACING_M))
    outline_m = np.array([from_xy(*point) for point in outline_xy.tolist()])
    nearby_count = buffer_count = 0
    for start in range(0, len(impacts_m), IMPACTS_PER_BATCH):
        offsets_m = outline_m - impacts_m[start : start + IMPACTS_PER_BATCH, None]
        winds = impact_winds_m_s[start : start + IMPACTS_PER_BATCH, None]
        distances_m = np.abs(offsets_m)
        along_wind_m = (offsets_m * np.conj(winds / np.abs(winds))).real
        is_downwind = (along_wind_m >= distances_m * math.cos(DOWNWIND_HALF_ANGLE_RAD)) | (np.abs(winds) < CALM_M_S)
        is_near = distances_m <= buffer_m
        nearby_count += int(is_near.any(axis=1).sum())
        buffer_count += int((is_near & is_downwind).any(axis=1).sum())
    return WindBufferResult(len(impacts_m), nearby_count, buffer_count)
