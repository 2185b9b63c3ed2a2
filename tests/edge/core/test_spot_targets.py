import cmath
import math

import numpy as np
import pytest
import shapely
from pytest import approx

from edge.core.events import CropGrid
from edge.core.perception_spec import PerceptionSpec
from edge.core.reasons import Reason
from edge.core.step import Core
from ground.reports.target_counts import TargetCounter
from models.spray.spot_settings import SpotSettings
from tests.support.core_harness import CoreHarness, make_job, make_rig

CELL_SIZE_M = 0.05
SETTINGS = SpotSettings(min_size_m=0.1, lead_m=0.2, trail_m=0.3)


def fly_over_targets(targets, heading=0.0, settings=SETTINGS, unknown=(), **options):
    """Each target is a square: (distance along the track, distance to the right, side in cells)."""
    harness = CoreHarness(make_rig(shortest_run_m=2), heading=heading, **options)
    spec = PerceptionSpec("field", 20, 4, False, (960, 540), spot=settings, cell_size_m=CELL_SIZE_M)
    harness.core = Core(harness.rig, spec, job=options.get("job"))
    counter = TargetCounter(settings)

    def draw_squares(squares, corner_cell):
        mask = np.zeros((60, 60), bool)
        for along_m, right_m, side in squares:
            first = complex(along_m, right_m) * cmath.rect(1 / CELL_SIZE_M, heading) - (side - 1) / 2 * (1 + 1j)
            row, column = round(first.real - corner_cell.real), round(first.imag - corner_cell.imag)
            mask[max(row, 0) : max(row + side, 0), max(column, 0) : max(column + side, 0)] = True
        return mask

    def substitute_grid(event):
        if not isinstance(event, CropGrid):
            return event
        centre_cell = cmath.rect((harness.speed * event.exposed_s + 1.2) / CELL_SIZE_M, heading)
        corner_cell = complex(round(centre_cell.real) - 30, round(centre_cell.imag) - 30)
        scores = draw_squares(targets, corner_cell).astype(np.float32)
        is_known = ~draw_squares(unknown, corner_cell)
        view_counts = np.full(scores.shape, 4, np.uint8)
        grid = CropGrid(event.exposed_s, corner_cell * CELL_SIZE_M, CELL_SIZE_M, scores, is_known, view_counts)
        counter.add_grid(grid)
        return grid

    harness.event_filter = substitute_grid
    log = harness.run_for(3.2)
    return harness, counter.count_targets(entry for _, decision in log for entry in decision.coverage_events)


def list_stretches_m(harness, state=Reason.CROP):
    """Return the start and end of each stretch of track in `state`, as one flat list."""
    edges_m = []
    for segment in harness.get_segments(state):
        if edges_m and abs(segment.start_m) - edges_m[-1] < 0.01:
            edges_m[-1] = abs(segment.end_m)
        else:
            edges_m += [abs(segment.start_m), abs(segment.end_m)]
    return edges_m


@pytest.mark.parametrize("heading", [0, 1, math.pi / 4, -2.5])
def test_any_target_in_the_swath_is_sprayed_with_its_lead_and_trail(heading):
    harness, counts = fly_over_targets([(4, 0.45, 2), (6, -0.8, 4), (8, 0, 2)], heading)
    assert list_stretches_m(harness) == approx([3.75, 4.35, 7.75, 8.35], abs=0.06)
    assert counts == {"sprayed": 2, "missed": 0, "undersized": 0, "min_size_m": 0.1}


def test_trail_continues_after_the_grid_has_left_the_target():
    harness, _ = fly_over_targets([(4, 0, 2)], settings=SpotSettings(0.1, 0, 2))
    assert list_stretches_m(harness) == approx([3.95, 6.05], abs=0.04)


def test_valve_stays_open_across_a_gap_that_is_too_short_to_reopen_in():
    harness, _ = fly_over_targets([(4, 0, 2), (4.75, 0, 2)])
    assert list_stretches_m(harness) == approx([3.75, 5.1], abs=0.04)


def test_undersized_and_unknown_ground_is_not_sprayed_and_is_not_recorded_as_free_of_targets():
    harness, counts = fly_over_targets([(4, 0.3, 1)], unknown=[(8, -0.4, 3)])
    assert not harness.get_segments()
    assert counts == {"sprayed": 0, "missed": 0, "undersized": 1, "min_size_m": 0.1}
    for state, position_m in (Reason.TARGET_TOO_SMALL, 4), (Reason.UNKNOWN_GROUND, 8):
        start_m, end_m = list_stretches_m(harness, state)
        assert position_m - 0.5 < start_m < position_m < end_m < position_m + 0.5


def test_target_outside_the_boundary_is_neither_sprayed_nor_counted():
    job = make_job(shapely.box(-50, -50, 50, 11), dose=None)
    harness, counts = fly_over_targets([(3, 0, 4), (11.5, 0, 4)], job=job, height_m=3)
    assert list_stretches_m(harness) == approx([2.7, 3.4], abs=0.06)
    assert (counts["sprayed"], counts["missed"]) == (1, 0)


def test_target_that_is_seen_too_late_is_counted_as_missed():
    harness, counts = fly_over_targets([(0.55, 0, 2)], settings=SpotSettings(0.1, 0, 0))
    assert not harness.get_segments()
    assert (counts["sprayed"], counts["missed"]) == (0, 1)
