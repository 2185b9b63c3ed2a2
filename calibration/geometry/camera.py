"""Pinhole model of a camera that is fixed to the airframe, above a plane of ground.

World axes are north, east, down. Body axes are forward, right, down. Pixel (0, 0) is the centre of the top left pixel,
and the top of the image is toward the nose. Ground points are (north, east) in metres.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from calibration.geometry.lens import Lens, build_camera_matrix, compute_ideal_pinhole

Vector = tuple[float, float, float]
RAY_FROM_MOUNT = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])

_FloatOrArray = TypeVar("_FloatOrArray", float, np.ndarray)


def compute_world_from_body(angles_rad: Vector) -> np.ndarray:
    """Return the (3, 3) rotation matrix of a roll, pitch and yaw."""
    return _build_rotation_matrix(map(math.sin, angles_rad), map(math.cos, angles_rad))


def compute_world_from_body_batch(angles_rad: np.ndarray) -> np.ndarray:
    """Return (n, 3, 3) rotation matrices for (n, 3) rows of roll, pitch and yaw."""
    sines: Iterable[np.ndarray] = np.sin(angles_rad.T)
    cosines: Iterable[np.ndarray] = np.cos(angles_rad.T)
    return _build_rotation_matrix(sines, cosines).transpose(2, 0, 1)


def _build_rotation_matrix(sines: Iterable[_FloatOrArray], cosines: Iterable[_FloatOrArray]) -> np.ndarray:
    """Compose Rz(yaw) Ry(pitch) Rx(roll) from the sines and cosines of roll, pitch and yaw."""
    sr, sp, sy = sines
    cr, cp, cy = cosines
    return np.array(
        [
            [cp * cy, sr * sp * cy - cr * sy, cr * sp * cy + sr * sy],
            [cp * sy, sr * sp * sy + cr * cy, cr * sp * sy - sr * cy],
            [-sp, sr * cp, cr * cp],
        ]
    )


@dataclass(frozen=True)
class Camera:
    """With all three mount angles zero, the camera points along the body's down axis."""

    width_px: int
    height_px: int
    hfov_deg: float  # unused if `lens` is set
    tilt_deg: float  # rotates the optical axis forward from straight down
    offset_m: Vector  # from the autopilot, in body axes
    roll_deg: float = 0  # roll, tilt and yaw compose like an aircraft's roll, pitch and yaw
    yaw_deg: float = 0
    lens: Lens = ()  # if set, pixel coordinates are those of its ideal pinhole
    gains_bgr: tuple[float, ...] = ()  # blue, green and red

    @cached_property
    def pixel_from_ray(self) -> np.ndarray:
        """The (3, 3) intrinsic matrix."""
        if self.lens:
            return build_camera_matrix(compute_ideal_pinhole(self.lens), (self.width_px, self.height_px))
        focal_px = self.width_px / 2 / math.tan(math.radians(self.hfov_deg) / 2)
        return np.array([[focal_px, 0, (self.width_px - 1) / 2], [0, focal_px, (self.height_px - 1) / 2], [0, 0, 1]])

    @cached_property
    def ray_from_body(self) -> np.ndarray:
        """The rotation into the camera's axes: image right, image down, and depth."""
        mount_rad = math.radians(self.roll_deg), math.radians(self.tilt_deg), math.radians(self.yaw_deg)
        return cast(np.ndarray, RAY_FROM_MOUNT @ compute_world_from_body(mount_rad).T)

    @cached_property
    def _pixel_from_body(self) -> np.ndarray:
        return cast(np.ndarray, self.pixel_from_ray @ self.ray_from_body)

    def compute_pixel_from_ground(
        self,
        north_m: float,
        east_m: float,
        height_m: float,
        angles_rad: Vector,
        view_rad: Vector | None = None,
        gradient: complex = 0j,
    ) -> np.ndarray:
        """Return the homography for the autopilot's position and attitude. Its third row gives depth in metres.

        `view_rad` is a gimbal's orientation. It replaces both `angles_rad` and the mount angles. `gradient` is the
        ground's rise per metre north + east * 1j, and `height_m` is measured straight down.
        """
        rotation = compute_world_from_body(angles_rad)
        offset_north_m, offset_east_m, offset_down_m = (rotation @ self.offset_m).tolist()
        origin_down_m = height_m - offset_down_m + gradient.real * north_m + gradient.imag * east_m
        ray_from_ground = np.array(
            [
                [1, 0, -north_m - offset_north_m],
                [0, 1, -east_m - offset_east_m],
                [0 - gradient.real, 0 - gradient.imag, origin_down_m],
            ]
        )
        if view_rad is not None:
            return cast(
                np.ndarray, self.pixel_from_ray @ RAY_FROM_MOUNT @ compute_world_from_body(view_rad).T @ ray_from_ground
            )
        return cast(np.ndarray, self._pixel_from_body @ rotation.T @ ray_from_ground)


def is_in_frame(pixel_from_plane: np.ndarray, x: np.ndarray, y: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """Return a mask of the plane's points (`x`, `y`) that are in front of the camera and inside the frame."""
    width_px, height_px = size_px
    u, v, depth = (a * x + b * y + c for a, b, c in pixel_from_plane.tolist())
    return cast(
        np.ndarray, (depth > 0) & (u >= 0) & (v >= 0) & (u <= (width_px - 1) * depth) & (v <= (height_px - 1) * depth)
    )
