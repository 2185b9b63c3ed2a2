"""Credential redaction in camera sources."""

import pytest

from edge.cameras.redaction import redact_credentials


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("rtsp://pilot:hunter2@camera:554/live", "rtsp://***@camera:554/live"),
        ("rtsp://pilot:hun@t/e r#2@camera/live", "rtsp://***@camera/live"),
        ("rtsp://camera/live?Password=hunter2&channel=1", "rtsp://camera/live?Password=***&channel=1"),
        ("rtsp://camera/user=pilot_password=hunter2_channel=1", "rtsp://camera/user=pilot_password=***"),
        ('rtspsrc user-pw="hunter 2" ! decodebin', "rtspsrc user-pw=*** ! decodebin"),
        ("/dev/video0", "/dev/video0"),
    ],
)
def test_credentials_are_redacted(source, expected):
    assert redact_credentials(source) == expected
