"""Fitting of a `field` model with cross-validation for its threshold and scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from models.errors import ModelError
from models.evaluation.confusion import BinaryConfusionMatrix
from models.fit.cell_head import fit_network_head
from models.fit.cell_samples import CLASS_NAMES, NON_SPRAY, SPRAY, CellSamples, RegionSamples
from models.spray.cell_classifier import CellClassifier

MIN_CELLS_PER_CLASS = 400
STEP_COUNT = 2000
QUICK_STEP_COUNT = 500  # for a fold, or for a fit without cross-validation
SMALL_UNIT_COUNT = 3  # too few to memorise the ground, so its training accuracy shows whether the classes differ
CANDIDATE_THRESHOLDS = np.arange(55, 61) / 100
MAX_FALSE_POSITIVE_RATE = 0.03  # below the 4% limit in flight, which is over other ground than the scouted


def fit_cell_classifier(
    folds: Sequence[Sequence[RegionSamples]], stride: int, window: int, cross_validate: bool = True
) -> CellClassifier:
    """Fit on all `folds`. The threshold and the scores come from holding out each fold in turn.

    If a class cannot be held out, because it lies in one fold only, the scores include `training_balanced_accuracy`.
    """
    augmented_folds = [CellSamples.from_parts(region.augmented for region in fold) for fold in folds]
    plain_folds = [CellSamples.from_parts(region.plain for region in fold) for fold in folds]
    all_samples = CellSamples.from_parts(augmented_folds)
    if class_name := _find_undersampled_class(all_samples):
        raise ModelError(
            f"There is too little {class_name} ground to learn from. Label more of it, and check any --gsd. "
            "Unlabelled ground is of neither class. In a mask, 0 is non-spray, 1 is spray and 255 is unsure."
        )
    model = _fit_model(all_samples, stride, window, STEP_COUNT if cross_validate else QUICK_STEP_COUNT)
    if not cross_validate:
        return replace(model, threshold=float(CANDIDATE_THRESHOLDS[0]))
    threshold, scores = _cross_validate(augmented_folds, plain_folds, stride, window)
    if scores["balanced_accuracy"] is None:
        small_model = replace(model, head=fit_network_head(all_samples, QUICK_STEP_COUNT, SMALL_UNIT_COUNT))
        confusion = BinaryConfusionMatrix.from_predictions(
            all_samples.is_spray, _score_single_views(small_model, all_samples) > threshold
        )
        scores["training_balanced_accuracy"] = confusion.to_dict()["balanced_accuracy"]
    return replace(model, threshold=threshold, scores=scores)


def _cross_validate(
    augmented_folds: list[CellSamples], plain_folds: list[CellSamples], stride: int, window: int
) -> tuple[float, dict[str, Any]]:
    """Return the threshold, selected on held-out augmented cells, and the scores on held-out plain cells."""
    augmented_truth, augmented_scores, plain_truth, plain_scores = [], [], [], []
    for index, (augmented_samples, plain_samples) in enumerate(zip(augmented_folds, plain_folds, strict=True)):
        training_samples = CellSamples.from_parts(augmented_folds[:index] + augmented_folds[index + 1 :])
        if len(plain_samples.features) == 0 or _find_undersampled_class(training_samples):
            continue
        model = _fit_model(training_samples, stride, window, QUICK_STEP_COUNT)
        augmented_truth.append(augmented_samples.is_spray)
        augmented_scores.append(_score_single_views(model, augmented_samples))
        plain_truth.append(plain_samples.is_spray)
        plain_scores.append(_score_single_views(model, plain_samples))
    if not plain_truth:
        return float(CANDIDATE_THRESHOLDS[0]), dict(BinaryConfusionMatrix().to_dict())
    threshold = _select_threshold(np.concatenate(augmented_truth), np.concatenate(augmented_scores))
    spray_scores = np.concatenate(plain_scores)
    confusion = BinaryConfusionMatrix.from_predictions(np.concatenate(plain_truth), spray_scores > threshold)
    return threshold, {**confusion.to_dict(), "unknown": round(float(np.mean(spray_scores == 0)), 4)}


def _score_single_views(model: CellClassifier, samples: CellSamples) -> np.ndarray:
    return model.compute_spray_score(model.compute_embeddings(samples.features)[:, None])


def _select_threshold(is_spray: np.ndarray, spray_scores: np.ndarray) -> float:
    """Return the lowest candidate that meets `MAX_FALSE_POSITIVE_RATE`, or else the highest."""
    non_spray_scores = spray_scores[~is_spray]
    for threshold in CANDIDATE_THRESHOLDS:
        if np.count_nonzero(non_spray_scores > threshold) <= MAX_FALSE_POSITIVE_RATE * len(non_spray_scores):
            return float(threshold)
    return float(CANDIDATE_THRESHOLDS[-1])


def _find_undersampled_class(samples: CellSamples) -> str | None:
    for label in (SPRAY, NON_SPRAY):
        if np.count_nonzero(samples.is_spray == label) < MIN_CELLS_PER_CLASS:
            return CLASS_NAMES[label]
    return None


def _fit_model(samples: CellSamples, stride: int, window: int, step_count: int) -> CellClassifier:
    return CellClassifier(fit_network_head(samples, step_count), stride, window)
