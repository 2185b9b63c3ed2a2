"""Random tiles of ground at 2.5 cm a pixel."""

from collections.abc import Sequence

import cv2
import numpy as np

from sim.datasets.ground_textures import TextureSource


def sample_ground(sources: Sequence[TextureSource], rng: np.random.Generator, side_px: int) -> tuple[np.ndarray, bool]:
    """Return a tile, and whether it may show objects. Often a second texture stands on the first and shades it."""
    tile, may_show_objects = _sample_texture(sources, rng, side_px)
    if rng.random() < 0.6:
        upper_tile, upper_may_show_objects = _sample_texture(sources, rng, side_px)
        may_show_objects |= upper_may_show_objects
        noise = generate_noise(side_px, int(side_px / rng.uniform(10, 32)), rng) + 0.4 * generate_noise(
            side_px, int(side_px / rng.uniform(3, 10)), rng
        )
        mask = (noise > rng.normal(-0.1, 0.8)).view(np.uint8)
        if rng.random() < 0.3:  # the ground in a canopy's gaps is wholly in shadow
            tile = cast_shadow(tile, cv2.dilate(mask, np.ones((41, 41), np.uint8)), rng)
        tile = cv2.copyTo(upper_tile, mask, cast_shadow(tile, mask, rng))
    if rng.random() < 0.1:  # the aircraft's own shadow
        mask = np.zeros((side_px, side_px), np.uint8)
        centre_px = rng.integers(side_px, size=2)
        for _ in range(5):
            end_px = centre_px + rng.integers(-25, 25, 2)
            cv2.line(mask, centre_px.tolist(), end_px.tolist(), (1,), int(rng.integers(2, 14)))
        tile = cast_shadow(tile, mask, rng)
    if rng.random() < 0.35:  # some cameras tint the darkest tones
        black_bgr = rng.uniform(0, 1, 3) * [55, 15, 45]
        levels = np.arange(256)[:, None, None]
        tile = cv2.LUT(tile, (levels + black_bgr * (1 - levels / 255) ** 4).astype(np.uint8))
    return tile, may_show_objects


def cast_shadow(tile: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shadows are blue, and some cameras render them purple."""
    translation = np.column_stack([np.eye(2), rng.normal(0, 10, 2)])
    shadow_mask = cv2.warpAffine(mask, translation, mask.shape, flags=cv2.INTER_NEAREST)
    log_gains = rng.uniform(-1.4, -0.1) + rng.uniform(0, 1, 3) * [0.5, 0, 0.25]
    shaded_tile = cv2.transform(tile, np.diag(np.exp(np.minimum(log_gains, 0))))
    return cv2.copyTo(shaded_tile, shadow_mask, tile)


def generate_noise(side_px: int, feature_count: int, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(
        rng.standard_normal((feature_count, feature_count), np.float32),
        (side_px, side_px),
        interpolation=cv2.INTER_CUBIC,
    )


def _sample_texture(
    sources: Sequence[TextureSource], rng: np.random.Generator, side_px: int
) -> tuple[np.ndarray, bool]:
    """Cut a tile at a random position, heading and scale, and change its colour and contrast."""
    weights = np.array([source.weight for source in sources])
    source = sources[rng.choice(len(sources), p=weights / weights.sum())]
    image = source.images[int(rng.integers(len(source.images)))]
    centre_px = rng.uniform(0.15, 0.85, 2) * image.shape[1::-1]
    tile_from_image: np.ndarray = cv2.getRotationMatrix2D(
        centre_px.tolist(), rng.uniform(0, 360), rng.lognormal(0.05, 0.3)
    )
    tile_from_image[:, 2] += side_px / 2 - centre_px
    tile = cv2.warpAffine(image, tile_from_image, (side_px, side_px), borderMode=cv2.BORDER_REFLECT)
    gains = rng.lognormal(0.05, 0.15) * rng.lognormal(0, 0.05, 3)
    contrast = min(rng.uniform(0.5, 1.6), 1)
    offsets = (1 - contrast) * gains * cv2.mean(tile)[:3]
    return cv2.transform(tile, np.column_stack([np.diag(contrast * gains), offsets])), source.may_show_objects
