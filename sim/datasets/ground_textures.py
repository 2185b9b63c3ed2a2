"""Images of many kinds of ground, at about 2.5 cm a pixel: public photographs, simulated farms and drawn foliage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge.common.errors import InputError
from ground.datasets.images import read_image
from sim.world.farm import generate_farm

FOLIAGE_SIDE_PX = 200
MAX_LEAF_COUNT = 4000
IMAGES_PER_FARM = 50  # foliage images for each simulated farm


@dataclass(frozen=True)
class TextureSource:
    images: Sequence[np.ndarray]  # BGR
    weight: float  # its relative frequency among the tiles
    may_show_objects: bool = False  # people, vehicles or things that resemble them


def load_public_textures(data_directory: Path) -> list[TextureSource]:
    """All are under MIT, CC0 or CC BY. The first photographs of `fig` show people, who are left for testing."""

    def load_images(pattern: str, *scales: float) -> list[np.ndarray]:
        images = [read_image(path) for path in sorted(data_directory.glob(pattern))]
        if not images:
            raise InputError(f"{data_directory} has no {pattern}. Pass the directory of the external data.")
        return [
            cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for image in images
            for scale in scales
        ]

    return [
        TextureSource(load_images("flights/fig/photos/0[01][1-9][0369].jpg", 1), 4),
        TextureSource(load_images("data/aerial/farm-boruszyn/*.jpg", 0.7), 2.5, may_show_objects=True),
        TextureSource(load_images("data/aerial/nonspray-caliterra/*.jpg", 0.4), 0.5, may_show_objects=True),
        TextureSource(load_images("data/aerial/weeds-cotton/train/*.jpg", 0.4, 0.8), 2),
        TextureSource(load_images("data/aerial/weeds-sorghum/train/*.jpg", 0.4), 0.5),
    ]


def generate_textures(farm_count: int, rng: np.random.Generator) -> list[TextureSource]:
    farms = [generate_farm(int(rng.integers(1 << 30))).image for _ in range(farm_count)]
    foliage = [render_foliage(rng) for _ in range(IMAGES_PER_FARM * farm_count)]
    return [TextureSource(farms, 2), TextureSource(foliage, 3)]


def render_foliage(rng: np.random.Generator) -> np.ndarray:
    """Draw clumps or rows of elliptical leaves, at twice the resolution. The lower leaves are darker."""
    side_px = 2 * FOLIAGE_SIDE_PX
    length_px = np.exp(rng.uniform(0.5, 2.6))
    width_px = max(length_px * rng.uniform(0.1, 0.8), 1)
    leaf_count = min(int(side_px**2 / (length_px * width_px) * np.exp(rng.uniform(-2, 0))), MAX_LEAF_COUNT)
    leaf_bgr = rng.uniform(90, 200) * np.array([rng.uniform(0.3, 0.8), 1, rng.uniform(0.55, 1.05)])
    soil_bgr = rng.uniform(60, 200) * np.array([rng.uniform(0.6, 0.95), rng.uniform(0.85, 1), 1])
    background_bgr = soil_bgr if rng.random() < 0.5 else leaf_bgr * rng.uniform(0.2, 0.9)
    image = np.full((side_px, side_px, 3), background_bgr, np.uint8)
    clump_centres_px = rng.uniform(0, side_px, (int(np.exp(rng.uniform(3.5, 6.5))), 2))
    spread_px = rng.uniform(0.1, 0.6) * side_px / len(clump_centres_px) ** 0.5
    centres_px = rng.choice(clump_centres_px, leaf_count) + rng.normal(0, spread_px, (leaf_count, 2))
    if rng.random() < 0.35:
        row_spacing_px = rng.uniform(20, 90)
        centres_px[:, 1] -= centres_px[:, 1] % row_spacing_px * rng.uniform(0.3, 1)
    brightness = np.linspace(rng.uniform(0.3, 1), 1.1, leaf_count)[:, None] * rng.lognormal(0, 0.15, (leaf_count, 1))
    colours = (leaf_bgr * brightness * rng.lognormal(0, rng.uniform(0, 0.08), (leaf_count, 3))).clip(0, 255)
    angles_deg = rng.normal(0, rng.choice([20, 180, 180]), leaf_count)
    axes_px = np.ceil(rng.uniform(0.5, 1, (leaf_count, 1)) * [length_px, width_px]).astype(int)
    leaves = zip(centres_px.astype(int).tolist(), axes_px.tolist(), angles_deg, colours.tolist(), strict=True)
    for centre_px, leaf_axes_px, angle_deg, colour in leaves:
        cv2.ellipse(image, centre_px, leaf_axes_px, angle_deg, 0, 360, colour, cv2.FILLED)
    grain = rng.normal(1, rng.uniform(0.02, 0.1), (FOLIAGE_SIDE_PX, FOLIAGE_SIDE_PX, 1))
    return cv2.convertScaleAbs(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) * grain)
