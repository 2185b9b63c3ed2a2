"""Liquid stays on allowed ground."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.core.geofence import Geofence
from firmware_bridge import events as telemetry
from tests.support.core_harness import HOME, make_boom_rig, make_job
from tests.support.core_jobs import SPRAY_EVERYWHERE, build_footprint, make_job_harness

POSITIONS = st.tuples(st.floats(-30, 30), st.floats(-30, 30))


@given(st.floats(2, 8), st.floats(-math.pi, math.pi), st.floats(-3, 3), st.floats(-4, 4), st.floats(0.01, 6))
@settings(max_examples=20)
def test_run_out_after_any_command_stays_clear_of_an_exclusion(speed, heading, wind, lateral_m, size_m):
    middle = cmath.rect(1, heading) * complex(22, lateral_m)
    hole = shapely.Point(middle.imag, middle.real).buffer(size_m, 1)
    harness = make_job_harness(make_job(shapely.box(-99, -99, 99, 99) - hole), speed=speed, heading=heading)
    harness.wind_m_s = wind, wind
    harness.run_for(38 / speed)
    run_on = cmath.rect(speed * 0.33, heading)  # the lease
    strips = [replace(segment, end_m=segment.end_m + run_on) for segment in harness.get_segments()]
    assert min(hole.distance(build_footprint(strip)) for strip in strips) > 0.3 + 0.25
    assert {strip.nozzle_index for strip in strips if (strip.end_m / run_on).real * abs(run_on) > 36} == {
        0,
        1,
        2,
        3,
    }


def test_low_gps_accuracy_widens_the_margin():
    def measure_stop_position_m(sigma_m):
        harness = make_job_harness(make_job(shapely.box(-50, -50, 50, 25)))
        harness.pending_events.append(telemetry.GpsAccuracy(0, sigma_m))
        harness.run_for(7)
        return max(strip.end_m.real for strip in harness.get_segments())

    assert measure_stop_position_m(0.02) - measure_stop_position_m(2.1) == pytest.approx(6, abs=0.3)


@pytest.mark.fault_row(23)
@pytest.mark.parametrize("seed", range(3))
def test_gps_noise_along_a_boundary_causes_no_violation_or_chatter(seed):
    rig = make_boom_rig(8, spray={"enable_channel": 8, "position_error_m": 1.5})
    harness, rng = (
        make_job_harness(make_job(shapely.box(-99, -99, 4.2, 999), **SPRAY_EVERYWHERE), rig),
        np.random.default_rng(seed),
    )
    error_m = [0.0]

    def add_position_noise(event):
        if not isinstance(event, telemetry.Position):
            return event
        error_m.append(0.97 * error_m[-1] + rng.normal(0, 0.04))
        return replace(event, lon_deg=HOME.to_lat_lon_deg(complex(0, error_m[-1]))[1])

    harness.event_filter = add_position_noise
    harness.run_for(40)
    assert np.ptp(error_m) > 0.6  # more than a nozzle's width, so one of them sits on the margin
    assert max(build_footprint(strip).bounds[2] for strip in harness.get_segments()) + 1.5 < 4.2
    switches = [len(harness.get_switch_times_s(1 << index)) for index in range(8)]
    assert (switches[0], switches[7], max(switches) <= 2) == (1, 0, True)


@given(st.lists(st.tuples(POSITIONS, st.floats(0, 3), st.floats(0.05, 4)), min_size=1, max_size=12))
def test_clearance_matches_direct_shapely_geometry(queries):
    allowed = shapely.Point(0, 0).buffer(28) - shapely.box(3, -40, 3.05, 5) - shapely.Point(-9, 9).buffer(4)
    fence = Geofence(allowed.wkt)
    for (north_m, east_m), length_m, clearance_m in queries:
        line = shapely.LineString([(east_m, north_m), (east_m + length_m, north_m + 0.01)])
        start = complex(north_m, east_m)
        clear = allowed.contains(line) and allowed.boundary.distance(line) >= clearance_m
        assert fence.check_clearance([start], [start + 0.01 + length_m * 1j], [clearance_m]) == [clear]
