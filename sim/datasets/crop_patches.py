"""Labelled patches of the simulator's row crop, and a model of the airborne camera that images them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from models.grading.grader import NITROGEN_LABELS
from sim.world.farm import generate_farm
from sim.world.textures import GSD_M

# A source image is wider than the footprint by this ratio, so that rotation and scaling never expose its corners.
SOURCE_TO_FOOTPRINT_RATIO = 1.6
CAMERA_GSD_M = 0.01


def extract_source_images(
    farm_seeds: Sequence[int], patches_per_level: int, footprint_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return BGR source images of shape (count, side, side, 3), and the nitrogen level at the centre of each.

    A centre may lie anywhere on a plot, including its edge.
    """
    side_px = round(SOURCE_TO_FOOTPRINT_RATIO * footprint_m / GSD_M)
    level_count = len(NITROGEN_LABELS)
    levels = np.tile(np.arange(level_count), patches_per_level)
    source_images = np.empty((len(farm_seeds), len(levels), side_px, side_px, 3), np.uint8)
    for farm_index, seed in enumerate(farm_seeds):
        farm = generate_farm(seed)
        rng = np.random.default_rng(seed)
        pixel_indices_by_level = [np.flatnonzero(farm.nitrogen == level) for level in range(level_count)]
        for patch_index, level in enumerate(levels):
            pixel_index = int(rng.choice(pixel_indices_by_level[level]))
            row, column = divmod(pixel_index, farm.nitrogen.shape[1])
            source_images[farm_index, patch_index] = cv2.getRectSubPix(farm.image, (side_px, side_px), (column, row))
    return source_images.reshape(-1, side_px, side_px, 3), np.tile(levels, len(farm_seeds))


@dataclass(frozen=True)
class PatchCameraModel:
    """Converts a source image to a grader's input, with the degradations of a low-cost camera on a moving vehicle."""

    size_px: int
    footprint_m: float

    def __call__(self, source_image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        image = self._warp_to_camera(source_image, rng)
        image = _apply_blur(image, rng)
        image = _apply_gain_and_noise(image, rng)
        image = _apply_jpeg_compression(image, rng)
        # A grader's callers may downsample by area averaging or by interpolation.
        interpolation = cv2.INTER_AREA if rng.random() < 0.5 else cv2.INTER_LINEAR
        return cv2.resize(image, (self.size_px, self.size_px), interpolation=interpolation)

    def _warp_to_camera(self, source_image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Apply a random heading, a random camera resolution, and a height error of up to 8%."""
        side_px = round(self.footprint_m / CAMERA_GSD_M * rng.uniform(0.55, 1.05))
        scale = side_px * GSD_M / self.footprint_m * rng.uniform(0.92, 1.08)
        heading_deg = rng.uniform(0, 360)
        centre_px = (len(source_image) - 1) / 2
        camera_from_source: np.ndarray = cv2.getRotationMatrix2D((centre_px, centre_px), heading_deg, scale)
        camera_from_source[:, 2] += (side_px - 1) / 2 - centre_px
        return cv2.warpAffine(source_image, camera_from_source, (side_px, side_px))


def _apply_blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply defocus, then up to 5 px of motion blur along one image axis."""
    motion_kernel_size = rng.permutation([1, int(rng.integers(1, 6))]).tolist()
    defocused = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.3))
    return cv2.blur(defocused, motion_kernel_size)


def _apply_gain_and_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gains_bgr = rng.uniform(0.7, 1.3) * rng.normal(1, 0.015, 3)
    noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, 6)
    return np.clip(cv2.transform(image, np.diag(gains_bgr)) + noise, 0, 255).astype(np.uint8)


def _apply_jpeg_compression(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """JPEG approximates video compression: both have block artefacts and chroma subsampling."""
    quality = int(rng.integers(30, 96))
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
