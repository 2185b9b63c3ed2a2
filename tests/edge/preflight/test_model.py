"""The checks of the spray model's scores and decision span."""

from dataclasses import replace

import pytest

from edge.preflight.model import check_model_scores, report_decision_span
from edge.preflight.result import FAIL, NOT_TESTED, PASS
from models.spray.serialization import load_classifier


@pytest.mark.parametrize(
    ("scores", "expected_status"),
    [
        ({"balanced_accuracy": 0.5, "accuracy": 0.95}, FAIL),
        ({"balanced_accuracy": 0.9}, PASS),
        ({"balanced_accuracy": None}, NOT_TESTED),
        ({}, NOT_TESTED),
    ],
)
def test_status_follows_held_out_balanced_accuracy(spray_model_paths, scores, expected_status):
    model = replace(load_classifier(spray_model_paths["field"]), scores=scores)
    assert check_model_scores(model).status is expected_status


def test_paper_decision_span_is_distance_flown_over_frame_window(spray_model_paths):
    detail = report_decision_span(load_classifier(spray_model_paths["paper"]), speed_m_s=4, frame_rate_hz=30).detail
    assert "over 8.0 m of flight" in detail
    assert "every 2.7 m" in detail
