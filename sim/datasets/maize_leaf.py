"""The texture of a maize leaf blade and its symptoms. Columns run from base to tip, and rows from margin to margin.

Nitrogen deficiency yellows a V from the tip down the midrib. Phosphorus deficiency reddens the margins and tip of a
dark blade. Potassium deficiency yellows the margins, then kills them. Blight is a disease, not a deficiency: it is an
out-of-distribution class for testing a trained model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.world.textures import Colour, TextureGenerator, apply_gain

DIAGNOSES = ("healthy", "N", "P", "K")
BLIGHT = "blight"

TEXTURE_ROWS = 64
TEXTURE_COLUMNS = 512
TEXTURE_SHAPE = (TEXTURE_ROWS, TEXTURE_COLUMNS)
# Texture coordinates, from 0 to 1. They broadcast to TEXTURE_SHAPE.
DISTANCE_FROM_BASE = np.linspace(0, 1, TEXTURE_COLUMNS, dtype=np.float32)[None]
DISTANCE_FROM_MIDRIB = np.abs(np.linspace(-1, 1, TEXTURE_ROWS, dtype=np.float32))[:, None]
# The blade's relative width at each of these distances from its base.
TAPER_DISTANCES = (0, 0.1, 0.35, 0.6, 0.8, 0.93, 1)
TAPER_WIDTHS = (0.6, 0.85, 1, 0.9, 0.6, 0.27, 0.01)

DARK_GREEN_BGR = np.array((52, 104, 48))
PALE_GREEN_BGR = np.array((62, 158, 118))
MIDRIB_BGR = (130, 190, 165)
YELLOW_BGR = (64, 186, 200)
STRAW_BGR = (112, 164, 192)
BROWN_BGR = (52, 94, 142)
PURPLE_BGR = np.array((84, 48, 104))
DARK_RED_BGR = np.array((58, 52, 132))
# 0 is DARK_GREEN_BGR and 1 is PALE_GREEN_BGR. The ranges overlap, so the base colour does not determine the diagnosis.
PALENESS_RANGES = {"N": (0.3, 1.1), "P": (-0.1, 0.6)}
DEFAULT_PALENESS_RANGE = (0.0, 0.85)


@dataclass(frozen=True)
class BladeTexture:
    colour: np.ndarray  # float32 BGR, of TEXTURE_SHAPE
    symptom_opacity: np.ndarray  # 0 to 1, of TEXTURE_SHAPE
    half_widths: np.ndarray  # for each column, as a fraction of the blade's length


class SymptomLayer(NamedTuple):
    colour_bgr: Colour
    opacity: np.ndarray  # 0 to 1, of TEXTURE_SHAPE


def generate_blade(painter: TextureGenerator, diagnosis: str) -> BladeTexture:
    """`diagnosis` is one of DIAGNOSES, or BLIGHT."""
    rng = painter.rng
    paleness = rng.uniform(*PALENESS_RANGES.get(diagnosis, DEFAULT_PALENESS_RANGE))
    green_bgr = DARK_GREEN_BGR + (PALE_GREEN_BGR - DARK_GREEN_BGR) * paleness
    colour = np.full((*TEXTURE_SHAPE, 3), painter.jitter_colour(green_bgr, 0.04), np.float32)
    midrib_opacity = _apply_soft_threshold(0.12 * (1.15 - DISTANCE_FROM_BASE) - DISTANCE_FROM_MIDRIB, 0.06)
    _blend_colour(colour, MIDRIB_BGR, midrib_opacity * rng.uniform(0.4, 0.9))

    veins = np.repeat(rng.standard_normal((TEXTURE_ROWS, 1), np.float32), TEXTURE_COLUMNS, axis=1)
    edge_noise = 0.07 * painter.generate_noise(TEXTURE_SHAPE, 0.9, 0.3, 0.1) + 0.035 * veins
    symptom_opacity = np.zeros(TEXTURE_SHAPE, np.float32)
    for layer in _generate_symptom_layers(painter, diagnosis, edge_noise):
        _blend_colour(colour, painter.jitter_colour(layer.colour_bgr, 0.05), layer.opacity)
        symptom_opacity = np.maximum(symptom_opacity, layer.opacity)
    _add_blemishes(colour, painter, edge_noise)

    taper = np.interp(DISTANCE_FROM_BASE[0], TAPER_DISTANCES, TAPER_WIDTHS)
    margin_ripple = 1 + rng.uniform(0, 0.05) * np.sin(DISTANCE_FROM_BASE[0] * rng.uniform(35, 70))
    shading = 1 + 0.045 * veins + 0.03 * painter.generate_noise(TEXTURE_SHAPE, 0.8, 0.06)
    half_widths = rng.uniform(0.05, 0.085) * taper * margin_ripple
    return BladeTexture(apply_gain(colour, shading), symptom_opacity, half_widths.astype(np.float32))


def _generate_symptom_layers(painter: TextureGenerator, diagnosis: str, edge_noise: np.ndarray) -> list[SymptomLayer]:
    """Return the layers in blending order. A healthy blade has none."""
    rng = painter.rng
    severity = rng.uniform(0.15, 1)
    max_opacity = rng.uniform(0.6, 1)
    necrosis_bgr = STRAW_BGR + (np.array(BROWN_BGR) - STRAW_BGR) * rng.random()
    # Signed depths into the affected tissue, for symptoms that spread along the midrib and along the margins.
    midrib_depth = DISTANCE_FROM_BASE - 0.5 * DISTANCE_FROM_MIDRIB + edge_noise - (0.72 - 0.6 * severity)
    margin_depth = DISTANCE_FROM_MIDRIB + 0.8 * DISTANCE_FROM_BASE + 1.5 * edge_noise - (1.3 - 0.55 * severity)
    if diagnosis == "N":
        return [
            SymptomLayer(YELLOW_BGR, max_opacity * _apply_soft_threshold(midrib_depth, 0.3)),
            SymptomLayer(necrosis_bgr, _apply_soft_threshold(midrib_depth - 0.52, 0.1)),
        ]
    if diagnosis == "P":
        red_bgr = PURPLE_BGR + (DARK_RED_BGR - PURPLE_BGR) * rng.random()
        return [SymptomLayer(red_bgr, max_opacity * _apply_soft_threshold(margin_depth, 0.35))]
    if diagnosis == "K":
        return [
            SymptomLayer(YELLOW_BGR, max_opacity * _apply_soft_threshold(margin_depth, 0.25)),
            SymptomLayer(necrosis_bgr, _apply_soft_threshold(margin_depth - 0.24, 0.1)),
        ]
    if diagnosis == BLIGHT:
        lesions = painter.generate_noise((TEXTURE_ROWS, TEXTURE_COLUMNS // 4), 0.2).repeat(4, axis=1)
        return [SymptomLayer(necrosis_bgr, _apply_soft_threshold(lesions + edge_noise - 1.1 + 0.6 * severity, 0.2))]
    return []


def _add_blemishes(colour: np.ndarray, painter: TextureGenerator, edge_noise: np.ndarray) -> None:
    """Add a dry tip and brown specks to `colour`, in place. Any leaf may have them, so they are not symptoms."""
    tip_bgr = painter.jitter_colour(STRAW_BGR)
    tip_depth = DISTANCE_FROM_BASE + 0.3 * edge_noise - painter.rng.uniform(0.9, 1.15)
    _blend_colour(colour, tip_bgr, _apply_soft_threshold(tip_depth, 0.03))
    speck_bgr = painter.jitter_colour(BROWN_BGR)
    speck_depth = painter.generate_noise(TEXTURE_SHAPE, 0.07) - painter.rng.uniform(1.9, 3.5)
    _blend_colour(colour, speck_bgr, _apply_soft_threshold(speck_depth, 0.4))


def _apply_soft_threshold(values: np.ndarray, width: float) -> np.ndarray:
    """Return a linear ramp from 0 at -`width` / 2 to 1 at `width` / 2."""
    return np.asarray(np.clip(values / width + 0.5, 0, 1), np.float32)


def _blend_colour(image: np.ndarray, colour_bgr: Colour, opacity: np.ndarray) -> None:
    """Alpha-blend `colour_bgr` over `image`, in place."""
    image += (np.asarray(colour_bgr, np.float32) - image) * opacity[..., None]
