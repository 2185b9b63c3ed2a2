"""Division of a grader's dataset into training, validation and test images."""

from typing import NamedTuple

import numpy as np

from edge.common.errors import InputError
from ground.datasets.classification import ClassificationDataset
from ground.datasets.splits import assign_folds, select_held_out_masks
from models.evaluation.image_dataset import LabelledImages

COTTON_SPLIT_PARTS = 10  # eight for training, one for validation and one for the test


class GraderSplits(NamedTuple):
    samples: LabelledImages  # without the test images
    is_held_out: np.ndarray  # the samples that the saved model must not be trained on
    validation_masks: list[np.ndarray]  # of the samples, for each validation run
    test_samples: LabelledImages | None  # used by no validation run


def split_grader_images(
    dataset: ClassificationDataset, samples: LabelledImages, fold_count: int | None, seed: int, use_cotton_split: bool
) -> GraderSplits:
    """Set test images aside if groups.csv has both validation and test images.

    If it has neither, `use_cotton_split` divides the groups 8:1:1, unless `fold_count` is given.
    """
    is_held_out = dataset.is_held_out
    is_test = np.isin(samples.groups, samples.groups[dataset.is_test])
    if use_cotton_split and fold_count is None and not is_held_out.any():
        if len(set(samples.groups)) < COTTON_SPLIT_PARTS:
            raise InputError(f"The paper's 8:1:1 split needs {COTTON_SPLIT_PARTS} groups. Add groups, or pass --folds.")
        parts = assign_folds(samples.classes, samples.groups, COTTON_SPLIT_PARTS, seed)
        is_held_out = parts <= 1
        is_test = parts == 1
    test_samples = None
    if is_test.any() and (is_held_out & ~is_test).any():
        test_samples = samples.select_subset(is_test)
        samples = samples.select_subset(~is_test)
        is_held_out = is_held_out[~is_test]
    masks = select_held_out_masks(samples.classes, samples.groups, is_held_out, fold_count, seed)
    return GraderSplits(samples, is_held_out, masks, test_samples)
