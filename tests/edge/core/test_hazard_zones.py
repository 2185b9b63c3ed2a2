from dataclasses import replace

import numpy as np
import pytest
import shapely

from edge.core.events import Hazard, HazardStatus, SwathSegment
from edge.core.perception_spec import PerceptionSpec
from edge.core.reasons import Reason
from edge.core.step import Core
from edge.recording.codec import decode_entry, encode_entry
from edge.recording.schema import ControlStep
from tests.support.core_harness import CoreHarness, make_boom_rig, make_job, make_rig

PERSON = Hazard(exposed_s=0, track_id=1, status=HazardStatus.CONFIRMED, position_m=8 + 0j, radius_m=0.4)


def fly_past(hazard, harness=None, duration_s=4):
    harness = harness or CoreHarness()
    harness.pending_events.append(hazard)
    harness.run_for(duration_s)
    return harness


def measure_gap_m(harness, position_m):
    """Return the distance from `position_m` to the nearest sprayed ground."""
    strips = [
        shapely.LineString([(each.start_m.real, each.start_m.imag), (each.end_m.real, each.end_m.imag)]).buffer(
            each.width_m / 2, cap_style="flat"
        )
        for each in harness.get_segments()
    ]
    return shapely.distance(shapely.Point(position_m.real, position_m.imag), strips).min()


@pytest.mark.parametrize("speed_m_s", [2.5, 7])
@pytest.mark.parametrize("clearance_m", [1, 2])
def test_liquid_stays_clear_before_and_after_one_report(speed_m_s, clearance_m):
    harness = fly_past(PERSON, CoreHarness(make_rig(hazard_clearance_m=clearance_m), speed=speed_m_s), 5.5)
    assert 0.4 + clearance_m <= measure_gap_m(harness, PERSON.position_m) < 0.6 + clearance_m + 0.07 * speed_m_s
    assert len(harness.get_switch_times_s()) == 3
    assert harness.get_segments(Reason.HAZARD)
    assert harness.core.status.hazard_stop_count == 1


def test_blanket_job_closes_only_the_sections_that_are_near():
    harness = CoreHarness(make_boom_rig(count=8), job=make_job(spray="everywhere"), height_m=3)
    fly_past(replace(PERSON, position_m=10 + 2j), harness)
    assert {segment.nozzle_index for segment in harness.get_segments(Reason.HAZARD)} == {4, 5, 6, 7}
    assert measure_gap_m(harness, 10 + 2j) >= 1.4


@pytest.mark.parametrize(("wind_east_m_s", "is_stopped"), [(2, True), (-2, False)])
def test_clearance_is_larger_downwind(wind_east_m_s, is_stopped):
    harness = CoreHarness()
    harness.wind_m_s = 0, wind_east_m_s
    fly_past(replace(PERSON, position_m=8 + 3j), harness)
    assert bool(harness.get_segments(Reason.HAZARD)) == is_stopped


def test_path_of_a_walker_is_kept_clear():
    harness = fly_past(replace(PERSON, position_m=8 + 3j, velocity_m_s=-1.5j))
    assert measure_gap_m(harness, 8 + 0j) >= 1.4


def test_withdrawn_hazard_reopens_the_valve_and_is_not_announced():
    harness = fly_past(replace(PERSON, status=HazardStatus.SUSPECTED), duration_s=1.7)
    assert harness.log[-1][1].reason == Reason.HAZARD
    fly_past(replace(PERSON, status=HazardStatus.WITHDRAWN), harness, 0.1)
    assert harness.log[-1][1].open
    assert harness.core.status.hazard_stop_count == 0


@pytest.mark.parametrize("profile", ["field", "paper"])
@pytest.mark.parametrize("hazard_stop", [True, False])
def test_ground_is_scanned_several_times_unless_the_stop_is_off(profile, hazard_stop):
    harness = CoreHarness(make_rig(hazard_stop=hazard_stop))
    harness.core = Core(harness.rig, PerceptionSpec(profile, 20, 4, False, (960, 540), detects_hazards=True))
    requests = [decision.inference_request for _, decision in harness.run_for(2) if decision.inference_request]
    scanned_m = [request.corridor.start_m.real for request in requests if request.scans_hazards]
    assert np.diff(scanned_m).max() < 0.45 if hazard_stop else not scanned_m


def test_hazard_and_its_image_are_stored_in_the_record():
    hazard = replace(PERSON, velocity_m_s=1j, evidence="movement", jpeg=np.uint8([255, 216, 255]))
    decision = next(
        decision
        for _, decision in fly_past(hazard).log
        if any(isinstance(entry, SwathSegment) and entry.state == Reason.HAZARD for entry in decision.coverage_events)
    )
    step = decode_entry(encode_entry(ControlStep(0, (hazard,), decision, True, 0, 1, 0)))
    stored = step.events[0]
    assert (stored.status, stored.position_m, stored.velocity_m_s) == (HazardStatus.CONFIRMED, 8, 1j)
    assert stored.jpeg.tolist() == [255, 216, 255]
    assert step.decision.coverage_events == decision.coverage_events
