"""PX4's differences, from messages composed after its source code. Nothing here runs PX4."""

import struct

import pytest

from firmware_bridge.command_filter import CommandFilter
from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import mavlink
from firmware_bridge.parameter_check import ParameterCheck
from firmware_bridge.session import SessionConfig
from firmware_bridge.telemetry import TelemetryDecoder
from firmware_bridge.valve import Valve


def create_valve(servo=5):
    return Valve(ValveDriver.PX4_ACTUATOR, servo, 0, 1, 2000, 1000)


def create_forward_parameter(value):
    (encoded,) = struct.unpack("<f", struct.pack("<i", value))
    return mavlink.MAVLink_param_value_message(b"MAV_1_FORWARD", encoded, mavlink.MAV_PARAM_TYPE_INT32, 1, 0)


@pytest.mark.parametrize(("value", "expected_problems"), [(0, ["MAV_1_FORWARD is 0, not 1"]), (1, [])])
def test_messages_must_be_forwarded_to_the_pilot(value, expected_problems):
    parameter_check = ParameterCheck(create_valve(), 1, meter=2, speed_range_m_s=(1, 8))
    parameter_check.handle_message(create_forward_parameter(value))
    parameter_check.handle_message(mavlink.MAVLink_mission_count_message(1, 191, 0))
    assert [problem.description for problem in parameter_check.find_problems()] == expected_problems


def test_a_mission_download_is_acknowledged_once_and_not_repeated():
    parameter_check = ParameterCheck(create_valve(), 1)
    parameter_check.handle_message(create_forward_parameter(1))
    parameter_check.handle_message(mavlink.MAVLink_mission_count_message(1, 191, 1))
    assert parameter_check.create_request(0).get_type() == "MISSION_REQUEST_INT"
    parameter_check.handle_message(
        mavlink.MAVLink_mission_item_int_message(1, 191, 0, 3, 16, 0, 1, 0, 0, 0, 0, 1, 1, 5)
    )
    acknowledgement = parameter_check.create_request(0.01)
    assert (acknowledgement.get_type(), acknowledgement.type) == ("MISSION_ACK", mavlink.MAV_MISSION_ACCEPTED)
    assert CommandFilter(create_valve(), dry_run=False).is_allowed(0, acknowledgement)
    parameter_check.handle_message(create_forward_parameter(1))
    assert parameter_check.create_request(100) is None


def test_the_fixed_rate_of_mission_current_is_not_requested():
    assert "MISSION_CURRENT" in SessionConfig(create_valve(), None, None, True, False).excluded_streams


@pytest.mark.parametrize(("landed_state", "expected_ok"), [("ON_GROUND", True), ("IN_AIR", False)])
def test_constant_position_mode_is_healthy_only_on_the_ground(landed_state, expected_ok):
    decoder = TelemetryDecoder(1)
    decoder.decode_message(
        mavlink.MAVLink_extended_sys_state_message(0, getattr(mavlink, f"MAV_LANDED_STATE_{landed_state}")), 0
    )
    flags = mavlink.ESTIMATOR_ATTITUDE | mavlink.ESTIMATOR_VELOCITY_HORIZ | mavlink.ESTIMATOR_POS_HORIZ_ABS
    status = mavlink.MAVLink_estimator_status_message(0, flags | mavlink.ESTIMATOR_CONST_POS_MODE, *[0] * 8)
    assert decoder.decode_message(status, 0)[0].ok == expected_ok


@pytest.mark.parametrize(
    ("servo", "port", "pwm_by_channel", "expected_open"),
    [
        (2, 0, {2: 2000}, True),
        (2, 1, {2: 2000}, None),
        (10, 1, {2: 2000}, True),
        (10, 1, {2: 1000}, False),
        (10, 0, {2: 2000}, None),
        (10, 0, {10: 2000}, True),
    ],
)
def test_aux_outputs_are_servos_9_to_16(servo, port, pwm_by_channel, expected_open):
    report = mavlink.MAVLink_servo_output_raw_message(
        0, port, *(pwm_by_channel.get(channel, 0) for channel in range(1, 17))
    )
    assert create_valve(servo).decode_open_state(report) is expected_open
