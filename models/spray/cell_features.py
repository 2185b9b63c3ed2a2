"""Colour and texture features of ground cells, from a raster of 5 cm pixels.

A cell is 8x8 pixels, and cells overlap by half. Features are taken at three scales: the central 4x4 block, the cell,
and its context of about a metre. All derive from logarithms, so exposure changes brightness alone, and none depends
on heading.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

PIXEL_M = 0.05
BLOCK_PX = 4
CELL_SIZE_M = PIXEL_M * BLOCK_PX  # between cell centres
CONTEXT_CELLS = 6  # radius
FEATURE_COUNT = 33
CONTEXT_FEATURE_COUNT = 14
CONTEXT_FEATURES = slice(6, FEATURE_COUNT, 2)  # those of the largest scale
MIN_EXPOSED_LEVEL = 8
MIN_EXPOSED_CONTRAST = 0.008  # the standard deviation of the log of the luminance

_MOMENT_COUNT = 18
_POOLED_FEATURE_COUNT = 28  # 14 for the cell, and 14 for its context
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 32)  # the offset limits sensor noise in shadows
_OPPONENT_FROM_BGR = np.array([[1 / 3, 1 / 3, 1 / 3], [0, 1, -1], [-1, 1, 0]], np.float32)
# Every filter runs through `sepFilter2D`: on so few pixels, loading another routine's code costs more than its work.
_GAUSSIAN_KERNEL = cv2.getGaussianKernel(5, 1.0, cv2.CV_32F)
_BOX_KERNEL = np.full(5, 0.2, np.float32)
_SOBEL_DERIVATIVE = np.array([-1, 0, 1], np.float32)
_SOBEL_SMOOTHING = np.array([1, 2, 1], np.float32)
_POOLING_KERNELS = tuple(
    (np.hanning(2 * radius + 3)[1:-1] / (radius + 1)).astype(np.float32) for radius in (1, CONTEXT_CELLS)
)
_VARIANCE_FLOOR = np.array([4e-4, 1e-4, 1e-4], np.float32)[:, None, None]


def extract_cell_features(
    raster: np.ndarray, valid_mask: np.ndarray, selection_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features (cell, feature) of the selected cells, and the valid fraction (cell,) of their context.

    `raster` is BGR. Both masks have one entry per block. Invalid blocks, such as those outside the frame, are excluded
    from the means of their neighbours.
    """
    block_moments = _compute_block_moments(raster, valid_mask)
    cell_indices = np.flatnonzero(selection_mask)
    pooled_moments = [
        cv2.sepFilter2D(block_moments, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
        for kernel in _POOLING_KERNELS
    ]
    sums = np.empty((_MOMENT_COUNT + 1, 3, len(cell_indices)), np.float32)  # (moment, scale, cell)
    for scale_index, moments in enumerate((block_moments, *pooled_moments)):
        sums[:, scale_index] = moments.reshape(valid_mask.size, -1).take(cell_indices, axis=0).T
    block_means = sums[:, 0]
    valid_fractions = sums[-1, 1:]
    pooled_features = _compute_pooled_features(sums[:-1, 1:] / valid_fractions)
    block_texture = np.log(block_means[8:10] + 0.005)
    features = np.concatenate([block_means[:3], block_texture, pooled_features.reshape(_POOLED_FEATURE_COUNT, -1)])
    return features.T, valid_fractions[1]


def find_exposed_views(features: np.ndarray) -> np.ndarray:
    """Return whether the context of each of `features` (cell, feature) is neither black nor blank, as glare is."""
    luminances, _, _, _, _, log_variances = features[:, CONTEXT_FEATURES].T[:6]
    min_log_variance = math.log(_VARIANCE_FLOOR[0].item() + MIN_EXPOSED_CONTRAST**2)
    return np.asarray((luminances > _LOG_TABLE[MIN_EXPOSED_LEVEL]) & (log_variances > min_log_variance))


def _compute_pooled_features(means: np.ndarray) -> np.ndarray:
    """Map `means` (moment, scale, cell), indexed as in `_iterate_pixel_moments`, to features (feature, scale, cell)."""
    variance = np.maximum(means[3:6] - means[:3] ** 2, 0) + _VARIANCE_FLOOR
    correlation = (means[6:8] - means[0] * means[1:3]) / np.sqrt(variance[0] * variance[1:])
    coherence = np.sqrt((means[10:11] - means[11]) ** 2 + 4 * means[12] ** 2) / (means[10] + means[11] + 1e-3)
    skewness = means[13:14] / (means[14] + 1e-4)
    highlight_chroma = means[16:18] / means[15]  # of sunlit leaves, or of grass between shadows
    texture = np.log(means[8:10] + 0.005)
    return np.concatenate([means[:3], texture, np.log(variance), correlation, coherence, skewness, highlight_chroma])


def _iterate_pixel_moments(raster: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the moment planes a few at a time, so that each is pooled while it is still in the CPU cache.

    The comments give the moment indices.
    """
    opponent = (_OPPONENT_FROM_BGR @ cv2.LUT(raster, _LOG_TABLE).reshape(-1, 3).T).reshape(3, *raster.shape[:2])
    luminance = opponent[0]
    chroma = opponent[1:]
    yield opponent  # 0-2
    yield opponent * opponent  # 3-5
    yield luminance * chroma  # 6-7
    fine = cv2.sepFilter2D(luminance, -1, _GAUSSIAN_KERNEL, _GAUSSIAN_KERNEL)
    coarse = cv2.sepFilter2D(fine, -1, _BOX_KERNEL, _BOX_KERNEL)
    yield np.abs(luminance - fine)  # 8
    yield np.abs(fine - coarse)  # 9
    dx = cv2.sepFilter2D(fine, -1, _SOBEL_DERIVATIVE, _SOBEL_SMOOTHING)
    dy = cv2.sepFilter2D(fine, -1, _SOBEL_SMOOTHING, _SOBEL_DERIVATIVE)
    yield dx * dx  # 10
    yield dy * dy  # 11
    yield dx * dy  # 12
    detail = luminance - coarse
    yield detail * np.abs(detail)  # 13
    yield detail * detail  # 14
    highlight = np.maximum(detail, 0.0, out=detail)
    highlight += 0.01
    yield highlight  # 15
    yield highlight * chroma  # 16-17


def _compute_block_moments(raster: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the block means (row, column, moment), then a last moment of 1. Invalid blocks are all zero."""
    row_count, column_count = valid_mask.shape
    # Downsampling twice by 2 is faster than once by 4.
    half_resolution = np.empty((_MOMENT_COUNT * 2 * row_count, 2 * column_count), np.float32)
    start_row = 0
    for planes in _iterate_pixel_moments(raster):
        stacked_planes = planes.reshape(-1, raster.shape[1])
        end_row = start_row + len(stacked_planes) // 2
        destination = half_resolution[start_row:end_row]
        cv2.resize(stacked_planes, destination.shape[::-1], destination, 0, 0, cv2.INTER_AREA)
        start_row = end_row
    moments = np.ones((_MOMENT_COUNT + 1, row_count * column_count), np.float32)
    destination = moments[:-1].reshape(-1, column_count)
    cv2.resize(half_resolution, (column_count, _MOMENT_COUNT * row_count), destination, 0, 0, cv2.INTER_AREA)
    moments *= valid_mask.ravel().astype(np.float32)
    return cv2.transpose(moments).reshape(row_count, column_count, -1)
