"""The `v4l2` backend: USB cameras, through OpenCV's Video4Linux support."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.cameras.clocks import DriverClock
from edge.cameras.frames import (
    AUTO_EXPOSURE_SETTLING_S,
    CameraSettingsError,
    get_enabled_locks,
    get_frame_size,
    validate_frame_size,
)
from edge.cameras.opencv_capture import ThreadedCapture, suppress_opencv_logging
from edge.common.errors import InputError
from edge.config.rig import CameraSettings

# In order of preference. YUYV needs no decoding, but USB 2 carries larger sizes at full rate only when compressed.
PIXEL_FORMATS = ("YUYV", "MJPG")
# More than the driver's queue length plus the few frames that a control change takes to apply.
CONTROL_DELAY_FRAMES = 8
MAX_BRIGHTNESS_RATIO = 1.6
# Added to each channel mean, so that noise in a dark image does not give a large ratio.
BRIGHTNESS_OFFSET = 10


class LockProperties(NamedTuple):
    """The OpenCV properties behind one lock setting. OpenCV passes the modes through, so they are V4L2 values."""

    setting_name: str
    mode_property: int
    automatic_modes: tuple[int, ...]
    manual_mode: int
    value_property: int


LOCKS = (
    LockProperties(
        setting_name="lock_exposure",
        mode_property=cv2.CAP_PROP_AUTO_EXPOSURE,
        automatic_modes=(3, 0),
        manual_mode=1,
        value_property=cv2.CAP_PROP_EXPOSURE,
    ),
    LockProperties(
        setting_name="lock_white_balance",
        mode_property=cv2.CAP_PROP_AUTO_WB,
        automatic_modes=(1,),
        manual_mode=0,
        value_property=cv2.CAP_PROP_WB_TEMPERATURE,
    ),
)


@contextmanager
def open_v4l2(settings: CameraSettings) -> Iterator[ThreadedCapture]:
    source = settings.source or "0"
    device_path = Path(f"/dev/video{source}" if source.isdecimal() else source)
    camera_name = f"Camera {device_path}"
    locks = [lock for lock in LOCKS if lock.setting_name in get_enabled_locks(settings)]

    def validate_frame(frame: np.ndarray) -> np.ndarray:
        validate_frame_size(get_frame_size(frame), settings.size_px, camera_name)
        return frame

    with ExitStack() as failure_cleanup, suppress_opencv_logging():
        capture = _open_device(device_path, camera_name)
        failure_cleanup.callback(capture.release)
        _negotiate_format(capture, settings, camera_name)
        _apply_locks(capture, locks, camera_name)
        failure_cleanup.pop_all()
    # The UVC driver timestamps a frame when its first data arrives, after the exposure, so latency_s still applies.
    clock = DriverClock(settings.latency_s, timestamp_delay_s=settings.latency_s)
    with closing(ThreadedCapture(capture, clock, validate_frame, _format_stopped_message(camera_name))) as camera:
        yield camera


def _open_device(device_path: Path, camera_name: str) -> cv2.VideoCapture:
    if not device_path.exists():
        raise InputError(
            f"{camera_name} does not exist. Connect it, and set camera.source to its path in /dev/v4l/by-id."
        )
    if not os.access(device_path, os.R_OK | os.W_OK):
        raise InputError(f"{camera_name}: permission denied. Add this user to the video group, and log in again.")
    capture = cv2.VideoCapture(str(device_path), cv2.CAP_V4L2)
    if not capture.isOpened():
        raise InputError(
            f"{camera_name} is busy or does not capture video. "
            "Stop any program that uses it, or set camera.source to its other device node."
        )
    return capture


def _negotiate_format(capture: cv2.VideoCapture, settings: CameraSettings, camera_name: str) -> None:
    """Set the pixel format, size and rate, and read them back: a driver substitutes the nearest supported values."""
    insufficient_rates_fps = []
    for pixel_format in PIXEL_FORMATS:
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*pixel_format))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.size_px[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.size_px[1])
        capture.set(cv2.CAP_PROP_FPS, settings.fps)
        actual_size_px = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        actual_fps = capture.get(cv2.CAP_PROP_FPS)  # -1 if the driver does not report its rate
        if actual_size_px == settings.size_px:
            is_too_slow = 0 < actual_fps < 0.95 * settings.fps
            if not is_too_slow:
                return
            insufficient_rates_fps.append(actual_fps)
    if insufficient_rates_fps:
        raise CameraSettingsError(
            f"{camera_name} is limited to {max(insufficient_rates_fps):g} fps at this size. "
            "Lower camera.fps or camera.size_px."
        )
    validate_frame_size(actual_size_px, settings.size_px, camera_name)


def _apply_locks(capture: cv2.VideoCapture, locks: list[LockProperties], camera_name: str) -> None:
    if not locks:
        return
    # Controls persist between runs, so the camera may still be locked to earlier lighting.
    for lock in locks:
        _set_automatic_mode(capture, lock)
    _measure_brightness(capture, camera_name, grab_count=1)
    deadline_s = time.monotonic() + AUTO_EXPOSURE_SETTLING_S
    while time.monotonic() < deadline_s:
        _grab_frame(capture, camera_name)
    automatic_brightness = _measure_brightness(capture, camera_name, grab_count=1)
    for lock in locks:
        _set_manual_mode(capture, lock, camera_name)
    ratios = _measure_brightness(capture, camera_name, grab_count=CONTROL_DELAY_FRAMES) / automatic_brightness
    # Many cameras report their last manual value instead of the value that automatic mode selected.
    if max(ratios.max(), 1 / ratios.min()) > MAX_BRIGHTNESS_RATIO:
        for lock in locks:
            _set_automatic_mode(capture, lock)
        raise InputError(
            f"{camera_name} changes brightness when locked. Set fixed values with v4l2-ctl, and disable the locks."
        )


def _set_automatic_mode(capture: cv2.VideoCapture, lock: LockProperties) -> None:
    for mode in lock.automatic_modes:
        if capture.set(lock.mode_property, mode):
            return


def _set_manual_mode(capture: cv2.VideoCapture, lock: LockProperties, camera_name: str) -> None:
    """Switch to manual mode at the value that the camera currently reports."""
    current_value = capture.get(lock.value_property)
    is_accepted = capture.set(lock.mode_property, lock.manual_mode)
    if not is_accepted or capture.get(lock.mode_property) != lock.manual_mode:
        raise CameraSettingsError(
            f"{camera_name} has no manual mode for camera.{lock.setting_name}. Set it to false, or use another camera."
        )
    if current_value > 0:
        capture.set(lock.value_property, current_value)


def _measure_brightness(capture: cv2.VideoCapture, camera_name: str, grab_count: int) -> np.ndarray:
    """Grab `grab_count` frames, and return the last one's blue, green and red means plus `BRIGHTNESS_OFFSET`."""
    for _ in range(grab_count):
        _grab_frame(capture, camera_name)
    is_decoded, frame = capture.retrieve()
    if not is_decoded:
        raise InputError(_format_stopped_message(camera_name))
    return np.array([mean + BRIGHTNESS_OFFSET for mean in cv2.mean(frame)[:3]])


def _grab_frame(capture: cv2.VideoCapture, camera_name: str) -> None:
    if not capture.grab():
        raise InputError(_format_stopped_message(camera_name))


def _format_stopped_message(camera_name: str) -> str:
    return f"{camera_name} stopped delivering frames. Check its cable and power, and that no other program uses it."
