"""The map of sprayed ground."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from edge.core.coverage import CoverageMap
from edge.core.events import DRY, UNCERTAIN, UNCOMMANDED, SwathSegment
from edge.core.reasons import Reason

CELL_CENTRES = np.add.outer(np.arange(-400, 400) + 0.5, 1j * (np.arange(-400, 400) + 0.5)) / 10


def make_random_strips(rng, states):
    starts = rng.uniform(-8, 8, (len(states), 2))
    ends = starts + rng.uniform(-9, 9, starts.shape)
    return [
        SwathSegment(0, state, 0, 1, complex(*start), complex(*end), rng.uniform(0.5, 4), 0, True)
        for state, start, end in zip(states, starts, ends, strict=True)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_dry_strips_leave_exactly_the_coverage_of_the_other_strips(seed):
    rng = np.random.default_rng(seed)
    earlier_strips = make_random_strips(rng, [Reason.CROP] * 8)
    wet_strips = make_random_strips(rng, [Reason.CROP] * 8 + [UNCERTAIN, UNCOMMANDED])
    dry_strips = make_random_strips(rng, [Reason.CROP] * 8)
    earlier_sortie, expected, coverage = CoverageMap(), CoverageMap(), CoverageMap()
    earlier_sortie.rasterize_segments(earlier_strips)
    expected.rasterize_segments(earlier_strips + wet_strips)

    for tile in earlier_sortie.export_tiles():
        coverage.add_tile(tile)
    coverage.rasterize_segments([(wet_strips + dry_strips)[index] for index in rng.permutation(18)])
    coverage.is_sprayed(np.array([900 + 900j]))  # packs the tiles
    assert coverage.is_sprayed(CELL_CENTRES).sum() > expected.is_sprayed(CELL_CENTRES).sum()
    coverage.rasterize_segments([replace(strip, state=DRY) for strip in dry_strips])

    np.testing.assert_array_equal(coverage.is_sprayed(CELL_CENTRES), expected.is_sprayed(CELL_CENTRES))


@pytest.mark.fault_row(26)
def test_coverage_of_10_ha_uses_under_1_mb_and_round_trips_through_tiles():
    coverage, restored = CoverageMap(), CoverageMap()
    tracemalloc.start()
    for lane in range(50):  # 10 ha, but for one lane
        east_m = lane * 4.0
        strips = [
            SwathSegment(
                0,
                "crop",
                0,
                1,
                complex(index, east_m + index / 9),
                complex(index + 5, east_m + (index + 5) / 9),
                4,
                0,
                True,
            )
            for index in range(0, 500, 5)
        ]
        coverage.rasterize_segments(strips * (lane != 20))
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < 1e6
    for tile in coverage.export_tiles():
        restored.add_tile(tile)
    dosed = [restored.is_sprayed(np.array([complex(450, 50 + 4 * lane)]))[0] for lane in range(-1, 51)]
    assert np.flatnonzero(~np.array(dosed)).tolist() == [0, 21, 51]
