"""Estimation of a lens's intrinsics and distortion from images of a chessboard."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from calibration.geometry.lens import Lens, Size, build_lens, is_valid_lens

MAX_DETECTION_SIDE_PX = 1280
DEFAULT_MODEL_FLAGS = 0
# The factor on each distortion model's RMS error. More terms are penalized, because a term that the views do not
# constrain diverges in the parts of the frame that the board did not cover.
MODEL_PENALTIES = {
    cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3: 1.0,
    cv2.CALIB_FIX_K3: 1.003,
    DEFAULT_MODEL_FLAGS: 1.006,
    cv2.CALIB_RATIONAL_MODEL: 1.2,
}
MAX_BOARD_SHAPE_ERROR_RATIO = 0.7  # the board's shape is fitted only if that reduces the RMS error to this ratio
REQUIRED_SIZE_VOTES = 3
SUBPIXEL_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6


@dataclass(frozen=True, eq=False)
class LensFit:
    matrix: np.ndarray
    distortion: np.ndarray
    size_px: Size
    rms_px: float
    deviations_px: np.ndarray  # the standard deviations of fx, fy, cx and cy
    view_errors_px: np.ndarray
    includes_board_shape: bool

    @property
    def lens(self) -> Lens:
        focal_px = np.diag(self.matrix)[:2].tolist()
        centre_px = self.matrix[:2, 2].tolist()
        return build_lens(focal_px, centre_px, list(self.distortion), self.size_px)


def detect_board_size(grey_images: Iterable[np.ndarray]) -> Size | None:
    """Return the counts of inner corners along the long and short sides.

    The detector sometimes counts the board's edge as a row, so the result is a vote among the images.
    """
    votes: Counter[Size] = Counter()
    for image in grey_images:
        is_detected, _, layout = cv2.findChessboardCornersSBWithMeta(
            _downscale_image(image), (3, 3), cv2.CALIB_CB_LARGER
        )
        if not is_detected:
            continue
        board_size = max(layout.shape), min(layout.shape)
        if find_corners(image, board_size) is not None:
            votes[board_size] += 1
            if votes[board_size] == REQUIRED_SIZE_VOTES:
                break
    return max(votes, key=lambda size: (votes[size], size), default=None)


def find_corners(grey_image: np.ndarray, board_size: Size) -> np.ndarray | None:
    """Return the (corner, 2) subpixel positions of the inner corners, or None if the board is not detected."""
    downscaled = _downscale_image(grey_image)
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    is_detected, corners = cv2.findChessboardCorners(downscaled, board_size, flags=flags)
    if not is_detected:
        return None
    scale = grey_image.shape[1] / downscaled.shape[1]
    grid = ((corners + 0.5) * scale - 0.5).reshape(board_size[1], board_size[0], 2)
    square_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    radius_px = max(round(float(square_px) / 4), 2)
    refined = cv2.cornerSubPix(grey_image, grid.reshape(-1, 1, 2), (radius_px, radius_px), (-1, -1), SUBPIXEL_CRITERIA)
    return refined.reshape(-1, 2)


def fit_lens(views: Sequence[np.ndarray], board_size: Size, size_px: Size) -> LensFit | None:
    """Return the valid distortion model with the least penalized error, or None if none is valid.

    A printed board can be stretched or bent, which a planar fit attributes to the lens. So its shape is also fitted.
    """
    planar_fit = _fit_model(views, board_size, size_px, DEFAULT_MODEL_FLAGS, fit_board_shape=False)
    shaped_fit = _fit_model(views, board_size, size_px, DEFAULT_MODEL_FLAGS, fit_board_shape=True)
    default_fit = shaped_fit if shaped_fit.rms_px < MAX_BOARD_SHAPE_ERROR_RATIO * planar_fit.rms_px else planar_fit
    costs = {}
    for flags, penalty in MODEL_PENALTIES.items():
        if flags == DEFAULT_MODEL_FLAGS:
            fit = default_fit
        else:
            fit = _fit_model(views, board_size, size_px, flags, default_fit.includes_board_shape)
        if is_valid_lens(fit.lens):
            costs[fit] = fit.rms_px * penalty
    return min(costs, key=costs.__getitem__, default=None)


def _fit_model(
    views: Sequence[np.ndarray], board_size: Size, size_px: Size, flags: int, fit_board_shape: bool
) -> LensFit:
    column_count, row_count = board_size
    board_points = np.zeros((column_count * row_count, 3), np.float32)
    board_points[:, :2] = np.mgrid[:column_count, :row_count].T.reshape(-1, 2)
    fixed_corner_index = column_count - 1 if fit_board_shape else -1
    rms_px, matrix, distortion, *_, deviations, _, _, view_errors = cv2.calibrateCameraROExtended(
        [board_points] * len(views),
        views,
        size_px,
        fixed_corner_index,
        np.eye(3),
        np.zeros(8),
        flags=flags | cv2.CALIB_USE_LU,
    )
    coefficient_count = 8 if flags & cv2.CALIB_RATIONAL_MODEL else 5
    return LensFit(
        matrix=matrix,
        distortion=distortion.ravel()[:coefficient_count],
        size_px=size_px,
        rms_px=rms_px,
        deviations_px=deviations.ravel()[:4],
        view_errors_px=view_errors.ravel(),
        includes_board_shape=fit_board_shape,
    )


def _downscale_image(image: np.ndarray) -> np.ndarray:
    scale = MAX_DETECTION_SIDE_PX / max(image.shape)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else image
