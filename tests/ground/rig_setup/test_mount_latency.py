"""The latency that `calibrate mount` treats as already applied to a record's frame times."""

import pytest

from ground.rig_setup.mount import get_applied_latency_s
from tests.support.camera_fakes import make_camera_settings


@pytest.mark.parametrize(
    ("backend", "record_version", "expected_s"),
    [("v4l2", 3, 0.04), ("v4l2", 2, 0), ("rtsp", 2, 0.04), ("picamera2", 3, None)],
)
def test_applied_latency_depends_on_backend_and_record_version(backend, record_version, expected_s):
    assert get_applied_latency_s(make_camera_settings(backend, latency_s=0.04), record_version) == expected_s
