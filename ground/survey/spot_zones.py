"""The zones of a spot map: the targets that are large enough to spray, each with a buffer around it."""

import math

import cv2
import numpy as np

# A nozzle opens only where most of its swath is prescribed, so a zone must extend half a swath beyond its target.
DEFAULT_SPOT_BUFFER_M = 0.75


def count_min_target_cells(min_size_m: float, cell_size_m: float) -> int:
    return math.ceil(min_size_m / cell_size_m - 1e-6)


def remove_undersized_targets(is_target: np.ndarray, min_size_m: float, cell_size_m: float) -> np.ndarray:
    """As in flight, a target is an 8-connected group of cells, and its size is its bounding box's longer side."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_target.view(np.uint8), connectivity=8)
    sizes_cells = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    return np.asarray(is_target & (sizes_cells >= count_min_target_cells(min_size_m, cell_size_m))[labels])


def buffer_cells(mask: np.ndarray, buffer_m: float, cell_size_m: float) -> np.ndarray:
    """Return the cells within `buffer_m` of a cell of `mask`."""
    distances_cells = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.asarray(distances_cells <= buffer_m / cell_size_m + 0.5) if mask.any() else mask
