"""Fakes of camera hardware that reproduce the real devices' quirks, a minimal RTSP server, and camera test helpers."""

import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge.cameras import open_camera
from edge.common.errors import InputError
from edge.config.rig import CameraSettings

SIZE_PX = (128, 72)
FRAME_PERIOD_S = 1 / 30
BOTH_LOCKS = {"lock_exposure": True, "lock_white_balance": True}
RED_PIPELINE = "videotestsrc name=camera is-live=true pattern=red ! video/x-raw,format=NV12,width=128,height=72"


def make_camera_settings(backend, source="", **overrides):
    values = {"hfov_deg": 70, "backend": backend, "source": str(source), "size_px": SIZE_PX}
    return CameraSettings(**(values | overrides))


def open_with_overrides(settings, **overrides):
    return open_camera(settings.model_copy(update=overrides))


def capture_camera_error(settings, **overrides):
    """Assert that opening the camera or reading 20 frames raises a one-line `InputError`, and return that line."""
    with pytest.raises(InputError) as exception_info, open_with_overrides(settings, **overrides) as camera:
        for _ in range(20):
            camera.read()
    (message,) = str(exception_info.value).splitlines()
    return message


def measure_min_frame_age_s(camera, frame_count=5):
    """Return the minimum over several frames, because a loaded machine can delay any one of them."""
    ages_s = []
    for _ in range(frame_count):
        _, exposed_s = camera.read()
        ages_s.append(time.monotonic() - exposed_s)
    return min(ages_s)


def make_test_frame(frame_index=0, size_px=SIZE_PX):
    """The left half is red. The right half's grey level encodes `frame_index` modulo 32 and survives compression."""
    frame = np.full((size_px[1], size_px[0], 3), frame_index % 32 * 8, np.uint8)
    frame[:, : size_px[0] // 2] = (0, 0, 255)
    return frame


def decode_frame_index(frame):
    return round(frame[:, -16:].mean() / 8)


class FakeUsbCapture:
    """`cv2.VideoCapture` on a UVC device: a FIFO of four buffers, and nearest-match format negotiation."""

    def __init__(self):
        self.fps_by_format = {"YUYV": {SIZE_PX: 30, (256, 144): 10}, "MJPG": {SIZE_PX: 30, (256, 144): 30}}
        self.pixel_format = "YUYV"
        self.requested_width_px = SIZE_PX[0]
        self.supported_modes = {cv2.CAP_PROP_AUTO_EXPOSURE: (1, 3), cv2.CAP_PROP_AUTO_WB: (0, 1)}
        self.controls = {cv2.CAP_PROP_AUTO_EXPOSURE: 3, cv2.CAP_PROP_AUTO_WB: 1, cv2.CAP_PROP_EXPOSURE: 20}
        self.control_history = []
        self.lag_s = 0
        self.is_dark_in_manual_mode = False
        self.is_disconnected = False
        self.is_released = False
        self.queued_timestamps_s = deque()
        self.grabbed_timestamps_s = []
        self.next_frame_s = None

    @property
    def size_px(self):
        supported_sizes_px = self.fps_by_format[self.pixel_format]
        return min(supported_sizes_px, key=lambda size_px: abs(size_px[0] - self.requested_width_px))

    def isOpened(self):
        return True

    def release(self):
        self.is_released = True

    def set(self, property_id, value):
        if property_id == cv2.CAP_PROP_FOURCC:
            self.pixel_format = struct.pack("<I", value).decode()
        elif property_id == cv2.CAP_PROP_FRAME_WIDTH:
            self.requested_width_px = value
        elif property_id in self.controls and value in self.supported_modes.get(property_id, [value]):
            self.controls[property_id] = value
            self.control_history.append((property_id, value, time.monotonic()))
        else:
            return property_id in (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_HEIGHT)
        return True

    def get(self, property_id):
        if property_id == cv2.CAP_PROP_POS_MSEC:
            return self.grabbed_timestamps_s[-1] * 1e3
        properties = {
            cv2.CAP_PROP_FRAME_WIDTH: self.size_px[0],
            cv2.CAP_PROP_FRAME_HEIGHT: self.size_px[1],
            cv2.CAP_PROP_FPS: self.fps_by_format[self.pixel_format][self.size_px],
            **self.controls,
        }
        return properties.get(property_id, -1)

    def grab(self):
        if self.next_frame_s is None:
            self.next_frame_s = time.monotonic()
        if not self.queued_timestamps_s:
            time.sleep(max(self.next_frame_s - time.monotonic(), 0))
        while self.next_frame_s <= time.monotonic():
            if len(self.queued_timestamps_s) < 4:
                self.queued_timestamps_s.append(self.next_frame_s - self.lag_s)
            self.next_frame_s += FRAME_PERIOD_S
        self.grabbed_timestamps_s.append(self.queued_timestamps_s.popleft())
        return not self.is_disconnected

    def retrieve(self):
        frame = make_test_frame(12, self.size_px)
        if self.is_dark_in_manual_mode and self.controls[cv2.CAP_PROP_AUTO_EXPOSURE] == 1:
            frame //= 8
        return True, frame


def _make_sensor_mode(size, crop_limits, fps):
    return {"format": "SRGGB10_CSI2P", "size": size, "crop_limits": crop_limits, "fps": fps}


class FakePicamera2:
    """`Picamera2` with an IMX219, whose 640x480 and 1080p modes crop the sensor. Exposure converges in 12 frames."""

    sensor_modes = (
        _make_sensor_mode((640, 480), (1000, 752, 1280, 960), 103.33),
        _make_sensor_mode((1640, 1232), (0, 0, 3280, 2464), 41.85),
        _make_sensor_mode((1920, 1080), (680, 692, 1920, 1080), 47.57),
        _make_sensor_mode((3280, 2464), (0, 0, 3280, 2464), 21.19),
    )

    def __init__(self):
        self.camera_properties = {"Model": "imx219"}
        self.camera_controls = dict.fromkeys(
            ["FrameDurationLimits", "AeEnable", "ExposureTime", "AnalogueGain", "AwbEnable", "ColourGains"]
        )
        self.controls = {}
        self.frame_count = 0
        self.unreleased_request_count = 0
        self.lag_s = 0.03
        self.is_busy = False
        self.is_started = False
        self.is_closed = False

    def __call__(self, camera_num=0):
        if self.is_busy:
            raise RuntimeError("Camera __init__ sequence did not complete.")
        return self

    def global_camera_info(self):
        return [{"Model": "imx219", "Num": 0}]

    def create_video_configuration(self, main, raw, controls, buffer_count=6):
        even_size_px = tuple(length_px - length_px % 2 for length_px in main["size"])
        return {"main": {"format": "XBGR8888", **main, "size": even_size_px}, "raw": raw, "controls": controls}

    def configure(self, configuration):
        assert set(configuration["controls"]) <= set(self.camera_controls)
        self.configuration = configuration

    def camera_configuration(self):
        return self.configuration

    def start(self):
        self.is_started = True

    def close(self):
        self.is_closed = True

    def set_controls(self, controls):
        assert set(controls) <= set(self.camera_controls)
        self.controls |= controls

    def capture_metadata(self):
        assert self.is_started
        self.frame_count += 1
        self.timestamp_s = time.monotonic() - self.lag_s
        return {
            "ExposureTime": max(20_000 - 1000 * self.frame_count, 8000),
            "AnalogueGain": 1.5,
            "ColourGains": (2, 1.6),
            "SensorTimestamp": int(self.timestamp_s * 1e9),
        }

    def capture_request(self):
        metadata = self.capture_metadata()
        main_stream = self.configuration["main"]
        channel_order = {"RGB888": [0, 1, 2], "BGR888": [2, 1, 0]}[main_stream["format"]]
        frame = make_test_frame(0, main_stream["size"])[..., channel_order]
        self.unreleased_request_count += 1
        return SimpleNamespace(
            make_array=lambda stream_name: frame, get_metadata=lambda: metadata, release=self._release_request
        )

    def _release_request(self):
        self.unreleased_request_count -= 1


class RtspServer:
    """Serves one client on loopback with JPEG over RTP (RFC 2435), interleaved in the RTSP connection."""

    SDP = "v=0\r\ns=card\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\nc=IN IP4 127.0.0.1\r\na=control:card\r\n"

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rtsp://pilot:hunter2@127.0.0.1:{self.listener.getsockname()[1]}/live"
        self.response_status = "200 OK"
        self.lag_s = 0
        self.initial_backlog_s = 0
        self.stop_event = threading.Event()
        self.thread = threading.Thread(target=self._serve_client, daemon=True)
        self.thread.start()

    def close(self):
        self.stop_event.set()
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join(2)
        self.listener.close()

    def compute_frame_index(self, time_s):
        return (time_s - self.start_s) / FRAME_PERIOD_S

    def _serve_client(self):
        with suppress(OSError), self.listener.accept()[0] as client, client.makefile() as reader:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while request_line := reader.readline():
                method = request_line.split()[0]
                headers = dict(line.strip().split(": ", 1) for line in iter(reader.readline, "\n"))
                client.sendall(self._build_response(method, headers).encode())
                if method == "PLAY":
                    self._stream_frames(client)
                    return

    def _build_response(self, method, headers):
        body = self.SDP if method == "DESCRIBE" else ""
        transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n" if method == "SETUP" else ""
        return (
            f"RTSP/1.0 {self.response_status}\r\nCSeq: {headers['CSeq']}\r\nSession: 1\r\n{transport}"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        )

    def _stream_frames(self, client):
        self.start_s = time.monotonic() - self.initial_backlog_s
        frame_index = 0
        while not self.stop_event.wait(self.start_s + frame_index * FRAME_PERIOD_S + self.lag_s - time.monotonic()):
            rtp_header = struct.pack(">BBHII", 0x80, 0x80 | 26, frame_index, 1000 + frame_index * 3000, 1)
            packet = rtp_header + _encode_rtp_jpeg(make_test_frame(frame_index))
            client.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            frame_index += 1


def _encode_rtp_jpeg(frame):
    """Return the RTP payload. The receiver rebuilds the JPEG headers, and derives the tables from the quality."""
    quality = 95
    yuv420_type = 1
    jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    scan_data = jpeg[jpeg.index(b"\xff\xda") + 14 :]
    return struct.pack(">IBBBB", 0, yuv420_type, quality, frame.shape[1] // 8, frame.shape[0] // 8) + scan_data
