"""Conversion between WGS 84 coordinates and local metres."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_north_east


@given(st.floats(-80, 80), st.floats(-180, 180), st.floats(-3e3, 3e3), st.floats(-3e3, 3e3))
def test_local_coordinates_round_trip_across_antimeridian(lat_deg, lon_deg, north_m, east_m):
    frame = LocalFrame(lat_deg, lon_deg)
    position = complex(north_m, east_m)
    assert frame.to_position(*frame.to_lat_lon_deg(position)) == pytest.approx(position, abs=1e-6)


def test_degree_length_matches_published_value_at_45_north():
    assert to_north_east(LocalFrame(45, 0).to_position(46, 1)) == pytest.approx((111_132, 78_847), abs=1)
