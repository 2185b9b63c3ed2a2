"""A dataset of simulated phone images of maize leaves: healthy, or deficient in N, P or K."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ground.tables.table import write_csv
from sim.datasets.maize_leaf import TEXTURE_COLUMNS, TEXTURE_ROWS, BladeTexture, generate_blade
from sim.world.textures import Colour, TextureGenerator, apply_gain, make_texture_generator

IMAGE_SIDES_PX = (288, 384)  # portrait or landscape, at random
JPEG_QUALITY = 85
SOIL_BACKGROUND_PROBABILITY = 0.35


class BackgroundSurface(NamedTuple):
    colour_bgr: Colour
    grain: float  # the relative amplitude of its fine texture


BACKGROUND_SURFACES = (
    BackgroundSurface((226, 228, 230), 0.01),  # paper
    BackgroundSurface((150, 154, 158), 0.05),  # concrete
    BackgroundSurface((84, 122, 164), 0.04),  # a wooden table
    BackgroundSurface((44, 40, 40), 0.08),  # dark cloth
    BackgroundSurface((150, 96, 52), 0.04),  # a blue tarpaulin
)


@dataclass(frozen=True)
class RenderedLeaf:
    """A rendered image, with its ground truth."""

    image: np.ndarray  # uint8 BGR
    leaf_mask: np.ndarray  # a boolean mask
    symptom_mask: np.ndarray  # a boolean mask, within the leaf's


class BladeProjection(NamedTuple):
    """For each image pixel, its coordinates in the blade's texture, and the fraction of it that the blade covers."""

    texture_columns: np.ndarray
    texture_rows: np.ndarray
    opacity: np.ndarray

    def remap_texture(self, texture: np.ndarray) -> np.ndarray:
        return cv2.remap(
            texture, self.texture_columns, self.texture_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )


def write_leaf_dataset(
    directory: Path, diagnoses: Sequence[str], *, plants_per_diagnosis: int, images_per_plant: int, seed: int
) -> int:
    """Write a subdirectory for each diagnosis, `groups.csv` and `dataset.yaml`. Return the number of images."""
    group_rows = []
    for diagnosis_index, diagnosis in enumerate(diagnoses):
        (directory / diagnosis).mkdir(parents=True)
        for plant_index in range(plants_per_diagnosis):
            group = f"{diagnosis}-{plant_index}"
            samples = render_plant_images(diagnosis, (seed, diagnosis_index, plant_index), images_per_plant)
            for image_index, sample in enumerate(samples):
                relative_path = f"{diagnosis}/{group}-{image_index}.jpg"
                _, jpeg = cv2.imencode(".jpg", sample.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
                (directory / relative_path).write_bytes(jpeg.data)
                group_rows.append((relative_path, group))
    write_csv(directory / "groups.csv", ("file", "group"), group_rows)
    (directory / "dataset.yaml").write_text("source: simulator\ncrop: simulated maize\n")
    return len(group_rows)


def render_plant_images(diagnosis: str, seed: Sequence[int], image_count: int) -> Iterator[RenderedLeaf]:
    """Yield images of one blade, each with a different pose, lighting and background."""
    painter = make_texture_generator(np.random.default_rng(seed))
    blade = generate_blade(painter, diagnosis)
    for _ in range(image_count):
        yield _render_blade(painter, blade)


def _render_blade(painter: TextureGenerator, blade: BladeTexture) -> RenderedLeaf:
    rng = painter.rng
    shape = tuple(rng.permutation(IMAGE_SIDES_PX).tolist())
    projection = _sample_projection(blade, shape, rng)
    opacity = projection.opacity
    background = _render_background(painter, shape)
    painter.cast_shadow(background, opacity * rng.uniform(0, 0.8), rng.uniform(0.1, 0.5))
    folds = painter.generate_noise(shape, 1.6, 0.5)
    highlights = np.clip(folds - 0.6, 0, 1) * rng.uniform(0, 55)
    shaded_blade = apply_gain(projection.remap_texture(blade.colour), 1 + 0.07 * folds)
    foreground = cv2.add(shaded_blade, cv2.merge([highlights] * 3))
    image = _apply_camera_effects(painter, cv2.blendLinear(foreground, background, opacity, 1 - opacity))
    leaf_mask = opacity > 0.5
    symptom_mask = leaf_mask & (projection.remap_texture(blade.symptom_opacity) > 0.4)
    return RenderedLeaf(image, leaf_mask, symptom_mask)


def _render_background(painter: TextureGenerator, shape: tuple[int, ...]) -> np.ndarray:
    """Return one of BACKGROUND_SURFACES, or soil with up to seven weeds."""
    rng = painter.rng
    if rng.random() > SOIL_BACKGROUND_PROBABILITY:
        surface = BACKGROUND_SURFACES[rng.integers(len(BACKGROUND_SURFACES))]
        colour_bgr = painter.jitter_colour(surface.colour_bgr, 0.02)
        return painter.blend_colours(shape, colour_bgr * 0.94, colour_bgr * 1.04, surface.grain)
    soil = painter.render_soil(shape)
    weed_count = rng.integers(8)
    for _ in range(weed_count):
        centre_px = rng.integers(shape[::-1]).tolist()
        semi_axes_px = rng.integers((6, 2), (22, 7)).tolist()
        angle_deg = rng.uniform(0, 180)
        weed_bgr = painter.jitter_colour((60, 130, 80), 0.1).tolist()
        cv2.ellipse(soil, centre_px, semi_axes_px, angle_deg, 0, 360, weed_bgr, cv2.FILLED)
    return soil


def _sample_projection(blade: BladeTexture, shape: tuple[int, ...], rng: np.random.Generator) -> BladeProjection:
    """Select a random length, rotation, offset and curvature for `blade`, in an image of `shape` (rows, columns)."""
    row_count, column_count = shape
    length_px = max(shape) * rng.uniform(0.8, 1.6)
    angle_rad = rng.uniform(0, 2 * np.pi)
    # All four coordinates are in blade lengths.
    y = (np.arange(row_count, dtype=np.float32)[:, None] - row_count * rng.uniform(0.42, 0.58)) / length_px
    x = (np.arange(column_count, dtype=np.float32) - column_count * rng.uniform(0.42, 0.58)) / length_px
    cos_angle = float(np.cos(angle_rad))
    sin_angle = float(np.sin(angle_rad))
    curvature = rng.uniform(-0.5, 0.5)
    longitudinal = x * cos_angle + y * sin_angle
    lateral = y * cos_angle - x * sin_angle - curvature * longitudinal**2

    texture_columns = (longitudinal + rng.uniform(0.5, 0.68)) * (TEXTURE_COLUMNS - 1)
    half_widths = blade.half_widths[np.clip(texture_columns, 0, TEXTURE_COLUMNS - 1).astype(int)]
    texture_rows = (lateral / half_widths + 1) * (TEXTURE_ROWS - 1) / 2
    opacity = np.clip((half_widths - np.abs(lateral)) * length_px + 0.5, 0, 1)
    opacity[(texture_columns < 0) | (texture_columns >= TEXTURE_COLUMNS)] = 0
    return BladeProjection(texture_columns, texture_rows, opacity)


def _apply_camera_effects(painter: TextureGenerator, scene: np.ndarray) -> np.ndarray:
    """Apply uneven lighting, a shadow in half of the images, a white balance error, defocus and sensor noise."""
    rng = painter.rng
    shape = scene.shape[:2]
    shadow = np.clip(4 * painter.generate_noise(shape, 5) - 2, 0, 1) * rng.choice([0, 0.35])
    red_shift = rng.normal(0, 0.05)
    gains_bgr = rng.uniform(0.7, 1.2) * np.array([1 - red_shift, rng.normal(1, 0.015), 1 + red_shift])
    illumination = 1 + 0.07 * painter.generate_noise(shape, 6) - shadow
    image = cv2.transform(apply_gain(scene, illumination), np.diag(gains_bgr))
    noise = cv2.merge([rng.standard_normal(shape, np.float32) * rng.uniform(0, 4)] * 3)
    defocused = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.2))
    return np.clip(defocused + noise, 0, 255).astype(np.uint8)
