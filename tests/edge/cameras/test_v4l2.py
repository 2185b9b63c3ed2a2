"""The USB camera backend, against a fake device."""

import cv2
import pytest

from edge.cameras import open_camera, v4l2
from tests.support.camera_fakes import (
    BOTH_LOCKS,
    SIZE_PX,
    capture_camera_error,
    measure_min_frame_age_s,
    open_with_overrides,
)

pytestmark = pytest.mark.realtime


@pytest.mark.parametrize(("size_px", "expected_format"), [(SIZE_PX, "YUYV"), ((256, 144), "MJPG")])
def test_mjpeg_is_selected_only_when_yuyv_is_too_slow(usb_device, size_px, expected_format):
    with open_with_overrides(usb_device.settings, size_px=size_px) as camera:
        frame, _ = camera.read()
    assert frame.shape == (size_px[1], size_px[0], 3)
    assert usb_device.pixel_format == expected_format
    assert usb_device.is_released
    assert usb_device.control_history == []


def test_device_lag_increases_frame_age(usb_device):
    usb_device.lag_s = 0.7
    with open_camera(usb_device.settings) as camera:
        assert 0.7 <= measure_min_frame_age_s(camera) < 1


def test_exposure_time_precedes_driver_timestamp_by_latency(usb_device):
    latency_s = 0.05  # not a multiple of the frame period
    with open_with_overrides(usb_device.settings, latency_s=latency_s) as camera:
        _, exposed_s = camera.read()
    assert pytest.approx(exposed_s + latency_s, abs=1e-6) in usb_device.grabbed_timestamps_s


def test_locks_apply_after_automatic_mode_settles(usb_device):
    usb_device.controls[cv2.CAP_PROP_AUTO_EXPOSURE] = 1
    with open_with_overrides(usb_device.settings, **BOTH_LOCKS):
        assert usb_device.controls[cv2.CAP_PROP_AUTO_EXPOSURE] == 1
        assert usb_device.controls[cv2.CAP_PROP_AUTO_WB] == 0
    time_by_mode_s = {
        mode: time_s
        for property_id, mode, time_s in usb_device.control_history
        if property_id == cv2.CAP_PROP_AUTO_EXPOSURE
    }
    assert time_by_mode_s[1] - time_by_mode_s[3] >= v4l2.AUTO_EXPOSURE_SETTLING_S


def test_device_faults_have_distinct_errors(usb_device):
    settings = usb_device.settings
    assert "limited to 30 fps" in capture_camera_error(settings, fps=60)
    assert usb_device.is_released
    del usb_device.controls[cv2.CAP_PROP_AUTO_WB]
    assert "no manual mode for camera.lock_white_balance" in capture_camera_error(settings, lock_white_balance=True)
    usb_device.is_dark_in_manual_mode = True
    assert "changes brightness" in capture_camera_error(settings, lock_exposure=True)
    assert usb_device.controls[cv2.CAP_PROP_AUTO_EXPOSURE] == 3
    usb_device.is_disconnected = True
    assert "stopped delivering" in capture_camera_error(settings)
