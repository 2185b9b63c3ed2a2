"""The maps from a view's features to a unit vector, whose first half spans non-spray and whose second spans spray.

A view that is out of distribution maps to zeros. Internally, views run along the last axis, where numpy is fastest.
The field order of each class is part of the file format: see `models.spray.serialization`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.spray.cell_features import CONTEXT_FEATURES, FEATURE_COUNT, find_exposed_views
from models.spray.crop_novelty import CropDistribution, RecentCrop
from models.spray.perceptron import MIN_EXPONENT, Perceptron

MIN_CROP_PROBABILITY = 0.1  # below it a view is non-spray, whatever grows around it


@dataclass(frozen=True, eq=False)
class NetworkHead:
    """A view is the square roots of the probabilities of several kinds of non-spray and of spray ground."""

    feature_mean: np.ndarray  # (feature,)
    whitening_matrix: np.ndarray  # (feature, feature)
    max_squared_norm: float  # of whitened features. Beyond it the network would extrapolate.
    network: Perceptron
    crop_distribution: CropDistribution

    def __post_init__(self) -> None:
        _validate_shapes(self, self.network.has_shape(FEATURE_COUNT, self.axis_count))

    @property
    def axis_count(self) -> int:
        return len(self.network.output_weights)

    def compute_embeddings(
        self, features: np.ndarray, selection_mask: np.ndarray | None, recent_crop: RecentCrop | None
    ) -> np.ndarray:
        """Map `features` (view, feature) to (view, axis)."""
        points = self.whitening_matrix.T @ (features - self.feature_mean).T
        is_in_distribution = np.einsum("ij,ij->j", points, points) <= self.max_squared_norm
        is_in_distribution &= find_exposed_views(features)
        probabilities = self.network.predict_probabilities(features.T)
        crop_probabilities = probabilities[self.axis_count // 2 :].sum(axis=0) * is_in_distribution
        could_be_crop = crop_probabilities > MIN_CROP_PROBABILITY
        if selection_mask is not None and could_be_crop.any():
            is_in_distribution &= ~could_be_crop | self.crop_distribution.find_familiar_cells(
                features[:, CONTEXT_FEATURES], crop_probabilities, selection_mask, recent_crop
            )
        unit_vectors: np.ndarray = np.sqrt(probabilities) * is_in_distribution
        return unit_vectors.T


@dataclass(frozen=True, eq=False)
class KernelHead:
    """The head in model files of version 1: a Gaussian kernel onto landmarks, and from them onto the axes."""

    feature_mean: np.ndarray  # (feature,)
    whitening_matrix: np.ndarray  # (feature, feature)
    landmarks: np.ndarray  # (landmark, feature); the first half are non-spray
    axes: np.ndarray  # (landmark, axis)
    max_squared_distances: np.ndarray  # (class,); from the nearest landmark, for a view to be in distribution

    def __post_init__(self) -> None:
        _validate_shapes(
            self,
            self.axes.ndim == 2,
            self.landmarks.shape == (len(self.axes), FEATURE_COUNT),
            len(self.landmarks) % 2 == 0,
            self.max_squared_distances.shape == (2,),
        )

    @property
    def axis_count(self) -> int:
        return int(self.axes.shape[1])

    @cached_property
    def _half_squared_norms(self) -> np.ndarray:
        half_squared_norms: np.ndarray = np.square(self.landmarks).sum(axis=1, keepdims=True) / 2
        return half_squared_norms

    def compute_embeddings(
        self, features: np.ndarray, selection_mask: np.ndarray | None, recent_crop: RecentCrop | None
    ) -> np.ndarray:
        """Map `features` (view, feature) to (view, axis).

        A view that is in distribution for non-spray only, but is nearer the spray axes, also maps to zeros.
        The kernel is scaled to 1 at the nearest landmark of each view, which does not change the unit vector.
        """
        view_count = len(features)
        points = self.whitening_matrix.T @ (features - self.feature_mean).T
        exponents = self.landmarks @ points
        exponents -= self._half_squared_norms
        max_exponents = exponents.reshape(2, len(self.landmarks) // 2, view_count).max(axis=1)
        min_squared_distances = np.einsum("ij,ij->j", points, points) - 2 * max_exponents
        is_near_non_spray, is_near_spray = min_squared_distances <= self.max_squared_distances[:, None]
        exponents -= np.maximum(*max_exponents)
        np.maximum(exponents, MIN_EXPONENT, out=exponents)
        embeddings = self.axes.T @ np.exp(exponents, out=exponents)
        non_spray_energy, spray_energy = np.square(embeddings).reshape(2, len(embeddings) // 2, view_count).sum(axis=1)
        is_in_distribution = is_near_spray | (is_near_non_spray & (spray_energy <= non_spray_energy))
        scales = is_in_distribution / np.sqrt(non_spray_energy + spray_energy + 1e-30)
        unit_vectors: np.ndarray = embeddings * scales
        return unit_vectors.T


def _validate_shapes(head: NetworkHead | KernelHead, *conditions: bool) -> None:
    has_valid_whitening = head.feature_mean.shape * 2 == head.whitening_matrix.shape == (FEATURE_COUNT, FEATURE_COUNT)
    if not (has_valid_whitening and all(conditions) and head.axis_count % 2 == 0):
        raise ValueError("its array shapes are inconsistent")
