"""Fitting of a leaf classifier's parameters to rows of features."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from models.errors import ModelError
from models.evaluation.history import TrainingHistory
from models.grading.grader import apply_softmax
from models.leaves.backbone import FEATURE_COUNTS_BY_STAGE
from models.leaves.classifiers import (
    POLYNOMIAL_DEGREES,
    compute_activations,
    compute_kernel,
    standardize_features,
    transform_features,
)
from models.leaves.config import CNN_ARCHITECTURE, CNN_FEATURE_SET, LeafClassifierConfig
from models.leaves.networks import Layers, compute_log_loss, train_network

SVM_PENALTY = 10.0
RIDGE_PENALTY = 0.03
RIDGE_KERNEL_GAMMA = 0.25  # of exp(-gamma * squared distance), for rows of unit norm


class LabelledFeatures(NamedTuple):
    features: np.ndarray  # (samples, features)
    targets: np.ndarray  # (samples, classes), one-hot


def fit_classifier(
    config: LeafClassifierConfig, training: LabelledFeatures, validation: LabelledFeatures | None = None
) -> tuple[dict[str, np.ndarray], TrainingHistory]:
    """Return the parameters by stored name, and a history, which is empty unless the classifier is a network.

    `validation` is scored in the history, and does not affect the parameters.
    """
    parameters = _fit_standardization(config, training.features)
    points = standardize_features(config, parameters, training.features)
    history = []
    if config.architecture == "leaf-svm":
        parameters |= _fit_svm(config.hyperparameters["kernel"], points, training.targets)
    elif config.architecture == CNN_ARCHITECTURE:
        parameters |= _fit_kernel_ridge(points, training.targets)
    elif config.architecture == "leaf-knn":
        neighbour_count = config.hyperparameters["neighbours"]
        if neighbour_count > len(points):
            raise ModelError(f"{len(points)} training images are too few for {neighbour_count} neighbours. Add images.")
        parameters |= {"examples": points, "classes": training.targets}
    else:
        if validation:
            validation = validation._replace(features=standardize_features(config, parameters, validation.features))
        for layers in train_network(
            points,
            training.targets,
            pretrain=config.architecture == "leaf-autoencoder",
            epochs=config.hyperparameters["epochs"],
            rng=np.random.default_rng(config.seed),
        ):
            history.append(_score_epoch(layers, training._replace(features=points), validation))
        parameters |= {f"layer_{index}": layer for index, layer in enumerate(layers)}
    return {name: array.astype(np.float32) for name, array in parameters.items()}, history


def _fit_standardization(config: LeafClassifierConfig, features: np.ndarray) -> dict[str, np.ndarray]:
    """Fit a scaling to rows of about unit norm. Histogram bins share a scale, so that noise is not amplified."""
    features = transform_features(config, features)
    variances = features.var(axis=0)
    if config.feature_set == "hsv":
        variances = np.full_like(variances, variances.mean())
    if config.feature_set == CNN_FEATURE_SET:  # each stage contributes equally, whatever its width
        stage_sizes = np.repeat(FEATURE_COUNTS_BY_STAGE, FEATURE_COUNTS_BY_STAGE)
        variances = variances * stage_sizes / np.mean(FEATURE_COUNTS_BY_STAGE) / RIDGE_KERNEL_GAMMA
    return {"centre": features.mean(axis=0), "spread": np.sqrt(variances * len(variances)) + 1e-6}


def _fit_kernel_ridge(points: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Regress the centred one-hot targets in closed form. The constant term of the kernel fits the offsets."""
    kernel = compute_kernel("rbf", points, points) + 1
    kernel[np.diag_indices_from(kernel)] += RIDGE_PENALTY
    weights = np.linalg.solve(kernel, targets - 1 / targets.shape[1])
    return {"vectors": points, "weights": weights, "offsets": weights.sum(axis=0)}


def _fit_svm(kernel: str, points: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Fit one SVM per pair of classes. Each is a column of "weights" over the shared support "vectors"."""
    from sklearn.svm import SVC

    class_pairs = list(combinations(range(targets.shape[1]), 2))
    classes = targets.argmax(axis=1)
    weights = np.zeros((len(points), len(class_pairs)))
    offsets = np.zeros(len(class_pairs))
    if kernel in POLYNOMIAL_DEGREES:
        svm = SVC(C=SVM_PENALTY, gamma=1, coef0=1, kernel="poly", degree=POLYNOMIAL_DEGREES[kernel])
    else:
        svm = SVC(C=SVM_PENALTY, gamma=1, coef0=1, kernel=kernel)
    for column, pair in enumerate(class_pairs):
        rows = np.flatnonzero(np.isin(classes, pair))
        svm.fit(points[rows], classes[rows] == pair[0])
        weights[rows[svm.support_], column] = svm.dual_coef_[0]
        offsets[column] = svm.intercept_[0]
    if kernel == "linear":  # a pair's support vectors collapse into one normal vector
        return {"vectors": weights.T @ points, "weights": np.eye(len(class_pairs)), "offsets": offsets}
    is_support = weights.any(axis=1)
    return {"vectors": points[is_support], "weights": weights[is_support], "offsets": offsets}


def _score_epoch(layers: Layers, training: LabelledFeatures, validation: LabelledFeatures | None) -> dict[str, float]:
    probabilities = apply_softmax(compute_activations(layers, training.features)[-1])
    metrics = {"loss": compute_log_loss(probabilities, training.targets)}
    if validation:
        probabilities = apply_softmax(compute_activations(layers, validation.features)[-1])
        metrics["held_out_loss"] = compute_log_loss(probabilities, validation.targets)
        metrics["held_out_accuracy"] = float(np.mean(probabilities.argmax(axis=1) == validation.targets.argmax(axis=1)))
    return metrics
