"""Extraction of a leaf dataset's features for training or scoring, with progress and warnings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.common.errors import InputError
from ground.datasets.classification import ClassificationDataset, open_dataset
from ground.datasets.leaves import extract_dataset_features
from ground.datasets.loading import open_scoring_dataset, prevent_split_leakage
from ground.training.feedback import UserFeedback
from models.leaves.backbone import LeafBackbone
from models.leaves.config import CNN_ARCHITECTURE, LeafClassifierConfig
from models.leaves.cross_validation import LeafFeatureDataset
from models.leaves.extractor import LeafFeatureExtractor
from models.leaves.model import LeafClassifier

MAX_CNN_IMAGES = 10_000  # its classifier solves a dense linear system with a row per image


def load_training_features(
    directory: Path, configs: Sequence[LeafClassifierConfig], feedback: UserFeedback
) -> tuple[LeafFeatureDataset, np.ndarray]:
    """Return the features, and the boolean mask of the images that groups.csv holds out."""
    dataset = open_dataset(directory, log=feedback.log)
    backbone = None
    for config in configs:
        if config.architecture == CNN_ARCHITECTURE:
            backbone = _build_backbone(config, dataset, feedback)
    feature_sets = list(dict.fromkeys(config.feature_set for config in configs))
    features = _extract_features(dataset, feature_sets, LeafFeatureExtractor(backbone=backbone), feedback)
    samples = prevent_split_leakage(dataset, features.samples, feedback.log)
    return replace(features, samples=samples), dataset.is_held_out


def load_scoring_features(directory: Path, classifier: LeafClassifier, feedback: UserFeedback) -> LeafFeatureDataset:
    dataset = open_scoring_dataset(directory, feedback.log)
    return _extract_features(dataset, [classifier.config.feature_set], classifier.extractor, feedback)


def _build_backbone(
    config: LeafClassifierConfig, dataset: ClassificationDataset, feedback: UserFeedback
) -> LeafBackbone:
    if len(dataset) > MAX_CNN_IMAGES:
        raise InputError(f"{dataset.directory} has {len(dataset)} images. The limit of leaf-cnn is {MAX_CNN_IMAGES}.")
    from models.train.leaf_backbone import build_leaf_backbone

    feedback.log("Preparing the network of leaf-cnn")
    return build_leaf_backbone(config.hyperparameters["size"], config.hyperparameters["pretrained"], config.seed)


def _extract_features(
    dataset: ClassificationDataset, feature_sets: Sequence[str], extractor: LeafFeatureExtractor, feedback: UserFeedback
) -> LeafFeatureDataset:
    with feedback.track_progress("Reading", "images") as report_progress:
        features = extract_dataset_features(dataset, feature_sets, extractor, report_progress)
    paths_without_leaf = dataset.files[~features.is_leaf_found]
    if len(paths_without_leaf):
        feedback.log(
            f"Warning: no leaf was found in {len(paths_without_leaf)} of {len(dataset)} images, such as "
            f"{paths_without_leaf[0]}. They are excluded from training, and scored as unknown."
        )
    return features
