"""A saved classifier of the maize paper's features. It consists of arrays, and loads and predicts with numpy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.bundle import ModelBundle, pack_arrays
from models.features.classifiers import PREDICTORS, Parameters
from models.features.plot_features import VEGETATION_INDICES
from models.grading.ood_detector import OodDetector

KIND = "feature classifier"
PARAMETER_PREFIX = "classifier_"


@dataclass(frozen=True)
class FeatureModel:
    architecture: str  # A key of PREDICTORS.
    labels: tuple[str, ...]
    feature_names: tuple[str, ...]
    parameters: Parameters  # The classifier's arrays, and each feature's "mean" and "deviation".
    ood_detector: OodDetector
    info: dict[str, Any]  # From the model file's manifest.

    @classmethod
    def from_bundle(cls, bundle: ModelBundle) -> "FeatureModel":
        """Inconsistent arrays raise one of the errors that `open_bundle` reports as a damaged file."""
        info = bundle.info
        ood_detector = OodDetector.from_bundle(bundle)
        if ood_detector is None:
            raise ValueError("no out-of-distribution detector")
        if not 0 < info.get("footprint_m", 1) < np.inf or not 0 < info["size_px"] <= 1 << 13:
            raise ValueError("footprint_m or size_px is out of range")
        names = [name.removesuffix(".npy") for name in bundle.members if name.startswith(PARAMETER_PREFIX)]
        parameters = {name.removeprefix(PARAMETER_PREFIX): bundle.read_array(name) for name in names}
        model = cls(
            info["architecture"],
            tuple(map(str, info["labels"])),
            tuple(info["features"]),
            parameters,
            ood_detector,
            info,
        )
        if "children" in parameters:  # A test prediction visits only some nodes.
            node_arrays = [parameters[name] for name in ("features", "thresholds", "children", "probabilities")]
            if any(len(array) <= parameters["children"].max() for array in node_arrays):
                raise ValueError("a tree refers to a missing node")
            parameters["mean"].take(parameters["features"])
        mean_features = dict(zip(model.feature_names, parameters["mean"].tolist(), strict=True))
        if model.predict_probabilities(mean_features).shape != (len(model.labels),):
            raise ValueError("the labels and the classifier do not match")
        return model

    @property
    def index_names(self) -> list[str]:
        return [name for name in self.feature_names if name in VEGETATION_INDICES]

    def predict_probabilities(self, features: Mapping[str, float]) -> np.ndarray:
        values = np.array([features[name] for name in self.feature_names])
        point = (values - self.parameters["mean"]) / self.parameters["deviation"]
        return PREDICTORS[self.architecture](self.parameters, point)

    def is_in_distribution(self, image_descriptor: np.ndarray, features: Mapping[str, float]) -> bool:
        return self.ood_detector.is_inlier(build_ood_descriptor(image_descriptor, features, self.index_names))


def build_ood_descriptor(
    image_descriptor: np.ndarray, features: Mapping[str, float], index_names: Sequence[str]
) -> np.ndarray:
    return np.concatenate([image_descriptor, [features[name] for name in index_names]])


def pack_parameters(parameters: Parameters) -> dict[str, bytes]:
    return pack_arrays(**{PARAMETER_PREFIX + name: array for name, array in parameters.items()})
