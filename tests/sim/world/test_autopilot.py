"""The built-in autopilot against the behaviour measured on ArduCopter 4.6.2 SITL."""

import numpy as np
import pytest

from firmware_bridge.framing import decode_packet, encode_packet, mavlink
from firmware_bridge.logs.tlog import TlogReader
from firmware_bridge.mission import MissionCommand
from firmware_bridge.sender import build_command_long
from firmware_bridge.valve import FEED_WATCHDOG
from sim.world.autopilot.autopilot import HOME, Autopilot
from sim.world.autopilot.navigator import build_survey_mission

SET_RELAY = mavlink.MAV_CMD_DO_SET_RELAY
REPEAT_RELAY = mavlink.MAV_CMD_DO_REPEAT_RELAY
SET_SERVO = mavlink.MAV_CMD_DO_SET_SERVO
REPEAT_SERVO = mavlink.MAV_CMD_DO_REPEAT_SERVO
SPRAYER = mavlink.MAV_CMD_DO_SPRAYER
SET_MESSAGE_INTERVAL = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
LEASE_COMMAND = REPEAT_SERVO, 11, 2000, 1, 0.6
SPRAYER_SERVO = 9
DEFAULT_PARAMETERS = {
    "WP_SPD": 4,
    "SERVO11_TRIM": 1000,
    "RELAY1_FUNCTION": 1,
    "SPRAY_ENABLE": 1,
    "SERVO9_FUNCTION": 22,
    "SERVO9_MIN": 1000,
}
COMPANION = 1, 191
GROUND_STATION = 255, 190
HEARTBEAT = mavlink.MAVLink_heartbeat_message(18, 8, 0, 0, 4, 3)
RC_OVERRIDE = mavlink.MAVLink_rc_channels_override_message(1, 1, *[65535] * 7, 1100)


class AutopilotHarness:
    def __init__(self, is_flying=True, **parameters):
        self.autopilot = Autopilot()
        self.autopilot.parameters.update(DEFAULT_PARAMETERS | parameters)
        self.port = self.autopilot.open_port()
        self.navigator = self.autopilot.navigator
        self.outputs = self.autopilot.aircraft.outputs
        self.navigator.mission = build_survey_mission(HOME, [400j], 5)
        if is_flying:
            self.navigator.armed = True
            self.navigator.set_mode("AUTO")
            self.run_for(10)

    def send_message(self, message, sender=COMPANION):
        """Return the replies."""
        self.port.drain_packets()
        self.autopilot.receive_packet(self.port, encode_packet(mavlink.MAVLink(None, *sender), message))
        return [decode_packet(packet) for packet in self.port.drain_packets()]

    def send_command(self, *command):
        """Return the MAV_RESULT."""
        return self.send_message(build_command_long(1, command))[0].result

    def run_until(self, condition, timeout_s):
        """Return the simulated seconds until `condition` is true, or None on a timeout."""
        for step_index in range(round(timeout_s * 100)):
            if condition():
                return step_index / 100
            self.autopilot.step()
        return None

    def run_for(self, duration_s):
        self.run_until(lambda: False, duration_s)

    def get_pwm(self, servo=11):
        return self.outputs.pwm[servo - 1]

    def is_valve_closed(self):
        return self.get_pwm() != 2000

    def is_sprayer_on(self):
        return self.get_pwm(SPRAYER_SERVO) > 1000


def test_renewed_lease_has_no_glitch_and_expires_to_trim():
    harness = AutopilotHarness()
    assert harness.get_pwm() == 0
    for _ in range(10):
        assert harness.send_command(*LEASE_COMMAND) == mavlink.MAV_RESULT_ACCEPTED
        assert harness.run_until(harness.is_valve_closed, 0.1) is None
    assert 0.2 <= harness.run_until(lambda: harness.get_pwm() == 1000, 1) <= 0.23


def test_lease_opens_while_disarmed_and_default_trim_is_not_closed():
    harness = AutopilotHarness(is_flying=False, SERVO11_TRIM=Autopilot().parameters["SERVO11_TRIM"])
    harness.send_command(*LEASE_COMMAND)
    assert harness.get_pwm() == 2000
    harness.run_for(1)
    assert harness.get_pwm() == 1500


@pytest.mark.parametrize(
    "command",
    [
        (REPEAT_SERVO, 12, 2000, 1, 0.6),
        (REPEAT_RELAY, 0, 1, 0.6),
        (SET_SERVO, 11, 2000),
        (REPEAT_SERVO, 11, 2000, 0, 0.6),
    ],
)
def test_command_cancels_pending_close(command):
    harness = AutopilotHarness()
    harness.send_command(*LEASE_COMMAND)
    harness.send_command(*command)
    assert harness.run_until(harness.is_valve_closed, 2) is None


def test_mission_item_shares_the_repeat_slot():
    harness = AutopilotHarness()
    harness.navigator.mission.insert(3, MissionCommand(REPEAT_SERVO, params=(12, 2000, 1, 0.6)))
    harness.send_command(*LEASE_COMMAND)
    harness.navigator.start_item(3)
    assert harness.run_until(harness.is_valve_closed, 2) is None


@pytest.mark.parametrize("command", [(SET_SERVO, 1, 2000), (REPEAT_SERVO, 2, 2000, 1, 0.6), (SET_RELAY, 1, 1)])
def test_command_to_motor_or_unconfigured_relay_fails(command):
    assert AutopilotHarness().send_command(*command) == mavlink.MAV_RESULT_FAILED


@pytest.mark.parametrize(("command_count", "expected_mask"), [(1, 0), (2, 1), (3, 0), (4, 1)])
def test_even_number_of_relay_repeats_latches(command_count, expected_mask):
    harness = AutopilotHarness()
    for _ in range(command_count):
        harness.send_command(REPEAT_RELAY, 0, 1, 0.6)
        harness.run_for(0.1)
    harness.run_for(2)
    assert harness.outputs.relay_mask == expected_mask


def test_latched_outputs_stay_on_through_failsafe_rtl_landing_and_disarming():
    harness = AutopilotHarness()
    for command in ((SET_SERVO, 11, 2000), (SET_RELAY, 0, 1), (SPRAYER, 1)):
        harness.send_command(*command)
    harness.autopilot.parameters["SIM_RC_FAIL"] = 1
    harness.run_for(6)
    assert harness.navigator.mode == "RTL"
    assert harness.is_sprayer_on()
    assert harness.run_until(lambda: not harness.navigator.armed, 60)
    assert (harness.get_pwm(), harness.outputs.relay_mask, harness.get_pwm(SPRAYER_SERVO)) == (2000, 1, 1000)
    harness.navigator.armed = True
    harness.navigator.set_mode("AUTO")
    assert harness.run_until(harness.is_sprayer_on, 15), "the sprayer resumes on the next flight with no command"


def test_sprayer_opens_after_a_variable_delay_and_closes_immediately():
    harness = AutopilotHarness()
    delays_s = []
    for index in range(10):
        harness.run_for(0.04 * index)
        harness.send_command(SPRAYER, 1)
        delays_s.append(harness.run_until(harness.is_sprayer_on, 1))
        harness.send_command(SPRAYER, 0)
        assert harness.get_pwm(SPRAYER_SERVO) == 1000
    assert 0.33 <= min(delays_s) < 0.45
    assert 0.55 < max(delays_s) <= 0.69


def test_disabled_sprayer_accepts_command_without_output():
    harness = AutopilotHarness(SPRAY_ENABLE=0)
    assert harness.send_command(SPRAYER, 1) == mavlink.MAV_RESULT_ACCEPTED
    assert harness.run_until(lambda: harness.get_pwm(SPRAYER_SERVO), 2) is None


@pytest.mark.parametrize(("scripting_enabled", "expected_delay_s"), [(1, pytest.approx(0.3, abs=0.011)), (0, None)])
def test_watchdog_closes_relay_only_while_scripting_runs(scripting_enabled, expected_delay_s):
    harness = AutopilotHarness(SCR_ENABLE=scripting_enabled)
    harness.send_command(FEED_WATCHDOG, 1, SET_RELAY, 0, 0)
    harness.send_command(SET_RELAY, 0, 1)
    assert harness.run_until(lambda: not harness.outputs.relay_mask, 2) == expected_delay_s


@pytest.mark.parametrize(
    ("message", "sender", "is_radio_lost", "expected_mode"),
    [(HEARTBEAT, COMPANION, 0, "RTL"), (HEARTBEAT, (255, 191), 0, "AUTO"), (RC_OVERRIDE, (255, 191), 1, "AUTO")],
)
def test_messages_from_system_255_mask_failsafes(message, sender, is_radio_lost, expected_mode):
    harness = AutopilotHarness(FS_GCS_ENABLE=1)
    harness.send_message(HEARTBEAT, GROUND_STATION)
    harness.autopilot.parameters["SIM_RC_FAIL"] = is_radio_lost
    for _ in range(8):
        harness.send_message(message, sender)
        harness.run_for(1)
    assert harness.navigator.mode == expected_mode


def test_rc_override_times_out():
    harness = AutopilotHarness()
    harness.send_message(RC_OVERRIDE, GROUND_STATION)
    harness.run_for(0.1)
    aircraft = harness.autopilot.aircraft
    assert harness.run_until(lambda: aircraft.radio_pwm[7] != 1100, 5) == pytest.approx(2.9, abs=0.02)


def test_telemetry_is_streamed_only_on_request():
    harness = AutopilotHarness()
    assert {decode_packet(packet).get_type() for packet in harness.port.drain_packets()} == {"HEARTBEAT", "STATUSTEXT"}
    assert harness.send_command(SET_MESSAGE_INTERVAL, mavlink.MAVLINK_MSG_ID_ALTITUDE, 1e5) == mavlink.MAV_RESULT_DENIED
    harness.send_command(SET_MESSAGE_INTERVAL, mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR, 2e4)
    harness.run_for(1)
    ranges = [
        message
        for message in map(decode_packet, harness.port.drain_packets())
        if message.get_type() == "DISTANCE_SENSOR"
    ]
    assert len(ranges) == 50
    assert ranges[-1].current_distance == 505  # the slant range at 5 m and the cruise pitch
    assert np.degrees(harness.autopilot.aircraft.state.angles_rad[1]) == pytest.approx(-8, abs=0.3)


def test_timesync_reply_has_boot_time_in_nanoseconds():
    assert AutopilotHarness().send_message(mavlink.MAVLink_timesync_message(0, 5))[0].tc1 == 10_000_000_000


def test_mission_returns_and_lands_without_leaving_auto():
    harness = AutopilotHarness()
    assert harness.run_until(lambda: not harness.navigator.armed, 300)
    assert harness.navigator.mode == "AUTO"


# Outside these intervals, some commands were sent on another link and are not in the logs.
@pytest.mark.parametrize(
    ("log_name", "start_s", "end_s"), [("repeat_servo_lease", 0, 27), ("repeat_servo_traps", 4.6, 99)]
)
def test_output_matches_arducopter_log_for_the_same_commands(shared_directory, log_name, start_s, end_s):
    harness = AutopilotHarness(is_flying=False)
    entries = list(TlogReader(shared_directory / "autopilot-logs" / f"{log_name}.tlog"))
    expected_states = []
    actual_states = []
    for timestamp_s, packet in entries:
        elapsed_s = timestamp_s - entries[0][0]
        harness.run_for(elapsed_s - harness.autopilot.aircraft.boot_s)
        message = decode_packet(packet)
        message_type = message.get_type() if message else None
        if message_type == "PARAM_VALUE" and message.param_id.startswith("SERVO"):
            harness.autopilot.parameters[message.param_id] = message.param_value
        elif message_type == "COMMAND_LONG" and SET_RELAY <= message.command <= REPEAT_SERVO:
            harness.autopilot.receive_packet(harness.port, packet)
        elif message_type == "SERVO_OUTPUT_RAW" and start_s <= elapsed_s <= end_s:
            expected_states.append(message.servo11_raw > 1600)
            actual_states.append(harness.get_pwm() > 1600)
    assert 0.02 < np.mean(expected_states) < 0.98
    assert np.mean(np.equal(actual_states, expected_states)) > 0.98  # each edge takes ArduCopter 5 to 17 ms
