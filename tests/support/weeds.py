"""Synthetic soil with green plants at known positions."""

import cv2
import numpy as np

GSD_M = 0.02
BROWN_SOIL_BGR = (70, 95, 120)
LEAF_BGR = (60, 135, 85)


def render_weeds(shape, centres_px, diameter_m=0.2, soil_bgr=BROWN_SOIL_BGR, seed=0):
    """Return a BGR image at `GSD_M`, and the mask of a round plant at each (x, y) of `centres_px`."""
    mask = np.zeros(shape, np.uint8)
    for centre_px in centres_px:
        cv2.circle(mask, tuple(map(int, centre_px)), round(diameter_m / 2 / GSD_M), 1, cv2.FILLED)
    shading = 1 + cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 0.4, shape), (0, 0), 1)
    colours = np.where(mask[..., None], LEAF_BGR, soil_bgr)
    return (colours * shading[..., None]).clip(0, 255).astype(np.uint8), mask


def write_weed_pair(directory, name, image, mask):
    directory.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(directory / f"{name}.png"), image)
    cv2.imwrite(str(directory / f"{name}.mask.png"), mask)
