"""The ground that one frame shows to the hazard detector, and what is found on it."""

from typing import NamedTuple

import cv2
import numpy as np

from calibration.geometry.position import PositionNE

APPEARANCE, UNLIKE_FIELD, MOVEMENT = "appearance", "unlike the field", "movement"  # values of `Hazard.evidence`


class Detection(NamedTuple):
    position_m: PositionNE
    radius_m: float
    strength: float  # a hazard's mean over its views is at least 1
    evidence: str
    is_truncated: bool = False  # it touches the edge of the visible ground, so its position is biased


class GroundScan(NamedTuple):
    """Rows run north and columns east."""

    exposed_s: float
    nozzle_m: PositionNE  # where liquid lands at `exposed_s`
    direction: complex  # of the track; a unit vector
    raster: np.ndarray  # BGR, with a whole number of pixels in each cell
    corner_m: PositionNE  # the centre of cell [0, 0]
    cell_size_m: float
    valid_mask: np.ndarray  # the cells that are entirely in the frame

    @property
    def pixel_size_m(self) -> float:
        return self.cell_size_m * len(self.valid_mask) / len(self.raster)

    @property
    def edge_m(self) -> PositionNE:
        """The south-west corner of the raster."""
        return self.corner_m - self.cell_size_m * (0.5 + 0.5j)

    def expand_to_pixels(self, cell_mask: np.ndarray) -> np.ndarray:
        """Return `cell_mask` as uint8, at the raster's size."""
        return cv2.resize(cell_mask.view(np.uint8), self.raster.shape[1::-1], interpolation=cv2.INTER_NEAREST)

    def contains_square(self, centre_m: PositionNE, half_side_m: float) -> bool:
        """Return whether a square of ground is entirely visible."""
        first = (centre_m - half_side_m * (1 + 1j) - self.edge_m) / self.cell_size_m
        last = first + 2 * half_side_m * (1 + 1j) / self.cell_size_m
        row_count, column_count = self.valid_mask.shape
        if not (first.real >= 0 and first.imag >= 0 and last.real < row_count and last.imag < column_count):
            return False
        rows = int(first.real), int(last.real)
        columns = int(first.imag), int(last.imag)
        return all(self.valid_mask[row, column] for row in rows for column in columns)  # the visible ground is convex
