"""Images that show a mask over the ground."""

from collections.abc import Mapping

import cv2
import numpy as np

from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE

# BGR. They differ from plants and soil, and from each other with red-green colour blindness.
SPRAY_COLOUR = (255, 200, 0)
NON_SPRAY_COLOUR = (0, 140, 255)
UNKNOWN_COLOUR = (220, 0, 220)
PREDICTION_COLOURS = {SPRAY: SPRAY_COLOUR, UNSURE: UNKNOWN_COLOUR}
LABEL_COLOURS = {SPRAY: SPRAY_COLOUR, NON_SPRAY: NON_SPRAY_COLOUR}
OPACITY = 0.35


def draw_overlay(image: np.ndarray, mask: np.ndarray, colours: Mapping[int, tuple[int, int, int]]) -> np.ndarray:
    """Return `image` with each value of `mask` that is in `colours` tinted and outlined."""
    overlay = image.copy()
    for value, colour in colours.items():
        region = (mask == value).view(np.uint8)
        tint_from_bgr = np.column_stack([np.eye(3) * (1 - OPACITY), np.multiply(colour, OPACITY)])
        cv2.copyTo(cv2.transform(image, tint_from_bgr), region, overlay)
        overlay[region > cv2.erode(region, np.ones((3, 3), np.uint8))] = colour
    return overlay
