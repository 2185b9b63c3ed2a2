"""Compare the CPU time and values of the plot features with baselines built on scikit-image and mahotas."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from time import process_time

import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from models.features.plot_features import compute_colour_indices, compute_image_features
from sim.datasets.trial_field import generate_trial

IMAGE_SIZES_PX = ((100, 100), (145, 355), (600, 600))  # (width, height) of a tile, the paper's plot, and a large plot
DEFAULT_ROUND_COUNT = 20
GREY_LEVEL_COUNT = 256
SKIMAGE_PROPERTIES = ("ASM", "contrast", "correlation", "variance", "homogeneity")

FeatureExtractor = Callable[[np.ndarray], np.ndarray]


class FeatureTiming(TypedDict):
    rival_ms: float  # the baseline's median
    sprayline_ms: float
    speed_up: float
    largest_relative_difference: float


def compare_features(round_count: int = DEFAULT_ROUND_COUNT) -> dict[str, dict[str, FeatureTiming]]:
    """Return timings by image size ("WxH"), then by installed baseline. Each round uses a different image."""
    if not find_spec("skimage"):
        raise InputError("The features are timed against scikit-image. Run pip install scikit-image.")
    baselines: dict[str, FeatureExtractor] = {"scikit-image": _extract_with_skimage}
    if find_spec("mahotas"):
        baselines["mahotas"] = _extract_with_mahotas
    mosaic = generate_trial(0).image
    rng = np.random.default_rng(0)
    timings = {}
    for width, height in IMAGE_SIZES_PX:
        corners = rng.integers((mosaic.shape[0] - height, mosaic.shape[1] - width), size=(round_count, 2))
        images = [mosaic[top : top + height, left : left + width].copy() for top, left in corners]
        timings[f"{width}x{height}"] = {
            name: _compare_with_baseline(baseline, images) for name, baseline in baselines.items()
        }
    return timings


def _compare_with_baseline(baseline: FeatureExtractor, images: Sequence[np.ndarray]) -> FeatureTiming:
    baseline_times_s = []
    sprayline_times_s = []
    relative_differences = []
    for image in images:
        started_s = process_time()
        expected = baseline(image)
        baseline_times_s.append(process_time() - started_s)
        started_s = process_time()
        actual = list(compute_image_features(image).values())
        sprayline_times_s.append(process_time() - started_s)
        relative_differences.append(np.max(np.abs(actual - expected) / np.maximum(np.abs(expected), 1e-9)))
    baseline_ms = 1e3 * float(np.median(baseline_times_s))
    sprayline_ms = 1e3 * float(np.median(sprayline_times_s))
    return {
        "rival_ms": baseline_ms,
        "sprayline_ms": sprayline_ms,
        "speed_up": baseline_ms / sprayline_ms,
        "largest_relative_difference": float(max(relative_differences)),
    }


def _extract_with_skimage(image: np.ndarray) -> np.ndarray:
    """scikit-image computes 5 of Haralick's 13 features. The other 8 are computed from its co-occurrence matrices."""
    from skimage.feature import graycomatrix, graycoprops

    # Rows increase downwards, so scikit-image's angles are clockwise.
    angles_rad = np.radians([0, 135, 90, 45])
    matrices = graycomatrix(_convert_to_grey(image), [1], angles_rad, symmetric=True, normed=True)
    property_values = [graycoprops(matrices, name)[0] for name in SKIMAGE_PROPERTIES]
    level_pairs = np.indices((GREY_LEVEL_COUNT, GREY_LEVEL_COUNT)).reshape(2, -1)
    features = _compute_colour_features(image)
    for angle_index, matrix in enumerate(matrices[:, :, 0].T):
        features += [values[angle_index] for values in property_values]
        features += _compute_remaining_haralick_features(matrix, level_pairs)
    return np.array(features)


def _compute_remaining_haralick_features(matrix: np.ndarray, level_pairs: np.ndarray) -> list[float]:
    """Return features 6 to 13 of a normalised co-occurrence `matrix`. `level_pairs` is (2, matrix.size) indices."""
    row_levels, column_levels = level_pairs
    sum_distribution = np.bincount(row_levels + column_levels, matrix.ravel())
    difference_distribution = np.bincount(abs(row_levels - column_levels), matrix.ravel())
    sums = np.arange(len(sum_distribution))
    differences = np.arange(len(difference_distribution))
    sum_mean = sum_distribution @ sums
    difference_mean = difference_distribution @ differences
    marginal = matrix.sum(axis=0)
    entropy = _compute_entropy(matrix)
    independent_entropy = _compute_entropy(np.outer(marginal, marginal))
    return [
        float(sum_mean),
        sum_distribution @ (sums - sum_mean) ** 2,
        _compute_entropy(sum_distribution),
        entropy,
        difference_distribution @ (differences - difference_mean) ** 2,
        _compute_entropy(difference_distribution),
        (entropy - independent_entropy) / _compute_entropy(marginal),
        np.sqrt(1 - np.exp(-2 * (independent_entropy - entropy))),
    ]


def _extract_with_mahotas(image: np.ndarray) -> np.ndarray:
    from mahotas.features import haralick

    features_by_angle = haralick(_convert_to_grey(image), use_x_minus_y_variance=True)
    angle_order = [0, 3, 2, 1]  # mahotas's angles are clockwise
    return np.array([*_compute_colour_features(image), *features_by_angle[angle_order].ravel()])


def _compute_colour_features(image: np.ndarray) -> list[float]:
    from skimage.color import rgb2hsv

    rgb = image[..., ::-1]
    return [*compute_colour_indices(*rgb.mean(axis=(0, 1))).values(), *rgb2hsv(rgb).mean(axis=(0, 1))]


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    """Return 0.30 R + 0.59 G + 0.11 B of a BGR image, rounded to uint8."""
    return np.asarray((image[..., ::-1] @ (30, 59, 11) + 50) // 100, np.uint8)


def _compute_entropy(probabilities: np.ndarray) -> float:
    nonzero = probabilities[probabilities > 0]
    return float(-nonzero @ np.log2(nonzero))
