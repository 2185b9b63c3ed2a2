"""The containers and sums that keep a long flight's memory bounded."""

import cmath
import random

import pytest

from edge.core.events import DRY, SwathSegment
from edge.core.reasons import Reason
from ground.jobs import areas
from ground.jobs.strip_table import build_strip_table
from ground.reports.spooled_list import SpooledList


@pytest.mark.parametrize("item_count", [0, 3, 4, 11])
def test_spooled_list_retains_order_across_batches(item_count):
    items = SpooledList(range(item_count), batch_size=4)
    assert len(items) == item_count
    assert list(zip(items, items, strict=True)) == [(index, index) for index in range(item_count)]
    next(iter(items), None)
    items.extend(range(item_count, 20))
    assert list(items) == list(range(20))


def test_band_size_does_not_change_covered_areas(monkeypatch):
    rng = random.Random(0)
    strips = []
    for index in range(100):
        start_m = complex(rng.uniform(0, 10), rng.uniform(0, 10))
        end_m = start_m + cmath.rect(rng.uniform(0, 2), rng.uniform(0, 6))
        for state in (Reason.CROP,) if index % 10 else (Reason.CROP, DRY):
            strips.append(SwathSegment(0, state, 0, 1, start_m, end_m, 0.5, 0, True))
    table = build_strip_table(strips)
    mask = table["width_m"] > 0
    expected = areas.StripAreas(table).measure_covered(mask)
    assert expected.at_least_twice_m2 > 1
    monkeypatch.setattr(areas, "CROSSINGS_PER_BAND", 150)
    assert areas.StripAreas(table).measure_covered(mask) == pytest.approx(expected, abs=1e-4)
