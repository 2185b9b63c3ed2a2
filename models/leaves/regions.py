"""Segmentation of the leaf in an image, and of its deficient region. Images are uint8 BGR, and masks are 0 or 255."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from models.leaves.gabor import apply_gabor_filter

WORKING_AREA_PX = 256 * 192  # every image is scaled to this area, preserving its aspect ratio
MAX_SIDE_PX = 1024
MIN_LEAF_FRACTION = 0.015
MIN_BACKGROUND_FRACTION = 0.03
# OpenCV's hue unit is 2 degrees.
MIN_GREEN_HUE = 35
MAX_GREEN_HUE = 100
# (lower, upper) HSV bounds of living tissue: yellow to blue-green, and an orange-yellow more saturated than soil.
LIVING_HSV_RANGES = (((25, 50, 15), (92, 255, 255)), ((18, 165, 40), (25, 255, 255)))
MAX_SYMPTOM_DISTANCE_PX = 22  # from living tissue to dead or purple tissue
CHROMA_BIN_COUNT = 48
CLUSTER_COUNT = 3
MAX_CLUSTERED_PIXELS = 1500

_LOG_LOOKUP_TABLE = (46 * np.log(np.arange(256) + 16) - 127).astype(np.float32)
# Two colour differences that are invariant to shading, scaled to 0 to 255.
_CHROMA_FROM_LOG = np.array([[0, 2.4, -2.4, 128], [-1.6, 0.8, 0.8, 110]], np.float32)
_CHROMA_RANGES = [0, 256, 0, 256]
_SMALL_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
_LARGE_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass(frozen=True)
class Leaf:
    original_image: np.ndarray
    image: np.ndarray  # scaled to WORKING_AREA_PX
    filtered_image: np.ndarray
    hsv: np.ndarray  # of the filtered image
    mask: np.ndarray  # the whole image if no leaf was found
    interior_mask: np.ndarray  # without the edge pixels, whose colour is mixed with the background's
    is_found: bool

    def find_discoloured_region(self) -> np.ndarray:
        """Return the paper's hue mask: the tissue that is not green."""
        green_mask = cv2.inRange(self.hsv, (MIN_GREEN_HUE, 0, 0), (MAX_GREEN_HUE, 255, 255))
        return cv2.subtract(self.interior_mask, green_mask)

    def find_least_green_cluster(self) -> np.ndarray:
        """Run k-means on a* and b*, and return the mask of the least green cluster. The paper selects it by hand."""
        is_interior = self.interior_mask > 0
        lab = cv2.cvtColor(self.filtered_image[is_interior][None], cv2.COLOR_BGR2Lab)
        chroma = lab[0, :, 1:].astype(np.float32) - 128
        subsample = np.ascontiguousarray(chroma[:: len(chroma) // MAX_CLUSTERED_PIXELS + 1])
        # The initial clusters are the terciles of a*, so that the result is deterministic.
        ranks = subsample[:, 0].argsort(kind="stable").argsort()
        initial_labels = (ranks * CLUSTER_COUNT // len(subsample)).astype(np.int32)[:, None]
        criteria = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 20, 0.1)
        centres = cv2.kmeans(subsample, CLUSTER_COUNT, initial_labels, criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
        assignments = (np.square(centres).sum(axis=1) - 2 * chroma @ centres.T).argmin(axis=1)
        redness = centres[:, 0] / (np.hypot(*centres.T) + 1)
        is_populated = np.bincount(assignments, minlength=CLUSTER_COUNT) > 0
        cluster_index = np.where(is_populated, redness, -np.inf).argmax()
        cluster_mask = np.zeros_like(self.interior_mask)
        cluster_mask[is_interior] = np.where(assignments == cluster_index, 255, 0)
        return cluster_mask


def find_leaf(
    original_image: np.ndarray, apply_filter: Callable[[np.ndarray], np.ndarray] = apply_gabor_filter
) -> Leaf:
    """Segment the largest green or yellow region, with adjoining pixels whose colours the background lacks."""
    image = scale_image(original_image, (WORKING_AREA_PX / original_image[..., 0].size) ** 0.5)
    filtered_image = apply_filter(image)
    hsv = cv2.cvtColor(filtered_image, cv2.COLOR_BGR2HSV)
    green_mask, orange_mask = (cv2.inRange(hsv, lower, upper) for lower, upper in LIVING_HSV_RANGES)
    living_mask = cv2.morphologyEx(cv2.bitwise_or(green_mask, orange_mask), cv2.MORPH_OPEN, _SMALL_KERNEL)
    mask = _fill_largest_component(living_mask)
    if cv2.countNonZero(mask) > MIN_LEAF_FRACTION / 2 * WORKING_AREA_PX:
        mask = _add_symptomatic_tissue(mask, filtered_image)
    interior_mask = cv2.erode(mask, _SMALL_KERNEL)
    is_found = cv2.countNonZero(interior_mask) > MIN_LEAF_FRACTION * WORKING_AREA_PX
    if not is_found:
        mask = interior_mask = np.full_like(mask, 255)
    return Leaf(original_image, image, filtered_image, hsv, mask, interior_mask, is_found)


def scale_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resize by `scale`, limited so that the sides are from 8 to MAX_SIDE_PX pixels."""
    scale = min(scale, MAX_SIDE_PX / max(image.shape))
    size_px = [max(8, round(side_px * scale)) for side_px in image.shape[1::-1]]
    return cv2.resize(image, size_px, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def _add_symptomatic_tissue(living_mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Add the adjoining pixels whose chroma is three times as frequent near the living tissue as far from it."""
    distances_px = cv2.distanceTransform(~living_mask, cv2.DIST_L2, 3)
    far_mask = cv2.inRange(distances_px, (MAX_SYMPTOM_DISTANCE_PX,), (MAX_SIDE_PX,))
    mask = living_mask
    if cv2.countNonZero(far_mask) >= MIN_BACKGROUND_FRACTION * WORKING_AREA_PX:
        chroma = np.clip(cv2.transform(cv2.LUT(image, _LOG_LOOKUP_TABLE), _CHROMA_FROM_LOG), 0, 255).astype(np.uint8)
        near_histogram = _compute_chroma_histogram(chroma, cv2.bitwise_not(far_mask))
        far_histogram = _compute_chroma_histogram(chroma, far_mask)
        is_leaf_colour = (near_histogram > 3 * far_histogram).astype(np.float32)
        leaf_colour_mask = cv2.calcBackProject([chroma], [0, 1], is_leaf_colour, _CHROMA_RANGES, 255)
        mask = cv2.morphologyEx(leaf_colour_mask | living_mask, cv2.MORPH_OPEN, _SMALL_KERNEL)
    return _fill_largest_component(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _LARGE_KERNEL))


def _compute_chroma_histogram(chroma: np.ndarray, mask: np.ndarray) -> np.ndarray:
    counts = cv2.calcHist([chroma], [0, 1], mask, [CHROMA_BIN_COUNT] * 2, _CHROMA_RANGES)
    return np.asarray(cv2.GaussianBlur(counts, (3, 3), 0.6) / cv2.countNonZero(mask))


def _fill_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return a mask of only the largest connected component, with its holes filled."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    component_mask = np.zeros_like(mask)
    if contours:
        cv2.drawContours(component_mask, [max(contours, key=cv2.contourArea)], 0, (255,), cv2.FILLED)
    return component_mask
