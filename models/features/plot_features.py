"""The maize paper's 79 features of a plot: 22 of colour, 52 of texture and 5 vegetation indices."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from models.features.haralick import HARALICK_FEATURE_NAMES, NEIGHBOUR_SLICES, compute_haralick_features


class IndexFormula(NamedTuple):
    """The vegetation index (nir - numerator_band) / (nir + denominator_band + soil_adjustment)."""

    numerator_band: str
    denominator_band: str
    soil_adjustment: float = 0.0


VEGETATION_INDICES = {
    "ndvi": IndexFormula("red", "red"),
    "gndvi": IndexFormula("green", "green"),
    "ndre": IndexFormula("rededge", "rededge"),
    "lci": IndexFormula("rededge", "red"),
    "osavi": IndexFormula("red", "red", soil_adjustment=0.16),
}
TEXTURE_FEATURE_NAMES = tuple(
    f"{feature}_{angle_deg}" for angle_deg in NEIGHBOUR_SLICES for feature in HARALICK_FEATURE_NAMES
)
# The paper's 0.3 R + 0.59 G + 0.11 B. The offset makes halves round up despite floating-point error.
GREY_FROM_BGR = np.array([[0.11, 0.59, 0.3, 0.005]], np.float32)
THUMBNAIL_SIDE_PX = 64
LEAF_FRACTION = 1 / 3  # The greenest pixels of an image that count as leaves.


def compute_image_features(image: np.ndarray, mask: np.ndarray | None = None) -> dict[str, float]:
    """Return the 74 colour and texture features of the pixels of a uint8 BGR `image` in the boolean `mask`."""
    uint8_mask = None if mask is None or mask.all() else np.ascontiguousarray(mask).view(np.uint8)
    float_image = image.astype(np.float32)
    grey = cv2.convertScaleAbs(cv2.transform(float_image, GREY_FROM_BGR))
    blue, green, red, _ = cv2.mean(image, uint8_mask)
    hue_deg, saturation, value, _ = cv2.mean(cv2.cvtColor(float_image, cv2.COLOR_BGR2HSV), uint8_mask)
    hsv_features = {"h": hue_deg / 360, "s": saturation, "v": value / 255}
    texture_features = dict(
        zip(TEXTURE_FEATURE_NAMES, compute_haralick_features(grey, uint8_mask).ravel().tolist(), strict=True)
    )
    return compute_colour_indices(red, green, blue) | hsv_features | texture_features


def compute_colour_indices(r: float, g: float, b: float) -> dict[str, float]:
    """Return the 19 colour features that follow from the mean red, green and blue levels (0 to 255)."""
    excess_green = 2 * g - r - b
    excess_red = 1.3 * r - g
    ngrdi = _divide_or_zero(g - r, g + r)
    channels = {"r": r, "g": g, "b": b}
    return {
        **channels,
        **{f"n{name}i": _divide_or_zero(mean, r + g + b) for name, mean in channels.items()},
        **{f"{name}_over_yellow": _divide_or_zero(mean, r + g - b) for name, mean in channels.items()},
        "ndi": 128 * ngrdi - 1,
        "exg": excess_green,
        "exr": excess_red,
        "cive": 0.441 * r - 0.811 * g + 0.385 * b + 18.78745,
        "exgr": excess_green - excess_red,
        "ngrdi": ngrdi,
        "veg": _divide_or_zero(g, r**0.667 * b**0.333),
        "neg": 2.8 * g - r - b,
        "mexg": 1.262 * g - 0.884 * r - 0.311 * b,
        "gmr": g - r,
    }


def compute_vegetation_indices(reflectance: Mapping[str, np.ndarray], is_calibrated: bool = True) -> dict[str, float]:
    """Return the mean of each index whose bands are present. It is computed per pixel, as in an index layer.

    If not `is_calibrated`, the values are only proportional to reflectance, so soil-adjusted indices are omitted.
    """
    means = {}
    for name, formula in VEGETATION_INDICES.items():
        if not reflectance.keys() >= {"nir", formula.numerator_band, formula.denominator_band}:
            continue
        if formula.soil_adjustment and not is_calibrated:
            continue
        numerator = reflectance["nir"] - reflectance[formula.numerator_band]
        denominator = reflectance["nir"] + reflectance[formula.denominator_band] + formula.soil_adjustment
        is_valid = denominator > 0
        values = np.clip(numerator[is_valid] / denominator[is_valid], -1, 1)
        means[name] = float(np.mean(values, dtype=np.float64)) if len(values) else np.nan
    return means


def compute_leaf_colour(images: Iterable[np.ndarray]) -> np.ndarray:
    """Return the median, over BGR `images`, of the mean colour of each one's greenest pixels.

    Greenness is G**2 / (B * R), whose ranking is invariant to per-channel gains.
    """
    mean_colours = []
    for image in images:
        thumbnail = cv2.resize(image, (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX), interpolation=cv2.INTER_AREA)
        pixels = thumbnail.reshape(-1, 3).astype(float)
        pixels = pixels[pixels.min(axis=1) > 0]
        if len(pixels):
            greenness = pixels[:, 1] ** 2 / (pixels[:, 0] * pixels[:, 2])
            is_leaf = greenness >= np.quantile(greenness, 1 - LEAF_FRACTION)
            mean_colours.append(pixels[is_leaf].mean(axis=0))
    return np.asarray(np.median(mean_colours, axis=0)) if mean_colours else np.zeros(3)


def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if abs(denominator) > 1e-9 else 0.0
