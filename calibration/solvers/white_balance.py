"""White balance from a grey card. Gains multiply the image's stored pixel values, in its own channel order."""

from typing import cast

import numpy as np

MIN_PIXEL_COUNT = 16
MIN_LEVEL = 0.08  # of full scale
SATURATION_LEVEL = 0.98  # of full scale
MAX_RELATIVE_SPREAD = 0.1  # half the interquartile range, divided by the median


def compute_white_balance_gains(card: np.ndarray) -> np.ndarray:
    """Return the gain per channel that makes the (..., 3) pixels `card` neutral, at the same mean level.

    Float pixels range from 0 to 1. Raises `ValueError` if the pixels are not a correctly exposed, uniform card.
    """
    full_scale = np.iinfo(card.dtype).max if np.issubdtype(card.dtype, np.integer) else 1
    pixels = card.reshape(-1, 3) / full_scale
    if len(pixels) < MIN_PIXEL_COUNT:
        raise ValueError(f"the grey card covers fewer than {MIN_PIXEL_COUNT} pixels")
    lower_quartiles, medians, upper_quartiles = np.percentile(pixels, [25, 50, 75], axis=0)
    if upper_quartiles.max() >= SATURATION_LEVEL:
        raise ValueError("the grey card is overexposed")
    if medians.min() < MIN_LEVEL:
        raise ValueError("the grey card is too dark")
    if ((upper_quartiles - lower_quartiles) / 2 / medians).max() > MAX_RELATIVE_SPREAD:
        raise ValueError("the area is too uneven to be a grey card")
    return cast(np.ndarray, medians.mean() / medians)
