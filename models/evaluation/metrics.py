"""Classification metrics. Confidence intervals bootstrap whole groups, since images of one plant are correlated."""

from collections.abc import Mapping, Sequence

import numpy as np
from typing_extensions import TypedDict

BOOTSTRAP_RESAMPLES = 1000

ConfidenceIntervals = dict[str, list[float]]  # [lower, upper] by metric name


class ClassScores(TypedDict):
    precision: float
    recall: float
    f1: float
    images: int


class ClassificationScores(TypedDict):
    accuracy: float
    balanced_accuracy: float
    precision: float
    recall: float
    f1: float
    intervals_95: ConfidenceIntervals | None  # None if there is only one group
    labels: list[str]
    confusion: list[list[int]]  # a row per true label, and a column per predicted label
    by_class: dict[str, ClassScores]
    images: int
    groups: int


def score_classification(
    truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray, labels: Sequence[str]
) -> ClassificationScores:
    """Score predictions. The arrays have an entry per image, and `truth` and `predicted` index `labels`."""
    group_names, group_indices = np.unique(groups, return_inverse=True)
    confusion_by_group = np.zeros((len(group_names), len(labels), len(labels)))
    np.add.at(confusion_by_group, (group_indices, truth, predicted), 1)
    confusion = confusion_by_group.sum(axis=0)
    metrics = compute_metrics(confusion)
    precision, recall, f1 = _compute_class_metrics(confusion)
    return ClassificationScores(
        accuracy=float(metrics["accuracy"]),
        balanced_accuracy=float(metrics["balanced_accuracy"]),
        precision=float(metrics["precision"]),
        recall=float(metrics["recall"]),
        f1=float(metrics["f1"]),
        intervals_95=_bootstrap_intervals(confusion_by_group) if len(group_names) > 1 else None,
        labels=list(labels),
        confusion=confusion.astype(int).tolist(),
        by_class={
            label: ClassScores(
                precision=float(precision[index]),
                recall=float(recall[index]),
                f1=float(f1[index]),
                images=int(confusion[index].sum()),
            )
            for index, label in enumerate(labels)
        },
        images=len(truth),
        groups=len(group_names),
    )


def compute_metrics(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Compute metrics of (..., true, predicted) counts. Precision, recall and F1 are weighted by class frequency."""
    correct_counts = np.diagonal(confusion, axis1=-2, axis2=-1)
    true_counts = confusion.sum(axis=-1)
    class_weights = true_counts / true_counts.sum(axis=-1, keepdims=True)
    precision, recall, f1 = _compute_class_metrics(confusion)
    return {
        "accuracy": correct_counts.sum(axis=-1) / true_counts.sum(axis=-1),
        "balanced_accuracy": recall.sum(axis=-1) / (true_counts > 0).sum(axis=-1),
        "precision": (class_weights * precision).sum(axis=-1),
        "recall": (class_weights * recall).sum(axis=-1),
        "f1": (class_weights * f1).sum(axis=-1),
    }


def _compute_class_metrics(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the precision, recall and F1 of each class. A metric whose denominator is 0 is 0."""
    correct_counts = np.diagonal(confusion, axis1=-2, axis2=-1)
    true_counts = confusion.sum(axis=-1)
    predicted_counts = confusion.sum(axis=-2)
    precision = correct_counts / np.maximum(predicted_counts, 1)
    recall = correct_counts / np.maximum(true_counts, 1)
    return precision, recall, 2 * correct_counts / np.maximum(true_counts + predicted_counts, 1)


def compute_percentile_intervals(resampled_metrics: Mapping[str, np.ndarray]) -> ConfidenceIntervals:
    """Return the central 95% range of each metric's bootstrap samples."""
    return {name: np.percentile(values, [2.5, 97.5]).tolist() for name, values in resampled_metrics.items()}


def _bootstrap_intervals(confusion_by_group: np.ndarray) -> ConfidenceIntervals:
    rng = np.random.default_rng(0)
    group_count = len(confusion_by_group)
    confusions = []
    for _ in range(BOOTSTRAP_RESAMPLES):
        multiplicities = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)
        confusions.append(np.tensordot(multiplicities, confusion_by_group, 1))
    return compute_percentile_intervals(compute_metrics(np.stack(confusions)))
