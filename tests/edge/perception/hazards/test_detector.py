"""Frames of a drawn figure in a field, through the shipped network."""

import cv2
import numpy as np
import pytest

from edge.core.events import Corridor, Frame, HazardStatus, InferenceRequest
from edge.perception.pipeline import Perception
from models.spray.fallow_preset import FallowPreset
from models.spray.frame_classifier import FrameClassifier
from tests.edge.perception.hazards.scans import make_texture

PIXEL_M = 0.02
FIGURE_M = 5 + 3j


def draw_field(figure_positions_m=()):
    """Rows run north and columns east."""
    field = (make_texture(400, seed=0, contrast=40)[..., None] * (0.9, 1.2, 1.4)).astype(np.uint8)
    for position_m in figure_positions_m:
        column, row = round(position_m.imag / PIXEL_M), round(position_m.real / PIXEL_M)
        cv2.ellipse(field, (column, row + 12), (9, 17), 0, 0, 360, (70, 40, 30), cv2.FILLED)
        cv2.ellipse(field, (column, row - 4), (16, 10), 0, 0, 360, (40, 40, 200), cv2.FILLED)
        cv2.circle(field, (column, row - 9), 6, (20, 20, 25), cv2.FILLED)
    return field


def list_hazards(model, field):
    perception = Perception(model, None)
    hazard_by_id = {}
    for index in range(8):
        first_row = 170 + 8 * index
        pixel_from_ground = np.array([[0, 1 / PIXEL_M, 0], [1 / PIXEL_M, 0, -first_row], [0, 0, 1]])
        corridor = Corridor(complex(first_row * PIXEL_M, 3), 1, (0, 3.2), 1)
        classify = not isinstance(model, FrameClassifier)
        request = InferenceRequest(
            Frame(index, index / 15), classify, False, pixel_from_ground, corridor, scans_hazards=True
        )
        frame = field[first_row : first_row + 165, :300]
        if classify:
            perception.classify_frame(frame, request)
        hazard_by_id |= {hazard.track_id: hazard for hazard in perception.detect_hazards(frame, request)}
    return [hazard for hazard in hazard_by_id.values() if hazard.status != HazardStatus.WITHDRAWN]


@pytest.fixture(params=["spot", "paper"])
def model(request):
    return (
        FallowPreset()
        if request.param == "spot"
        else FrameClassifier(np.zeros((2, 64, 3)), 3, False, size_px=8, stride=20, window=4, land="cropland")
    )


def test_figure_is_one_hazard_at_its_position(model):
    (hazard,) = list_hazards(model, draw_field([FIGURE_M]))
    assert abs(hazard.position_m - FIGURE_M) < 0.35


def test_every_member_of_a_group_is_inside_a_hazard(model):
    positions_m = [complex(north_m, east_m) for north_m in (4.9, 6.4) for east_m in (1.6, 3, 4.4)]
    hazards = list_hazards(model, draw_field(positions_m))
    assert all(any(abs(each.position_m - figure_m) < each.radius_m for each in hazards) for figure_m in positions_m)


@pytest.mark.parametrize("paint_bgr", [(235, 235, 235), (30, 30, 190), (150, 80, 30), (30, 28, 28), (50, 130, 40)])
def test_car_is_a_hazard(model, paint_bgr):
    field = draw_field()
    cv2.rectangle(field, (50, 245, 200, 88), paint_bgr, cv2.FILLED)
    cv2.rectangle(field, (95, 252, 125, 74), (60, 45, 35), cv2.FILLED)
    cv2.rectangle(field, (125, 257, 75, 64), paint_bgr, cv2.FILLED)
    assert any(abs(each.position_m - (5.8 + 3j)) < each.radius_m + 1 for each in list_hazards(model, field))


def test_empty_field_has_no_hazard(model):
    assert list_hazards(model, draw_field()) == []


@pytest.mark.parametrize("level", [3, 250])
def test_blank_frame_has_no_hazard(model, level):
    assert list_hazards(model, np.full((400, 400, 3), level, np.uint8)) == []
