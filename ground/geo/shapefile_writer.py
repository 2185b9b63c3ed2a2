"""Writes polygons as an ESRI shapefile in WGS 84."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import shapely

SHAPEFILE_SUFFIXES = ".shp", ".shx", ".dbf", ".prj", ".cpg"
MAX_TEXT_BYTES = 254  # of a dBASE field


def write_shapefile(path: Path, polygons: Sequence[shapely.Geometry], columns: Mapping[str, np.ndarray]) -> None:
    """A column's name has at most ten characters, and its dtype is float or object (text). NaN and None are null."""
    from pyogrio.raw import write

    values = [_truncate_texts(column) if column.dtype == object else column for column in columns.values()]
    geometries = shapely.to_wkb(np.array(polygons, object))
    write(path, geometries, values, list(columns), geometry_type="Polygon", crs="EPSG:4326", encoding="UTF-8")


def _truncate_texts(texts: np.ndarray) -> np.ndarray:
    return np.array([text and text.encode()[:MAX_TEXT_BYTES].decode(errors="ignore") for text in texts], object)
