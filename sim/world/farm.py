"""A seeded farm: an aerial image and per-pixel ground truth. Row 0 is the north edge and column 0 the west edge."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from sim.world.textures import FULL_SUN_BRIGHTNESS, GSD_M, TextureGenerator, apply_gain, make_texture_generator

EAST_WEST_M = 64.0
NORTH_SOUTH_M = 40.0
ROAD_WIDTH_M = 4.2
NITROGEN_LEVEL_COUNT = 3
NOT_ROW_CROP = 255


class LandCover(IntEnum):
    RIDGE = 0
    CROP = 1
    ORCHARD = 2
    GRASS = 3
    ROAD = 4
    SOIL = 5
    BUILDING = 6
    POND = 7


# The farm is narrow north-south strips, each divided into parcels, so that an east-west lane crosses many edges.
PARCELS_PER_STRIP = (2, 2, 2, 2, 3, 3, 3)
LAND_USES = (
    (LandCover.CROP,) * 9
    + (LandCover.ORCHARD,) * 3
    + (LandCover.SOIL,) * 2
    + (LandCover.GRASS, LandCover.BUILDING, LandCover.POND)
)


@dataclass(frozen=True)
class Farm:
    image: np.ndarray  # uint8 BGR
    gsd_m: float
    cover: np.ndarray  # uint8, values of Cover
    nitrogen: np.ndarray  # uint8: 0 low, 1 medium, 2 high, or NOT_ROW_CROP

    @property
    def mask(self) -> np.ndarray:
        """1 on spray targets (crop parcels, including the soil between rows, and tree crowns), and 0 elsewhere."""
        is_target: np.ndarray = (self.cover == LandCover.CROP.value) | (self.cover == LandCover.ORCHARD.value)
        return is_target.view(np.uint8)


class Parcel(NamedTuple):
    land_use: LandCover
    corners_m: np.ndarray  # four rows of (east, south), clockwise from the north-west corner


def generate_farm(seed: int) -> Farm:
    rng = np.random.default_rng(seed)
    textures = make_texture_generator(rng)
    row_count = round(NORTH_SOUTH_M / GSD_M)
    column_count = round(EAST_WEST_M / GSD_M)
    # Parcels hide most of the ridge texture, so its reflected repeats are not visible.
    tile = cv2.convertScaleAbs(textures.render_ridge((row_count // 4, column_count // 4)))
    image = cv2.copyMakeBorder(tile, 0, row_count - tile.shape[0], 0, column_count - tile.shape[1], cv2.BORDER_REFLECT)
    cover = np.full((row_count, column_count), LandCover.RIDGE, np.uint8)
    farm = Farm(image, GSD_M, cover, nitrogen=np.full_like(cover, NOT_ROW_CROP))
    nitrogen_levels = map(int, rng.permutation(LAND_USES.count(LandCover.CROP)) % NITROGEN_LEVEL_COUNT)
    for parcel in _generate_parcels(rng):
        nitrogen_level = next(nitrogen_levels) if parcel.land_use == LandCover.CROP else NOT_ROW_CROP
        _draw_parcel(farm, textures, parcel, nitrogen_level)
    cv2.GaussianBlur(image, (3, 3), 0.6, dst=image)
    return farm


def _generate_parcels(rng: np.random.Generator) -> Iterator[Parcel]:
    """Yield the parcels strip by strip from the west. Their random draws interleave with those of the textures."""
    parcel_counts = rng.permutation(PARCELS_PER_STRIP).tolist()
    road_index = int(rng.integers(2, 6))
    relative_widths = rng.uniform(0.87, 1.13, len(parcel_counts))
    widths_m = relative_widths / relative_widths.sum() * (EAST_WEST_M - ROAD_WIDTH_M)
    widths_m = np.insert(widths_m, road_index, ROAD_WIDTH_M)
    parcel_counts.insert(road_index, 1)
    edges_east_m = np.concatenate([[0], np.cumsum(widths_m)])
    edge_slopes = rng.uniform(-0.06, 0.06) * np.sin(np.pi * edges_east_m / EAST_WEST_M)
    land_uses = iter(rng.permutation(LAND_USES))
    for strip_index, parcel_count in enumerate(parcel_counts):
        divisions_south_m = np.linspace(0, NORTH_SOUTH_M, parcel_count + 1)
        divisions_south_m[1:-1] += rng.uniform(-1, 1, parcel_count - 1) * (4.0 if parcel_count == 2 else 1.6)
        edge_indices = strip_index + np.array([0, 1, 1, 0])
        for parcel_index in range(parcel_count):
            south_m = divisions_south_m[parcel_index + np.array([0, 0, 1, 1])]
            east_m = edges_east_m[edge_indices] + edge_slopes[edge_indices] * (south_m - NORTH_SOUTH_M / 2)
            left_m, right_m = rng.uniform(0.4, 0.7, 2)  # the top inset equals the right, and the bottom the left
            insets_m = np.array([[left_m, right_m], [-right_m, right_m], [-right_m, -left_m], [left_m, -left_m]])
            if strip_index == road_index:
                insets_m[:, 1] = 0
                land_use = LandCover.ROAD
            else:
                land_use = LandCover(next(land_uses))
            yield Parcel(land_use, np.stack([east_m, south_m], axis=1) + insets_m)


def _draw_parcel(farm: Farm, textures: TextureGenerator, parcel: Parcel, nitrogen_level: int) -> None:
    corners_px = np.round(parcel.corners_m / GSD_M).astype(np.int32)
    left, top = corners_px.min(axis=0)
    right, bottom = corners_px.max(axis=0)
    region = np.s_[top:bottom, left:right]
    corners_px -= (left, top)
    parcel_mask = np.zeros((bottom - top, right - left), np.uint8)
    cv2.fillConvexPoly(parcel_mask, corners_px, (1,))
    cover = np.full_like(parcel_mask, parcel.land_use)
    match parcel.land_use:
        case LandCover.CROP:
            texture = textures.render_crop(parcel_mask, nitrogen_level)
        case LandCover.ORCHARD:
            texture = _render_orchard(textures, cover, corners_px)
        case LandCover.ROAD:
            texture = _render_road(textures, parcel_mask)
        case LandCover.BUILDING:
            texture = _render_farmyard(textures, cover)
        case LandCover.POND:
            texture = _render_pond(textures, cover)
        case LandCover.SOIL:
            texture = textures.render_tilled_soil(parcel_mask.shape)
        case _:
            texture = textures.render_grass(parcel_mask.shape)
    farm.image[region] = _composite_texture(textures, farm.image[region], texture, parcel_mask)
    np.copyto(farm.cover[region], cover, where=parcel_mask > 0)
    farm.nitrogen[region][parcel_mask > 0] = nitrogen_level


def _composite_texture(
    textures: TextureGenerator, background: np.ndarray, texture: np.ndarray, parcel_mask: np.ndarray
) -> np.ndarray:
    """Copy `texture` over `background`, eroding `parcel_mask` by a few random centimetres for an irregular edge."""
    blurred_mask = cv2.blur(parcel_mask * 255, (13, 13), borderType=cv2.BORDER_CONSTANT)
    threshold = np.clip(175 + 45 * textures.generate_noise(parcel_mask.shape, 0.6, 0.1), 128, 254)
    eroded_mask = (blurred_mask > threshold).view(np.uint8)
    return cv2.copyTo(cv2.convertScaleAbs(texture), eroded_mask, background.copy())


def _render_orchard(textures: TextureGenerator, cover: np.ndarray, corners_px: np.ndarray) -> np.ndarray:
    """Return two north-south rows of trees on grass, and write their labels into `cover`."""
    north_west, north_east, south_east, south_west = corners_px
    trees_per_row = round(cover.shape[0] * GSD_M / 3.8)
    max_radius_px = min(north_east[0] - north_west[0], 2 * cover.shape[0] / trees_per_row, 7.4 / GSD_M) / 4
    brightness = np.zeros_like(cover)
    for south_fraction in (np.arange(trees_per_row) + 0.5) / trees_per_row:
        west_px = north_west + south_fraction * (south_west - north_west)
        east_px = north_east + south_fraction * (south_east - north_east)
        for east_fraction in (0.25, 0.75):
            centre_px = west_px + east_fraction * (east_px - west_px) + textures.rng.uniform(-4, 4, 2)
            textures.draw_tree_crown(brightness, centre_px, max_radius_px * textures.rng.uniform(0.72, 0.9))
    crown_mask = cv2.morphologyEx((brightness > 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    cover[:] = np.where(crown_mask, LandCover.ORCHARD.value, LandCover.GRASS.value)
    image = textures.render_grass(cover.shape)
    textures.cast_shadow(image, crown_mask, height_m=1.5)
    foliage = textures.blend_colours(
        cover.shape, textures.jitter_colour((54, 102, 58)), textures.jitter_colour((60, 124, 84)), grain_sigma=0.10
    )
    gain = np.maximum(brightness, 70) * np.float32(1 / FULL_SUN_BRIGHTNESS)
    return cv2.copyTo(apply_gain(foliage, gain), crown_mask, image)


def _render_road(textures: TextureGenerator, parcel_mask: np.ndarray) -> np.ndarray:
    """Return gravel with two brighter wheel tracks."""
    from_centreline_px = np.cumsum(parcel_mask, axis=1) - parcel_mask.sum(axis=1, keepdims=True) / 2
    from_centreline_m = from_centreline_px.astype(np.float32) * GSD_M
    track_weight = np.exp(-(((np.abs(from_centreline_m) - 0.75) / 0.28) ** 2))
    gravel = textures.render_gravel(parcel_mask.shape)
    return apply_gain(gravel, 0.92 + track_weight * (0.15 + 0.04 * textures.generate_noise(parcel_mask.shape, 3, 0.6)))


def _render_farmyard(textures: TextureGenerator, cover: np.ndarray) -> np.ndarray:
    """Return a building on bare ground, and write their labels into `cover`."""
    size_px = np.minimum(np.array(cover.shape) * textures.rng.uniform(0.52, 0.62, 2), 9 / GSD_M).astype(int)
    top, left = ((cover.shape - size_px) * textures.rng.uniform(0.4, 0.6, 2)).astype(int)
    building_region = np.s_[top : top + size_px[0], left : left + size_px[1]]
    cover[:] = LandCover.SOIL
    cover[building_region] = LandCover.BUILDING
    image: np.ndarray = (textures.render_gravel(cover.shape) + textures.render_soil(cover.shape)) / 2
    textures.cast_shadow(image, (cover == LandCover.BUILDING.value).view(np.uint8), height_m=2.2)
    image[building_region] = textures.render_roof(tuple(size_px))
    return image


def _render_pond(textures: TextureGenerator, cover: np.ndarray) -> np.ndarray:
    """Return water with a mud bank in grass, and write their labels into `cover`."""
    shore_radius = 0.68  # the parcel spans -1 to 1 on each axis
    y, x = (np.linspace(-1, 1, length_px, dtype=np.float32) for length_px in cover.shape)
    radius = np.hypot(y[:, None], x) + 0.06 * textures.generate_noise(cover.shape, 3.5)
    cover[:] = np.where(radius < shore_radius, LandCover.POND.value, LandCover.GRASS.value)
    mud_weight = np.clip((0.82 - radius) * 10 + 0.2 * textures.generate_noise(cover.shape, 0.4, 0.1), 0, 1)
    bank = apply_gain(textures.render_grass(cover.shape), 1 - mud_weight) + apply_gain(
        textures.render_soil(cover.shape), 0.8 * mud_weight
    )
    water_weight = np.clip((shore_radius - radius) * 30, 0, 0.5) + np.clip((shore_radius - radius) * 3, 0, 0.5)
    return np.asarray(apply_gain(bank, 1 - water_weight) + apply_gain(textures.render_water(cover.shape), water_weight))
