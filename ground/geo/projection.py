"""Reprojection from a file's coordinate reference system (CRS) to WGS 84."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature
from ground.geo.map_files import MapError

WGS84_SEMI_MAJOR_AXIS_M = 6378137


def to_wgs84(geometries: BaseGeometry | Sequence[BaseGeometry], crs: int | str) -> Any:
    """Reproject a geometry, or a sequence of them to an array.

    `crs` is an EPSG code or WKT. PROJ strings are not accepted, because they can refer to files.
    """
    import pyproj

    pyproj.network.set_network_enabled(False)
    try:
        source = pyproj.CRS.from_epsg(crs) if isinstance(crs, int) else pyproj.CRS.from_wkt(crs)
        # A ballpark datum shift can be 100 m in error, except for the modern datums on the WGS 84 ellipsoid.
        ellipsoid = source.ellipsoid
        is_modern_datum = ellipsoid is not None and ellipsoid.semi_major_metre == WGS84_SEMI_MAJOR_AXIS_M
        transformer = pyproj.Transformer.from_crs(source, 4326, always_xy=True, allow_ballpark=is_modern_datum)
    except pyproj.exceptions.ProjError as error:
        raise MapError(
            "has a coordinate system with no known transformation to WGS 84. Export it in EPSG:4326."
        ) from error
    return shapely.transform(geometries, lambda points: np.column_stack(transformer.transform(*points.T)))


def reproject_features(features: list[Feature], crs: int | str) -> list[Feature]:
    """Convert `features` from `crs` to WGS 84."""
    geometries = to_wgs84([feature.geometry for feature in features], crs)
    return [replace(feature, geometry=geometry) for feature, geometry in zip(features, geometries, strict=True)]
