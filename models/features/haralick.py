"""Haralick's 13 texture features, from symmetric co-occurrence matrices of 256 grey levels at a distance of 1 pixel."""

import cv2
import numpy as np

HARALICK_FEATURE_NAMES = (
    "asm",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_1",
    "information_2",
)
# The slices that select each pixel and its neighbour, by direction in degrees anticlockwise from the rows.
NEIGHBOUR_SLICES: dict[int, tuple[tuple[slice, slice], tuple[slice, slice]]] = {
    0: (np.s_[:, :-1], np.s_[:, 1:]),
    45: (np.s_[1:, :-1], np.s_[:-1, 1:]),
    90: (np.s_[1:, :], np.s_[:-1, :]),
    135: (np.s_[1:, 1:], np.s_[:-1, :-1]),
}


def compute_haralick_features(grey: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the (4 directions, 13 features) of a uint8 image, with entropies in bits.

    Only pairs with both pixels in the uint8 `mask` are counted. A direction without pairs has zeros.
    """
    min_value, max_value, _, _ = cv2.minMaxLoc(grey, mask)
    min_level = int(min_value)
    level_count = int(max_value) - min_level + 1
    level_range = [min_level, min_level + level_count]
    features = np.zeros((len(NEIGHBOUR_SLICES), len(HARALICK_FEATURE_NAMES)))
    for index, (pixels, neighbours) in enumerate(NEIGHBOUR_SLICES.values()):
        pair_mask = None if mask is None else mask[pixels] & mask[neighbours]
        if not grey[pixels].size or (pair_mask is not None and not pair_mask.any()):
            continue
        counts = cv2.calcHist([grey[pixels], grey[neighbours]], [0, 1], pair_mask, [level_count] * 2, level_range * 2)
        features[index] = _compute_features(counts.reshape(level_count, level_count), min_level)
    return features


def _compute_features(counts: np.ndarray, min_level: int) -> tuple[float, ...]:
    """Compute the features of one co-occurrence matrix, whose row 0 is the grey level `min_level`.

    The matrix is sparse, so only its non-zero entries are visited. Most features follow from three histograms: of
    the level, and of the sum and the absolute difference of a pair's levels.
    """
    counts = cv2.add(counts, cv2.transpose(counts)).reshape(counts.shape)
    flat_indices = np.flatnonzero(counts.ravel() > 0)
    rows = flat_indices // len(counts)
    columns = flat_indices - rows * len(counts)
    joint = counts.ravel()[flat_indices].astype(np.float64)
    joint /= joint.sum()
    marginal = np.bincount(rows, joint)
    sums = np.bincount(rows + columns, joint)
    differences = np.bincount(np.abs(rows - columns), joint)

    _, variance = _compute_moments(marginal)
    sum_mean, sum_variance = _compute_moments(sums)
    difference_mean, difference_variance = _compute_moments(differences)
    contrast = difference_variance + difference_mean**2
    entropy = _compute_entropy(joint)
    marginal_entropy = _compute_entropy(marginal)
    mutual_information = max(2 * marginal_entropy - entropy, 0)  # Haralick's HXY1 and HXY2 both equal 2 HX.
    is_constant = np.count_nonzero(marginal) <= 1
    return (
        float(joint @ joint),
        contrast,
        1 if is_constant else 1 - contrast / (2 * variance),
        variance,
        float(differences @ (1 / (1 + np.arange(len(differences)) ** 2))),
        sum_mean + 2 * min_level,
        sum_variance,
        _compute_entropy(sums),
        entropy,
        difference_variance,
        _compute_entropy(differences),
        0 if is_constant else -mutual_information / marginal_entropy,
        np.sqrt(1 - np.exp(-2 * mutual_information)),
    )


def _compute_moments(probabilities: np.ndarray) -> tuple[float, float]:
    """Return the mean and variance of a distribution over 0, 1, 2, ..."""
    values = np.arange(len(probabilities), dtype=np.float64)
    mean = float(probabilities @ values)
    return mean, float(probabilities @ (values - mean) ** 2)


def _compute_entropy(probabilities: np.ndarray) -> float:
    return float(-probabilities @ np.log2(np.maximum(probabilities, 1e-300)))
