"""The numpy classifiers against scikit-learn, and the networks' gradients."""

from functools import partial

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from models.leaves import networks
from models.leaves.classifiers import classify_features, compute_activations, standardize_features
from models.leaves.config import DISTANCE_METRICS, LeafClassifierConfig
from models.leaves.fitting import SVM_PENALTY, LabelledFeatures, fit_classifier

# Three overlapping Gaussian clusters in five dimensions.
CLASSES = np.arange(120) % 3
FEATURES = np.random.default_rng(0).normal(0, 1, (120, 5)) + 2 * np.eye(5)[CLASSES] + 1
TARGETS = np.eye(3)[CLASSES]
TRAINING_ROWS = slice(60)


def fit_and_classify(config):
    """Return the standardised features of every row, and their confidences."""
    parameters, _ = fit_classifier(config, LabelledFeatures(FEATURES[TRAINING_ROWS], TARGETS[TRAINING_ROWS]))
    return standardize_features(config, parameters, FEATURES), classify_features(config, parameters, FEATURES)


@pytest.mark.parametrize(
    ("kernel", "reference_options"),
    [
        ("linear", {"kernel": "linear"}),
        ("rbf", {"kernel": "rbf"}),
        ("quadratic", {"kernel": "poly", "degree": 2}),
        ("cubic", {"kernel": "poly", "degree": 3}),
    ],
)
def test_svm_matches_scikit_learn(kernel, reference_options):
    points, confidences = fit_and_classify(LeafClassifierConfig.from_options("leaf-svm", "texture", kernel=kernel))
    reference = SVC(C=SVM_PENALTY, gamma=1, coef0=1, **reference_options)
    expected = reference.fit(points[TRAINING_ROWS], CLASSES[TRAINING_ROWS]).predict(points)
    assert np.mean(confidences.argmax(axis=1) == expected) > 0.98  # ties are broken differently


@pytest.mark.parametrize("metric", DISTANCE_METRICS)
def test_knn_matches_scikit_learn(metric):
    config = LeafClassifierConfig.from_options("leaf-knn", "texture", metric=metric, neighbours=4)
    points, confidences = fit_and_classify(config)
    reference = KNeighborsClassifier(4, metric=metric, p=3).fit(points[TRAINING_ROWS], CLASSES[TRAINING_ROWS])
    assert confidences == pytest.approx(reference.predict_proba(points), abs=1e-3)


@pytest.mark.parametrize(
    ("compute_loss", "widths"),
    [
        (partial(networks.compute_cross_entropy, FEATURES, TARGETS), (5, 10, 10, 3)),
        (partial(networks.compute_autoencoder_loss, FEATURES), (5, 10, 5)),
    ],
)
def test_gradients_match_finite_differences(compute_loss, widths):
    rng = np.random.default_rng(0)
    layers = networks.initialize_layers(rng, *widths)
    _, gradients = compute_loss(layers)
    for index, gradient in enumerate(gradients):
        perturbation = rng.normal(0, 1e-6, gradient.shape)
        upper_loss, _ = compute_loss([*layers[:index], layers[index] + perturbation, *layers[index + 1 :]])
        lower_loss, _ = compute_loss([*layers[:index], layers[index] - perturbation, *layers[index + 1 :]])
        assert (upper_loss - lower_loss) / 2 == pytest.approx(np.vdot(gradient, perturbation), rel=1e-4)


def test_autoencoder_learns_sparse_reconstruction():
    inputs = (FEATURES - 1) / 3
    initial_layers = networks.initialize_layers(np.random.default_rng(0), 5, 10, 5)
    *_, layers = networks.minimize_loss(partial(networks.compute_autoencoder_loss, inputs), initial_layers, 100)
    _, codes, reconstruction = compute_activations(layers, inputs)
    assert codes.mean(axis=0) == pytest.approx(networks.TARGET_SPARSITY, abs=0.01)
    assert np.var(reconstruction - inputs) < 0.05 * inputs.var()
