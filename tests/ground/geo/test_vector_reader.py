"""Reading of vector formats: projections, KML, invalid files and optional dependencies."""

import math
import subprocess
import sys
import zipfile

import pytest

from edge.common.errors import InputError
from ground.geo import map_files as files
from ground.geo.boundary import read_boundary
from ground.geo.feature import Feature
from tests.support.map_files import (
    FIELD,
    FIELD_WITH_HOLE,
    POND,
    assert_same_area,
    make_geojson_polygon,
    make_square,
    to_lon_lat,
    write_document,
    write_features,
    write_with_gdal,
)


def format_kml_ring(polygon):
    coordinates = "\n".join(f"{lon_deg}, {lat_deg}, 12" for lon_deg, lat_deg in polygon.exterior.coords)
    return f"<LinearRing><coordinates>{coordinates}</coordinates></LinearRing>"


def make_local_polygon(*vertices_m):
    return make_geojson_polygon(*(to_lon_lat(*vertex) for vertex in vertices_m))


@pytest.mark.parametrize(
    ("file_name", "epsg_code"), [("a.shp", 32633), ("a.shp", 31256), ("a.gpkg", 3035), ("a.geojson", 25833)]
)
def test_projected_polygon_preserves_position_and_hole(tmp_path, file_name, epsg_code):
    path = write_with_gdal(tmp_path / file_name, FIELD_WITH_HOLE, epsg_code)
    assert_same_area(read_boundary(path, "au").field, FIELD_WITH_HOLE)


def test_kmz_reader_includes_nested_layers_and_multi_geometries(tmp_path):
    second_polygon = make_square(120, 0, 50)
    exclusion = make_square(5, 5, 10)
    kml = f"""<kml xmlns="http://earth.google.com/kml/2.1"><Folder><Folder><Placemark><MultiGeometry>
        <Polygon>
            <outerBoundaryIs>{format_kml_ring(FIELD)}</outerBoundaryIs>
            <innerBoundaryIs>{format_kml_ring(POND)}</innerBoundaryIs>
        </Polygon>
        <Polygon><outerBoundaryIs>{format_kml_ring(second_polygon)}</outerBoundaryIs></Polygon>
        </MultiGeometry></Placemark></Folder></Folder>
        <Folder><name>No-spray zones</name><Placemark>{format_kml_ring(exclusion)}</Placemark></Folder></kml>"""
    with zipfile.ZipFile(tmp_path / "a.KMZ", "w") as archive:
        archive.writestr("doc.kml", kml)
    boundary = read_boundary(tmp_path / "a.KMZ")
    assert_same_area(boundary.field, FIELD_WITH_HOLE.union(second_polygon))
    assert_same_area(boundary.exclusions[0], exclusion)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        (
            "a.json",
            make_local_polygon((0, 0), (90, 90), (90, 0), (0, 90)),
            f"itself at latitude {to_lon_lat(45, 45)[1]:.6f}, lon",
        ),
        ("a.json", make_geojson_polygon((46.2, -119.7), (46.3, -119.7), (46.3, -119.8)), "swapped"),
        ("a.json", make_geojson_polygon((500000, 5e6), (500100, 5e6), (500100, 5000100)), "not in degrees"),
        ("a.json", make_geojson_polygon(to_lon_lat(0, 0), (math.nan, 48), to_lon_lat(0, 90)), "not a number"),
        (
            "a.json",
            make_geojson_polygon((math.nan, 48), to_lon_lat(0, 0), to_lon_lat(0, 90)),
            "not a number, in feature 1",
        ),
        ("a.json", make_geojson_polygon(to_lon_lat(0, 0), (0, 0), to_lon_lat(0, 90)), "misplaced vertex"),
        ("a.json", make_local_polygon((0, 0), (0, 50), (0, 90)), "no outline"),
        ("a.json", make_local_polygon((0, 0), (9, 0), (0, 9)) | {"crs": "+init=file:1"}, "EPSG code"),
        ("a.json", {"type": "FeatureCollection", "features": []}, "no shapes"),
        ("a.json", {"type": "Point", "coordinates": [1, 2]}, "no outline"),
        ("a.json", {"type": "Polygon"}, "'coordinates' is missing"),
        ("a.json", {"field": 1}, "neither GeoJSON"),
        ("a.json", '{"type": "Poly', "cannot be read"),
        pytest.param("a.json", "[" * 100_000, "cannot be read", id="deeply-nested"),
        ("a.kml", " \n", "is empty"),
        ("a.kml", "<kml><NetworkLink><Link><href>b.kml</href></Link></NetworkLink></kml>", "not followed"),
        ("a.kml", '<!DOCTYPE k [<!ENTITY a "b">]><kml>&a;</kml>', "Entities"),
        ("a.kml", "<kml><Placemark><Point><coordinates>8,5,50,1</coordinates></Point></Placemark></kml>", "decimal"),
        ("a.poly", "48.1 15.1\n48.2 north\n", "line 2"),
        ("a.waypoints", "QGC WPL 110\n", "contains no area"),
        ("a.zip", "text", "not a zip"),
        ("a.gpkg", "text, and not a database at all", "not a database"),
        ("a.dxf", "0", "Pass GeoJSON"),
    ],
)
def test_invalid_file_raises_single_line_error(tmp_path, file_name, content, expected_message):
    with pytest.raises(InputError, match=expected_message) as error_info:
        read_boundary(write_document(tmp_path / file_name, content))
    assert "\n" not in str(error_info.value)


def test_size_limit_applies_to_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_MAP_FILE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "a.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", " " * 2 * 10**6)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_boundary(tmp_path / "a.kmz")


def test_wgs84_geojson_is_read_without_ground_extra(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyproj", "pyogrio", "rasterio", "defusedxml"]))
from ground.geo import boundary, prescription, zones
print(prescription.read_prescription(sys.argv[1]).range_l_ha)
boundary.read_boundary(sys.argv[2])
"""
    geojson_path = write_features(tmp_path / "map.geojson", Feature(FIELD, {"rate_l_ha": 5}))
    kml_path = write_features(tmp_path / "a.kml", FIELD)
    process = subprocess.run([sys.executable, "-c", script, geojson_path, kml_path], capture_output=True, text=True)
    assert process.stdout == "(5.0, 5.0)\n"
    assert "a.kml is not GeoJSON in WGS 84. This needs defusedxml" in process.stderr
