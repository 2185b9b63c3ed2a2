"""Resolution of a raster's scale: from the options, its metadata, a model or dataset, or else its data type.

Pixel values never select a scale. They are read only to reject one that they contradict.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.common.errors import InputError
from ground.datasets.radiometry import Radiometry
from ground.geo.geotiff import RasterioDataset
from ground.trials.bands import BandScale

DEFAULT_INTEGER_REFLECTANCE_SCALE = 10000
DEFAULT_INTEGER_WHITE = 65535
# Limits on the 99th percentile of each pixel's brightest band, as a fraction of the full scale.
STATED_PEAK_RANGE = (0, 1.5)  # Specular highlights exceed 1.
ASSUMED_REFLECTANCE_PEAK_RANGE = (0.05, 1.2)  # Read on a scale of 10000, crop on a scale of 32768 exceeds it.
ASSUMED_COLOUR_PEAK_RANGE = (0.25, 1.5)  # 14 bits or fewer in a 16-bit file do not reach it.
# Crop and soil reflect less visible light than this. A white of 1 would leave leaves a few levels above black.
MULTISPECTRAL_WHITE = 0.4
# Metadata items that hold a reflectance's scale, as a factor (0.0001) or as a divisor (10000).
SCALE_TAGS = (
    "reflectance_scale",
    "reflectance_scale_factor",
    "scale_factor",
    "quantification_value",
    "boa_quantification_value",
)
OFFSET_TAGS = ("add_offset", "offset")  # Added after scaling.
STORED_OFFSET_TAGS = ("boa_add_offset", "radio_add_offset")  # Sentinel-2's, which are added before scaling.


@dataclass(frozen=True)
class BandOptions:
    band_names: Sequence[str] = ()
    white: float | None = None  # The stored value that is white in images. It does not affect the indices.
    reflectance_scale: float | None = None  # The stored value of a reflectance of 1.
    expected: Radiometry | None = None  # That of the model or the dataset that the images must match.
    allow_false_colour: bool = False
    is_colour_only: bool = False  # No index is computed, so the command has no --reflectance-scale.

    def __post_init__(self) -> None:
        for option, value in (("--white", self.white), ("--reflectance-scale", self.reflectance_scale)):
            if value is not None and not 0 < value < 1e10:
                raise InputError(f"{option} is {value:g}. Pass a positive stored value, such as 10000.")


@dataclass(frozen=True)
class StoredFormat:
    """What a file states about its values. `gains` and `offsets` have an entry for each band."""

    dtype: str
    gains: np.ndarray
    offsets: np.ndarray
    bit_count: int | None = None

    @classmethod
    def from_array(cls, pixels: np.ndarray) -> "StoredFormat":
        return cls(pixels.dtype.name, np.ones(pixels.shape[-1]), np.zeros(pixels.shape[-1]))

    @classmethod
    def from_dataset(cls, dataset: RasterioDataset) -> "StoredFormat":
        gains = np.array(dataset.scales, float)
        offsets = np.array(dataset.offsets, float)
        for index in np.flatnonzero((gains == 1) & (offsets == 0)).tolist():
            tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(index + 1)).items()}
            # An item named only "scale" may be the scale of a printed map, such as 1000 or 1:1000.
            plain_scale = _get_tag_value(tags, ["scale"], default=1)
            scale = _get_tag_value(tags, SCALE_TAGS, default=plain_scale if 0 < plain_scale < 1 else 1)
            gains[index] = 1 / scale if scale > 1 else scale
            offsets[index] = _get_tag_value(tags, OFFSET_TAGS, default=0)
            offsets[index] += _get_tag_value(tags, STORED_OFFSET_TAGS, default=0) * gains[index]
        if not (np.isfinite([gains, offsets]).all() and (gains > 0).all()):
            raise InputError(f"{dataset.name} states an invalid scale or offset. Export it again.")
        percent_factors = np.array([0.01 if unit in ("%", "percent") else 1 for unit in dataset.units])
        dtype = dataset.dtypes[0]
        bit_count = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") if dtype.startswith("uint") else None
        return cls(dtype, gains * percent_factors, offsets * percent_factors, int(bit_count) if bit_count else None)


class _FullScale(NamedTuple):
    value: float  # After the gain and offset that the file states.
    is_reflectance: bool
    assumed_peak_range: tuple[float, float] | None = None  # None if the scale is stated.


def resolve_band_scale(
    source_name: str,
    band_indices: dict[str, int],
    stored: StoredFormat,
    options: BandOptions,
    read_samples: Callable[[], np.ndarray],
) -> BandScale:
    """`read_samples` returns (pixels, bands) valid stored values. It is not called for plain 8-bit data."""
    is_false_colour = _select_false_colour(source_name, band_indices, options)
    indices = list(band_indices.values())
    has_stated_gain = bool((stored.gains[indices] != 1).any()) and not options.reflectance_scale
    gains = stored.gains if has_stated_gain else np.ones_like(stored.gains)
    expected = options.expected
    full_scale, is_reflectance, assumed_peak_range = _select_full_scale(
        stored, options, has_stated_gain, is_multispectral="nir" in band_indices
    )
    if is_reflectance or assumed_peak_range:
        values = read_samples()[:, indices] * gains[indices] + stored.offsets[indices]
        min_peak, max_peak = assumed_peak_range or STATED_PEAK_RANGE
        peak = float(np.percentile(values.max(axis=1), 99)) if len(values) else full_scale
        if not min_peak <= peak / full_scale <= max_peak:
            if not options.white or options.reflectance_scale:
                raise _build_scale_error(source_name, peak, full_scale, options, "nir" in band_indices)
            is_reflectance = False
            if not has_stated_gain and np.dtype(stored.dtype).kind != "f":
                full_scale = DEFAULT_INTEGER_WHITE

    offsets = stored.offsets / full_scale
    if options.reflectance_scale:
        offsets = stored.offsets / stored.gains / full_scale  # The stored value of zero is unchanged.
    gains = gains / full_scale
    if options.white:
        white = options.white * gains[band_indices["green"]] + offsets[band_indices["green"]]
    elif expected and (
        (expected.is_reflectance and is_reflectance)
        or (expected.dtype, expected.full_scale) == (stored.dtype, full_scale)
    ):
        white = expected.white
    else:
        white = MULTISPECTRAL_WHITE if is_reflectance and "nir" in band_indices else 1
    if white <= 0:
        raise InputError(f"--white {options.white:g} is black at the offset of {source_name}. Pass a larger value.")
    name_by_index = {index: name for name, index in band_indices.items()}
    radiometry = Radiometry(
        bands=[name_by_index.get(index, "other") for index in range(max(indices) + 1)],
        dtype=stored.dtype,
        full_scale=None if has_stated_gain else full_scale,
        is_reflectance=is_reflectance,
        white=round(float(white), 12),
        false_colour=is_false_colour,
    )
    return BandScale(band_indices, gains, offsets, radiometry, is_assumed=assumed_peak_range is not None)


def _select_full_scale(
    stored: StoredFormat, options: BandOptions, has_stated_gain: bool, is_multispectral: bool
) -> _FullScale:
    expected = options.expected
    if options.reflectance_scale:
        return _FullScale(options.reflectance_scale, is_reflectance=True)
    if has_stated_gain:
        return _FullScale(1, is_reflectance=True)
    if stored.dtype == "uint8":
        return _FullScale(255, is_reflectance=False)
    if stored.bit_count:
        return _FullScale(2**stored.bit_count - 1, is_reflectance=False)
    if expected and expected.full_scale and expected.dtype == stored.dtype:
        return _FullScale(expected.full_scale, expected.is_reflectance)
    if np.dtype(stored.dtype).kind == "f":
        return _FullScale(1, True, ASSUMED_REFLECTANCE_PEAK_RANGE)
    if is_multispectral:
        return _FullScale(DEFAULT_INTEGER_REFLECTANCE_SCALE, True, ASSUMED_REFLECTANCE_PEAK_RANGE)
    return _FullScale(DEFAULT_INTEGER_WHITE, False, ASSUMED_COLOUR_PEAK_RANGE)


def _build_scale_error(
    source_name: str, peak: float, full_scale: float, options: BandOptions, is_multispectral: bool
) -> InputError:
    hint = "Pass the stored value of white as --white, such as 4095 for 12 bits, or export it with 8 bits"
    if options.reflectance_scale:
        hint = "Correct --reflectance-scale, which is the stored value of a reflectance of 1"
    elif is_multispectral and not options.is_colour_only:
        hint = (
            "Pass the stored value of a reflectance of 1 as --reflectance-scale, such as 32768, "
            "or that of white as --white"
        )
    return InputError(
        f"{source_name} has values up to {peak:g}, which do not fit a scale of 0 to {full_scale:g}. {hint}."
    )


def format_assumed_scale(scale: BandScale, options: BandOptions) -> str | None:
    """Return the note for a scale that was assumed and that affects the results."""
    if not scale.is_assumed:
        return None
    if options.is_colour_only or "nir" not in scale.band_indices:
        note = f"Assumed that the stored value {scale.white:g} is white. If it is not, pass --white."
        return None if options.white else note
    if not scale.radiometry.is_reflectance:
        return "The file states no reflectance scale, so OSAVI is omitted. To include it, pass --reflectance-scale."
    return (
        f"Assumed that the stored value {scale.radiometry.full_scale or 1:g} is a reflectance of 1. "
        "If it is not, pass --reflectance-scale."
    )


def _select_false_colour(source_name: str, band_indices: dict[str, int], options: BandOptions) -> bool:
    if options.expected and options.expected.false_colour:
        if "nir" not in band_indices:
            raise InputError(
                f"{source_name} has no near-infrared band, which the training images had. Pass a multispectral mosaic."
            )
        return True
    if "blue" not in band_indices and not options.allow_false_colour:
        raise InputError(
            f"{source_name} has no blue band, and colour images are required. Pass the RGB camera's orthomosaic."
        )
    return "blue" not in band_indices


def _get_tag_value(tags: dict[str, str], keys: Sequence[str], default: float) -> float:
    """Return the value of the first of `keys` in `tags`, which is NaN if it is not a number."""
    try:
        return float(next((tags[key] for key in keys if key in tags), default))
    except ValueError:
        return math.nan
