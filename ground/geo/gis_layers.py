"""Reading of shapefiles and GeoPackages."""

import sqlite3
import struct
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import shapely

from edge.common.text import decode_text
from ground.geo.feature import Feature
from ground.geo.map_files import MapArchive, MapError
from ground.geo.projection import reproject_features

SHAPEFILE_MAGIC = b"\0\0\x27\x0a"
MAX_UNREFERENCED_EXTENT_DEG = 1
GEOPACKAGE_HEADER_BYTES = 8
GEOPACKAGE_ENVELOPE_BYTES = (0, 32, 48, 48, 64)  # Indexed by bits 1 to 3 of the header's flags byte.


def read_shapefile(archive: MapArchive, shp_member: PurePosixPath) -> list[Feature]:
    from pyogrio.raw import read

    prj_member = shp_member.with_suffix(".prj")
    # GDAL selects its driver by file content, so it reads only a validated copy in an otherwise empty directory.
    with tempfile.TemporaryDirectory() as directory:
        optional_suffixes = [suffix for suffix in (".dbf", ".cpg") if shp_member.with_suffix(suffix) in archive]
        for suffix in (".shp", ".shx", *optional_suffixes):
            data = archive.read_member(shp_member.with_suffix(suffix))
            _validate_shapefile_member(suffix, data)
            Path(directory, "layer" + suffix).write_bytes(data)
        metadata, _, geometries, columns = read(Path(directory, "layer.shp"), force_2d=True, datetime_as_string=True)
    attributes = {name: column.tolist() for name, column in zip(metadata["fields"], columns, strict=True)}
    layer = Path(archive.stored_names[shp_member]).stem
    features = [
        Feature(geometry, {name: values[index] for name, values in attributes.items()}, layer=layer)
        for index, geometry in enumerate(shapely.from_wkb(geometries))
        if geometry is not None
    ]
    wkt = decode_text(archive.read_member(prj_member)).strip() if prj_member in archive else ""
    if wkt:
        return reproject_features(features, wkt)
    if not _has_degree_coordinates(features):
        raise MapError(f"lacks {prj_member.name}, so its coordinate system is unknown. Export it with the .prj file.")
    return [replace(feature, is_datum_assumed=True) for feature in features]


def _has_degree_coordinates(features: list[Feature]) -> bool:
    """Farm terminals write GPS degrees and no .prj. In metres or feet, such a layer would be too small for a field."""
    points = shapely.get_coordinates([feature.geometry for feature in features])
    if not len(points):
        return True
    is_in_range = (np.abs(points) <= (180, 90)).all()
    is_at_origin = (np.abs(points) <= MAX_UNREFERENCED_EXTENT_DEG).all()  # a local grid in kilometres
    return bool(is_in_range and not is_at_origin and np.ptp(points, axis=0).max() <= MAX_UNREFERENCED_EXTENT_DEG)


def _validate_shapefile_member(suffix: str, data: bytes) -> None:
    """Check the magic number and the size in the header. GDAL silently omits the features of a truncated file."""
    expected_size = 0
    if suffix in (".shp", ".shx"):
        if not data.startswith(SHAPEFILE_MAGIC):
            raise MapError("is not a shapefile. Export it again.")
        expected_size = 2 * int.from_bytes(data[24:28], "big")  # The header counts 16-bit words.
    elif suffix == ".dbf":
        record_count, header_size, record_size = struct.unpack("<4xIHH", data[:12].ljust(12, b"\xff"))
        expected_size = header_size + record_count * record_size
    if len(data) < expected_size:
        raise MapError(f"has a truncated {suffix} file. Copy it again.")


def read_geopackage(path: Path) -> list[Feature]:
    """Read all layers with SQLite alone. Views and virtual tables are rejected, because reading one executes it."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        plain_tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE rootpage > 0")}

        def read_rows(table: str) -> list[dict[str, Any]]:
            if table not in plain_tables:
                raise MapError(f"has no plain table {table!r}. Export the layer to a new GeoPackage.")
            escaped_name = table.replace('"', '""')
            cursor = database.execute(f'SELECT * FROM "{escaped_name}"')
            column_names = [column[0] for column in cursor.description]
            return [dict(zip(column_names, row, strict=True)) for row in cursor]

        wkt_by_srs_id = {row["srs_id"]: row["definition"] for row in read_rows("gpkg_spatial_ref_sys")}
        features = []
        for layer in read_rows("gpkg_geometry_columns"):
            layer_features = []
            for row in read_rows(layer["table_name"]):
                blob = row.pop(layer["column_name"])
                if blob:
                    layer_features.append(Feature(_parse_geopackage_geometry(blob), row, layer=layer["table_name"]))
            features += reproject_features(layer_features, wkt_by_srs_id[layer["srs_id"]])
        return features


def _parse_geopackage_geometry(blob: bytes) -> shapely.Geometry:
    envelope_code = (blob[3] >> 1) & 0b111
    return shapely.from_wkb(blob[GEOPACKAGE_HEADER_BYTES + GEOPACKAGE_ENVELOPE_BYTES[envelope_code] :])
