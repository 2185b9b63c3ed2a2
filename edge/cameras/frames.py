"""The interface that every camera backend implements, and the validation that the backends share."""

from typing import Protocol

import cv2
import numpy as np

from edge.common.errors import InputError
from edge.config.rig import CameraSettings

# Accepts 854x480 as 16:9, and a coded height of 1088 rows as 1080.
ASPECT_RATIO_TOLERANCE = 0.01
# Long enough for automatic exposure to converge in daylight from a cold start.
AUTO_EXPOSURE_SETTLING_S = 1.0
LOCK_SETTINGS = ("lock_exposure", "lock_white_balance")

FrameSize = tuple[int, int]  # width and height in pixels


class CameraSettingsError(InputError):
    """A fault in the rig's camera settings or the installed software, which reopening the camera cannot clear."""


class FrameSource(Protocol):
    def read(self) -> tuple[np.ndarray, float]:
        """Block until there is an unread frame. Return the newest, and its mid-exposure time on `time.monotonic()`.

        The frame is uint8 BGR of size `camera.size_px`, and is valid until the next call.
        """


def get_frame_size(frame: np.ndarray) -> FrameSize:
    return frame.shape[1], frame.shape[0]


def validate_frame_size(actual_px: FrameSize, expected_px: FrameSize, camera_name: str) -> None:
    """Require the exact size. On a source that selects its own mode, another size may be another sensor crop."""
    if actual_px != expected_px:
        raise CameraSettingsError(
            f"{camera_name} delivers {_format_size(actual_px)}, not {_format_size(expected_px)}. "
            "Set camera.size_px to a size that it supports, and camera.hfov_deg to match."
        )


def validate_aspect_ratio(actual_px: FrameSize, expected_px: FrameSize, camera_name: str) -> None:
    stretch_factor = actual_px[0] * expected_px[1] / (actual_px[1] * expected_px[0])
    if abs(stretch_factor - 1) > ASPECT_RATIO_TOLERANCE:
        raise CameraSettingsError(
            f"{camera_name} delivers {_format_size(actual_px)}; resizing that to {_format_size(expected_px)} would "
            "distort ground positions. Set camera.size_px to a size with the same aspect ratio."
        )


def resize_frame(frame: np.ndarray, size_px: FrameSize, camera_name: str) -> np.ndarray:
    """Resize `frame` to `size_px`, which must have the same aspect ratio."""
    if get_frame_size(frame) == size_px:
        return frame
    validate_aspect_ratio(get_frame_size(frame), size_px, camera_name)
    return cv2.resize(frame, size_px, interpolation=cv2.INTER_AREA)


def get_enabled_locks(settings: CameraSettings) -> list[str]:
    """Return the names in `LOCK_SETTINGS` that are true in `settings`."""
    return [lock_name for lock_name in LOCK_SETTINGS if getattr(settings, lock_name)]


def validate_locks_disabled(settings: CameraSettings, camera_name: str, hint: str) -> None:
    """Reject exposure and white balance locks, for a source that has no sensor controls."""
    enabled_keys = [f"camera.{lock_name}" for lock_name in get_enabled_locks(settings)]
    if enabled_keys:
        raise CameraSettingsError(f"{camera_name} does not support {' or '.join(enabled_keys)}. {hint}")


def format_library_error(error: object) -> str:
    """Return a library's error text on one line with no final period, for quoting inside an `InputError`."""
    return " ".join(str(error).split()).rstrip(".")


def _format_size(size_px: FrameSize) -> str:
    return f"{size_px[0]}x{size_px[1]}"
