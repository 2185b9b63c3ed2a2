"""The camera's colour checks."""

import cv2
import numpy as np
import pytest

from edge.preflight.camera import check_ground_colour, check_red_card
from edge.preflight.result import FAIL, PASS


@pytest.mark.fault_row(5)
@pytest.mark.parametrize(
    ("bgr", "expected_status", "expected_text"),
    [((30, 30, 200), PASS, "is red"), ((200, 30, 30), FAIL, "swapped"), ((90, 90, 90), FAIL, "not red")],
)
def test_red_card_detects_channel_order(bgr, expected_status, expected_text):
    result = check_red_card(np.full((90, 160, 3), bgr, np.uint8))
    assert result.status is expected_status
    assert expected_text in result.detail


@pytest.mark.fault_row(5)
def test_false_colour_image_fails_and_real_ground_passes(shared_directory):
    results = {
        path.parent.name: check_ground_colour(cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_8))
        for path in (shared_directory / "data/aerial").rglob("*.jpg")
    }
    assert "false-colour" in results.pop("wrong-camera-seneca").detail
    assert {result.status for result in results.values()} == {PASS}
