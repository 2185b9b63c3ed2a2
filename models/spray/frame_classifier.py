"""The `paper` model: whole frames, downsampled to 8x8 grey, classified in a sliding window of four."""

from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar

import cv2
import numpy as np

from models.spray.subspace import compute_similarity

LAND_HEIGHT_M = {"cropland": 5.0, "orchard": 15.0}  # the paper's flight height for each land type
MIN_GREY_LEVEL = 8
MAX_GREY_LEVEL = 247


@lru_cache(maxsize=16)
def _compute_area_weights(input_size: int, output_size: int) -> np.ndarray:
    """Return the weights (output, input) that average `input_size` pixels into `output_size` equal intervals."""
    edges = np.arange(output_size + 1) * input_size / output_size
    pixel_indices = np.arange(input_size)
    overlaps = np.minimum(edges[1:, None], pixel_indices + 1) - np.maximum(edges[:-1, None], pixel_indices)
    weights: np.ndarray = np.maximum(overlaps, 0) * output_size / input_size
    return weights


@lru_cache(maxsize=16)
def _compute_column_bands(column_count: int, output_size: int) -> tuple[list[slice], np.ndarray]:
    """Return the runs of columns that have equal area weights, and those weights (output, band)."""
    weights = _compute_area_weights(column_count, output_size)
    has_changed = np.abs(np.diff(weights)).max(axis=0) > 1e-12
    starts = [0, *(np.flatnonzero(has_changed) + 1).tolist()]
    bands = [slice(start, end) for start, end in pairwise([*starts, column_count])]
    return bands, weights[:, starts]


def downsample_frame(frame: np.ndarray, size_px: int) -> np.ndarray:
    """Downsample a Y plane or BGR `frame` to a flat array of `size_px` squared grey levels, by exact area averaging.

    Integer sums along rows do nearly all the work, several times faster than a general resize.
    """
    grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    row_count, column_count = grey.shape
    bands, band_weights = _compute_column_bands(column_count, size_px)
    # Bands of equal width are summed in one pass through memory.
    parts = [grey[:, band] for band in bands] if column_count % size_px else [grey.reshape(row_count * size_px, -1)]
    sums = np.hstack([cv2.reduce(part, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S) for part in parts]).reshape(row_count, -1)
    levels: np.ndarray = np.rint(_compute_area_weights(row_count, size_px) @ sums @ band_weights.T)
    return levels.ravel()


def is_blank(view: np.ndarray) -> bool:
    """Return whether a downsampled frame is all black or all saturated, as with a covered lens or glare."""
    return bool(view.max() < MIN_GREY_LEVEL or view.min() > MAX_GREY_LEVEL)


@dataclass(frozen=True, eq=False)
class FrameClassifier:
    """The field order is part of the file format: see `models.spray.serialization`."""

    profile: ClassVar[str] = "paper"

    bases: np.ndarray  # (class, pixel, axis); non-spray, then spray
    input_dims: int  # of the subspace of a window
    centred: bool  # whether PCA subtracts the mean
    size_px: int  # the side of a downsampled frame, in pixels
    stride: int  # frames between classified frames
    window: int  # frames in a set
    land: str  # a key of LAND_HEIGHT_M
    scores: dict[str, Any] = field(default_factory=dict)  # of the offline test

    def __post_init__(self) -> None:
        has_valid_shape = self.bases.ndim == 3 and self.bases.shape[:2] == (2, self.size_px**2)
        if not (has_valid_shape and self.land in LAND_HEIGHT_M and 1 <= self.input_dims <= self.window):
            raise ValueError("its arrays and settings are inconsistent")

    def compute_similarity(self, windows: np.ndarray) -> np.ndarray:
        """Map `windows` (..., frame, pixel) to the cosines (..., class) of the smallest canonical angles."""
        return compute_similarity(windows, self.bases, self.input_dims, self.centred)


class SlidingWindow:
    """The latest downsampled frames of a flight."""

    def __init__(self, model: FrameClassifier) -> None:
        self._model = model
        self.views: deque[np.ndarray] = deque(maxlen=model.window)

    def push_frame(self, frame: np.ndarray) -> tuple[float, float] | None:
        """Return the similarity to non-spray and to spray, or None until the window is full.

        A blank frame empties the window.
        """
        self.views.append(downsample_frame(frame, self._model.size_px))
        if is_blank(self.views[-1]):
            self.views.clear()
        if len(self.views) < self._model.window:
            return None
        non_spray_cosine, spray_cosine = self._model.compute_similarity(np.array(self.views)).tolist()
        return non_spray_cosine, spray_cosine
