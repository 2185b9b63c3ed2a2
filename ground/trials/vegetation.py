"""Separation of vegetation from soil, by NDVI or by excess green."""

from collections.abc import Mapping

import cv2
import numpy as np

from ground.datasets.radiometry import Radiometry
from ground.trials.bands import get_white_bgr

MIN_VEGETATION_NDVI = 0.35  # Bare soil is between 0.1 and 0.3.
MIN_VEGETATION_EXCESS_GREEN = 0.08  # (2G - R - B) / (R + G + B). Soil and grey surfaces are near 0.
NIR_PER_RED = (1 + MIN_VEGETATION_NDVI) / (1 - MIN_VEGETATION_NDVI)


def compute_reflectance_vegetation_mask(reflectance: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.asarray(reflectance["nir"] > NIR_PER_RED * reflectance["red"])


def compute_vegetation_mask(image: np.ndarray, radiometry: Radiometry | None) -> np.ndarray:
    """Return the boolean vegetation mask of a uint8 BGR image. Black pixels are not vegetation."""
    if radiometry and radiometry.false_colour:
        weights = np.array([0, -NIR_PER_RED, 1]) * get_white_bgr(radiometry)
    else:
        weights = np.array([-1, 2, -1]) - MIN_VEGETATION_EXCESS_GREEN
    return np.asarray(cv2.transform(image, weights[None] / weights.max()) > 0)


def compute_vegetation_cover(image: np.ndarray, radiometry: Radiometry | None) -> float:
    """Return the fraction of the non-black pixels that are vegetation."""
    data_count = cv2.countNonZero(cv2.transform(image, np.ones((1, 3))))
    return int(np.count_nonzero(compute_vegetation_mask(image, radiometry))) / max(data_count, 1)
