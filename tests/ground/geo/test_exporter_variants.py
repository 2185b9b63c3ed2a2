"""Map files as guidance programs, farm terminals and older ground stations write them."""

import pytest
import shapely

from edge.common.errors import InputError
from ground.geo.boundary import read_boundary, read_exclusions
from ground.geo.feature import Feature
from ground.geo.summary import summarize_map_file
from tests.support.map_files import (
    assert_same_area,
    make_square,
    to_lon_lat,
    write_document,
    write_features,
    write_with_gdal,
)

FIELD = make_square(0, 0, 100)
POND = make_square(40, 40, 10)
AB_LINE = shapely.LineString([to_lon_lat(10, -1000), to_lon_lat(10, 1000)])
CORNERS = [[lat, lon] for lon, lat in FIELD.exterior.coords]


def format_placemark(geometry):
    coordinates = " ".join(f"{lon},{lat},0" for lon, lat in shapely.get_coordinates(geometry))
    ring = f"<outerBoundaryIs><LinearRing><coordinates>{coordinates}</coordinates></LinearRing></outerBoundaryIs>"
    line = f"<LineString><coordinates>{coordinates}</coordinates></LineString>"
    return f"<Placemark>{f'<Polygon>{ring}</Polygon>' if geometry.area else line}</Placemark>"


def write_folders(path, **geometries_by_folder):
    folders = "".join(
        f"<Folder><name>{name}</name>{''.join(map(format_placemark, geometries))}</Folder>"
        for name, geometries in geometries_by_folder.items()
    )
    write_document(path, f"<kml><Document>{folders}</Document></kml>")
    return path


def make_bow_tie(east_m):
    return shapely.Polygon([to_lon_lat(east_m + x, y) for x, y in [(0, 0), (50, 50), (50, 0), (0, 50)]])


def test_agopengps_inner_boundary_is_excluded_and_its_guidance_and_coverage_are_not(tmp_path):
    folders = {"Boundaries": [FIELD, POND], "AB_Lines": [AB_LINE], "Sections": [make_square(0, 0, 20)]}
    boundary = read_boundary(write_folders(tmp_path / "Field.kml", **folders))
    assert_same_area(boundary.field, FIELD)
    (exclusion,) = boundary.exclusions
    assert_same_area(exclusion, POND)


def test_guidance_layers_are_ignored_but_other_lines_are_excluded(tmp_path):
    path = write_folders(tmp_path / "f.kml", Field=[FIELD], Swaths=[AB_LINE], Coverage=[POND], Ditch=[AB_LINE])
    boundary = read_boundary(path)
    assert [exclusion.geom_type for exclusion in boundary.exclusions] == ["LineString"]
    assert "'Swaths', 'Coverage'" in boundary.notes[0]


def test_pond_is_not_taken_as_the_field_in_a_layer_named_coverage(tmp_path):
    with pytest.raises(InputError, match="may be a pond"):
        read_boundary(write_folders(tmp_path / "f.kml", Coverage=[FIELD], Other=[POND]))


def test_kml_may_use_undeclared_prefixes(tmp_path):
    path = tmp_path / "f.kml"
    write_document(path, f'<kml:kml xsi:schemaLocation="a"><gx:Tour/>{format_placemark(FIELD)}</kml:kml>')
    assert_same_area(read_boundary(path).field, FIELD)


def test_crossed_exclusion_is_rejected_only_near_the_field(tmp_path):
    path = tmp_path / "zones.geojson"
    write_features(path, POND, make_bow_tie(2000))
    assert_same_area(read_exclusions(path, FIELD)[1], make_square(2000, 0, 50))
    write_features(path, FIELD, Feature(make_bow_tie(2000), name="no fly"))
    assert_same_area(read_boundary(path).field, FIELD)
    write_features(path, make_bow_tie(200))
    with pytest.raises(InputError, match="crosses itself"):
        read_exclusions(path, FIELD)


@pytest.mark.parametrize(("name", "corner_count"), [("f.fen", 5), ("f.fen", 4), ("fence.txt", 5)])
def test_return_point_of_a_fence_list_is_not_a_vertex(tmp_path, name, corner_count):
    points = [[FIELD.centroid.y, FIELD.centroid.x], *CORNERS[:corner_count]]
    write_document(tmp_path / name, "#saved\n" + "".join(f"{lat}\t{lon}\n" for lat, lon in points))
    assert_same_area(read_boundary(tmp_path / name).field, FIELD)


def test_shapefile_without_prj_is_read_only_in_degrees(tmp_path):
    path = tmp_path / "f.shp"
    write_with_gdal(path, FIELD, 4326)
    path.with_suffix(".prj").unlink()
    boundary = read_boundary(path)
    assert_same_area(boundary.field, FIELD)
    assert "WGS 84" in boundary.notes[0]
    write_with_gdal(path, shapely.box(5, 5, 80, 60), 4326)  # a local grid in metres
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match="coordinate system is unknown"):
        read_boundary(path)


@pytest.mark.parametrize(
    "item_fields",
    [
        {"type": "missionItem", "param1": 0, "param2": 0, "param3": 0, "param4": 0},
        {"type": "SimpleItem", "params": [0, 0, 0, None]},
    ],
)
def test_legacy_mission_gives_its_waypoints_and_survey(tmp_path, item_fields):
    items = [{"command": 16, "frame": 3, "coordinate": [*corner, 10], **item_fields} for corner in CORNERS[:3]]
    write_document(tmp_path / "m.mission", {"items": items, "complexItems": [{"type": "survey", "polygon": CORNERS}]})
    summary = summarize_map_file(tmp_path / "m.mission")
    assert (summary["waypoints"], summary["length_m"], summary["area_ha"]) == (3, 200, pytest.approx(1, abs=1e-3))


def test_legacy_fence_is_a_boundary(tmp_path):
    write_document(tmp_path / "f.fence", {"fileType": "GeoFence", "version": 1, "polygon": CORNERS})
    assert_same_area(read_boundary(tmp_path / "f.fence").field, FIELD)
