"""The `rtsp` backend: network cameras, decoded by OpenCV's FFmpeg."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import cv2

from edge.cameras.clocks import StreamClock
from edge.cameras.frames import CameraSettingsError, resize_frame, validate_locks_disabled
from edge.cameras.opencv_capture import ThreadedCapture, suppress_opencv_logging
from edge.cameras.redaction import redact_credentials
from edge.common.errors import InputError
from edge.config.rig import CameraSettings

OPEN_TIMEOUT_MS = 5000
READ_TIMEOUT_MS = 2500
FFMPEG_OPTIONS_VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
FFMPEG_OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls",
    # A lost UDP packet corrupts the image undetected, whereas a TCP delay shows in the timestamps.
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    # By default FFmpeg probes the stream for several seconds.
    "analyzeduration": "100000",
    "fpsprobesize": "0",
}


@contextmanager
def open_rtsp(settings: CameraSettings) -> Iterator[ThreadedCapture]:
    if not settings.source.startswith(("rtsp://", "rtsps://")):
        # The value is omitted from the message: a password cannot be located and redacted in a malformed URL.
        raise CameraSettingsError(
            "camera.source is not an RTSP URL. For the rtsp backend, set it to rtsp://HOST:PORT/PATH."
        )
    camera_name = f"Camera {redact_credentials(settings.source)}"
    validate_locks_disabled(settings, camera_name, "Set fixed values in the camera's settings, and disable the locks.")
    capture = _open_stream(settings.source)
    if not capture.isOpened():
        raise InputError(
            f"{camera_name} delivers no video. Check its power, cable, address, path, user name and password."
        )
    camera = ThreadedCapture(
        capture,
        clock=StreamClock(settings.latency_s),
        postprocess=partial(resize_frame, size_px=settings.size_px, camera_name=camera_name),
        end_of_stream_message=f"{camera_name} stopped sending. Check its power and cable.",
    )
    with closing(camera):
        yield camera


def _open_stream(url: str) -> cv2.VideoCapture:
    parameters = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, READ_TIMEOUT_MS]
    if hasattr(cv2, "CAP_PROP_N_THREADS"):
        # Each additional decoder thread adds one frame of delay that no timestamp shows.
        parameters += [cv2.CAP_PROP_N_THREADS, 1]
    with _allow_network_protocols(), suppress_opencv_logging():
        return cv2.VideoCapture(url, cv2.CAP_FFMPEG, parameters)


@contextmanager
def _allow_network_protocols() -> Iterator[None]:
    """Set the FFmpeg options temporarily. OpenCV reads them at each open; video files must get no network access."""
    file_options = os.environ.get(FFMPEG_OPTIONS_VARIABLE, "protocol_whitelist;file")
    os.environ[FFMPEG_OPTIONS_VARIABLE] = "|".join(f"{key};{value}" for key, value in FFMPEG_OPTIONS.items())
    try:
        yield
    finally:
        os.environ[FFMPEG_OPTIONS_VARIABLE] = file_options
