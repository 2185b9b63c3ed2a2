"""The timing of each nozzle's valve at the edges of crop and of sprayed ground."""

import cmath
import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.core.coverage import CoverageMap
from edge.core.events import SwathSegment
from firmware_bridge import events as telemetry
from tests.support.core_faults import (
    follow_trajectory,
    override_fields,
)
from tests.support.core_harness import HOME, CoreHarness, make_boom_rig, make_job, make_rig
from tests.support.core_jobs import SPRAY_EVERYWHERE, WITHOUT_DROPLETS, build_footprint, make_job_harness


@given(st.floats(1, 9), st.floats(-math.pi, math.pi), st.floats(0, 0.3), st.floats(0, 0.3), st.floats(-0.5, 0.5))
@settings(max_examples=40)
def test_liquid_starts_and_stops_at_crop_edges(speed, heading, open_delay_s, close_delay_s, forward_m):
    nozzle = {"open_delay_s": open_delay_s, "close_delay_s": close_delay_s, "offset_m": (forward_m, 0, 0.3)}
    harness = CoreHarness(make_rig(nozzle), [(5.03, 9.11), (13.57, 17.29)], speed, heading)
    harness.run_for(20 / speed)
    landed_m = (np.array(harness.get_switch_times_s()) + [open_delay_s, close_delay_s] * 2) * speed + forward_m
    assert landed_m == pytest.approx([5.03, 9.11, 13.57, 17.29], abs=0.01)


def test_runs_below_the_minimum_length_do_not_switch_the_valve():
    harness = CoreHarness(crop_m=[(3, 3.25), (6, 9), (9.25, 12)])
    harness.run_for(4)
    assert np.add(harness.get_switch_times_s(), [0.12, 0.08]) * 4 == pytest.approx([6, 12], abs=0.01)


@pytest.mark.fault_row(17)
@pytest.mark.parametrize("yaw", [math.pi / 2, math.pi])
def test_sideways_and_backward_flight_switch_at_the_same_edges(yaw):
    harness = CoreHarness(make_rig({"offset_m": (-0.5, 0, 0)}), [(5, 9)], speed=2, height_m=8)
    harness.event_filter = override_fields(telemetry.Attitude, angles_rad=(0, 0, yaw))
    harness.run_for(6)
    assert np.add(harness.get_switch_times_s(), [0.12, 0.08]) * 2 - 0.5 * math.cos(yaw) == pytest.approx(
        [5, 9], abs=0.01
    )


@pytest.mark.fault_row(17)
@pytest.mark.parametrize(("sideways_m", "sprays_again"), [(0, False), (0.3, False), (1, True)])
def test_reversing_skips_sprayed_ground_but_sprays_the_next_lane(sideways_m, sprays_again):
    """Out to 12 m, a stop at 6 s, and back."""

    def reverse_course(event):
        if not isinstance(event, telemetry.Position):
            return event
        phase = math.pi * event.at_s / 12
        position = HOME.to_lat_lon_deg(complex(12 * math.sin(phase), sideways_m * min(max(event.at_s - 5.5, 0), 1)))
        return telemetry.Position(event.at_s, *position, 5, (math.pi * math.cos(phase), 0, 0))

    harness = CoreHarness(crop_m=[(2, 99)])
    harness.event_filter = reverse_course
    assert all(decision.open for at_s, decision in harness.run_for(5) if at_s > 1)
    assert harness.run_for(1)[-1][1].reason == "speed"
    return_reasons = {decision.reason for at_s, decision in harness.run_for(5) if at_s > 7}
    assert return_reasons == ({"crop"} if sprays_again else {"already sprayed"})


def test_each_section_switches_at_its_own_crop_edge():
    harness = make_job_harness(rig=make_boom_rig(**WITHOUT_DROPLETS))
    north_m, east_m = np.meshgrid(*[np.arange(-40, 40, 0.2)] * 2, indexing="ij")
    harness.spray_scores = np.clip(0.5 + (3 - np.abs(north_m - 2 * east_m - 12)) / 1.2, 0, 1).astype(np.float32)
    harness.run_for(5)
    for index, east_m in enumerate((-0.75, -0.25, 0.25, 0.75)):
        landed_m = np.add(harness.get_switch_times_s(1 << index), [0.12, 0.08]) * 4
        assert landed_m == pytest.approx(np.array([9, 15]) + 2 * east_m, abs=0.03)
    assert harness.get_switch_times_s() == [harness.get_switch_times_s(1)[0], harness.get_switch_times_s(8)[1]]


@pytest.mark.parametrize("heading", [0.4, 0.9, 2.2, -1.1, -2.6])
def test_wake_time_is_in_the_future_when_a_boom_crosses_edges_obliquely(heading):
    harness = make_job_harness(rig=make_boom_rig(droplets=None), crop_m=[(2, 6), (9, 14)], heading=heading)
    assert all(decision.wake_at_s > now_s for now_s, decision in harness.run_for(3))


@pytest.mark.fault_row(24)
@pytest.mark.parametrize("shortest_run_m", [0.4, 2.5])
def test_crossing_sprayed_ground_causes_no_double_dose_or_chatter(shortest_run_m):
    def compute_loop_position(time_s):
        """North for 24 m, three quarters of a circle, and west across the first leg."""
        turned = min(max(time_s - 6, 0) * 4 / 12, 1.5 * math.pi)
        straight_m = min(time_s, 6) * 4 + 12j + -1j * max(time_s - 6 - 4.5 * math.pi, 0) * 4
        return straight_m - 12j * cmath.exp(1j * turned)

    rig = make_boom_rig(**WITHOUT_DROPLETS, spray={"enable_channel": 8, "shortest_run_m": shortest_run_m})
    harness = make_job_harness(make_job(**SPRAY_EVERYWHERE), rig)
    harness.event_filter = follow_trajectory(compute_loop_position)
    harness.run_for(26)
    assert [len(harness.get_switch_times_s(1 << index)) for index in range(4)] == [3] * 4
    wetted = [build_footprint(strip) for strip in harness.get_segments()]
    assert sum(shape.area for shape in wetted) - shapely.union_all(wetted).area < 1.2  # the crossing is 4 m²
    assert sum(build_footprint(strip).area for strip in harness.get_segments("already sprayed")) == pytest.approx(
        4, abs=0.5
    )


@pytest.mark.parametrize(("spacing_m", "reason"), [(2.1, "already sprayed"), (3.3, "already sprayed"), (3.7, "crop")])
def test_overlap_with_an_earlier_pass_is_limited_to_overlap_m(spacing_m, reason):
    earlier = CoverageMap()
    earlier.rasterize_segments(
        [SwathSegment(0, "crop", 0, 1, complex(0, spacing_m), complex(20, spacing_m), 4, 0, True)]
    )
    harness = make_job_harness(make_job(dose=None, **SPRAY_EVERYWHERE), make_rig({"swath_m": 4}))
    harness.pending_events += earlier.export_tiles()
    assert harness.run_for(2)[-1][1].reason == reason
