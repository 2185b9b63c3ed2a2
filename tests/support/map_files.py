"""Test geometry, and writers of map files, for the tests of `ground.geo`."""

import json

import numpy as np
import pyogrio.raw
import pyproj
import shapely

from calibration.geometry.geodesy import LocalFrame
from ground.geo.exports import write_kml
from ground.geo.feature import Feature, compute_area_ha
from ground.geo.geojson import write_geojson
from ground.geo.grid import Grid

ORIGIN = LocalFrame(48.1, 15.1)


def to_lon_lat(east_m, north_m):
    return ORIGIN.to_lat_lon_deg(complex(north_m, east_m))[::-1]


def make_square(east_m, north_m, side_m):
    """Return a WGS 84 square whose south-west corner is at this offset from `ORIGIN`."""
    return shapely.box(*to_lon_lat(east_m, north_m), *to_lon_lat(east_m + side_m, north_m + side_m))


FIELD = make_square(0, 0, 100)
POND = make_square(40, 40, 20)
FIELD_WITH_HOLE = FIELD.difference(POND)
WELL = shapely.Point(to_lon_lat(10, 10))
DITCH = shapely.LineString([to_lon_lat(0, 80), to_lon_lat(50, 85), to_lon_lat(100, 80)])

RATE_GRID = Grid(48.002, 15.0, 0.001, 0.002, 2, 3)
RATE_GRID_OUTLINE = shapely.box(15, 48, 15.006, 48.002)
WEST_COLUMN_OUTLINE = shapely.box(15, 48, 15.002, 48.002)


def assert_same_area(actual, expected):
    """Assert that two WGS 84 areas differ by less than 1 m2."""
    assert compute_area_ha(actual.symmetric_difference(expected)) < 1e-4


def compute_cell_centres(grid):
    """Return the longitudes and the latitudes of the cell centres, as a (2, rows, columns) array."""
    column_row = np.dstack(np.meshgrid(range(grid.column_count), range(grid.row_count)))
    return grid.to_lon_lat_deg(column_row + 0.5).transpose(2, 0, 1)


def make_geojson_polygon(*points):
    return {"type": "Polygon", "coordinates": [points]}


def write_features(path, *features):
    """Write features or bare geometries as KML or GeoJSON, according to the suffix of `path`."""
    write = write_kml if path.suffix == ".kml" else write_geojson
    write(path, [feature if isinstance(feature, Feature) else Feature(feature) for feature in features])
    return path


def write_document(path, content):
    """Write a string as it is, or a dictionary as JSON."""
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def write_with_gdal(path, polygon, epsg_code, **options):
    """Project a WGS 84 polygon to `epsg_code`, and write it with the attribute Name=Au."""
    transformer = pyproj.Transformer.from_crs(4326, epsg_code, always_xy=True)
    projected = shapely.transform(polygon, lambda points: np.column_stack(transformer.transform(*points.T)))
    pyogrio.raw.write(
        path,
        shapely.to_wkb([projected]),
        field_data=[np.array(["Au"], object)],
        fields=["Name"],
        geometry_type="Polygon",
        crs=f"EPSG:{epsg_code}",
        **options,
    )
    return path
