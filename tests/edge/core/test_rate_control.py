"""The application rate and its limits."""

import numpy as np
import pytest

from edge.core.events import Grade
from tests.support.core_faults import follow_trajectory
from tests.support.core_harness import make_boom_rig, make_job
from tests.support.core_jobs import (
    SPRAY_EVERYWHERE,
    WITHOUT_DROPLETS,
    build_footprint,
    compute_dose_l_ha,
    make_job_harness,
)


@pytest.mark.parametrize("speed", [2, 4, 8])
def test_pump_pwm_follows_ground_speed(speed):
    harness = make_job_harness(make_job(**SPRAY_EVERYWHERE), speed=speed)
    decision = harness.run_for(4)[-1][1]
    flow_l_min = np.interp(decision.pump_pwm, *zip(*harness.rig.nozzles[0].flow_curve, strict=True))
    assert flow_l_min / 60 / (speed * 0.5) * 1e4 == pytest.approx(30, rel=0.02)
    assert compute_dose_l_ha(harness.get_segments()) == pytest.approx(30, rel=0.02)


@pytest.mark.parametrize("speed", [1.4, 11.5])
def test_unachievable_rate_closes_the_nozzles(speed):
    assert make_job_harness(speed=speed).run_for(2)[-1][1].reason == "dose out of reach"


@pytest.mark.parametrize("braking", [0.5, 1.5, 2.5])
def test_dose_stays_below_the_label_maximum_while_braking(braking):
    harness = make_job_harness(
        make_job(dose={"max_l_ha": 30, "l_ha": 30}, **SPRAY_EVERYWHERE), make_boom_rig(**WITHOUT_DROPLETS)
    )
    harness.event_filter = follow_trajectory(lambda time_s: 8 * time_s - braking * max(time_s - 2, 0) ** 2 / 2 + 0j)
    harness.run_for(2 + 7.9 / braking)
    doses = [compute_dose_l_ha([strip]) for strip in harness.get_segments() if build_footprint(strip).area > 0.05]
    assert 28 < max(doses) <= 30


def test_constant_flow_sprays_only_at_the_matching_speed():
    rig = make_boom_rig(flow_l_min=0.36, pump=None)
    assert [make_job_harness(rig=rig, speed=speed).run_for(1)[-1][1].open for speed in (3.5, 4, 4.6)] == [
        False,
        True,
        False,
    ]


def test_rate_follows_the_grade_and_low_confidence_uses_the_base_rate():
    dose = {"max_l_ha": 50, "l_ha": 25, "by_grade": {"low": 40, "medium": 30, "high": 0}}
    harness = make_job_harness(make_job(dose=dose, **SPRAY_EVERYWHERE), make_boom_rig(**WITHOUT_DROPLETS))
    zones = [("medium", 0.9), ("Low", 0.9), ("unknown", 1), ("high", 0.9), ("low", 0.4)]
    for north_m in range(4, 100, 2):
        harness.pending_events.append(Grade(harness.now_s, complex(north_m, 0), 2, *zones[north_m // 20]))
        harness.run_for(0.5)
    harness.run_for(8)
    middles = [
        [segment for segment in harness.get_segments() if abs(segment.start_m.real - north_m) < 4]
        for north_m in range(10, 120, 20)
    ]
    assert [compute_dose_l_ha(strips) if strips else 0 for strips in middles] == pytest.approx(
        [30, 40, 25, 0, 25, 25], rel=0.02
    )
