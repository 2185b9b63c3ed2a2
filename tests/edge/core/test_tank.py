"""The tank level and the flow meter's faults."""

import math
from dataclasses import replace

import pytest

from edge.core.events import CoverageCheckpoint, TankRefilled
from firmware_bridge import events as telemetry
from tests.support.core_faults import (
    override_fields,
)
from tests.support.core_harness import CoreHarness, build_rc_channels, make_boom_rig, make_job
from tests.support.core_jobs import (
    SPRAY_EVERYWHERE,
    make_job_harness,
)


def make_harness_without_level(rig):
    harness = CoreHarness(rig, job=make_job(), height_m=3)
    harness.pending_events = [event for event in harness.pending_events if not isinstance(event, TankRefilled)]
    return harness


def test_an_unknown_level_inhibits_spraying_until_it_is_stated():
    harness = make_harness_without_level(make_boom_rig())
    steps = harness.run_for(1.5)
    assert {decision.reason for _, decision in steps} == {"tank level unknown"}
    assert {
        entry.level_l
        for _, decision in steps
        for entry in decision.coverage_events
        if isinstance(entry, CoverageCheckpoint)
    } <= {None}
    harness.pending_events.append(TankRefilled(5))
    assert harness.run_for(1.5)[-1][1].open
    harness.pending_events.append(TankRefilled(math.nan))
    assert harness.run_for(0.1)[-1][1].reason == "tank level unknown"


def test_a_rig_without_a_tank_section_needs_no_level():
    assert make_harness_without_level(make_boom_rig(tank=None)).run_for(1.5)[-1][1].open


@pytest.mark.fault_row(24)
def test_level_falls_by_the_dose_and_a_disarmed_refill_restores_it():
    rig = make_boom_rig(tank={"capacity_l": 0.3, "reserve_l": 0.2, "refill_channel": 7})
    harness = make_job_harness(make_job(**SPRAY_EVERYWHERE), rig)
    assert harness.run_for(8)[-1][1].reason == "tank empty"
    assert sum(strip.volume_l for strip in harness.get_segments()) == pytest.approx(0.1, abs=0.003)
    assert len(harness.get_switch_times_s()) == 2

    def cycle_refill_switch(armed):
        for pwm in (1000, 1900):
            set_switch = override_fields(telemetry.RcChannels, pwm=(1500,) * 6 + (pwm, 1900))
            set_armed = override_fields(telemetry.Heartbeat, armed=armed)
            harness.event_filter = lambda event, first=set_switch, second=set_armed: second(first(event))
            harness.run_for(0.3)
        harness.event_filter = lambda event: event
        return harness.run_for(3)[-1][1].reason

    assert [cycle_refill_switch(armed=True), cycle_refill_switch(armed=False)] == ["tank empty", "crop"]


@pytest.mark.parametrize(
    ("flow_ratio", "reason"), [(0.7, "flow mismatch"), (0.87, "crop"), (1.13, "crop"), (1.35, "flow mismatch")]
)
def test_flow_mismatch_is_latched_until_the_switch_is_off(flow_ratio, reason):
    harness = make_job_harness(make_job(**SPRAY_EVERYWHERE))
    harness.pending_events.append(TankRefilled(5))
    harness.event_filter = lambda event: (
        replace(event, total_l=event.total_l * flow_ratio) if isinstance(event, telemetry.FlowMeterReading) else event
    )
    assert harness.run_for(6)[-1][1].reason == reason
    mark = [
        event
        for _, decision in harness.log
        for event in decision.coverage_events
        if isinstance(event, CoverageCheckpoint)
    ][-1]
    assert (mark.measured_l / mark.commanded_l, mark.level_l) == pytest.approx(
        (flow_ratio, 5 - mark.measured_l), abs=0.02
    )
    harness.pending_events.append(build_rc_channels(harness.now_s, 1000))
    harness.event_filter = lambda event: (
        None if isinstance(event, telemetry.RcChannels) and event.pwm[7] > 1000 and event.at_s < 6.1 else event
    )
    harness.pending_events.append(telemetry.FlowMeterReading(harness.now_s, math.nan))  # resets the meter's counter
    assert harness.run_for(2)[-1][1].open


def test_metered_flow_above_the_label_maximum_raises_flow_mismatch():
    def get_final_reason(max_l_ha):
        harness = make_job_harness(make_job(dose={"max_l_ha": max_l_ha, "l_ha": 30}, **SPRAY_EVERYWHERE))
        harness.event_filter = lambda event: (
            replace(event, total_l=event.total_l * 1.18) if isinstance(event, telemetry.FlowMeterReading) else event
        )
        return harness.run_for(6)[-1][1].reason

    assert [get_final_reason(30), get_final_reason(40)] == ["flow mismatch", "crop"]
