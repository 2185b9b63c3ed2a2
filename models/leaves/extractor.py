"""Selection of the filter and the feature set that a leaf classifier was trained with."""

from dataclasses import dataclass

import numpy as np

from models.leaves.backbone import LeafBackbone
from models.leaves.config import CNN_FEATURE_SET
from models.leaves.features import FEATURE_EXTRACTORS
from models.leaves.gabor import apply_gabor_filter, apply_version_1_filter
from models.leaves.regions import Leaf, find_leaf

FEATURES_VERSION = 2  # increment on any change to the features, which would otherwise silently break stored models
FILTERS_BY_VERSION = {1: apply_version_1_filter, 2: apply_gabor_filter}


@dataclass(frozen=True)
class LeafFeatureExtractor:
    version: int = FEATURES_VERSION
    backbone: LeafBackbone | None = None  # required for CNN_FEATURE_SET

    def find_leaf(self, image: np.ndarray) -> Leaf:
        return find_leaf(image, FILTERS_BY_VERSION[self.version])

    def extract_features(self, leaf: Leaf, feature_set: str) -> np.ndarray:
        if self.backbone and feature_set == CNN_FEATURE_SET:
            return self.backbone.extract_features(leaf.original_image)
        return FEATURE_EXTRACTORS[feature_set](leaf)
