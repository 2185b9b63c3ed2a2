"""Block-wise segmentation of an orthomosaic, and the target class's pixel ratio in plots and grid squares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely
from rasterio.windows import Window
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.geo.feature import buffer_geometry
from ground.geo.geotiff import create_geotiff
from ground.geo.raster import PixelWindow, Raster, rasterize_area
from ground.geo.zones import NO_DATA_CLASS
from ground.trials.drawing import WHITE, MapPreview
from ground.trials.layout import Plot
from ground.trials.orthomosaic import MIN_COMPLETE_FRACTION, Orthomosaic
from ground.trials.zone_map import MIN_SQUARE_SIDE_PX, ZoneMap, classify_squares
from models.grading.grader import UNKNOWN
from models.segmentation.segmenter import Segmenter
from models.segmentation.stress import STRESS_LABELS, StressThresholds
from models.segmentation.tiling import ImageSlice, Tiling

BLOCK_PX = 1024  # The side of a block, in mask pixels.
MAX_SOURCE_BLOCK_PX = 4096  # The side of a block, in mosaic pixels.
SCALE_TOLERANCE = 1.1  # Training augments the scale by more than this factor, so such a mosaic is not resampled.
MAX_UPSAMPLING = 2.0
MAX_DOWNSAMPLING = 8.0
MAX_SQUARE_SIDE_PX = 4096


def validate_inputs(
    mosaic: Orthomosaic, segmenter: Segmenter, side_m: float, plots: Sequence[Plot], inset_m: float
) -> None:
    """Raise, before the slow segmentation, the input errors that would otherwise follow it."""
    _compute_resampling_steps(mosaic, segmenter.gsd_m)
    mask_gsd_m = segmenter.gsd_m or mosaic.gsd_m
    min_side_m = MIN_SQUARE_SIDE_PX * max(mosaic.gsd_m, mask_gsd_m)
    max_side_m = MAX_SQUARE_SIDE_PX * min(mosaic.gsd_m, mask_gsd_m)
    if not min_side_m <= side_m <= max_side_m:
        raise InputError(
            f"Squares of {side_m:g} m do not suit this resolution. "
            f"Pass --square from {min_side_m:.2f} to {max_side_m:.2f}."
        )
    mosaic.build_grid(mosaic.outline, side_m)
    if plots and not any(mosaic.outline.intersects(plot.area) for plot in plots):
        raise InputError(f"No plot lies on {mosaic.path}. Check the layout.")
    if np.isnan(inset_m) or (inset_m and not all(buffer_geometry(plot.area, -inset_m).area for plot in plots)):
        raise InputError(f"--inset {inset_m:g} leaves a plot with no area. Pass a smaller value.")


def write_mask(
    mosaic: Orthomosaic, segmenter: Segmenter, path: Path, report_progress: Callable[[int, int], None]
) -> None:
    """Write a GeoTIFF at the segmenter's resolution: 1 for the target class, 0 for the rest, and 255 for no data."""
    source = mosaic.dataset
    steps_px = _compute_resampling_steps(mosaic, segmenter.gsd_m)
    column_count, row_count = np.maximum((source.width, source.height) // steps_px, 1).astype(int).tolist()
    blocks = segmenter.tiling.to_block_tiling(min(BLOCK_PX, int(MAX_SOURCE_BLOCK_PX / steps_px.max())))
    block_count = blocks.count_tiles(row_count, column_count)
    affine = np.tile([*steps_px, 1], 2) * source.transform[:6]
    with create_geotiff(
        path,
        shape=(row_count, column_count),
        band_count=1,
        dtype="uint8",
        affine=affine.tolist(),
        crs=source.crs,
        nodata=NO_DATA_CLASS,
        compress="deflate",
        zlevel=1,
        tiled=True,
        bigtiff="if_safer",
    ) as dataset:
        for completed_count, block in enumerate(blocks.iterate_tiles(row_count, column_count), 1):
            image, data_mask = _read_resampled(mosaic, block.input_slice, steps_px)
            prediction = segmenter.predict_mask(image) if data_mask.any() else data_mask
            mask = np.where(data_mask, prediction, np.uint8(NO_DATA_CLASS))[block.local_output_slice]
            dataset.write(mask, 1, window=Window.from_slices(*block.output_slice))
            report_progress(completed_count, block_count)


def compute_area_ratio(mask: Raster, area: BaseGeometry) -> float:
    """Return the fraction of the pixels in `area` that are the target class, or NaN unless nearly all have data."""
    area_px = shapely.transform(area, mask.to_pixel_coordinates)
    bounds = mask.compute_window(shapely.get_coordinates(area_px))
    if bounds is None:
        return np.nan
    target_count = 0
    valid_count = 0
    for block in Tiling(BLOCK_PX, 0, 1).iterate_tiles(*bounds.shape):
        rows, columns = block.output_slice
        window = PixelWindow(
            top=bounds.top + rows.start,
            bottom=bounds.top + rows.stop,
            left=bounds.left + columns.start,
            right=bounds.left + columns.stop,
        )
        pixels, is_valid = mask.read_window(window)
        values = pixels[..., 0][is_valid & rasterize_area(area_px, window.shape, window.origin_px)]
        target_count += int(np.count_nonzero(values))
        valid_count += values.size
    # Rasterization can lose a row of pixels from a narrow area; half the perimeter allows for that.
    min_valid_count = max(MIN_COMPLETE_FRACTION * area_px.area - area_px.length / 2, 1)
    return target_count / valid_count if valid_count >= min_valid_count else np.nan


def compute_plot_ratios(mask: Raster, plots: Sequence[Plot], inset_m: float) -> dict[Plot, float | None]:
    """Return each plot's ratio, or None if the plot lacks data."""
    ratios = {}
    for plot in plots:
        ratio = compute_area_ratio(mask, buffer_geometry(plot.area, -inset_m) if inset_m else plot.area)
        ratios[plot] = None if np.isnan(ratio) else round(ratio, 6)
    return ratios


def build_stress_map(
    mosaic: Orthomosaic,
    mask: Raster,
    segmenter: Segmenter,
    thresholds: StressThresholds,
    side_m: float,
    report_progress: Callable[[int, int], None],
) -> ZoneMap:
    """Classify each square by its ratio. An out-of-distribution square, such as a roof, is unknown, not healthy."""

    def classify_square(image: np.ndarray, square: shapely.Polygon) -> tuple[str, float]:
        ratio = compute_area_ratio(mask, square)
        if np.isfinite(ratio) and segmenter.is_in_distribution(image):
            return thresholds.classify_ratio(ratio), ratio
        return UNKNOWN, ratio

    size_px = round(side_m / (segmenter.gsd_m or mosaic.gsd_m))
    zone_map = classify_squares(mosaic, side_m, STRESS_LABELS, size_px, classify_square, report_progress)
    return replace(zone_map, score_name="ratio")


def draw_plots(preview: MapPreview, plots: Sequence[Plot]) -> None:
    for plot in plots:
        preview.draw_outline(plot.area, WHITE, thickness_px=2)
        preview.draw_label(plot.area, plot.name)


def _compute_resampling_steps(mosaic: Orthomosaic, model_gsd_m: float | None) -> np.ndarray:
    """Return the number of mosaic columns, and of mosaic rows, per pixel of the segmenter."""
    target_gsd_m = model_gsd_m or mosaic.gsd_m
    corners_m = shapely.get_coordinates(mosaic.outline)[:3] * mosaic.metres_per_degree
    sides_m = np.linalg.norm(np.diff(corners_m, axis=0), axis=1)
    pixel_size_m = sides_m / (mosaic.dataset.width, mosaic.dataset.height)
    steps_px = target_gsd_m / pixel_size_m
    if steps_px.min() < 1 / MAX_UPSAMPLING / SCALE_TOLERANCE or steps_px.max() > MAX_DOWNSAMPLING:
        raise InputError(
            f"{mosaic.path} has pixels of {pixel_size_m[0]:.2g} x {pixel_size_m[1]:.2g} m, and the segmenter needs "
            f"about {target_gsd_m:.2g} m. Export it at that resolution, or train on images of its resolution."
        )
    if np.abs(np.log(steps_px)).max() < np.log(SCALE_TOLERANCE):
        return np.ones(2)
    return np.asarray(steps_px)


def _read_resampled(mosaic: Orthomosaic, box: ImageSlice, steps_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR image and the data mask of a box of mask pixels. A pixel's value does not depend on the box."""
    rows, columns = box
    if (steps_px == 1).all():
        return mosaic.read_bgr(PixelWindow(rows.start, rows.stop, columns.start, columns.stop))
    padded_corners = np.array([(columns.start - 1, rows.start - 1), (columns.stop + 1, rows.stop + 1)])
    window = mosaic.compute_window(padded_corners * steps_px)
    assert window is not None  # The mask lies within the mosaic.
    image, data_mask = mosaic.read_bgr(window)
    if steps_px.max() > 1:
        # Anti-aliasing: add the variance by which a box filter of the larger pixel exceeds that of the source pixel.
        sigma_x, sigma_y = np.sqrt(np.maximum(steps_px**2 - 1, 0.01) / 12).tolist()
        image = cv2.GaussianBlur(image, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    map_x, map_y = np.meshgrid(
        _compute_source_coordinates(columns, steps_px[0], window.left, window.right),
        _compute_source_coordinates(rows, steps_px[1], window.top, window.bottom),
    )
    return cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR), cv2.remap(data_mask, map_x, map_y, cv2.INTER_NEAREST)


def _compute_source_coordinates(mask_range: slice, step_px: float, window_start: int, window_stop: int) -> np.ndarray:
    """Return the window coordinates of mask pixel centres on one axis, rounded to 1/32 px to be exact in float32."""
    mosaic_px = (np.arange(mask_range.start, mask_range.stop) + 0.5) * step_px - 0.5
    window_px = mosaic_px.clip(window_start, window_stop - 1) - window_start
    return np.asarray(np.rint(window_px * 32) / 32, np.float32)
