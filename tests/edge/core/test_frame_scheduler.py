"""Which frames are sent to perception."""

import numpy as np
import pytest

from edge.core.frame_scheduler import PerceptionSpec
from edge.core.step import Core
from tests.support.core_harness import CoreHarness


@pytest.mark.parametrize(("height_m", "speed", "stride"), [(19, 2, 20), (10, 4, 7), (3, 4, 1)])
def test_stride_decreases_when_cells_need_more_views(height_m, speed, stride):
    requests = [
        decision.inference_request
        for _, decision in CoreHarness(speed=speed, height_m=height_m).run_for(4)
        if decision.inference_request
    ]
    assert set(np.diff([request.frame.index for request in requests if request.classify])) == {stride}
    assert set(np.diff([request.frame.index for request in requests if request.grade])) == {20}


@pytest.mark.parametrize(("speed", "strides"), [(3, (2, 2)), (3.5, (1, 2)), (4.5, (1, 1))])
def test_consecutive_frames_are_used_only_below_the_minimum_view_count(speed, strides):
    for hurried_views, stride in zip((0, 3), strides, strict=True):
        harness = CoreHarness(speed=speed, height_m=3.5)
        harness.core = Core(harness.rig, PerceptionSpec("field", 20, 4, False, (960, 540), hurried_views))
        assert set(
            np.diff(
                [
                    decision.inference_request.frame.index
                    for _, decision in harness.run_for(1)
                    if decision.inference_request
                ]
            )
        ) == {stride}


def test_grading_waits_for_a_frame_that_is_not_classified():
    harness = CoreHarness(speed=3, height_m=3.5)
    harness.core = Core(harness.rig, PerceptionSpec("field", 20, 4, True, (960, 540), max_grade_delay_frames=3))
    requests = [decision.inference_request for _, decision in harness.run_for(4) if decision.inference_request]
    graded = [request for request in requests if request.grade]
    assert len(graded) >= 5
    assert not any(request.classify for request in graded[1:])
