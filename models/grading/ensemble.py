"""The cotton paper's methods for combining the predictions of several networks."""

from collections.abc import Sequence
from itertools import product

import numpy as np

TIE_BREAK_WEIGHT = 1e-3
WEIGHT_GRID_STEPS = 20


def combine_probabilities(probabilities: np.ndarray, method: str, weights: Sequence[float]) -> np.ndarray:
    """Reduce (members, labels) probabilities to (labels,). `method` is the name that the model file stores.

    A tied vote is broken by the mean probability, so that the result is deterministic.
    """
    if method == "vote":
        votes = np.eye(probabilities.shape[1])[probabilities.argmax(axis=1)]
        probabilities = (1 - TIE_BREAK_WEIGHT) * votes + TIE_BREAK_WEIGHT * probabilities
    return np.asarray(np.average(probabilities, axis=0, weights=weights), np.float32)


def fit_member_weights(probabilities: np.ndarray, truth: np.ndarray) -> tuple[float, ...]:
    """Grid-search the weights with the highest likelihood, for (members, images, labels) probabilities.

    Accuracy would be too coarse a criterion.
    """
    grid = np.array(list(product(range(WEIGHT_GRID_STEPS + 1), repeat=len(probabilities))))
    candidates = grid[grid.sum(axis=1) == WEIGHT_GRID_STEPS] / WEIGHT_GRID_STEPS
    true_class_probabilities = probabilities[:, np.arange(len(truth)), truth]
    log_likelihoods = np.log(candidates @ true_class_probabilities + 1e-6).sum(axis=1)
    return tuple(candidates[log_likelihoods.argmax()].tolist())
