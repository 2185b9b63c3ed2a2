"""A classifier with one hidden layer, small enough to be trained by `learn` and run in numpy."""

from dataclasses import dataclass

import numpy as np

MIN_EXPONENT = -30.0  # avoids subnormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class Perceptron:
    """The field order is part of the file format: see `models.spray.serialization`."""

    hidden_weights: np.ndarray  # (unit, feature + 1); the last column is the bias
    output_weights: np.ndarray  # (output, unit + 1)

    def has_shape(self, feature_count: int, output_count: int) -> bool:
        unit_count = len(self.hidden_weights)
        expected_shapes = (unit_count, feature_count + 1), (output_count, unit_count + 1)
        return (self.hidden_weights.shape, self.output_weights.shape) == expected_shapes

    def compute_activations(self, inputs: np.ndarray) -> np.ndarray:
        """Map `inputs` (feature, sample) to (unit, sample). Samples run along the last axis, where numpy is fastest."""
        activations: np.ndarray = self.hidden_weights[:, :-1] @ inputs
        activations += self.hidden_weights[:, -1:]
        np.maximum(activations, 0, out=activations)
        return activations

    def compute_probabilities(self, activations: np.ndarray) -> np.ndarray:
        """Map `activations` (unit, sample) to (output, sample)."""
        logits = self.output_weights[:, :-1] @ activations
        logits += self.output_weights[:, -1:]
        logits -= logits.max(axis=0)
        probabilities: np.ndarray = np.exp(np.maximum(logits, MIN_EXPONENT, out=logits), out=logits)
        probabilities /= probabilities.sum(axis=0)
        return probabilities

    def predict_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return self.compute_probabilities(self.compute_activations(inputs))
