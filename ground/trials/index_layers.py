"""Mean vegetation indices of an area, from single-band index layers or from a mosaic's own bands."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.datasets.classification import ClassificationDataset
from ground.geo.geotiff import open_geotiff
from ground.geo.raster import Raster, rasterize_area
from ground.tables.table import read_table
from ground.trials.bands import BandScale, compute_data_mask
from ground.trials.orthomosaic import Orthomosaic
from ground.trials.scale_resolution import StoredFormat
from ground.trials.vegetation import compute_reflectance_vegetation_mask, compute_vegetation_mask
from models.features.plot_features import VEGETATION_INDICES, compute_vegetation_indices

INDICES_FILE = "indices.csv"  # In a dataset: the mean of each index under each image.
MAX_INDEX_MAGNITUDE = 1.2  # Some programs multiply OSAVI by 1.16.
MAX_OUT_OF_RANGE_FRACTION = 0.1  # A few pixels of shadow can have any value.
MAX_FILL_VALUE = -999  # A stored floating-point value at or below this is an undeclared no-data value.


@dataclass(frozen=True)
class IndexLayer:
    raster: Raster
    gain: float
    offset: float

    def compute_mean(self, stored_values: np.ndarray) -> float:
        """Return the mean index, or NaN if there is no data. Values outside an index's range raise `InputError`."""
        if stored_values.dtype.kind == "f":
            stored_values = stored_values[(stored_values > MAX_FILL_VALUE) & (stored_values < 1e30)]
        if not len(stored_values):
            return np.nan
        values = stored_values.astype(np.float64) * self.gain + self.offset
        is_in_range = np.abs(values) <= MAX_INDEX_MAGNITUDE
        if 1 - is_in_range.mean() > MAX_OUT_OF_RANGE_FRACTION:
            raise InputError(
                f"{self.raster.path} has values such as {np.median(values[~is_in_range]):g}, outside an index's range "
                "of -1 to 1. Pass its scale, such as --layer-scale 0.0001, or export it with its scale and nodata."
            )
        return float(values[is_in_range].mean())


def open_index_layers(
    layer_options: Sequence[str], mosaic: Orthomosaic, stack: ExitStack, scale_option: str | None = None
) -> dict[str, IndexLayer]:
    """Open each `--layer` value, keyed by lower-case index name. The files stay open until `stack` closes."""
    default_scale = _parse_scale_option(scale_option) if scale_option else (1.0, 0.0)
    if scale_option and not layer_options:
        raise InputError("--layer-scale applies to --layer. Pass both, or neither.")
    layers = {}
    for option in layer_options:
        name, path = _parse_layer_option(option)
        if name in layers:
            raise InputError(f"--layer specifies {name.upper()} twice. Remove one.")
        raster = Raster(path, stack.enter_context(open_geotiff(path)))
        if raster.dataset.count > 2 or raster.dataset.colorinterp[0].name == "palette":
            raise InputError(f"{path} is a colour rendering of the index. Export its values as one band.")
        if not raster.outline.intersects(mosaic.outline):
            raise InputError(f"{path} does not overlap {mosaic.path}. Pass layers of the same field.")
        stored = StoredFormat.from_dataset(raster.dataset)
        stated_scale = (float(stored.gains[0]), float(stored.offsets[0]))
        layers[name] = IndexLayer(raster, *(default_scale if stated_scale == (1, 0) else stated_scale))
    return layers


def _parse_scale_option(option: str) -> tuple[float, float]:
    match = re.fullmatch(r"(\d*\.?\d+(?:e-\d)?)(?:,(-?\d*\.?\d+))?", option.strip())
    if not match or not 0 < float(match[1]) <= 1:
        raise InputError(f"--layer-scale is {option!r}. Pass a factor of at most 1, such as 0.0001 or 0.008,-1.")
    return float(match[1]), float(match[2] or 0)


def _parse_layer_option(option: str) -> tuple[str, Path]:
    """Parse INDEX=FILE, or a FILE whose name contains exactly one index name."""
    name, _, file_name = option.partition("=")
    if name.lower() in VEGETATION_INDICES and file_name:
        return name.lower(), Path(file_name)
    names = set(re.findall("|".join(VEGETATION_INDICES), Path(option).stem.lower()))
    if len(names) != 1:
        raise InputError(
            f"--layer {option} does not identify one index. "
            f"Write INDEX=FILE, with one of {', '.join(VEGETATION_INDICES)}."
        )
    return names.pop(), Path(option)


def compute_band_indices(pixels: np.ndarray, mask: np.ndarray, scale: BandScale) -> dict[str, float]:
    """Return the mean of each index that the stored `pixels` can give, over `mask`."""
    return compute_vegetation_indices(scale.to_reflectance(pixels, mask), scale.radiometry.is_reflectance)


def compute_mean_indices(
    area: BaseGeometry, mosaic: Orthomosaic, layers: Mapping[str, IndexLayer], mask_soil: bool = False
) -> dict[str, float]:
    """A layer takes precedence over the mosaic's bands. A mean is NaN if it has no pixel in `area`."""
    scale = mosaic.band_scale
    if not layers and "nir" not in scale.band_indices:
        return {}
    if mask_soil:
        return _compute_vegetation_means(area, mosaic, layers)
    means = {}
    if "nir" in scale.band_indices:
        pixels = mosaic.read_area(area)
        means = compute_band_indices(pixels, compute_data_mask(pixels, scale.band_indices), scale)
    return means | {name: layer.compute_mean(layer.raster.read_area(area)[:, 0]) for name, layer in layers.items()}


def _compute_vegetation_means(
    area: BaseGeometry, mosaic: Orthomosaic, layers: Mapping[str, IndexLayer]
) -> dict[str, float]:
    """Average over the mosaic's vegetation pixels in `area`, which must overlap the mosaic."""
    scale = mosaic.band_scale
    corners_deg = shapely.get_coordinates(area.envelope)[:3]
    area_px = shapely.transform(area, mosaic.to_pixel_coordinates)
    window = mosaic.compute_window(shapely.get_coordinates(area_px))
    assert window is not None
    pixels, mask = mosaic.read_window(window)
    mask &= rasterize_area(area_px, window.shape, window.origin_px) & compute_data_mask(pixels, scale.band_indices)
    if "nir" in scale.band_indices:
        mask[mask.copy()] = compute_reflectance_vegetation_mask(scale.to_reflectance(pixels, mask))
    else:
        mask &= compute_vegetation_mask(scale.to_bgr(pixels, mosaic.gains_bgr), scale.radiometry)
    means = compute_band_indices(pixels, mask, scale)
    # Over one area, the mapping between two rasters is affine.
    corners_px = mosaic.to_pixel_coordinates(corners_deg)
    centres_px = np.argwhere(mask)[:, ::-1] + window.origin_px + 0.5
    edge_fractions = (centres_px - corners_px[0]) @ np.linalg.inv(corners_px[1:] - corners_px[0])
    for name, layer in layers.items():
        layer_corners_px = layer.raster.to_pixel_coordinates(corners_deg)
        points_px = layer_corners_px[0] + edge_fractions @ (layer_corners_px[1:] - layer_corners_px[0])
        means[name] = layer.compute_mean(layer.raster.read_points(points_px)[:, 0])
    return means


def read_stored_indices(dataset: ClassificationDataset) -> list[dict[str, float]]:
    """Read each image's index means. Rows are keyed by base name, so an image can move to another class."""
    sheet_path = dataset.directory / INDICES_FILE
    if not sheet_path.exists():
        return [{} for _ in dataset.files]
    table = read_table(sheet_path, {"file": []}, {name: [] for name in VEGETATION_INDICES})
    index_names = [name for name in VEGETATION_INDICES if name in table.columns]
    row_by_name = {row.get_text("file"): row for row in table.rows}
    for path in dataset.files:
        if path.name not in row_by_name:
            raise InputError(f"{sheet_path} has no row for {path.name}. Add one, or remove the image.")
    return [
        {name: row_by_name[path.name].get_number(name, allow_thousands_separator=False) for name in index_names}
        for path in dataset.files
    ]
