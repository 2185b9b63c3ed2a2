"""A sensitive area's buffer closes the nozzles while the wind may blow towards it."""

import cmath
import math
import random
from dataclasses import replace

import pytest
import shapely

from calibration.geometry.position import to_xy
from edge.config.job import SensitiveArea
from edge.core.downwind_buffer import DownwindBuffers, build_buffer_area, compute_downwind_sector
from edge.core.reasons import Reason
from edge.core.wind import WIND_HISTORY_S, WindSelector, build_stated_wind
from firmware_bridge.events import WindEstimate
from tests.support.core_harness import CoreHarness, make_job, make_rig

STREAM = SensitiveArea(name="Stream", wkt="LINESTRING (15 -100, 15 100)", downwind_buffer_m=20)  # 15 m to the east


def create_harness(wind_m_s):
    job = make_job(dose=None, spray="everywhere", sensitive_areas=[STREAM])
    harness = CoreHarness(make_rig(drift="none", position_error_m=0.3), height_m=2.5, job=job)
    harness.wind_m_s = wind_m_s
    return harness


@pytest.mark.parametrize(
    ("wind_m_s", "expected_reason"),
    [
        ((0, 3), Reason.DOWNWIND_BUFFER),
        ((3, 0), Reason.DOWNWIND_BUFFER),  # along the stream: a gust can turn it towards the stream
        ((0, -1), Reason.DOWNWIND_BUFFER),  # too light to have a direction
        ((0, -2.2), Reason.DOWNWIND_BUFFER),  # a lull can make it calm
        ((0, 0), Reason.DOWNWIND_BUFFER),
        ((0, -3), Reason.CROP),
    ],
)
def test_the_buffer_applies_unless_the_wind_blows_clearly_away(wind_m_s, expected_reason):
    assert create_harness(wind_m_s).run_for(0.5)[-1][1].reason == expected_reason


def test_a_shift_towards_the_area_closes_the_valve_at_the_next_plan():
    harness = create_harness((0, -3))
    assert harness.run_for(0.5)[-1][1].open
    harness.wind_m_s = 0, 3
    assert not any(decision.open for at_s, decision in harness.run_for(1) if at_s > 0.6)
    assert harness.get_segments(Reason.DOWNWIND_BUFFER)


def test_a_statement_that_contradicts_the_estimate_blocks_spraying():
    harness = create_harness((0, -3))
    harness.pending_events.append(build_stated_wind(2, 270, math.inf))
    assert harness.run_for(0.5)[-1][1].reason == Reason.DOWNWIND_BUFFER


def test_a_variable_wind_has_no_sector_until_it_has_been_steady():
    selector = WindSelector(limit_m_s=5)
    estimate = WindEstimate(0, (0, 3))
    sectors = {}
    for now_s in range(round(WIND_HISTORY_S) + 3):
        selector.handle_event(replace(estimate, at_s=now_s, velocity_m_s=(0, -3)) if now_s else estimate)
        selector.update(now_s)
        sectors[now_s] = compute_downwind_sector(selector.list_recent_winds(now_s))
    assert [now_s for now_s, sector in sectors.items() if sector is None] == list(range(1, round(WIND_HISTORY_S) + 1))
    selector.update(100)
    assert compute_downwind_sector(selector.list_recent_winds(100)) is None


@pytest.mark.parametrize(("change_m_s2", "has_sector"), [(0, True), (0.3, True), (-0.3, False)])
def test_a_dropping_estimate_loses_its_sector_before_it_reaches_the_minimum_speed(change_m_s2, has_sector):
    selector = WindSelector(limit_m_s=6)
    for now_s in range(5):
        selector.handle_event(WindEstimate(now_s, (0, 4 + change_m_s2 * now_s)))
        selector.update(now_s)
    assert compute_downwind_sector(selector.candidates)
    assert bool(compute_downwind_sector(selector.list_recent_winds(4))) == has_sector


def test_the_sector_leads_a_veering_estimate():
    selector = WindSelector(limit_m_s=6)
    for now_s in range(5):
        wind = cmath.rect(4, 0.1 * now_s)
        selector.handle_event(WindEstimate(now_s, (wind.real, wind.imag)))
        selector.update(now_s)
    lagging_sector = compute_downwind_sector(selector.candidates)
    assert compute_downwind_sector(selector.list_recent_winds(4)).last_rad > lagging_sector.last_rad + 0.15


def test_an_unknown_position_is_blocked():
    buffers = DownwindBuffers([STREAM], nozzle_count=1, holdoff_s=0)
    buffers.update_blocks(0, [-3j], [complex(math.nan, 0)], [0j], [1])
    assert buffers.is_blocked == [True]


@pytest.mark.parametrize("seed", range(5))
def test_the_planned_buffer_is_the_ground_that_the_core_blocks(seed):
    rng = random.Random(seed)
    shape = shapely.GeometryCollection([shapely.box(0, 0, 9, 5) - shapely.box(2, 2, 7, 6), shapely.Point(-9, 8)])
    areas = [SensitiveArea(name="Garden", wkt=shape.wkt, downwind_buffer_m=10)]
    winds = [cmath.rect(rng.uniform(1, 5), rng.uniform(0, math.tau))]
    planned_area = build_buffer_area(areas, winds)
    positions = [complex(rng.uniform(-15, 20), rng.uniform(-20, 20)) for _ in range(200)]
    buffers = DownwindBuffers(areas, len(positions), holdoff_s=0)
    buffers.update_blocks(0, winds, positions, positions, [0.001] * len(positions))
    assert any(buffers.is_blocked)
    for position, is_blocked in zip(positions, buffers.is_blocked, strict=True):
        point = shapely.Point(to_xy(position))
        assert is_blocked == planned_area.contains(point) or planned_area.boundary.distance(point) < 0.05
