"""How long droplets take to fall, and for how long they retain the aircraft's velocity.

A droplet that leaves a nozzle moving at `v`, in a wind `w`, lands `w * drift_s + v * throw_s` from the ground below
it. The two times add up to its fall time, and come from its motion under gravity and Schiller-Naumann drag.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from calibration.geometry.position import VelocityNE
from edge.config.rig import AIR_KG_M3, GRAVITY_M_S2, Droplets

WATER_KG_M3 = 1000.0
AIR_VISCOSITY_PA_S = 1.8e-5
NOMINAL_AIRSPEED_M_S = 5.0  # drag is not linear, so the times depend slightly on the airspeed
MAX_HEIGHT_M = 250.0
FINE_DIAMETER_RATIO = 0.6  # to the median diameter: a tenth of a typical spray's volume is finer
GUST_FRACTION = 0.45  # of the wind speed: three standard deviations, at a turbulence intensity of 15%
WIND_ERROR_M_S = 0.75
# For the margin of a rig that does not describe its droplets: a medium spray, under a weak downwash.
ASSUMED_DROPLETS = Droplets(median_um=300)
ASSUMED_DOWNWASH_M_S = 3.0


def compute_gust_m_s(wind: VelocityNE) -> float:
    """Return by how much, in any direction, the air's true velocity may differ from `wind`."""
    return GUST_FRACTION * abs(wind) + WIND_ERROR_M_S


@cache
def _integrate_fall(diameter_m: float, jet_m_s: float, downwash_m_s: float) -> np.ndarray:
    """Return three rows: the height fallen in metres, and the drift and throw times in seconds."""
    stokes_time_s = WATER_KG_M3 * diameter_m**2 / (18 * AIR_VISCOSITY_PA_S)
    slip = 1.0  # the fraction of its initial horizontal airspeed that the droplet still has
    down_m_s = jet_m_s
    fallen_m = fall_s = throw_s = 0.0
    samples = [(0.0, 0.0, 0.0)]
    while fallen_m < MAX_HEIGHT_M:
        step_s = 0.001 + 0.03 * fall_s
        airspeed_m_s = math.hypot(slip * NOMINAL_AIRSPEED_M_S, down_m_s - downwash_m_s)
        reynolds_number = AIR_KG_M3 * airspeed_m_s * diameter_m / AIR_VISCOSITY_PA_S
        drag_per_s = (1 + 0.15 * reynolds_number**0.687) / stokes_time_s
        decay = math.exp(-drag_per_s * step_s)
        terminal_m_s = downwash_m_s + GRAVITY_M_S2 / drag_per_s
        fallen_m += terminal_m_s * step_s + (down_m_s - terminal_m_s) * (1 - decay) / drag_per_s
        throw_s += slip * (1 - decay) / drag_per_s
        slip *= decay
        down_m_s = terminal_m_s + (down_m_s - terminal_m_s) * decay
        fall_s += step_s
        samples.append((fallen_m, fall_s - throw_s, throw_s))
    return np.array(samples).T.copy()


def _interpolate_times_s(table: np.ndarray, height_m: float) -> tuple[float, float]:
    heights_m, drift_times_s, throw_times_s = table
    return float(np.interp(height_m, heights_m, drift_times_s)), float(np.interp(height_m, heights_m, throw_times_s))


class DropletModel:
    def __init__(self, droplets: Droplets, downwash_m_s: float) -> None:
        diameter_m = droplets.median_um * 1e-6
        self._median_table = _integrate_fall(diameter_m, droplets.jet_m_s, downwash_m_s)
        self._fine_table = _integrate_fall(diameter_m * FINE_DIAMETER_RATIO, droplets.jet_m_s, downwash_m_s)

    def compute_fall_times_s(self, height_m: float) -> tuple[float, float]:
        """Return the median droplet's drift time and throw time."""
        return _interpolate_times_s(self._median_table, height_m)

    def compute_scatter_m(
        self, height_m: float, velocity: VelocityNE, winds: Iterable[VelocityNE], aim_m: complex
    ) -> float:
        """Return how far from `aim_m`, an offset from below the nozzle, droplets land in a gust of any of `winds`."""
        drift_s, throw_s = _interpolate_times_s(self._median_table, height_m)
        fine_drift_s, fine_throw_s = _interpolate_times_s(self._fine_table, height_m)
        scatter_m = 0.0
        for wind in winds:
            gust_m_s = compute_gust_m_s(wind)
            median_m = abs(wind * drift_s + velocity * throw_s - aim_m) + gust_m_s * drift_s
            fine_m = abs(wind * fine_drift_s + velocity * fine_throw_s - aim_m) + gust_m_s * fine_drift_s
            scatter_m = max(fine_m, median_m, scatter_m)
        return scatter_m
