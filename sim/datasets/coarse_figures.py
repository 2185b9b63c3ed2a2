"""Figures of a few coloured parts, at 2.5 cm a pixel. The detector learns more from these than from bodies."""

import cv2
import numpy as np

from sim.datasets.ground_tiles import cast_shadow, generate_noise

# Black, navy, white, grey, denim, skin, straw and brown, in BGR. Other parts of a figure get a saturated colour.
CLOTHING_BGR = np.array(
    [
        (22, 18, 20),
        (50, 30, 20),
        (235, 230, 225),
        (140, 132, 122),
        (130, 95, 55),
        (115, 140, 190),
        (170, 205, 218),
        (38, 56, 90),
    ]
)


def add_coarse_figure(tile: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the square `tile` with a figure of shaded parts in clothing colours, and the figure's mask."""
    size_px = rng.uniform(20, 48) if rng.random() < 0.88 else rng.uniform(48, 130)
    centre_px = rng.uniform(0, len(tile), 2)
    colour_change_probability = rng.uniform(0.2, 1.3)
    figure = np.zeros_like(tile)
    mask = np.zeros(tile.shape[:2], np.uint8)
    colour = _sample_clothing_colour(rng)
    for part_index in range(rng.integers(4, 11)):
        part_centre_px = centre_px + rng.uniform(-0.32, 0.32, 2) * size_px * (part_index > 0)
        radii_px = rng.uniform(0.4 if part_index else 0.6, 1, 2) * size_px * 0.48 * 0.84**part_index
        outline_px = cv2.ellipse2Poly(
            part_centre_px.astype(int).tolist(),
            radii_px.astype(int).tolist(),
            angle=int(rng.integers(180)),
            arcStart=0,
            arcEnd=360,
            delta=int(rng.choice([20, 20, 60, 90])),
        )
        cv2.fillConvexPoly(figure, np.array(outline_px), (colour * rng.lognormal(0, 0.2)).clip(0, 255).tolist())
        cv2.fillConvexPoly(mask, np.array(outline_px), (1,))
        if rng.random() < colour_change_probability:
            colour = _sample_clothing_colour(rng)
    folds = generate_noise(len(tile), len(tile) // 12, rng) * rng.uniform(0, 0.3) + generate_noise(
        len(tile), len(tile) // 3, rng
    ) * rng.uniform(0, 0.25)
    figure = cv2.convertScaleAbs(figure * np.exp(folds)[..., None])
    if rng.random() < 0.5:
        tile = cast_shadow(tile, mask, rng)
    return cv2.copyTo(figure, mask, tile), mask


def _sample_clothing_colour(rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.25:
        return 255 * rng.random(3) ** 1.5
    return np.asarray(rng.choice(CLOTHING_BGR) * rng.lognormal(0, 0.07, 3))
