"""The cotton paper's contrast enhancement: gamma and CLAHE on HSI intensity, which preserves hue and saturation."""

import cv2
import numpy as np

MIN_GAMMA = 0.4
MAX_GAMMA = 2.5
CLAHE_CLIP_LIMIT = 2.0
CLAHE_GRID_SIZE = (4, 4)


def enhance_contrast(image: np.ndarray) -> np.ndarray:
    """Enhance a uint8 BGR image, with the gamma that maps its mean intensity to mid grey."""
    intensity = image.mean(axis=2, dtype=np.float32).clip(1, 254)
    gamma = np.clip(np.log(0.5) / np.log(intensity.mean() / 255), MIN_GAMMA, MAX_GAMMA)
    corrected_intensity = (255 * (intensity / 255) ** gamma).round().astype(np.uint8)
    gain = cv2.createCLAHE(CLAHE_CLIP_LIMIT, CLAHE_GRID_SIZE).apply(corrected_intensity) / intensity
    # The channels share one gain. It is limited so that none saturates, which would change the hue.
    gain = np.minimum(gain, 255 / image.max(axis=2).clip(1))
    return np.asarray((image * gain[..., None]).round(), np.uint8)
