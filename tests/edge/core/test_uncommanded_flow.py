"""Whatever the faults, ground under an output that is reported open is in the record."""

import cmath
import math
import random
from dataclasses import replace

import numpy as np
import pytest
import shapely

from calibration.geometry.position import to_north_east
from edge.core.events import UNCOMMANDED, Alarm, CoverageCheckpoint, Frame, PreflightStatus, SwathSegment, TankRefilled
from edge.core.output_monitor import REPORT_LAG_S
from edge.core.reasons import Reason
from firmware_bridge import events as telemetry
from tests.support.core_faults import drop_events, override_fields
from tests.support.core_harness import HOME, CoreHarness, make_boom_rig, make_job, make_rig
from tests.support.stuck_outputs import SHORT_FIELD, force_outputs_open

FAULTS = {
    "disarmed": override_fields(telemetry.Heartbeat, armed=False),
    "failsafe": override_fields(telemetry.Heartbeat, failsafe=True),
    "manual mode": override_fields(telemetry.Heartbeat, mode="LOITER"),
    "switch off": override_fields(telemetry.RcChannels, pwm=(1000,) * 8),
    "unhealthy": override_fields(telemetry.HealthReport, ok=False),
    "no camera": drop_events(Frame),
    "no attitude": drop_events(telemetry.Attitude),
    "no position": drop_events(telemetry.Position),
    "no output reports": drop_events(telemetry.ValveFeedback, telemetry.SectionOutputs),
    "no link": lambda event: event if isinstance(event, Frame) or not hasattr(event, "at_s") else None,
    "NaN attitude": override_fields(telemetry.Attitude, angles_rad=(math.nan,) * 3),
    "NaN position": override_fields(telemetry.Position, lat_deg=math.nan),
    "NaN height": override_fields(telemetry.RangefinderReading, slant_m=math.nan),
    "strong wind": override_fields(telemetry.WindEstimate, velocity_m_s=(14, 0)),
    "empty tank": lambda event: TankRefilled(0) if isinstance(event, telemetry.MissionCurrent) else event,
    "preflight": lambda event: PreflightStatus(False) if isinstance(event, telemetry.MissionCurrent) else event,
    "reboot": lambda event: telemetry.Rebooted() if isinstance(event, telemetry.MissionCurrent) else event,
}


def collect_entries(harness, entry_type):
    return [entry for _, decision in harness.log for entry in decision.coverage_events if isinstance(entry, entry_type)]


def merge_footprints(strips):
    lines = [shapely.LineString([to_north_east(strip.start_m), to_north_east(strip.end_m)]) for strip in strips]
    return shapely.union_all(shapely.buffer(lines, [strip.width_m / 2 for strip in strips], cap_style="flat"))


@pytest.mark.parametrize("seed", range(3 * len(FAULTS)))
def test_ground_under_an_output_reported_open_is_recorded_under_any_faults(seed):
    rng = random.Random(seed)
    rig = rng.choice([make_rig(), make_boom_rig(droplets=None, tank={"capacity_l": 10})])
    job = rng.choice([None, make_job(shapely.box(-15, -15, 15, 15), dose=None)]) if not rig.pump else make_job()
    speed_m_s = rng.uniform(3, 6)
    heading_rad = 0.0 if rig.valve.sections else rng.uniform(-math.pi, math.pi)
    harness = CoreHarness(rig, crop_m=[(2, 6), (9, 14)], speed=speed_m_s, heading=heading_rad, height_m=3, job=job)
    stuck_from_s = rng.uniform(0.3, 2.5)
    stuck_to_s = stuck_from_s + rng.uniform(0.1, 3)
    fault_names = [list(FAULTS)[seed % len(FAULTS)], *rng.sample(list(FAULTS), rng.randrange(3))]
    fault_intervals_s = [sorted([rng.uniform(0.2, 5), rng.uniform(0.2, 5)]) for _ in fault_names]
    open_reports = []

    def inject_faults(event):
        if stuck_from_s <= harness.now_s < stuck_to_s:
            event = force_outputs_open(event)
        for name, (from_s, to_s) in zip(fault_names, fault_intervals_s, strict=True):
            if event and from_s <= harness.now_s < to_s:
                event = FAULTS[name](event)
        if isinstance(event, telemetry.ValveFeedback) and event.is_open and not rig.valve.sections:
            open_reports.append((event.at_s, 0))
        if isinstance(event, telemetry.SectionOutputs):
            open_reports.extend((event.at_s, index) for index, is_open in enumerate(event.sections_open) if is_open)
        return event

    harness.event_filter = inject_faults
    harness.run_for(6.7)

    for index, nozzle in enumerate(rig.nozzles):
        strips = [
            strip
            for strip in harness.get_segments(Reason.CROP) + harness.get_segments(UNCOMMANDED)
            if strip.nozzle_index == index
        ]
        times_s = np.array([at_s for at_s, reported_index in open_reports if reported_index == index and at_s < 6])
        # Liquid starts after the open delay, and a report just after a close command may predate that command.
        for switch_index, switch_s in enumerate(harness.get_switch_times_s(1 << index)):
            exempt_s = REPORT_LAG_S if switch_index % 2 else nozzle.open_delay_s
            times_s = times_s[(times_s < switch_s) | (times_s > switch_s + exempt_s)]
        expected = (speed_m_s * times_s + nozzle.offset_m[1] * 1j) * cmath.rect(1, heading_rad)
        is_recorded = shapely.dwithin(merge_footprints(strips), shapely.points(expected.real, expected.imag), 0.05)
        assert times_s[~is_recorded].tolist() == [], fault_names


@pytest.mark.parametrize("report_delay_s", [0, 0.1, 0.2])
def test_outputs_that_obey_leave_no_uncommanded_strip_and_no_alarm(report_delay_s):
    harness = CoreHarness(crop_m=[(2, 6), (7, 9), (12, 14)])

    def delay_report(event):
        if not isinstance(event, telemetry.ValveFeedback):
            return event
        earlier = [decision.open for at_s, decision in harness.log[-60:] if at_s <= event.at_s - report_delay_s]
        return replace(event, is_open=bool(earlier) and earlier[-1])

    harness.event_filter = delay_report
    harness.run_for(5)
    assert len(harness.get_switch_times_s()) == 6
    assert harness.get_segments(UNCOMMANDED) + collect_entries(harness, Alarm) == []


def test_a_stuck_valve_is_recorded_once_without_gaps_and_lowers_the_tank():
    rig = make_boom_rig(droplets=None, tank={"capacity_l": 10})
    harness = CoreHarness(rig, job=make_job(SHORT_FIELD), height_m=3)
    harness.run_for(1.5)
    harness.event_filter = force_outputs_open
    harness.run_for(7.5)
    harness.event_filter = lambda event: event
    harness.run_for(1)
    strips = harness.get_segments(Reason.CROP) + harness.get_segments(UNCOMMANDED)
    footprint = merge_footprints(strips)
    first_m, _, last_m, _ = footprint.bounds
    assert last_m == pytest.approx(4 * (9 + 0.08), abs=0.15)
    swept_m2 = sum(abs(strip.end_m - strip.start_m) * strip.width_m for strip in strips)
    assert [footprint.area, swept_m2] == pytest.approx([2 * (last_m - first_m)] * 2, rel=0.002)
    level_l = collect_entries(harness, CoverageCheckpoint)[-1].level_l
    assert level_l == pytest.approx(10 - sum(strip.volume_l for strip in strips), abs=1e-3)
    alarms = collect_entries(harness, Alarm)
    assert sorted(alarm.source for alarm in alarms) == ["section 1", "section 2", "section 3", "section 4", "valve"]
    for alarm in alarms:
        assert alarm.reason == "valve did not close"
        assert alarm.position_m == pytest.approx(complex(4 * alarm.at_s, 0), abs=0.01)


def test_a_section_stuck_behind_a_closed_master_valve_is_an_alarm_but_wets_nothing():
    harness = CoreHarness(make_boom_rig(), is_switch_cycled=False)
    harness.event_filter = override_fields(telemetry.SectionOutputs, sections_open=(False, True, False, False))
    harness.run_for(2)
    assert [(alarm.reason, alarm.source) for alarm in collect_entries(harness, Alarm)] == [
        ("valve did not close", "section 2")
    ]
    assert harness.get_segments(UNCOMMANDED) == []


def test_a_stationary_nozzle_wets_the_ground_below_it_and_control_can_still_stop():
    harness = CoreHarness(speed=0)
    harness.event_filter = force_outputs_open
    harness.run_for(2)
    assert merge_footprints(harness.get_segments(UNCOMMANDED)).bounds == pytest.approx((-0.5, -0.5, 0.5, 0.5), abs=0.01)
    assert harness.core.is_at_rest


def test_a_position_jump_records_both_estimates_and_nothing_between_them():
    harness = CoreHarness(is_switch_cycled=False)

    def jump_east(event):
        if isinstance(event, telemetry.Position) and event.at_s > 1.2:
            return replace(event, lon_deg=HOME.to_lat_lon_deg(complex(0, 300))[1])
        return force_outputs_open(event)

    harness.event_filter = jump_east
    harness.run_for(3)
    footprint = merge_footprints(harness.get_segments(UNCOMMANDED))
    assert shapely.contains_xy(footprint, [4.7, 4.9, 5], [0, 300, 150]).tolist() == [True, True, False]


def test_without_any_position_the_time_and_the_alarm_are_still_recorded():
    harness = CoreHarness()
    harness.event_filter = lambda event: None if isinstance(event, telemetry.Position) else force_outputs_open(event)
    harness.run_for(2.2)
    strips = collect_entries(harness, SwathSegment)
    assert sum(strip.end_s - strip.start_s for strip in strips) == pytest.approx(2, abs=0.1)
    assert all(strip.start_m == strip.end_m for strip in strips)
    assert [alarm.position_m for alarm in collect_entries(harness, Alarm)] == [None]


def test_a_pulse_that_is_reported_within_one_step_is_recorded():
    harness = CoreHarness(is_switch_cycled=False)
    harness.run_for(1)
    harness.pending_events += [telemetry.ValveFeedback(0.98, True), telemetry.ValveFeedback(0.99, False)]
    harness.run_for(1)
    (strip,) = harness.get_segments(UNCOMMANDED)
    assert (strip.start_s, strip.end_s) == pytest.approx((0.98, 0.99 + 0.08))
