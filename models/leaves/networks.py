"""The maize leaf paper's two networks, trained on the full batch by scaled conjugate gradients."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise

import numpy as np

from models.grading.grader import apply_softmax
from models.leaves.classifiers import compute_activations

HIDDEN_UNITS = 10
AUTOENCODER_COUNT = 2
# The paper's hyperparameters for its autoencoders.
WEIGHT_DECAY = 1e-3
SPARSITY_WEIGHT = 4.0
TARGET_SPARSITY = 0.1

Layers = list[np.ndarray]  # (inputs + 1, outputs) matrices whose last row is the bias
LossFunction = Callable[[Layers], tuple[float, Layers]]  # returns the loss and its gradients


def train_network(
    inputs: np.ndarray, targets: np.ndarray, pretrain: bool, epochs: int, rng: np.random.Generator
) -> Iterator[Layers]:
    """Yield the layers after each epoch. With `pretrain`, training fine-tunes a stack of sparse autoencoders."""
    if pretrain:
        layers = _pretrain_layers(inputs, targets, epochs, rng)
    else:
        layers = initialize_layers(rng, inputs.shape[1], HIDDEN_UNITS, targets.shape[1])
    return minimize_loss(partial(compute_cross_entropy, inputs, targets), layers, epochs)


def _pretrain_layers(inputs: np.ndarray, targets: np.ndarray, epochs: int, rng: np.random.Generator) -> Layers:
    """Train each autoencoder on the codes of the previous one, and then the softmax layer alone."""
    encoders = []
    codes = inputs
    for _ in range(AUTOENCODER_COUNT):
        initial_layers = initialize_layers(rng, codes.shape[1], HIDDEN_UNITS, codes.shape[1])
        *_, autoencoder = minimize_loss(partial(compute_autoencoder_loss, codes), initial_layers, epochs)
        encoders.append(autoencoder[0])
        codes = compute_activations(autoencoder, codes)[1]
    initial_layers = initialize_layers(rng, HIDDEN_UNITS, targets.shape[1])
    *_, head = minimize_loss(partial(compute_cross_entropy, codes, targets), initial_layers, epochs)
    return encoders + head


def initialize_layers(rng: np.random.Generator, *widths: int) -> Layers:
    """Return random layers between consecutive `widths`, scaled for inputs of about unit norm."""
    return [np.vstack([rng.normal(0, 0.5, shape), np.zeros(shape[1])]) for shape in pairwise(widths)]


def compute_log_loss(probabilities: np.ndarray, targets: np.ndarray) -> float:
    return float(-np.log((probabilities * targets).sum(axis=1) + 1e-300).mean())


def compute_cross_entropy(inputs: np.ndarray, targets: np.ndarray, layers: Layers) -> tuple[float, Layers]:
    activations = compute_activations(layers, inputs)
    probabilities = apply_softmax(activations[-1])
    output_gradients = (probabilities - targets) / len(inputs)
    return _backpropagate_loss(compute_log_loss(probabilities, targets), output_gradients, layers, activations)


def compute_autoencoder_loss(inputs: np.ndarray, layers: Layers) -> tuple[float, Layers]:
    """Add the squared reconstruction error and the KL divergence of the mean hidden outputs from TARGET_SPARSITY."""
    activations = compute_activations(layers, inputs)
    errors = activations[-1] - inputs
    mean_activations = activations[1].mean(axis=0).clip(1e-9, 1 - 1e-9)
    active_ratio = TARGET_SPARSITY / mean_activations
    inactive_ratio = (1 - TARGET_SPARSITY) / (1 - mean_activations)
    divergence = (TARGET_SPARSITY * np.log(active_ratio) + (1 - TARGET_SPARSITY) * np.log(inactive_ratio)).sum()
    loss = np.vdot(errors, errors) / len(inputs) + SPARSITY_WEIGHT * divergence
    hidden_gradients = SPARSITY_WEIGHT * (inactive_ratio - active_ratio) / len(inputs)
    return _backpropagate_loss(loss, 2 / len(inputs) * errors, layers, activations, hidden_gradients)


def _backpropagate_loss(
    loss: float,
    output_gradients: np.ndarray,
    layers: Layers,
    activations: list[np.ndarray],
    hidden_gradients: np.ndarray | float = 0,
) -> tuple[float, Layers]:
    """Return the loss and its gradients with weight decay added. `hidden_gradients` is added at each hidden output."""
    gradients: Layers = []
    deltas = output_gradients
    for index in reversed(range(len(layers))):
        weights = layers[index][:-1]
        layer_inputs = activations[index]
        loss += WEIGHT_DECAY / 2 * np.vdot(weights, weights)
        gradients.insert(0, np.vstack([layer_inputs.T @ deltas + WEIGHT_DECAY * weights, deltas.sum(axis=0)]))
        if index > 0:
            deltas = (deltas @ weights.T + hidden_gradients) * layer_inputs * (1 - layer_inputs)
    return float(loss), gradients


def minimize_loss(compute_loss: LossFunction, layers: Layers, max_steps: int) -> Iterator[Layers]:
    """Yield the layers after each optimiser step, starting from `layers`."""
    split_indices = np.cumsum([layer.size for layer in layers])[:-1]

    def unflatten_weights(weights: np.ndarray) -> Layers:
        parts = np.split(weights, split_indices)
        return [part.reshape(layer.shape) for part, layer in zip(parts, layers, strict=True)]

    def compute_flat_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradients = compute_loss(unflatten_weights(weights))
        return loss, np.concatenate(gradients, axis=None)

    steps = _iterate_scaled_conjugate_gradient(compute_flat_loss, np.concatenate(layers, axis=None))
    return map(unflatten_weights, islice(steps, max_steps))


def _iterate_scaled_conjugate_gradient(
    compute_loss: Callable[[np.ndarray], tuple[float, np.ndarray]], weights: np.ndarray
) -> Iterator[np.ndarray]:
    """Run Møller's method until it converges. It sizes each step by the damped curvature, with no line search."""
    loss, gradient = compute_loss(weights)
    direction = -gradient
    damping = 1e-6
    while True:
        if direction @ gradient >= 0:
            direction = -gradient
        squared_norm = direction @ direction + 1e-300
        descent_rate = -direction @ gradient
        epsilon = 1e-5 / squared_norm**0.5
        curvature = direction @ (compute_loss(weights + epsilon * direction)[1] - gradient) / epsilon
        damping = max(damping, -2 * curvature / squared_norm, 1e-15)
        step_size = descent_rate / (curvature + damping * squared_norm)
        new_loss, new_gradient = compute_loss(weights + step_size * direction)
        gain_ratio = 2 * (loss - new_loss) / (step_size * descent_rate + 1e-300)  # actual over predicted decrease
        if gain_ratio > 0:
            weights = weights + step_size * direction
            direction = new_gradient @ (new_gradient - gradient) / descent_rate * direction - new_gradient
            loss = new_loss
            gradient = new_gradient
        if gain_ratio > 0.75:
            damping /= 4
        elif gain_ratio < 0.25:
            damping += (curvature / squared_norm + damping) * min(1 - gain_ratio, 10)
        yield weights
        if gradient @ gradient < 1e-14 or damping > 1e12:
            return
