"""Vectorized rotations. A quaternion is (w, x, y, z), and Euler angles are roll, pitch and yaw in radians.

A gimbal that points straight down has a pitch of -90 degrees, where roll and yaw are degenerate and cannot be
interpolated. So its *view angles* are stored instead: the attitude of an airframe whose fixed downward camera would
have the same orientation.
"""

from typing import cast

import numpy as np

from firmware_bridge.framing import mavlink
from firmware_bridge.logs.time_series import TimeSeries


def convert_euler_to_quaternions(angles_rad: np.ndarray) -> np.ndarray:
    sr, sp, sy = np.sin(angles_rad.T / 2)
    cr, cp, cy = np.cos(angles_rad.T / 2)
    w = cr * cp * cy + sr * sp * sy
    x = sr * cp * cy - cr * sp * sy
    y = cr * sp * cy + sr * cp * sy
    z = cr * cp * sy - sr * sp * cy
    return np.column_stack([w, x, y, z])


def convert_quaternions_to_euler(quaternions: np.ndarray) -> np.ndarray:
    """Return angles in [-pi, pi). A quaternion with a norm of 0.5 or less is unset, and gives NaN."""
    w, x, y, z = quaternions.astype(float).T
    half_sum = np.arctan2(z + x, w - y)  # of yaw and roll
    half_difference = np.arctan2(z - x, w + y)
    pitch_rad = 2 * np.arctan2(np.hypot(w + y, z - x), np.hypot(w - y, z + x)) - np.pi / 2
    angles_rad = np.column_stack([half_sum - half_difference, pitch_rad, half_sum + half_difference])
    norms = np.hypot(np.hypot(w, x), np.hypot(y, z))
    return np.where(norms[:, None] > 0.5, (angles_rad + np.pi) % (2 * np.pi) - np.pi, np.nan)


def compute_view_angles(gimbal_quaternions: np.ndarray) -> np.ndarray:
    """Pitch each gimbal orientation up by 90 degrees, and return its Euler angles."""
    w, x, y, z = gimbal_quaternions.T
    return convert_quaternions_to_euler((gimbal_quaternions + np.column_stack([-y, -z, w, x])) / np.sqrt(2))


def build_view_series(
    at_s: np.ndarray, gimbal_quaternions: np.ndarray, is_yaw_relative: np.ndarray | bool, attitude: TimeSeries
) -> TimeSeries:
    """Return view angles with yaw from north. Where `is_yaw_relative`, the gimbal's yaw is from the heading."""
    roll_rad, pitch_rad, yaw_rad = compute_view_angles(gimbal_quaternions).T
    heading_rad = np.where(is_yaw_relative, attitude.interpolate_at(at_s, 2 * np.pi)[:, 2], 0)
    return TimeSeries.from_columns(at_s, roll_rad, pitch_rad, yaw_rad + heading_rad).select_finite()


def has_relative_yaw(flags: np.ndarray) -> np.ndarray:
    """Decode MAVLink's GIMBAL_DEVICE_FLAGS. A gimbal that sets no frame flag reports yaw from north only if locked."""
    earth_frame_flags = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
    return cast(
        np.ndarray, (flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME > 0) | (flags & earth_frame_flags == 0)
    )
