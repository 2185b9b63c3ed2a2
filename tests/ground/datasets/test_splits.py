"""Duplicate detection and fold assignment."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ground.datasets.splits import assign_folds, find_near_duplicates
from tests.support.training import make_random_image


def test_rotated_flipped_dimmed_and_recompressed_duplicates_are_found():
    originals = [make_random_image(seed) for seed in range(40)]
    jpeg = cv2.imencode(".jpg", originals[7], [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    recompressed = cv2.resize(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), (70, 70))
    duplicates = [np.rot90(originals[3]), originals[5][::-1] * 0.8, recompressed]
    recoloured = originals[9] * [0.8, 1, 1.2]
    assert find_near_duplicates([*originals, *duplicates, recoloured]).tolist() == [[3, 40], [5, 41], [7, 42]]


@given(st.integers(0, 2**31))
def test_folds_contain_whole_groups_and_are_stratified(seed):
    groups = np.repeat(np.arange(30), 2)
    classes = groups % 3
    folds = assign_folds(classes, groups, 5, seed)
    assert np.array_equal(folds[::2], folds[1::2])
    assert set(np.bincount(folds * 3 + classes)) == {4}
