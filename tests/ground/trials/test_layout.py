"""Plot names, and the placement of tiles in plots."""

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from ground.geo.feature import compute_area_ha
from ground.trials.layout import RotatedFrame, compute_chip_corners, normalize_plot_name


def test_equivalent_plot_names_have_same_key():
    assert normalize_plot_name("Plot 007") == normalize_plot_name("p7") == normalize_plot_name("7.0")


def test_distinct_plot_names_have_distinct_keys():
    names = ("1-11", "11-1", "111", "1.1", "1.10", "10", "1")
    assert len({normalize_plot_name(name) for name in names}) == len(names)


@settings(max_examples=25)
@given(st.floats(-180, 180), st.floats(2, 9), st.floats(2, 9), st.floats(-70, 70))
def test_tiles_have_requested_size_and_lie_inside_plot(rotation_deg, width_m, height_m, lat_deg):
    frame = RotatedFrame.from_area(shapely.Point(20, lat_deg).buffer(1e-4), rotation_deg)
    plot = shapely.transform(shapely.box(0, 0, width_m, height_m), frame.to_degrees)
    tiles = [
        shapely.Polygon([top_left, top_right, top_right + bottom_left - top_left, bottom_left])
        for top_left, top_right, bottom_left in compute_chip_corners(plot, 2)
    ]
    overlaps_m2 = [compute_area_ha(tile.intersection(plot)) * 1e4 for tile in tiles]
    assert overlaps_m2 == pytest.approx([4] * len(tiles), abs=0.02)
    assert shapely.union_all(tiles).area > 0.44 * plot.area
