"""Resampling a camera frame onto a regular grid on the ground."""

import math
from collections.abc import Sequence
from operator import truediv

import cv2
import numpy as np

from calibration.geometry.lens import Lens, compute_distortion_map, remap_frame
from calibration.geometry.position import PositionNE

DISTORTION_TABLE_SIZE_PX = 512, 384
MAX_SAMPLE_SPACING_PX = 1.5  # with a wider spacing, bilinear interpolation would skip source pixels

_RASTER_FROM_SUPERSAMPLED = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
_UNBOUNDED_RANGES = [[0, math.inf]] * 2


def compute_pixel_from_grid(pixel_from_ground: np.ndarray, corner_m: PositionNE, cell_size_m: float) -> np.ndarray:
    """Return the homography from (column, row) of a grid whose rows run north, with cell [0, 0] at `corner_m`."""
    ground_from_grid = np.array([[0, cell_size_m, corner_m.real], [cell_size_m, 0, corner_m.imag], [0, 0, 1]])
    pixel_from_grid: np.ndarray = pixel_from_ground @ ground_from_grid
    return pixel_from_grid


def orthorectify_frame(
    frame: np.ndarray,
    pixel_from_raster: np.ndarray,
    row_count: int,
    column_count: int,
    lens: Lens = (),
    gains: tuple[float, ...] = (),
    *,
    supersample: bool = True,
) -> np.ndarray:
    """Return a raster of the ground, each pixel averaged over its area.

    Only the region of `frame` that the raster covers is read. With a `lens`, `pixel_from_raster` maps to the pixels of
    its ideal pinhole camera. `gains` multiply the blue, green and red channels. Without `supersample`, each pixel is
    one sample of a reduced copy of the frame and not the mean of four, which is cheaper and slightly softer.
    """
    if lens:
        samples = _sample_with_distortion(frame, pixel_from_raster, row_count, column_count, lens, supersample)
    else:
        samples = _sample_pinhole(frame, pixel_from_raster, row_count, column_count, supersample)
    raster = _downsample_by_two(samples) if supersample else samples
    return cv2.transform(raster, np.diag(gains)) if gains else raster


def _sample_pinhole(
    frame: np.ndarray, pixel_from_raster: np.ndarray, row_count: int, column_count: int, supersample: bool
) -> np.ndarray:
    corner_us, corner_vs, corner_depths = (
        [a * x + b * y + c for x in (-1, column_count) for y in (-1, row_count)]
        for a, b, c in pixel_from_raster.tolist()
    )
    if min(corner_depths) > 0:
        ranges_px = [list(map(truediv, coordinates, corner_depths)) for coordinates in (corner_us, corner_vs)]
    else:
        ranges_px = _UNBOUNDED_RANGES
    factor = 2 if supersample else 1
    pixel_from_sample = pixel_from_raster @ _RASTER_FROM_SUPERSAMPLED if supersample else pixel_from_raster
    spacing_px = _compute_sample_spacing_px(pixel_from_sample, factor * column_count / 2, factor * row_count / 2)
    source, source_from_pixel = _crop_and_downsample(frame, ranges_px, spacing_px)
    return _warp_image(source, source_from_pixel @ pixel_from_sample, (factor * column_count, factor * row_count))


def _sample_with_distortion(
    frame: np.ndarray, pixel_from_raster: np.ndarray, row_count: int, column_count: int, lens: Lens, supersample: bool
) -> np.ndarray:
    """Distortion is smooth, so it is looked up once for each raster pixel and then interpolated."""
    size_px = frame.shape[1], len(frame)
    scale_x, scale_y = np.divide(DISTORTION_TABLE_SIZE_PX, size_px)
    table_from_pixel = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
    table_from_padded = table_from_pixel @ pixel_from_raster @ np.array([[1, 0, -1], [0, 1, -1], [0, 0, 1]])
    distortion_table = compute_distortion_map(lens, DISTORTION_TABLE_SIZE_PX, size_px)
    frame_coordinates = _warp_image(distortion_table, table_from_padded, (column_count + 2, row_count + 2))
    ranges_px = [cv2.minMaxLoc(coordinates)[:2] for coordinates in cv2.split(frame_coordinates)]
    factor = 2 if supersample else 1
    spacing_px = _compute_sample_spacing_px(pixel_from_raster, column_count / 2, row_count / 2) / factor
    source, source_from_pixel = _crop_and_downsample(frame, ranges_px, spacing_px)
    source_coordinates = cv2.resize(cv2.transform(frame_coordinates, source_from_pixel[:2]), None, fx=factor, fy=factor)
    return remap_frame(source, source_coordinates)[factor:-factor, factor:-factor]


def _crop_and_downsample(
    frame: np.ndarray, ranges_px: Sequence[Sequence[float]], spacing_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Crop `frame` to the x and y values in `ranges_px`, and halve it until samples `spacing_px` apart skip nothing.

    Returns the image, and the homography to it from the frame's pixels.
    """
    columns = _compute_bounding_slice(ranges_px[0], frame.shape[1])
    rows = _compute_bounding_slice(ranges_px[1], len(frame))
    source = frame[rows, columns]
    scale = 1.0
    while spacing_px * scale > MAX_SAMPLE_SPACING_PX and min(source.shape[:2]) >= 4:
        source = _downsample_by_two(source)
        scale /= 2
    offset_x = (0.5 - columns.start) * scale - 0.5
    offset_y = (0.5 - rows.start) * scale - 0.5
    return source, np.array([[scale, 0, offset_x], [0, scale, offset_y], [0, 0, 1]])


def _warp_image(source: np.ndarray, source_from_result: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(source, source_from_result, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _downsample_by_two(image: np.ndarray) -> np.ndarray:
    height_px = image.shape[0] // 2
    width_px = image.shape[1] // 2
    return cv2.resize(image[: 2 * height_px, : 2 * width_px], (width_px, height_px), interpolation=cv2.INTER_AREA)


def _compute_bounding_slice(coordinates_px: Sequence[float], length_px: int) -> slice:
    """Return a slice of at least two pixels that covers `coordinates_px`, clipped to `length_px`."""
    start = int(min(max(min(coordinates_px), 0), length_px - 2))
    return slice(start, int(min(max(max(coordinates_px) + 2, start + 2), length_px)))


def _compute_sample_spacing_px(homography: np.ndarray, x: float, y: float) -> float:
    """Return how many source pixels one unit step spans near (x, y)."""
    (a, b, c), (d, e, f), (g, h, i) = homography.tolist()
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    return math.sqrt(abs(determinant) / max(g * x + h * y + i, 1e-3) ** 3)
