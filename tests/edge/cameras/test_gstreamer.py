"""The GStreamer camera backend, against real GStreamer test sources."""

import time

import pytest

from edge.cameras import gstreamer
from tests.support.camera_fakes import (
    RED_PIPELINE,
    capture_camera_error,
    make_camera_settings,
    measure_min_frame_age_s,
    open_with_overrides,
)

pytestmark = pytest.mark.realtime


def test_default_pipeline_requests_size_and_frame_rate_from_argus():
    description = gstreamer.build_pipeline_description(make_camera_settings("gstreamer", fps=12.5))
    assert description.startswith("nvarguscamerasrc name=camera sensor-id=0 ")
    assert "width=128,height=72,framerate=25/2" in description


def test_frame_age_includes_pipeline_queue_delay(gstreamer_source):
    delayed_pipeline = f"{RED_PIPELINE} ! queue min-threshold-time=400000000 ! appsink drop=1"
    with open_with_overrides(gstreamer_source.settings, source=delayed_pipeline, latency_s=0.1) as camera:
        assert 0.4 < measure_min_frame_age_s(camera) < 0.9


def test_lock_property_is_set_after_settling_time(gstreamer_source, monkeypatch):
    # `flip` substitutes for Jetson's `aelock`: a boolean property of a real element, with a visible effect.
    monkeypatch.setitem(gstreamer.LOCK_PROPERTIES, "lock_exposure", "flip")
    source = "videotestsrc name=camera is-live=true pattern=ball motion=sweep ! video/x-raw,width=128,height=72"
    start_s = time.monotonic()
    with open_with_overrides(gstreamer_source.settings, source=source, lock_exposure=True) as camera:
        assert time.monotonic() - start_s >= gstreamer.AUTO_EXPOSURE_SETTLING_S
        # `flip` turns the black background white in alternate seconds.
        assert any(camera.read()[0].mean() > 128 for _ in range(90))


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("nosuchsrc", "nosuchsrc"),
        ("filesrc location=absent.raw", "failed ("),
        ("videotestsrc num-buffers=2 ! video/x-raw,width=128,height=72", "end of its stream"),
    ],
)
def test_pipeline_faults_have_distinct_errors(gstreamer_source, source, expected_text):
    assert expected_text in capture_camera_error(gstreamer_source.settings, source=source)
