"""Geotagged images taken seconds apart, presented as a video in which each image is fixed to the ground it shows."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_north_east
from calibration.solvers.motion_model import PointMatches
from edge.common.errors import InputError
from edge.config.rig import CameraSettings
from firmware_bridge.logs import Trajectory
from firmware_bridge.logs.photos import read_timed_photos
from ground.datasets.images import read_image
from ground.footage.optical_flow import GroundTracker

FPS = 30.0
MAX_DECODED_SIDE_PX = 2000
DECODE_FLAGS_BY_REDUCTION = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}
MAX_PHOTO_AGE_S = 10.0  # before or after its capture
LOOK_AHEAD_S = 0.3  # approximately how far ahead of the aircraft the valve decision applies
MAX_CENTRE_DELAY_S = 2.0
MAX_CAPTURE_INTERVAL_S = 900.0
NO_VIEW_HOMOGRAPHY = np.diag([1.0, 1.0, -1.0])  # puts all ground behind the camera
PHOTO_ASSUMPTION = (
    "Each frame was assumed to show the nearest photograph, even a later one. "
    "So a cell's views are not independent, and ground outside every photograph was not observed."
)


class PhotoSequence:
    """The images in `directory` in order of capture, with their times `at_s`, and their decoded `size_px`."""

    def __init__(self, directory: Path) -> None:
        photos, self.at_s, _ = read_timed_photos(directory)
        self.directory = directory
        self._paths = [photo.path for photo in photos]
        if len(photos) < 2 or np.diff(self.at_s).max() > MAX_CAPTURE_INTERVAL_S:
            raise InputError(
                f"Directory {directory} must contain the images of one flight: two or more, "
                f"at most {MAX_CAPTURE_INTERVAL_S / 60:g} minutes apart."
            )
        for photo in photos:
            if photo.size_px != photos[0].size_px:
                raise InputError(f"Image {photo.path} differs in size from the first. Pass the images of one camera.")
        self._decode_flags = _select_decode_flags(max(photos[0].size_px))
        height_px, width_px = self.read_frame(0).shape[:2]
        self.size_px = width_px, height_px

    def read_frame(self, index: int) -> np.ndarray:
        """Decode an image as BGR. EXIF rotation is ignored, because the tagged angles describe the sensor."""
        return read_image(self._paths[index], self._decode_flags | cv2.IMREAD_IGNORE_ORIENTATION)

    def track_ground(self, tracker: GroundTracker) -> Iterator[PointMatches]:
        for index, time_s in enumerate(self.at_s.tolist()):
            matches = tracker.track_frame(time_s, self.read_frame(index), reuse_motion=False)
            if matches:
                yield matches


def _select_decode_flags(longer_side_px: int) -> int:
    for reduction, flags in DECODE_FLAGS_BY_REDUCTION.items():
        if longer_side_px <= reduction * MAX_DECODED_SIDE_PX:
            return flags
    return cv2.IMREAD_REDUCED_COLOR_8


class PhotoVideo:
    """Has the interface of `Video`. Each frame is the image whose centre is nearest to the ground just ahead."""

    fps = FPS
    is_truncated = False
    gap_count = 0
    missing_s = 0.0

    def __init__(self, photos: PhotoSequence, trajectory: Trajectory, settings: CameraSettings) -> None:
        self.path = photos.directory
        self.size_px = photos.size_px
        self._camera = settings.build_camera(*photos.size_px)
        self._capture_poses = trajectory.resample_at(photos.at_s)
        self._read_cached_image = lru_cache(1)(photos.read_frame)
        self._get_cached_homography = lru_cache(1)(self._compute_homography)

        frame_times_s = np.arange(round(photos.at_s[-1] * FPS) + 1) / FPS
        centre_delays_s = [self._compute_centre_delay_s(index) for index in range(len(photos.at_s))]
        overflight_times_s = np.maximum.accumulate(photos.at_s + centre_delays_s)
        switch_times_s = (overflight_times_s[1:] + overflight_times_s[:-1]) / 2
        photo_indices = np.searchsorted(switch_times_s, frame_times_s + LOOK_AHEAD_S)
        has_photo = np.abs(frame_times_s - photos.at_s[photo_indices]) <= MAX_PHOTO_AGE_S
        self._frame_times_s = frame_times_s[has_photo]
        self._photo_indices = photo_indices[has_photo]

        self.header_frame_count = len(self._frame_times_s)
        self.header_duration_s = float(photos.at_s[-1])
        self.frames_read = 0
        self.latest_s = 0.0
        self._current_index = 0

    def iter_frame_times_s(self) -> Iterator[float]:
        """Advance through the frames, yielding the time of each."""
        for time_s, index in zip(self._frame_times_s.tolist(), self._photo_indices.tolist(), strict=True):
            self.frames_read += 1
            self.latest_s = time_s
            self._current_index = index
            yield time_s

    def retrieve_frame(self) -> np.ndarray:
        return self._read_cached_image(self._current_index)

    def get_pixel_from_ground(self, origin: LocalFrame) -> np.ndarray:
        """Return the current image's homography, from the pose at its capture."""
        return self._get_cached_homography(self._current_index, origin)

    def _compute_centre_delay_s(self, index: int) -> float:
        """Return the time from capture until the aircraft is over the image's centre: negative if it looks back."""
        poses = self._capture_poses
        homography = self._compute_homography(index, LocalFrame(poses.lat_deg[index], poses.lon_deg[index]))
        if homography is NO_VIEW_HOMOGRAPHY:
            return 0.0
        *scaled_centre_m, inverse_depth = np.linalg.pinv(homography) @ (self.size_px[0] / 2, self.size_px[1] / 2, 1)
        velocity_m_s = np.nan_to_num(poses.velocity_m_s[index, :2])
        delay_s = velocity_m_s @ scaled_centre_m / max(inverse_depth * (velocity_m_s @ velocity_m_s), 1e-9)
        return float(np.clip(delay_s, -MAX_CENTRE_DELAY_S, MAX_CENTRE_DELAY_S))

    def _compute_homography(self, index: int, origin: LocalFrame) -> np.ndarray:
        poses = self._capture_poses
        view_rad = None if poses.view_rad is None else tuple(poses.view_rad[index])
        if not poses.has_pose[index] or (view_rad is not None and not np.isfinite(view_rad).all()):
            return NO_VIEW_HOMOGRAPHY
        north_m, east_m = to_north_east(origin.to_position(poses.lat_deg[index], poses.lon_deg[index]))
        angles_rad = tuple(poses.angles_rad[index])
        return self._camera.compute_pixel_from_ground(north_m, east_m, poses.height_m[index], angles_rad, view_rad)
