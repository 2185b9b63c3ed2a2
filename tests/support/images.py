"""Synthetic test images."""

import cv2
import numpy as np


def make_banded_image(rng, is_vertical):
    """Return a 128x128 grey image of 8 vertical or horizontal bands. The paper profile separates the two perfectly."""
    band_levels = rng.integers(30, 100, (8, 1), np.uint8) + np.uint8([[0], [90]] * 4)
    image = np.kron(band_levels, np.ones((16, 128), np.uint8))
    return cv2.cvtColor(image.T if is_vertical else image, cv2.COLOR_GRAY2BGR)
