"""Sampling the crop grid along a swath."""

import cmath

import cv2
import numpy as np
import pytest

from edge.core.crop_lookup import SAMPLE_SPACING_M, compute_sample_positions, find_uniform_class, sample_crop_fractions
from edge.core.events import CropGrid

CORNER_M = 500 - 300j
SAMPLE_COUNT = 16


def make_grid(scores):
    return CropGrid(0, CORNER_M, 0.2, np.float32(scores), np.ones(scores.shape, bool), np.full(scores.shape, 4, "u1"))


def make_track(rng, margin_m):
    direction = cmath.rect(1, rng.uniform(0, 7))
    return CORNER_M + complex(*rng.uniform(margin_m, 8 - margin_m, 2)), direction, direction * rng.uniform(0.3, 1.5)


def test_fractions_are_the_means_across_the_swath():
    rng = np.random.default_rng(0)
    rows, columns = np.indices((40, 40))
    tracks = [make_track(rng, margin_m=2) for _ in range(5)]
    cells = (compute_sample_positions(tracks, SAMPLE_COUNT, 10) - CORNER_M) / 0.2
    fractions = sample_crop_fractions(make_grid(0.02 * rows + 0.005 * columns), tracks, SAMPLE_COUNT, 10)
    assert np.array(fractions) == pytest.approx((0.02 * cells.real + 0.005 * cells.imag).mean(axis=2), abs=1e-3)


def test_uniform_class_agrees_with_every_sample():
    rng = np.random.default_rng(1)
    grid = make_grid(cv2.resize(rng.normal(0.5, 2, (4, 4)), (40, 40)).clip(0, 1))
    classes = set()
    for _ in range(300):
        tracks = [make_track(rng, margin_m=-0.5)]
        is_crop = find_uniform_class(grid, tracks, (SAMPLE_COUNT - 1) * SAMPLE_SPACING_M)
        classes.add(is_crop)
        if is_crop is not None:
            assert {each > 0.5 for each in sample_crop_fractions(grid, tracks, SAMPLE_COUNT, 10)[0]} == {is_crop}
    assert classes == {True, False, None}
