"""Contrast enhancement."""

import cv2
import numpy as np
import pytest

from models.grading.enhancement import enhance_contrast


def compute_chromaticity(image):
    return image / image.sum(axis=2, keepdims=True)


@pytest.mark.parametrize("seed", range(5))
def test_enhancement_brightens_dim_image_and_preserves_chromaticity(seed):
    dim_image = cv2.resize(np.random.default_rng(seed).integers(20, 70, (8, 8, 3), np.uint8), (64, 64))
    enhanced = enhance_contrast(dim_image)
    assert enhanced.mean() > 2 * dim_image.mean()
    assert enhanced.mean(axis=2).std() > 2 * dim_image.mean(axis=2).std()
    assert np.abs(compute_chromaticity(enhanced) - compute_chromaticity(dim_image)).max() < 0.01


@pytest.mark.parametrize("level", [0, 255])
def test_enhancement_preserves_black_or_white_image(level):
    assert np.abs(enhance_contrast(np.full((32, 32, 3), level, np.uint8)).astype(int) - level).max() < 10
