"""Delivery of statements to the core, and persistence of its tank level."""

import time
from dataclasses import replace

import pytest

from edge.core.events import CoverageCheckpoint, StatedWind, TankRefilled
from edge.core.interlocks import RECORD_TIMEOUT_S
from edge.core.step import ALL_CLOSED
from edge.recording.schema import ControlStep
from edge.runtime.aircraft_state import FULL_TANK_L, AircraftState
from edge.runtime.state_relay import StateRelay
from firmware_bridge.events import Heartbeat
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig

RIG = make_boom_rig(BOOM_PRESETS["narrow"], 4, 4, 10, has_flow_meter=False)
MAX_FLOW_L_S = sum(nozzle.flow_curve[-1][1] for nozzle in RIG.nozzles) / 60


@pytest.fixture
def aircraft_state(tmp_path):
    return AircraftState(tmp_path)


def poll_events(relay):
    events = []
    relay.send_statements(lambda event: not events.append(event))
    return events


def run_step(relay, events=(), level_l=None, is_armed=False):
    marks = () if level_l is None else (CoverageCheckpoint(0, 0, None, level_l, ()),)
    heartbeat = Heartbeat(0, armed=is_armed, mode="AUTO", failsafe=False)
    relay.handle_step(ControlStep(0, (heartbeat, *events), replace(ALL_CLOSED, coverage_events=marks), False, 0, 1, 0))
    relay.save_level()


def start_relay(aircraft_state, dry_run=False):
    relay = StateRelay(aircraft_state, RIG, dry_run)
    run_step(relay, poll_events(relay))
    return relay


def test_nothing_is_sent_until_it_is_stated_and_then_only_once(aircraft_state):
    relay = start_relay(aircraft_state)
    assert poll_events(relay) == []
    aircraft_state.set_wind(3, 270)
    aircraft_state.set_tank_level(FULL_TANK_L)
    wind, filled = poll_events(relay)
    assert wind.velocity_m_s == pytest.approx((0, 3))
    assert wind.expires_s == pytest.approx(time.monotonic() + RIG.wind.stated_valid_s, abs=5)
    assert filled == TankRefilled(10)
    run_step(relay, [wind, filled], level_l=9)
    assert poll_events(relay) == []


def test_new_core_gets_the_remaining_level_and_the_original_expiry(aircraft_state):
    aircraft_state.set_wind(3, 270)
    aircraft_state.set_tank_level(FULL_TANK_L)
    relay = StateRelay(aircraft_state, RIG, dry_run=False)
    events = poll_events(relay)
    run_step(relay, events, level_l=6)
    time.sleep(0.2)
    relay.handle_control_start()
    assert poll_events(relay) == [
        StatedWind(events[0].velocity_m_s, pytest.approx(events[0].expires_s, abs=0.1)),
        TankRefilled(6),
    ]


def test_stored_level_errs_low_while_armed_and_is_exact_after_landing(aircraft_state):
    aircraft_state.set_tank_level(8)
    relay = start_relay(aircraft_state)
    run_step(relay, level_l=7, is_armed=True)
    assert 6.5 < aircraft_state.read_tank_level().level_l < 7 - MAX_FLOW_L_S * RECORD_TIMEOUT_S
    run_step(relay)
    assert aircraft_state.read_tank_level().level_l == 7


def test_steps_from_before_a_statement_do_not_overwrite_it(aircraft_state):
    aircraft_state.set_tank_level(8)
    relay = start_relay(aircraft_state)
    aircraft_state.set_tank_level(2)
    run_step(relay, level_l=7.9)
    events = poll_events(relay)
    run_step(relay, level_l=7.8)
    assert aircraft_state.read_tank_level().level_l == 2
    run_step(relay, events, level_l=1.9)
    assert aircraft_state.read_tank_level().level_l == 1.9


def test_refill_switch_makes_an_unknown_level_known(aircraft_state):
    run_step(start_relay(aircraft_state), level_l=10)
    assert aircraft_state.read_tank_level().level_l == 10


def test_dry_run_stores_no_allowance(aircraft_state):
    aircraft_state.set_tank_level(8)
    run_step(start_relay(aircraft_state, dry_run=True), level_l=8, is_armed=True)
    assert aircraft_state.read_tank_level().level_l == 8
