"""The parameter check, in a session with the built-in autopilot."""

from dataclasses import replace

import pytest

from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from firmware_bridge.required_parameters import get_required_parameters
from firmware_bridge.session import SAFETY_ENGAGED
from firmware_bridge.valve import Valve
from sim.world.autopilot.autopilot import HOME, Autopilot
from sim.world.autopilot.navigator import build_survey_mission
from tests.support.simulated_link import SimulatedLink

LEASE = Valve(ValveDriver.SERVO_LEASE, 11, 2, 0, 2000, 1000)
RELAY = replace(LEASE, driver=ValveDriver.RELAY)
SPRAYER = replace(LEASE, driver=ValveDriver.SPRAYER)
BOOM = replace(LEASE, sections=(replace(RELAY, relay=3), replace(LEASE, driver=ValveDriver.SERVO, servo=5)))


def create_link(valve=LEASE, changes=None, version="4.7", speeds_m_s=(), **options):
    parameters = get_required_parameters(valve, options.get("flow_meter_monitor")) | (changes or {})
    autopilot = Autopilot(version=version, boot_parameters=parameters)
    autopilot.navigator.mission = build_survey_mission(HOME, [50j], 5)
    autopilot.navigator.mission[2:2] = [
        MissionCommand(mavlink.MAV_CMD_DO_CHANGE_SPEED, params=(1, speed_m_s, -1, 0)) for speed_m_s in speeds_m_s
    ]
    link = SimulatedLink(autopilot, valve, **options)
    link.run_for(1.2)
    return link


@pytest.mark.parametrize("version", ["4.6", "4.7"])
@pytest.mark.parametrize("valve", [LEASE, RELAY, SPRAYER, BOOM])
def test_a_correctly_configured_autopilot_has_no_problems(valve, version):
    link = create_link(valve, version=version, flow_meter_monitor=2, speed_range_m_s=(0.5, 12))
    assert link.get_problems() == []
    assert link.session.parameter_check.default_speed_m_s == 10
    assert [item.command for item in link.session.parameter_check.mission_items] == [16, 22, 16, 20]


@pytest.mark.parametrize(
    ("valve", "name", "value", "expected_hint"),
    [
        (RELAY, "RELAY2_DEFAULT", 1, "Set it to 0. Otherwise the relay can open"),
        (BOOM, "RELAY3_DEFAULT", 2, "Set it to 0."),
        (SPRAYER, "SPRAY_PUMP_MIN", 0, "Set it to 100."),
        (SPRAYER, "SERVO11_REVERSED", 1, "Set it to 0."),
        (SPRAYER, "SERVO11_MAX", 1900, "Set it to 2000."),
        (LEASE, "BATT2_LOW_VOLT", 10.5, "Set it to 0. The flow meter reports 1.0 V"),
        (LEASE, "BATT2_CRT_VOLT", 9, "Set it to 0."),
    ],
)
def test_each_unsafe_parameter_is_rejected_with_a_hint(valve, name, value, expected_hint):
    (problem,) = create_link(valve, {name: value}, flow_meter_monitor=2).get_problems()
    assert problem.description.startswith(f"{name} is {value:g}, not")
    assert problem.hint.startswith(expected_hint)


def test_the_hint_never_disables_the_flight_battery_failsafe():
    (problem,) = create_link(changes={"BATT_MONITOR": 4, "BATT_LOW_VOLT": 42}, flow_meter_monitor=1).get_problems()
    assert problem.description == "BATT_MONITOR is 4, not 11"
    assert "tank.meter" in problem.hint


@pytest.mark.parametrize(("version", "name", "scale"), [("4.7", "WP_SPD", 1), ("4.6", "WPNAV_SPEED", 100)])
@pytest.mark.parametrize(
    ("default_m_s", "speeds_m_s", "expected_hint"),
    [
        (10, [3], "to {three}:"),
        (5, [6, 3], "to {three}:"),
        (3, [3], None),
        (2, [3], None),
        (3, [3, 0.2, -1], None),
        (8, [], None),
        (10, [], "to between {one} and {eight},"),
        (0.5, [3], "to between {one} and {three},"),
    ],
)
def test_the_default_speed_must_suit_the_mission_and_the_rig(
    version, name, scale, default_m_s, speeds_m_s, expected_hint
):
    link = create_link(LEASE, {name: default_m_s * scale}, version, speeds_m_s, speed_range_m_s=(1, 8))
    if expected_hint is None:
        assert link.get_problems() == []
        return
    (problem,) = link.get_problems()
    assert f"Set {name} {expected_hint.format(one=scale, three=3 * scale, eight=8 * scale)}" in problem.hint
    assert len(f"Spray off: {problem.description}") <= 50


def test_a_later_change_of_the_default_speed_is_detected():
    link = create_link(changes={"WP_SPD": 3}, speeds_m_s=[3], speed_range_m_s=(1, 12))
    link.autopilot.parameters["WP_SPD"] = 8
    link.run_for(4)
    assert [problem.description for problem in link.get_problems()] == ["WP_SPD is 8, mission has 3"]


def test_spraying_waits_for_a_parameter_that_cannot_be_read():
    link = create_link()
    del link.autopilot.parameters["SERVO11_TRIM"]
    link.session.parameter_check.reset()
    link.run_for(1)
    assert [problem.description for problem in link.get_problems()] == ["cannot yet read SERVO11_TRIM"]


@pytest.mark.parametrize(("valve", "expected_problems"), [(LEASE, [SAFETY_ENGAGED]), (RELAY, [])])
def test_an_engaged_safety_switch_is_reported_when_it_disables_an_output(valve, expected_problems):
    link = create_link(valve)
    link.session.send_valve_commands(link.now_s, False, link.now_s)
    link.autopilot.aircraft.outputs.safety_engaged = True
    link.run_for(1)
    assert link.get_problems() == expected_problems
    link.autopilot.aircraft.outputs.safety_engaged = False
    link.run_for(1)
    assert link.get_problems() == []
