"""Reading and writing of GeoJSON."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature
from ground.geo.map_files import MapError
from ground.geo.projection import reproject_features

WGS84_CODES = {84, 4326, 4979}  # OGC's CRS84, and EPSG's 2D and 3D codes.


def parse_geojson(document: Any) -> list[Feature]:
    """Convert a decoded FeatureCollection, Feature or bare geometry to WGS 84 features."""
    if not isinstance(document, dict) or "type" not in document:
        raise MapError("is JSON, but neither GeoJSON nor a QGroundControl plan. Export it as GeoJSON.")
    if document["type"] == "FeatureCollection":
        entries = document["features"]
    elif document["type"] == "Feature":
        entries = [document]
    else:
        entries = [{"geometry": document}]
    features = [
        Feature(_parse_geometry(entry["geometry"], number), dict(entry.get("properties") or {}))
        for number, entry in enumerate(entries, 1)
        if entry["geometry"]
    ]
    epsg_code = _parse_epsg_code(document["crs"]) if document.get("crs") else 4326
    return features if epsg_code in WGS84_CODES else reproject_features(features, epsg_code)


def _parse_geometry(geometry: dict[str, Any], feature_number: int) -> BaseGeometry:
    try:
        return shapely.geometry.shape(geometry)
    except (shapely.errors.GEOSException, TypeError, ValueError) as error:
        raise MapError(
            f"has too few points, or one that is not a number, in feature {feature_number}. Redraw it."
        ) from error


def _parse_epsg_code(crs: str | dict[str, Any]) -> int:
    """Parse the `crs` member that GeoJSON had before RFC 7946."""
    if isinstance(crs, str):
        name = crs
    else:
        properties = crs["properties"]
        name = properties.get("name") or f"EPSG:{properties.get('code')}"
    match = re.search(r"(?:EPSG.*[:/]|CRS:?(?=84))(\d+)h?$", name, re.IGNORECASE)
    if not match:
        raise MapError("names its coordinate system by something other than an EPSG code. Export it in EPSG:4326.")
    return int(match[1])


def write_geojson(path: Path, features: Iterable[Feature]) -> None:
    """Write an RFC 7946 FeatureCollection with one feature per line."""
    lines = []
    for feature in features:
        properties = {"name": feature.name, **feature.properties} if feature.name else feature.properties
        properties_json = json.dumps(properties, allow_nan=False)
        geometry_json = shapely.to_geojson(orient_rings(feature.geometry))
        lines.append(f'{{"type":"Feature","properties":{properties_json},"geometry":{geometry_json}}}')
    path.write_text('{"type":"FeatureCollection","features":[\n' + ",\n".join(lines) + "\n]}\n", encoding="utf-8")


def orient_rings(geometry: BaseGeometry) -> BaseGeometry:
    """Orient exterior rings anticlockwise and holes clockwise, which is the reverse of GEOS's normal form."""
    return geometry.normalize().reverse() if geometry.area else geometry
