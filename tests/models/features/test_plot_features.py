"""Colour and texture features of an image."""

import numpy as np
import pytest

from models.features.haralick import HARALICK_FEATURE_NAMES, compute_haralick_features
from models.features.plot_features import compute_colour_indices, compute_image_features
from sim.benchmarks.features import compare_features


def test_features_match_scikit_image():
    for baselines in compare_features(round_count=1).values():
        assert baselines["scikit-image"]["largest_relative_difference"] < 1e-5


def test_texture_features_match_example_in_haralick_paper():
    image = np.uint8([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]])
    at_0_deg, at_45_deg, _, at_135_deg = [
        dict(zip(HARALICK_FEATURE_NAMES, row, strict=True)) for row in compute_haralick_features(image)
    ]
    assert at_0_deg["asm"] == pytest.approx(84 / 576)
    assert at_0_deg["contrast"] == pytest.approx(14 / 24)
    assert at_0_deg["sum_average"] == pytest.approx(62 / 24)
    assert at_45_deg["contrast"] == pytest.approx(8 / 18)
    assert at_135_deg["contrast"] == pytest.approx(32 / 18)


def test_colour_indices_match_reference_values():
    indices = compute_colour_indices(r=64, g=120, b=27)
    expected = {
        "ngi": 120 / 211,
        "b_over_yellow": 27 / 157,
        "ndi": 37.957,
        "exgr": 185.8,
        "cive": -39.914,
        "veg": 2.4993,
        "neg": 245,
        "mexg": 86.467,
        "gmr": 56,
    }
    assert {name: indices[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_pixels_outside_mask_are_ignored():
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    mask = np.zeros((30, 40), bool)
    mask[5:20, 10:] = True
    assert compute_image_features(image, mask) == pytest.approx(compute_image_features(image[5:20, 10:]))


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 5, 3), (9, 9, 3)])
@pytest.mark.parametrize("level", [0, 255])
def test_uniform_image_has_74_finite_features(shape, level):
    features = compute_image_features(np.full(shape, level, np.uint8))
    assert np.isfinite(list(features.values())).sum() == 74
