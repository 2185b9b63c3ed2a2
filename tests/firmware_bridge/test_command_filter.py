"""The commands that each driver sends, and those that the filter blocks."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge import valve as valve_module
from firmware_bridge.command_filter import RETURN_COMMAND, CommandFilter
from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import decode_packet, mavlink
from firmware_bridge.sender import MessageEncoder, build_command_long
from firmware_bridge.valve import FEED_WATCHDOG, Pump, Valve

SET_RELAY = mavlink.MAV_CMD_DO_SET_RELAY
SET_SERVO = mavlink.MAV_CMD_DO_SET_SERVO
REPEAT_SERVO = mavlink.MAV_CMD_DO_REPEAT_SERVO
SET_ACTUATOR = mavlink.MAV_CMD_DO_SET_ACTUATOR
SPRAYER = mavlink.MAV_CMD_DO_SPRAYER
LEASE_VALVE = Valve(ValveDriver.SERVO_LEASE, servo=11, relay=2, actuator=3, open_pwm=2000, closed_pwm=1000)
BOOM_VALVE = replace(
    LEASE_VALVE,
    sections=(replace(LEASE_VALVE, driver=ValveDriver.SERVO, servo=5), replace(LEASE_VALVE, driver=ValveDriver.RELAY)),
    pump=Pump(14, 1000, 1200, 1900),
)


def get_sent_commands(driver, open_valve, now_s=10.0, decided_s=10.0, watchdog_s=10.0, dry_run=False):
    """Return each command with its first four parameters, with "nan" in place of NaN."""
    sender = MessageEncoder(7, replace(LEASE_VALVE, driver=driver), dry_run)
    sender.command_filter.watchdog_heartbeat_s = watchdog_s
    commands = []
    for message in map(decode_packet, sender.encode_valve_commands(now_s, open_valve, decided_s)):
        params = message.param1, message.param2, message.param3, message.param4
        commands.append((message.command, *("nan" if math.isnan(param) else round(param, 3) for param in params)))
    return commands


def get_boom_commands(open_valve, open_mask, pump_pwm, now_s=10.0, dry_run=False):
    section_commands = BOOM_VALVE.build_section_commands(open_mask, pump_pwm)
    packets = MessageEncoder(7, BOOM_VALVE, dry_run).encode_valve_commands(now_s, open_valve, 10.0, section_commands)
    return [(message.command, message.param1, message.param2) for message in map(decode_packet, packets)]


@pytest.mark.parametrize(
    ("driver", "expected_open", "expected_close"),
    [
        (ValveDriver.SERVO_LEASE, [(REPEAT_SERVO, 11, 2000, 1, 0.6)], [(SET_SERVO, 11, 1000, 0, 0)]),
        (
            ValveDriver.SERVO,
            [(FEED_WATCHDOG, 1, SET_SERVO, 11, 1000), (SET_SERVO, 11, 2000, 0, 0)],
            [(SET_SERVO, 11, 1000, 0, 0), (FEED_WATCHDOG, 0, SET_SERVO, 11, 1000)],
        ),
        (
            ValveDriver.RELAY,
            [(FEED_WATCHDOG, 1, SET_RELAY, 1, 0), (SET_RELAY, 1, 1, 0, 0)],
            [(SET_RELAY, 1, 0, 0, 0), (FEED_WATCHDOG, 0, SET_RELAY, 1, 0)],
        ),
        (
            ValveDriver.SPRAYER,
            [(FEED_WATCHDOG, 1, SPRAYER, 0, 0), (SPRAYER, 1, 0, 0, 0)],
            [(SPRAYER, 0, 0, 0, 0), (FEED_WATCHDOG, 0, SPRAYER, 0, 0)],
        ),
        (ValveDriver.PX4_ACTUATOR, [(SET_ACTUATOR, "nan", "nan", 1, "nan")], [(SET_ACTUATOR, "nan", "nan", -1, "nan")]),
    ],
)
def test_driver_sends_its_open_and_close_commands(driver, expected_open, expected_close):
    assert get_sent_commands(driver, True) == expected_open
    assert get_sent_commands(driver, False) == expected_close


@pytest.mark.parametrize("driver", ValveDriver)
@pytest.mark.parametrize("condition", [{"dry_run": True}, {"now_s": 10.051}, {"now_s": 9.99}, {"decided_s": math.nan}])
def test_dry_run_or_invalid_decision_time_blocks_open_but_not_close(driver, condition):
    assert get_sent_commands(driver, True, now_s=10.049)
    assert not get_sent_commands(driver, True, **condition)
    assert get_sent_commands(driver, False, watchdog_s=-math.inf, **condition)


@pytest.mark.parametrize("driver", ValveDriver)
def test_latching_driver_requires_recent_watchdog_heartbeat(driver):
    has_own_timeout = driver in (ValveDriver.SERVO_LEASE, ValveDriver.PX4_ACTUATOR)
    assert get_sent_commands(driver, True, watchdog_s=9.41)
    assert bool(get_sent_commands(driver, True, watchdog_s=9.39)) == has_own_timeout


def test_filter_rejects_overlong_lease_from_the_driver(monkeypatch):
    monkeypatch.setattr(valve_module, "LEASE_S", 0.38)
    assert not get_sent_commands(ValveDriver.SERVO_LEASE, True)


def test_close_revokes_the_decision_to_open():
    sender = MessageEncoder(1, LEASE_VALVE)
    assert sender.encode_valve_commands(0, True, 0)
    sender.encode_valve_commands(0, False, 0)
    assert not sender.encode_messages(0, build_command_long(1, LEASE_VALVE.build_switch_command(True)))


@given(
    command_id=st.sampled_from([181, 182, 183, 184, 216, 187, 176, 400, 20, 21, 246, 31010]),
    output_number=st.sampled_from([11, 1, 0]),
    pwm=st.sampled_from([2000, 1000, 1500]),
    cycle_count=st.sampled_from([1, 0, 2, -1]),
    cycle_s=st.sampled_from([0.6, 0, 60, math.nan]),
)
def test_filter_allows_only_the_rigs_open_and_close_commands(command_id, output_number, pwm, cycle_count, cycle_s):
    command_filter = CommandFilter(LEASE_VALVE, dry_run=False)
    command_filter.open_decision_s = 0
    command_filter.watchdog_heartbeat_s = 0
    command = command_id, output_number, pwm, cycle_count, cycle_s
    expected = command in [(REPEAT_SERVO, 11, 2000, 1, 0.6), (SET_SERVO, 11, 1000, 0, 0)]
    assert command_filter.is_allowed(0, build_command_long(1, command)) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (mavlink.MAVLink_rc_channels_override_message(1, 1, *[2000] * 8), False),
        (mavlink.MAVLink_param_set_message(1, 1, b"SERVO11_TRIM", 2000, 9), False),
        (mavlink.MAVLink_command_int_message(1, 1, 0, SET_SERVO, 0, 0, 11, 2000, 0, 0, 0, 0, 0), False),
        (mavlink.MAVLink_mission_clear_all_message(1, 1), False),
        (mavlink.MAVLink_timesync_message(0, 1), True),
        (build_command_long(1, (mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 30, 2e4)), True),
    ],
)
def test_filter_allows_requests_but_blocks_control_and_configuration(message, expected):
    assert CommandFilter(LEASE_VALVE, dry_run=False).is_allowed(0, message) == expected


def test_sections_and_pump_are_set_before_master_opens_and_after_it_closes():
    expected_open = [(SET_SERVO, 5, 1000), (SET_RELAY, 1, 1), (SET_SERVO, 14, 1500), (REPEAT_SERVO, 11, 2000)]
    expected_close = [(SET_SERVO, 11, 1000), (SET_SERVO, 5, 1000), (SET_RELAY, 1, 0), (SET_SERVO, 14, 1000)]
    assert get_boom_commands(True, 0b10, 1500) == expected_open
    assert get_boom_commands(False, 0, 0) == expected_close


@pytest.mark.parametrize(("pwm", "expected"), [(1199, False), (1200, True), (1900, True), (1901, False)])
def test_pump_runs_only_within_its_flow_curve_and_not_in_a_dry_run(pwm, expected):
    assert ((SET_SERVO, 14, pwm) in get_boom_commands(False, 0, pwm)) == expected
    assert bool(get_boom_commands(True, 0b11, pwm)) == expected
    close_commands = [(SET_SERVO, 11, 1000), (SET_SERVO, 5, 1000), (SET_RELAY, 1, 0)]
    assert get_boom_commands(False, 0, pwm, dry_run=True) == close_commands


def test_section_opens_only_with_recent_decision_to_open_master():
    assert not get_boom_commands(True, 0b11, 1500, now_s=10.051)
    assert get_boom_commands(False, 0b11, 0) == [(SET_SERVO, 11, 1000), (SET_SERVO, 14, 1000)]


@pytest.mark.parametrize("is_enabled", [False, True])
@pytest.mark.parametrize("is_permitted_state", [False, True])
def test_filter_passes_return_and_upload_only_if_enabled_and_in_their_state(is_enabled, is_permitted_state):
    command_filter = CommandFilter(LEASE_VALVE, dry_run=False, allows_return=is_enabled)
    command_filter.allows_upload = is_enabled
    command_filter.is_armed_in_auto = command_filter.is_disarmed = is_permitted_state
    for message in (build_command_long(1, RETURN_COMMAND), mavlink.MAVLink_mission_count_message(1, 1, 3)):
        assert command_filter.is_allowed(0, message) == (is_enabled and is_permitted_state)
