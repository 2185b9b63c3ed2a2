"""The maize paper's augmentations: rotation, flips, brightness, blur and noise. Hue is the signal, so it is kept."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

AugmentFunction = Callable[[np.ndarray, np.random.Generator], np.ndarray]

MAX_NOISE_SIGMA = 4


@dataclass(frozen=True)
class Augmentation:
    """Generates a random network input from a square uint8 BGR source image."""

    size_px: int
    zoom_range: tuple[float, float]
    brightness_jitter: float  # the largest relative change
    degradation_probability: float  # of blur and, independently, of noise

    @classmethod
    def for_dataset(cls, size_px: int, is_aerial: bool) -> "Augmentation":
        """Aerial images have a known scale, but a spray flight has other lighting and a worse camera than a survey."""
        if is_aerial:
            return cls(size_px, zoom_range=(0.9, 1.15), brightness_jitter=0.3, degradation_probability=0.6)
        return cls(size_px, zoom_range=(0.9, 1.4), brightness_jitter=0.04, degradation_probability=0.1)

    def __call__(self, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        image = self._apply_random_warp(source, rng)
        if rng.random() < self.degradation_probability:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.9))
        image = cv2.convertScaleAbs(image, alpha=1 + rng.uniform(-1, 1) * self.brightness_jitter)
        if rng.random() < self.degradation_probability:
            image = add_gaussian_noise(image, rng)
        return image

    def _apply_random_warp(self, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Half stay within 10 degrees of a right angle, like hand-held images, and so have no reflected corners.
        angle_deg = rng.uniform(0, 360) if rng.random() < 0.5 else 90 * rng.integers(4) + rng.uniform(-10, 10)
        size_px = self.size_px
        centre_px = (len(source) - 1) / 2
        zoom = size_px / len(source) * rng.uniform(*self.zoom_range)
        output_from_source: np.ndarray = cv2.getRotationMatrix2D((centre_px, centre_px), float(angle_deg), zoom)
        output_from_source[:, 2] += (size_px - 1) / 2 - centre_px + rng.uniform(-0.1, 0.1, 2) * size_px
        image = cv2.warpAffine(source, output_from_source, (size_px, size_px), borderMode=cv2.BORDER_REFLECT)
        return cv2.flip(image, 1) if rng.random() < 0.5 else image


def add_gaussian_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add noise with a random standard deviation of up to MAX_NOISE_SIGMA levels to a uint8 image."""
    noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, MAX_NOISE_SIGMA)
    return cv2.add(image, noise, dtype=cv2.CV_8U)
