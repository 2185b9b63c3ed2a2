"""The ground footprint of one camera frame, and the quality of its view of each cell.

Ground positions are complex numbers, north + east * 1j, in metres.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibration.geometry.camera import Camera, is_in_frame
from calibration.solvers.motion_model import MIN_HEIGHT_M
from edge.core.frame_scheduler import MAX_RANGE_TO_HEIGHT_RATIO
from edge.perception.orthorectify import orthorectify_frame
from ground.geo.local_grid import LocalGrid
from ground.survey.tiles import pad_grid, split_by_tile

MAX_HEIGHT_M = 300.0
SHARP_PX_PER_CELL = 4  # A view with fewer pixels across a cell has less weight.
MIN_USABLE_FRACTION = 0.05  # Of the sample points.
SAMPLES_PER_SIDE = 17
_SAMPLE_STEPS = np.linspace(0, 1, SAMPLES_PER_SIDE)
# (3, samples) homogeneous image coordinates of a regular lattice, as fractions of the frame's width and height.
_SAMPLE_POINTS = np.stack(
    [*np.meshgrid(_SAMPLE_STEPS, _SAMPLE_STEPS), np.ones((SAMPLES_PER_SIDE, SAMPLES_PER_SIDE))]
).reshape(3, -1)


class CameraLocation(NamedTuple):
    nadir_m: complex
    height_m: float


@dataclass(frozen=True, eq=False)
class FrameFootprint:
    camera: Camera
    pixel_from_ground: np.ndarray  # The homography from (north, east) metres to pixels.

    @cached_property
    def _location(self) -> CameraLocation:
        # The columns are the north and east axes, and the position of the ground origin, in camera coordinates.
        north, east, origin = np.linalg.solve(self.camera.pixel_from_ray, self.pixel_from_ground).T
        return CameraLocation(-complex(north @ origin, east @ origin), float(np.cross(north, east) @ origin))

    @property
    def gsd_m(self) -> float:
        return self._location.height_m / float(self.camera.pixel_from_ray[0, 0])

    @property
    def _max_range_m(self) -> float:
        """The distance from the nadir beyond which a view is too oblique."""
        return 1 + MAX_RANGE_TO_HEIGHT_RATIO * self._location.height_m

    @cached_property
    def sample_positions_m(self) -> np.ndarray:
        """The ground position of each sample point; NaN where it is above the horizon or out of range."""
        if not MIN_HEIGHT_M <= self._location.height_m <= MAX_HEIGHT_M:
            return np.full(_SAMPLE_POINTS.shape[1], np.nan, complex)
        pixels = _SAMPLE_POINTS * [[self.camera.width_px], [self.camera.height_px], [1]]
        north, east, inverse_depth = np.linalg.solve(self.pixel_from_ground, pixels)
        positions_m = (north + 1j * east) / np.maximum(inverse_depth, 1e-9)
        return np.where(np.abs(positions_m - self._location.nadir_m) <= self._max_range_m, positions_m, np.nan)

    @property
    def is_usable(self) -> bool:
        return bool(np.isfinite(self.sample_positions_m).mean() > MIN_USABLE_FRACTION)

    def compute_displacement(self, previous: "FrameFootprint") -> float:
        """Return the mean image motion of the ground since `previous`, as a fraction of the frame's width or height."""
        is_valid = np.isfinite(self.sample_positions_m)
        positions_m = self.sample_positions_m[is_valid]
        ground_points = np.stack([positions_m.real, positions_m.imag, np.ones(len(positions_m))])
        x, y, depth = previous.pixel_from_ground @ ground_points
        previous_points = np.stack([x / self.camera.width_px, y / self.camera.height_px]) / np.maximum(depth, 1e-9)
        return float(np.abs(previous_points - _SAMPLE_POINTS[:2, is_valid]).max(axis=0).mean())

    def iterate_regions(self, cell_size_m: float) -> Iterator[tuple[LocalGrid, np.ndarray]]:
        """Yield each visible region, split at tile boundaries, with the weights of its cells."""
        positions_m = self.sample_positions_m[np.isfinite(self.sample_positions_m)]
        bounds_m = positions_m.imag.min(), positions_m.real.min(), positions_m.imag.max(), positions_m.real.max()
        # If the range limit clips the frame, usable ground extends beyond the outermost valid sample.
        is_clipped = len(positions_m) < len(self.sample_positions_m)
        margin_cells = round(self._max_range_m / cell_size_m / 5) if is_clipped else 0
        for region in split_by_tile(pad_grid(LocalGrid.from_bounds(bounds_m, cell_size_m, np.inf), margin_cells)):
            weights = self.compute_weights(region)
            if weights.any():
                yield region, weights

    def compute_visibility(self, grid: LocalGrid) -> np.ndarray:
        """Return a boolean mask of the cells whose four corners are in the frame."""
        corner_rows = np.arange(grid.shape[0] + 1)[:, None] - 0.5
        corner_columns = np.arange(grid.shape[1] + 1) - 0.5
        size_px = self.camera.width_px, self.camera.height_px
        is_corner_visible = is_in_frame(self._compute_pixel_from_raster(grid, 1), corner_columns, corner_rows, size_px)
        is_edge_visible = is_corner_visible[1:] & is_corner_visible[:-1]
        return np.asarray(is_edge_visible[:, 1:] & is_edge_visible[:, :-1])

    def compute_weights(self, grid: LocalGrid) -> np.ndarray:
        """Return each cell's view quality, from 0 (unusable) to 1.

        It peaks at the nadir, where an error in height displaces a cell least and tall plants do not lean.
        """
        nadir_m, height_m = self._location
        centres_m = grid.compute_cell_centres_m(np.arange(grid.shape[0])[:, None], np.arange(grid.shape[1]))
        distance_m = np.abs(centres_m - nadir_m)
        sharpness = min(grid.cell_size_m / SHARP_PX_PER_CELL / self.gsd_m, 1) ** 2
        is_usable = self.compute_visibility(grid) & (distance_m <= self._max_range_m)
        weights = np.where(is_usable, sharpness, 0.0) / (1 + (distance_m / height_m) ** 2) ** 4
        return np.asarray(weights, np.float32)

    def orthorectify_frame(self, frame: np.ndarray, grid: LocalGrid, px_per_cell: float) -> np.ndarray:
        """Return a north-up BGR image of `grid`, corrected for lens distortion and colour gains."""
        row_count = round(grid.shape[0] * px_per_cell)
        column_count = round(grid.shape[1] * px_per_cell)
        pixel_from_raster = self._compute_pixel_from_raster(grid, px_per_cell)
        return orthorectify_frame(
            frame, pixel_from_raster, row_count, column_count, self.camera.lens, self.camera.gains_bgr
        )

    def _compute_pixel_from_raster(self, grid: LocalGrid, px_per_cell: float) -> np.ndarray:
        """Return the homography to frame pixels from a raster of `grid`, in which integers are pixel centres."""
        step_m = grid.cell_size_m / px_per_cell
        ground_from_raster = [
            [0, -step_m, grid.north_m - step_m / 2],
            [step_m, 0, grid.west_m + step_m / 2],
            [0, 0, 1],
        ]
        return np.asarray(self.pixel_from_ground @ ground_from_raster)
