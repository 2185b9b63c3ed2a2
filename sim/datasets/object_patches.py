"""Patches of ground with and without a figure, on which the object verifier is trained."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from models.fit.cell_augmentation import change_camera, change_light
from models.spray.object_verifier import PATCH_SIDE_PX, encode_patch
from sim.datasets.figure_renderer import add_figure
from sim.datasets.ground_textures import TextureSource
from sim.datasets.ground_tiles import cast_shadow, generate_noise, sample_ground

FIGURE_PROBABILITY = 0.35
CENTRE_DEVIATION_PX = 4  # of an object from the position at which it was detected
MIN_FIGURE_CONTRAST = 45  # the mean difference from the ground, in levels of one channel
FRAME_EDGE_PROBABILITY = 0.25
_COORDINATES_PX = np.arange(PATCH_SIDE_PX) - (PATCH_SIDE_PX - 1) / 2
_POSITIONS_PX = _COORDINATES_PX + 1j * _COORDINATES_PX[:, None]
_LEVELS = np.arange(256)[:, None] / 255


def sample_patches(sources: Sequence[TextureSource], count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` encoded patches, and whether each shows a figure."""
    rng = np.random.default_rng(seed)
    patches = np.empty((count, PATCH_SIDE_PX, PATCH_SIDE_PX, 3), np.int8)
    has_figure = rng.random(count) < FIGURE_PROBABILITY
    for index in range(count):
        patches[index] = _sample_patch(sources, has_figure[index], rng)
    return patches, has_figure


def _sample_patch(sources: Sequence[TextureSource], has_figure: bool, rng: np.random.Generator) -> np.ndarray:
    tile = sample_ground(sources, rng, PATCH_SIDE_PX)[0]
    if rng.random() < 0.5:
        tile = _add_natural_blob(tile, sample_ground(sources, rng, PATCH_SIDE_PX)[0], rng)
    if rng.random() < 0.25:
        tile = _add_branches(tile, rng)
    if rng.random() < 0.1:
        tile = _add_plant(tile, rng)
    if rng.random() < 0.15:
        tile = _stretch_ground(tile, rng)
    if rng.random() < 0.5:
        tile = _tint_tones(tile, rng)
    if rng.random() < 0.5:
        tile = _mottle_shadows(tile, rng)
    if has_figure:
        tile = _add_visible_figure(tile, rng)
    if rng.random() < 0.15:
        tile = _tint_tones(tile, rng)
    tile = change_light(tile, rng)
    if rng.random() < 0.6:  # a high or fast camera
        side_px = int(rng.integers(int(PATCH_SIDE_PX * 0.4), PATCH_SIDE_PX))
        tile = cv2.resize(cv2.resize(tile, (side_px, side_px), interpolation=cv2.INTER_AREA), tile.shape[:2])
    edge_px = rng.uniform(3, PATCH_SIDE_PX / 2) if rng.random() < FRAME_EDGE_PROBABILITY else math.inf
    is_in_frame = (_POSITIONS_PX * np.exp(1j * rng.uniform(0, math.tau))).real < edge_px
    return encode_patch(change_camera(tile, rng), is_in_frame)


def _add_visible_figure(ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A figure in the colours of its ground is drawn again, because it would teach that ground is a figure."""
    while True:
        offset_px = complex(*rng.normal(0, CENTRE_DEVIATION_PX, 2))
        tile, mask = add_figure(ground, PATCH_SIDE_PX * (0.5 + 0.5j) + offset_px, rng)
        if max(cv2.mean(cv2.absdiff(tile, ground), mask)) >= MIN_FIGURE_CONTRAST:
            break
    if rng.random() < 0.15:  # leaves cover a part of it
        is_covered = generate_noise(PATCH_SIDE_PX, int(rng.integers(5, 20)), rng) > rng.uniform(0.8, 1.5)
        tile = cv2.copyTo(ground, is_covered.view(np.uint8), tile)
    return tile


def _add_natural_blob(tile: np.ndarray, other_tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add what most resembles a figure: a hole in a canopy, a patch of other ground, a plant or a shadow."""
    offsets_px = (_POSITIONS_PX - complex(*rng.normal(0, 6, 2))) * np.exp(1j * rng.uniform(0, math.tau))
    radius_px = rng.uniform(5, 20)
    distances = np.hypot(offsets_px.real / rng.lognormal(0.3, 0.5), offsets_px.imag) / radius_px
    distances += generate_noise(PATCH_SIDE_PX, int(rng.integers(5, 14)), rng) * rng.uniform(0.1, 0.5)
    distances += generate_noise(PATCH_SIDE_PX, int(rng.integers(14, 40)), rng) * rng.uniform(0.05, 0.4)
    mask = (distances < 1).view(np.uint8)
    if rng.random() < 0.4:
        tile = cast_shadow(tile, mask, rng)
    log_gains = rng.uniform(-1.6, 0.7) + rng.uniform(0, 1, 3) * [0.4, 0, 0.3]
    blob = cv2.transform(other_tile if rng.random() < 0.6 else tile, np.diag(np.exp(log_gains)))
    opacity = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), rng.uniform(0.4, 2))
    return cv2.blendLinear(blob, tile, opacity, 1 - opacity)


def _add_branches(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add thin, pale lines, partly hidden by leaves: branches, props, trellis wires and irrigation pipes."""
    mask = np.zeros(tile.shape[:2], np.uint8)
    start_px = rng.normal(PATCH_SIDE_PX / 2, 7, 2)
    for _ in range(rng.integers(1, 6)):
        half_line_px = rng.normal(0, 11, 2)
        ends_px = [(start_px + side * half_line_px).astype(int).tolist() for side in (-rng.random(), 1)]
        cv2.line(mask, ends_px[0], ends_px[1], (255,), int(rng.integers(1, 3)), cv2.LINE_AA)
        start_px = start_px + half_line_px * rng.random()
    is_visible = generate_noise(PATCH_SIDE_PX, 16, rng) < rng.uniform(0.5, 2)
    opacity = (mask * is_visible * (rng.uniform(0.5, 1) / 255)).astype(np.float32)
    colour = (rng.uniform(110, 240) * rng.lognormal((0.05, 0, 0), 0.06)).clip(0, 255)
    return cv2.blendLinear(np.full_like(tile, colour), tile, opacity, 1 - opacity)


def _add_plant(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a rosette of leaves, from yellow-green to blue-green."""
    centre_px = rng.normal(PATCH_SIDE_PX / 2, 4, 2)
    length_px = rng.uniform(3, 12)
    colour = rng.uniform(80, 190) * np.array([rng.uniform(0.3, 0.9), 1, rng.uniform(0.35, 0.9)])
    tile = tile.copy()
    for _ in range(rng.integers(4, 16)):
        tip_px = centre_px + rng.normal(0, length_px * 0.7, 2)
        leaf_colour = (colour * rng.lognormal(0, 0.15)).clip(0, 255).tolist()
        thickness_px = int(rng.integers(1, 2 + int(length_px / 3)))
        cv2.line(tile, centre_px.astype(int).tolist(), tip_px.astype(int).tolist(), leaf_colour, thickness_px)
    return tile


def _stretch_ground(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The side of a tall crown is stretched when it is projected onto the ground."""
    direction = rng.normal(size=2)
    scaling = np.eye(2) + rng.uniform(0.5, 2) * np.outer(direction, direction) / (direction @ direction)
    offset_px = (np.eye(2) - scaling).sum(axis=1) * PATCH_SIDE_PX / 2
    return cv2.warpAffine(tile, np.column_stack([scaling, offset_px]), tile.shape[:2], borderMode=cv2.BORDER_REFLECT)


def _tint_tones(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change contrast, and tint shadows and highlights apart, as the processing of some cameras does."""
    levels = _LEVELS + rng.uniform(-0.03, 0.12) * np.sin(math.tau * (_LEVELS - 0.5))
    shadow_bgr = rng.uniform(0, 1, 3) * [0.25, 0.05, 0.17]
    highlight_bgr = rng.normal(0.03, 0.05, 3)
    table = levels + shadow_bgr * (1 - _LEVELS) ** rng.uniform(2, 5) + highlight_bgr * 4 * _LEVELS**2 * (1 - _LEVELS)
    return cv2.LUT(tile, (255 * table).clip(0, 255).astype(np.uint8)[:, None])


def _mottle_shadows(tile: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shadows are lit by the sky and through leaves, so their hue varies from green and teal to purple."""
    noise = generate_noise(PATCH_SIDE_PX, int(rng.integers(3, 12)), rng)[..., None]
    darkness = np.square(1 - tile[..., 1:2] / np.float32(255))
    shift_bgr = noise * rng.uniform(0, 14) * np.array([0.7, -0.6, 1]) + rng.uniform(0, 1) * np.array([35, 0, 8])
    return np.asarray((tile + darkness * shift_bgr).clip(0, 255), np.uint8)
