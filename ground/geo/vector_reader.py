"""Reading of the features in any supported vector format, converted to WGS 84 and validated."""

import json
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import shapely

from edge.common.text import decode_text
from ground.geo.feature import Feature
from ground.geo.geojson import parse_geojson
from ground.geo.gis_layers import read_geopackage, read_shapefile
from ground.geo.ground_station import parse_fence_items, parse_plan_areas, parse_poly
from ground.geo.kml import parse_kml
from ground.geo.map_files import (
    MapArchive,
    MapError,
    format_names,
    read_map_bytes,
    translate_map_errors,
    validate_file_size,
)
from ground.geo.mission_files import is_waypoints_file, read_waypoints
from ground.geo.plan_documents import is_plan_file, read_plan_document
from ground.geo.taskdata import find_taskdata
from models.callbacks import LogCallback

MAX_VERTEX_COUNT = 5_000_000
NAME_KEYS = ("name", "fieldname", "field", "title", "label")  # In order of precedence.
SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj")
SUPPORTED_FORMATS = "GeoJSON, KML, KMZ, a shapefile, a GeoPackage, .poly, .fen, .plan or ISOXML"


def report_assumed_datum(path: Path, features: list[Feature], log: LogCallback | None) -> None:
    if log and any(feature.is_datum_assumed for feature in features):
        log(f"The shapefile {path.name} has no .prj file, and its coordinates are taken as WGS 84 degrees.")


def read_features(path: Path | str, layer: str | None = None) -> list[Feature]:
    """Read the non-empty features of `layer`, or of all layers, as 2D geometries."""
    path = Path(path)
    with translate_map_errors(path), np.errstate(invalid="ignore"):
        features = [feature for feature in _read_by_format(path) if not feature.geometry.is_empty]
        if not features:
            raise MapError("contains no shapes. Draw the area, and export it again.")
        selected = [feature for feature in features if layer is None or feature.layer.casefold() == layer.casefold()]
        if not selected:
            raise MapError(
                f"has no layer {layer!r}. Choose one of {format_names(feature.layer for feature in features)}."
            )
        geometries = shapely.force_2d([feature.geometry for feature in selected])
        validate_coordinates(shapely.get_coordinates(geometries))
        return [
            replace(feature, geometry=geometry, name=feature.name or _find_name_attribute(feature))
            for feature, geometry in zip(selected, geometries, strict=True)
        ]


def _read_by_format(path: Path) -> list[Feature]:
    suffix = path.suffix.lower()
    taskdata = find_taskdata(path)
    if taskdata:
        return taskdata.parse_features()
    if path.is_dir() or suffix in (".zip", ".kmz"):
        return _read_archive(MapArchive(path))
    if suffix in SHAPEFILE_SUFFIXES:
        return read_shapefile(MapArchive(path.parent), PurePosixPath(path.name.lower()).with_suffix(".shp"))
    if suffix == ".gpkg":
        validate_file_size(path.stat().st_size)
        return read_geopackage(path)
    if suffix == ".kml":
        return parse_kml(read_map_bytes(path))
    if is_plan_file(path):
        return parse_plan_areas(read_plan_document(path))
    if is_waypoints_file(path):
        return parse_fence_items(read_waypoints(path, with_home=True))
    if suffix in (".poly", ".txt", ".fen", ".fence"):
        return parse_poly(decode_text(read_map_bytes(path)), is_fence=suffix in (".fen", ".fence"))
    if suffix in (".geojson", ".json"):
        document = json.loads(read_map_bytes(path))
        return parse_plan_areas(document) if "fileType" in document else parse_geojson(document)
    raise MapError(f"is not in a supported vector format. Pass {SUPPORTED_FORMATS}.")


def _read_archive(archive: MapArchive) -> list[Feature]:
    """Read the shapefiles, or else the KML files: exports often contain the same features in several formats."""
    shp_members = archive.find_members(".shp")
    if shp_members:
        return [feature for member in shp_members for feature in read_shapefile(archive, member)]
    kml_members = archive.find_members(".kml")
    if kml_members:
        return [feature for member in kml_members for feature in parse_kml(archive.read_member(member))]
    raise MapError("contains no shapefile, KML or TASKDATA.XML. Pass the map file itself.")


def _find_name_attribute(feature: Feature) -> str:
    """Return the first non-empty attribute in `NAME_KEYS`, ignoring the case and punctuation of keys."""
    attributes = {re.sub(r"[\W_]", "", key).lower(): value for key, value in feature.properties.items()}
    for key in NAME_KEYS:
        if attributes.get(key) not in (None, ""):
            return str(attributes[key]).strip()
    return ""


def validate_coordinates(lon_lat_deg: np.ndarray) -> None:
    """Raise `MapError` unless the (n, 2) points are valid longitudes and latitudes within the vertex limit."""
    if len(lon_lat_deg) > MAX_VERTEX_COUNT:
        raise MapError(f"exceeds the limit of {MAX_VERTEX_COUNT:,} vertices. Export one field only.")
    if not np.isfinite(lon_lat_deg).all():
        raise MapError("has a coordinate that is not a number, or not in its coordinate system. Export it again.")
    max_magnitude = np.abs(lon_lat_deg).max()
    if max_magnitude > 360:
        raise MapError(
            f"has the coordinate {max_magnitude:.0f}, which is not in degrees, and no matching projection. "
            "Export it in WGS 84 (EPSG:4326)."
        )
    extreme_lon_deg, extreme_lat_deg = lon_lat_deg[np.abs(lon_lat_deg).argmax(axis=0), (0, 1)]
    if abs(extreme_lat_deg) > 90:
        raise MapError(
            f"has a latitude of {extreme_lat_deg:g}, beyond 90. Latitude and longitude may be swapped: exchange them."
        )
    if abs(extreme_lon_deg) > 180:
        raise MapError(f"has a longitude of {extreme_lon_deg:g}. Use longitudes from -180 to 180.")
