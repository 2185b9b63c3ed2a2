"""Cross-validation of the five classical classifiers."""

import numpy as np

from models.statistics.plot_classifiers import cross_validate


def test_features_are_standardized_before_fitting():
    rng = np.random.default_rng(0)
    classes = np.arange(40) % 2
    small_signal = classes * 1e-3 + rng.normal(0, 1e-5, 40)
    large_noise = rng.normal(0, 1e4, 40)
    folds = np.arange(40) // 20
    results = cross_validate(np.column_stack([small_signal, large_noise]), classes, folds, seed=0)
    accuracies = {name: (predictions == classes).mean() for name, predictions in results}
    assert list(accuracies) == ["svm", "knn", "tree", "forest", "logistic"]
    assert min(accuracies.values()) > 0.9
