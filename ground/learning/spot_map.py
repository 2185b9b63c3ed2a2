"""The spot map of an orthomosaic: a georeferenced mask, the zones to spray, and a prescription for `job new`."""

import math
from pathlib import Path
from typing import final

import numpy as np
import shapely
from rasterio.windows import Window as RasterioWindow
from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from edge.common.output_files import select_new_directory, staged_output_directory
from ground.datasets.images import MAX_MASK_PIXELS
from ground.geo.feature import Feature, compute_area_ha
from ground.geo.geojson import write_geojson
from ground.geo.geotiff import create_geotiff
from ground.geo.grade_rates import parse_decimal
from ground.geo.projection import to_wgs84
from ground.geo.raster import PixelWindow
from ground.geo.zones import COORDINATE_DECIMALS, NO_DATA_CLASS, polygonize_cells
from ground.learning.image_scale import MAX_GSD_RATIO
from ground.learning.label_files import MASK_SUFFIX
from ground.learning.mask_files import MAX_OVERLAY_SIDE_PX, OVERLAY_SUFFIX, MaskOptions, write_mask_png, write_overlay
from ground.learning.score_grid import (
    BLOCK_SIDE,
    NO_DATA_LEVEL,
    ImageSource,
    ScoreGrid,
    Window,
    get_inner_window,
    is_spray_level,
    iterate_windows,
    pad_window,
    read_overview,
    score_image,
)
from ground.survey.scout import PRESCRIPTION_FILE, ZONES_FILE
from ground.survey.spot_zones import DEFAULT_SPOT_BUFFER_M, buffer_cells
from ground.trials.orthomosaic import Orthomosaic
from models.callbacks import ProgressCallback
from models.fit.cell_samples import UNSURE
from models.spray.cell_model import CellModel

MAX_BUFFER_M = 10.0


@final
class SpotMapSummary(TypedDict):
    mosaic_ha: float  # that has data
    spray_fraction: float  # of that area, before the buffer is added
    unknown_fraction: float
    buffer_m: float
    zone_count: int
    zones_ha: float
    rate_l_ha: NotRequired[float]
    litres: NotRequired[float]
    files: list[str]


def write_spot_map(
    model: CellModel, mosaic: Orthomosaic, options: MaskOptions, report_progress: ProgressCallback
) -> SpotMapSummary:
    rate_l_ha = _parse_rate_l_ha(options.rates)
    buffer_m = _resolve_buffer_m(options.buffer_m, model)
    stated_gsd_m = options.scale.stated_gsd_m
    if stated_gsd_m and not 1 / MAX_GSD_RATIO <= stated_gsd_m / mosaic.gsd_m <= MAX_GSD_RATIO:
        raise InputError(
            f"--gsd is {stated_gsd_m:g}, but {mosaic.path} has pixels of {mosaic.gsd_m:.3g} m. Omit --gsd."
        )
    source = build_mosaic_source(mosaic)
    output_directory = options.output_directory or select_new_directory(None, "spots")
    names = [mosaic.path.stem + suffix for suffix in (".mask.tif", MASK_SUFFIX, OVERLAY_SUFFIX)]
    names += [ZONES_FILE, PRESCRIPTION_FILE]
    # A job may refer to an earlier prescription, so it is not removed as stale.
    with staged_output_directory(
        output_directory, names, options.overwrite, retained_names=[PRESCRIPTION_FILE]
    ) as staging_directory:
        tiff_path, png_path, overlay_path, zones_path, prescription_path = (staging_directory / name for name in names)
        grid = score_image(model, source, report_progress)
        _write_mask_geotiff(tiff_path, grid, mosaic)
        if math.prod(source.shape) <= MAX_MASK_PIXELS:
            write_mask_png(png_path, grid, source.shape)
        write_overlay(overlay_path, grid, read_overview(source, MAX_OVERLAY_SIDE_PX))
        zones = _extract_zones(grid, mosaic, buffer_m, model.cell_size_m)
        write_geojson(zones_path, (Feature(zone, {"grade": "spray"}) for zone in zones))
        if rate_l_ha is not None:
            write_geojson(prescription_path, (Feature(zone, {"rate_l_ha": rate_l_ha}) for zone in zones))
        files = [str(output_directory / name) for name in names if (staging_directory / name).exists()]
    spray_fraction, unknown_fraction = grid.compute_fractions()
    data_fraction = np.count_nonzero(grid.levels != NO_DATA_LEVEL) / grid.levels.size
    zones_ha = compute_area_ha(shapely.GeometryCollection(zones))
    summary = SpotMapSummary(
        mosaic_ha=round(compute_area_ha(mosaic.outline) * float(data_fraction), 4),
        spray_fraction=round(spray_fraction, 4),
        unknown_fraction=round(unknown_fraction, 4),
        buffer_m=buffer_m,
        zone_count=len(zones),
        zones_ha=round(zones_ha, 4),
        files=files,
    )
    if rate_l_ha is not None:
        summary["rate_l_ha"] = rate_l_ha
        summary["litres"] = round(zones_ha * rate_l_ha, 2)
    return summary


def build_mosaic_source(mosaic: Orthomosaic) -> ImageSource:
    """The pixels of a mosaic in degrees are not square, so each side is measured on the ground."""

    def read_window(window: Window) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = window
        return mosaic.read_bgr(PixelWindow(rows.start, rows.stop, columns.start, columns.stop))

    edges_m = np.diff(shapely.get_coordinates(mosaic.outline)[:3], axis=0) * mosaic.metres_per_degree
    width_m, height_m = np.linalg.norm(edges_m, axis=1).tolist()
    return ImageSource(str(mosaic.path), mosaic.dataset.shape, (height_m, width_m), read_window)


def _parse_rate_l_ha(text: str | None) -> float | None:
    if text is None:
        return None
    rate_l_ha = parse_decimal(text.strip())
    if rate_l_ha is None or rate_l_ha <= 0:
        raise InputError(f"--rates is {text[:40]!r}. A spot map has one rate: pass litres per hectare, such as 20.")
    return rate_l_ha


def _resolve_buffer_m(buffer_m: float | None, model: CellModel) -> float:
    if buffer_m is None:
        return DEFAULT_SPOT_BUFFER_M if model.spot else 0.0
    if not 0 <= buffer_m <= MAX_BUFFER_M:
        raise InputError(f"--buffer is {buffer_m:g}. Pass metres, from 0 to {MAX_BUFFER_M:g}.")
    return buffer_m


def _write_mask_geotiff(path: Path, grid: ScoreGrid, mosaic: Orthomosaic) -> None:
    shape = mosaic.dataset.shape
    with create_geotiff(
        path,
        shape=shape,
        band_count=1,
        dtype="uint8",
        affine=mosaic.dataset.transform[:6],
        crs=mosaic.dataset.crs,
        nodata=UNSURE,
        tiled=True,
        compress="deflate",
        bigtiff="if_safer",
    ) as dataset:
        for window in iterate_windows(shape, BLOCK_SIDE):
            dataset.write(grid.render_mask(shape, window), 1, window=RasterioWindow.from_slices(*window))


def _extract_zones(grid: ScoreGrid, mosaic: Orthomosaic, buffer_m: float, cell_size_m: float) -> list[shapely.Polygon]:
    """Return WGS 84 polygons that follow the cells. A zone never extends to ground that the mosaic does not show."""
    shape = grid.levels.shape
    polygons: list[shapely.Polygon] = []
    for window in iterate_windows(shape, BLOCK_SIDE):
        padded_window = pad_window(window, math.ceil(buffer_m / cell_size_m) + 1, shape)
        levels = grid.levels[padded_window]
        is_in_zone = buffer_cells(is_spray_level(levels), buffer_m, cell_size_m) & (levels != NO_DATA_LEVEL)
        classes = np.where(is_in_zone, np.uint8(0), np.uint8(NO_DATA_CLASS))[get_inner_window(window, padded_window)]
        corner = np.array([window[1].start, window[0].start])
        polygons += list(shapely.transform(polygonize_cells(classes)[0], corner.__add__))
    if not polygons:
        return []
    crs_from_pixel = np.reshape(mosaic.dataset.transform[:6], (2, 3))
    px_per_cell = np.divide(mosaic.dataset.shape, shape)[::-1]
    projected_polygons = shapely.transform(
        polygons, lambda points: points * px_per_cell @ crs_from_pixel[:, :2].T + crs_from_pixel[:, 2]
    )
    wgs84_polygons = to_wgs84(projected_polygons, mosaic.dataset.crs.to_wkt())
    return list(shapely.transform(wgs84_polygons, lambda points: points.round(COORDINATE_DECIMALS)))
