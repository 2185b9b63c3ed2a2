"""The cells that a swath segment covers."""

import cmath
import math

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from edge.core.events import SwathSegment
from edge.core.rasterize import find_covered_cells
from tests.support.core_jobs import build_footprint

POSITIONS = st.tuples(st.floats(-30, 30), st.floats(-30, 30))


@given(POSITIONS, st.sampled_from([0, math.pi / 2, math.pi, 0.3, -2.0]), st.floats(0.2, 9), st.floats(0.1, 3))
def test_segment_covers_the_cells_whose_centres_it_contains(start, bearing, length_m, width_m):
    end = complex(*start) + cmath.rect(length_m, bearing)
    strip = SwathSegment(0, "crop", 0, 1, complex(*start), end, width_m, 0, True)
    rasterized_cells = set(zip(*(index.tolist() for index in find_covered_cells([strip], 0.25)[1:]), strict=True))
    rows, columns = np.mgrid[-180:180, -180:180]

    def find_contained_cells(margin_m):
        inside = shapely.contains_xy(build_footprint(strip).buffer(margin_m), (columns + 0.5) / 4, (rows + 0.5) / 4)
        return set(zip(rows[inside].tolist(), columns[inside].tolist(), strict=True))

    assert find_contained_cells(-1e-4) <= rasterized_cells <= find_contained_cells(1e-4)
