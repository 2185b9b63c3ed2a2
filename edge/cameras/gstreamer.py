"""The `gstreamer` backend: Jetson CSI cameras, and any other source that a GStreamer pipeline can deliver."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction

from edge.cameras.frames import AUTO_EXPOSURE_SETTLING_S, CameraSettingsError, get_enabled_locks
from edge.cameras.gst_pipeline import CAMERA_NAME, GstPipeline
from edge.config.rig import CameraSettings

CAMERA_ELEMENT_NAME = "camera"
# The nvarguscamerasrc property for each lock setting.
LOCK_PROPERTIES = {"lock_exposure": "aelock", "lock_white_balance": "awblock"}
# Pipelines written for OpenCV end in their own appsink, which is replaced.
TRAILING_SINK_PATTERN = re.compile(r"!\s*appsink\b[^!]*$")


@contextmanager
def open_gstreamer(settings: CameraSettings) -> Iterator[GstPipeline]:
    with closing(GstPipeline(settings.size_px, settings.latency_s)) as pipeline:
        pipeline.start_streaming(build_pipeline_description(settings))
        _apply_locks(pipeline, get_enabled_locks(settings))
        yield pipeline


def build_pipeline_description(settings: CameraSettings) -> str:
    """Return gst-launch syntax without a sink. A numeric `settings.source` selects that Jetson CSI sensor."""
    source = settings.source.strip() or "0"
    if not source.isdecimal():
        return TRAILING_SINK_PATTERN.sub("", source)
    width_px, height_px = settings.size_px
    frame_rate = Fraction(settings.fps).limit_denominator(1001)
    return (
        f"nvarguscamerasrc name={CAMERA_ELEMENT_NAME} sensor-id={source} ! video/x-raw(memory:NVMM),format=NV12,"
        f"width={width_px},height={height_px},framerate={frame_rate.numerator}/{frame_rate.denominator} "
        "! nvvidconv ! video/x-raw,format=BGRx"
    )


def _apply_locks(pipeline: GstPipeline, lock_names: list[str]) -> None:
    """Lock after the automatic controls converge. A lock in the description would hold the power-on values."""
    if not lock_names:
        return
    pipeline.read()
    deadline_s = time.monotonic() + AUTO_EXPOSURE_SETTLING_S
    while time.monotonic() < deadline_s:
        pipeline.read()
    for lock_name in lock_names:
        if not pipeline.enable_property(CAMERA_ELEMENT_NAME, LOCK_PROPERTIES[lock_name]):
            raise CameraSettingsError(
                f"{CAMERA_NAME} does not support camera.{lock_name}. Add name={CAMERA_ELEMENT_NAME} to its "
                f"nvarguscamerasrc, or set fixed values in the pipeline and set camera.{lock_name} to false."
            )
