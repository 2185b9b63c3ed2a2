import numpy as np
import pytest

from edge.perception.hazards.motion import MotionDetector
from tests.edge.perception.hazards.scans import FIELD, PIXEL_M, make_scan, make_texture


def paste_object(row, column, side_px=14, seed=1):
    field = FIELD.copy()
    field[row : row + side_px, column : column + side_px] = make_texture(side_px, seed, contrast=250)
    return field


def compare_fields(earlier, later):
    detector = MotionDetector()
    assert detector.find_moving_objects(make_scan(0, earlier)) is None
    return detector.find_moving_objects(make_scan(0.2, later))


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize(("north_px", "east_px"), [(0, 5), (4, -4), (-3, 9)])
def test_object_that_crosses_the_track_is_detected(north_px, east_px, seed):
    later = paste_object(90 + north_px, 80 + east_px, seed=seed)
    detections = compare_fields(paste_object(90, 80, seed=seed), later)
    assert detections
    assert all(abs(each.position_m - complex(97 + north_px, 87 + east_px) * PIXEL_M) < 0.5 for each in detections)


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(paste_object(82, 80), id="parallax of a tall crown"),
        pytest.param(paste_object(106, 80), id="the aircraft's shadow"),
        pytest.param(np.roll(paste_object(90, 80), (2, 5), axis=(0, 1)), id="pose error"),
        pytest.param((paste_object(90, 80) * 0.6).astype(np.uint8), id="exposure"),
        pytest.param((paste_object(90, 80) * np.clip(np.arange(400) / 20 - 3.5, 0.4, 1)).astype(np.uint8), id="cloud"),
    ],
)
def test_static_scene_has_no_moving_object(later):
    assert compare_fields(paste_object(90, 80), later) == []
