"""The maize leaf paper's two feature sets, and the descriptor for out-of-distribution detection."""

import cv2
import numpy as np

from models.features.haralick import HARALICK_FEATURE_NAMES, NEIGHBOUR_SLICES, compute_haralick_features
from models.grading.ood_detector import to_log_opponent
from models.leaves.regions import MAX_GREEN_HUE, MIN_GREEN_HUE, Leaf

# The centres of the 16 x 4 x 4 histogram bins. Hue bins are densest from brown to green, where leaves differ.
HUE_CENTRES_DEG = (0, 18, 30, 40, 48, 56, 64, 72, 80, 90, 100, 112, 128, 160, 260, 325)
SATURATION_CENTRES = (60, 115, 170, 225)
VALUE_CENTRES = (45, 100, 155, 210)
FINE_BIN_COUNTS = (90, 16, 16)  # of the intermediate histogram, which is interpolated into the bins above
MIN_REGION_FRACTION = 0.2
GREY_LEVELS = 8
TEXTURE_FEATURE_NAMES = (
    *("contrast", "correlation", "energy", "idm", "homogeneity"),
    *("mean", "deviation", "variance", "rms", "smoothness", "skewness", "kurtosis", "entropy"),
)
_HARALICK_INDICES = [HARALICK_FEATURE_NAMES.index(name) for name in ("contrast", "correlation", "asm", "homogeneity")]


def _compute_bin_weights(
    centres: tuple[int, ...], fine_bin_count: int, value_range: int, period: int | None = None
) -> np.ndarray:
    """Return (fine bins, bins) linear interpolation weights, so that a slight tint changes the histogram little."""
    fine_centres = (np.arange(fine_bin_count) + 0.5) * value_range / fine_bin_count
    columns = [np.interp(fine_centres, centres, one_hot, period=period) for one_hot in np.eye(len(centres))]
    return np.stack(columns, axis=1)


_HUE_WEIGHTS = _compute_bin_weights(HUE_CENTRES_DEG, FINE_BIN_COUNTS[0], value_range=360, period=360)
_SATURATION_VALUE_WEIGHTS = np.kron(
    _compute_bin_weights(SATURATION_CENTRES, FINE_BIN_COUNTS[1], value_range=256),
    _compute_bin_weights(VALUE_CENTRES, FINE_BIN_COUNTS[2], value_range=256),
)


def compute_hsv_histogram(leaf: Leaf) -> np.ndarray:
    """Return the normalised 256-bin histogram of the tissue that is not green.

    A healthy leaf has none, so the yellowest green pixels are added until MIN_REGION_FRACTION of the leaf is counted.
    """
    fine_histogram = cv2.calcHist([leaf.hsv], [0, 1, 2], leaf.interior_mask, FINE_BIN_COUNTS, [0, 180, 0, 256, 0, 256])
    counts = np.asarray(fine_histogram, np.float64).reshape(FINE_BIN_COUNTS[0], -1)
    hue_counts = counts.sum(axis=1)
    green_bins = slice(MIN_GREEN_HUE // 2, MAX_GREEN_HUE // 2)
    green_counts = hue_counts[green_bins]
    shortfall = MIN_REGION_FRACTION * hue_counts.sum() - (hue_counts.sum() - green_counts.sum())
    yellower_counts = np.cumsum(green_counts) - green_counts
    counts[green_bins] *= np.clip((shortfall - yellower_counts) / np.maximum(green_counts, 1), 0, 1)[:, None]
    return np.asarray(_HUE_WEIGHTS.T @ counts @ _SATURATION_VALUE_WEIGHTS / counts.sum()).ravel()


def compute_texture_features(leaf: Leaf) -> np.ndarray:
    """Return TEXTURE_FEATURE_NAMES for the least green cluster, in greyscale.

    The co-occurrence matrix treats the rest of the leaf as black, so it also reflects the cluster's shape.
    """
    cluster_mask = leaf.find_least_green_cluster()
    grey = cv2.cvtColor(leaf.image, cv2.COLOR_BGR2GRAY)
    # The paper's contrast enhancement. Scaling by the whole leaf's mean cancels exposure and preserves paleness.
    grey = cv2.convertScaleAbs(grey, alpha=128 / max(cv2.mean(grey, leaf.interior_mask)[0], 1))
    levels = (grey & cluster_mask) // (256 // GREY_LEVELS)
    cooccurrence_features = compute_haralick_features(levels, leaf.interior_mask)[:, _HARALICK_INDICES].mean(axis=0)
    homogeneity = _compute_homogeneity(levels, leaf.interior_mask)
    return np.concatenate([cooccurrence_features, [homogeneity], _compute_intensity_statistics(grey, cluster_mask)])


def _compute_homogeneity(levels: np.ndarray, mask: np.ndarray) -> float:
    """Return the mean of 1 / (1 + |difference|) over neighbours. Haralick's IDM squares the difference instead."""
    weight_by_difference = 1 / (1 + np.arange(256, dtype=np.float32))
    direction_means = []
    for first, second in NEIGHBOUR_SLICES.values():
        weights = cv2.LUT(cv2.absdiff(levels[first], levels[second]), weight_by_difference)
        direction_means.append(cv2.mean(weights, mask[first] & mask[second])[0])
    return float(np.mean(direction_means))


def _compute_intensity_statistics(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    probabilities = cv2.calcHist([grey], [0], mask, [256], [0, 256]).ravel().astype(np.float64)
    probabilities /= probabilities.sum()
    levels = np.linspace(0, 1, 256)
    mean = probabilities @ levels
    variance, third_moment, fourth_moment = (probabilities @ (levels - mean) ** power for power in (2, 3, 4))
    regularised_deviation = np.sqrt(variance + 1e-6)
    rms = (variance + mean**2) ** 0.5
    smoothness = 1 - 1 / (1 + variance)
    skewness = third_moment / regularised_deviation**3
    kurtosis = fourth_moment / regularised_deviation**4
    entropy = -probabilities @ np.log2(np.maximum(probabilities, 1e-300))
    return np.array([mean, variance**0.5, variance, rms, smoothness, skewness, kurtosis, entropy])


def extract_leaf_descriptor(leaf: Leaf) -> np.ndarray:
    """Describe the leaf's colour, texture, vein direction and shape. The background is ignored."""
    opponent = to_log_opponent(leaf.filtered_image)
    mask = cv2.erode(leaf.interior_mask, np.ones((5, 5), np.uint8))
    if not cv2.countNonZero(mask):
        mask = leaf.interior_mask
    means, deviations = cv2.meanStdDev(opponent, mask=mask)
    brightness = cv2.extractChannel(opponent, 0)
    gradient_x = cv2.Sobel(brightness, cv2.CV_32F, 1, 0, scale=1 / 8)
    gradient_y = cv2.Sobel(brightness, cv2.CV_32F, 0, 1, scale=1 / 8)
    # The entries of the structure tensor.
    xx = cv2.mean(gradient_x * gradient_x, mask)[0]
    yy = cv2.mean(gradient_y * gradient_y, mask)[0]
    xy = cv2.mean(gradient_x * gradient_y, mask)[0]
    coherence = np.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-6)
    log_gradient_energy = np.log(xx + yy + 1e-6) / 8
    log_deviations = np.log(deviations.ravel() + 0.02) / 4
    return np.array([*means.ravel(), *log_deviations, log_gradient_energy, coherence, *_measure_shape(leaf.mask)])


def _measure_shape(mask: np.ndarray) -> np.ndarray:
    """Return the largest contour's [log elongation, solidity, log ratio of its perimeter to its convex hull's]."""
    contour = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    hull = cv2.convexHull(contour)
    moments = cv2.moments(contour)
    minor, major = np.linalg.eigvalsh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    solidity = moments["m00"] / cv2.contourArea(hull)
    log_perimeter_ratio = np.log(cv2.arcLength(contour, True) / cv2.arcLength(hull, True))
    return np.array([np.log(major / minor) / 4, solidity, log_perimeter_ratio])


FEATURE_EXTRACTORS = {"hsv": compute_hsv_histogram, "texture": compute_texture_features}
