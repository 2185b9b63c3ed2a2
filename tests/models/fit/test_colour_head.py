"""The grader's classifier of colour statistics."""

import numpy as np
import pytest

from models.evaluation.image_dataset import LabelledImages
from models.fit.colour_head import fit_colour_head


def make_leaf_strips(seed, class_count):
    """Return strips of random width on white, whose shade of green is their class."""
    rng = np.random.default_rng(seed)
    classes = np.arange(60) % class_count
    patches = np.full((60, 32, 32, 3), 255, np.uint8)
    for patch, class_index in zip(patches, classes, strict=True):
        patch[:, : rng.integers(3, 25)] = (
            np.array([30, 150, 130]) - class_index * np.array([0, 30, 45]) + rng.normal(0, 3, 3)
        )
    return LabelledImages(tuple("abc"[:class_count]), patches, patches, classes, np.arange(60), np.full(60, np.nan), {})


@pytest.mark.parametrize("class_count", [2, 3])
def test_head_classifies_shade_whatever_the_leaf_area(class_count):
    head = fit_colour_head(make_leaf_strips(0, class_count))
    held_out = make_leaf_strips(1, class_count)
    assert np.mean([head.compute_logits(patch).argmax() for patch in held_out.patches] == held_out.classes) > 0.9


@pytest.mark.parametrize("level", [0, 128, 255])
def test_logits_are_finite_without_foliage(level):
    head = fit_colour_head(make_leaf_strips(0, 3))
    assert np.isfinite(head.compute_logits(np.full((32, 32, 3), level, np.uint8))).all()
