"""Classification of a file's features into a field and its exclusions."""

import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edge.common.errors import InputError
from ground.geo.boundary import read_boundary, read_exclusions
from ground.geo.feature import Feature, compute_area_ha
from tests.support.map_files import (
    DITCH,
    FIELD,
    FIELD_WITH_HOLE,
    POND,
    WELL,
    assert_same_area,
    make_geojson_polygon,
    make_square,
    to_lon_lat,
    write_document,
    write_features,
)


@pytest.fixture
def map_path(tmp_path):
    return tmp_path / "map.geojson"


@pytest.mark.parametrize(
    "geometries",
    [
        [FIELD, POND],
        [POND, FIELD.exterior],
        [FIELD_WITH_HOLE, POND],
        [FIELD, make_square(90, 40, 20)],
        [shapely.MultiPolygon([FIELD, POND])],
        [shapely.LineString(FIELD.exterior.coords[:-1]), POND],
    ],
)
def test_nested_polygon_is_rejected_without_field_name(tmp_path, geometries):
    with pytest.raises(InputError, match="field by name"):
        read_boundary(write_features(tmp_path / "a.kml", *geometries))


def test_features_inside_named_field_become_exclusions(map_path):
    adjacent_field = make_square(100, 0, 50)
    farm = make_square(-500, -500, 2000)
    write_features(
        map_path, Feature(FIELD, name="Pond  field"), Feature(POND, name="pond"), WELL, DITCH, adjacent_field, farm
    )
    boundary = read_boundary(map_path, "pond field")
    assert_same_area(boundary.field, FIELD)
    assert len(boundary.exclusions) == 3
    assert_same_area(boundary.exclusions[0], POND)
    assert boundary.exclusions[1:] == [WELL, DITCH]
    assert "'pond', '#3', '#4'" in boundary.notes[0]


def test_polygon_overlapping_edge_of_named_field_becomes_exclusion(map_path):
    lake = make_square(80, 20, 700)
    boundary = read_boundary(write_features(map_path, Feature(FIELD, name="a"), lake), "a")
    assert_same_area(boundary.exclusions[0], lake)


@pytest.mark.parametrize("properties", [{"name": "Exclusion 2"}, {"Type": "keep_out"}, {"no_spray": True}])
def test_properties_mark_polygon_as_exclusion(map_path, properties):
    boundary = read_boundary(write_features(map_path, Feature(FIELD, {"no_spray": False}), Feature(POND, properties)))
    assert_same_area(boundary.field, FIELD)
    assert_same_area(boundary.exclusions[0], POND)


def test_duplicate_outline_is_accepted(tmp_path):
    assert_same_area(read_boundary(write_features(tmp_path / "a.kml", FIELD, FIELD.exterior)).field, FIELD)


def test_island_in_hole_of_same_feature_is_part_of_field(map_path):
    field_with_island = FIELD_WITH_HOLE.union(make_square(45, 45, 5))
    assert_same_area(read_boundary(write_features(map_path, field_with_island)).field, field_with_island)


def test_small_self_intersection_is_repaired(map_path):
    vertices_m = [(0, 0), (100.2, 0), (100, -0.2), (100, 100), (0, 100)]
    outline = shapely.Polygon([to_lon_lat(*vertex) for vertex in vertices_m])
    field = read_boundary(write_features(map_path, outline)).field
    assert_same_area(field, FIELD)
    assert field.is_valid


def test_exclusions_preserve_points_and_open_lines_and_fill_closed_lines(map_path):
    nearly_closed_line = shapely.LineString([*POND.exterior.coords[:-1], to_lon_lat(59, 40)])
    zero_length_line = shapely.LineString([WELL, WELL])
    write_features(map_path, WELL, DITCH, zero_length_line, POND.exterior, nearly_closed_line)
    *unfilled, closed_area, nearly_closed_area = read_exclusions(map_path)
    assert unfilled == [WELL, DITCH, WELL]
    assert_same_area(closed_area, POND)
    assert_same_area(nearly_closed_area, POND)


def test_outlines_within_max_gap_are_merged(map_path):
    write_features(map_path, Feature(FIELD, name="Top"), Feature(make_square(190, 0, 50), name="Low"))
    boundary = read_boundary(map_path)
    assert compute_area_ha(boundary.field) == pytest.approx(1.25, rel=1e-4)
    assert boundary.notes == ["'Top', 'Low' are taken as one field."]


def test_outlines_beyond_max_gap_require_field_name(map_path):
    distant_field = make_square(250, 0, 50)
    write_features(map_path, Feature(FIELD, name="Top"), Feature(distant_field, name="Low"))
    with pytest.raises(InputError, match="apart: 'Top', 'Low'"):
        read_boundary(map_path)
    assert_same_area(read_boundary(map_path, "LOW").field, distant_field)


def test_vertex_count_is_limited(map_path):
    with pytest.raises(InputError, match="200,000 vertices"):
        read_boundary(write_features(map_path, FIELD.segmentize(FIELD.length / 200_001)))


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=3, max_size=9), st.booleans())
@example([(0, 0), (2, 0), (3, 3), (2, 2), (5, 5), (2, 0)], True)
@settings(max_examples=100, deadline=None, derandomize=True)
def test_random_outline_yields_valid_field_or_input_error(tmp_path_factory, vertices, is_line):
    points = [to_lon_lat(10 * east, 10 * north) for east, north in vertices]
    geometry = {"type": "LineString", "coordinates": points} if is_line else make_geojson_polygon(*points)
    path = write_document(tmp_path_factory.getbasetemp() / "random.geojson", geometry)
    try:
        field = read_boundary(path).field
    except InputError as error:
        assert "crosses itself" in str(error) or "no outline" in str(error)
        assert not shapely.Polygon(vertices).is_valid
    else:
        assert field.is_valid
        assert compute_area_ha(field) == pytest.approx(shapely.Polygon(vertices).area / 100, abs=2e-4)
