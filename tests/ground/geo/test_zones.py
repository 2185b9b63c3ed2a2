"""Conversion of a grid of classes to zone polygons."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from ground.geo.grid import Grid
from ground.geo.prescription import read_prescription
from ground.geo.prescription_files import GEOJSON_FILE, ZoneRates, write_prescription_files
from ground.geo.zones import NO_DATA_CLASS
from tests.support.map_files import compute_cell_centres

GRID = Grid(-35.36, 149.16, 2.3e-6, 2.7e-6, 7, 9)


@given(arrays(np.uint8, GRID.shape, elements=st.sampled_from([0, 1, 2, NO_DATA_CLASS]), fill=st.nothing()))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_zones_round_trip_through_geojson(tmp_path_factory, classes):
    classes[0, 0] = 0
    has_data = classes != NO_DATA_CLASS
    path = tmp_path_factory.mktemp("zones") / GEOJSON_FILE
    write_prescription_files(
        path.parent, GRID, classes, ["low", "high", "other"], ZoneRates({"low": 30.1, "other": 20})
    )

    prescription = read_prescription(path)
    assert_array_equal(prescription.sample_rates(GRID), np.float32([30.1, 0, 20, np.nan])[classes.clip(0, 3)])
    assert_array_equal(shapely.contains_xy(prescription.outline, *compute_cell_centres(GRID)), has_data)
    zones = [shapely.geometry.shape(feature["geometry"]) for feature in json.loads(path.read_text())["features"]]
    assert all(zone.is_valid and zone.exterior.is_ccw for zone in zones)
    cell_area = GRID.lat_step_deg * GRID.lon_step_deg
    assert sum(zone.area for zone in zones) / cell_area == pytest.approx(has_data.sum(), rel=1e-3)
