"""The built-in autopilot against the behaviour of ArduCopter 4.7, and the parameter names of 4.6."""

import pytest

from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand
from sim.world.autopilot.autopilot import HOME, STEP_S, Autopilot
from sim.world.autopilot.navigator import build_survey_mission
from sim.world.autopilot.streams import STREAMS

SPRAYER_PARAMETERS = {"SPRAY_ENABLE": 1, "SERVO9_FUNCTION": 22, "WP_SPD": 3}


def run_for(autopilot, duration_s):
    for _ in range(round(duration_s / STEP_S)):
        autopilot.step()


def start_mission(autopilot, *extra_items):
    navigator = autopilot.navigator
    navigator.mission = build_survey_mission(HOME, [900j], 5)
    navigator.mission[2:2] = extra_items
    navigator.armed = True
    navigator.set_mode("AUTO")
    run_for(autopilot, 12)
    return autopilot


def get_message(autopilot, name):
    return STREAMS[name](autopilot.aircraft)


def test_each_version_has_only_its_own_parameter_names():
    current, previous = Autopilot().parameters, Autopilot(version="4.6").parameters
    assert {"WP_SPD": 10, "RNGFND1_MAX": 7}.items() <= current.items()
    assert {"WPNAV_SPEED": 1000, "RNGFND1_MAX_CM": 700}.items() <= previous.items()
    assert not {"WPNAV_SPEED", "RNGFND1_MAX_CM"} & current.keys()
    assert not {"WP_SPD", "RNGFND1_MAX"} & previous.keys()


@pytest.mark.parametrize(("version", "parameters"), [("4.7", {"WP_SPD": 8}), ("4.6", {"WPNAV_SPEED": 800})])
def test_reentering_auto_clears_the_mission_speed(version, parameters):
    speed_item = MissionCommand(mavlink.MAV_CMD_DO_CHANGE_SPEED, params=(1, 3, -1, 0))
    autopilot = start_mission(Autopilot(version=version, boot_parameters=parameters), speed_item)
    assert abs(autopilot.navigator.vehicle.velocity_ne_m_s) == pytest.approx(3, abs=0.1)
    autopilot.navigator.set_mode("BRAKE")
    autopilot.navigator.set_mode("AUTO")
    run_for(autopilot, 6)
    assert abs(autopilot.navigator.vehicle.velocity_ne_m_s) == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(("version", "expected_height_m"), [("4.7", 0), ("4.6", 5)])
def test_4_7_without_can_arms_but_cannot_take_off(version, expected_height_m):
    autopilot = start_mission(Autopilot(version=version, has_can=False))
    assert autopilot.navigator.armed
    assert autopilot.aircraft.state.height_m == pytest.approx(expected_height_m, abs=0.1)


@pytest.mark.parametrize(("parameters", "expected_m_s"), [({}, 0), ({"EK3_DRAG_MCOEF": 0.2}, 5)])
def test_wind_is_zero_without_drag_coefficients(parameters, expected_m_s):
    assert get_message(Autopilot(3 + 4j, boot_parameters=parameters), "WIND").speed == expected_m_s


@pytest.mark.parametrize(
    ("parameters", "expected_failsafe"),
    [({}, True), ({"BATT2_LOW_VOLT": 0, "BATT2_CRT_VOLT": 9}, True), ({"BATT2_LOW_VOLT": 0}, False)],
)
def test_a_flow_meter_triggers_the_battery_failsafe(parameters, expected_failsafe):
    autopilot = start_mission(Autopilot(boot_parameters={"BATT2_MONITOR": 11, **parameters}))
    assert (get_message(autopilot, "HEARTBEAT").system_status == mavlink.MAV_STATE_CRITICAL) == expected_failsafe


@pytest.mark.parametrize(
    ("parameters", "expected_pwm"),
    [({}, (1100, 1340)), ({"SPRAY_PUMP_MIN": 100}, (1100, 1900)), ({"SERVO9_REVERSED": 1}, (1900, 1660))],
)
def test_the_sprayer_output_follows_speed_and_reversal(parameters, expected_pwm):
    autopilot = start_mission(Autopilot(boot_parameters=SPRAYER_PARAMETERS | parameters))
    stopped_pwm = get_message(autopilot, "SERVO_OUTPUT_RAW").servo9_raw
    autopilot.aircraft.outputs.execute_command(autopilot.aircraft.boot_s, mavlink.MAV_CMD_DO_SPRAYER, [1])
    run_for(autopilot, 1)
    assert (stopped_pwm, get_message(autopilot, "SERVO_OUTPUT_RAW").servo9_raw) == pytest.approx(expected_pwm, abs=2)


@pytest.mark.parametrize(("default", "expected_mask"), [(0, 0), (1, 0b10)])
def test_a_relay_takes_its_default_state_at_power_up(default, expected_mask):
    autopilot = Autopilot(boot_parameters={"RELAY2_FUNCTION": 1, "RELAY2_DEFAULT": default})
    assert get_message(autopilot, "RELAY_STATUS").on == expected_mask


def test_the_rangefinder_reading_excludes_its_offset():
    autopilot = start_mission(Autopilot(boot_parameters={"RNGFND1_POS_Z": 0.5, "WP_SPD": 1}))
    assert get_message(autopilot, "DISTANCE_SENSOR")[0].current_distance == pytest.approx(450, abs=2)


def test_outputs_read_zero_while_the_safety_switch_is_engaged():
    autopilot = Autopilot()
    outputs = autopilot.aircraft.outputs
    outputs.safety_engaged = True
    outputs.execute_command(0, mavlink.MAV_CMD_DO_SET_SERVO, [11, 2000])
    assert get_message(autopilot, "SERVO_OUTPUT_RAW").servo11_raw == 0
    outputs.safety_engaged = False
    assert get_message(autopilot, "SERVO_OUTPUT_RAW").servo11_raw == 2000
