"""ctypes bindings for the subset of the GStreamer C API that camera capture needs.

OpenCV from PyPI is built without GStreamer, and no OpenCV build can set a property on a running pipeline, which the
exposure and white balance locks require.
"""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache

from edge.cameras.frames import CameraSettingsError

# The values of the GST_* constants with the same names.
STATE_NULL = 1
STATE_PAUSED = 3
STATE_PLAYING = 4
STATE_CHANGE_FAILURE = 0
STATE_CHANGE_NO_PREROLL = 3
MESSAGE_ERROR = 2
FORMAT_TIME = 3
CLOCK_TIME_NONE = 2**64 - 1


class GError(Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


class GstMiniObject(Structure):
    _fields_ = (
        ("type", c_size_t),
        ("counts_and_flags", c_int * 3),
        ("methods", c_void_p * 3),
        ("private_count", c_uint),
        ("private_data", c_void_p),
    )


class GstBuffer(Structure):
    """The leading fields, up to the timestamp, which has no accessor. The layout is fixed across GStreamer 1.x."""

    _fields_ = (("base", GstMiniObject), ("pool", c_void_p), ("pts_ns", c_uint64))


GErrorOutParameter = POINTER(POINTER(GError))
# For each function: the return type, then the argument types.
SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "g_error_free": (None, POINTER(GError)),
    "gst_app_sink_is_eos": (c_int, c_void_p),
    "gst_app_sink_try_pull_sample": (c_void_p, c_void_p, c_uint64),
    "gst_bin_get_by_name": (c_void_p, c_void_p, c_char_p),
    "gst_buffer_extract": (c_size_t, POINTER(GstBuffer), c_size_t, c_void_p, c_size_t),
    "gst_buffer_get_size": (c_size_t, POINTER(GstBuffer)),
    "gst_bus_pop_filtered": (c_void_p, c_void_p, c_int),
    "gst_caps_get_structure": (c_void_p, c_void_p, c_uint),
    "gst_clock_get_time": (c_uint64, c_void_p),
    "gst_element_get_base_time": (c_uint64, c_void_p),
    "gst_element_get_bus": (c_void_p, c_void_p),
    "gst_element_set_state": (c_int, c_void_p, c_int),
    "gst_init": (None, c_void_p, c_void_p),
    "gst_message_parse_error": (None, c_void_p, GErrorOutParameter, c_void_p),
    "gst_mini_object_unref": (None, c_void_p),
    "gst_object_unref": (None, c_void_p),
    "gst_parse_launch": (c_void_p, c_char_p, GErrorOutParameter),
    "gst_pipeline_use_clock": (None, c_void_p, c_void_p),
    "gst_sample_get_buffer": (POINTER(GstBuffer), c_void_p),
    "gst_sample_get_caps": (c_void_p, c_void_p),
    "gst_sample_get_segment": (c_void_p, c_void_p),
    "gst_segment_to_running_time": (c_uint64, c_void_p, c_int, c_uint64),
    "gst_structure_get_int": (c_int, c_void_p, c_char_p, POINTER(c_int)),
    "gst_system_clock_obtain": (c_void_p,),
    "gst_util_set_object_arg": (None, c_void_p, c_char_p, c_char_p),
    "g_object_class_find_property": (c_void_p, c_void_p, c_char_p),
}


@cache
def load_library() -> ctypes.CDLL:
    """Load and initialise GStreamer once per process, with the prototypes in `SIGNATURES`."""
    try:
        # Symbol lookup also searches this library's dependencies: the GStreamer core and GLib.
        library = ctypes.CDLL("libgstapp-1.0.so.0")
    except OSError:
        raise CameraSettingsError(
            "GStreamer is not installed. Run `sudo apt install gstreamer1.0-plugins-base`."
        ) from None
    for function_name, (return_type, *argument_types) in SIGNATURES.items():
        function = getattr(library, function_name)
        function.restype = return_type
        function.argtypes = argument_types
    library.gst_init(None, None)
    return library
