"""Fitting of a `field` model's head: the network that classifies a view, and the limits of the taught ground."""

import numpy as np

from models.fit.cell_samples import CellSamples
from models.fit.perceptron_training import WHITENING_FLOOR, SampleGroup, compute_whitening, train_perceptron
from models.spray.cell_features import CONTEXT_FEATURES
from models.spray.cell_heads import NetworkHead
from models.spray.crop_novelty import CropDistribution, compute_window_distances

UNIT_COUNT = 48
AXES_PER_CLASS = 3
CELLS_PER_BATCH = 128  # of each class
STATISTICS_CELL_COUNT = 10_000  # of each class
# A view is in distribution within this multiple of this quantile of the training views' squared norms.
NORM_MARGIN = 2.0
NORM_QUANTILE = 0.995
WINDOW_CELL_COUNT = 110  # consecutive samples, which are neighbours on the ground: about half of a tile
MIN_WINDOW_CROP_COUNT = 25
MIN_WINDOW_COUNT = 200
PART_COUNT = 3
DISTANCE_MARGIN = 1.5
DISTANCE_QUANTILE = 0.99
MAX_DISTANCE_RANGE = 2.5, 5.0
# Among the context features: hue, texture and coherence. The others change too much within one crop, with cloud
# shadows, the soil and the direction of the sun, and so do the correlations that a low floor would rely on.
RECENT_FEATURES = [1, 2, 3, 4, 10]
RECENT_WHITENING_FLOOR = 1.0


def fit_network_head(samples: CellSamples, step_count: int, unit_count: int = UNIT_COUNT) -> NetworkHead:
    """Both classes have equal weight."""
    rng = np.random.default_rng(0)
    groups = [
        SampleGroup(samples.features[mask], samples.spray_fractions[mask], CELLS_PER_BATCH)
        for mask in (~samples.is_spray, samples.is_spray)
    ]
    balanced_features = np.concatenate([rng.choice(group.features, STATISTICS_CELL_COUNT) for group in groups])
    feature_mean, whitening_matrix = compute_whitening(balanced_features)
    squared_norms = np.square((balanced_features - feature_mean) @ whitening_matrix).sum(axis=1)
    return NetworkHead(
        feature_mean=feature_mean,
        whitening_matrix=whitening_matrix,
        max_squared_norm=NORM_MARGIN * float(np.quantile(squared_norms, NORM_QUANTILE)),
        network=train_perceptron(groups, unit_count, step_count, AXES_PER_CLASS),
        crop_distribution=_fit_crop_distribution(samples),
    )


def _fit_crop_distribution(samples: CellSamples) -> CropDistribution:
    """The limit on the distance is set by holding out each part of the ground, so a varied crop gets a wider one."""
    sums = _sum_sample_windows(samples)
    averages = sums[:, :-1] / sums[:, -1:]
    held_out_distances = [
        compute_window_distances(sums[indices], *_fit_metric(np.delete(averages, indices, axis=0), WHITENING_FLOOR))
        for indices in np.array_split(np.arange(len(sums)), PART_COUNT)
    ]
    max_distance = DISTANCE_MARGIN * np.quantile(np.concatenate(held_out_distances), DISTANCE_QUANTILE)
    mean, whitening_matrix = _fit_metric(averages, WHITENING_FLOOR)
    recent_whitening_matrix = np.zeros((len(mean), len(RECENT_FEATURES)), np.float32)
    recent_whitening_matrix[RECENT_FEATURES] = _fit_metric(averages[:, RECENT_FEATURES], RECENT_WHITENING_FLOOR)[1]
    return CropDistribution(
        mean, whitening_matrix, float(np.clip(max_distance, *MAX_DISTANCE_RANGE)), recent_whitening_matrix
    )


def _sum_sample_windows(samples: CellSamples) -> np.ndarray:
    """Where targets are small or little is labelled, windows with less crop are used, or else smaller windows."""
    window_cell_count = min(WINDOW_CELL_COUNT, max(np.count_nonzero(samples.is_spray) // MIN_WINDOW_COUNT, 1))
    fractions = samples.spray_fractions[:, None]
    values = np.hstack([samples.features[:, CONTEXT_FEATURES] * fractions, fractions])
    sums = np.add.reduceat(values, np.arange(0, len(values), window_cell_count))
    counts = sums[:, -1]
    return np.asarray(sums[counts >= min(MIN_WINDOW_CROP_COUNT, np.sort(counts)[-MIN_WINDOW_COUNT])])


def _fit_metric(averages: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `averages`, and a whitening matrix that makes their mean squared distance from it 1."""
    mean, whitening_matrix = compute_whitening(averages, floor)
    mean_squared_norm = np.square((averages - mean) @ whitening_matrix).sum(axis=1).mean()
    return mean, whitening_matrix / np.sqrt(mean_squared_norm + 1e-6)
