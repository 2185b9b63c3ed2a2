"""A feature of a map file, and metric operations on WGS 84 geometry (x is longitude, y is latitude)."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_north_east


class FeatureRole(str, Enum):
    """The meaning that a file format itself assigns to a feature."""

    UNSPECIFIED = ""
    EXCLUSION = "keep_out"
    INCLUSION_FENCE = "fence"
    PARTFIELD = "partfield"  # ISOXML's term for a field.


@dataclass(frozen=True)
class Feature:
    """A geometry with its attributes. `layer` is a KML folder, shapefile, GeoPackage table or ISOXML partfield."""

    geometry: BaseGeometry
    properties: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    layer: str = ""
    role: FeatureRole = FeatureRole.UNSPECIFIED
    is_datum_assumed: bool = False  # True if the file has degrees and no coordinate system.


def split_geometry(geometry: BaseGeometry) -> list[BaseGeometry]:
    """Flatten `geometry` into its non-empty points, lines and polygons."""
    if hasattr(geometry, "geoms"):
        return [part for member in shapely.get_parts(geometry) for part in split_geometry(member)]
    return [] if geometry.is_empty else [geometry]


def extract_polygons(geometry: BaseGeometry) -> list[shapely.Polygon]:
    return [part for part in split_geometry(geometry) if isinstance(part, shapely.Polygon)]


def compute_metres_per_degree(geometry: BaseGeometry) -> np.ndarray:
    """Return the metres per degree of (longitude, latitude) at the middle latitude of `geometry`."""
    _, south_deg, _, north_deg = geometry.bounds
    middle_deg = (south_deg + north_deg) / 2
    north_m, east_m = to_north_east(LocalFrame(middle_deg, 0).to_position(middle_deg + 1, 1))
    return np.array([east_m, north_m])


def scale_to_metres(geometry: BaseGeometry) -> BaseGeometry:
    """Scale degrees to metres. Lengths and areas of the result are meaningful; its position is not."""
    metres_per_degree = compute_metres_per_degree(geometry)
    return shapely.transform(geometry, lambda points: points * metres_per_degree)


def compute_area_ha(geometry: BaseGeometry) -> float:
    if not geometry.area:
        return 0.0
    return float(geometry.area * compute_metres_per_degree(geometry).prod() / 1e4)


def buffer_geometry(geometry: BaseGeometry, distance_m: float) -> BaseGeometry:
    """Dilate a WGS 84 geometry by `distance_m`, or erode it if `distance_m` is negative."""
    metres_per_degree = compute_metres_per_degree(geometry)
    buffered_m = shapely.transform(geometry, lambda points: points * metres_per_degree).buffer(distance_m)
    return shapely.transform(buffered_m, lambda points: points / metres_per_degree)
