"""A large job with many no-fly exclusions, for timing `job mission`."""

from dataclasses import replace

import numpy as np
import shapely
from shapely import affinity

from sim.benchmarks.big_field import BOOM_PRESET, SPEED_M_S
from sim.scenarios.scenario import NOZZLE_COUNT, RATES_L_HA, Scenario, make_boom_rig

TANK_CAPACITY_L = 40
EXCLUSIONS_PER_HA = 2
FIELD_ANGLE_DEG = 25


def build_obstacle_scenario(area_ha: float) -> tuple[Scenario, shapely.Point]:
    """Return an L-shaped field, and a take-off position beside it. Its exclusions are poles, lines and ponds."""
    rng = np.random.default_rng(0)
    side_m = 100 * (area_ha / 0.75) ** 0.5
    half_m = side_m / 2
    field = shapely.box(-half_m, -half_m, half_m, half_m).difference(shapely.box(0, 0, side_m, side_m))
    exclusions: list[shapely.Geometry] = []
    while len(exclusions) < EXCLUSIONS_PER_HA * area_ha:
        centre = shapely.Point(rng.uniform(-half_m, half_m, 2))
        if not field.contains(centre):
            continue
        line = shapely.LineString([centre, affinity.translate(centre, *rng.uniform(-30, 30, 2))])
        pond = centre.buffer(rng.uniform(3, 12))
        exclusions.append({0: line, 1: pond}.get(len(exclusions) % 10, centre))
    rig = make_boom_rig(BOOM_PRESET, NOZZLE_COUNT, SPEED_M_S, TANK_CAPACITY_L, False)
    home, field, *exclusions = (
        affinity.rotate(shape, FIELD_ANGLE_DEG, (0, 0))
        for shape in (shapely.Point(half_m + 50, -half_m / 10), field, *exclusions)
    )
    scenario = Scenario(0, BOOM_PRESET, rig, SPEED_M_S, 0j, field, exclusions, [])
    return replace(scenario, zones=[(field, RATES_L_HA[1])]), home
