"""A linear classifier of colour statistics, whose logits are averaged with those of a grader's network.

With few groups of images, a network also learns the shapes and backgrounds that happen to go with each grade. The
statistics generalise where the grade is a shade of green, and the average is more accurate than the network alone.
"""

from dataclasses import dataclass

import numpy as np

from models.bundle import ModelBundle, pack_arrays
from models.grading.ood_detector import extract_descriptor, to_log_opponent

# Stored names of the arrays: never change one.
WEIGHTS_ARRAY = "colour_weights"
BIASES_ARRAY = "colour_biases"

LOG_GREEN_OVER_BLUE = np.array([0, 0.5, 1], np.float32)  # from the opponent channels


@dataclass(frozen=True)
class ColourHead:
    weights: np.ndarray  # (statistics, labels)
    biases: np.ndarray  # (labels,)

    @classmethod
    def from_bundle(cls, bundle: ModelBundle) -> "ColourHead | None":
        if not bundle.has_array(WEIGHTS_ARRAY):
            return None
        return cls(bundle.read_array(WEIGHTS_ARRAY), bundle.read_array(BIASES_ARRAY))

    def to_members(self) -> dict[str, bytes]:
        return pack_arrays(**{WEIGHTS_ARRAY: self.weights, BIASES_ARRAY: self.biases})

    def compute_logits(self, patch: np.ndarray) -> np.ndarray:
        return np.asarray(extract_colour_statistics(patch) @ self.weights + self.biases)


def extract_colour_statistics(patch: np.ndarray) -> np.ndarray:
    """Return a uint8 BGR patch's OOD descriptor, and the mean and standard deviation of its foliage's colour.

    Pixels are weighted by their excess of green over blue, which is near 0 for a white, grey or black background.
    """
    pixels = to_log_opponent(patch).reshape(-1, 3)
    weights = np.square((pixels @ LOG_GREEN_OVER_BLUE).clip(0)) + np.float32(1e-9)
    weights /= weights.sum()
    means = weights @ pixels
    deviations = np.sqrt(weights @ np.square(pixels - means))
    return np.concatenate([extract_descriptor(patch), means, deviations])
