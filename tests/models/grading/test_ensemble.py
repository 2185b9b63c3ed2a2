"""Combination of ensemble members' predictions."""

import numpy as np
import pytest

from models.fit.grader_config import COTTON_WEIGHTS
from models.grading.ensemble import combine_probabilities, fit_member_weights

EQUAL_WEIGHTS = (1, 1, 1)


def test_combine_methods_can_select_different_labels():
    probabilities = np.array([[0.4, 0.35, 0.25], [0.5, 0.45, 0.05], [0.0, 0.35, 0.65]])
    assert combine_probabilities(probabilities, "vote", EQUAL_WEIGHTS).argmax() == 0
    assert combine_probabilities(probabilities, "mean", EQUAL_WEIGHTS).argmax() == 1
    assert combine_probabilities(probabilities, "weighted", COTTON_WEIGHTS) == pytest.approx([0.23, 0.38, 0.39])


def test_tied_vote_selects_highest_mean_probability():
    probabilities = np.array([[0.4, 0.3, 0.3], [0.3, 0.4, 0.3], [0, 0, 1]])
    assert combine_probabilities(probabilities, "vote", EQUAL_WEIGHTS).argmax() == 2


def test_fitted_weights_select_accurate_member():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=200)
    probabilities = rng.dirichlet(EQUAL_WEIGHTS, (3, 200))
    probabilities[1] = 0.3 * probabilities[1] + 0.7 * np.eye(3)[truth]
    assert fit_member_weights(probabilities, truth) == (0, 1, 0)
