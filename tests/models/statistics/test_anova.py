"""One-way ANOVA and the least significant difference."""

import numpy as np
import pytest
from scipy import stats

from models.statistics.anova import compare_treatments
from tests.support.nitrogen_response import NITROGEN_RATES_KG_HA

VALUES = np.random.default_rng(1).normal(NITROGEN_RATES_KG_HA / 200, 1)


def test_unbalanced_anova_matches_scipy():
    values = VALUES[:-4]
    anova = compare_treatments(NITROGEN_RATES_KG_HA[:-4], values)
    assert (anova["f"], anova["p"]) == pytest.approx(stats.f_oneway(*np.split(values, [15, 30, 45])))


def test_lsd_of_two_treatments_matches_t_test_interval():
    anova = compare_treatments(NITROGEN_RATES_KG_HA[:30], VALUES[:30])
    interval = stats.ttest_ind(VALUES[:15], VALUES[15:30]).confidence_interval()
    assert anova["lsd"] == pytest.approx((interval.high - interval.low) / 2)


@pytest.mark.parametrize(
    ("means", "expected_letters"),
    [((9, 5, 1, 0.9), "a b c c"), ((0, 1.5, 3, 9), "c bc b a"), ((0, 0, 0, 2.1), "a a a a")],
)
def test_treatments_share_letter_unless_significantly_different(means, expected_letters):
    anova = compare_treatments(np.repeat(range(4), 3), np.add.outer(means, (-1, 0, 1)).ravel())
    assert [treatment["letters"] for treatment in anova["rates"]] == expected_letters.split()
