"""Training cells for a `field` model, sampled from a labelled image as an airborne camera would see them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from models.fit.cell_augmentation import photograph_tile, sample_frame_edge
from models.spray.cell_features import BLOCK_PX, CELL_SIZE_M, FEATURE_COUNT, PIXEL_M, extract_cell_features

# Mask values.
NON_SPRAY = 0
SPRAY = 1
NO_DATA = 2  # outside the image
UNSURE = 255
CLASS_LABELS = (NON_SPRAY, SPRAY)
CLASS_NAMES = ("non-spray", "spray")  # indexed by label

SAMPLING_GSD_M = PIXEL_M / 2  # images are resampled to this before tiles are cut
TILE_SIDE_CELLS = 26
TILE_SIDE_PX = TILE_SIDE_CELLS * BLOCK_PX * 2
MAX_UNSURE_BAND_WIDTH_M = 0.8
MIN_LABELLED_FRACTION = 0.5  # of a cell. Less would admit the unlabelled ground beside a brush stroke.
_CELL_OFFSETS = np.arange(TILE_SIDE_CELLS) - (TILE_SIDE_CELLS - 1) / 2
_IS_CENTRAL = np.hypot.outer(_CELL_OFFSETS, _CELL_OFFSETS) < TILE_SIDE_CELLS / 2 - 4


@dataclass(frozen=True, eq=False)
class CellSamples:
    features: np.ndarray  # (cell, feature)
    spray_fractions: np.ndarray  # (cell,); of the central block

    @classmethod
    def from_parts(cls, parts: Iterable["CellSamples"]) -> "CellSamples":
        empty = cls(np.zeros((0, FEATURE_COUNT), np.float32), np.zeros(0, np.float32))
        all_parts = [empty, *parts]
        return cls(
            features=np.concatenate([part.features for part in all_parts]),
            spray_fractions=np.concatenate([part.spray_fractions for part in all_parts]),
        )

    @property
    def is_spray(self) -> np.ndarray:
        return self.spray_fractions > 0.5


@dataclass(frozen=True, eq=False)
class RegionSamples:
    """Cells of one ground region: `augmented` for training, and `plain` for testing when the region is held out."""

    augmented: CellSamples
    plain: CellSamples


def resample_labelled_image(
    image: np.ndarray, mask: np.ndarray, gsd_m: float, cell_size_m: float = CELL_SIZE_M
) -> tuple[np.ndarray, np.ndarray]:
    """Resample `image` and `mask` from `gsd_m` to eight pixels for each cell of `cell_size_m`."""
    gsd_m *= CELL_SIZE_M / cell_size_m
    width_px = max(round(image.shape[1] * gsd_m / SAMPLING_GSD_M), 1)
    height_px = max(round(image.shape[0] * gsd_m / SAMPLING_GSD_M), 1)
    interpolation = cv2.INTER_AREA if gsd_m < SAMPLING_GSD_M else cv2.INTER_LINEAR
    image = cv2.resize(image, (width_px, height_px), interpolation=interpolation)
    mask = cv2.resize(mask, (width_px, height_px), interpolation=cv2.INTER_NEAREST_EXACT)
    return image, _split_unsure_bands(mask)


def _split_unsure_bands(mask: np.ndarray) -> np.ndarray:
    """Assign each pixel of a thin unsure band between the classes to the nearer class.

    Without labelled edges, the model would put the edge anywhere in the band.
    """
    is_unsure = mask == UNSURE
    if not is_unsure.any():
        return mask
    non_spray_distance_px, spray_distance_px = (
        cv2.distanceTransform((mask != label).view(np.uint8), cv2.DIST_L2, 3) for label in CLASS_LABELS
    )
    is_in_band = is_unsure & (non_spray_distance_px < MAX_UNSURE_BAND_WIDTH_M / SAMPLING_GSD_M - spray_distance_px)
    return np.where(is_in_band, spray_distance_px < non_spray_distance_px, mask)


def sample_region(image: np.ndarray, mask: np.ndarray, tile_count: int, rng: np.random.Generator) -> RegionSamples:
    """Sample `tile_count` augmented tiles, and a third as many plain tiles, from an `image` at `SAMPLING_GSD_M`.

    Half of the augmented tiles are centred on the crop's edge, where most errors occur, and the rest are divided
    equally between the classes. Plain tiles are uniform over the labelled ground.
    """
    step_px = 2 * BLOCK_PX
    cell_labels = mask[step_px // 2 :: step_px, step_px // 2 :: step_px]
    is_non_spray = cell_labels == NON_SPRAY
    is_spray = cell_labels == SPRAY
    is_labelled = is_non_spray | is_spray
    if not is_labelled.any():
        return RegionSamples(CellSamples.from_parts([]), CellSamples.from_parts([]))
    is_edge = is_non_spray & (cv2.dilate(is_spray.view(np.uint8), np.ones((9, 9), np.uint8)) > 0)
    strata_px = [
        np.argwhere(stratum) * step_px + step_px // 2
        for stratum in (is_edge, is_non_spray, is_spray, is_edge)
        if stratum.any()
    ]
    # The order of draws from `rng` determines the model: the centres of the plain tiles come first.
    plain_centres_px = rng.choice(np.argwhere(is_labelled) * step_px + step_px // 2, math.ceil(tile_count / 3))
    augmented_tiles = [
        _sample_tile(image, mask, rng.choice(strata_px[index % len(strata_px)]), rng) for index in range(tile_count)
    ]
    plain_tiles = [_sample_tile(image, mask, centre_px, rng=None) for centre_px in plain_centres_px]
    return RegionSamples(CellSamples.from_parts(augmented_tiles), CellSamples.from_parts(plain_tiles))


def _sample_tile(
    image: np.ndarray, mask: np.ndarray, centre_px: np.ndarray, rng: np.random.Generator | None
) -> CellSamples:
    """Return the labelled cells near `centre_px` (row, column). With an `rng`, the tile is augmented."""
    tile, tile_from_image = _cut_tile(image, centre_px, rng)
    size_px = TILE_SIDE_PX, TILE_SIDE_PX
    labels = cv2.warpAffine(mask, tile_from_image, size_px, flags=cv2.INTER_NEAREST, borderValue=(NO_DATA,))
    is_valid = _compute_cell_fractions(labels != NO_DATA) > 0.99
    if rng:
        raster = photograph_tile(tile, rng)
        is_valid &= sample_frame_edge(TILE_SIDE_CELLS, rng)
    else:
        raster = cv2.resize(tile, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    labelled_fractions = _compute_cell_fractions(labels <= SPRAY)
    is_selected = is_valid & (labelled_fractions > MIN_LABELLED_FRACTION) & _IS_CENTRAL
    features, _ = extract_cell_features(raster, is_valid, is_selected)
    spray_fractions = _compute_cell_fractions(labels == SPRAY)[is_selected] / labelled_fractions[is_selected]
    return CellSamples(features, spray_fractions)


def _cut_tile(
    image: np.ndarray, centre_px: np.ndarray, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a tile, and the affine map to it from `image`. With an `rng`, its heading and scale are random."""
    rotation_deg = rng.uniform(0, 360) if rng else 0
    scale = math.exp(rng.uniform(-0.1, 0.1)) if rng else 1
    row, column = centre_px.tolist()
    tile_from_image: np.ndarray = cv2.getRotationMatrix2D((column, row), rotation_deg, scale)
    tile_from_image[:, 2] += TILE_SIDE_PX / 2 - column, TILE_SIDE_PX / 2 - row
    tile = cv2.warpAffine(image, tile_from_image, (TILE_SIDE_PX, TILE_SIDE_PX), borderMode=cv2.BORDER_REFLECT)
    return tile, tile_from_image


def _compute_cell_fractions(pixel_mask: np.ndarray) -> np.ndarray:
    return cv2.resize(pixel_mask.astype(np.float32), (TILE_SIDE_CELLS, TILE_SIDE_CELLS), interpolation=cv2.INTER_AREA)
