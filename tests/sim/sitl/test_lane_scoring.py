"""Scoring of each nozzle against the ground under its own swath."""

import math

import numpy as np
import pytest

from sim.demo import DEMO_RIG
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig
from sim.sitl.lane_scoring import get_open_spans, score_nozzles
from sim.world.camera import Site
from sim.world.flight_renderer import compute_ground_truth
from sim.world.scoring import compute_spray_score
from sim.world.vehicle import VehicleState

# Flying east at 4 m/s along north = 5 m, from east = 2 m to 38 m.
STATES = [(100 + step / 100, VehicleState(5, 2 + step * 0.04, 5, (0, 0, math.pi / 2))) for step in range(900)]
BOOM = make_boom_rig(BOOM_PRESETS["wide"], 4, 4, 10, has_flow_meter=False)


def create_site(crop_rows, crop_columns):
    mask = np.zeros((100, 400), np.uint8)
    mask[crop_rows, crop_columns] = 1
    return Site(np.zeros((*mask.shape, 3), np.uint8), mask, 0.1)


def test_each_section_is_scored_against_its_own_swath():
    site = create_site(slice(0, 41), slice(None))  # crop only under the left, northern nozzle
    always = get_open_spans([0])
    never = get_open_spans([])

    def compute_accuracy(*spans_s):
        return score_nozzles(site, BOOM, BOOM.nozzles, STATES, spans_s).balanced_accuracy

    assert compute_accuracy(always, never, never, never) == 1
    assert compute_accuracy(always, always, always, always) == 0.5
    assert compute_accuracy(never, never, never, always) == pytest.approx(1 / 3, abs=0.001)


def test_a_single_nozzle_has_the_same_score_as_in_a_replay():
    site = create_site(slice(None), slice(100, 250))
    spans_s = get_open_spans([101.5, 105, 108])
    expected = compute_spray_score(compute_ground_truth(site, DEMO_RIG, STATES), spans_s, DEMO_RIG.nozzle)
    assert 0.5 < expected.balanced_accuracy < 0.9
    assert score_nozzles(site, DEMO_RIG, DEMO_RIG.nozzles, STATES, [spans_s]) == expected
