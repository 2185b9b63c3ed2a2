"""The rapeseed paper's linear fit between a crop sensor's readings and the nitrogen rates of a trial."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from models.errors import ModelError
from models.statistics.anova import SIGNIFICANCE_LEVEL
from models.statistics.nitrogen_curve import MIN_NITROGEN_LEVEL_COUNT, MIN_PLOT_COUNT


@dataclass(frozen=True)
class SensorCalibration:
    """rate = intercept + slope * reading"""

    intercept: float
    slope: float
    r_squared: float
    p_value: float  # Of the t test against a slope of 0.
    min_reading: float
    max_reading: float

    def estimate_rate(self, reading: float) -> float | None:
        """Return None unless the rate rises significantly with the reading, and `reading` is in the fitted range."""
        is_valid = self.p_value < SIGNIFICANCE_LEVEL and self.slope > 0
        if not (is_valid and self.min_reading <= reading <= self.max_reading):
            return None
        return max(0.0, self.intercept + self.slope * reading)


def fit_sensor_calibration(readings: np.ndarray, rates: np.ndarray) -> SensorCalibration:
    if len(rates) < MIN_PLOT_COUNT or len(set(rates)) < MIN_NITROGEN_LEVEL_COUNT or not np.ptp(readings):
        raise ModelError(
            f"A line from reading to rate needs {MIN_PLOT_COUNT} plots, {MIN_NITROGEN_LEVEL_COUNT} nitrogen rates "
            "and readings that differ."
        )
    fit = stats.linregress(readings, rates)
    return SensorCalibration(
        intercept=float(fit.intercept),
        slope=float(fit.slope),
        r_squared=float(fit.rvalue**2),
        p_value=float(fit.pvalue),
        min_reading=float(readings.min()),
        max_reading=float(readings.max()),
    )
