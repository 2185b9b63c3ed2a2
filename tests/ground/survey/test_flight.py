"""Selection of keyframes."""

import numpy as np

from ground.survey.flight import CandidateFrame, SurveyFlight
from ground.survey.frame_footprint import FrameFootprint
from sim.demo import DEMO_RIG
from sim.world.autopilot.autopilot import HOME


def make_candidate(north_m, image):
    camera = DEMO_RIG.camera.build_camera(64, 36)
    return CandidateFrame(
        FrameFootprint(camera, camera.compute_pixel_from_ground(north_m, 0, 5, (0, 0, 0))), image.copy
    )


def test_stationary_frozen_and_black_frames_are_not_keyframes():
    first, second, third = np.random.default_rng(0).integers(0, 255, (3, 36, 64, 3), np.uint8)
    candidates = [
        make_candidate(0, first),
        make_candidate(0.1, second),  # Stationary.
        make_candidate(2, first),  # Frozen.
        make_candidate(4, np.zeros_like(first)),
        make_candidate(6, third),
    ]
    flight = SurveyFlight("test", HOME, iter(candidates))
    assert np.array_equal([frame for _, frame in flight.iterate_keyframes(lambda *_: None)], [first, third])
    assert flight.warnings == ["2 frames were ignored as black, overexposed or frozen."]
