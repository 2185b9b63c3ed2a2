"""Draws a body on a tile of ground, with shading, folds and often a shadow."""

import cmath
import math

import cv2
import numpy as np

from sim.datasets.bodies import Capsule, sample_body, sample_clothing_colour
from sim.datasets.ground_tiles import cast_shadow, generate_noise

PIXEL_M = 0.025
SUPERSAMPLING = 2
SCALE_RANGE = 0.7, 1.6  # children, and anybody who is nearer the camera than the ground is
LEAN_DEVIATION = 0.2  # metres of horizontal displacement for each metre of height, away from the frame's centre
HEIGHT_LEVELS_PER_M = 100


def add_figure(tile: np.ndarray, centre_px: complex, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the square `tile` with a figure at the column and row `centre_px`, and the figure's mask."""
    side_px = len(tile) * SUPERSAMPLING
    scale_px_m = math.exp(rng.uniform(*np.log(SCALE_RANGE))) * SUPERSAMPLING / PIXEL_M
    colours, heights = _draw_capsules(sample_body(rng), side_px, centre_px * SUPERSAMPLING, scale_px_m, rng)
    size_px = tile.shape[:2]
    figure = cv2.resize(_shade_figure(colours, heights, rng), size_px, interpolation=cv2.INTER_AREA)
    opacity = cv2.resize((heights > 0).astype(np.float32), size_px, interpolation=cv2.INTER_AREA)
    mask = (opacity > 0.5).view(np.uint8)
    if rng.random() < 0.5:
        tile = cast_shadow(tile, mask, rng)
    return cv2.convertScaleAbs(tile * (1 - opacity[..., None]) + figure), mask


def _draw_capsules(
    capsules: list[Capsule], side_px: int, centre_px: complex, scale_px_m: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the colours and the heights of the highest capsule at each pixel. Both are 0 beside the body."""
    lean = complex(*rng.normal(0, LEAN_DEVIATION, 2))
    capsules = sorted(capsules, key=lambda capsule: capsule.start_height_m + capsule.end_height_m)
    ends_m = np.array(
        [(each.start_m + lean * each.start_height_m, each.end_m + lean * each.end_height_m) for each in capsules]
    )
    ends_px = (ends_m - ends_m.mean()) * cmath.rect(scale_px_m, rng.uniform(0, math.tau)) + centre_px
    colours = np.zeros((side_px, side_px, 3), np.uint8)
    heights = np.zeros((side_px, side_px), np.uint8)
    for capsule, points_px in zip(capsules, ends_px, strict=True):
        start, end = ((round(point.real), round(point.imag)) for point in points_px)
        thickness_px = max(round(2 * capsule.radius_m * scale_px_m), 1)
        colour = (capsule.colour * rng.lognormal(0, 0.08)).clip(0, 255)
        cv2.line(colours, start, end, colour.tolist(), thickness_px)
        cv2.line(heights, start, end, (20 + HEIGHT_LEVELS_PER_M * capsule.end_height_m,), thickness_px)
    if rng.random() < 0.2:  # stripes or a print, over a band of heights
        pattern = generate_noise(side_px, int(rng.integers(12, 50)), rng) > rng.uniform(0, 1)
        is_printed = pattern & (heights > 0) & (np.abs(heights - rng.uniform(0.5, 1) * heights.max()) < 20)
        colours[is_printed] = sample_clothing_colour(rng).clip(0, 255)
    return colours, heights


def _shade_figure(colours: np.ndarray, heights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Light the body from one side, and darken the parts that lie beside or below higher ones."""
    side_px = len(heights)
    surface = cv2.GaussianBlur(heights.astype(np.float32) / HEIGHT_LEVELS_PER_M, (0, 0), rng.uniform(1.5, 4))
    sun_x, sun_y = rng.normal(0, 0.6, 2)
    slopes = sun_x * cv2.Sobel(surface, -1, 1, 0) + sun_y * cv2.Sobel(surface, -1, 0, 1)
    log_gains = np.tanh(slopes) * rng.uniform(0.1, 0.9) + (surface / surface.max() - 0.8) * rng.uniform(0, 1)
    log_gains += generate_noise(side_px, side_px // 16, rng) * rng.uniform(0, 0.25)
    log_gains += generate_noise(side_px, side_px // 5, rng) * rng.uniform(0, 0.2)
    return np.asarray(np.minimum(colours * np.exp(log_gains)[..., None], 255), np.float32)
