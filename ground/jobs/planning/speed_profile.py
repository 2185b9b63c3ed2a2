"""The speed along a leg between two stops, as ArduCopter flies it with its default limits."""

from functools import lru_cache

import numpy as np

from edge.core.margins import MAX_LATERAL_ACCELERATION_M_S2

JERK_M_S3 = 1.0  # ArduCopter's default WP_JERK
MIN_SPRAY_DELAY_S = 2.0  # after a stop, until the boom is across the track and the pump has started
LOOKAHEAD_S = 0.2  # the rate controller acts on the speed that it predicts
PEAK_SPEED_STEP_M_S = 0.1
RAMP_SAMPLE_COUNT = 64


def compute_spraying_speeds_m_s(stations_m: np.ndarray, length_m: float, cruise_speed_m_s: float) -> np.ndarray:
    """Return the speed at each of `stations_m` on a leg of `length_m`, or 0 where it is too near a stop to spray."""
    distances_m, speeds_m_s = _build_ramp(_find_peak_speed_m_s(length_m, cruise_speed_m_s))
    return np.asarray(np.interp(np.minimum(stations_m, length_m - stations_m), distances_m, speeds_m_s))


def _compute_ramp_duration_s(peak_speed_m_s: float) -> float:
    peak_acceleration_m_s2 = min(MAX_LATERAL_ACCELERATION_M_S2, (peak_speed_m_s * JERK_M_S3) ** 0.5)
    return float(peak_speed_m_s / peak_acceleration_m_s2 + peak_acceleration_m_s2 / JERK_M_S3)


def _find_peak_speed_m_s(length_m: float, cruise_speed_m_s: float) -> float:
    """The two ramps together cover the peak speed times the duration of one."""
    speed_m_s = cruise_speed_m_s
    while speed_m_s > 2 * PEAK_SPEED_STEP_M_S and speed_m_s * _compute_ramp_duration_s(speed_m_s) > length_m:
        speed_m_s -= PEAK_SPEED_STEP_M_S
    return speed_m_s


@lru_cache(maxsize=256)
def _build_ramp(peak_speed_m_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return ascending distances from a stop, and the speed that counts for spraying at each."""
    duration_s = _compute_ramp_duration_s(peak_speed_m_s)
    times_s, step_s = np.linspace(0, max(duration_s + LOOKAHEAD_S, MIN_SPRAY_DELAY_S), RAMP_SAMPLE_COUNT, retstep=True)
    accelerations = np.clip(JERK_M_S3 * np.minimum(times_s, duration_s - times_s), 0, MAX_LATERAL_ACCELERATION_M_S2)
    speeds_m_s = accelerations.cumsum() - accelerations / 2
    speeds_m_s *= peak_speed_m_s / speeds_m_s[-1]
    distances_m = (speeds_m_s.cumsum() - speeds_m_s / 2) * step_s
    return distances_m, np.interp(times_s - LOOKAHEAD_S, times_s, speeds_m_s) * (times_s >= MIN_SPRAY_DELAY_S)
