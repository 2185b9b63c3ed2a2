"""Rasterization of polygons onto a grid."""

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ground.geo.grid import Grid
from tests.support.map_files import compute_cell_centres


@given(st.integers(0, 10**6))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_rasterization_matches_geos_containment(seed):
    rng = np.random.default_rng(seed)
    grid = Grid(1, 0, 0.05, 0.04, 20, 25)
    values = [2, 1, 3]
    areas = [shapely.LineString(rng.uniform(-0.3, 1.3, (5, 2))).buffer(0.1) for _ in values]
    expected_layers = [
        np.where(shapely.contains_xy(area, *compute_cell_centres(grid)), value, np.nan)
        for area, value in zip(areas, values, strict=True)
    ]
    assert_array_equal(grid.rasterize_areas(areas, values), np.fmin.reduce(expected_layers))
