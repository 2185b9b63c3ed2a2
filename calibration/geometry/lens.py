"""Lens distortion, and the ideal pinhole camera that replaces a distorted lens.

All geometry uses the pixels of the ideal pinhole. Its frame is the largest undistorted rectangle inside the real frame,
so every point in it is also in the real frame. Only pixel sampling depends on the distortion.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import cv2
import numpy as np

# fx, fy, cx and cy as fractions of the frame's width and height, so that they apply at any resolution, followed by
# OpenCV's distortion coefficients. Empty for a pinhole. It is a plain tuple because flight records store it.
Lens = tuple[float, ...]
Size = tuple[int, int]  # width and height

MAX_ASPECT_RATIO_ERROR = 0.01
MAX_RAY_OFFSET = 6.0  # in focal lengths: 80 degrees from the optical axis
UNDISTORT_ITERATIONS = 60
UNDISTORT_DAMPING = 0.8


def build_lens(
    focal_px: Sequence[float], centre_px: Sequence[float], distortion: Sequence[float], size_px: Size
) -> Lens:
    """Normalize intrinsics that were measured at the resolution `size_px`."""
    return tuple(np.r_[np.divide(focal_px, size_px), np.add(centre_px, 0.5) / size_px, distortion].tolist())


def has_same_aspect_ratio(size_px: Size, other_size_px: Size) -> bool:
    return abs(size_px[0] * other_size_px[1] / (size_px[1] * other_size_px[0]) - 1) <= MAX_ASPECT_RATIO_ERROR


def build_camera_matrix(lens: Lens, size_px: Size) -> np.ndarray:
    """Return the (3, 3) intrinsic matrix of `lens` at the resolution `size_px`."""
    fx, fy, cx, cy = lens[:4]
    width, height = size_px
    return np.array([[fx * width, 0, cx * width - 0.5], [0, fy * height, cy * height - 0.5], [0, 0, 1]])


def unproject_points(lens: Lens, frame_fractions: np.ndarray) -> np.ndarray:
    """Return the (x, y) at unit depth of (..., 2) points, given as fractions of the real frame's width and height.

    This is a damped fixed-point iteration, because `cv2.undistortPoints` stops too early on wide lenses.
    """
    distorted_rays: np.ndarray = (frame_fractions - lens[2:4]) / lens[:2]
    rays = distorted_rays
    for _ in range(UNDISTORT_ITERATIONS):
        error = distorted_rays - _distort_rays(lens, rays)
        rays = np.clip(rays + UNDISTORT_DAMPING * error, -MAX_RAY_OFFSET, MAX_RAY_OFFSET)
    return rays


@lru_cache(8)
def compute_ideal_pinhole(lens: Lens) -> Lens:
    """Return fx, fy, cx and cy of the widest distortion-free frame that lies inside the frame of `lens`."""
    edge_fractions = np.linspace(0.02, 0.98, 25)
    edges = [np.column_stack([np.full(25, side), edge_fractions]) for side in (0, 1)]
    left, right = (unproject_points(lens, edge)[:, 0] for edge in edges)
    top, bottom = (unproject_points(lens, edge[:, ::-1])[:, 1] for edge in edges)
    top_left = np.array([left.max(), top.max()])
    bottom_right = np.array([right.min(), bottom.min()])
    with np.errstate(divide="ignore", invalid="ignore"):
        return tuple(np.r_[1 / (bottom_right - top_left), top_left / (top_left - bottom_right)].tolist())


def is_valid_lens(lens: Lens) -> bool:
    """Test that the ideal frame maps monotonically onto most of the real frame, and stays inside it.

    A distortion polynomial that was fitted only to the centre of the frame can fail this test.
    """
    if not all(0 < parameter < 100 for parameter in compute_ideal_pinhole(lens)):
        return False
    u, v = compute_distortion_map(lens, (33, 33), (100, 100)).transpose(2, 0, 1)  # in percent of the real frame
    is_monotonic = np.diff(u, axis=1).min() > 0 and np.diff(v, axis=0).min() > 0
    fills_frame = min(np.ptp(u), np.ptp(v)) > 90
    is_inside_frame = min(u.min(), v.min()) > -3 and max(u.max(), v.max()) < 102
    return bool(is_monotonic and fills_frame and is_inside_frame)


@lru_cache(8)
def compute_distortion_map(lens: Lens, ideal_size_px: Size, real_size_px: Size) -> np.ndarray:
    """Return a (rows, columns, 2) map from each pixel of the ideal frame to its (x, y) in the real frame."""
    real_matrix = build_camera_matrix(lens, real_size_px)
    ideal_matrix = build_camera_matrix(compute_ideal_pinhole(lens), ideal_size_px)
    distortion = np.array(lens[4:])
    return cv2.initUndistortRectifyMap(real_matrix, distortion, np.eye(3), ideal_matrix, ideal_size_px, cv2.CV_32FC2)[0]


def undistort_frame(frame: np.ndarray, lens: Lens) -> np.ndarray:
    """Resample `frame` into the ideal pinhole's frame, at the same resolution."""
    if not lens:
        return frame
    size_px = frame.shape[1], frame.shape[0]
    return remap_frame(frame, compute_distortion_map(lens, size_px, size_px))


def remap_frame(frame: np.ndarray, pixel_map: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Sample `frame` bilinearly at the (x, y) of each element of `pixel_map`."""
    return cv2.remap(frame, pixel_map, None, cv2.INTER_LINEAR, borderMode=border)


def _distort_rays(lens: Lens, rays: np.ndarray) -> np.ndarray:
    """Apply OpenCV's rational distortion model. Absent coefficients are zero."""
    k1, k2, p1, p2, k3, k4, k5, k6 = (*lens[4:], *[0.0] * 8)[:8]
    x = rays[..., 0]
    y = rays[..., 1]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    tangential_x = 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    tangential_y = p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return cast(np.ndarray, rays * radial[..., None] + np.stack((tangential_x, tangential_y), axis=-1))
