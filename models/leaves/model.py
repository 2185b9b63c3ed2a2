"""The leaf classifier: its diagnosis of an image, and its model file."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from models.bundle import ModelBundle, open_bundle, pack_arrays
from models.errors import ModelError
from models.grading.grader import UNKNOWN
from models.grading.ood_detector import OodDetector
from models.leaves.backbone import LeafBackbone
from models.leaves.classifiers import classify_features, standardize_features
from models.leaves.config import CNN_FEATURE_SET, LeafClassifierConfig
from models.leaves.extractor import FEATURES_VERSION, LeafFeatureExtractor
from models.leaves.features import extract_leaf_descriptor
from models.leaves.regions import Leaf

KIND = "leaf classifier"
BACKBONE_MEMBER = "backbone.onnx"
PARAMETER_PREFIX = "classifier_"
HISTORY_MEMBER = "history.json"  # present until the model is exported
MIN_CONFIDENCE = 0.5
# OpenCV versions round differently, which moves a few pixels of a region. Training samples are about 1.4 apart.
SELF_TEST_FEATURE_TOLERANCE = 0.3
SELF_TEST_CONFIDENCE_TOLERANCE = 0.01


class UnknownReason(str, Enum):
    """Why a diagnosis is UNKNOWN. The values appear in the JSON and CSV outputs."""

    NO_LEAF = "no leaf found"
    OUT_OF_DISTRIBUTION = "unlike the training"
    LOW_CONFIDENCE = "between classes"


@dataclass(frozen=True)
class Diagnosis:
    label: str  # or UNKNOWN
    confidence: float  # 0 if unknown
    unknown_reason: UnknownReason | None
    leaf: Leaf


@dataclass(frozen=True)
class LeafClassifier:
    config: LeafClassifierConfig
    labels: tuple[str, ...]
    parameters: dict[str, np.ndarray]
    ood_detector: OodDetector
    extractor: LeafFeatureExtractor

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for array in self.parameters.values()) + sum(map(len, self._backbone_members.values()))

    @property
    def _backbone_members(self) -> dict[str, bytes]:
        backbone = self.extractor.backbone
        return {BACKBONE_MEMBER: backbone.content} if backbone and self.config.feature_set == CNN_FEATURE_SET else {}

    def extract_features(self, leaf: Leaf) -> np.ndarray:
        return self.extractor.extract_features(leaf, self.config.feature_set)

    def predict_confidences(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(classify_features(self.config, self.parameters, features[None])[0])

    def find_unknown_reason(
        self, is_leaf_found: bool, ood_descriptor: np.ndarray, confidences: np.ndarray
    ) -> UnknownReason | None:
        if not is_leaf_found:
            return UnknownReason.NO_LEAF
        if not self.ood_detector.is_inlier(ood_descriptor):
            return UnknownReason.OUT_OF_DISTRIBUTION
        return None if confidences.max() > MIN_CONFIDENCE else UnknownReason.LOW_CONFIDENCE

    def diagnose_image(self, image: np.ndarray) -> Diagnosis:
        """Diagnose a uint8 BGR image of any size."""
        leaf = self.extractor.find_leaf(image)
        confidences = self.predict_confidences(self.extract_features(leaf))
        reason = self.find_unknown_reason(leaf.is_found, extract_leaf_descriptor(leaf), confidences)
        if reason:
            return Diagnosis(UNKNOWN, 0.0, reason, leaf)
        return Diagnosis(self.labels[confidences.argmax()], float(confidences.max()), None, leaf)

    def to_bundle(self, test_image: np.ndarray) -> ModelBundle:
        """`test_image` is stored with its features and confidences, as the test vector that loading verifies."""
        features = self.extract_features(self.extractor.find_leaf(test_image))
        members = pack_arrays(
            **{PARAMETER_PREFIX + name: array for name, array in self.parameters.items()},
            test_picture=test_image,
            test_features=features,
            test_confidences=self.predict_confidences(features),
        )
        info = {"features_version": self.extractor.version, "labels": list(self.labels), **self.config.to_dict()}
        return ModelBundle(KIND, info, members | self.ood_detector.to_members() | self._backbone_members)


def load_leaf_classifier(path: Path) -> tuple[LeafClassifier, ModelBundle]:
    """Load a leaf classifier, and verify the test vector stored in its file."""
    with open_bundle(path, KIND) as bundle:
        info = bundle.info
        if info["features_version"] > FEATURES_VERSION:
            raise ModelError(f"Model {path} has feature version {info['features_version']}. Upgrade Sprayline.")
        ood_detector = OodDetector.from_bundle(bundle)
        if ood_detector is None or "source" not in info["trained_on"]:
            raise ValueError("the description of the training data is missing")
        names = [name.removesuffix(".npy") for name in bundle.members if name.startswith(PARAMETER_PREFIX)]
        config = LeafClassifierConfig.from_dict(info)
        backbone = None
        if config.feature_set == CNN_FEATURE_SET:
            config = LeafClassifierConfig.from_options(config.architecture, None, config.seed, **config.hyperparameters)
            backbone = LeafBackbone(bundle.members[BACKBONE_MEMBER], config.hyperparameters["size"])
        classifier = LeafClassifier(
            config=config,
            labels=tuple(map(str, info["labels"])),
            parameters={name.removeprefix(PARAMETER_PREFIX): bundle.read_array(name) for name in names},
            ood_detector=ood_detector,
            extractor=LeafFeatureExtractor(info["features_version"], backbone),
        )
        _run_self_test(classifier, bundle, path)
    return classifier, bundle


def _run_self_test(classifier: LeafClassifier, bundle: ModelBundle, path: Path) -> None:
    """Test extraction and classification separately, because a tiny change in the features can swap a k-NN vote."""
    image = bundle.read_array("test_picture")
    expected_features = bundle.read_array("test_features")
    expected_confidences = bundle.read_array("test_confidences")
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise ValueError("test_picture is not a uint8 BGR image")
    leaf = classifier.extractor.find_leaf(image)
    confidences = classifier.predict_confidences(expected_features)
    classifier.ood_detector.is_inlier(extract_leaf_descriptor(leaf))  # a malformed detector must fail here
    if not confidences.shape == expected_confidences.shape == (len(classifier.labels),):
        raise ValueError("the labels, classifier and test vector do not match")
    features = np.stack([classifier.extract_features(leaf), expected_features])
    actual_point, expected_point = standardize_features(classifier.config, classifier.parameters, features)
    features_match = np.linalg.norm(actual_point - expected_point) <= SELF_TEST_FEATURE_TOLERANCE
    confidences_match = np.abs(confidences - expected_confidences).max() <= SELF_TEST_CONFIDENCE_TOLERANCE
    if not (features_match and confidences_match):
        raise ModelError(f"Model {path} fails its stored test. Copy it again, or train it again on this computer.")
