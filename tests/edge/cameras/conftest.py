"""One fixture for each camera backend. Each has a `settings` attribute that opens it."""

import sys
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import pytest

from edge.cameras import FrameServer, gstreamer, libgst, v4l2
from edge.common.errors import InputError
from edge.common.video import create_video_writer
from tests.support.camera_fakes import (
    RED_PIPELINE,
    FakePicamera2,
    FakeUsbCapture,
    RtspServer,
    make_camera_settings,
    make_test_frame,
)


@pytest.fixture(autouse=True)
def short_settling_time(monkeypatch):
    for module in (v4l2, gstreamer):
        monkeypatch.setattr(module, "AUTO_EXPOSURE_SETTLING_S", 0.15)


@pytest.fixture(scope="module")
def video_file(tmp_path_factory):
    """Eight frames, which encode the indices 0, 4, ..., 28."""
    path = tmp_path_factory.mktemp("video") / "frames.mp4"
    writer = create_video_writer(path, 30, (256, 144))
    for frame_index in range(8):
        writer.write(make_test_frame(4 * frame_index, (256, 144)))
    writer.release()
    return SimpleNamespace(settings=make_camera_settings("file", path))


@pytest.fixture
def socket_producer(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "frames"  # Unix socket paths are limited to 108 bytes.
    with closing(FrameServer(path)) as server:
        server.publish_frame(make_test_frame(), time.monotonic())
        yield SimpleNamespace(server=server, path=path, settings=make_camera_settings("socket", path))


@pytest.fixture
def usb_device(monkeypatch, tmp_path):
    device = FakeUsbCapture()
    (tmp_path / "video0").touch()
    device.settings = make_camera_settings("v4l2", tmp_path / "video0")
    monkeypatch.setattr(cv2, "VideoCapture", lambda path, api: device)
    return device


@pytest.fixture
def pi_device(monkeypatch):
    device = FakePicamera2()
    device.settings = make_camera_settings("picamera2")
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=device))
    return device


@pytest.fixture
def rtsp_server():
    with closing(RtspServer()) as server:
        server.settings = make_camera_settings("rtsp", server.url)
        yield server


@pytest.fixture
def gstreamer_source():
    try:
        library = libgst.load_library()
    except InputError:
        pytest.skip("requires GStreamer")
    if not library.gst_element_factory_find(b"videotestsrc"):
        pytest.skip("requires GStreamer's base plugins")
    return SimpleNamespace(settings=make_camera_settings("gstreamer", RED_PIPELINE))
