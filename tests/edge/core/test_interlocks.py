"""Each interlock closes the valve in time, and gives its reason."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.core.events import (
    CoverageLoaded,
    CropGrid,
    Frame,
    Hazard,
    HazardStatus,
    OperatorStop,
    PreflightStatus,
    TankRefilled,
)
from edge.core.interlocks import INTERLOCKS
from edge.core.reasons import Reason
from firmware_bridge import events as telemetry
from tests.support.core_faults import drop_events, drop_health_reports, override_fields, substitute_events
from tests.support.core_harness import CoreHarness, build_rc_channels, make_boom_rig, make_job, make_rig

NAN = math.nan


# Reason, how telemetry goes wrong, and how soon the valve must be closed.
FAULTS = [
    ("preflight not passed", substitute_events(telemetry.MissionCurrent, lambda _: PreflightStatus(False)), 0),
    ("no heartbeat", drop_events(telemetry.Heartbeat), 2.53),
    ("disarmed", override_fields(telemetry.Heartbeat, armed=False), 0),
    ("failsafe", override_fields(telemetry.Heartbeat, failsafe=True), 0),
    *[
        ("flight mode", override_fields(telemetry.Heartbeat, mode=mode), 0)
        for mode in ("RTL", "LAND", "LOITER", "UNKNOWN")
    ],
    ("mission item", override_fields(telemetry.MissionCurrent, seq=3), 0),
    ("mission item", override_fields(telemetry.MissionCurrent, seq=77), 0),
    ("mission item", drop_events(telemetry.MissionCurrent), 2.53),
    ("taking off or landing", override_fields(telemetry.HealthReport, "airborne", ok=False), 0),
    ("radio lost", override_fields(telemetry.RcChannels, pwm=()), 0),
    ("radio lost", override_fields(telemetry.HealthReport, "radio", ok=False), 0),
    ("radio lost", drop_events(telemetry.RcChannels), 1.03),
    *[
        (
            "switch off",
            substitute_events(telemetry.RcChannels, lambda event, pwm=pwm: build_rc_channels(event.at_s, pwm)),
            0,
        )
        for pwm in (1000, 1699, 0, 65535)
    ],
    ("switch off", override_fields(telemetry.RcChannels, pwm=(1900,) * 7), 0),
    ("no GPS fix", override_fields(telemetry.HealthReport, "gps", ok=False), 0),
    ("EKF unhealthy", override_fields(telemetry.HealthReport, "ekf", ok=False), 0),
    ("position jumped", override_fields(telemetry.Position, lon_deg=lambda event: event.lon_deg + 2e-5), 0),
    ("pose too old", drop_events(telemetry.Attitude), 0.28),
    ("pose too old", drop_events(telemetry.Position), 0.28),
    ("pose too old", override_fields(telemetry.Attitude, at_s=lambda event: event.at_s - 1.5), 0.28),
    ("pose too old", override_fields(telemetry.Attitude, at_s=lambda event: event.at_s + 60), 0),
    ("pose too old", override_fields(telemetry.Attitude, angles_rad=(NAN, 0, 0)), 0),
    ("pose too old", override_fields(telemetry.Attitude, angles_rad=(0, 0, math.inf)), 0),
    ("pose too old", override_fields(telemetry.Position, lat_deg=NAN), 0),
    ("pose too old", override_fields(telemetry.Position, velocity_m_s=(NAN, 0, 0)), 0),
    ("height unknown", drop_events(telemetry.RangefinderReading), 0.28),
    ("height unknown", override_fields(telemetry.RangefinderReading, slant_m=NAN), 0),
    *[("height", override_fields(telemetry.RangefinderReading, slant_m=height_m), 0) for height_m in (1.99, 20.01)],
    *[("speed", override_fields(telemetry.Position, velocity_m_s=(speed, 0, 0)), 0) for speed in (0.49, 12.01)],
    ("tilt", override_fields(telemetry.Attitude, angles_rad=(0.4, 0.4, 0)), 0),
    ("frame too old", drop_events(Frame), 0.28),
    ("frame too old", override_fields(Frame, exposed_s=lambda event: event.exposed_s - 0.3), 0),
    ("frame too old", override_fields(Frame, exposed_s=NAN), 0),
    ("perception stopped", drop_health_reports("perception"), 0.28),
    ("autopilot not answering", drop_health_reports("uplink"), 0.53),
    (
        "autopilot not answering",
        override_fields(telemetry.HealthReport, "uplink", at_s=lambda event: event.at_s - 1.5),
        0,
    ),
    ("output not reported", drop_events(telemetry.ValveFeedback), 0.53),
    ("no Lua watchdog", drop_health_reports("watchdog"), 0.53),
    ("no Lua watchdog", override_fields(telemetry.HealthReport, "watchdog", ok=False), 0),
    ("record not written", drop_health_reports("record"), 1.53),
    ("record not written", override_fields(telemetry.HealthReport, "record", ok=False), 0),
    ("perception late", drop_events(CropGrid), 0.4),
    ("perception late", override_fields(CropGrid, exposed_s=lambda event: event.exposed_s - 0.3), 0.4),
]


JOB_FAULTS = [
    ("wind unknown", drop_events(telemetry.WindEstimate), 2.53),
    ("wind unknown", override_fields(telemetry.WindEstimate, velocity_m_s=(NAN, 0)), 2.53),
    ("wind", override_fields(telemetry.WindEstimate, velocity_m_s=(3, 4.01)), 0),
    ("flying sideways", override_fields(telemetry.Attitude, angles_rad=(0, 0, 0.8)), 0),
    ("far from the field", override_fields(telemetry.Position, lat_deg=lambda event: event.lat_deg + 0.05), 0),
    ("tank empty", substitute_events(telemetry.MissionCurrent, lambda _: TankRefilled(0.2)), 0),
    ("flow not reported", drop_events(telemetry.FlowMeterReading), 1.03),
    ("no flow", override_fields(telemetry.FlowMeterReading, total_l=0.0), 0.8),
    (
        "flow mismatch",
        override_fields(telemetry.FlowMeterReading, total_l=lambda event: event.total_l + event.at_s**2),
        0.1,
    ),
    ("pump not following", override_fields(telemetry.SectionOutputs, pump_pwm=1999), 0.53),
    ("output not reported", override_fields(telemetry.SectionOutputs, sections_open=(None, True, True, True)), 0.53),
    (
        Reason.VALVE_DID_NOT_OPEN,
        override_fields(telemetry.SectionOutputs, sections_open=(True, True, False, True)),
        0.56,
    ),
]


def make_spraying_harness():
    harness = CoreHarness(make_rig({"driver": "servo"}))
    assert harness.run_for(0.51)[-1][1].open
    return harness


@pytest.mark.parametrize(("reason", "fault_filter", "timeout_s"), JOB_FAULTS)
def test_job_interlock_closes_every_section_and_stops_the_pump(reason, fault_filter, timeout_s):
    harness = CoreHarness(make_boom_rig(), job=make_job(), height_m=3)
    assert harness.run_for(1.51)[-1][1].section_mask == 0b1111
    harness.event_filter = fault_filter
    injected_s = harness.frame_index / 30
    closed_s, decision = next(step for step in harness.run_for(2.8) if step[1].reason in INTERLOCKS)
    assert (decision.reason, decision.open, decision.section_mask, decision.pump_pwm) == (reason, False, 0, 0)
    assert closed_s <= injected_s + timeout_s


def test_job_is_inhibited_until_all_coverage_tiles_are_loaded():
    harness = CoreHarness(make_boom_rig(), job=make_job(), height_m=3)
    harness.event_filter = override_fields(CoverageLoaded, tile_count=1)
    assert harness.run_for(1.5)[-1][1].reason == "coverage not loaded"


def test_unknown_tank_level_inhibits_spraying():
    harness = CoreHarness(make_boom_rig(), job=make_job(), height_m=3)
    harness.pending_events.remove(TankRefilled(math.inf))
    assert harness.run_for(1.5)[-1][1].reason == "tank level unknown"
    harness.pending_events.append(TankRefilled(5))
    assert harness.run_for(1)[-1][1].open


@pytest.mark.parametrize(("reason", "fault_filter", "timeout_s"), FAULTS)
def test_interlock_closes_the_valve_within_its_timeout(reason, fault_filter, timeout_s):
    harness = make_spraying_harness()
    harness.event_filter = fault_filter
    injected_s = harness.frame_index / 30
    steps = harness.run_for(2.8)
    closed_s, decision = next(step for step in steps if not step[1].open)
    assert (decision.reason, decision.send) == (reason, True)
    assert closed_s <= injected_s + timeout_s
    assert len(harness.get_switch_times_s()) == 2


def test_switch_cycle_is_required_at_start_and_after_a_reboot():
    harness = CoreHarness(is_switch_cycled=False)
    for _ in range(2):
        assert harness.run_for(1)[-1][1].reason == "switch not cycled"
        harness.pending_events.append(build_rc_channels(harness.now_s, 1000))
        assert harness.run_for(1)[-1][1].open
        harness.pending_events += [telemetry.Rebooted(), telemetry.MissionItemKind(2, True)]


def test_operator_stop_inhibits_spraying_until_it_is_released():
    harness = make_spraying_harness()
    harness.pending_events.append(OperatorStop(True))
    assert {decision.reason for _, decision in harness.run_for(1)[2:]} == {"operator stop"}
    assert harness.core.nozzle_reasons == (None,)
    harness.pending_events.append(OperatorStop(False))
    assert harness.run_for(0.2)[-1][1].open


def test_every_interlock_has_a_test():
    tested_separately = {
        "switch not cycled",
        "coverage not loaded",
        Reason.VALVE_DID_NOT_OPEN,
        Reason.VALVE_DID_NOT_CLOSE,
    }
    tested_separately |= {"section still open", "tank level unknown", "operator stop"}
    assert {reason for reason, _, _ in FAULTS + JOB_FAULTS} | tested_separately == set(INTERLOCKS)


@given(
    st.lists(st.tuples(st.sets(st.sampled_from(range(len(FAULTS))), max_size=3), st.floats(0.04, 0.7)), max_size=8),
    st.lists(st.builds(complex, st.floats(4.5, 20), st.floats(-1.8, 1.8)), max_size=2),
)
@settings(max_examples=150)
def test_valve_stays_closed_under_any_sequence_of_faults(episodes, hazard_positions_m):
    harness = make_spraying_harness()
    harness.pending_events += [
        Hazard(harness.now_s, track_id, HazardStatus.CONFIRMED, position_m, radius_m=0.4)
        for track_id, position_m in enumerate(hazard_positions_m)
    ]
    for fault_indices, seconds in episodes:
        # Two faults in one kind of event could undo each other.
        faults = list(
            {
                FAULTS[index][0]: FAULTS[index]
                for index in sorted(fault_indices)
                if FAULTS[index][0] != "position jumped"
            }.values()
        )

        def inject_faults(event, faults=faults):
            return next((filtered for _, fault, _ in faults if (filtered := fault(event)) is not event), event)

        harness.event_filter = inject_faults
        deadline_s = harness.frame_index / 30 + max((timeout_s for _, _, timeout_s in faults), default=math.inf)
        assert not any(decision.open for at_s, decision in harness.run_for(seconds) if at_s >= deadline_s)
    for at_s, decision in harness.log:
        impact_north_m = harness.speed * (at_s + harness.rig.nozzle.close_delay_s)
        for position_m in hazard_positions_m:
            distance_m = math.hypot(position_m.real - impact_north_m, max(abs(position_m.imag) - 0.5, 0))
            assert not decision.open or distance_m >= 1.4


def test_interlock_cancels_a_pending_opening():
    harness = CoreHarness(crop_m=[(4, 4.8)])
    harness.run_for(0.86)
    harness.event_filter = override_fields(telemetry.Heartbeat, mode="RTL")
    harness.run_for(0.3)
    harness.event_filter = lambda event: event
    harness.run_for(1)
    assert harness.get_switch_times_s() == []


def test_additional_flight_mode_sprays_when_the_rig_lists_it():
    harness = CoreHarness(make_rig(modes=["Loiter"]))
    harness.event_filter = lambda event: drop_events(telemetry.MissionCurrent)(
        override_fields(telemetry.Heartbeat, mode="LOITER")(event)
    )
    assert harness.run_for(1)[-1][1].open


def test_delayed_output_reports_do_not_raise_a_stuck_valve_fault():
    harness = make_spraying_harness()
    delay_uplink = override_fields(telemetry.HealthReport, "uplink", at_s=lambda event: event.at_s - 1.5)
    harness.event_filter = lambda event: delay_uplink(override_fields(telemetry.ValveFeedback, is_open=True)(event))
    assert {decision.reason for _, decision in harness.run_for(1.5)[3:]} == {"autopilot not answering"}
    harness.event_filter = lambda event: event
    assert harness.run_for(0.5)[-1][1].open
