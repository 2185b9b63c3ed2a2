"""A simulated nitrogen trial: maize plots inside guard rows, with an orthomosaic, index layers and a SPAD table.

Adjacent plots share a nitrogen level, in zones that are large enough to fly over.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from calibration.geometry.geodesy import LocalFrame
from ground.tables.table import write_csv
from models.features.plot_features import VEGETATION_INDICES
from sim.datasets.rasters import write_lon_lat_raster
from sim.world.autopilot.autopilot import HOME
from sim.world.camera import Site
from sim.world.farm import NOT_ROW_CROP
from sim.world.textures import GSD_M, make_texture_generator

HOME_DEG = (HOME.lat_deg, HOME.lon_deg)  # where simulated flights start
PLOT_SIDE_M = 4.0
SOIL_MARGIN_M = 1.0
ZONE_WIDTH_PLOTS = 2
SPAD_BY_LEVEL = (32.0, 44.0, 56.0)
SPAD_PLOT_SIGMA = 1.5
SPAD_READING_SIGMA = 1.5
SPAD_READINGS_PER_PLOT = 3
LAYER_DOWNSAMPLING = 5  # a multispectral camera has larger pixels than the RGB camera


@dataclass(frozen=True)
class TrialFiles:
    mosaic_path: Path
    layer_paths: list[Path]
    spad_path: Path
    layout_options: list[str]

    @property
    def plots_arguments(self) -> list[str]:
        """The arguments of `sprayline plots` for these files, except --out."""
        arguments = [str(self.mosaic_path), "--spad", str(self.spad_path)]
        for layer_path in self.layer_paths:
            arguments += ["--layer", str(layer_path)]
        return arguments + self.layout_options


@dataclass(frozen=True, eq=False)
class MaizeTrial:
    """The rasters are north up, at GSD_M, with their south-west corner at `home_deg` (latitude, longitude).

    Plots are numbered from 1 in row-major order, starting at the top left. Guard plots have no number.
    """

    image: np.ndarray  # uint8 BGR
    level_mask: np.ndarray  # uint8 for each pixel: 0 low, 1 medium, 2 high, or NOT_ROW_CROP
    plot_levels: np.ndarray  # (rows, columns) of numbered plots
    spad_readings: np.ndarray  # (plots, readings)
    rotation_deg: float  # of the block of plots, anticlockwise
    home_deg: tuple[float, float]

    @property
    def site(self) -> Site:
        """The ground for a simulated flight, labelled 1 on the crop."""
        return Site(self.image, (self.level_mask != NOT_ROW_CROP).view(np.uint8), GSD_M)

    @property
    def level_site(self) -> Site:
        """The same ground, labelled with the true nitrogen level, or NOT_ROW_CROP."""
        return Site(self.image, self.level_mask, GSD_M)

    def write_files(self, directory: Path) -> TrialFiles:
        """Write `mosaic.tif`, a GeoTIFF for each vegetation index, and `spad.csv`."""
        directory.mkdir(parents=True, exist_ok=True)
        return TrialFiles(
            mosaic_path=self.write_raster(directory / "mosaic.tif", self.image[..., ::-1]),
            layer_paths=self._write_index_layers(directory),
            spad_path=self._write_spad_table(directory / "spad.csv"),
            layout_options=self._build_layout_options(),
        )

    def write_raster(self, path: Path, pixels: np.ndarray, **creation_options: object) -> Path:
        """Write `pixels` of shape (rows, columns, bands), at any resolution, as a GeoTIFF over the whole trial."""
        size_m = self.site.size_m  # north + east * 1j
        south, west = self.home_deg
        north, east = LocalFrame(south, west).to_lat_lon_deg(size_m)
        write_lon_lat_raster(path, pixels, (west, south, east, north), **creation_options)
        return path

    def _write_index_layers(self, directory: Path) -> list[Path]:
        bands = self._simulate_reflectance()
        paths = []
        for name, (numerator_band, denominator_band, soil_offset) in VEGETATION_INDICES.items():
            values = (bands["nir"] - bands[numerator_band]) / (bands["nir"] + bands[denominator_band] + soil_offset)
            paths.append(self.write_raster(directory / f"{name}.tif", values[..., None]))
        return paths

    def _write_spad_table(self, path: Path) -> Path:
        header = ["Plot", *(f"SPAD {index + 1}" for index in range(SPAD_READINGS_PER_PLOT))]
        rows = [(plot_number, *readings) for plot_number, readings in enumerate(self.spad_readings.tolist(), 1)]
        write_csv(path, header, rows)
        return path

    def _build_layout_options(self) -> list[str]:
        row_count, column_count = self.plot_levels.shape
        return [
            *("--grid", f"{row_count}x{column_count}"),
            *("--rotation", f"{self.rotation_deg:g}"),
            *("--guard", "1,1"),
            *("--size", f"{(column_count + 2) * PLOT_SIDE_M:g}x{(row_count + 2) * PLOT_SIDE_M:g}"),
        ]

    def _simulate_reflectance(self) -> dict[str, np.ndarray]:
        """Derive bands from the image and the true levels. They exercise the layer code, and are not physical."""
        size_px = [side_px // LAYER_DOWNSAMPLING for side_px in self.level_mask.shape[::-1]]
        image = cv2.resize(self.image, size_px, interpolation=cv2.INTER_AREA)
        _, green, red = cv2.split((image / np.float32(255)) ** 2)
        levels = cv2.resize(self.level_mask, size_px, interpolation=cv2.INTER_NEAREST)
        nir = np.where(levels == NOT_ROW_CROP, 0.3, 0.42 + 0.05 * levels).astype(np.float32)
        return {"red": red / 2, "green": green / 2, "nir": nir, "rededge": (nir + green) / 3}


def generate_trial(
    seed: int,
    row_count: int = 3,
    column_count: int = 6,
    rotation_deg: float = 0.0,
    home_deg: tuple[float, float] = HOME_DEG,
) -> MaizeTrial:
    """The order of the levels shifts by one zone on each row. A guard plot has the level of its neighbour."""
    rng = np.random.default_rng(seed)
    painter = make_texture_generator(rng)
    level_count = len(SPAD_BY_LEVEL)
    zone_indices = (np.arange(row_count)[:, None] + np.arange(column_count) // ZONE_WIDTH_PLOTS) % level_count
    levels = rng.permutation(level_count)[zone_indices].astype(np.uint8)
    levels_with_guards = np.pad(levels, 1, "edge")

    plot_side_px = round(PLOT_SIDE_M / GSD_M)
    plot_mask = np.ones((plot_side_px, plot_side_px), np.uint8)
    block = np.vstack(
        [np.hstack([painter.render_crop(plot_mask, int(level)) for level in row]) for row in levels_with_guards]
    )
    block_levels = np.kron(levels_with_guards, plot_mask)
    image_from_block, size_px = _compute_block_transform(block.shape[1], block.shape[0], rotation_deg)
    nitrogen = cv2.warpAffine(
        block_levels, image_from_block, size_px, flags=cv2.INTER_NEAREST, borderValue=(NOT_ROW_CROP,)
    )
    rotated_block = cv2.warpAffine(block, image_from_block, size_px, borderMode=cv2.BORDER_REPLICATE)
    crop_mask = (nitrogen != NOT_ROW_CROP).view(np.uint8)
    scene = cv2.copyTo(rotated_block, crop_mask, painter.render_soil(nitrogen.shape))
    image = cv2.GaussianBlur(cv2.convertScaleAbs(scene), (3, 3), 0.6)

    mean_spad = rng.normal(np.take(SPAD_BY_LEVEL, levels).reshape(-1, 1), SPAD_PLOT_SIGMA)
    spad_readings = rng.normal(mean_spad, SPAD_READING_SIGMA, (levels.size, SPAD_READINGS_PER_PLOT)).round(1)
    return MaizeTrial(image, nitrogen, levels, spad_readings, rotation_deg, home_deg)


def _compute_block_transform(width_px: int, height_px: int, rotation_deg: float) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the 2x3 matrix that rotates the block and centres it in an image, and that image's (width, height)."""
    abs_cos = abs(math.cos(math.radians(rotation_deg)))
    abs_sin = abs(math.sin(math.radians(rotation_deg)))
    margins_px = 2 * SOIL_MARGIN_M / GSD_M
    image_width_px = round(width_px * abs_cos + height_px * abs_sin + margins_px)
    image_height_px = round(width_px * abs_sin + height_px * abs_cos + margins_px)
    block_centre_px = ((width_px - 1) / 2, (height_px - 1) / 2)
    image_from_block: np.ndarray = cv2.getRotationMatrix2D(block_centre_px, rotation_deg, 1)
    image_from_block[:, 2] += ((image_width_px - width_px) / 2, (image_height_px - height_px) / 2)
    return image_from_block, (image_width_px, image_height_px)
