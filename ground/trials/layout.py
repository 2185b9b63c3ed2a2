"""The plots of a field trial, and the image chips to extract from each.

Geometry is in WGS 84 longitude and latitude unless its name ends in `_m`.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.geo.feature import Feature, buffer_geometry, compute_metres_per_degree, extract_polygons
from ground.geo.map_files import format_names
from ground.geo.vector_reader import read_features

MAX_PLOT_COUNT = 20_000
MAX_TILE_COUNT = 200_000
ID_ATTRIBUTES = ("plot", "plotid", "plotno", "plotnumber", "plotname", "parcel", "parcela", "parzelle", "name", "id")
NAME_PREFIXES = ("plot", "p", "no", "nr")
MIN_TILE_OVERLAP_FRACTION = 0.97  # With its plot. Outlines are drawn to an accuracy of a few centimetres.


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    area: BaseGeometry
    grid_position: tuple[int, int] | None = None  # The 1-based row and column, for a plot of a grid.


@dataclass(frozen=True)
class RotatedFrame:
    """A metric frame at `origin_deg`, whose x and y axes are east and north rotated anticlockwise by `rotation_deg`."""

    origin_deg: np.ndarray
    metres_per_degree: np.ndarray
    rotation_deg: float

    @classmethod
    def from_area(cls, area: BaseGeometry, rotation_deg: float | None = None) -> "RotatedFrame":
        """Centre a frame on `area`. The default rotation, within 45 degrees, aligns it with the minimum rectangle."""
        origin_deg = np.array(area.envelope.centroid.coords[0])
        metres_per_degree = compute_metres_per_degree(area)
        if rotation_deg is None:
            area_m = cls(origin_deg, metres_per_degree, 0).to_metres(area)
            rectangle_m = shapely.get_coordinates(area_m.minimum_rotated_rectangle)
            east_m, north_m = rectangle_m[1] - rectangle_m[0]
            rotation_deg = math.remainder(math.degrees(math.atan2(north_m, east_m)), 90)
        return cls(origin_deg, metres_per_degree, rotation_deg)

    @property
    def _axes(self) -> np.ndarray:
        """The x and y unit vectors as rows of (east, north)."""
        cos = math.cos(math.radians(self.rotation_deg))
        sin = math.sin(math.radians(self.rotation_deg))
        return np.array([[cos, sin], [-sin, cos]])

    def to_degrees(self, points_m: np.ndarray) -> np.ndarray:
        return np.asarray(points_m @ self._axes / self.metres_per_degree + self.origin_deg)

    def to_metres(self, area: BaseGeometry) -> BaseGeometry:
        return shapely.transform(
            area, lambda points_deg: (points_deg - self.origin_deg) * self.metres_per_degree @ self._axes.T
        )


def normalize_plot_name(name: str) -> tuple[str, ...]:
    """Return a matching key. `Plot 007`, `p7` and `7.0` match, as do `A-01` and `a1`; `1-11` and `11-1` do not."""
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", name.strip().casefold())
    tokens = re.findall(r"\d+|[^\W\d_]+", name)
    while len(tokens) > 1 and tokens[0] in NAME_PREFIXES:
        tokens.pop(0)
    return tuple(token.lstrip("0") or "0" for token in tokens)


def build_grid_plots(
    block: BaseGeometry,
    rotation_deg: float | None,
    shape: tuple[int, int],
    guard_plots: tuple[float, float],
    alleys_m: tuple[float, float] = (0, 0),
) -> list[Plot]:
    """Divide `block` into equal plots, numbered in row-major order from the top left.

    `shape` is the rows and columns of plots, which excludes the `guard_plots` rows and columns on each side.
    `alleys_m` is the gap between adjacent rows and between adjacent columns. No alley surrounds the block.
    """
    row_count, column_count = shape
    guard_rows, guard_columns = guard_plots
    if row_count * column_count > MAX_PLOT_COUNT:
        raise InputError(f"--grid has {row_count * column_count} plots; the limit is {MAX_PLOT_COUNT}.")
    frame = RotatedFrame.from_area(block, rotation_deg)
    left_m, bottom_m, right_m, top_m = frame.to_metres(block).bounds
    row_alley_m, column_alley_m = alleys_m
    column_step_m = (right_m - left_m + column_alley_m) / (column_count + 2 * guard_columns)
    row_step_m = (top_m - bottom_m + row_alley_m) / (row_count + 2 * guard_rows)
    if column_step_m <= column_alley_m or row_step_m <= row_alley_m:
        raise InputError("--alley leaves no area for the plots. Check it, and the size of the grid.")
    step_m = np.array([column_step_m, -row_step_m])
    plot_m = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (step_m + np.array([-column_alley_m, row_alley_m]))
    first_plot_m = np.array([left_m, top_m]) + np.array([guard_columns, guard_rows]) * step_m + plot_m
    plots = []
    for number, (row, column) in enumerate(np.ndindex(shape), 1):
        corners_deg = frame.to_degrees(first_plot_m + np.array([column, row]) * step_m)
        plots.append(Plot(str(number), shapely.Polygon(corners_deg), (row + 1, column + 1)))
    return plots


def read_plots(path: Path, id_attribute: str | None) -> list[Plot]:
    """Read plots from a vector file, named by `id_attribute` or the first of `ID_ATTRIBUTES` that all of them have."""
    features = _read_polygon_features(path)
    if len(features) > MAX_PLOT_COUNT:
        raise InputError(f"{path} has {len(features)} plots; the limit is {MAX_PLOT_COUNT}.")
    attribute_tables = [
        {"name": feature.name} | {_normalize_attribute(key): value for key, value in feature.properties.items()}
        for feature in features
    ]
    candidates = [_normalize_attribute(id_attribute)] if id_attribute else ID_ATTRIBUTES
    for attribute in candidates:
        names = ["" if table.get(attribute) is None else str(table[attribute]).strip() for table in attribute_tables]
        keys = [normalize_plot_name(name) for name in names]
        if not all(keys):
            continue
        if len(set(keys)) < len(keys):
            duplicate = next(name for index, name in enumerate(names) if keys[index] in keys[:index])
            raise InputError(
                f"{path} has two plots whose {attribute} is {duplicate!r}. Rename one, or pass another --id."
            )
        return [Plot(name, feature.geometry) for name, feature in zip(names, features, strict=True)]
    available = format_names(features[0].properties) or "none"
    raise InputError(f"{path} does not name every plot. Pass --id with the attribute that does; it has {available}.")


def read_area(path: Path) -> BaseGeometry:
    """Return the union of all polygons in a vector file."""
    return shapely.union_all([feature.geometry for feature in _read_polygon_features(path)])


def compute_short_side_m(area: BaseGeometry) -> float:
    """Return the shorter side of the minimum rotated rectangle around `area`."""
    left_m, bottom_m, right_m, top_m = RotatedFrame.from_area(area).to_metres(area).bounds
    return float(min(right_m - left_m, top_m - bottom_m))


def compute_chip_corners(area: BaseGeometry, tile_m: float) -> np.ndarray:
    """Return the (n, 3, 2) top left, top right and bottom left corners of squares spread evenly over `area`.

    If `tile_m` is 0, return the single rectangle around `area`.
    """
    frame = RotatedFrame.from_area(area)
    area_m = frame.to_metres(area)
    left_m, bottom_m, right_m, top_m = area_m.bounds
    if not tile_m:
        return frame.to_degrees(np.array([[(left_m, top_m), (right_m, top_m), (left_m, bottom_m)]]))
    if (right_m - left_m) * (top_m - bottom_m) > MAX_TILE_COUNT * tile_m**2:
        raise InputError(f"An area contains over {MAX_TILE_COUNT:,} squares of {tile_m:g} m. Pass a smaller area.")
    x_m, y_m = np.meshgrid(
        _compute_tile_starts(left_m, right_m, tile_m), _compute_tile_starts(bottom_m, top_m, tile_m)[::-1]
    )
    origins_m = np.column_stack([x_m.ravel(), y_m.ravel()])
    tiles_m = shapely.box(*origins_m.T, *(origins_m + tile_m).T)
    overlap_m2 = shapely.area(shapely.intersection(tiles_m, area_m))
    corners_m = origins_m[:, None] + np.array([(0, 1), (1, 1), (0, 0)]) * tile_m
    return frame.to_degrees(corners_m[overlap_m2 >= MIN_TILE_OVERLAP_FRACTION * tile_m**2])


def build_chip_outline(corners_deg: np.ndarray) -> shapely.Polygon:
    top_left, top_right, bottom_left = corners_deg
    return shapely.Polygon([top_left, top_right, top_right + bottom_left - top_left, bottom_left])


def inset_plot(plot: Plot, inset_m: float) -> BaseGeometry:
    area = buffer_geometry(plot.area, -inset_m) if inset_m else plot.area
    if not area.area:
        raise InputError(f"--inset {inset_m:g} leaves plot {plot.name} with no area. Pass a smaller value.")
    return area


def _compute_tile_starts(start_m: float, stop_m: float, tile_m: float) -> np.ndarray:
    """Space tiles evenly along one axis. They overlap if half a tile or more would otherwise be left uncovered."""
    tile_count = round((stop_m - start_m) / tile_m + 0.01)
    if tile_count <= 1:
        return np.array([(start_m + stop_m - tile_m) / 2])
    return np.linspace(start_m, stop_m - tile_m, tile_count)


def _read_polygon_features(path: Path) -> list[Feature]:
    """Read the features that have an area, repairing invalid polygons."""
    features = []
    for feature in read_features(path):
        polygons = extract_polygons(shapely.make_valid(feature.geometry))
        if polygons:
            features.append(Feature(shapely.union_all(polygons), feature.properties, feature.name))
    if not features:
        raise InputError(f"{path} contains no polygons. Draw the area as a polygon.")
    return features


def _normalize_attribute(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
