"""Labelled images in memory, and a classifier's predictions and scores on them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from models.errors import ModelError
from models.evaluation.metrics import ClassificationScores, score_classification
from models.grading.grader import Grader


@dataclass(frozen=True)
class LabelledImages:
    """Each array has an entry per image. Images are square, uint8 and BGR."""

    labels: tuple[str, ...]
    patches: np.ndarray  # at the model's input size
    source_images: np.ndarray  # the same images at a larger size, for augmentation
    classes: np.ndarray  # indices into `labels`
    groups: np.ndarray
    measurements: np.ndarray  # the values that were thresholded into grades, such as SPAD; NaN if absent
    metadata: dict[str, Any]  # manifest entries: `trained_on`, and optionally `footprint_m`, `gsd_m` and `crop`

    def __len__(self) -> int:
        return len(self.classes)

    def select_subset(self, selection: np.ndarray) -> "LabelledImages":
        """Select images by a boolean mask or an array of indices."""
        return replace(
            self,
            patches=self.patches[selection],
            source_images=self.source_images[selection],
            classes=self.classes[selection],
            groups=self.groups[selection],
            measurements=self.measurements[selection],
        )

    def concatenate_folds(self, held_out_masks: Sequence[np.ndarray]) -> "LabelledImages":
        """Select the images of each boolean mask in turn: the order in which cross-validation predicts them."""
        return self.select_subset(np.concatenate([np.flatnonzero(mask) for mask in held_out_masks]))

    def map_classes(self, model_labels: tuple[str, ...]) -> np.ndarray:
        """Return each image's class as an index into `model_labels`, ignoring letter case."""
        folded_labels = [label.casefold() for label in model_labels]
        for label in self.labels:
            if label.casefold() not in folded_labels:
                raise ModelError(f"The model has no class {label}. Name the directories {', '.join(model_labels)}.")
        model_indices = np.array([folded_labels.index(label.casefold()) for label in self.labels])
        return np.asarray(model_indices[self.classes])


class PredictionScores(ClassificationScores):
    unknown: int  # the number of images for which the model reports UNKNOWN
    accuracy_with_unknown_as_wrong: float
    images_per_second: float


class ModelScores(PredictionScores):
    network_bytes: int


class GraderScores(ModelScores):
    pretrained: bool


@dataclass(frozen=True)
class Predictions:
    """Each array has an entry per image."""

    probabilities: np.ndarray  # (images, labels)
    is_known: np.ndarray  # False where the model reports UNKNOWN
    durations_s: np.ndarray

    @property
    def classes(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(axis=1))

    @classmethod
    def from_grader(cls, grader: Grader, patches: np.ndarray) -> "Predictions":
        """Predict and time one patch at a time, as in flight."""
        probabilities = []
        is_known = []
        durations_s = []
        for patch in patches:
            start_s = time.perf_counter()
            probabilities.append(grader.predict_probabilities(patch))
            is_known.append(grader.is_in_distribution(patch))
            durations_s.append(time.perf_counter() - start_s)
        return cls(np.array(probabilities), np.array(is_known), np.array(durations_s))

    @classmethod
    def from_folds(cls, folds: Sequence["Predictions"]) -> "Predictions":
        return cls(
            probabilities=np.concatenate([fold.probabilities for fold in folds]),
            is_known=np.concatenate([fold.is_known for fold in folds]),
            durations_s=np.concatenate([fold.durations_s for fold in folds]),
        )

    def compute_scores(self, samples: LabelledImages, model_labels: tuple[str, ...]) -> PredictionScores:
        """Score each image by its most probable label, even if unknown, so that other methods are comparable."""
        truth = samples.map_classes(model_labels)
        return {
            **score_classification(truth, self.classes, samples.groups, model_labels),
            "unknown": int((~self.is_known).sum()),
            "accuracy_with_unknown_as_wrong": float(np.mean((self.classes == truth) & self.is_known)),
            "images_per_second": float(1 / np.median(self.durations_s)),
        }
