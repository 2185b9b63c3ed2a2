"""The maize paper's five classifiers. It states no hyperparameters, so scikit-learn's defaults are used."""

import warnings
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier


def cross_validate(
    features: np.ndarray, classes: np.ndarray, folds: np.ndarray, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each classifier's name and out-of-fold predictions. Features are standardized on the training folds."""
    min_training_count = len(folds) - int(np.bincount(folds).max())
    for name, classifier in _build_classifiers(min_training_count, seed).items():
        pipeline = make_pipeline(StandardScaler(), classifier)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The held-out score reflects any loss.
            predictions = cross_val_predict(pipeline, features, classes, cv=PredefinedSplit(folds))
        yield name, predictions


def fit_classifiers(
    features: np.ndarray, classes: np.ndarray, seed: int
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield each classifier's name, and the arrays from which `models.features.classifiers` predicts as it does."""
    scaler = StandardScaler().fit(features)
    points = scaler.transform(features)
    for name, classifier in _build_classifiers(len(classes), seed).items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            classifier.fit(points, classes)
        if name == "svm":
            parameters = _extract_svm(classifier, points)
        elif name == "knn":
            targets = np.eye(classes.max() + 1)[classes]
            parameters = {"examples": points, "targets": targets, "neighbours": np.array(classifier.n_neighbors)}
        elif name == "logistic":
            parameters = _extract_logistic(classifier)
        else:
            parameters = _extract_trees(classifier.estimators_ if name == "forest" else [classifier])
        yield name, parameters | {"mean": scaler.mean_, "deviation": scaler.scale_}


def _build_classifiers(min_training_count: int, seed: int) -> dict[str, Any]:
    return {
        "svm": SVC(),
        "knn": KNeighborsClassifier(min(5, min_training_count)),
        "tree": DecisionTreeClassifier(random_state=seed),
        "forest": RandomForestClassifier(random_state=seed),
        "logistic": LogisticRegression(max_iter=1000),
    }


def _extract_svm(svm: SVC, points: np.ndarray) -> dict[str, np.ndarray]:
    """Unpack LIBSVM's coefficients, in which a support vector has a row for each of the other classes."""
    pairs = list(combinations(range(len(svm.classes_)), 2))
    vector_classes = np.repeat(svm.classes_, svm.n_support_)
    weights = np.zeros((len(vector_classes), len(pairs)))
    for column, (first, second) in enumerate(pairs):
        weights[vector_classes == first, column] = svm.dual_coef_[second - 1, vector_classes == first]
        weights[vector_classes == second, column] = svm.dual_coef_[first, vector_classes == second]
    sign = -1 if len(pairs) == 1 else 1  # scikit-learn negates a binary SVM.
    return {
        "vectors": svm.support_vectors_,
        "weights": sign * weights,
        "offsets": sign * svm.intercept_,
        "pairs": np.array(pairs),
        "gamma": np.array(1 / (points.shape[1] * (points.var() or 1))),
    }


def _extract_logistic(regression: LogisticRegression) -> dict[str, np.ndarray]:
    """A binary regression has one row of coefficients, for the second class."""
    padding = len(regression.classes_) - len(regression.coef_)
    return {
        "weights": np.pad(regression.coef_.T, ((0, 0), (padding, 0))),
        "offsets": np.pad(regression.intercept_, (padding, 0)),
    }


def _extract_trees(classifiers: list[DecisionTreeClassifier]) -> dict[str, np.ndarray]:
    """Concatenate the nodes of all trees."""
    trees = [classifier.tree_ for classifier in classifiers]
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum(node_counts) - node_counts
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    values = np.vstack([tree.value[:, 0] for tree in trees])
    return {
        "roots": roots,
        "children": np.where(children < 0, -1, children + np.repeat(roots, node_counts)[:, None]),
        "features": np.concatenate([tree.feature for tree in trees]).clip(0),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "probabilities": values / values.sum(axis=1, keepdims=True),
    }
