"""Rasterization of overlapping labelled areas."""

from typing import NamedTuple

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from ground.geo.grid import Grid
from ground.learning.rasterize import LabelledArea, LabelRasterizer
from models.fit.cell_samples import CLASS_LABELS, NON_SPRAY, SPRAY, UNSURE


class LabelledBox(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    label: int


OFFSETS = st.integers(0, 12)
SIDES = st.integers(1, 12)
BOXES = st.builds(LabelledBox, OFFSETS, OFFSETS, SIDES, SIDES, st.sampled_from([NON_SPRAY, SPRAY, UNSURE]))


def rasterize_boxes(boxes):
    areas = [LabelledArea(shapely.box(x, y, x + width, y + height), label) for x, y, width, height, label in boxes]
    return LabelRasterizer(areas, UNSURE).render_mask(Grid(24, 0, 1, 1, 24, 24))[::-1]


@given(st.lists(BOXES, max_size=5))
def test_mask_is_order_independent_and_each_class_stays_within_its_areas(boxes):
    mask = rasterize_boxes(boxes)
    assert np.array_equal(mask, rasterize_boxes(boxes[::-1]))
    for label in CLASS_LABELS:
        class_mask = rasterize_boxes([box for box in boxes if box.label == label])
        assert (class_mask[mask == label] == label).all()


def test_nested_area_is_subtracted_and_partial_overlap_is_unsure():
    boxes = [(0, 0, 10, 10, SPRAY), (2, 2, 3, 3, NON_SPRAY), (3, 3, 1, 1, SPRAY), (8, 0, 10, 10, NON_SPRAY)]
    assert rasterize_boxes(boxes)[3, :19].tolist() == [1, 1, 0, 1, 0, 1, 1, 1, 255, 255, *[0] * 8, 255]
