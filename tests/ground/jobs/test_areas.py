"""Areas of strips, against exact geometry."""

import cmath
from itertools import combinations

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from calibration.geometry.position import to_xy
from edge.core import events
from edge.core.reasons import Reason
from ground.jobs.areas import StripAreas
from ground.jobs.strip_table import build_strip_table

LANES = st.tuples(st.complex_numbers(max_magnitude=5), st.floats(0, 7), st.floats(0.3, 4))


@settings(max_examples=25)
@given(st.lists(LANES, min_size=1, max_size=9))
def test_covered_and_overlapped_areas_match_polygon_unions(lanes):
    strips = []
    for start, heading_rad, width_m in lanes:
        end = start + cmath.rect(6, heading_rad)
        strips.append(events.SwathSegment(0, Reason.CROP, 0, 1, start, end, width_m, 0, True))
    rectangles = [
        shapely.LineString([to_xy(strip.start_m), to_xy(strip.end_m)]).buffer(strip.width_m / 2, cap_style="flat")
        for strip in strips
    ]
    overlaps = [shapely.intersection(*pair, grid_size=1e-6).buffer(0) for pair in combinations(rectangles, 2)]
    expected_m2 = [shapely.union_all(polygons, grid_size=1e-6).area for polygons in (rectangles, overlaps)]
    covered = StripAreas(build_strip_table(strips)).measure_covered(np.ones(len(strips), bool))
    assert list(covered) == approx(expected_m2, abs=0.1 * len(strips))
