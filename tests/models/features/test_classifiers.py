"""The numpy inference of the five classifiers, against scikit-learn."""

import numpy as np
import pytest

from models.features.classifiers import PREDICTORS
from models.statistics.plot_classifiers import cross_validate, fit_classifiers


@pytest.mark.parametrize("class_count", [2, 4])
def test_predictions_equal_those_of_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    classes = rng.integers(class_count, size=120)
    features = (rng.normal(size=(120, 5)) + classes[:, None] / 2) * [1, 10, 100, 1, 1]
    folds = np.arange(120) % 2
    expected = dict(cross_validate(features, classes, folds, seed=0))
    for name, parameters in fit_classifiers(features[folds == 0], classes[folds == 0], seed=0):
        points = (features[folds == 1] - parameters["mean"]) / parameters["deviation"]
        predictions = [PREDICTORS[name](parameters, point).argmax() for point in points]
        assert predictions == expected[name][folds == 1].tolist(), name
