"""The frozen convolutional network whose activations are the features of `leaf-cnn`. It runs without torch."""

import numpy as np

from models.backends.onnx import open_session
from models.grading.grader import dequantize_input, quantize_input, resize_to_input

TIMM_NAME = "convnext_tiny.fb_in22k"
# The network outputs the spatial mean and standard deviation of every channel of its four stages.
FEATURE_COUNTS_BY_STAGE = (2 * 96, 2 * 192, 2 * 384, 2 * 768)


class LeafBackbone:
    def __init__(self, content: bytes, size_px: int) -> None:
        """`content` is a float ONNX file with a (1, size_px, size_px, 3) input."""
        self.content = content
        self._size_px = size_px
        self._run_network = open_session(content, "onnx-float", threads=1)

    def extract_features(self, image: np.ndarray) -> np.ndarray:
        """Average the features of a uint8 BGR image, stretched to a square, and of that square turned by 90 degrees.

        The average hides whether the image was taken in portrait or landscape format.
        """
        patch = resize_to_input(image, self._size_px)
        views = np.stack([patch, np.rot90(patch)])
        features = [self._run_network(inputs[None])[0] for inputs in dequantize_input(quantize_input(views))]
        return np.asarray(np.mean(features, axis=0))
