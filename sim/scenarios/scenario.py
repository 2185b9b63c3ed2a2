"""A seeded job: an irregular field with a pond and a ditch, three rate zones, a matching rig, and a wind."""

import cmath
import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely
import yaml
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig
from edge.job.directory import JobDirectory
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.prepare import prepare_job
from sim.world.autopilot.autopilot import HOME

RATES_L_HA = 20, 25, 30
MAX_RATE_L_HA = 36
EXCLUSION_BUFFER_M = 2.0
NOZZLE_COUNT = 8
UNIT_OUTLINE = np.array([(-1, -1), (0, -1), (1, -1), (1, 1), (0, 1), (-1, 1)])  # a square, with two side midpoints
APPLICATION_DETAILS = {
    "product": "Water",
    "authorisation": "None needed",
    "crop_code": "ZEAMX",
    "place": "A simulated field",
}


@dataclass(frozen=True)
class BoomPreset:
    spacing_m: float  # between nozzles
    height_m: float
    position_sigma_m: float  # standard deviation of the position error on each axis


BOOM_PRESETS = {
    "wide": BoomPreset(spacing_m=0.9, height_m=2.5, position_sigma_m=0.03),
    "narrow": BoomPreset(spacing_m=0.5, height_m=3.0, position_sigma_m=0.1),
}


@dataclass(frozen=True)
class Scenario:
    """Geometries are in metres east (x) and north (y) of HOME."""

    seed: int
    preset: BoomPreset
    rig: Rig
    speed_m_s: float
    wind_m_s: VelocityNE
    field: BaseGeometry
    exclusions: list[BaseGeometry]
    zones: list[tuple[BaseGeometry, float]]  # each with its rate in L/ha
    describes_droplets: bool = True  # if False, the droplets of `rig` still drift, but the core is given `drift: none`

    @property
    def configured_rig(self) -> Rig:
        """The rig that the core and the planner are given."""
        if self.describes_droplets:
            return self.rig
        limits = self.rig.spray.model_copy(update={"drift": "none"})
        return self.rig.model_copy(update={"droplets": None, "spray": limits})

    @property
    def allowed_area(self) -> BaseGeometry:
        return self.field.difference(shapely.union_all(self.exclusions).buffer(EXCLUSION_BUFFER_M, quad_segs=32))


def make_boom_rig(
    preset: BoomPreset, nozzle_count: int, speed_m_s: float, capacity_l: float, has_flow_meter: bool
) -> Rig:
    """Flow is proportional to the square root of pressure, and 3 bar of the 1 to 6 bar range gives the median rate."""
    median_flow_l_min = RATES_L_HA[1] * speed_m_s * preset.spacing_m * 0.006
    flow_curve = [
        (1100 + 160 * (pressure_bar - 1), round(0.58 * median_flow_l_min * math.sqrt(pressure_bar), 4))
        for pressure_bar in range(1, 7)
    ]
    nozzles = [
        {
            "servo": 5 + index,
            "offset_m": (-0.1, (index + 0.5 - nozzle_count / 2) * preset.spacing_m, 0.3),
            "swath_m": preset.spacing_m,
            "open_delay_s": 0.08,
            "close_delay_s": 0.06,
            "flow_l_min": flow_curve,
        }
        for index in range(nozzle_count)
    ]
    return Rig.model_validate(
        {
            "camera": {"hfov_deg": 110, "tilt_deg": 20},
            "nozzles": nozzles,
            "master": {"servo": 13},
            "pump": {"servo": 14, "delay_s": 0.15},
            "tank": {"capacity_l": capacity_l, "meter": 2 if has_flow_meter else None},
            "spray": {"enable_channel": 8, "position_error_m": 0.4},
            "droplets": {"median_um": 450, "jet_m_s": 12, "downwash_m_s": 5},
            "wind": {"limit_m_s": 6},
        }
    )


def make_scenario(seed: int, preset: BoomPreset, size_m: tuple[float, float] = (100, 60)) -> Scenario:
    """The tank holds 45% to 65% of the volume that the field needs. Even seeds have a flow meter."""
    rng = np.random.default_rng(seed)
    length_m, width_m = size_m
    speed_m_s = rng.uniform(2, 8)
    wind_m_s = cmath.rect(rng.uniform(0, 4), rng.uniform(0, math.tau))
    outline_m = UNIT_OUTLINE * size_m / 2 + rng.uniform(-4, 4, UNIT_OUTLINE.shape)
    pond = shapely.Point(rng.uniform(-0.3, 0.3, 2) * size_m).buffer(rng.uniform(2, 5))
    ditch_start_m = outline_m[4]  # the midpoint of the north side
    ditch = shapely.LineString([ditch_start_m, ditch_start_m + np.array([rng.uniform(-8, 8), -width_m / 4])])
    inner_edges_m = np.array([-1, 1]) * length_m / 6 + rng.uniform(-5, 5, 2)
    zone_angle_deg = rng.uniform(-25, 25)  # relative to the field
    field_angle_deg = rng.uniform(0, 180)
    zones = [
        affinity.rotate(shapely.box(west_m, -length_m, east_m, length_m), field_angle_deg + zone_angle_deg, (0, 0))
        for west_m, east_m in pairwise([-length_m, *inner_edges_m, length_m])
    ]
    field = affinity.rotate(shapely.Polygon(outline_m), field_angle_deg, (0, 0))
    capacity_l = round(field.area / 1e4 * RATES_L_HA[1] * rng.uniform(0.45, 0.65), 2)
    return Scenario(
        seed=seed,
        preset=preset,
        rig=make_boom_rig(preset, NOZZLE_COUNT, speed_m_s, capacity_l, has_flow_meter=seed % 2 == 0),
        speed_m_s=speed_m_s,
        wind_m_s=wind_m_s,
        field=field,
        exclusions=[affinity.rotate(exclusion, field_angle_deg, (0, 0)) for exclusion in (pond, ditch)],
        zones=list(zip(zones, rng.permutation(RATES_L_HA).tolist(), strict=True)),
    )


def to_lon_lat(geometry: BaseGeometry) -> BaseGeometry:
    """Convert `geometry` from metres east and north of HOME to longitude and latitude."""

    def convert_points(points_m: np.ndarray) -> np.ndarray:
        return HOME.unproject_points(points_m)

    return shapely.transform(geometry, convert_points)


def write_job(scenario: Scenario, directory: Path, spray: str = "everywhere") -> JobDirectory:
    """Write the GeoJSON and YAML inputs that a user would supply, and prepare the job from them in `job/`."""
    directory.mkdir(parents=True, exist_ok=True)
    features_by_file_name = {
        "field.geojson": [Feature(to_lon_lat(scenario.field), {}, "")],
        "exclusions.geojson": [Feature(to_lon_lat(exclusion), {}, "") for exclusion in scenario.exclusions],
        "rates.geojson": [
            Feature(to_lon_lat(zone), {"rate_l_ha": rate_l_ha}, "") for zone, rate_l_ha in scenario.zones
        ],
    }
    for file_name, features in features_by_file_name.items():
        write_geojson(directory / file_name, features)
    job_spec = {
        "name": f"Simulated job {scenario.seed}",
        "boundary": "field.geojson",
        "exclusions": [{"file": "exclusions.geojson", "buffer_m": EXCLUSION_BUFFER_M}],
        "spray": spray,
        "rate": {"prescription": "rates.geojson", "max_l_ha": MAX_RATE_L_HA},
        "record": APPLICATION_DETAILS,
    }
    (directory / "job.yaml").write_text(yaml.safe_dump(job_spec, sort_keys=False))
    prepare_job(directory / "job.yaml", directory / "job", overwrite=False)
    return JobDirectory(directory / "job")
