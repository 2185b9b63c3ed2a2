"""Fitting and inversion of the nitrogen curve."""

import numpy as np
import pytest

from models.statistics.nitrogen_curve import EstimateStatus, fit_nitrogen_curve
from tests.support.nitrogen_response import (
    NITROGEN_RATES_KG_HA,
    TRUE_AMPLITUDE,
    TRUE_DECAY_RATE,
    compute_true_ratio,
    make_noisy_ratios,
)


@pytest.mark.parametrize("seed", range(5))
def test_fit_recovers_parameters(seed):
    ratios = make_noisy_ratios(seed)
    curve = fit_nitrogen_curve(NITROGEN_RATES_KG_HA, ratios)
    assert (curve.amplitude, curve.decay_rate) == pytest.approx((TRUE_AMPLITUDE, TRUE_DECAY_RATE), rel=0.15)
    fitted = curve.asymptote + curve.amplitude * np.exp(-curve.decay_rate * NITROGEN_RATES_KG_HA)
    assert curve.r_squared == pytest.approx(np.corrcoef(fitted, ratios)[0, 1] ** 2, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_estimate_inverts_curve_except_where_flat_or_out_of_range(seed):
    ratios = make_noisy_ratios(seed)
    curve = fit_nitrogen_curve(NITROGEN_RATES_KG_HA, ratios)
    for nitrogen_kg_ha in (20, 60, 100):
        estimate = curve.estimate_nitrogen(compute_true_ratio(nitrogen_kg_ha))
        assert estimate.nitrogen == pytest.approx(nitrogen_kg_ha, abs=10)
    for ratio in ratios[NITROGEN_RATES_KG_HA == 225]:
        assert curve.estimate_nitrogen(ratio) == (None, EstimateStatus.FLAT)
    assert curve.estimate_nitrogen(0.9) == (0, EstimateStatus.BELOW_RANGE)


@pytest.mark.parametrize(
    "ratios",
    [np.zeros(60), make_noisy_ratios(0)[::-1], np.random.default_rng(0).uniform(0, 0.2, 60)],
    ids=["constant", "increasing", "random"],
)
def test_estimate_is_none_without_decreasing_trend(ratios):
    assert fit_nitrogen_curve(NITROGEN_RATES_KG_HA, ratios).estimate_nitrogen(0.15) == (None, EstimateStatus.NO_TREND)
