"""Training and scoring of leaf classifiers on features that are extracted once per image."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from models.errors import ModelError
from models.evaluation.history import TrainingHistory
from models.evaluation.image_dataset import LabelledImages, ModelScores, Predictions
from models.grading.ood_detector import fit_ood_detector
from models.leaves.config import LeafClassifierConfig
from models.leaves.extractor import LeafFeatureExtractor
from models.leaves.features import extract_leaf_descriptor
from models.leaves.fitting import LabelledFeatures, fit_classifier
from models.leaves.model import LeafClassifier


@dataclass(frozen=True)
class LeafFeatures:
    """What is retained of one image."""

    is_leaf_found: bool
    ood_descriptor: np.ndarray
    features: dict[str, np.ndarray]  # by feature set
    durations_s: dict[str, float]  # by feature set, including the leaf's segmentation and its OOD descriptor

    @classmethod
    def from_image(
        cls, image: np.ndarray, feature_sets: Iterable[str], extractor: LeafFeatureExtractor
    ) -> "LeafFeatures":
        start_s = time.perf_counter()
        leaf = extractor.find_leaf(image)
        ood_descriptor = extract_leaf_descriptor(leaf)
        shared_duration_s = time.perf_counter() - start_s
        features = {}
        durations_s = {}
        for name in feature_sets:
            start_s = time.perf_counter()
            features[name] = extractor.extract_features(leaf, name)
            durations_s[name] = shared_duration_s + time.perf_counter() - start_s
        return cls(leaf.is_found, ood_descriptor, features, durations_s)


@dataclass(frozen=True)
class LeafFeatureDataset:
    samples: LabelledImages  # its images are thumbnails, which identify duplicates
    leaves: list[LeafFeatures]
    extractor: LeafFeatureExtractor

    @property
    def is_leaf_found(self) -> np.ndarray:
        return np.array([leaf.is_leaf_found for leaf in self.leaves], bool)

    def select_subset(self, mask: np.ndarray) -> "LeafFeatureDataset":
        leaves = [self.leaves[index] for index in np.flatnonzero(mask)]
        return LeafFeatureDataset(self.samples.select_subset(mask), leaves, self.extractor)

    def train_classifier(
        self, config: LeafClassifierConfig, held_out: "LeafFeatureDataset | None" = None
    ) -> tuple[LeafClassifier, TrainingHistory]:
        """Train on the images in which a leaf was found. `held_out` is only scored in the history."""
        training = self.select_subset(self.is_leaf_found)
        labels = self.samples.labels
        for index, label in enumerate(labels):
            if index not in training.samples.classes:
                raise ModelError(
                    f"No training image of {label} shows a leaf. "
                    "Add images of other plants, each with one leaf on a plain background."
                )
        validation = held_out._get_labelled_features(config.feature_set) if held_out else None
        parameters, history = fit_classifier(config, training._get_labelled_features(config.feature_set), validation)
        descriptors = np.array([leaf.ood_descriptor for leaf in training.leaves])
        ood_detector = fit_ood_detector(descriptors, training.samples.groups, np.random.default_rng(config.seed))
        return LeafClassifier(config, labels, parameters, ood_detector, self.extractor), history

    def predict_classes(self, classifier: LeafClassifier) -> Predictions:
        """Predict and time one image at a time, as the `predict` command does."""
        feature_set = classifier.config.feature_set
        probabilities = []
        is_known = []
        durations_s = []
        for leaf in self.leaves:
            start_s = time.perf_counter()
            confidences = classifier.predict_confidences(leaf.features[feature_set])
            reason = classifier.find_unknown_reason(leaf.is_leaf_found, leaf.ood_descriptor, confidences)
            durations_s.append(leaf.durations_s[feature_set] + time.perf_counter() - start_s)
            probabilities.append(confidences)
            is_known.append(reason is None)
        return Predictions(np.array(probabilities), np.array(is_known), np.array(durations_s))

    def score_classifier(self, classifier: LeafClassifier) -> ModelScores:
        scores = self.predict_classes(classifier).compute_scores(self.samples, classifier.labels)
        return {**scores, "network_bytes": classifier.size_bytes}

    def cross_validate(
        self, config: LeafClassifierConfig, held_out_masks: Sequence[np.ndarray]
    ) -> tuple[ModelScores, list[TrainingHistory]]:
        """Train once per mask without its images, and score the pooled predictions on the held-out images."""
        predictions = []
        histories = []
        for mask in held_out_masks:
            held_out = self.select_subset(mask)
            classifier, history = self.select_subset(~mask).train_classifier(config, held_out)
            predictions.append(held_out.predict_classes(classifier))
            histories.append(history)
        scored_samples = self.samples.concatenate_folds(held_out_masks)
        scores = Predictions.from_folds(predictions).compute_scores(scored_samples, self.samples.labels)
        return {**scores, "network_bytes": classifier.size_bytes}, histories

    def _get_labelled_features(self, feature_set: str) -> LabelledFeatures:
        features = np.array([leaf.features[feature_set] for leaf in self.leaves])
        return LabelledFeatures(features, np.eye(len(self.samples.labels))[self.samples.classes])
