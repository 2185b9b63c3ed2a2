"""The `fallow` preset: a spot model for green plants on soil or stubble, which needs no training data.

Greenness is a difference of logarithms of the colour channels, so exposure cancels. Each cell is compared with the
bare ground around it, so white balance and the colour of the soil cancel too. The contrast that a plant needs grows
with the colour variation of that ground, which is high on stubble and with a saturated camera.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import cv2
import numpy as np

from models.spray.cell_model import CellViews
from models.spray.crop_novelty import RecentCrop
from models.spray.spot_settings import SpotSettings
from models.spray.subspace import compute_axis_aligned_similarity

# No soil is greener than this, so ground that is covered with weeds is compared with this level and not with itself.
MAX_SOIL_GREENNESS = 0.05
MIN_CONTRAST = 0.018
CONTRAST_PER_DEVIATION = 2.7  # per standard deviation of the greenness of bare ground
MAX_CONTRAST = 0.26
MAX_BLUENESS = 0.1  # log(blue / green). Tarpaulins and sky reflections exceed it, and leaves do not.
MIN_SOIL_FRACTION = 0.02  # the weight of `MAX_SOIL_GREENNESS` in the mean of the surrounding ground
# The mean level of a cell's context must be in this range. Outside it the camera records no colour.
MIN_LEVEL = 12
MAX_LEVEL = 245
SPRAY_FRACTION_SLOPE = 3.0

_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 32)  # the offset limits sensor noise in shadows
# Daylight varies from blue to orange, so a green index that subtracts both red and blue changes little with it.
_BLUE_WEIGHT = 0.12
# By the level of each channel: its term of the greenness. Their sum is relative to `MAX_SOIL_GREENNESS`.
_BLUE_TERMS = -_BLUE_WEIGHT * _LOG_TABLE
_GREEN_TERMS = _LOG_TABLE - MAX_SOIL_GREENNESS
_RED_TERMS = (_BLUE_WEIGHT - 1) * _LOG_TABLE
_MAX_BLUE_BY_GREEN = (np.searchsorted(_LOG_TABLE, _LOG_TABLE + MAX_BLUENESS, side="right") - 1).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class FallowPreset:
    """A view is a unit vector between a bare-ground axis and a plant axis."""

    profile: ClassVar[str] = "field"
    block_px: ClassVar[int] = 4
    context_cells: ClassVar[int] = 5
    axis_count: ClassVar[int] = 2

    stride: int = 20
    window: int = 4
    threshold: float = 0.5  # the spray score above which a cell is spray
    scores: dict[str, Any] = field(default_factory=dict)  # empty: there is no held-out ground
    cell_size_m: float = 0.1
    spot: SpotSettings = field(default_factory=SpotSettings)

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise ValueError(f"its threshold is {self.threshold}, and must be between 0 and 1")
        if not 0.02 <= self.cell_size_m <= 0.4:
            raise ValueError(f"its cell size is {self.cell_size_m} m, and must be from 0.02 to 0.4 m")

    def describe_cells(
        self,
        raster: np.ndarray,
        valid_mask: np.ndarray,
        selection_mask: np.ndarray,
        recent_crop: RecentCrop | None = None,
    ) -> CellViews:
        """`recent_crop` is ignored, because every green plant is a target."""
        left, top, width, height = cv2.boundingRect(selection_mask.view(np.uint8))
        rows = slice(max(top - self.context_cells, 0), top + height + self.context_cells)
        columns = slice(max(left - self.context_cells, 0), left + width + self.context_cells)
        region_px = tuple(slice(cells.start * self.block_px, cells.stop * self.block_px) for cells in (rows, columns))
        return self._describe_region(raster[region_px], valid_mask[rows, columns], selection_mask[rows, columns])

    def _describe_region(self, raster: np.ndarray, valid_mask: np.ndarray, selection_mask: np.ndarray) -> CellViews:
        blue, green, red = cv2.split(raster)
        greenness: np.ndarray = cv2.LUT(green, _GREEN_TERMS)
        greenness += cv2.LUT(red, _RED_TERMS)
        greenness += cv2.LUT(blue, _BLUE_TERMS)
        validity = valid_mask.astype(np.float32)
        cell_indices = np.flatnonzero(selection_mask)

        def average_context(cell_means: np.ndarray) -> np.ndarray:
            size_cells = (2 * self.context_cells + 1,) * 2
            means: np.ndarray = cv2.blur(cell_means * validity, size_cells, borderType=cv2.BORDER_CONSTANT)
            return np.asarray(means.take(cell_indices))

        # Moments are about `MAX_SOIL_GREENNESS`, so that a plant's pixels add nothing to them.
        soil_offsets: np.ndarray = cv2.threshold(greenness, 0, 0, cv2.THRESH_TRUNC)[1]
        is_soil = cv2.threshold(greenness, 0, 1, cv2.THRESH_BINARY_INV)[1]
        soil_fractions = average_context(_average_blocks(is_soil)) + MIN_SOIL_FRACTION
        soil_means = average_context(_average_blocks(soil_offsets)) / soil_fractions
        soil_offsets *= soil_offsets
        soil_variances = average_context(_average_blocks(soil_offsets)) / soil_fractions - soil_means * soil_means
        soil_deviations = np.sqrt(np.maximum(soil_variances, 0))
        required_contrasts = np.minimum(MIN_CONTRAST + CONTRAST_PER_DEVIATION * soil_deviations, MAX_CONTRAST)

        greenness[blue > cv2.LUT(green, _MAX_BLUE_BY_GREEN)] = -1
        column_peaks = greenness.reshape(len(valid_mask), self.block_px, -1).max(axis=1).reshape(-1, self.block_px)
        peaks = column_peaks.T.take(cell_indices, axis=1).max(axis=0)
        spray_scores = np.minimum(np.maximum((peaks - soil_means) / (2 * required_contrasts), 0), 1)

        context_fractions = np.minimum(average_context(validity), 1)
        levels = average_context(_average_blocks(green))
        is_exposed = (levels > MIN_LEVEL * context_fractions) & (levels < MAX_LEVEL * context_fractions)
        embeddings = np.array([1 - spray_scores, spray_scores])
        embeddings *= is_exposed / np.hypot(*embeddings)
        return CellViews(embeddings.T, context_fractions)

    def compute_spray_fraction(self, view_sets: np.ndarray) -> np.ndarray:
        """Return, for `view_sets` (cell, view, axis), 0 for bare ground, 1 for a plant, and a fraction between."""
        bare_cosines, plant_cosines = compute_axis_aligned_similarity(view_sets)
        spray_scores = plant_cosines / (bare_cosines + plant_cosines + 1e-9)
        fractions: np.ndarray = SPRAY_FRACTION_SLOPE * (spray_scores - self.threshold) + 0.5
        return fractions.clip(0, 1)


def _average_blocks(plane: np.ndarray) -> np.ndarray:
    """Return the mean of each 4x4 block. Downsampling twice by 2 is faster than once by 4."""
    for _ in range(2):
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return plane
