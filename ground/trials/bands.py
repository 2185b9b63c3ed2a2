"""Identification of a raster's bands, and conversion of their stored values to 8-bit colour and to reflectance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.common.errors import InputError
from ground.datasets.radiometry import Radiometry

RGB_BANDS = ("red", "green", "blue")
BGR_BANDS = ("blue", "green", "red")
FALSE_COLOUR_BANDS = ("green", "red", "nir")  # Shown as blue, green and red.
SPECTRAL_BANDS = (*RGB_BANDS, "rededge", "nir")
BAND_ALIASES = {"r": "red", "g": "green", "b": "blue", "re": "rededge", "nearinfrared": "nir", "nearir": "nir"}


def normalize_band_name(text: str) -> str:
    """`Red edge`, `MS_RE`, `Band 3 RE` and `RedEdge (717 nm)` all become `rededge`."""
    name = re.sub(r"^(?:band|ms)(?![a-z])|[^a-z]|(?<=\d)\s*nm", "", text.lower())
    return BAND_ALIASES.get(name, name)


def index_bands(band_names: Sequence[str], band_count: int, source_name: str) -> dict[str, int]:
    """Map each normalized name in `SPECTRAL_BANDS` to its 0-based index. Other bands are ignored."""
    names = [normalize_band_name(name) for name in band_names]
    if len(names) > band_count:
        missing_names = ", ".join(band_names[band_count:])
        noun = "bands" if band_count > 1 else "band"
        raise InputError(f"{source_name} has {band_count} {noun}, so it lacks {missing_names}. Check it, and --bands.")
    required_names = ("red", "green", "nir") if "nir" in names and "blue" not in names else RGB_BANDS
    for name in SPECTRAL_BANDS:
        if names.count(name) > 1 or (name in required_names and name not in names):
            raise InputError(
                f"{source_name} has {band_count} bands, and which one is {name} is not known. "
                "Name them in order, such as --bands red,green,blue,nir,rededge or --bands green,red,rededge,nir."
            )
    return {name: index for index, name in enumerate(names) if name in SPECTRAL_BANDS}


@dataclass(frozen=True)
class BandScale:
    """One scale for a complete mosaic or dataset. Normalizing each image would remove the differences to measure.

    A band's scaled value is its stored value * gain + offset.
    """

    band_indices: dict[str, int]
    gains: np.ndarray  # By band index, as are the offsets.
    offsets: np.ndarray
    radiometry: Radiometry
    is_assumed: bool = False  # Neither the file, the user nor a model states the scale.

    @property
    def white(self) -> float:
        """The stored value of white in the green band."""
        index = self.band_indices["green"]
        return round(float((self.radiometry.white - self.offsets[index]) / self.gains[index]), 6)

    @property
    def is_plain_colour(self) -> bool:
        """Whether the images are the stored 8-bit red, green and blue, and there are no other bands."""
        return self.radiometry.dtype == "uint8" and self.white == 255 and "nir" not in self.band_indices

    def to_bgr(self, pixels: np.ndarray, gains_bgr: np.ndarray | None = None) -> np.ndarray:
        """Convert stored (rows, columns, bands) values to a uint8 BGR image, applying `gains_bgr`."""
        names = FALSE_COLOUR_BANDS if self.radiometry.false_colour else BGR_BANDS
        indices = [self.band_indices[name] for name in names]
        factors = (np.ones(3) if gains_bgr is None else gains_bgr) * 255 / get_white_bgr(self.radiometry)
        offsets = self.offsets[indices] * factors
        factors = self.gains[indices] * factors
        if indices == [2, 1, 0] and pixels.shape[2] <= 4 and pixels.dtype in (np.uint8, np.uint16):
            image = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
            if not offsets.any():
                if image.dtype == np.uint8 and np.allclose(factors, 1):
                    return image
                return cv2.multiply(image, (*factors.tolist(), 0), dtype=cv2.CV_8U)
        with np.errstate(over="ignore"):  # A no-data value may be the largest float.
            levels = np.take(pixels, indices, axis=2) * factors.astype(np.float32) + offsets.astype(np.float32)
        # Unlike `clip`, `fmax` also replaces NaN.
        return np.asarray(np.rint(np.fmin(np.fmax(levels, 0), 255)), np.uint8)

    def to_reflectance(self, pixels: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """Return the masked, scaled values by band name. It is empty without `nir`, which every index needs."""
        if "nir" not in self.band_indices:
            return {}
        values = pixels[mask]
        return {
            name: np.maximum(values[:, index] * np.float32(self.gains[index]) + np.float32(self.offsets[index]), 0)
            for name, index in self.band_indices.items()
        }


def get_white_bgr(radiometry: Radiometry) -> np.ndarray:
    """Return the scaled value of 255 in each channel. Leaves reflect far more near infrared than visible light."""
    white = radiometry.white
    return np.array([white, white, max(white, 1) if radiometry.false_colour else white])


def compute_data_mask(pixels: np.ndarray, band_indices: dict[str, int]) -> np.ndarray:
    """Return False for undeclared fill values: black, NaN, and sentinels such as -9999."""
    blue, green, red = [pixels[..., band_indices.get(name, band_indices["green"])] for name in BGR_BANDS]
    if pixels.dtype.kind == "u":
        return np.asarray((blue | green | red) > 0)
    is_in_range = ((pixels > -999) & (pixels < 1e30)).all(axis=-1)
    return np.asarray((np.maximum(np.maximum(blue, green), red) > 0) & is_in_range)
