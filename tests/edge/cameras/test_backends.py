"""Behaviour that all camera backends share."""

import sys
import time

import numpy as np
import pytest

from edge.cameras import CameraSettingsError, open_camera
from edge.common.errors import InputError
from tests.support.camera_fakes import (
    BOTH_LOCKS,
    capture_camera_error,
    make_camera_settings,
)

pytestmark = pytest.mark.realtime


@pytest.mark.parametrize(
    "fixture_name", ["video_file", "socket_producer", "usb_device", "pi_device", "rtsp_server", "gstreamer_source"]
)
def test_backend_returns_bgr_frame_with_monotonic_timestamp(fixture_name, request, monkeypatch):
    settings = request.getfixturevalue(fixture_name).settings
    monkeypatch.setattr(time, "time", lambda: 0.0)
    with open_camera(settings) as camera:
        frame, exposed_s = camera.read()
        assert 0 <= time.monotonic() - exposed_s < 2
        assert frame.shape == (72, 128, 3)
        assert frame.dtype == np.uint8
        assert frame.flags.c_contiguous
        assert frame[:, :48].mean(axis=(0, 1)) == pytest.approx((0, 0, 255), abs=25)


@pytest.mark.parametrize("fixture_name", ["video_file", "usb_device", "rtsp_server", "gstreamer_source"])
def test_slow_reader_receives_newest_frame_without_duplicates(fixture_name, request):
    with open_camera(request.getfixturevalue(fixture_name).settings) as camera:
        _, first_exposed_s = camera.read()
        time.sleep(0.6)
        exposure_times_s = [camera.read()[1] for _ in range(4)]
    assert exposure_times_s[0] - first_exposed_s > 0.35
    assert min(np.diff(exposure_times_s)) > 0


@pytest.mark.parametrize(
    "fixture_name", ["video_file", "socket_producer", "usb_device", "rtsp_server", "gstreamer_source"]
)
def test_backend_rejects_mismatched_aspect_ratio(fixture_name, request):
    message = capture_camera_error(request.getfixturevalue(fixture_name).settings, size_px=(128, 96))
    assert "128x96" in message
    assert "camera.size_px" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("lock_name", BOTH_LOCKS)
@pytest.mark.parametrize("fixture_name", ["video_file", "socket_producer", "rtsp_server", "gstreamer_source"])
def test_backend_rejects_unsupported_lock(fixture_name, lock_name, request):
    message = capture_camera_error(request.getfixturevalue(fixture_name).settings, **{lock_name: True})
    assert f"does not support camera.{lock_name}" in message


@pytest.mark.parametrize(
    ("backend", "source", "expected_text"),
    [
        (None, "", "camera.backend"),
        ("file", "", "camera.source"),
        ("file", "absent.mp4", "not a file"),
        ("socket", "", "camera.source"),
        ("socket", "absent", "Start its producer"),
        ("socket", "long" * 40, "too long"),
        ("v4l2", "absent", "does not exist"),
        ("v4l2", "plain-file", "does not capture video"),
        ("rtsp", "plain-file", "rtsp://HOST"),
        ("picamera2", "left", "by index"),
        ("picamera2", "", "apt install python3-picamera2"),
    ],
)
def test_open_failure_reports_cause_without_library_output(
    backend, source, expected_text, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "picamera2", None)
    (tmp_path / "plain-file").touch()
    assert expected_text in capture_camera_error(make_camera_settings(backend, source))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("backend", "source", "is_permanent"),
    [
        (None, "", True),
        ("file", "absent.mp4", True),
        ("rtsp", "absent", True),
        ("v4l2", "absent", False),
        ("socket", "absent", False),
    ],
)
def test_error_type_distinguishes_bad_settings_from_absent_device(backend, source, is_permanent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as exception_info, open_camera(make_camera_settings(backend, source)):
        pass
    assert isinstance(exception_info.value, CameraSettingsError) == is_permanent
