"""A north-up grid of square cells in a local metric frame, on which coverage is counted and drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.geodesy import LocalFrame
from edge.core.events import SwathSegment
from edge.core.rasterize import find_covered_cells
from ground.geo.grid import Grid

CELL_SIZE_STEPS_PER_M = 20  # An automatically chosen cell size is a multiple of 5 cm.


def to_local_metres(geometry: BaseGeometry, origin: LocalFrame) -> BaseGeometry:
    """Convert (longitude, latitude) coordinates to metres (east, north) of `origin`."""
    return shapely.transform(geometry, origin.project_points)


@dataclass(frozen=True)
class LocalGrid:
    """A rectangle of cells whose edges lie an integer number of cells from the origin. Row 0 is the northernmost."""

    top: int  # The north edge, in cells north of the origin.
    left: int  # The west edge, in cells east of the origin.
    shape: tuple[int, int]  # Rows and columns.
    cell_size_m: float  # The side of a cell.

    @classmethod
    def from_bounds(cls, bounds_m: Sequence[float], min_cell_size_m: float, max_cell_count: float) -> "LocalGrid":
        """Cover `bounds_m` (west, south, east, north) with a margin of one cell.

        Cells are enlarged beyond `min_cell_size_m` until the bounds contain at most `max_cell_count` of them.
        """
        west_m, south_m, east_m, north_m = bounds_m
        required_size_m = math.sqrt((east_m - west_m) * (north_m - south_m) / max_cell_count)
        cell_size_m = max(min_cell_size_m, math.ceil(CELL_SIZE_STEPS_PER_M * required_size_m) / CELL_SIZE_STEPS_PER_M)
        top = math.ceil(north_m / cell_size_m) + 1
        left = math.floor(west_m / cell_size_m) - 1
        bottom = math.floor(south_m / cell_size_m) - 1
        right = math.ceil(east_m / cell_size_m) + 1
        return cls(top, left, (top - bottom, right - left), cell_size_m)

    @property
    def north_m(self) -> float:
        return self.top * self.cell_size_m

    @property
    def west_m(self) -> float:
        return self.left * self.cell_size_m

    def to_lat_lon_grid(self, origin: LocalFrame) -> Grid:
        """Return the same cells in latitude and longitude."""
        north_deg, west_deg = origin.to_lat_lon_deg(complex(self.north_m, self.west_m))
        next_lat_deg, next_lon_deg = origin.to_lat_lon_deg(
            complex(self.north_m - self.cell_size_m, self.west_m + self.cell_size_m)
        )
        return Grid(north_deg, west_deg, north_deg - next_lat_deg, (next_lon_deg - west_deg) % 360, *self.shape)

    def compute_cell_centres_m(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the centres of the cells as `PositionNE` values."""
        return np.asarray((self.top - rows - 0.5 + 1j * (self.left + columns + 0.5)) * self.cell_size_m)

    def find_cells(self, positions_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of `PositionNE` values, clamped to the grid."""
        rows = self.top - positions_m.real / self.cell_size_m
        columns = positions_m.imag / self.cell_size_m - self.left
        return np.clip(rows, 0, self.shape[0] - 1).astype(int), np.clip(columns, 0, self.shape[1] - 1).astype(int)

    def rasterize_area(self, area_m: BaseGeometry) -> np.ndarray:
        """Return a boolean mask of the cells whose centres lie in `area_m`, given in metres (east, north)."""
        metric_grid = Grid(self.north_m, self.west_m, self.cell_size_m, self.cell_size_m, *self.shape)
        return np.asarray(metric_grid.rasterize_areas([area_m], [1]) == 1)

    def find_swath_cells(self, segments: Sequence[SwathSegment]) -> tuple[np.ndarray, np.ndarray]:
        """Return the segment index and the flat cell index of every grid cell that a swath segment covers."""
        segment_indices, north_cells, east_cells = find_covered_cells(segments, self.cell_size_m)
        rows = self.top - 1 - north_cells
        columns = east_cells - self.left
        is_on_grid = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        return segment_indices[is_on_grid], (rows * self.shape[1] + columns)[is_on_grid]
