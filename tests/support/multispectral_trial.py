"""A small simulated trial with alleys, as a four-band camera with no blue band records it."""

from dataclasses import dataclass

import numpy as np
import rasterio

from calibration.geometry.geodesy import LocalFrame
from ground.tables.table import write_csv
from sim.datasets.rasters import write_lon_lat_raster

ORIGIN = LocalFrame(47.2, 15.3)  # The north-west corner.
GSD_M = 0.1
PLOT_PX = 40
ALLEY_PX = 20  # Also the width of the soil around the plots.
PLOT_SHAPE = (3, 4)
SOIL = 3  # The level of a pixel outside the plots.
LAYOUT_OPTIONS = ("--grid", "3x4", "--size", "22x16", "--alley", "2")
BAND_NAMES = ("Green", "Red", "RedEdge", "NIR")
# The reflectance of the low, medium and high levels, and of soil.
REFLECTANCE = np.array(
    [(0.13, 0.09, 0.28, 0.40), (0.10, 0.06, 0.25, 0.46), (0.07, 0.035, 0.21, 0.52), (0.14, 0.18, 0.21, 0.25)]
)
SPAD_BY_LEVEL = (32, 44, 56)


def write_bands(path, pixels, band_names=(), scale=1.0, offset=0.0, **creation_options):
    north, west = ORIGIN.to_lat_lon_deg(0j)
    south, east = ORIGIN.to_lat_lon_deg(complex(-pixels.shape[0], pixels.shape[1]) * GSD_M)
    write_lon_lat_raster(path, pixels, (west, south, east, north), **creation_options)
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = band_names or [""] * dataset.count
        dataset.scales = [scale] * dataset.count
        dataset.offsets = [offset] * dataset.count
    return path


@dataclass(frozen=True)
class MultispectralTrial:
    plot_levels: np.ndarray
    pixel_levels: np.ndarray
    reflectance: np.ndarray

    @classmethod
    def from_seed(cls, seed):
        """A fifth of each plot is soil between its rows."""
        rng = np.random.default_rng(seed)
        plot_levels = rng.permutation(np.arange(12) % 3).reshape(PLOT_SHAPE)
        step_px = PLOT_PX + ALLEY_PX
        pixel_levels = np.full(np.multiply(PLOT_SHAPE, step_px) + ALLEY_PX, SOIL)
        gains = np.ones((*pixel_levels.shape, 4))
        for (row, column), level in np.ndenumerate(plot_levels):
            top = ALLEY_PX + row * step_px
            left = ALLEY_PX + column * step_px
            pixel_levels[top : top + PLOT_PX, left : left + PLOT_PX] = level
            gains[top : top + PLOT_PX, left : left + PLOT_PX] = rng.normal(1, 0.02, 4)
        reflectance = REFLECTANCE[pixel_levels] * gains
        reflectance[:, 2::5] = REFLECTANCE[SOIL]
        return cls(plot_levels, pixel_levels, reflectance * rng.normal(1, 0.08, (*pixel_levels.shape, 1)))

    def write_mosaic(self, path, band_names=BAND_NAMES):
        """Store the reflectance as 16-bit integers with a stated scale and offset."""
        stored_values = np.rint((self.reflectance + 0.1) / 2e-5).astype(np.uint16)
        return write_bands(path, stored_values, band_names, scale=2e-5, offset=-0.1)

    def write_sheet(self, path, header="spad", values_by_level=SPAD_BY_LEVEL):
        write_csv(path, ["plot", header], enumerate(np.take(values_by_level, self.plot_levels.ravel()).tolist(), 1))
        return path
