"""A prescription map, independent of the file format that it was read from."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.grid import Grid
from ground.geo.map_files import MapError
from ground.geo.zones import polygonize_mask

MAX_RATE_L_HA = 1e6


@dataclass(frozen=True)
class Prescription:
    description: str  # Which column, band or task the rates came from, and their unit.
    range_l_ha: tuple[float, float]
    sample_rates: Callable[
        [Grid], np.ndarray
    ]  # Returns float32 L/ha at each cell centre; NaN where the file has no rate.
    compute_outline: Callable[[], BaseGeometry]

    @cached_property
    def outline(self) -> BaseGeometry:
        """The area that has a rate, including a rate of zero."""
        return self.compute_outline()

    @classmethod
    def from_zones(cls, description: str, areas: Sequence[BaseGeometry], rates_l_ha: Sequence[float]) -> "Prescription":
        """Where zones overlap, the lowest rate applies."""
        rate_range = compute_rate_range(np.array(rates_l_ha, float))
        return cls(
            description, rate_range, lambda grid: grid.rasterize_areas(areas, rates_l_ha), lambda: _merge_zones(areas)
        )

    @classmethod
    def from_cells(cls, description: str, source_grid: Grid, rates_l_ha: np.ndarray) -> "Prescription":
        """`rates_l_ha` has the shape of `source_grid`, and is sampled by nearest neighbour."""
        padded_l_ha = np.pad(rates_l_ha.astype(np.float32), 1, constant_values=np.nan)

        def sample_rates(grid: Grid) -> np.ndarray:
            # Both grids are north-up, so the centres on the diagonal give the mapping of every row and column.
            diagonal = np.arange(max(grid.shape))[:, None] + 0.5
            source_cells = np.floor(source_grid.to_column_row(grid.to_lon_lat_deg(diagonal)))
            source_cells = source_cells.clip(-1, (source_grid.column_count, source_grid.row_count))
            columns, rows = source_cells.astype(int).T + 1
            return np.asarray(padded_l_ha[np.ix_(rows[: grid.row_count], columns[: grid.column_count])])

        def compute_outline() -> BaseGeometry:
            return polygonize_mask(source_grid, ~np.isnan(rates_l_ha))

        return cls(description, compute_rate_range(rates_l_ha), sample_rates, compute_outline)


def compute_rate_range(rates_l_ha: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum, ignoring NaN. Raises `MapError` if there is no rate or an invalid one."""
    if np.isnan(rates_l_ha).all():
        raise MapError("contains no rates, only empty values. Export the prescription again.")
    min_l_ha = float(np.nanmin(rates_l_ha))
    max_l_ha = float(np.nanmax(rates_l_ha))
    if min_l_ha < 0:
        raise MapError(f"has a negative rate, {min_l_ha:g} L/ha. Correct it, or mark it as no data.")
    if max_l_ha > MAX_RATE_L_HA:
        raise MapError(f"has an impossible rate, {max_l_ha:g} L/ha. Correct it, or mark it as no data.")
    return min_l_ha, max_l_ha


def _merge_zones(areas: Sequence[BaseGeometry]) -> BaseGeometry:
    """Try a coverage union first: it is many times faster, but correct only if zones share their edges exactly."""
    with suppress(shapely.errors.GEOSException):
        union = shapely.coverage_union_all(shapely.get_parts(areas))
        if math.isclose(union.area, shapely.area(areas).sum(), rel_tol=1e-7) and union.is_valid:
            return union
    return shapely.union_all(areas)
