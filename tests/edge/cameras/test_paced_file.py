"""The file camera backend."""

import time

import pytest

from edge.cameras import open_camera
from tests.support.camera_fakes import (
    FRAME_PERIOD_S,
    decode_frame_index,
)

pytestmark = pytest.mark.realtime


def test_video_plays_in_real_time_and_loops(video_file):
    samples = []
    with open_camera(video_file.settings) as camera:
        for _ in range(20):
            frame, exposed_s = camera.read()
            assert time.monotonic() >= exposed_s
            samples.append((round(decode_frame_index(frame) / 4), exposed_s))
    _, start_s = samples[0]
    for frame_index, exposed_s in samples:
        elapsed_frames = (exposed_s - start_s) / FRAME_PERIOD_S
        assert elapsed_frames == pytest.approx(round(elapsed_frames), abs=0.01)
        assert frame_index == round(elapsed_frames) % 8
