"""The disk-backed tile store."""

import tempfile
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ground.geo.local_grid import LocalGrid
from ground.survey import tiles

OFFSETS = st.integers(-200, 200)
SIDES = st.integers(1, 200)
GRIDS = st.builds(LocalGrid, OFFSETS, OFFSETS, st.tuples(SIDES, SIDES), st.just(0.2))


@given(st.lists(GRIDS, min_size=1, max_size=4))
def test_store_with_eviction_matches_dense_array(grids):
    extent = tiles.make_grid_from_edges(200, -200, -400, 400, 0.2)
    expected = np.zeros(extent.shape, np.uint8)
    with tempfile.TemporaryFile() as spill_file, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tiles, "CACHE_BYTES", 2 * tiles.TILE_CELLS**2)
        store = tiles.TileStore(np.dtype(np.uint8), spill_file)
        for grid in grids:
            expected[tiles.compute_slices(grid, extent)] += 1
            for region in tiles.split_by_tile(grid):
                store.get_view(region)[:] += 1
        assert np.array_equal(store.read(extent), expected)
        assert store.read(reduce(tiles.merge_extents, grids)).sum() == expected.sum()
