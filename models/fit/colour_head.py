"""Fitting of a grader's colour head by logistic regression."""

import numpy as np

from models.evaluation.image_dataset import LabelledImages
from models.grading.colour_head import ColourHead, extract_colour_statistics

IMAGE_WEIGHT = 0.03  # relative to the L2 penalty; small, because images within a group are far from independent
MIN_STANDARD_DEVIATION = 1e-3


def fit_colour_head(samples: LabelledImages) -> ColourHead:
    """Fit with equal weight for each class. A class without images has a logit of 0."""
    from sklearn.linear_model import LogisticRegression

    statistics = np.array([extract_colour_statistics(patch) for patch in samples.patches], np.float64)
    means = statistics.mean(axis=0)
    deviations = statistics.std(axis=0).clip(MIN_STANDARD_DEVIATION)
    weights = np.zeros((len(means), len(samples.labels)))
    biases = np.zeros(len(samples.labels))
    classes = np.unique(samples.classes)
    if len(classes) > 1:
        regression = LogisticRegression(class_weight="balanced", max_iter=1000)
        regression.fit((statistics - means) / deviations, samples.classes, np.full(len(samples), IMAGE_WEIGHT))
        fitted_classes = classes[1:] if len(classes) == 2 else classes  # two classes share one logit
        weights[:, fitted_classes] = regression.coef_.T / deviations[:, None]
        biases[fitted_classes] = regression.intercept_ - means @ weights[:, fitted_classes]
    return ColourHead(weights.astype(np.float32), biases.astype(np.float32))
