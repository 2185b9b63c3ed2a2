"""Newest-frame reading for `cv2.VideoCapture`, which by itself returns the oldest frame in its queue."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from edge.cameras.clocks import DriverClock, StreamClock
from edge.cameras.frames import format_library_error
from edge.common.errors import InputError

CLOSE_TIMEOUT_S = 3.0
LOG_LEVEL_SILENT = 0


class ThreadedCapture:
    """A `FrameSource` that owns `capture`, drains it on a background thread and retains only the newest frame.

    `postprocess` validates or resizes each frame that is read. `end_of_stream_message` is the error raised by `read`
    after the capture stops delivering.
    """

    def __init__(
        self,
        capture: cv2.VideoCapture,
        clock: DriverClock | StreamClock,
        postprocess: Callable[[np.ndarray], np.ndarray],
        end_of_stream_message: str,
    ) -> None:
        self._capture = capture
        self._clock = clock
        self._postprocess = postprocess
        self._end_of_stream_message = end_of_stream_message
        self._condition = threading.Condition()
        self._unread_sample: tuple[np.ndarray, float] | None = None
        self._has_ended = False
        self._is_closing = False
        self._thread = threading.Thread(target=self._drain_capture, name="camera", daemon=True)
        self._thread.start()

    def read(self) -> tuple[np.ndarray, float]:
        with self._condition:
            self._condition.wait_for(lambda: self._unread_sample is not None or self._has_ended)
            sample = self._unread_sample
            self._unread_sample = None
        if sample is None:
            raise InputError(self._end_of_stream_message)
        frame, exposed_s = sample
        return self._postprocess(frame), exposed_s

    def close(self) -> None:
        self._is_closing = True
        self._thread.join(CLOSE_TIMEOUT_S)

    def _drain_capture(self) -> None:
        try:
            while not self._is_closing and self._capture.grab():
                self._store_grabbed_frame(time.monotonic())
        except cv2.error as error:
            self._end_of_stream_message += f" OpenCV error: {format_library_error(error)}."
        finally:
            with self._condition:
                self._has_ended = True
                self._condition.notify()
            # Released on this thread: from another, it would free buffers that a blocked grab is using.
            self._capture.release()

    def _store_grabbed_frame(self, arrival_s: float) -> None:
        timestamp_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3
        exposed_s = self._clock.estimate_exposure_time_s(timestamp_s, arrival_s)
        if math.isnan(exposed_s):
            return
        is_decoded, frame = self._capture.retrieve()
        if is_decoded:
            with self._condition:
                self._unread_sample = frame, exposed_s
                self._condition.notify()


@contextmanager
def suppress_opencv_logging() -> Iterator[None]:
    """Suppress OpenCV's warnings about a failed open, which obscure the error message and may contain credentials."""
    # The log level functions are in cv2 or cv2.utils.logging, depending on the OpenCV release.
    logging_module = getattr(cv2.utils, "logging", cv2)
    previous_level = logging_module.getLogLevel()
    logging_module.setLogLevel(LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        logging_module.setLogLevel(previous_level)
