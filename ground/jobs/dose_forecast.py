"""Forecasts, before a flight, how much of a field's interior will be dosed within 10% of its rate.

Two errors dominate. Gusts and position error move neighbouring lanes towards or away from each other, which overdoses
or underdoses their seam. A change of the wind along the lane bunches or stretches the spray everywhere. Both are taken
as normal. `sprayline benchmark jobs` compares the forecast with simulated jobs; neither has met real spray.
"""

import cmath
import math

import numpy as np

from calibration.geometry.position import VelocityNE
from edge.config.rig import Rig
from edge.core.droplet_model import ASSUMED_DOWNWASH_M_S, ASSUMED_DROPLETS, FINE_DIAMETER_RATIO, DropletModel
from edge.core.margins import POSITION_ERROR_SIGMAS

DOSE_TOLERANCE = 0.1
TARGET_ACCURATE_FRACTION = 0.9
TURBULENCE_INTENSITY = 0.15
MIN_GUST_SIGMA_M_S = 0.1
GUST_TIME_CONSTANT_S = 3.0
FLOW_ERROR_SIGMA = 0.02
RESOLUTION_SIGMA_M = 0.2  # of the dose averaged over cells of 0.5 m
SPECTRUM_SIGMA_RATIO = 0.7  # the spread of all droplets' drift, over the extra drift of the fine ones
SAMPLE_COUNT = 64  # across half a lane


def forecast_dose_accuracy(
    rig: Rig,
    height_m: float,
    speed_m_s: float,
    wind: VelocityNE,
    heading_rad: float | None = None,
    position_sigma_m: float | None = None,
) -> float:
    """Return the expected fraction. The defaults are a crosswind at 45 degrees, and the rig's position error."""
    if position_sigma_m is None:
        position_sigma_m = rig.spray.position_error_m / POSITION_ERROR_SIGMAS
    relative_wind = cmath.rect(abs(wind), math.pi / 4) if heading_rad is None else wind * cmath.rect(1, -heading_rad)
    drift_s, throw_s, drift_spread_s = _compute_fall_times_s(rig, height_m - rig.nozzle.offset_m[2])
    gust_sigma_m_s = TURBULENCE_INTENSITY * abs(wind) + MIN_GUST_SIGMA_M_S

    # Droplets of different sizes land apart, which smooths the dose along the airspeed's two components.
    along_blur_m = math.hypot(RESOLUTION_SIGMA_M, drift_spread_s * (speed_m_s - relative_wind.real))
    averaging_s = math.hypot(drift_s + throw_s, math.sqrt(12) * along_blur_m / speed_m_s)
    gust_change_m_s = gust_sigma_m_s * math.sqrt(-2 * math.expm1(-averaging_s / GUST_TIME_CONSTANT_S))
    lane_sigma = math.hypot(FLOW_ERROR_SIGMA, gust_change_m_s * drift_s / (averaging_s * speed_m_s))

    fan_m = max(nozzle.swath_m for nozzle in rig.nozzles)
    edge_sigma_m = math.hypot(RESOLUTION_SIGMA_M, fan_m / math.sqrt(12), drift_spread_s * relative_wind.imag)
    seam_shift_sigma_m = math.sqrt(2) * math.hypot(position_sigma_m, gust_sigma_m_s * drift_s)
    seam_distances_m = (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT * rig.nozzle.swath_m / 2
    # A shifted edge changes the dose by the shift times the edge's slope. A large shift also reaches further.
    reach_m = math.hypot(edge_sigma_m, seam_shift_sigma_m / math.sqrt(2))
    slopes_per_m = np.exp(-((seam_distances_m / reach_m) ** 2) / 2) / (reach_m * math.sqrt(math.tau))
    dose_sigmas = np.hypot(lane_sigma, seam_shift_sigma_m * slopes_per_m)
    return float(np.mean([math.erf(DOSE_TOLERANCE / (sigma * math.sqrt(2))) for sigma in dose_sigmas]))


def format_dose_forecast(fraction: float) -> str:
    text = f"Away from the edges, expect about {fraction:.0%} of the ground to be dosed within 10% of its rate."
    if fraction >= TARGET_ACCURATE_FRACTION:
        return text
    return f"{text} Less wind, a lower flight, larger droplets, a wider boom or RTK would raise that."


def _compute_fall_times_s(rig: Rig, fall_height_m: float) -> tuple[float, float, float]:
    """Return the median droplet's drift and throw times, and the standard deviation of all droplets' drift times."""
    droplets = rig.droplets or ASSUMED_DROPLETS
    downwash_m_s = ASSUMED_DOWNWASH_M_S if rig.downwash_m_s is None else rig.downwash_m_s
    fine_droplets = droplets.model_copy(update={"median_um": droplets.median_um * FINE_DIAMETER_RATIO})
    drift_s, throw_s = DropletModel(droplets, downwash_m_s).compute_fall_times_s(fall_height_m)
    fine_drift_s, _ = DropletModel(fine_droplets, downwash_m_s).compute_fall_times_s(fall_height_m)
    return drift_s, throw_s, SPECTRUM_SIGMA_RATIO * (fine_drift_s - drift_s)
