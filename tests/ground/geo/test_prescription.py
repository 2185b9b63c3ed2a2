"""Reading of prescriptions from vector files, and selection of their column and unit."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from edge.common.errors import InputError
from ground.geo.feature import Feature
from ground.geo.prescription import read_prescription
from tests.support.map_files import RATE_GRID, RATE_GRID_OUTLINE, WEST_COLUMN_OUTLINE, write_features


@pytest.fixture
def map_path(tmp_path):
    return tmp_path / "prescription.geojson"


def test_overlapping_zones_use_lowest_rate(map_path):
    write_features(
        map_path,
        Feature(WEST_COLUMN_OUTLINE, {"Rate": 5, "id": 1}),
        Feature(RATE_GRID_OUTLINE, {"Rate": "7,5"}),
        Feature(RATE_GRID_OUTLINE),
    )
    prescription = read_prescription(map_path, unit="l/ha")
    assert prescription.sample_rates(RATE_GRID).tolist() == [[5, 7.5, 7.5]] * 2
    assert prescription.outline.equals(RATE_GRID_OUTLINE)
    assert "in l/ha" in prescription.description


@pytest.mark.parametrize(
    ("properties", "options", "expected_l_ha"),
    [
        ({"TgtRate": 10, "nitrate": 3}, {"unit": "l/ha"}, 10),
        ({"RATE_GPA": 10}, {}, 93.54),
        ({"Dose (ml/ha)": 500}, {}, 0.5),
        ({"RateLha": 10}, {"unit": "Litres per hectare"}, 10),
        ({"rate": 10, "Units": "gal/ac"}, {}, 93.54),
        ({"rate": 10}, {"unit": "fl oz/ac"}, 0.7308),
        ({"Tgt_Rate_g": 10}, {"unit": "gal/ac"}, 93.54),
        ({"rate": 1, "mix": 4}, {"column": "MIX", "unit": "l/ha"}, 4),
        ({"rate_l_ha": 6, "area_ha": 4}, {}, 6),
    ],
)
def test_rate_column_is_selected_and_converted_to_l_ha(map_path, properties, options, expected_l_ha):
    write_features(map_path, Feature(RATE_GRID_OUTLINE, properties))
    assert_allclose(read_prescription(map_path, **options).sample_rates(RATE_GRID), expected_l_ha, rtol=1e-4)


@pytest.mark.parametrize(
    ("properties", "options", "expected_message"),
    [
        ({"id": 1, "ndvi": 0.5}, {}, "among 'id', 'ndvi'"),
        ({"rate1": 1, "rate2": 2}, {}, "among 'rate1', 'rate2'"),
        ({"rate_l_ha": -1}, {}, "negative"),
        ({"rate_kg_ha": 1}, {"unit": "l/ha"}, "mass or count"),
        ({"RATEKGHA": 1}, {}, "mass or count"),
        ({"rate": 1, "unit": "lbs/ac"}, {}, "mass or count"),
        ({"rate": 1, "unit": "%"}, {}, "percentage"),
        ({"rate": 1, "unit": "imp qt/ac"}, {}, "unclear"),
        ({"Tgt_Rate_l": 1}, {}, "unclear"),
        ({"rate_l_ha": 1}, {"unit": "gal/ac"}, "states l/ha, not gal/ac"),
        ({"rate": 1}, {"unit": "kg/ha"}, "not a volume"),
    ],
)
def test_ambiguous_or_invalid_column_or_unit_is_rejected(map_path, properties, options, expected_message):
    write_features(map_path, Feature(RATE_GRID_OUTLINE, properties))
    with pytest.raises(InputError, match=expected_message):
        read_prescription(map_path, **options)


@pytest.mark.parametrize(
    ("invalid_zone", "expected_message"),
    [
        (Feature(WEST_COLUMN_OUTLINE, {"rate": "1,500"}), "'1,500'"),
        (Feature(WEST_COLUMN_OUTLINE.centroid, {"rate": 2}), "point or a line"),
    ],
)
def test_invalid_zone_is_rejected_instead_of_skipped(map_path, invalid_zone, expected_message):
    write_features(map_path, Feature(RATE_GRID_OUTLINE, {"rate": 1}), invalid_zone)
    with pytest.raises(InputError, match=expected_message):
        read_prescription(map_path, unit="l/ha")


def test_shapefile_null_rate_is_no_data(tmp_path):
    geometries = shapely.to_wkb([WEST_COLUMN_OUTLINE, RATE_GRID_OUTLINE])
    rates = np.array([12.5, np.nan])
    pyogrio.raw.write(tmp_path / "a.shp", geometries, [rates], ["Tgt_Rate"], geometry_type="Polygon", crs="EPSG:4326")
    assert_array_equal(
        read_prescription(tmp_path / "a.shp", unit="l/ha").sample_rates(RATE_GRID), [[12.5, np.nan, np.nan]] * 2
    )
