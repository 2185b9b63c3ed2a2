"""Segmentation by a lookup table that says, for each colour at six bits per channel, whether it is the target.

Every pixel classifier is stored in this form, so that its file is one array and it runs without scikit-learn.
"""

from collections.abc import Callable

import numpy as np

COLOUR_TABLE_ARRAY = "colour_table"  # stored name
BITS_PER_CHANNEL = 6
COLOUR_COUNT = 1 << (3 * BITS_PER_CHANNEL)
SATURATED_LOGIT = 8


def make_table_predictor(table: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from a uint8 BGR image to its logits, for a boolean (blue, green, red) `table`."""
    logits = np.where(table.reshape(COLOUR_COUNT), SATURATED_LOGIT, -SATURATED_LOGIT).astype(np.float32)
    return lambda image: logits[compute_colour_indices(image)]


def compute_colour_indices(image: np.ndarray) -> np.ndarray:
    """Return each BGR pixel's index into the flattened table."""
    blue, green, red = np.moveaxis(image >> (8 - BITS_PER_CHANNEL), -1, 0).astype(np.int32)
    return np.asarray((blue << (2 * BITS_PER_CHANNEL)) | (green << BITS_PER_CHANNEL) | red)
