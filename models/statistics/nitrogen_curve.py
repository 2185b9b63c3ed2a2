"""The rapeseed paper's exponential decay of the purple-leaf ratio with nitrogen: its fit and its inverse."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from models.errors import ModelError
from models.statistics.anova import SIGNIFICANCE_LEVEL

MIN_PLOT_COUNT = 6
MIN_NITROGEN_LEVEL_COUNT = 3
PARAMETER_COUNT = 3
DECAY_CANDIDATES = np.geomspace(0.01, 50, 100)  # With the trial's range of nitrogen normalized to 1.
# A ratio determines nitrogen only if it exceeds the curve's minimum by both this fraction of the curve's range, and
# this many standard deviations of the residuals in the curve's lower half.
FLAT_MARGIN_FRACTION = 0.05
FLAT_MARGIN_SIGMAS = 3.0


class EstimateStatus(str, Enum):
    """The values are the `note` column of the output."""

    VALID = ""
    NO_TREND = "the ratio does not fall with nitrogen"
    FLAT = "the curve is flat here"
    BELOW_RANGE = "at or below the trial's least"


class NitrogenEstimate(NamedTuple):
    nitrogen: float | None
    status: EstimateStatus


@dataclass(frozen=True)
class NitrogenCurve:
    """ratio = asymptote + amplitude * exp(-decay_rate * (nitrogen - min_nitrogen))"""

    asymptote: float  # The ratio that the segmenter reports when no leaf is purple.
    amplitude: float
    decay_rate: float
    min_nitrogen: float
    r_squared: float
    p_value: float  # Of the F test against a constant ratio.
    min_informative_ratio: float  # At or below it, the curve is too flat to invert.

    def estimate_nitrogen(self, ratio: float) -> NitrogenEstimate:
        if self.p_value >= SIGNIFICANCE_LEVEL:
            return NitrogenEstimate(None, EstimateStatus.NO_TREND)
        if ratio <= self.min_informative_ratio:
            return NitrogenEstimate(None, EstimateStatus.FLAT)
        if ratio >= self.asymptote + self.amplitude:
            return NitrogenEstimate(self.min_nitrogen, EstimateStatus.BELOW_RANGE)
        nitrogen = self.min_nitrogen + float(np.log(self.amplitude / (ratio - self.asymptote))) / self.decay_rate
        return NitrogenEstimate(nitrogen, EstimateStatus.VALID)


def fit_nitrogen_curve(nitrogen: np.ndarray, ratios: np.ndarray) -> NitrogenCurve:
    """Fit by least squares on the ratios themselves. A logarithmic fit would lose every plot with a ratio of zero."""
    if len(ratios) < MIN_PLOT_COUNT or len(set(nitrogen)) < MIN_NITROGEN_LEVEL_COUNT:
        raise ModelError(f"A curve needs {MIN_PLOT_COUNT} plots and {MIN_NITROGEN_LEVEL_COUNT} levels of nitrogen.")
    nitrogen_range = np.ptp(nitrogen)
    x = (nitrogen - nitrogen.min()) / nitrogen_range

    def fit_linear_terms(decay: float) -> tuple[np.ndarray, float]:
        """Return the non-negative (asymptote, amplitude) for a fixed `decay`, and the residual norm."""
        coefficients, residual_norm = optimize.nnls(np.column_stack([np.ones_like(x), np.exp(-decay * x)]), ratios)
        return coefficients, residual_norm

    # A grid search brackets the decay, and a bounded search refines it.
    best_index = int(np.argmin([fit_linear_terms(decay)[1] for decay in DECAY_CANDIDATES]))
    bounds = DECAY_CANDIDATES.take([best_index - 1, best_index + 1], mode="clip")
    decay = optimize.minimize_scalar(lambda decay: fit_linear_terms(decay)[1], bounds=bounds, method="bounded").x
    asymptote, amplitude = fit_linear_terms(decay)[0]

    fitted = asymptote + amplitude * np.exp(-decay * x)
    residuals = ratios - fitted
    model_dof = PARAMETER_COUNT - 1
    residual_dof = len(ratios) - PARAMETER_COUNT
    r_squared = max(1 - np.mean(residuals**2) / ratios.var(), 0) if np.ptp(ratios) else 0
    f_statistic = r_squared / model_dof / max((1 - r_squared) / residual_dof, 1e-20)

    is_lower_half = fitted <= np.median(fitted)
    lower_half_sigma = np.sqrt(np.mean(residuals[is_lower_half] ** 2) * len(ratios) / residual_dof)
    flat_margin = max(FLAT_MARGIN_FRACTION * np.ptp(fitted), FLAT_MARGIN_SIGMAS * lower_half_sigma)
    return NitrogenCurve(
        asymptote=float(asymptote),
        amplitude=float(amplitude),
        decay_rate=float(decay / nitrogen_range),
        min_nitrogen=float(nitrogen.min()),
        r_squared=float(r_squared),
        p_value=float(stats.f.sf(f_statistic, model_dof, residual_dof)),
        min_informative_ratio=float(fitted.min() + flat_margin),
    )
