"""Out-of-distribution (OOD) detection by nearest neighbour on colour and texture statistics.

A network can be as confident on a roof as on a crop, so its confidence does not detect OOD input. This detector is
independent of the network, and so gives the same result for every architecture and backend.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from models.bundle import ModelBundle, pack_arrays

DESCRIPTOR_INPUT_PX = 64
DETAIL_SCALES = 3
MAX_REFERENCE_POINTS = 1000
INLIER_QUANTILE = 0.99
THRESHOLD_MARGIN = 1.15
MIN_STANDARD_DEVIATION = 0.03  # regularises the whitening when the training images are nearly identical

LOG_LOOKUP_TABLE = np.log(np.arange(256, dtype=np.float32) + 8)
# Maps log BGR to brightness and two colour differences that are invariant to exposure.
OPPONENT_FROM_LOG_BGR = np.array([[1 / 3, 1 / 3, 1 / 3], [0, 1, -1], [-1, 0.5, 0.5]], np.float32)

# Stored names of the arrays: never change one.
WHITENING_ARRAY = "novelty_whitening"
REFERENCE_POINTS_ARRAY = "novelty_examples"


@dataclass(frozen=True)
class OodDetector:
    whitening: np.ndarray  # (features, features), scaled so that the threshold is a distance of 1
    reference_points: np.ndarray  # (points, features): whitened descriptors of training images

    @classmethod
    def from_bundle(cls, bundle: ModelBundle) -> "OodDetector | None":
        if not bundle.has_array(REFERENCE_POINTS_ARRAY):
            return None
        return cls(bundle.read_array(WHITENING_ARRAY), bundle.read_array(REFERENCE_POINTS_ARRAY))

    def to_members(self) -> dict[str, bytes]:
        return pack_arrays(**{WHITENING_ARRAY: self.whitening, REFERENCE_POINTS_ARRAY: self.reference_points})

    def is_inlier(self, descriptor: np.ndarray) -> bool:
        """Return whether the nearest reference point is within the threshold. A NaN descriptor is an outlier."""
        offsets = self.reference_points - descriptor @ self.whitening
        nearest_distance = float(np.sqrt(np.einsum("ij,ij->i", offsets, offsets).min()))
        return nearest_distance <= 1


def fit_ood_detector(descriptors: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> OodDetector:
    """Set the threshold from distances between different groups, which is how far a new plant or field will be."""
    from scipy.spatial.distance import cdist

    variances, principal_axes = np.linalg.eigh(np.cov(descriptors.T))
    whitening = principal_axes / np.sqrt(variances + MIN_STANDARD_DEVIATION**2)
    points = descriptors @ whitening
    reference_indices = rng.permutation(len(groups))[:MAX_REFERENCE_POINTS]
    distances = cdist(points, points[reference_indices])
    is_excluded = groups[:, None] == groups[reference_indices]
    if is_excluded.all(axis=1).any():  # there is no other group, so exclude only each point itself
        is_excluded = np.arange(len(groups))[:, None] == reference_indices
    nearest_distances = np.where(is_excluded, np.inf, distances).min(axis=1)
    threshold = THRESHOLD_MARGIN * max(1.0, np.quantile(nearest_distances, INLIER_QUANTILE))
    return OodDetector(
        whitening=(whitening / threshold).astype(np.float32),
        reference_points=(points[reference_indices] / threshold).astype(np.float32),
    )


def to_log_opponent(image: np.ndarray) -> np.ndarray:
    """Convert uint8 BGR to float32 log brightness and two log colour differences."""
    return cv2.transform(cv2.LUT(image, LOG_LOOKUP_TABLE), OPPONENT_FROM_LOG_BGR)


def extract_descriptor(image: np.ndarray) -> np.ndarray:
    """Return a square image's mean opponent colour, its log variance per scale, and its saturated fraction."""
    if len(image) != DESCRIPTOR_INPUT_PX:
        image = cv2.resize(image, (DESCRIPTOR_INPUT_PX, DESCRIPTOR_INPUT_PX), interpolation=cv2.INTER_AREA)
    pyramid_level = to_log_opponent(image)
    means, deviation = cv2.meanStdDev(pyramid_level)
    deviations = [deviation]
    for _ in range(DETAIL_SCALES):
        pyramid_level = cv2.resize(pyramid_level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        deviations.append(cv2.meanStdDev(pyramid_level)[1])
    variances = np.square(deviations)[..., 0]
    band_variances = np.vstack([variances[:-1] - variances[1:], variances[-1:]])
    log_variances = np.log(band_variances.ravel().clip(0) + 1e-4) / 8
    saturated_mask = cv2.inRange(image, (250, 250, 250), (255, 255, 255))
    saturated_fraction = cv2.countNonZero(saturated_mask) / DESCRIPTOR_INPUT_PX**2
    return np.asarray(np.concatenate([means[:, 0], log_variances, [saturated_fraction]]), np.float32)
