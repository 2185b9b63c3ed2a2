"""Simulated rapeseed seedlings, whose fraction of purple leaves decays exponentially with the nitrogen rate.

The module writes a segmentation dataset, and a trial's orthomosaic, plot polygons and nitrogen table. The colours are
invented, not measured.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import yaml

from calibration.geometry.position import to_xy
from ground.datasets.classification import METADATA_FILE_NAME
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.tables.table import write_csv
from sim.datasets.rasters import write_lon_lat_raster
from sim.scenarios.scenario import to_lon_lat
from sim.world.camera import Site
from sim.world.textures import TextureGenerator, apply_gain, make_texture_generator

GSD_M = 0.01
DEFAULT_PLOT_SIDE_PX = 400
SOIL, GREEN, PURPLE, WITHERED = range(4)  # the class indices in a mask
BGR_BY_CLASS = np.array([(0, 0, 0), (74, 132, 78), (104, 74, 112), (78, 104, 142)], np.float32)

PLANT_SPACING_PX = 22
LEAVES_PER_PLANT = 7
LEAF_HALF_LENGTH_RANGE_PX = (5.0, 8.5)
LEAF_DIVERGENCE_RAD = 2.4  # between successive leaves of a rosette

NITROGEN_RATES_KG_HA = (0, 75, 150, 225)
WITHERED_FRACTION = 0.04
UNFERTILISED_PURPLE_FRACTION = 0.55
PURPLE_DECAY_PER_KG_HA = 0.02
UPTAKE_SIGMA_KG_HA = 6


class RenderedPlot(NamedTuple):
    image: np.ndarray  # uint8 BGR
    mask: np.ndarray  # uint8 class indices


def render_plot(painter: TextureGenerator, side_px: int, nitrogen_kg_ha: float) -> RenderedPlot:
    rng = painter.rng
    shape = (side_px, side_px)
    leaf_ids = _rasterize_leaves(rng, side_px)
    class_by_id = _sample_leaf_classes(rng, int(leaf_ids.max()), nitrogen_kg_ha)
    bgr_by_id = _sample_leaf_colours(painter, class_by_id)
    leaf_mask = (leaf_ids > 0).view(np.uint8)
    soil = painter.render_soil(shape)
    painter.cast_shadow(soil, leaf_mask, 0.2)
    leaves = apply_gain(bgr_by_id[leaf_ids], 1 + 0.08 * painter.generate_noise(shape, 0.2, 0.06))
    image = cv2.convertScaleAbs(cv2.copyTo(leaves, leaf_mask, soil))
    return RenderedPlot(cv2.GaussianBlur(image, (3, 3), 0.6), class_by_id[leaf_ids])


def _rasterize_leaves(rng: np.random.Generator, side_px: int) -> np.ndarray:
    """Draw a grid of rosettes. Return the ID of the topmost leaf at each pixel, from 1, and 0 for soil."""
    grid_lines_px = np.arange(PLANT_SPACING_PX / 2, side_px, PLANT_SPACING_PX)
    plant_positions_px = (grid_lines_px + 1j * grid_lines_px[:, None]).ravel()  # column + row * 1j
    plant_positions_px += rng.normal(0, 2.5, (len(plant_positions_px), 2)) @ (1, 1j)
    leaf_count = len(plant_positions_px) * LEAVES_PER_PLANT
    angles_rad = LEAF_DIVERGENCE_RAD * np.arange(leaf_count) + rng.normal(0, 0.4, leaf_count)
    half_lengths_px = rng.uniform(*LEAF_HALF_LENGTH_RANGE_PX, leaf_count)
    centres_px = np.repeat(plant_positions_px, LEAVES_PER_PLANT) + half_lengths_px * np.exp(1j * angles_rad)
    leaf_ids = np.zeros((side_px, side_px), np.int32)
    leaves = zip(centres_px, half_lengths_px, np.degrees(angles_rad), strict=True)
    for leaf_id, (centre_px, half_length_px, angle_deg) in enumerate(leaves, 1):
        axes_px = (2 * half_length_px, 1.3 * half_length_px)
        cv2.ellipse(leaf_ids, ((centre_px.real, centre_px.imag), axes_px, angle_deg), (leaf_id,), cv2.FILLED)
    return leaf_ids


def _sample_leaf_classes(rng: np.random.Generator, leaf_count: int, nitrogen_kg_ha: float) -> np.ndarray:
    """Return the class index of each leaf ID. ID 0 is SOIL."""
    purple_fraction = UNFERTILISED_PURPLE_FRACTION * np.exp(-PURPLE_DECAY_PER_KG_HA * nitrogen_kg_ha)
    purple_fraction = min(purple_fraction, 1 - WITHERED_FRACTION)
    probabilities = (1 - purple_fraction - WITHERED_FRACTION, purple_fraction, WITHERED_FRACTION)
    leaf_classes = rng.choice([GREEN, PURPLE, WITHERED], leaf_count, p=probabilities)
    return np.append(SOIL, leaf_classes).astype(np.uint8)


def _sample_leaf_colours(painter: TextureGenerator, class_by_id: np.ndarray) -> np.ndarray:
    """Return the float32 BGR colour of each leaf ID."""
    rng = painter.rng
    id_count = len(class_by_id)
    # A leaf turns purple gradually, so a purple leaf is up to 45% green.
    green_fractions = np.where((class_by_id == PURPLE)[:, None], rng.uniform(0, 0.45, (id_count, 1)), 0)
    mixed_bgr = BGR_BY_CLASS[class_by_id] * (1 - green_fractions) + BGR_BY_CLASS[GREEN] * green_fractions
    bgr_by_id: np.ndarray = painter.jitter_colour((1, 1, 1), 0.02) * mixed_bgr
    bgr_by_id *= rng.uniform(0.75, 1.25, (id_count, 1)) * rng.normal(1, 0.03, bgr_by_id.shape)
    return bgr_by_id.astype(np.float32)


def write_dataset(directory: Path, seed: int, image_count: int, side_px: int = 256) -> Path:
    """Write `images/`, `masks/` and the metadata. Each image has its own sun angle, soil and nitrogen rate."""
    rng = np.random.default_rng(seed)
    image_directory = directory / "images"
    mask_directory = directory / "masks"
    image_directory.mkdir(parents=True, exist_ok=True)
    mask_directory.mkdir(exist_ok=True)
    for index in range(image_count):
        painter = make_texture_generator(rng)
        plot = render_plot(painter, side_px, nitrogen_kg_ha=NITROGEN_RATES_KG_HA[-1] * rng.random() ** 2)
        for subdirectory, pixels in ((image_directory, plot.image), (mask_directory, plot.mask)):
            _, png = cv2.imencode(".png", pixels)
            (subdirectory / f"{index}.png").write_bytes(png.data)
    (directory / METADATA_FILE_NAME).write_text(
        yaml.safe_dump({"gsd_m": GSD_M, "crop": "rapeseed", "source": "simulator"})
    )
    return directory


@dataclass(frozen=True, eq=False)
class RapeseedTrial:
    """A north-up grid of square plots, whose south-west corner is the simulator's home position.

    Plots are numbered from 1 in row-major order, starting at the north-west corner.
    """

    image: np.ndarray  # uint8 BGR
    mask: np.ndarray  # uint8 class indices
    rates_kg_ha: np.ndarray  # (rows, columns) of plots

    @classmethod
    def from_rates(
        cls, seed: int, rates_kg_ha: np.ndarray, plot_side_px: int = DEFAULT_PLOT_SIDE_PX
    ) -> "RapeseedTrial":
        """Render a plot for each of `rates_kg_ha`. Its nitrogen uptake is its rate plus Gaussian noise."""
        rng = np.random.default_rng(seed)
        painter = make_texture_generator(rng)
        uptakes_kg_ha = rng.normal(rates_kg_ha, UPTAKE_SIGMA_KG_HA)
        plot_rows = [[render_plot(painter, plot_side_px, uptake) for uptake in row] for row in uptakes_kg_ha]
        image = np.vstack([np.hstack([plot.image for plot in row]) for row in plot_rows])
        mask = np.vstack([np.hstack([plot.mask for plot in row]) for row in plot_rows])
        return cls(image, mask, rates_kg_ha)

    @property
    def site(self) -> Site:
        return Site(self.image, self.mask, GSD_M)

    @property
    def true_ratios(self) -> np.ndarray:
        """The fraction of each plot's pixels that are PURPLE, in the shape of `rates_kg_ha`."""
        purple_mask = (self.mask == PURPLE).astype(np.float32)
        return np.asarray(cv2.resize(purple_mask, self.rates_kg_ha.shape[::-1], interpolation=cv2.INTER_AREA))

    def write_files(self, directory: Path) -> None:
        """Write `mosaic.tif`, `plots.geojson` and `nitrogen.csv`."""
        directory.mkdir(parents=True, exist_ok=True)
        size_m = self.site.size_m  # north + east * 1j
        bounds_deg = to_lon_lat(shapely.box(0, 0, *to_xy(size_m))).bounds
        write_lon_lat_raster(directory / "mosaic.tif", self.image[..., ::-1], bounds_deg)
        write_geojson(directory / "plots.geojson", self._build_plot_features())
        rate_rows = enumerate(self.rates_kg_ha.ravel().tolist(), 1)
        write_csv(directory / "nitrogen.csv", ["Plot", "N rate (kg/ha)"], rate_rows)

    def _build_plot_features(self) -> list[Feature]:
        trial_length_m = self.site.size_m.real
        side_m = trial_length_m / len(self.rates_kg_ha)
        features = []
        for plot_number, (row, column) in enumerate(np.ndindex(self.rates_kg_ha.shape), 1):
            west_m = column * side_m
            north_m = trial_length_m - row * side_m
            polygon = to_lon_lat(shapely.box(west_m, north_m - side_m, west_m + side_m, north_m))
            features.append(Feature(polygon, {"plot": plot_number}, ""))
        return features


def generate_block_design(seed: int, block_count: int) -> np.ndarray:
    """Return the rates of a randomised complete block design: each row is a permutation of NITROGEN_RATES_KG_HA."""
    return np.random.default_rng(seed).permuted(np.tile(NITROGEN_RATES_KG_HA, (block_count, 1)), axis=1)
