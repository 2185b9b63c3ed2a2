"""Training of a two-class `Perceptron` by Adam, in numpy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.spray.perceptron import Perceptron

LEARNING_RATE = 0.012
WEIGHT_DECAY = 3e-4
WHITENING_FLOOR = 0.05  # added to the eigenvalues, because full whitening amplifies noise
STATISTICS_STEP_COUNT = 50  # the whitening is computed on the batches of this many steps


class SampleGroup(NamedTuple):
    features: np.ndarray  # (sample, feature)
    targets: np.ndarray | float  # the probability of the second class
    count_per_batch: int


def train_perceptron(
    groups: Sequence[SampleGroup], unit_count: int, step_count: int, outputs_per_class: int = 1
) -> Perceptron:
    """Minimise the cross-entropy of the classes. The network divides each class among its outputs by itself."""
    rng = np.random.default_rng(0)
    features = np.concatenate([group.features for group in groups], dtype=np.float32)
    targets = np.concatenate([np.broadcast_to(group.targets, len(group.features)) for group in groups])
    class_targets = np.column_stack([1 - targets, targets]).astype(np.float32)
    stops = np.cumsum([len(group.features) for group in groups])
    batches = np.hstack(
        [
            rng.integers(stop - len(group.features), stop, (step_count, group.count_per_batch))
            for group, stop in zip(groups, stops, strict=True)
        ]
    )
    mean, whitening_matrix = compute_whitening(features[batches[:STATISTICS_STEP_COUNT].ravel()])
    points = np.ascontiguousarray((features - mean) @ whitening_matrix)

    shapes = (unit_count, len(mean) + 1), (2 * outputs_per_class, unit_count + 1)
    layers = [rng.normal(0, shape[1] ** -0.5, shape).astype(np.float32) for shape in shapes]
    moments = [np.zeros((2, *shape), np.float32) for shape in shapes]
    network = Perceptron(*layers)
    for step, indices in enumerate(batches):
        inputs = points.take(indices, axis=0).T
        gradients = _compute_gradients(network, inputs, class_targets.take(indices, axis=0).T)
        for weights, gradient, (first_moment, second_moment) in zip(layers, gradients, moments, strict=True):
            gradient[:, :-1] += WEIGHT_DECAY * weights[:, :-1]
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.02 * (gradient * gradient + 1e-14 - second_moment)
            weights -= LEARNING_RATE * (1 - step / step_count) * first_moment / np.sqrt(second_moment)

    # The whitening is folded into the hidden layer.
    weights = network.hidden_weights[:, :-1] @ whitening_matrix.T
    return Perceptron(np.column_stack([weights, network.hidden_weights[:, -1] - weights @ mean]), layers[1])


def compute_whitening(features: np.ndarray, floor: float = WHITENING_FLOOR) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `features` (sample, feature), and the matrix that whitens their differences from it."""
    deviations = features.std(axis=0) + 1e-3
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov((features / deviations).T))
    matrix = eigenvectors / np.sqrt(eigenvalues + floor) / deviations[:, None]
    return features.mean(axis=0), matrix.astype(np.float32)


def _compute_gradients(network: Perceptron, inputs: np.ndarray, class_targets: np.ndarray) -> list[np.ndarray]:
    """`inputs` is (feature, sample), and `class_targets` is (class, sample)."""
    sample_count = inputs.shape[1]
    activations = network.compute_activations(inputs)
    probabilities = network.compute_probabilities(activations).reshape(2, -1, sample_count)
    output_errors = probabilities * (1 - class_targets / probabilities.sum(axis=1))[:, None] / sample_count
    output_errors = output_errors.reshape(-1, sample_count)
    hidden_errors = (network.output_weights[:, :-1].T @ output_errors) * (activations > 0)
    return [
        np.column_stack([errors @ layer_inputs.T, errors.sum(axis=1)])
        for errors, layer_inputs in ((hidden_errors, inputs), (output_errors, activations))
    ]
