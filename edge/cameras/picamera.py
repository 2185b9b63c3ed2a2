"""The `picamera2` backend: Raspberry Pi camera modules."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np

from edge.cameras.clocks import DriverClock
from edge.cameras.frames import (
    AUTO_EXPOSURE_SETTLING_S,
    CameraSettingsError,
    format_library_error,
    get_enabled_locks,
    get_frame_size,
    validate_frame_size,
)
from edge.common.errors import InputError
from edge.config.rig import CameraSettings

CAMERA_NAME = "The Raspberry Pi camera"
# libcamera names the channels of a little-endian word, so the bytes in memory are blue, green, red.
BGR_FORMAT = "RGB888"
GLOBAL_SHUTTER_SENSORS = ("imx296", "ov9281")
CONVERGENCE_FRAME_COUNT = 8
CONVERGENCE_TOLERANCE = 0.02
# A motorised lens, as on Camera Module 3, stays focused at 1 m unless LensPosition is set. With that module focused at
# 5 m, the thin-lens blur is below one pixel of a 960-pixel frame from 1.4 m to infinity.
FOCUS_DISTANCE_M = 5.0
AF_MODE_MANUAL = 0

SensorMode = dict[str, Any]  # an entry of Picamera2.sensor_modes


class LockControls(NamedTuple):
    """The libcamera controls behind one lock setting."""

    enable_control: str  # enables the automatic algorithm
    value_controls: tuple[str, ...]  # the algorithm's outputs, which the lock holds constant


LOCK_CONTROLS = {
    "lock_exposure": LockControls("AeEnable", ("ExposureTime", "AnalogueGain")),
    "lock_white_balance": LockControls("AwbEnable", ("ColourGains",)),
}


class PiCamera:
    """A `FrameSource` on a started `Picamera2` device. `readout_s` is the rolling shutter's time from top to bottom."""

    def __init__(self, device: Any, settings: CameraSettings, readout_s: float) -> None:
        self._device = device
        self._size_px = settings.size_px
        self._readout_s = readout_s
        self._clock = DriverClock(settings.latency_s, timestamp_delay_s=0.0)

    def read(self) -> tuple[np.ndarray, float]:
        # picamera2 retains only the latest completed request, so this is the newest frame.
        with _translate_errors("stopped delivering frames. Check its ribbon cable"):
            request = self._device.capture_request()
            try:
                frame = request.make_array("main")
                metadata = request.get_metadata()
            finally:
                request.release()
        validate_frame_size(get_frame_size(frame), self._size_px, CAMERA_NAME)
        exposed_s = self._clock.estimate_exposure_time_s(self._compute_mid_exposure_s(metadata), time.monotonic())
        return np.ascontiguousarray(frame), exposed_s

    def _compute_mid_exposure_s(self, metadata: dict[str, Any]) -> float:
        """Return the mid-exposure time of the centre row, or 0 if `metadata` has no timestamp.

        SensorTimestamp marks the readout of the first row, which is the end of that row's exposure.
        """
        if "SensorTimestamp" not in metadata:
            return 0.0
        timestamp_s: float = metadata["SensorTimestamp"] / 1e9
        exposure_s: float = metadata.get("ExposureTime", 0) / 1e6
        return timestamp_s + (self._readout_s - exposure_s) / 2


@contextmanager
def open_picamera(settings: CameraSettings) -> Iterator[PiCamera]:
    with closing(_open_device(settings.source or "0")) as device:
        with _translate_errors("failed to start. Check its ribbon cable, camera.size_px and camera.fps"):
            mode = _select_sensor_mode(device.sensor_modes, settings)
            _start_device(device, mode, settings)
            _apply_locks(device, get_enabled_locks(settings))
        has_global_shutter = device.camera_properties.get("Model", "").startswith(GLOBAL_SHUTTER_SENSORS)
        # At a mode's maximum frame rate, row readout takes nearly the whole frame period.
        readout_s = 0 if has_global_shutter else 1 / mode["fps"]
        yield PiCamera(device, settings, readout_s)


def _open_device(source: str) -> Any:
    if not source.isdecimal():
        raise CameraSettingsError(
            "The picamera2 backend selects a camera by index. Set camera.source to 0 or 1, or omit it."
        )
    try:
        from picamera2 import Picamera2
    except (ImportError, ValueError) as error:  # ValueError: its extensions were built for another numpy version.
        raise CameraSettingsError(
            f"picamera2 cannot be imported ({format_library_error(error)}). Run `sudo apt install python3-picamera2`, "
            "and use a virtual environment created with --system-site-packages that uses the system's numpy."
        ) from None
    with _translate_errors("cannot be opened. Stop any other program that uses it"):
        if int(source) >= len(Picamera2.global_camera_info()):
            raise InputError(
                f"{CAMERA_NAME} {source} is not connected. Check its ribbon cable with `rpicam-hello --list-cameras`."
            )
        return Picamera2(int(source))


def _select_sensor_mode(all_modes: list[SensorMode], settings: CameraSettings) -> SensorMode:
    """Select a mode with the full field of view. For a small size, libcamera would select one that crops the sensor."""
    width_px, height_px = settings.size_px

    def compute_visible_width_px(mode: SensorMode) -> float:
        _, _, crop_width_px, crop_height_px = mode["crop_limits"]
        return float(min(crop_width_px, crop_height_px * width_px / height_px))

    def compute_sort_key(mode: SensorMode) -> tuple[bool, int, float]:
        """Prefer no upscaling, then the nearest width, then the highest frame rate."""
        mode_width_px = mode["size"][0]
        return mode_width_px < width_px, abs(mode_width_px - width_px), -mode["fps"]

    csi_modes = [mode for mode in all_modes if "crop_limits" in mode]
    if not csi_modes:
        raise CameraSettingsError(f"{CAMERA_NAME} at that index is a USB camera. Set camera.backend to v4l2.")
    full_width_px = max(map(compute_visible_width_px, csi_modes))
    uncropped_modes = [mode for mode in csi_modes if compute_visible_width_px(mode) >= 0.99 * full_width_px]
    usable_modes = [mode for mode in uncropped_modes if mode["fps"] >= 0.99 * settings.fps]
    if not usable_modes:
        max_fps = max(mode["fps"] for mode in uncropped_modes)
        raise CameraSettingsError(
            f"{CAMERA_NAME} is limited to {max_fps:g} fps with its full field of view. Lower camera.fps."
        )
    return min(usable_modes, key=compute_sort_key)


def _start_device(device: Any, mode: SensorMode, settings: CameraSettings) -> None:
    frame_period_us = round(1e6 / settings.fps)
    controls: dict[str, object] = {"FrameDurationLimits": (frame_period_us, frame_period_us)}
    if "LensPosition" in device.camera_controls:
        controls["AfMode"] = AF_MODE_MANUAL
        controls["LensPosition"] = 1 / FOCUS_DISTANCE_M  # dioptres
    configuration = device.create_video_configuration(
        main={"size": settings.size_px, "format": BGR_FORMAT},
        raw={"size": mode["size"], "format": str(mode["format"])},
        controls=controls,
        buffer_count=4,
    )
    device.configure(configuration)
    validate_frame_size(tuple(device.camera_configuration()["main"]["size"]), settings.size_px, CAMERA_NAME)
    device.start()


def _apply_locks(device: Any, lock_names: list[str]) -> None:
    if not lock_names:
        return
    metadata = device.capture_metadata()
    value_controls: list[str] = []
    disabled_algorithms: dict[str, object] = {}
    for lock_name in lock_names:
        lock = LOCK_CONTROLS[lock_name]
        is_settable = {lock.enable_control, *lock.value_controls} <= set(device.camera_controls)
        is_reported = set(lock.value_controls) <= set(metadata)
        if not (is_settable and is_reported):
            raise CameraSettingsError(
                f"{CAMERA_NAME} has no controls for camera.{lock_name}. Set it to false, or use another camera."
            )
        value_controls += lock.value_controls
        disabled_algorithms[lock.enable_control] = False
    device.set_controls(_wait_for_convergence(device, value_controls) | disabled_algorithms)


def _wait_for_convergence(device: Any, control_names: list[str]) -> dict[str, object]:
    """Return the controls' values once they are stable. libcamera's convergence flag differs between releases."""
    recent_values: deque[np.ndarray] = deque(maxlen=CONVERGENCE_FRAME_COUNT)
    # Over moving ground the values may never stabilise, but they are close enough by the deadline.
    deadline_s = time.monotonic() + 2 * AUTO_EXPOSURE_SETTLING_S
    while True:
        metadata = device.capture_metadata()
        recent_values.append(np.hstack([metadata[name] for name in control_names]))
        is_window_full = len(recent_values) == CONVERGENCE_FRAME_COUNT
        is_stable = np.allclose(np.array(recent_values), recent_values[-1], rtol=CONVERGENCE_TOLERANCE)
        if (is_window_full and is_stable) or time.monotonic() > deadline_s:
            return {name: metadata[name] for name in control_names}


@contextmanager
def _translate_errors(message: str) -> Iterator[None]:
    """Re-raise a picamera2 exception as an `InputError`. `message` continues a sentence that starts with the camera."""
    try:
        yield
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"{CAMERA_NAME} {message} (picamera2 error: {format_library_error(error)}).") from None
