"""Random sampling and augmentation of the square patches on which a segmentation network is trained."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from models.evaluation.mask_dataset import SegmentationSample
from models.fit.augmentation import add_gaussian_noise
from models.fit.pixel_classifiers import compute_colour_histograms
from models.segmentation.colour_table import compute_colour_indices

# The target is often 1% of the pixels. Nearly all errors are on its boundary or on background of the same colour
# (hard negatives), so most patches are centred there. The rest are uniformly distributed.
BOUNDARY_PROBABILITY = 0.6
HARD_NEGATIVE_PROBABILITY = 0.25
BOUNDARY_SUBSAMPLING = 8
HARD_NEGATIVE_STRIDE_PX = 3
HARD_NEGATIVE_CLEARANCE_PX = 8
# These patches are only flipped and rotated by right angles, so they are as sharp as the images at inference.
AXIS_ALIGNED_PROBABILITY = 0.5
MAX_ZOOM = 1.3
CHANNEL_GAIN_JITTER = 0.02


class PatchBatch(NamedTuple):
    images: np.ndarray  # (count, size, size, 3) uint8 BGR
    coverage: np.ndarray  # (count, size, size) float32: the fraction of each pixel that is the target


class PatchSampler:
    def __init__(self, samples: Sequence[SegmentationSample], is_aerial: bool) -> None:
        """Aerial images are augmented more: a spray flight has other lighting and a worse camera than a survey."""
        self._samples = samples
        self._brightness_jitter = 0.3 if is_aerial else 0.15
        self._degradation_probability = 0.5 if is_aerial else 0.0
        self._boundary_points = _find_boundary_points(samples)
        self._hard_negative_points = _find_hard_negative_points(samples)
        self._cumulative_pixel_counts = np.cumsum([sample.mask.size for sample in samples])

    def sample_batch(self, count: int, size_px: int, rng: np.random.Generator) -> PatchBatch:
        patches = []
        for _ in range(count):
            sample, centre_px = self._sample_centre(size_px, rng)
            patches.append(_extract_patch(sample, centre_px, size_px, rng))
        images = np.stack([self._augment_colour(patch.image, rng) for patch in patches])
        coverage = np.stack([patch.mask for patch in patches]) / np.float32(255)
        return PatchBatch(images, coverage)

    def _sample_centre(self, size_px: int, rng: np.random.Generator) -> tuple[SegmentationSample, np.ndarray]:
        """Return a sample and a (column, row) position at which the patch lies inside it, as far as it can."""
        selector = rng.random()
        points = self._boundary_points if selector < BOUNDARY_PROBABILITY else self._hard_negative_points
        if len(points) and selector < BOUNDARY_PROBABILITY + HARD_NEGATIVE_PROBABILITY:
            point = points[rng.integers(len(points))]
            sample = self._samples[point[0]]
            centre_px = point[1:] + rng.uniform(-0.4, 0.4, 2) * size_px
        else:
            pixel_index = rng.integers(self._cumulative_pixel_counts[-1])
            sample = self._samples[np.searchsorted(self._cumulative_pixel_counts, pixel_index, side="right")]
            centre_px = rng.random(2) * sample.mask.shape[::-1]
        image_size_px = np.array(sample.mask.shape[::-1])
        half_patch_px = np.minimum(size_px, image_size_px) / 2
        return sample, np.rint(centre_px.clip(half_patch_px, image_size_px - half_patch_px))

    def _augment_colour(self, patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < self._degradation_probability:
            patch = cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.3, 1.2))
        brightness = 1 + rng.uniform(-1, 1) * self._brightness_jitter
        gains = brightness * (1 + rng.uniform(-CHANNEL_GAIN_JITTER, CHANNEL_GAIN_JITTER, 3))
        patch = cv2.transform(patch, np.diag(gains))
        if rng.random() < self._degradation_probability:
            patch = add_gaussian_noise(patch, rng)
        return patch


def _extract_patch(
    sample: SegmentationSample, centre_px: np.ndarray, size_px: int, rng: np.random.Generator
) -> SegmentationSample:
    """Cut out a randomly rotated, zoomed and flipped patch. Its mask is interpolated, and so has grey edges."""
    angle_rad = int(rng.integers(4)) * np.pi / 2
    zoom = 1.0
    if rng.random() > AXIS_ALIGNED_PROBABILITY:
        angle_rad = rng.uniform(0, 2 * np.pi)
        zoom = MAX_ZOOM ** rng.uniform(-1, 1)
    rotation = np.array([[np.cos(angle_rad), -np.sin(angle_rad)], [np.sin(angle_rad), np.cos(angle_rad)]])
    flip_sign = int(rng.choice([-1, 1]))
    linear_part = rotation * (flip_sign, 1) / zoom
    translation_px = centre_px - 0.5 - linear_part.sum(axis=1) * (size_px - 1) / 2
    image_from_patch = np.column_stack([linear_part, translation_px])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    image, mask = (
        cv2.warpAffine(layer, image_from_patch, (size_px, size_px), flags=flags, borderMode=cv2.BORDER_REFLECT)
        for layer in (sample.image, sample.mask)
    )
    return SegmentationSample(image, mask)


def _find_boundary_points(samples: Sequence[SegmentationSample]) -> np.ndarray:
    """Return (sample index, column, row) rows for a subsample of the pixels on the target's boundary."""
    points = []
    for index, sample in enumerate(samples):
        interior = cv2.erode(sample.mask, np.ones((3, 3), np.uint8))
        rows, columns = np.nonzero(cv2.subtract(sample.mask, interior))
        points.append(_stack_points(index, columns, rows)[::BOUNDARY_SUBSAMPLING])
    return np.vstack(points)


def _find_hard_negative_points(samples: Sequence[SegmentationSample]) -> np.ndarray:
    """Return (sample index, column, row) rows of background pixels, each drawn with probability P(target | colour)."""
    stride = HARD_NEGATIVE_STRIDE_PX
    rng = np.random.default_rng(0)
    histograms = compute_colour_histograms(samples, stride)
    target_probabilities = histograms[1] / (histograms.sum(axis=0) + 1)
    clearance_kernel = np.ones((2 * HARD_NEGATIVE_CLEARANCE_PX + 1,) * 2, np.uint8)
    points = []
    for index, sample in enumerate(samples):
        is_clear = cv2.dilate(sample.mask, clearance_kernel)[::stride, ::stride] == 0
        probabilities = target_probabilities[compute_colour_indices(sample.image[::stride, ::stride])]
        rows, columns = np.nonzero(is_clear & (rng.random(is_clear.shape) < probabilities))
        points.append(_stack_points(index, columns * stride, rows * stride))
    return np.vstack(points)


def _stack_points(sample_index: int, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(rows), sample_index), columns, rows]).astype(np.int32)
