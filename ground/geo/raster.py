"""Windowed reading of a GeoTIFF in any coordinate system, addressed by WGS 84 longitude and latitude."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj
import shapely
from rasterio.enums import MaskFlags
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.geo.feature import compute_metres_per_degree
from ground.geo.geotiff import RasterioDataset, translate_read_errors
from ground.geo.grid import Grid
from ground.geo.map_files import translate_map_errors
from ground.geo.projection import to_wgs84

MAX_WINDOW_BYTES = 256 << 20


class PixelWindow(NamedTuple):
    """A rectangle of pixels. `bottom` and `right` are exclusive."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def origin_px(self) -> tuple[int, int]:
        """The (column, row) of the top left corner."""
        return self.left, self.top


class Raster:
    """A georeferenced view of a dataset from `open_geotiff`. It is usable while the dataset is open."""

    def __init__(self, path: Path, dataset: RasterioDataset) -> None:
        if not dataset.crs or dataset.transform.is_identity or dataset.transform.is_degenerate:
            raise InputError(f"{path} is not georeferenced. Export it as a GeoTIFF with its coordinate system.")
        self.path = path
        self.dataset = dataset
        crs_from_pixel = np.reshape(dataset.transform[:6], (2, 3))
        self._pixel_from_crs = np.reshape((~dataset.transform)[:6], (2, 3))
        width, height = dataset.width, dataset.height
        corners_px = np.array([(0, 0, 1), (width, 0, 1), (width, height, 1), (0, height, 1)])
        with translate_map_errors(path):
            self.outline = to_wgs84(shapely.Polygon(corners_px @ crs_from_pixel.T), dataset.crs.to_wkt())
        if not (np.abs(self.outline.bounds) <= (180, 90, 180, 90)).all():
            raise InputError(f"{path} has coordinates outside the range of its coordinate system. Export it again.")
        self._crs_from_wgs84 = pyproj.Transformer.from_crs(4326, dataset.crs.to_wkt(), always_xy=True)
        self.metres_per_degree = compute_metres_per_degree(self.outline)
        self.gsd_m = float(np.sqrt(self.outline.area * self.metres_per_degree.prod() / width / height))

        # The rows of a projected raster are rotated from true east, anticlockwise, by up to a few degrees.
        top_edge_m = np.diff(shapely.get_coordinates(self.outline)[:2], axis=0)[0] * self.metres_per_degree
        self.rotation_deg = float(np.degrees(np.arctan2(top_edge_m[1], top_edge_m[0])))

        mask_flags = dataset.mask_flag_enums[0]
        self.declares_no_data = MaskFlags.all_valid not in mask_flags
        self._has_mask_band = MaskFlags.per_dataset in mask_flags and MaskFlags.alpha not in mask_flags
        self._alpha_bands = [index for index, band in enumerate(dataset.colorinterp) if band.name == "alpha"]

    def to_pixel_coordinates(self, lon_lat_deg: np.ndarray) -> np.ndarray:
        """Convert (..., 2) positions to (column, row). Integers are pixel corners."""
        projected = np.stack(self._crs_from_wgs84.transform(lon_lat_deg[..., 0], lon_lat_deg[..., 1]), axis=-1)
        projected = np.nan_to_num(projected, posinf=1e12, neginf=-1e12)
        return np.asarray(projected @ self._pixel_from_crs[:, :2].T + self._pixel_from_crs[:, 2])

    def compute_window(self, points_px: np.ndarray) -> PixelWindow | None:
        """Bound (..., 2) points with a margin of one pixel, clipped to the raster. Return None if that is empty."""
        points_px = points_px.reshape(-1, 2)
        size_px = (self.dataset.width, self.dataset.height)
        left, top = np.clip(np.floor(points_px.min(axis=0)) - 1, 0, size_px).astype(int).tolist()
        right, bottom = np.clip(np.ceil(points_px.max(axis=0)) + 1, 0, size_px).astype(int).tolist()
        return PixelWindow(top, bottom, left, right) if top < bottom and left < right else None

    def read_window(self, window: PixelWindow) -> tuple[np.ndarray, np.ndarray]:
        """Return the stored (rows, columns, bands) values, and a boolean mask of the pixels declared valid."""
        dataset = self.dataset
        shape = (*window.shape, dataset.count)
        dtype = np.dtype(dataset.dtypes[0].replace("complex_int16", "c8"))
        if dtype.kind not in "uif":
            raise InputError(f"{self.path} contains complex numbers. Pass an orthomosaic or an index layer.")
        if np.prod(shape) * dtype.itemsize > MAX_WINDOW_BYTES:
            raise InputError(
                f"An area of {shape[1]} x {shape[0]} pixels of {self.path} is too large for one image. "
                "Use smaller plots or tiles, or export it at a lower resolution."
            )
        pixels = np.empty(shape, dtype)
        ranges = (window.top, window.bottom), (window.left, window.right)
        with translate_read_errors(self.path):
            dataset.read(window=ranges, out=pixels.transpose(2, 0, 1))
            if self._has_mask_band:
                return pixels, dataset.read_masks(1, window=ranges) > 0
        # `read_masks` would decode the pixels again, and recognizes alpha only as the second or fourth band.
        is_valid = pixels[..., self._alpha_bands[0]] > 0 if self._alpha_bands else np.ones(window.shape, bool)
        if dataset.nodata is not None:
            data_bands = [band for band in range(dataset.count) if band not in self._alpha_bands]
            # One band of a valid pixel can be 0, or any 8-bit level. It cannot be a sentinel such as 65535.
            combine = np.logical_or if dataset.nodata == 0 or dtype.itemsize == 1 else np.logical_and
            is_valid &= combine.reduce([pixels[..., band] != dataset.nodata for band in data_bands])
        return pixels, is_valid

    def read_area(self, area: BaseGeometry) -> np.ndarray:
        """Return (pixels, bands) of the valid pixels centred in `area`, or else of the pixel under its centroid."""
        area_px = shapely.transform(area, self.to_pixel_coordinates)
        window = self.compute_window(shapely.get_coordinates(area_px))
        if window is None:
            return np.empty((0, self.dataset.count), self.dataset.dtypes[0])
        pixels, is_valid = self.read_window(window)
        is_inside = rasterize_area(area_px, window.shape, window.origin_px)
        if not is_inside.any():
            one_pixel_square = area_px.centroid.buffer(0.501, cap_style="square")
            is_inside = rasterize_area(one_pixel_square, window.shape, window.origin_px)
        return np.asarray(pixels[is_valid & is_inside])

    def read_points(self, points_px: np.ndarray) -> np.ndarray:
        """Return (points, bands) of the valid pixels under (n, 2) positions in pixel coordinates."""
        points_px = points_px[((points_px >= 0) & (points_px < self.dataset.shape[::-1])).all(axis=1)]
        window = self.compute_window(points_px) if len(points_px) else None
        if window is None:
            return np.empty((0, self.dataset.count), self.dataset.dtypes[0])
        pixels, is_valid = self.read_window(window)
        columns, rows = (points_px - window.origin_px).astype(int).T
        return np.asarray(pixels[rows, columns][is_valid[rows, columns]])


def rasterize_area(area_px: BaseGeometry, shape: tuple[int, ...], origin_px: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Return a mask of the pixels centred in `area_px`, for an image whose corner is at (column, row) `origin_px`.

    On a small tile this is several times faster than GDAL's rasterizer.
    """
    left, top = origin_px
    pixel_grid = Grid(top, left, -1, 1, shape[0], shape[1])  # A step of -1 makes y increase with the row.
    return np.asarray(np.isfinite(pixel_grid.rasterize_areas([area_px], [0])))
