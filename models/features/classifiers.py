"""Inference for the maize paper's five classifiers in numpy: from standardized features to class probabilities."""

from collections.abc import Callable, Mapping

import numpy as np

from models.grading.grader import apply_softmax

Parameters = Mapping[str, np.ndarray]  # The keys are stored names in the model file.

LOGIT_PER_VOTE = 3.0  # Between two classes, the winner's confidence is 0.95.


def _predict_svm(parameters: Parameters, point: np.ndarray) -> np.ndarray:
    """Each pair of classes has a column of "weights", and gives a vote to its first class if its margin is positive."""
    kernel_values = np.exp(-parameters["gamma"] * np.square(parameters["vectors"] - point).sum(axis=1))
    margins = kernel_values @ parameters["weights"] + parameters["offsets"]
    pairs = parameters["pairs"]
    winners = np.where(margins > 0, pairs[:, 0], pairs[:, 1])
    return apply_softmax(LOGIT_PER_VOTE * (winners[:, None] == np.unique(pairs)).sum(axis=0))


def _predict_knn(parameters: Parameters, point: np.ndarray) -> np.ndarray:
    distances = np.square(parameters["examples"] - point).sum(axis=1)
    neighbours = distances.argsort(kind="stable")[: int(parameters["neighbours"])]
    return np.asarray(parameters["targets"][neighbours].mean(axis=0))


def _predict_trees(parameters: Parameters, point: np.ndarray) -> np.ndarray:
    """Descend from all "roots" at once. A child's index exceeds its parent's, and a leaf's children are -1."""
    point = point.astype(np.float32)  # The precision at which the thresholds were fitted.
    nodes = parameters["roots"]
    while True:
        is_right = point[parameters["features"][nodes]] > parameters["thresholds"][nodes]
        children = parameters["children"][nodes, is_right.view(np.uint8)]
        if (children <= nodes).all():
            return np.asarray(parameters["probabilities"][nodes].mean(axis=0))
        nodes = np.maximum(children, nodes)


def _predict_logistic(parameters: Parameters, point: np.ndarray) -> np.ndarray:
    return apply_softmax(point @ parameters["weights"] + parameters["offsets"])


PREDICTORS: dict[str, Callable[[Parameters, np.ndarray], np.ndarray]] = {
    "svm": _predict_svm,
    "knn": _predict_knn,
    "tree": _predict_trees,
    "forest": _predict_trees,
    "logistic": _predict_logistic,
}
