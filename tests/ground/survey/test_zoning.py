"""Removal of small regions from the crop mask."""

import numpy as np

from ground.survey.zoning import remove_small_regions


def test_small_regions_are_removed_and_only_in_distribution_holes_are_filled():
    expected = np.zeros((12, 20), bool)
    expected[:, :12] = True
    expected[6:9, 3:6] = False  # A large hole.
    expected[2, 6] = False  # A small hole that is out of distribution.
    is_in_distribution = np.ones((12, 20), bool)
    is_in_distribution[2, 6] = False

    is_crop = expected.copy()
    is_crop[2, 2] = False  # A small hole.
    is_crop[5:7, 16:18] = True  # A small region.
    assert np.array_equal(remove_small_regions(is_crop, is_in_distribution), expected)
