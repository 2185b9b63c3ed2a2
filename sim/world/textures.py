"""Procedural top-down textures of ground cover. Images are float32 BGR from 0 to 255; shapes are (rows, columns).

A seed's output depends on the order of the random draws: do not reorder them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np

GSD_M = 0.02
# Leaf colour and length by vigour (0 at low nitrogen, 1 at high): deficient leaves are pale, yellow and short.
VIGOUR_KNOTS = (-0.5, 0.0, 0.5, 1.0, 1.5)
LEAF_BGR = ((98, 184, 190), (84, 170, 152), (70, 146, 104), (62, 118, 62), (60, 96, 42))
LEAF_LENGTHS_M = (0.20, 0.25, 0.31, 0.36, 0.40)
LEAF_LAYER_COUNT = 7
PLANT_SPACING_M = 0.22
MISSING_PLANT_PROBABILITY = 0.04
FULL_SUN_BRIGHTNESS = 200  # in the uint8 brightness maps of foliage, where 0 is no foliage
SHADOW_ATTENUATION_BGR = (0.40, 0.47, 0.52)  # skylight illuminates shadows, so they lose less blue than red
BRANCHES_PER_CROWN = 26
LEAF_CLUSTERS_PER_BRANCH = 40
ROOF_BGR = ((66, 84, 158), (150, 148, 144), (150, 112, 76), (84, 104, 140))

ArrayShape = tuple[int, ...]
Colour: TypeAlias = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class TextureGenerator:
    """Generates the textures of one farm, whose parcels share a random generator, a sun position and a soil colour."""

    rng: np.random.Generator
    shadow_px_per_m: np.ndarray  # (right, down) offset of a shadow for each metre of height
    soil_bgr: np.ndarray
    vigour_offset: float

    def generate_noise(self, shape: ArrayShape, *scales_m: float) -> np.ndarray:
        """Return smooth noise of about unit variance, with equal power at each of `scales_m` (coarsest first)."""
        total: np.ndarray = np.zeros((1, 1), np.float32)
        for scale_m in scales_m:
            row_count, column_count = (int(length_px * GSD_M / scale_m) + 2 for length_px in shape)
            total = cv2.resize(total, (column_count, row_count), interpolation=cv2.INTER_CUBIC)
            total = total + self.rng.standard_normal((row_count, column_count), np.float32) / len(scales_m) ** 0.5
        return cv2.resize(total, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)

    def jitter_colour(self, colour: Colour, sigma: float = 0.03) -> np.ndarray:
        """Multiply `colour` by a random gain for each channel and by a common one."""
        channel_gains = self.rng.normal(1, sigma, 3)
        return np.asarray(colour * channel_gains * self.rng.normal(1, sigma))

    def blend_colours(self, shape: ArrayShape, first_bgr: Colour, second_bgr: Colour, grain_sigma: float) -> np.ndarray:
        """Blend two colours by coarse noise, and modulate the brightness by fine noise."""
        weight = np.clip(0.5 + 0.26 * self.generate_noise(shape, 5, 1.6, 0.5, 0.2), 0, 1)
        gain = 1 + grain_sigma * self.generate_noise(shape, 0.12, 0.04)
        channel_pairs = zip(first_bgr, second_bgr, strict=True)
        channels: list[np.ndarray] = [
            (float(first) + float(second - first) * weight) * gain for first, second in channel_pairs
        ]
        return cv2.merge(channels)

    def cast_shadow(self, image: np.ndarray, object_mask: np.ndarray, height_m: float) -> None:
        """Darken `image` in place with the shadow of an object that is `height_m` tall."""
        right_px, down_px = self.shadow_px_per_m * height_m
        translation = np.array([[1, 0, right_px], [0, 1, down_px]])
        shadow_mask = cv2.warpAffine(object_mask, translation, object_mask.shape[::-1])
        kernel_px = 2 + int(3 * height_m)
        shadow = cv2.blur(shadow_mask, (kernel_px, kernel_px)).astype(np.float32)
        image *= cv2.merge([1 - attenuation * shadow for attenuation in SHADOW_ATTENUATION_BGR])

    def render_soil(self, shape: ArrayShape) -> np.ndarray:
        colour = self.soil_bgr * self.rng.uniform(0.92, 1.08)
        return self.blend_colours(shape, colour * 0.84, colour * 1.12, grain_sigma=0.07)

    def render_tilled_soil(self, shape: ArrayShape) -> np.ndarray:
        angle_rad = self._sample_row_angle_rad()
        south_m, east_m = (np.arange(length_px, dtype=np.float32) * GSD_M for length_px in shape)
        across_m = south_m[:, None] * float(np.cos(angle_rad)) - east_m * float(np.sin(angle_rad))
        furrows = np.sin(across_m * self.rng.uniform(11, 16) + 0.5 * self.generate_noise(shape, 1.5, 0.2))
        return apply_gain(self.render_soil(shape), 1 + 0.07 * furrows)

    def render_grass(self, shape: ArrayShape) -> np.ndarray:
        return self.blend_colours(
            shape, self.jitter_colour((62, 120, 84)), self.jitter_colour((92, 146, 136)), grain_sigma=0.11
        )

    def render_ridge(self, shape: ArrayShape) -> np.ndarray:
        """Render the uncultivated ground between parcels."""
        return self.blend_colours(shape, self.jitter_colour((76, 122, 112)), self.soil_bgr * 1.28, grain_sigma=0.10)

    def render_gravel(self, shape: ArrayShape) -> np.ndarray:
        colour = self.jitter_colour((156, 166, 174), sigma=0.015)
        return self.blend_colours(shape, colour * 0.92, colour * 1.06, grain_sigma=0.04)

    def render_water(self, shape: ArrayShape) -> np.ndarray:
        return self.blend_colours(
            shape, self.jitter_colour((92, 80, 48)), self.jitter_colour((100, 98, 62)), grain_sigma=0.012
        )

    def render_crop(self, parcel_mask: np.ndarray, nitrogen_level: int) -> np.ndarray:
        """Render rows of maize. Vigour varies by farm, parcel and position, so adjacent nitrogen levels overlap."""
        shape = parcel_mask.shape
        mean_vigour = nitrogen_level / 2 + self.vigour_offset + self.rng.normal(0, 0.07)
        vigour = mean_vigour + 0.13 * self.generate_noise(shape, 4, 1.2, 0.3)
        brightness = self._render_leaf_brightness(self._sample_stem_positions(parcel_mask), vigour)
        leaf_mask = (brightness > 0).astype(np.uint8)
        image = self.render_soil(shape)
        self.cast_shadow(image, leaf_mask, height_m=0.3)
        table_vigours = np.linspace(-0.5, 1.5, 256)
        channel_tables = [np.interp(table_vigours, VIGOUR_KNOTS, channel) for channel in np.transpose(LEAF_BGR)]
        colour_table = self.jitter_colour(np.stack(channel_tables, axis=1), sigma=0.02).astype(np.float32)
        table_indices = np.clip((vigour + 0.5) * 127.5, 0, 255).astype(np.uint8)
        leaves = apply_gain(
            np.take(colour_table, table_indices, axis=0), brightness * np.float32(1 / FULL_SUN_BRIGHTNESS)
        )
        return cv2.copyTo(leaves, leaf_mask, image)

    def draw_tree_crown(self, brightness: np.ndarray, centre_px: np.ndarray, radius_px: float) -> None:
        """Draw leaf clusters into `brightness`: the highest branches last, and those facing the sun brightest."""
        sun_direction = -self.shadow_px_per_m / np.linalg.norm(self.shadow_px_per_m)
        cv2.circle(brightness, centre_px.astype(int).tolist(), int(0.68 * radius_px), (95,), cv2.FILLED)
        # Branch and cluster offsets are in units of `radius_px`.
        branch_radii = 0.74 * np.sqrt(np.linspace(1, 0, BRANCHES_PER_CROWN))
        branch_angles_rad = 2.4 * np.arange(BRANCHES_PER_CROWN) + self.rng.normal(0, 0.5, BRANCHES_PER_CROWN)
        for branch in branch_radii[:, None] * _compute_unit_vectors(branch_angles_rad):
            cluster_radii = 0.26 * np.sqrt(self.rng.random((LEAF_CLUSTERS_PER_BRANCH, 1)))
            clusters = cluster_radii * _compute_unit_vectors(self.rng.uniform(0, 2 * np.pi, LEAF_CLUSTERS_PER_BRANCH))
            mean_levels = 195 - 45 * branch @ branch + (38 * branch + 150 * clusters) @ sun_direction
            levels = np.clip(mean_levels + self.rng.normal(0, 20, LEAF_CLUSTERS_PER_BRANCH), 60, 255)
            positions_px = (centre_px + (branch + clusters) * radius_px).astype(int)
            for position_px, level in zip(positions_px.tolist(), levels.tolist(), strict=True):
                cv2.circle(brightness, position_px, 3, (level,), cv2.FILLED)

    def render_roof(self, shape: ArrayShape) -> np.ndarray:
        """Render a gabled roof of ribbed sheets whose ridge runs north to south."""
        colour = self.jitter_colour(ROOF_BGR[self.rng.integers(len(ROOF_BGR))])
        east_of_ridge_px = np.arange(shape[1]) - shape[1] / 2
        ridge_highlight = np.where(np.abs(east_of_ridge_px) < 4, 0.25, 0)
        slope_gain = 1 - 0.15 * np.sign(east_of_ridge_px * self.shadow_px_per_m[0]) + ridge_highlight
        rib_gain = 1 - np.where(np.arange(shape[0]) % 14 < 3, 0.14, 0)
        sheets = self.blend_colours(shape, colour * 0.92, colour * 1.06, grain_sigma=0.02)
        return apply_gain(sheets, np.outer(rib_gain, slope_gain).astype(np.float32))

    def _sample_row_angle_rad(self) -> float:
        candidates_rad = [0, np.pi / 2, np.pi / 2, self.rng.uniform(0, np.pi)]
        return float(self.rng.choice(candidates_rad) + self.rng.normal(0, 0.04))

    def _sample_stem_positions(self, parcel_mask: np.ndarray) -> np.ndarray:
        """Return the (column, row) of each plant in the parcel, with a few plants missing."""
        size_px = parcel_mask.shape[::-1]
        radius_m = np.hypot(*parcel_mask.shape) * GSD_M / 2
        row_spacing_m = self.rng.uniform(0.58, 0.72)
        angle_rad = self._sample_row_angle_rad()
        along_m, across_m = np.meshgrid(
            np.arange(-radius_m, radius_m, PLANT_SPACING_M), np.arange(-radius_m, radius_m, row_spacing_m)
        )
        lattice_px = (along_m + 1j * across_m).ravel() * np.exp(1j * angle_rad) / GSD_M
        stems_px = np.stack([lattice_px.real, lattice_px.imag], axis=1) + np.array(size_px) / 2
        stems_px = (stems_px + self.rng.normal(0, 1.2, stems_px.shape)).astype(np.int32)
        stems_px = stems_px[((stems_px >= 0) & (stems_px < size_px)).all(axis=1)]
        is_in_parcel = parcel_mask[stems_px[:, 1], stems_px[:, 0]] > 0
        has_emerged = self.rng.random(len(stems_px)) > MISSING_PLANT_PROBABILITY
        return np.asarray(stems_px[is_in_parcel & has_emerged])

    def _render_leaf_brightness(self, stems_px: np.ndarray, vigour: np.ndarray) -> np.ndarray:
        """Return the brightness of the topmost leaf at each pixel, or 0 where the ground is visible."""
        brightness = np.zeros(vigour.shape, np.uint8)
        stem_count = len(stems_px)
        nominal_lengths_px = np.interp(vigour[stems_px[:, 1], stems_px[:, 0]], VIGOUR_KNOTS, LEAF_LENGTHS_M) / GSD_M
        for relative_height in np.linspace(0, 1, LEAF_LAYER_COUNT):
            angles_rad = self.rng.uniform(0, 2 * np.pi, stem_count)
            lengths_px = nominal_lengths_px * self.rng.uniform(0.7, 1.25, stem_count) * (1.1 - 0.35 * relative_height)
            tip_angles_rad = angles_rad + self.rng.normal(0, 0.2, stem_count)
            bends_px = stems_px + 0.65 * lengths_px[:, None] * _compute_unit_vectors(angles_rad)
            tips_px = stems_px + lengths_px[:, None] * _compute_unit_vectors(tip_angles_rad)
            level = int(140 + 100 * relative_height)
            for starts_px, ends_px, thickness_px in ((stems_px, bends_px, 2), (bends_px, tips_px, 1)):
                segments = list(np.stack([starts_px, ends_px], axis=1).astype(np.int32))
                cv2.polylines(brightness, segments, isClosed=False, color=(level,), thickness=thickness_px)
        return brightness


def make_texture_generator(rng: np.random.Generator) -> TextureGenerator:
    shadow_direction = _compute_unit_vectors(rng.uniform(0, 2 * np.pi, 1))[0]
    shadow_px_per_m = shadow_direction * rng.uniform(0.3, 0.5) / GSD_M
    soil_bgr = np.array([88, 114, 140]) * rng.uniform(0.88, 1.1) * rng.normal(1, 0.02, 3)
    return TextureGenerator(rng, shadow_px_per_m, soil_bgr, vigour_offset=rng.normal(0, 0.04))


def apply_gain(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Multiply each channel of `image` by `gain`, which has shape (rows, columns)."""
    return np.asarray(image * cv2.merge([gain] * 3))


def _compute_unit_vectors(angles_rad: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=1)
