"""Telling the crop from other vegetation that resembles it cell by cell.

The context features of the cells that seem to be crop are averaged over a few metres, which removes most of their
noise. The average must be near the taught crop's. That range is wide, because it covers every light, so in flight the
average must also be near that of the crop that has just been seen.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from models.spray.cell_features import CONTEXT_FEATURE_COUNT

WINDOW_CELLS = 17
SHRINKAGE_CELL_COUNT = 12  # the average of few cells is noisy, so it is shrunk toward a distance of 0
RECENT_SHRINKAGE_CELL_COUNT = 50  # more, because a part of one crown can differ much from the recent crop
# Distances are squared, and in units of their mean on the training data.
MAX_RECENT_DISTANCE = 0.8
TYPICAL_TAUGHT_DISTANCE = 0.7  # ground this near the taught crop is accepted, whatever has just been seen
# In views of cells. A flight adds about a thousand a second over crop.
MIN_RECENT_COUNT = 1000
MAX_RECENT_COUNT = 8000
REJECTED_WEIGHT = 0.05  # so that the average follows a lasting change of the crop

_KERNEL = np.ones(WINDOW_CELLS, np.float32)  # the features have just loaded `sepFilter2D`, but not `boxFilter`


class RecentCrop:
    """The moving average of the crop's context features during one flight."""

    def __init__(self) -> None:
        self.count = 0.0
        self.mean = np.zeros(CONTEXT_FEATURE_COUNT, np.float32)

    def add_cells(self, features: np.ndarray, weights: np.ndarray) -> None:
        if weight_sum := float(weights.sum()):
            self.count = max(min(self.count + weight_sum, MAX_RECENT_COUNT), weight_sum)
            self.mean += (weights @ features - weight_sum * self.mean) / self.count


@dataclass(frozen=True, eq=False)
class CropDistribution:
    """The field order is part of the file format: see `models.spray.serialization`."""

    mean: np.ndarray  # (context feature,)
    whitening_matrix: np.ndarray  # (context feature, axis); for the distance from `mean`
    max_distance: float
    recent_whitening_matrix: np.ndarray  # the same, for the distance from the recent crop

    def __post_init__(self) -> None:
        matrices = self.mean[:, None], self.whitening_matrix, self.recent_whitening_matrix
        if any(matrix.shape[:-1] != (CONTEXT_FEATURE_COUNT,) for matrix in matrices):
            raise ValueError("its array shapes are inconsistent")

    def find_familiar_cells(
        self, features: np.ndarray, crop_probabilities: np.ndarray, mask: np.ndarray, recent_crop: RecentCrop | None
    ) -> np.ndarray:
        """Return whether the crop around each cell of `mask` is the taught one, and update `recent_crop`."""
        sums = _sum_windows(np.column_stack([features * crop_probabilities[:, None], crop_probabilities]), mask)
        taught_distances = compute_window_distances(sums, self.mean, self.whitening_matrix)
        is_near_taught = is_familiar = taught_distances < self.max_distance
        if recent_crop:
            if recent_crop.count >= MIN_RECENT_COUNT:
                recent_distances = compute_window_distances(
                    sums, recent_crop.mean, self.recent_whitening_matrix, RECENT_SHRINKAGE_CELL_COUNT
                )
                is_near_recent = recent_distances < MAX_RECENT_DISTANCE
                is_familiar = (is_near_taught & is_near_recent) | (taught_distances < TYPICAL_TAUGHT_DISTANCE)
            weights = np.maximum(is_familiar, is_near_taught * np.float32(REJECTED_WEIGHT))
            recent_crop.add_cells(features, weights * crop_probabilities)
        return is_familiar


def compute_window_distances(
    sums: np.ndarray, centre: np.ndarray, whitening_matrix: np.ndarray, shrinkage_cell_count: int = SHRINKAGE_CELL_COUNT
) -> np.ndarray:
    """A row of `sums` has a window's sum of each feature over its crop cells, and then the number of those cells."""
    counts = sums[:, -1:]
    points = ((sums[:, :-1] - counts * centre) / (counts + shrinkage_cell_count)) @ whitening_matrix
    return np.asarray(np.einsum("ij,ij->i", points, points))


def _sum_windows(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`values` has a row for each cell of `mask`. Return the sum of the rows in the window around each."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    cell_indices = np.flatnonzero(mask[top : top + height, left : left + width])
    grid = np.zeros((height * width, values.shape[1]), np.float32)
    grid[cell_indices] = values
    sums = cv2.sepFilter2D(grid.reshape(height, width, -1), -1, _KERNEL, _KERNEL, borderType=cv2.BORDER_CONSTANT)
    return sums.reshape(grid.shape).take(cell_indices, axis=0)
