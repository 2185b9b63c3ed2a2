"""A GStreamer pipeline that ends in an appsink holding only the newest frame."""

import time
from contextlib import ExitStack
from ctypes import POINTER, byref, c_int, c_void_p
from typing import Any

import cv2
import numpy as np

from edge.cameras import libgst
from edge.cameras.frames import CameraSettingsError, FrameSize, format_library_error, validate_frame_size
from edge.cameras.redaction import redact_credentials
from edge.common.errors import InputError

CAMERA_NAME = "The GStreamer pipeline"
ERROR_HINT = "Check the camera and camera.source, and test the pipeline with gst-launch-1.0."
# BGRx is the output format of Jetson's converter, and its four bytes per pixel need no row padding.
SINK_DESCRIPTION = "videoconvert ! video/x-raw,format=BGRx ! appsink name=sprayline max-buffers=1 drop=true"
# Bounds each blocking C call, so that pipeline errors and Python signal handlers are processed promptly.
PULL_TIMEOUT_NS = 100_000_000


class GstPipeline:
    """A `FrameSource`. `latency_s` is the time from mid-exposure to the source element's timestamp."""

    def __init__(self, size_px: FrameSize, latency_s: float) -> None:
        self._gst = libgst.load_library()
        self._size_px = size_px
        self._latency_s = latency_s
        self._bgrx_frame = np.empty((size_px[1], size_px[0], 4), np.uint8)
        self._cleanup_stack = ExitStack()

    def start_streaming(self, description: str) -> None:
        """Build the pipeline from `description`, in gst-launch syntax without a sink, and set it to PLAYING."""
        error = POINTER(libgst.GError)()
        pipeline = self._gst.gst_parse_launch(f"{description} ! {SINK_DESCRIPTION}".encode(), byref(error))
        self._pipeline = self._register_reference(pipeline)
        if error:
            raise CameraSettingsError(f"{CAMERA_NAME} cannot be built ({self._consume_error(error)}). {ERROR_HINT}")
        self._sink = self._register_reference(self._gst.gst_bin_get_by_name(self._pipeline, b"sprayline"))
        self._bus = self._register_reference(self._gst.gst_element_get_bus(self._pipeline))
        # Force the system clock; a source element could otherwise provide its own clock or a network clock.
        self._clock = self._register_reference(self._gst.gst_system_clock_obtain())
        self._gst.gst_pipeline_use_clock(self._pipeline, self._clock)
        self._cleanup_stack.callback(self._gst.gst_element_set_state, self._pipeline, libgst.STATE_NULL)
        # NO_PREROLL marks a live source. It sets its own rate, so synchronising in the sink would only add delay.
        if self._set_state(libgst.STATE_PAUSED) == libgst.STATE_CHANGE_NO_PREROLL:
            self._gst.gst_util_set_object_arg(self._sink, b"sync", b"false")
        self._set_state(libgst.STATE_PLAYING)

    def enable_property(self, element_name: str, property_name: str) -> bool:
        """Set a boolean property to true. Return False if the element or the property does not exist."""
        element = self._register_reference(self._gst.gst_bin_get_by_name(self._pipeline, element_name.encode()))
        if not element:
            return False
        element_class = c_void_p.from_address(element)  # Every GObject begins with a pointer to its class.
        if not self._gst.g_object_class_find_property(element_class, property_name.encode()):
            return False
        self._gst.gst_util_set_object_arg(element, property_name.encode(), b"true")
        return True

    def read(self) -> tuple[np.ndarray, float]:
        while not (sample := self._gst.gst_app_sink_try_pull_sample(self._sink, PULL_TIMEOUT_NS)):
            self._raise_bus_error()
            if self._gst.gst_app_sink_is_eos(self._sink):
                raise InputError(f"{CAMERA_NAME} reached the end of its stream. {ERROR_HINT}")
        try:
            # This also drains the bus, which would otherwise grow for the whole flight.
            self._raise_bus_error()
            exposed_s = time.monotonic() - self._get_sample_age_s(sample) - self._latency_s
            return self._extract_frame(sample), exposed_s
        finally:
            self._gst.gst_mini_object_unref(sample)

    def close(self) -> None:
        self._cleanup_stack.close()

    def _get_sample_age_s(self, sample: int) -> float:
        """Return the time since the source element's timestamp, which includes time in the pipeline's queues."""
        pts_ns = self._gst.gst_sample_get_buffer(sample).contents.pts_ns
        segment = self._gst.gst_sample_get_segment(sample)
        running_time_ns = self._gst.gst_segment_to_running_time(segment, libgst.FORMAT_TIME, pts_ns)
        if running_time_ns == libgst.CLOCK_TIME_NONE:
            return 0.0
        timestamp_ns = self._gst.gst_element_get_base_time(self._sink) + running_time_ns
        age_ns: int = self._gst.gst_clock_get_time(self._clock) - timestamp_ns
        return max(age_ns, 0) / 1e9

    def _extract_frame(self, sample: int) -> np.ndarray:
        caps = self._gst.gst_caps_get_structure(self._gst.gst_sample_get_caps(sample), 0)
        width_px = c_int()
        height_px = c_int()
        self._gst.gst_structure_get_int(caps, b"width", byref(width_px))
        self._gst.gst_structure_get_int(caps, b"height", byref(height_px))
        validate_frame_size((width_px.value, height_px.value), self._size_px, CAMERA_NAME)
        buffer = self._gst.gst_sample_get_buffer(sample)
        if self._gst.gst_buffer_get_size(buffer) != self._bgrx_frame.nbytes:
            raise CameraSettingsError(
                f"{CAMERA_NAME} pads its frames. Set camera.size_px to a width that is a multiple of 64."
            )
        self._gst.gst_buffer_extract(buffer, 0, self._bgrx_frame.ctypes.data, self._bgrx_frame.nbytes)
        return cv2.cvtColor(self._bgrx_frame, cv2.COLOR_BGRA2BGR)

    def _set_state(self, state: int) -> int:
        """Return the GstStateChangeReturn value."""
        result: int = self._gst.gst_element_set_state(self._pipeline, state)
        if result == libgst.STATE_CHANGE_FAILURE:
            self._raise_bus_error()
            raise InputError(f"{CAMERA_NAME} failed to start. {ERROR_HINT}")
        return result

    def _raise_bus_error(self) -> None:
        """Raise the first error message on the bus, if there is one. Other messages are discarded."""
        message = self._gst.gst_bus_pop_filtered(self._bus, libgst.MESSAGE_ERROR)
        if message:
            error = POINTER(libgst.GError)()
            self._gst.gst_message_parse_error(message, byref(error), None)
            self._gst.gst_mini_object_unref(message)
            raise InputError(f"{CAMERA_NAME} failed ({self._consume_error(error)}). {ERROR_HINT}")

    def _consume_error(self, error: Any) -> str:
        """Free `error`, a pointer to a GError, and return its text without credentials."""
        text = error.contents.message.decode(errors="replace")
        self._gst.g_error_free(error)
        return format_library_error(redact_credentials(text))

    def _register_reference(self, gst_object: int | None) -> int | None:
        """Schedule an unref of `gst_object` for `close`, and return the object."""
        if gst_object:
            self._cleanup_stack.callback(self._gst.gst_object_unref, gst_object)
        return gst_object
