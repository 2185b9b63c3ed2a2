"""Reading of a prescription from a GeoTIFF in any coordinate system, one window at a time."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from ground.geo.geotiff import RasterioDataset, open_geotiff
from ground.geo.grid import Grid
from ground.geo.map_files import MapError, translate_map_errors
from ground.geo.projection import to_wgs84
from ground.geo.rate_map import Prescription, compute_rate_range
from ground.geo.rate_units import get_l_ha_factor, is_unit_column, resolve_unit, select_rate_column
from ground.geo.vector_reader import validate_coordinates
from ground.geo.zones import NO_DATA_CLASS, polygonize_cells

MAX_PIXEL_COUNT = 400_000_000
MAX_SIDE_PX = 100_000
WINDOW_PIXEL_COUNT = 4_000_000
CACHE_BYTES = 64 << 20


class BandScan(NamedTuple):
    extremes: np.ndarray  # The minimum and maximum stored value of each window; NaN where a window has no data.
    has_data: np.ndarray  # A boolean image of every `stride`th row and column.
    stride: int


def is_georeferenced(dataset: RasterioDataset) -> bool:
    return bool(dataset.crs) and not dataset.transform.is_identity


def get_band_indices(dataset: RasterioDataset) -> dict[str, int]:
    """Map the description of each non-alpha band, or else its number, to its 1-based index."""
    bands = zip(dataset.indexes, dataset.descriptions, dataset.colorinterp, strict=True)
    return {name or str(index): index for index, name, interpretation in bands if interpretation.name != "alpha"}


def compute_footprint(dataset: RasterioDataset) -> BaseGeometry:
    """Return the outline of the raster in WGS 84."""
    return _georeference_geometry(dataset, shapely.box(0, 0, dataset.width, dataset.height))


def read_geotiff_prescription(path: Path, column: str | None, unit: str | None) -> Prescription:
    """`column` is a band's description or number. The prescription reopens `path` on use, and holds no pixels."""
    with open_geotiff(path, cache_bytes=CACHE_BYTES) as dataset:
        compute_footprint(dataset)  # Validates the georeferencing.
        band_name, band_index = _select_band(dataset, column)
        resolved_unit = resolve_unit(band_name, _collect_unit_labels(dataset, band_index), unit)
        scale = get_l_ha_factor(resolved_unit.unit) * dataset.scales[band_index - 1]
        offset = get_l_ha_factor(resolved_unit.unit) * dataset.offsets[band_index - 1]
        scan = _scan_band(dataset, band_index)

    def sample_rates(grid: Grid) -> np.ndarray:
        with translate_map_errors(path), open_geotiff(path, cache_bytes=CACHE_BYTES, OVERVIEW_LEVEL="NONE") as dataset:
            stored_values = _warp_band(dataset, band_index, grid)
        return np.asarray(stored_values * np.float32(scale) + np.float32(offset))

    def compute_outline() -> BaseGeometry:
        polygons, _ = polygonize_cells(np.where(scan.has_data, np.uint8(0), np.uint8(NO_DATA_CLASS)))
        outline_px = shapely.transform(shapely.multipolygons(polygons), lambda points: points * scan.stride)
        with translate_map_errors(path), open_geotiff(path, cache_bytes=CACHE_BYTES) as dataset:
            return _georeference_geometry(dataset, outline_px)

    description = f"band {band_name!r}, {resolved_unit.description}"
    return Prescription(description, compute_rate_range(scan.extremes * scale + offset), sample_rates, compute_outline)


def _georeference_geometry(dataset: RasterioDataset, geometry_px: BaseGeometry) -> BaseGeometry:
    """Convert (column, row) coordinates to WGS 84."""
    if not is_georeferenced(dataset):
        raise MapError("is not georeferenced. Export it as a GeoTIFF with an embedded coordinate system.")
    # Extra vertices let straight edges curve under reprojection.
    densified_px = geometry_px.segmentize(max(dataset.shape) / 16)
    projected = affine_transform(densified_px, dataset.transform.to_shapely())
    geometry = to_wgs84(projected, dataset.crs.to_wkt())
    validate_coordinates(shapely.get_coordinates(geometry))
    return geometry


def _select_band(dataset: RasterioDataset, column: str | None) -> tuple[str, int]:
    """Return the name and 1-based index of the band that holds the rates."""
    index_by_name = get_band_indices(dataset)
    if not column and len(index_by_name) == 1:
        return next(iter(index_by_name.items()))
    if not column and dataset.colorinterp[0].name == "red":
        raise MapError("is a colour image, not a map of rates. Export the rates as a single band.")
    name_by_number = {str(index): name for name, index in index_by_name.items()}
    name = select_rate_column(list(index_by_name), name_by_number.get(column or "", column), noun="band")
    return name, index_by_name[name]


def _collect_unit_labels(dataset: RasterioDataset, band_index: int) -> list[str]:
    tags = dataset.tags() | dataset.tags(band_index)
    labels = [dataset.units[band_index - 1]]
    labels += [value for key, value in tags.items() if is_unit_column(key)]
    return [label for label in labels if label]


def _scan_band(dataset: RasterioDataset, band_index: int) -> BandScan:
    pixel_count = dataset.width * dataset.height
    block_pixel_count = math.prod(dataset.block_shapes[band_index - 1]) * dataset.count
    if max(pixel_count, block_pixel_count) > MAX_PIXEL_COUNT or max(dataset.shape) > MAX_SIDE_PX:
        raise MapError(
            f"exceeds the limit of {MAX_PIXEL_COUNT:,} pixels, or {MAX_SIDE_PX:,} per side. "
            "Export it at a lower resolution."
        )
    stride = math.ceil(math.sqrt(pixel_count / WINDOW_PIXEL_COUNT))
    window_height = stride * math.ceil(WINDOW_PIXEL_COUNT / dataset.width / stride)
    extremes = [np.nan]
    data_masks = []
    for top in range(0, dataset.height, window_height):
        window = (top, min(top + window_height, dataset.height)), (0, dataset.width)
        values = dataset.read(band_index, window=window, masked=True, out_dtype="float64").filled(np.nan)
        extremes += [np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)]
        data_masks.append(~np.isnan(values[::stride, ::stride]))
    return BandScan(np.array(extremes), np.vstack(data_masks), stride)


def _warp_band(dataset: RasterioDataset, band_index: int, grid: Grid) -> np.ndarray:
    """Resample the stored values to `grid` by nearest neighbour, as float32 with NaN for no data."""
    from rasterio import Affine
    from rasterio.vrt import WarpedVRT

    with WarpedVRT(
        dataset,
        crs="EPSG:4326",
        transform=Affine(*grid.affine),
        width=grid.column_count,
        height=grid.row_count,
        dtype="float32",
        nodata=np.nan,
        tolerance=0.001,
        UNIFIED_SRC_NODATA="NO",
    ) as warped:
        return np.asarray(warped.read(band_index))
