"""Ground elevation from a GeoTIFF, and the waypoints that a straight leg needs to follow it."""

import math
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import PositionNE
from edge.common.errors import InputError
from ground.geo.geotiff import open_geotiff
from ground.geo.raster import Raster
from ground.jobs.planning.polylines import to_coordinates

SAMPLE_SPACING_M = 1.0
HEIGHT_TOLERANCE_M = 0.25
WINDOW_MARGIN_M = 100  # for detours outside the field
MAX_SLOPE = 1.0
ELEVATION_RANGE_M = (-450, 6000)
METRES_BY_UNIT = {
    **dict.fromkeys(("", "m", "metre", "meter", "metres", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "us survey foot"), 0.3048),
}


class Terrain:
    def __init__(self, path: Path, origin: LocalFrame, area: BaseGeometry) -> None:
        """Read the part of `path` around `area`, which is in metres from `origin`."""
        self._path = path
        self._origin = origin
        with open_geotiff(path) as dataset:
            unit = (dataset.units[0] or "").lower()
            if dataset.count != 1 or dataset.dtypes[0] == "uint8" or unit not in METRES_BY_UNIT:
                raise InputError(f"{path} is not an elevation model. Pass a GeoTIFF with one band, in metres or feet.")
            self._raster = Raster(path, dataset)
            corners_m = shapely.get_coordinates(area.envelope.buffer(WINDOW_MARGIN_M, join_style="mitre"))
            window = self._raster.compute_window(self._raster.to_pixel_coordinates(origin.unproject_points(corners_m)))
            if window is None:
                raise InputError(f"{path} does not cover the field. Pass this field's elevation model.")
            pixels, is_valid = self._raster.read_window(window)
            elevations_m = (
                pixels[..., 0].astype(np.float32) * dataset.scales[0] + dataset.offsets[0]
            ) * METRES_BY_UNIT[unit]
        is_valid &= (elevations_m > ELEVATION_RANGE_M[0]) & (elevations_m < ELEVATION_RANGE_M[1])
        # Half a pixel at each edge has no further neighbour to interpolate with.
        self._elevations_m = np.pad(np.where(is_valid, elevations_m, np.nan), 1, mode="edge")
        self._window = window

    def sample_elevations_m(self, positions: np.ndarray) -> np.ndarray:
        """Interpolate bilinearly. Raises `InputError` at a position that has no elevation."""
        pixels = self._raster.to_pixel_coordinates(self._origin.unproject_points(to_coordinates(positions)))
        pixels -= self._window.origin_px
        size_px = self._window.shape[::-1]
        is_covered = ((pixels >= 0) & (pixels <= size_px)).all(axis=1)
        pixels = pixels.clip(0, size_px) + 0.5
        columns, rows = pixels.astype(int).T
        column_weights, row_weights = (pixels % 1).T
        upper_m, lower_m = (
            self._elevations_m[row, columns] * (1 - column_weights)
            + self._elevations_m[row, columns + 1] * column_weights
            for row in (rows, rows + 1)
        )
        elevations_m = np.where(is_covered, upper_m * (1 - row_weights) + lower_m * row_weights, np.nan)
        if np.isnan(elevations_m).any():
            raise InputError(
                f"{self._path} has no elevation at {self._format_position(positions[np.isnan(elevations_m)][0])}, "
                "which is on the route. Pass a model that covers the field and --home."
            )
        return elevations_m

    def compute_profile(self, start: PositionNE, end: PositionNE) -> list[tuple[PositionNE, float]]:
        """Return positions after `start`, up to `end`, with elevations that describe the leg within the tolerance."""
        length_m = abs(end - start)
        fractions = np.linspace(0, 1, math.ceil(length_m / SAMPLE_SPACING_M) + 2)
        positions = start + (end - start) * fractions
        elevations_m = self.sample_elevations_m(positions)
        is_steep = np.abs(np.diff(elevations_m)) > MAX_SLOPE * SAMPLE_SPACING_M
        if is_steep.any():
            raise InputError(
                f"{self._path} is steeper than 45 degrees at {self._format_position(positions[:-1][is_steep][0])}. "
                "Exclude that ground, or pass a model of the bare ground, without trees and buildings."
            )
        kept_indices = [0, len(fractions) - 1]
        while True:
            errors_m = np.abs(elevations_m - np.interp(fractions, fractions[kept_indices], elevations_m[kept_indices]))
            if errors_m.max() <= HEIGHT_TOLERANCE_M:
                return [(complex(positions[index]), float(elevations_m[index])) for index in kept_indices[1:]]
            kept_indices = sorted([*kept_indices, int(errors_m.argmax())])

    def _format_position(self, position: PositionNE) -> str:
        lat_deg, lon_deg = self._origin.to_lat_lon_deg(position)
        return f"{lat_deg:.6f}, {lon_deg:.6f}"
