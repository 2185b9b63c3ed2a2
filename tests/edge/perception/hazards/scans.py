"""Scans of a textured field, from an aircraft that flies north at 4 m/s."""

import cv2
import numpy as np

from edge.perception.hazards.scan import GroundScan

SPEED_M_S = 4
PIXEL_M = 0.05
SIDE_CELLS = 24


def make_texture(side_px, seed, contrast=120):
    noise = np.random.default_rng(seed).normal(size=(side_px, side_px)).astype(np.float32)
    return np.clip(120 + contrast * cv2.GaussianBlur(noise, (0, 0), 1.2), 0, 255).astype(np.uint8)


FIELD = make_texture(400, seed=0)


def make_scan(time_s, field=FIELD):
    """Pixel [row, column] of `field` is that many pixels north and east of the origin. The track is at 4.4 m east."""
    first_cell = complex(int(SPEED_M_S * time_s / 0.2) + 10, 10)
    row, column = 4 * int(first_cell.real), 4 * int(first_cell.imag)
    raster = cv2.cvtColor(field[row : row + 4 * SIDE_CELLS, column : column + 4 * SIDE_CELLS], cv2.COLOR_GRAY2BGR)
    nozzle_m = complex(2 + SPEED_M_S * time_s, 4.4)
    valid_mask = np.ones((SIDE_CELLS, SIDE_CELLS), bool)
    return GroundScan(time_s, nozzle_m, 1, raster, (first_cell + 0.5 + 0.5j) * 0.2, 0.2, valid_mask)
