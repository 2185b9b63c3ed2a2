"""Preparation of a spot model's labels, in which a cell is spray if it contains a target of any size."""

import cv2
import numpy as np

from models.fit.cell_samples import NO_DATA, SPRAY

MAX_SMALL_TARGET_CELLS = 2  # in area


def enlarge_small_targets(mask: np.ndarray, px_per_cell: float) -> np.ndarray:
    """Grow each small spray region by half a cell. Otherwise it would fill most of no cell, and teach non-spray."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((mask == SPRAY).view(np.uint8))
    is_small = statistics[:, cv2.CC_STAT_AREA] < MAX_SMALL_TARGET_CELLS * px_per_cell**2
    is_small[0] = False  # the background
    side_px = 2 * round(px_per_cell / 2) + 1
    is_enlarged = cv2.dilate(is_small[labels].view(np.uint8), np.ones((side_px, side_px), np.uint8)) > 0
    return np.where(is_enlarged & (mask != NO_DATA), np.uint8(SPRAY), mask)
