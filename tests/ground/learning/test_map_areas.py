"""Labels of the features in a vector file."""

import pytest
import shapely

from edge.common.errors import InputError
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.learning.label_map import SprayLabelMap
from ground.learning.map_areas import read_areas


def read_feature_labels(directory, feature_properties, custom_labels):
    path = directory / "spray.geojson"
    write_geojson(path, [Feature(shapely.box(0, 0, 1, 1), properties) for properties in feature_properties])
    return [area.label for area in read_areas(path, SprayLabelMap(custom_labels))]


@pytest.mark.parametrize(
    ("feature_properties", "custom_labels", "expected_labels"),
    [
        ([{"id": 1, "Class": "NON SPRAY"}, {"id": 0, "Class": "spray"}], {}, [0, 1]),
        ([{"Spray": "no"}, {"Spray": 1}, {"Spray": True}], {}, [0, 1, 1]),
        ([{"name": "Pond"}, {"name": "Vine 12"}], {"pond": 0, "vine": 1}, [0, 1]),
    ],
)
def test_label_comes_from_name_or_attribute(tmp_path, feature_properties, custom_labels, expected_labels):
    assert read_feature_labels(tmp_path, feature_properties, custom_labels) == expected_labels


@pytest.mark.parametrize(
    ("feature_properties", "expected_message"),
    [
        ([{"name": "Pond"}, {"name": "spray"}], "'Pond'"),
        ([{"name": "spray", "class": "non-spray"}], "two classes"),
    ],
)
def test_reader_rejects_unknown_or_conflicting_label(tmp_path, feature_properties, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_feature_labels(tmp_path, feature_properties, {})
