"""A fast mosaic without feature matching: frames are positioned by the log, and each cell takes its best view."""

from collections.abc import Callable
from typing import IO

import cv2
import numpy as np

from edge.common.errors import InputError
from ground.geo.local_grid import LocalGrid
from ground.survey.flight import ProgressCallback, SurveyFlight
from ground.survey.frame_footprint import FrameFootprint
from ground.survey.tiles import DEFAULT_CELL_SIZE_M, TileStore, merge_extents

# Takes a footprint, its frame, a region within one tile, and the weights of the region's cells.
ViewCallback = Callable[[FrameFootprint, np.ndarray, LocalGrid, np.ndarray], None]


class FlightMosaic:
    """If `region_filter` is given, only the regions for which it returns True are stored."""

    def __init__(
        self,
        px_per_cell: int,
        spill_file: IO[bytes],
        region_filter: Callable[[LocalGrid], bool] | None = None,
        cell_size_m: float = DEFAULT_CELL_SIZE_M,
    ) -> None:
        self.cell_size_m = cell_size_m
        self.px_per_cell = px_per_cell
        self._region_filter = region_filter
        cell_dtype = np.dtype([("weight", np.float32), ("pixels", np.uint8, (px_per_cell, px_per_cell, 3))])
        self.tiles = TileStore(cell_dtype, spill_file)
        self.covered_cell_count = 0

    def add_flight(
        self, flight: SurveyFlight, report_progress: ProgressCallback, on_view: ViewCallback | None = None
    ) -> LocalGrid:
        """Add all keyframes of `flight`, and return their extent. `on_view` is called for every visible region."""
        extent = None
        for footprint, frame in flight.iterate_keyframes(report_progress):
            for region, weights in footprint.iterate_regions(self.cell_size_m):
                extent = merge_extents(extent or region, region)
                if self._region_filter is None or self._region_filter(region):
                    self._add_view(footprint, frame, region, weights)
                if on_view:
                    on_view(footprint, frame, region, weights)
        if extent is None:
            raise InputError(
                f"No frame of {flight.name} has a known position, a height of 1 to 300 m and a view within 45 degrees "
                "of straight down. Check the log, the time of the first frame and the rig's camera."
            )
        return extent

    def read_image(self, grid: LocalGrid) -> tuple[np.ndarray, np.ndarray]:
        """Return the BGR image of `grid`, and a boolean mask of its pixels with data. The others are black."""
        cells = self.tiles.read(grid)
        side_px = self.px_per_cell
        image = cells["pixels"].swapaxes(1, 2).reshape(grid.shape[0] * side_px, grid.shape[1] * side_px, 3)
        has_data = (cells["weight"] > 0).repeat(side_px, axis=0).repeat(side_px, axis=1)
        return np.ascontiguousarray(image), has_data

    def _add_view(self, footprint: FrameFootprint, frame: np.ndarray, region: LocalGrid, weights: np.ndarray) -> None:
        """Replace the pixels of the cells for which this view has the highest weight so far."""
        cells = self.tiles.get_view(region)
        is_better = weights > cells["weight"]
        if not is_better.any():
            return
        left, top, column_count, row_count = cv2.boundingRect(is_better.view(np.uint8))
        bounding_grid = LocalGrid(region.top - top, region.left + left, (row_count, column_count), region.cell_size_m)
        side_px = self.px_per_cell
        raster = footprint.orthorectify_frame(frame, bounding_grid, side_px)
        pixels_by_cell = raster.reshape(row_count, side_px, column_count, side_px, 3).swapaxes(1, 2)
        cells["pixels"][is_better] = pixels_by_cell[is_better[top : top + row_count, left : left + column_count]]
        self.covered_cell_count += int(np.count_nonzero(cells["weight"][is_better] == 0))
        cells["weight"][is_better] = weights[is_better]
