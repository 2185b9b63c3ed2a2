"""Load shedding in the perception process."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from edge.core.events import Frame, InferenceRequest
from edge.runtime.ipc import FrameRing, IpcChannels
from edge.runtime.perception import handle_requests
from sim.demo import DEMO_RIG

pytestmark = pytest.mark.realtime


@pytest.mark.fault_row(19)
@pytest.mark.parametrize(
    ("frame_ages_s", "classification_s", "expected_calls"),
    [([0], 0, ["classify", "grade"]), ([0], 0.06, ["classify"]), ([0.03, 0], 0, ["classify"]), ([0.3], 0, [])],
)
def test_grading_is_dropped_first_and_late_frames_are_discarded(frame_ages_s, classification_s, expected_calls):
    channels = IpcChannels(FrameRing(64, 64))
    calls = []

    def classify_frame(*_):
        calls.append("classify")
        time.sleep(classification_s)

    perception = SimpleNamespace(
        classify_frame=classify_frame, detect_hazards=lambda *_: [], grade_frame=lambda *_: calls.append("grade")
    )
    image = np.zeros((64, 64, 3), np.uint8)
    frames = [Frame(channels.frames.write_frame(image), time.monotonic() - age_s) for age_s in frame_ages_s]
    handle_requests(
        DEMO_RIG, perception, channels, [InferenceRequest(frame, True, True, None, None) for frame in frames]
    )
    assert calls == expected_calls
