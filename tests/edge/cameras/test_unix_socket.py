"""The socket camera backend and its frame server."""

import math
import socket
import stat
import struct
import threading
import time

import numpy as np
import pytest

from edge.cameras import FrameServer, open_camera
from edge.common.errors import InputError
from tests.support.camera_fakes import (
    capture_camera_error,
    decode_frame_index,
    make_test_frame,
    open_with_overrides,
)

pytestmark = pytest.mark.realtime


def test_read_returns_newest_frame_then_blocks_for_next(socket_producer):
    with open_camera(socket_producer.settings) as camera:
        for frame_index in range(1, 6):
            published_frame = make_test_frame(frame_index)
            socket_producer.server.publish_frame(published_frame, 100.0 + frame_index)
        published_frame[:] = 0  # The server must have copied it.
        frame, exposed_s = camera.read()
        assert decode_frame_index(frame) == 5
        assert exposed_s == 105.0
        threading.Timer(0.05, socket_producer.server.publish_frame, (make_test_frame(6), 106.0)).start()
        assert camera.read()[1] == 106.0


def test_stalled_client_does_not_block_publishing_and_is_replaced(socket_producer):
    large_frame = make_test_frame(3, (1920, 1080))
    socket_producer.server.publish_frame(large_frame, 1.0)
    with socket.socket(socket.AF_UNIX) as stalled_client:
        stalled_client.settimeout(5)
        stalled_client.connect(str(socket_producer.path))
        stalled_client.sendall(b"?")
        assert struct.unpack("<4sIId", stalled_client.recv(20)) == (b"BGR1", 1920, 1080, 1.0)
        start_s = time.monotonic()
        for exposed_s in range(2, 10):
            socket_producer.server.publish_frame(large_frame, exposed_s)
        assert time.monotonic() - start_s < 1
        with open_with_overrides(socket_producer.settings, size_px=(1920, 1080)) as camera:
            frame, exposed_s = camera.read()
            assert exposed_s == 9
            assert np.array_equal(frame, large_frame)
        remaining_bytes = b"".join(iter(lambda: stalled_client.recv(1 << 20), b""))
        assert len(remaining_bytes) < large_frame.nbytes


def test_closing_server_unblocks_client_and_removes_socket_file(socket_producer):
    assert stat.S_IMODE(socket_producer.path.stat().st_mode) == 0o600
    with open_camera(socket_producer.settings) as camera:
        camera.read()
        close_timer = threading.Timer(0.05, socket_producer.server.close)
        close_timer.start()
        with pytest.raises(InputError, match="closed by its producer"):
            camera.read()
    close_timer.join()
    assert not socket_producer.path.exists()


def test_server_replaces_stale_socket_but_not_regular_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as stale_socket:
        stale_socket.bind("frames")
    FrameServer("frames").close()
    (tmp_path / "frames").write_text("notes")
    with pytest.raises(InputError, match="Cannot listen"):
        FrameServer("frames")
    assert (tmp_path / "frames").read_text() == "notes"


def test_server_and_client_reject_malformed_frames(socket_producer):
    with pytest.raises(ValueError, match="uint8"):
        socket_producer.server.publish_frame(make_test_frame().astype(float), 1.0)
    socket_producer.server.publish_frame(make_test_frame(), math.nan)
    assert "invalid frame header" in capture_camera_error(socket_producer.settings)
