"""The RTSP camera backend, against a loopback server."""

import math
import os
import time

import pytest

from edge.cameras import open_camera
from edge.common.errors import InputError
from tests.support.camera_fakes import (
    capture_camera_error,
    decode_frame_index,
    measure_min_frame_age_s,
    open_with_overrides,
)

pytestmark = pytest.mark.realtime


def test_frames_have_exposure_timestamps_that_show_stream_lag(rtsp_server):
    rtsp_server.initial_backlog_s = 0.6
    with open_with_overrides(rtsp_server.settings, latency_s=0) as camera:
        frame, exposed_s = camera.read()
        index_error = rtsp_server.compute_frame_index(exposed_s) - decode_frame_index(frame)
        assert abs(math.remainder(index_error, 32)) < 4
        assert measure_min_frame_age_s(camera) < 0.2
        rtsp_server.lag_s = 0.5
        time.sleep(0.8)
        assert measure_min_frame_age_s(camera) > 0.35


def test_end_of_stream_raises_error(rtsp_server):
    with open_camera(rtsp_server.settings) as camera:
        assert os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] == "protocol_whitelist;file"
        camera.read()
        rtsp_server.close()
        with pytest.raises(InputError, match=r"rtsp://\*\*\*@127.0.0.1.* stopped sending"):
            for _ in range(100):
                camera.read()


def test_authentication_error_omits_password(rtsp_server, capfd):
    rtsp_server.response_status = "401 Unauthorized"
    message = capture_camera_error(rtsp_server.settings)
    assert "password" in message
    assert "hunter2" not in message
    assert capfd.readouterr() == ("", "")
