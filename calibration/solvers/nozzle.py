"""Estimation of a nozzle's flow from a catch test, and of its delays from the edges of the wetted ground."""

import math
from typing import NamedTuple

import numpy as np

MIN_CATCH_RELATIVE_ERROR = 0.02  # of one reading of a measuring jug
MIN_DISTANCE_ERROR_M = 0.03  # of one reading of a tape measure


class FlowFit(NamedTuple):
    pwm: np.ndarray
    litres_per_minute: np.ndarray
    relative_spread: float  # the standard deviation of repeated catches, divided by their mean
    relative_error: float  # the relative standard error at the PWM with the fewest catches


class DelayFit(NamedTuple):
    delay_s: float
    deviation_s: float
    intercept_m: float  # the edge's offset at zero speed: the spray pattern's length, plus any error in the marker


def fit_flow(pwm: np.ndarray, durations_s: np.ndarray, volumes_l: np.ndarray) -> FlowFit:
    """Average the catches at each PWM, weighted by duration, because the error of a volume reading is constant."""
    pwm_levels, level_indices, catch_counts = np.unique(pwm, return_inverse=True, return_counts=True)
    flows_l_min = 60 * np.bincount(level_indices, volumes_l) / np.bincount(level_indices, durations_s)
    relative_residuals = 60 * volumes_l / durations_s / flows_l_min[level_indices] - 1
    degrees_of_freedom = max(len(pwm) - len(pwm_levels), 1)
    relative_spread = math.sqrt(relative_residuals @ relative_residuals / degrees_of_freedom)
    relative_error = max(relative_spread, MIN_CATCH_RELATIVE_ERROR) / math.sqrt(catch_counts.min())
    return FlowFit(pwm_levels, flows_l_min, relative_spread, relative_error)


def fit_delay(speeds_m_s: np.ndarray, lags_m: np.ndarray) -> DelayFit:
    """Regress `lags_m`, the distances from the command to the edge, on speed. At least two speeds must differ."""
    delay_s, intercept_m = np.polyfit(speeds_m_s, lags_m, 1).tolist()
    residuals_m = lags_m - intercept_m - delay_s * speeds_m_s
    degrees_of_freedom = max(len(lags_m) - 2, 1)
    scatter_m = max(math.sqrt(residuals_m @ residuals_m / degrees_of_freedom), MIN_DISTANCE_ERROR_M)
    deviation_s = scatter_m / float(np.linalg.norm(speeds_m_s - speeds_m_s.mean()))
    return DelayFit(delay_s, deviation_s, intercept_m)
