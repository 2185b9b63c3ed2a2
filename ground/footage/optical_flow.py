"""Tracking of the ground between frames, and interpolation of the poses from which its motion is predicted."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from calibration.geometry.camera import Camera, compute_world_from_body_batch
from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.lens import undistort_frame
from calibration.geometry.position import to_north_east
from calibration.solvers.image_registration import register_frames
from calibration.solvers.motion_model import PointMatches, PoseInterpolator, PoseSamples
from edge.common.video import Video
from edge.config.rig import CameraSettings
from firmware_bridge.logs import Trajectory

TRACKING_PIXEL_COUNT = 320 * 180
MAX_FRAME_INTERVAL_S = 0.19
MAX_DISPLACEMENT_FRACTION = 0.25  # of the frame's shorter side
MAX_TRACKED_VIDEO_S = 1200.0  # longer than a battery lasts
HEIGHT_WINDOW_S = 2.0
MIN_DISPLACEMENT_PX = 0.5


class GroundTracker:
    """Registers each frame with the previous one, at a reduced resolution that `camera` describes."""

    def __init__(self, settings: CameraSettings, size_px: tuple[int, int]) -> None:
        width_px, height_px = size_px
        scale = min(math.sqrt(TRACKING_PIXEL_COUNT / (width_px * height_px)), 1)
        self._size_px = max(round(width_px * scale), 16), max(round(height_px * scale), 16)
        self.camera = settings.build_camera(*self._size_px)
        self._ray_from_pixel = np.linalg.inv(self.camera.pixel_from_ray)
        self._previous_image: np.ndarray | None = None
        self._previous_time_s = math.nan
        self._homography: np.ndarray = np.eye(3)
        self.displacement_fraction = math.nan  # of the frame's shorter side, in the latest pair; NaN if tracking failed

    def track_frame(self, time_s: float, frame: np.ndarray, reuse_motion: bool) -> PointMatches | None:
        """Return None if tracking failed or the ground did not move.

        With `reuse_motion`, the previous pair's homography is the initial estimate.
        """
        previous_image = self._previous_image
        times_s = self._previous_time_s, time_s
        image = self._preprocess_frame(frame)
        self._previous_image = image
        self._previous_time_s = time_s
        registration = None
        if previous_image is not None:
            registration = register_frames(previous_image, image, self._homography if reuse_motion else None)
        if registration is None:
            self._homography = np.eye(3)
            self.displacement_fraction = math.nan
            return None
        self._homography, before_px = registration
        after_px = cv2.perspectiveTransform(before_px[None], self._homography)[0]
        displacement_px = float(np.linalg.norm(after_px - before_px, axis=1).mean())
        self.displacement_fraction = displacement_px / min(self._size_px)
        if displacement_px > MIN_DISPLACEMENT_PX:
            return PointMatches(times_s, self._convert_to_rays(before_px), self._convert_to_rays(after_px))
        return None

    def _preprocess_frame(self, frame: np.ndarray) -> np.ndarray:
        double_size = cv2.resize(frame, (2 * self._size_px[0], 2 * self._size_px[1]), interpolation=cv2.INTER_LINEAR)
        grey = cv2.resize(cv2.cvtColor(double_size, cv2.COLOR_BGR2GRAY), self._size_px, interpolation=cv2.INTER_AREA)
        return undistort_frame(grey, self.camera.lens)

    def _convert_to_rays(self, points_px: np.ndarray) -> np.ndarray:
        return cast(np.ndarray, cv2.perspectiveTransform(points_px[None], self._ray_from_pixel)[0] @ (1, 1j))


def track_video(video: Video, tracker: GroundTracker) -> Iterator[PointMatches]:
    """Decode lazily and yield matches. The interval between tracked frames shrinks where the image moves fast."""
    previous_time_s = -math.inf
    interval_s = MAX_FRAME_INTERVAL_S
    for time_s in video.iter_frame_times_s():
        if time_s > MAX_TRACKED_VIDEO_S:
            return
        elapsed_s = time_s - previous_time_s
        if elapsed_s < interval_s:
            continue
        matches = tracker.track_frame(time_s, video.retrieve_frame(), reuse_motion=True)
        if matches:
            yield matches
            interval_s = min(
                MAX_FRAME_INTERVAL_S, elapsed_s * MAX_DISPLACEMENT_FRACTION / tracker.displacement_fraction
            )
        elif math.isnan(tracker.displacement_fraction) and math.isfinite(previous_time_s):
            # Tracking failed, so alternate between a short interval and the longest one.
            interval_s = MAX_FRAME_INTERVAL_S / 3 if interval_s == MAX_FRAME_INTERVAL_S else MAX_FRAME_INTERVAL_S
        previous_time_s = time_s


def get_trajectory_origin(trajectory: Trajectory) -> LocalFrame:
    """Return a local frame at the first position, or at (0, 0) if there is none."""
    fix_indices = np.flatnonzero(np.isfinite(trajectory.lat_deg))
    if not len(fix_indices):
        return LocalFrame(0, 0)
    return LocalFrame(float(trajectory.lat_deg[fix_indices[0]]), float(trajectory.lon_deg[fix_indices[0]]))


def build_pose_interpolator(trajectory: Trajectory) -> PoseInterpolator:
    """Return a fast pose interpolator. With a gimbal, its view angles replace the airframe's attitude."""
    origin = get_trajectory_origin(trajectory)
    north_m_per_deg, east_m_per_deg = to_north_east(origin.to_position(origin.lat_deg + 1, origin.lon_deg + 1))
    # A fit interpolates hundreds of times, and `Trajectory.at` is linear in the log's length. So it is called once.
    # The midpoints are NaN inside the log's gaps, which preserves them.
    midpoints_s = (trajectory.boot_s[1:] + trajectory.boot_s[:-1]) / 2
    samples = trajectory.resample_at(np.union1d(trajectory.boot_s, midpoints_s))
    north_m = (samples.lat_deg - origin.lat_deg) * north_m_per_deg
    east_m = ((samples.lon_deg - origin.lon_deg + 180) % 360 - 180) * east_m_per_deg
    angles_rad = samples.angles_rad if samples.view_rad is None else samples.view_rad
    phasors = np.exp(1j * angles_rad.T)  # unit complex numbers interpolate correctly across the wrap at 180 degrees
    columns = [north_m, east_m, _smooth_height_m(samples), samples.velocity_m_s[:, 2], *phasors]
    columns = [np.ascontiguousarray(column) for column in columns]

    def interpolate_poses(times_s: np.ndarray) -> PoseSamples:
        north_m, east_m, height_m, sink_rate_m_s, *phasors = (
            np.interp(times_s, samples.boot_s, column, left=np.nan, right=np.nan) for column in columns
        )
        rotations = compute_world_from_body_batch(np.angle(phasors).T)
        return PoseSamples(np.column_stack([north_m, east_m]), height_m, sink_rate_m_s, rotations)

    return interpolate_poses


def _smooth_height_m(trajectory: Trajectory) -> np.ndarray:
    """Average a rangefinder's heights: it measures one tree crown or gap at a time, while the image covers many."""
    if trajectory.height_from != "rangefinder":
        return trajectory.height_m
    starts = np.searchsorted(trajectory.boot_s, trajectory.boot_s - HEIGHT_WINDOW_S / 2)
    ends = np.searchsorted(trajectory.boot_s, trajectory.boot_s + HEIGHT_WINDOW_S / 2)
    cumulative_heights_m = np.r_[0, np.nancumsum(trajectory.height_m)]
    cumulative_counts = np.r_[0, np.cumsum(np.isfinite(trajectory.height_m))]
    counts = cumulative_counts[ends] - cumulative_counts[starts]
    return cast(
        np.ndarray, (cumulative_heights_m[ends] - cumulative_heights_m[starts]) / np.where(counts, counts, np.nan)
    )


def adapt_camera_to_gimbal(trajectory: Trajectory, camera: Camera) -> Camera:
    """Zero the mount's angles and offset if the trajectory has a gimbal, whose view angles replace them."""
    if trajectory.view_rad is None:
        return camera
    return replace(camera, tilt_deg=0, roll_deg=0, yaw_deg=0, offset_m=(0, 0, 0))
