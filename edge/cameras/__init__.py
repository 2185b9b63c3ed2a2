"""Live camera backends behind one interface, `FrameSource`: the newest BGR frame and its exposure time."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from edge.cameras.frames import CameraSettingsError, FrameSource
from edge.cameras.gstreamer import open_gstreamer
from edge.cameras.paced_file import open_file
from edge.cameras.picamera import open_picamera
from edge.cameras.rtsp import open_rtsp
from edge.cameras.unix_socket import FrameServer, open_socket
from edge.cameras.v4l2 import open_v4l2
from edge.config.rig import CameraSettings

__all__ = ["CameraSettingsError", "FrameServer", "FrameSource", "open_camera"]

# The keys are the values of `camera.backend` in a rig file.
BACKENDS: dict[str, Callable[[CameraSettings], AbstractContextManager[FrameSource]]] = {
    "picamera2": open_picamera,
    "v4l2": open_v4l2,
    "gstreamer": open_gstreamer,
    "rtsp": open_rtsp,
    "file": open_file,
    "socket": open_socket,
}


def open_camera(settings: CameraSettings) -> AbstractContextManager[FrameSource]:
    """Return a context manager that opens the camera selected by `settings.backend` and closes it on exit."""
    if settings.backend is None:
        raise CameraSettingsError(f"camera.backend is not set in the rig. Set it to one of {', '.join(BACKENDS)}.")
    return BACKENDS[settings.backend](settings)
