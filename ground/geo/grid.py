"""A north-up grid of latitude and longitude, and rasterization of polygons onto it.

`LocalFrame` is linear in latitude and longitude, so a local metric grid converts to one exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry


class ScanlineSpans(NamedTuple):
    """Parallel arrays with an entry for each horizontal run of cell centres inside a polygon."""

    polygon_indices: np.ndarray
    rows: np.ndarray
    start_columns: np.ndarray
    stop_columns: np.ndarray  # Exclusive.


@dataclass(frozen=True)
class Grid:
    """Row 0 is the northernmost. `north_deg` and `west_deg` are the outer corner, and both steps are positive."""

    north_deg: float
    west_deg: float
    lat_step_deg: float
    lon_step_deg: float
    row_count: int
    column_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, self.column_count

    @property
    def south_deg(self) -> float:
        return self.north_deg - self.row_count * self.lat_step_deg

    @property
    def east_deg(self) -> float:
        return self.west_deg + self.column_count * self.lon_step_deg

    @property
    def affine(self) -> tuple[float, float, float, float, float, float]:
        """The transform from (column, row) to (longitude, latitude), in the order of `rasterio.Affine`."""
        return self.lon_step_deg, 0.0, self.west_deg, 0.0, -self.lat_step_deg, self.north_deg

    def to_lon_lat_deg(self, column_row: np.ndarray) -> np.ndarray:
        """Convert (..., 2) grid coordinates, in which integers are cell corners, to longitude and latitude."""
        return np.asarray(column_row * (self.lon_step_deg, -self.lat_step_deg) + (self.west_deg, self.north_deg))

    def to_column_row(self, lon_lat_deg: np.ndarray) -> np.ndarray:
        """Convert (..., 2) longitudes and latitudes to fractional grid coordinates."""
        return np.asarray((lon_lat_deg - (self.west_deg, self.north_deg)) / (self.lon_step_deg, -self.lat_step_deg))

    def rasterize_areas(self, areas: Sequence[BaseGeometry], values: Sequence[float]) -> np.ndarray:
        """Return, as float32, the lowest value among the areas that contain each cell's centre, or NaN if none does."""
        cells = np.full(self.shape, np.nan, np.float32)
        polygons, area_indices = shapely.get_parts(areas, return_index=True)
        spans = self._compute_spans(polygons)
        span_values = np.asarray(values, float)[area_indices][spans.polygon_indices]
        order = np.argsort(-span_values, kind="stable")  # The lowest value is written last.
        for row, start, stop, value in zip(
            spans.rows[order].tolist(),
            spans.start_columns[order].tolist(),
            spans.stop_columns[order].tolist(),
            span_values[order].tolist(),
            strict=True,
        ):
            cells[row, start:stop] = value
        return cells

    def _compute_spans(self, polygons: np.ndarray) -> ScanlineSpans:
        """Intersect every polygon edge with the rows of cell centres, and pair the crossings by the even-odd rule."""
        rings, polygon_by_ring = shapely.get_rings(polygons, return_index=True)
        vertices, ring_by_vertex = shapely.get_coordinates(rings, return_index=True)
        x, y = (self.to_column_row(vertices) - 0.5).T  # Integers are now cell centres.
        next_row = np.ceil(y).clip(0, self.row_count).astype(int)

        # Edge i joins vertices i and i + 1, if they belong to the same ring.
        crossing_counts = np.where(np.diff(ring_by_vertex) == 0, np.abs(np.diff(next_row)), 0)
        first_crossings = crossing_counts.cumsum() - crossing_counts

        # The remaining arrays have an entry for each crossing.
        edges = np.repeat(np.arange(len(crossing_counts)), crossing_counts)
        rows = np.minimum(next_row[edges], next_row[edges + 1]) + np.arange(len(edges)) - first_crossings[edges]
        crossing_x = x[edges] + (rows - y[edges]) * np.diff(x)[edges] / np.diff(y)[edges]
        columns = np.ceil(crossing_x).clip(0, self.column_count).astype(int)
        polygon_indices = polygon_by_ring[ring_by_vertex[edges]]
        order = np.lexsort((columns, rows, polygon_indices))
        entries = order[::2]
        exits = order[1::2]
        return ScanlineSpans(polygon_indices[entries], rows[entries], columns[entries], columns[exits])
