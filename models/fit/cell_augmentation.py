"""Random changes of light and camera, so that a model learned from one scouting flight holds on another day."""

import math

import cv2
import numpy as np

GAMMA = 2.2
# Standard deviations of natural logarithms. Gains are in linear light.
EXPOSURE_SIGMA = 0.35
COLOUR_TEMPERATURE_SIGMA = 0.18  # blue rises as red falls
TINT_SIGMA = 0.03
TONE_SIGMA = 0.16
SATURATION_SIGMA = 0.25
CLOUD_PROBABILITY = 0.25
MAX_CLOUD_DEPTH = 1.2
CLOUD_DEPTH_BGR = np.array([0.75, 1, 1.15], np.float32)  # skylight is bluer than sunlight
MAX_DETAIL_GAIN = 2.2  # cutting a tile blurs it, and a real frame is as sharp as a gain of about 1.5
JPEG_PROBABILITY = 0.7

_LEVELS = np.arange(256)[:, None, None] / 255
_LUMA_FROM_BGR = np.array([0.114, 0.587, 0.299])


def photograph_tile(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the raster that a random camera in random light would give. It has half the resolution of `tile`."""
    tile = change_camera(change_light(tile, rng), rng)
    return cv2.resize(tile, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def sample_frame_edge(side_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Return which cells of a tile are in the frame. A cell is first seen at the edge, with neighbours on one side."""
    offsets_cells = np.arange(side_cells) - (side_cells - 1) / 2
    normal_rad = rng.uniform(0, math.tau)
    distances_cells = offsets_cells[:, None] * math.cos(normal_rad) + offsets_cells * math.sin(normal_rad)
    is_in_frame: np.ndarray = distances_cells < rng.uniform(2, side_cells)
    return is_in_frame


def change_light(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the tone curve, exposure, white balance and saturation, and sometimes add the edge of a cloud's shadow."""
    log_gains = rng.normal(0, EXPOSURE_SIGMA) + rng.normal(0, TINT_SIGMA, 3)
    log_gains += rng.normal(0, COLOUR_TEMPERATURE_SIGMA) * np.array([1, 0, -1])
    table = 255 * _LEVELS ** math.exp(rng.normal(0, TONE_SIGMA)) * np.exp(log_gains / GAMMA)
    tile = cv2.LUT(tile, table.round().clip(0, 255).astype(np.uint8))
    if rng.random() < CLOUD_PROBABILITY:
        depths = rng.uniform(0, MAX_CLOUD_DEPTH) * rng.normal(0.5, 1, (2, 2, 1)).clip(0, 1) * CLOUD_DEPTH_BGR
        transmissions = (255 * np.exp(-depths / GAMMA)).astype(np.uint8)
        tile = cv2.multiply(tile, cv2.resize(transmissions, tile.shape[1::-1]), scale=1 / 255)
    saturation = math.exp(rng.normal(0, SATURATION_SIGMA))
    return cv2.transform(tile, saturation * np.eye(3) + (1 - saturation) * _LUMA_FROM_BGR)


def change_camera(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur or sharpen the tile, more along one axis than the other, and usually compress it."""
    blurred = cv2.GaussianBlur(tile, (5, 5), rng.uniform(0.7, 1.4), sigmaY=rng.uniform(0.7, 1.4))
    detail_gain = rng.uniform(0, MAX_DETAIL_GAIN)
    tile = cv2.addWeighted(tile, detail_gain, blurred, 1 - detail_gain, 0)
    if rng.random() > JPEG_PROBABILITY:
        return tile
    _, jpeg = cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
