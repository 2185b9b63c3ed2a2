"""Leaf segmentation and feature extraction."""

import cv2
import numpy as np
import pytest
from scipy import stats
from skimage.feature import graycomatrix, graycoprops

from models.leaves.features import TEXTURE_FEATURE_NAMES, compute_hsv_histogram, compute_texture_features
from models.leaves.gabor import GABOR_KERNELS, WAVELENGTH_PX, apply_gabor_filter
from models.leaves.regions import find_leaf
from tests.support.training import render_maize_leaves


@pytest.fixture(scope="module")
def rendered_leaves():
    return render_maize_leaves()


def compute_iou(mask, true_mask):
    is_predicted = cv2.resize(mask, true_mask.shape[::-1]) > 127
    return (is_predicted & true_mask).sum() / (is_predicted | true_mask).sum()


def test_segmentation_finds_leaf_and_symptoms(rendered_leaves):
    pairs = [(find_leaf(truth.image), truth) for label in "NPK" for truth in rendered_leaves[label]]
    assert np.mean([compute_iou(leaf.mask, truth.leaf_mask) for leaf, truth in pairs]) > 0.88
    assert np.mean([compute_iou(leaf.find_discoloured_region(), truth.symptom_mask) for leaf, truth in pairs]) > 0.5
    assert np.mean([compute_iou(leaf.find_least_green_cluster(), truth.symptom_mask) for leaf, truth in pairs]) > 0.35


def test_gabor_filter_attenuates_noise_and_preserves_mean():
    filtered = apply_gabor_filter(np.random.default_rng(0).normal(100, 10, (99, 99, 3)).round().astype(np.uint8))
    assert filtered.mean() == pytest.approx(100, abs=0.3)
    assert filtered.std() < 4


@pytest.mark.parametrize("orientation", range(4))
def test_gabor_filter_is_oriented_and_preserves_stripes_that_a_blur_removes(orientation):
    rows, columns = np.mgrid[:64, :64]
    angle_rad = orientation * np.pi / 4
    stripes = 30 * np.cos(2 * np.pi / WAVELENGTH_PX * (columns * np.cos(angle_rad) + rows * np.sin(angle_rad)))
    responses = [cv2.filter2D(100 + stripes, -1, kernel)[8:-8, 8:-8] for kernel in GABOR_KERNELS]
    assert abs(responses[orientation].mean()) < 0.5
    assert responses[orientation].std() > 10 * responses[orientation - 2].std()
    image = (100 + stripes).round().astype(np.uint8)[..., None].repeat(3, axis=2)
    assert apply_gabor_filter(image)[8:-8, 8:-8].std() == pytest.approx(stripes.std(), rel=0.05)
    assert cv2.GaussianBlur(image, (0, 0), 1)[8:-8, 8:-8].std() < 0.35 * stripes.std()


def test_histogram_counts_only_deficient_region():
    image = np.full((192, 256, 3), 230, np.uint8)
    image[60:130] = (50, 130, 60)
    image[80:110] = (60, 200, 200)
    histogram = compute_hsv_histogram(find_leaf(image))
    assert histogram.shape == (256,)
    assert histogram.sum() == pytest.approx(1)
    assert histogram.reshape(16, 16)[5:7].sum() > 0.9  # the hue bins at 56 and 64 degrees


def test_texture_features_match_scikit_image_and_scipy(rendered_leaves):
    leaf = find_leaf(rendered_leaves["K"][0].image)
    is_leaf = leaf.interior_mask > 0
    is_cluster = leaf.find_least_green_cluster() > 0
    grey = cv2.cvtColor(leaf.image, cv2.COLOR_BGR2GRAY)
    grey = np.clip(np.rint(grey * (128 / grey[is_leaf].mean())), 0, 255).astype(np.uint8)
    levels = np.where(is_leaf, grey * is_cluster // 32, 8).astype(np.uint8)  # level 8 marks the background
    cooccurrence = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 9, symmetric=True)[:8, :8]
    cooccurrence = cooccurrence / cooccurrence.sum(axis=(0, 1))
    level_differences = np.abs(np.arange(8) - np.arange(8)[:, None])
    values = grey[is_cluster] / 255
    expected = [
        *(graycoprops(cooccurrence, name).mean() for name in ("contrast", "correlation", "ASM", "homogeneity")),
        (cooccurrence.mean(axis=(2, 3)) / (1 + level_differences)).sum(),
        values.mean(),
        values.std(),
        values.var(),
        np.sqrt(np.mean(values**2)),
        values.var() / (1 + values.var()),
        stats.skew(values),
        stats.kurtosis(values, fisher=False),
        stats.entropy(np.bincount(grey[is_cluster]), base=2),
    ]
    assert len(TEXTURE_FEATURE_NAMES) == 13
    assert compute_texture_features(leaf) == pytest.approx(expected, rel=5e-3)
