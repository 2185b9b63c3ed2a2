"""Counts the targets that a spot model found under the nozzles, by what happened to them."""

from collections.abc import Iterable

import numpy as np
import shapely

from calibration.geometry.position import to_xy_arrays
from edge.core.events import DRY, UNCERTAIN, UNCOMMANDED, CoverageEvent, CropGrid, SwathSegment
from edge.core.reasons import Reason
from edge.core.spot_targets import TARGET_SCORE_THRESHOLD, is_large_enough
from ground.jobs.strip_table import build_strip_table
from ground.reports.summary_schema import TargetCounts
from models.spray.spot_settings import SpotSettings

MIN_SPRAYED_FRACTION = 0.5  # of the part of a target that was in the swath
# Targets on this ground were not the flight's to spray, or the state repeats another segment's ground.
UNCOUNTED_STATES = (
    Reason.BOUNDARY,
    Reason.DOWNWIND_BUFFER,
    Reason.NOT_PRESCRIBED,
    Reason.ALREADY_SPRAYED,
    DRY,
    UNCERTAIN,
    UNCOMMANDED,
)


class TargetCounter:
    """A cell counts as a target if it was one in the last grid that had a view of it."""

    def __init__(self, settings: SpotSettings) -> None:
        self._settings = settings
        self._cell_size_m = 0.0
        self._pending_cells = np.zeros((0, 2), np.int32)  # global rows and columns, from the latest grid
        self._final_cells: list[np.ndarray] = []

    def add_grid(self, grid: CropGrid) -> None:
        self._cell_size_m = grid.cell_size_m
        corner_cell = np.rint(np.array([grid.corner_m.real, grid.corner_m.imag]) / grid.cell_size_m).astype(np.int32)
        if len(self._pending_cells):
            local_cells = self._pending_cells - corner_cell
            has_view = ((local_cells >= 0) & (local_cells < grid.view_counts.shape)).all(axis=1)
            has_view[has_view] = grid.view_counts[tuple(local_cells[has_view].T)] > 0
            if not has_view.all():
                self._final_cells.append(self._pending_cells[~has_view])
        self._pending_cells = np.argwhere(grid.spray_scores > TARGET_SCORE_THRESHOLD).astype(np.int32) + corner_cell

    def count_targets(self, coverage_events: Iterable[CoverageEvent]) -> TargetCounts:
        strips = [entry for entry in coverage_events if isinstance(entry, SwathSegment)]
        targets = self._build_target_outlines()
        swath_m2 = _measure_covered_areas_m2(targets, [each for each in strips if each.state not in UNCOUNTED_STATES])
        wet_m2 = _measure_covered_areas_m2(targets, [each for each in strips if each.state == Reason.CROP])
        wet_m2 -= _measure_covered_areas_m2(targets, [each for each in strips if each.state == DRY])
        west_m, south_m, east_m, north_m = shapely.bounds(targets).T
        is_large = is_large_enough(np.maximum(east_m - west_m, north_m - south_m), self._settings)
        is_in_swath = swath_m2 >= self._cell_size_m**2 / 2
        is_sprayed = wet_m2 >= MIN_SPRAYED_FRACTION * swath_m2
        return {
            "sprayed": int(np.count_nonzero(is_in_swath & is_large & is_sprayed)),
            "missed": int(np.count_nonzero(is_in_swath & is_large & ~is_sprayed)),
            "undersized": int(np.count_nonzero(is_in_swath & ~is_large)),
            "min_size_m": self._settings.min_size_m,
        }

    def _build_target_outlines(self) -> np.ndarray:
        """Return a geometry for each 8-connected group of cells, with x as metres east and y as metres north."""
        cells = np.unique(np.concatenate([*self._final_cells, self._pending_cells]), axis=0)
        if not len(cells):
            return np.zeros(0, object)
        is_run_start = np.r_[True, (np.diff(cells, axis=0) != (0, 1)).any(axis=1)]
        first_cells = cells[is_run_start] @ (1, 1j)
        last_cells = cells[np.roll(is_run_start, -1)] @ (1, 1j)
        # Runs are enlarged so that diagonal neighbours merge. The enlargement is within the tolerance of a size.
        half_cell = (0.5 + 1e-6) * (1 + 1j)
        runs = shapely.box(
            *to_xy_arrays((first_cells - half_cell) * self._cell_size_m),
            *to_xy_arrays((last_cells + half_cell) * self._cell_size_m),
        )
        return np.asarray(shapely.get_parts(shapely.union_all(runs)))


def _measure_covered_areas_m2(targets: np.ndarray, strips: list[SwathSegment]) -> np.ndarray:
    """Return the area of each target that the strips cover."""
    areas_m2 = np.zeros(len(targets))
    if not (len(targets) and strips):
        return areas_m2
    table = build_strip_table(strips)
    tracks = shapely.linestrings(*to_xy_arrays(np.column_stack([table["start"], table["end"]])))
    rectangles = shapely.buffer(tracks, table["width_m"] / 2, cap_style="flat")
    target_indices, strip_indices = shapely.STRtree(rectangles).query(targets, predicate="intersects")
    np.add.at(
        areas_m2, target_indices, shapely.area(shapely.intersection(targets[target_indices], rectangles[strip_indices]))
    )
    return areas_m2
