"""Reading of shapefiles and GeoPackages."""

import sqlite3
import zipfile
from contextlib import closing

import pytest

from edge.common.errors import InputError
from ground.geo.boundary import read_boundary, read_exclusions
from ground.geo.vector_reader import read_features
from tests.support.map_files import (
    FIELD,
    FIELD_WITH_HOLE,
    POND,
    assert_same_area,
    write_document,
    write_features,
    write_with_gdal,
)


def test_shapefile_is_read_from_zip_with_macos_metadata(tmp_path):
    write_with_gdal(tmp_path / "a.shp", FIELD_WITH_HOLE, 32633)
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for member in sorted(tmp_path.glob("a.*")):
            archive.write(member, f"Rx/{member.name}")
            archive.writestr(f"__MACOSX/Rx/._{member.name}", "metadata")
    assert_same_area(read_boundary(tmp_path / "export.zip").field, FIELD_WITH_HOLE)


def test_shapefile_suffixes_are_case_insensitive(tmp_path):
    write_with_gdal(tmp_path / "a.shp", FIELD_WITH_HOLE, 32633)
    for member in sorted(tmp_path.glob("a.*")):
        member.rename(member.with_suffix(member.suffix.upper()))
    assert_same_area(read_boundary(tmp_path / "a.SHP").field, FIELD_WITH_HOLE)


def test_shapefile_without_prj_is_rejected(tmp_path):
    path = write_with_gdal(tmp_path / "a.shp", FIELD_WITH_HOLE, 32633)
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match=r"lacks a\.prj"):
        read_boundary(path)


@pytest.mark.parametrize("suffix", [".shp", ".shx", ".dbf"])
def test_truncated_shapefile_is_rejected(tmp_path, suffix):
    member = write_with_gdal(tmp_path / "a.shp", FIELD, 4326).with_suffix(suffix)
    member.write_bytes(member.read_bytes()[:-4])
    with pytest.raises(InputError, match="truncated"):
        read_exclusions(tmp_path / "a.shp")


def test_vrt_with_shapefile_suffix_is_rejected(tmp_path):
    linked_path = write_features(tmp_path / "map.geojson", FIELD)
    path = write_with_gdal(tmp_path / "a.shp", FIELD, 4326)
    layer = f'<OGRVRTLayer name="map"><SrcDataSource>{linked_path}</SrcDataSource></OGRVRTLayer>'
    write_document(path, f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    with pytest.raises(InputError, match="not a shapefile"):
        read_features(path)


def test_geopackage_view_is_rejected(tmp_path):
    path = write_with_gdal(tmp_path / "b.gpkg", FIELD, 4326, SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path)) as database:
        database.executescript("ALTER TABLE b RENAME TO c; CREATE VIEW b AS SELECT * FROM c")
    with pytest.raises(InputError, match="no plain table"):
        read_features(path)


def test_geopackage_layer_is_selected_by_name(tmp_path):
    path = write_with_gdal(tmp_path / "a.gpkg", FIELD, 4326, layer="field")
    write_with_gdal(path, POND, 32633, layer="Exclusions")
    assert_same_area(read_features(path, "exclusions")[0].geometry, POND)
    assert_same_area(read_boundary(path).exclusions[0], POND)
    with pytest.raises(InputError, match="'Exclusions'"):
        read_features(path, "ponds")
