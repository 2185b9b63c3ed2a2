"""The Raspberry Pi camera backend, against a fake picamera2."""

import pytest

from edge.cameras import open_camera
from tests.support.camera_fakes import (
    BOTH_LOCKS,
    capture_camera_error,
    open_with_overrides,
)


def test_backend_selects_uncropped_mode_and_releases_requests(pi_device):
    with open_with_overrides(pi_device.settings, fps=40) as camera:
        camera.read()
    assert pi_device.configuration["raw"]["size"] == (1640, 1232)
    assert pi_device.configuration["controls"] == {"FrameDurationLimits": (25_000, 25_000)}
    assert pi_device.unreleased_request_count == 0
    assert pi_device.is_closed
    assert pi_device.controls == {}


def test_motorised_lens_is_focused_manually_at_spraying_height(pi_device):
    pi_device.camera_controls |= dict.fromkeys(["AfMode", "LensPosition"])
    with open_camera(pi_device.settings):
        controls = pi_device.configuration["controls"]
    assert controls["AfMode"] == 0
    assert 3 <= 1 / controls["LensPosition"] <= 10


@pytest.mark.parametrize(("sensor_model", "readout_s"), [("imx219", 1 / 41.85), ("imx296", 0)])
def test_exposure_time_is_mid_exposure_of_centre_row(pi_device, sensor_model, readout_s):
    pi_device.lag_s = 0.7
    pi_device.camera_properties["Model"] = sensor_model
    with open_camera(pi_device.settings) as camera:
        _, exposed_s = camera.read()
    assert exposed_s == pytest.approx(pi_device.timestamp_s - 0.019 / 2 + readout_s / 2, abs=1e-6)


def test_locks_apply_converged_control_values(pi_device):
    with open_with_overrides(pi_device.settings, lock_exposure=True):
        assert pi_device.controls == {"AeEnable": False, "ExposureTime": 8000, "AnalogueGain": 1.5}
    with open_with_overrides(pi_device.settings, **BOTH_LOCKS):
        assert pi_device.controls["AwbEnable"] is False
        assert pi_device.controls["ColourGains"] == (2, 1.6)


def test_device_faults_have_distinct_errors(pi_device):
    settings = pi_device.settings
    assert "41.85 fps with its full field of view" in capture_camera_error(settings, fps=60)
    assert pi_device.is_closed
    assert "delivers 128x72, not 129x72" in capture_camera_error(settings, size_px=(129, 72))
    assert "1 is not connected" in capture_camera_error(settings, source="1")
    del pi_device.camera_controls["ColourGains"]
    assert "camera.lock_white_balance" in capture_camera_error(settings, **BOTH_LOCKS)
    pi_device.is_busy = True
    assert "other program" in capture_camera_error(settings)
