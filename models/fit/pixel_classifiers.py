"""Fitting of the rapeseed paper's baselines that classify a pixel by its colour: HSeg, a random forest and an SVM.

Each is evaluated once on every quantized colour, and only the resulting lookup table is stored.
"""

from collections.abc import Iterable

import numpy as np

from models.evaluation.mask_dataset import SegmentationSample, compute_mask_metrics
from models.segmentation.colour_table import BITS_PER_CHANNEL, COLOUR_COUNT, compute_colour_indices

# The paper's hyperparameters.
TREE_COUNT = 80
SVM_PENALTY = 2.0
SVM_GAMMA = 0.33

MAX_SAMPLE_PIXELS = {"pixel-forest": 40_000, "pixel-svm": 8000}
MAX_SAMPLE_FRACTION = 0.02  # of all training pixels
TARGET_FRACTION = 0.25  # of the sample
HUE_BIN_COUNT = 360
HUE_ORIGIN_COUNT = 12
TABLE_SHAPE = (1 << BITS_PER_CHANNEL,) * 3


def fit_colour_table(architecture: str, samples: Iterable[SegmentationSample], seed: int) -> np.ndarray:
    """Return a boolean (blue, green, red) table of the colours that `architecture` classifies as the target."""
    histograms = compute_colour_histograms(samples)
    colours = np.indices(TABLE_SHAPE).reshape(3, -1).T + 0.5
    if architecture == "hseg":
        table = _threshold_hue(colours, histograms)
    else:
        table = _threshold_scores(_score_colours(architecture, colours, histograms, seed), histograms)
    return table.reshape(TABLE_SHAPE)


def compute_colour_histograms(samples: Iterable[SegmentationSample], stride_px: int = 1) -> np.ndarray:
    """Return (2, COLOUR_COUNT) pixel counts: row 0 for the background, and row 1 for the target."""
    counts = np.zeros(2 * COLOUR_COUNT, np.int64)
    for sample in samples:
        class_offsets = np.where(sample.mask[::stride_px, ::stride_px] > 0, COLOUR_COUNT, 0)
        indices = compute_colour_indices(sample.image[::stride_px, ::stride_px]) + class_offsets
        np.add.at(counts, indices.ravel(), 1)
    return counts.reshape(2, COLOUR_COUNT)


def _compute_iou(false_positives: np.ndarray, true_positives: np.ndarray, histograms: np.ndarray) -> np.ndarray:
    false_negatives = histograms[1].sum() - true_positives
    return compute_mask_metrics(np.stack([true_positives, false_positives, false_negatives], axis=-1))["iou"]


def _threshold_hue(colours: np.ndarray, histograms: np.ndarray) -> np.ndarray:
    """Apply Otsu's threshold to HSI hue. Hue is circular: the masks select only its origin and the target's side."""
    blue, green, red = colours.T
    hue_turns = np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue) / (2 * np.pi)
    candidates: list[np.ndarray] = []
    for origin in range(HUE_ORIGIN_COUNT):
        bins = np.floor((hue_turns + origin / HUE_ORIGIN_COUNT) * HUE_BIN_COUNT).astype(int) % HUE_BIN_COUNT
        is_above = bins > _find_otsu_threshold(np.bincount(bins, histograms.sum(axis=0), HUE_BIN_COUNT))
        candidates += [is_above, ~is_above]
    ious = [_compute_iou(histograms[0] @ table, histograms[1] @ table, histograms) for table in candidates]
    return candidates[int(np.argmax(ious))]


def _find_otsu_threshold(histogram: np.ndarray) -> int:
    probabilities = histogram / histogram.sum()
    cumulative = probabilities.cumsum()
    moments = (probabilities * np.arange(len(probabilities))).cumsum()
    between_class_variance = (moments[-1] * cumulative - moments) ** 2 / np.maximum(
        cumulative * (1 - cumulative), 1e-12
    )
    return int(np.argmax(between_class_variance))


def _score_colours(architecture: str, colours: np.ndarray, histograms: np.ndarray, seed: int) -> np.ndarray:
    """Fit the classifier to a sample of pixels, and return its score for each colour. Higher means target."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    rng = np.random.default_rng(seed)
    sample_size = min(MAX_SAMPLE_PIXELS[architecture], MAX_SAMPLE_FRACTION * histograms.sum())
    class_sizes = [int(sample_size * fraction) + 1 for fraction in (1 - TARGET_FRACTION, TARGET_FRACTION)]
    sampled_indices = np.concatenate(
        [
            rng.choice(COLOUR_COUNT, class_size, p=histogram / histogram.sum())
            for class_size, histogram in zip(class_sizes, histograms, strict=True)
        ]
    )
    features = StandardScaler().fit(colours[sampled_indices]).transform(colours)
    classes = np.repeat([0, 1], class_sizes)
    if architecture == "pixel-svm":
        svm = SVC(C=SVM_PENALTY, gamma=SVM_GAMMA).fit(features[sampled_indices], classes)
        return np.asarray(svm.decision_function(features))
    forest = RandomForestClassifier(TREE_COUNT, random_state=seed).fit(features[sampled_indices], classes)
    return np.asarray(forest.predict_proba(features)[:, 1])


def _threshold_scores(scores: np.ndarray, histograms: np.ndarray) -> np.ndarray:
    """Apply the threshold with the highest IoU on all training pixels, since the sample over-represents the target."""
    negated_thresholds, ranks = np.unique(-scores, return_inverse=True)
    false_positives = np.bincount(ranks, histograms[0]).cumsum()
    true_positives = np.bincount(ranks, histograms[1]).cumsum()
    best_index = _compute_iou(false_positives, true_positives, histograms).argmax()
    return np.asarray(-scores <= negated_thresholds[best_index])
