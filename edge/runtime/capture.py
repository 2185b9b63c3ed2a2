"""The capture process. Only a new, recent frame is forwarded, and only such a frame feeds the watchdog."""

import signal
import sys
import time

import numpy as np
import structlog

from edge.cameras import CameraSettingsError, open_camera
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.core.events import Frame
from edge.runtime.ipc import IpcChannels, WorkerName

READ_TIMEOUT_S = 1.0
DUPLICATE_TIMEOUT_S = 2.5  # a compressed stream of a static scene repeats a frame until its next key frame
SAMPLED_ROW_COUNT = 16


class DuplicateFrameDetector:
    """Detects a frozen camera. Sensor noise makes every real frame differ from the previous one."""

    def __init__(self) -> None:
        self._previous_rows = b""

    def is_duplicate(self, frame: np.ndarray) -> bool:
        row_stride = max(len(frame) // SAMPLED_ROW_COUNT, 1)
        rows = frame[::row_stride].tobytes()
        is_duplicate = rows == self._previous_rows
        self._previous_rows = rows
        return is_duplicate


def run_capture(rig: Rig, channels: IpcChannels) -> None:
    """Exit with status 1 if the camera is absent or fails; the supervisor then retries in a new process."""
    # The camera must be closed: a Jetson's camera daemon refuses a new session after one that was left open.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        _capture_frames(rig, channels)
    except CameraSettingsError:
        raise
    except (InputError, OSError) as error:
        structlog.get_logger().error("the camera is unavailable", cause=str(error))
        sys.exit(1)


def _capture_frames(rig: Rig, channels: IpcChannels) -> None:
    duplicate_detector = DuplicateFrameDetector()
    forwarded_s: float | None = None
    with open_camera(rig.camera) as camera:
        while True:
            image, exposed_s = camera.read()
            now_s = time.monotonic()
            if not duplicate_detector.is_duplicate(image) and now_s - exposed_s <= rig.spray.max_frame_age_s:
                frame_index = channels.frames.write_frame(image)
                channels.from_capture.send_message(Frame(frame_index, exposed_s))
                forwarded_s = now_s
            if forwarded_s is not None:
                timeout_s = min(READ_TIMEOUT_S, forwarded_s + DUPLICATE_TIMEOUT_S - now_s)
                channels.feed_watchdog(WorkerName.CAPTURE, timeout_s)
