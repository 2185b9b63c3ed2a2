"""Faults in flight, with the real `fly`, its processes and sockets, against the built-in autopilot.

`fault_row` refers to the fault table in docs/reference/safety.md.
Times are asserted only where they are the requirement.
"""

import os
import resource
import signal
import socket
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep, RecordedFrame
from edge.runtime.pilot_messages import PILOT_MESSAGES, get_pilot_text
from firmware_bridge.framing import encode_packet, mavlink
from firmware_bridge.mission import MissionCommand
from sim.assets import SHIPPED_GRADER
from sim.sitl.fault_cases import run_signal_trial
from sim.sitl.worker import wait_until
from sim.world.autopilot import streams
from sim.world.autopilot.navigator import RETURN
from sim.world.camera import Site
from tests.support.cli import assert_cli_error
from tests.support.live import (
    analyse_last_record,
    list_record_paths,
    open_harness,
    read_fly_log,
    start_spraying,
    wait_for_reason,
)

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module")
def shared_harness(crop_site, spray_model_paths, tmp_path_factory):
    with open_harness(crop_site, tmp_path_factory.mktemp("live"), link={"system_id": 1}) as harness:
        yield start_spraying(harness, spray_model_paths, "--grader", SHIPPED_GRADER)


@pytest.fixture
def spraying_harness(shared_harness, monkeypatch):
    """One flight is shared by the recoverable faults, so each test must leave it spraying."""
    assert shared_harness.wait_until_spraying(10)
    yield shared_harness
    monkeypatch.undo()
    assert shared_harness.wait_until_spraying()


def assert_valve_closes(harness, inject_fault, reason, timeout_s=0.4):
    """Assert that the valve closes within `timeout_s`, and that `reason` reaches the pilot and the log."""
    fault_s = time.monotonic()
    inject_fault()
    assert harness.measure_close_delay_s(fault_s, 5) <= timeout_s
    text = get_pilot_text(reason) if reason in PILOT_MESSAGES else reason
    if reason == "perception":  # either "perception late" or "perception stopped"
        text = "crop detection"
    assert wait_until(lambda: harness.station.has_received_text(text, fault_s), 4), harness.station.texts[-3:]
    assert wait_until(lambda: reason in read_fly_log(harness), 2)
    assert not harness.station.is_valve_open


def override_stream_fields(monkeypatch, harness, name, **fields):
    build_message = streams.STREAMS[name]

    def build_modified_message(aircraft):
        message = build_message(aircraft)
        for field, value in fields.items() if aircraft is harness.server.autopilot.aircraft else ():
            for instance in message if isinstance(message, list) else [message]:
                setattr(instance, field, value)
        return message

    monkeypatch.setitem(streams.STREAMS, name, build_modified_message)


def get_command_times(harness, command, since_s):
    """Return the times at which the autopilot received `command`."""
    received = list(harness.server.companion.received_messages)
    return [at_s for at_s, message in received if at_s >= since_s and getattr(message, "command", None) == command]


def inject_message(harness, sender, message):
    harness.server.companion.port.outbox.append(encode_packet(mavlink.MAVLink(None, *sender), message))


@pytest.mark.fault_row(1)
def test_killed_perception_worker_is_restarted(spraying_harness):
    pid = spraying_harness.read_worker_pids()["perception"]
    assert_valve_closes(spraying_harness, lambda: os.kill(pid, signal.SIGKILL), "perception")  # as the OOM killer does
    assert wait_until(lambda: spraying_harness.read_worker_pids()["perception"] != pid, 2)


@pytest.mark.fault_row(1)
def test_recorder_restart_starts_new_core_and_record(spraying_harness):
    record_count = len(list_record_paths(spraying_harness))
    assert_valve_closes(
        spraying_harness,
        lambda: os.kill(spraying_harness.read_worker_pids()["recorder"], signal.SIGKILL),
        "switch not cycled",
        0.5,
    )
    assert len(list_record_paths(spraying_harness)) == record_count + 1
    spraying_harness.cycle_switch()


@pytest.mark.fault_row(1)
def test_exceeded_restart_budget_ends_service(make_harness, spray_model_paths, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{tmp_path.name}{os.getpid()}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path.name}{os.getpid()}")
        harness = start_spraying(make_harness(restarts={"count": 1}), spray_model_paths)
        assert [notify_socket.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert run_signal_trial(harness, "perception", signal.SIGKILL, 1).passed
    assert harness.wait_until_spraying()
    os.kill(harness.read_worker_pids()["perception"], signal.SIGKILL)
    assert harness.fly_process.wait(10) == 1
    assert not harness.station.is_valve_open


@pytest.mark.parametrize(
    ("stream", "fields", "reason", "timeout_s"),
    [
        ("HEARTBEAT", {"base_mode": 1}, "disarmed", 1.3),
        ("HEARTBEAT", {"system_status": mavlink.MAV_STATE_CRITICAL}, "failsafe", 1.3),
        ("EXTENDED_SYS_STATE", {"landed_state": mavlink.MAV_LANDED_STATE_TAKEOFF}, "taking off or landing", 0.5),
        ("RC_CHANNELS", {"chancount": 0}, "radio lost", 0.35),
        ("GPS_RAW_INT", {"fix_type": 1}, "no GPS fix", 0.8),
        ("EKF_STATUS_REPORT", {"pos_horiz_variance": 1.0}, "EKF unhealthy", 0.8),
        ("EKF_STATUS_REPORT", {"flags": 895 | 1 << 15}, "EKF unhealthy", 0.8),
        ("DISTANCE_SENSOR", {"current_distance": 0}, "height unknown", 0.35),
    ],
)
@pytest.mark.fault_row(2)
@pytest.mark.fault_row(16)
def test_unsafe_telemetry_closes_valve(spraying_harness, monkeypatch, stream, fields, reason, timeout_s):
    """`timeout_s` is the message's period plus a margin. The core's tests check that no extra step is needed."""
    assert_valve_closes(
        spraying_harness,
        lambda: override_stream_fields(monkeypatch, spraying_harness, stream, **fields),
        reason,
        timeout_s,
    )


@pytest.mark.parametrize("mode", ["RTL", "LAND"])
@pytest.mark.fault_row(2)
def test_return_and_land_modes_close_valve(spraying_harness, mode):
    assert_valve_closes(spraying_harness, lambda: spraying_harness.station.set_mode(mode), "flight mode", 0.3)
    spraying_harness.station.set_mode("AUTO")


@pytest.mark.fault_row(2)
def test_mission_return_item_closes_valve_in_auto_mode(spraying_harness):
    navigator = spraying_harness.server.autopilot.navigator
    assert navigator.mission[4].command == RETURN
    assert_valve_closes(spraying_harness, lambda: navigator.start_item(4), "mission item", 0.3)
    navigator.start_item(3)


@pytest.mark.fault_row(3)
def test_autopilot_reboot_closes_valve_and_restores_streams(spraying_harness):
    autopilot = spraying_harness.server.autopilot
    port = spraying_harness.server.companion.port

    def reboot_autopilot():
        spraying_harness.station.switch_pwm = 0
        autopilot.aircraft.boot_s = 0.0
        port.intervals_s = {"HEARTBEAT": 1.0}
        autopilot.aircraft.outputs.__init__(autopilot.parameters)
        for autopilot_port in autopilot.ports:
            autopilot_port.next_send_s = {}

    assert_valve_closes(spraying_harness, reboot_autopilot, "switch not cycled")
    assert autopilot.aircraft.outputs.pwm[10] == 1000
    assert "ATTITUDE" in port.intervals_s
    spraying_harness.cycle_switch()


@pytest.mark.parametrize("fault", ["block", "repeat", "lag"])
@pytest.mark.fault_row(4)
def test_frozen_camera_closes_valve_and_restarts_capture(spraying_harness, fault):
    pid = spraying_harness.read_worker_pids()["capture"]
    assert_valve_closes(
        spraying_harness, lambda: setattr(spraying_harness.camera, "fault", fault), "frame too old", 0.34
    )  # 0.3 s, and a frame in transit
    assert wait_until(lambda: spraying_harness.read_worker_pids()["capture"] != pid, 5)
    assert not spraying_harness.station.is_valve_open
    spraying_harness.camera.fault = None


@pytest.mark.parametrize("has_gps_time", [True, False])
@pytest.mark.fault_row(6)
def test_wall_clock_jumps_have_no_effect(make_harness, spray_model_paths, tmp_path, monkeypatch, has_gps_time):
    clock_patch = (
        "import itertools, time\nhours = itertools.cycle((0, 3600, -3600))\ntime.time = lambda: 7200.0 + next(hours)\n"
    )
    (tmp_path / "sitecustomize.py").write_text(clock_patch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    harness = make_harness()
    boot_time = datetime.fromisoformat("2031-05-01T10:00+00:00")
    harness.server.autopilot.aircraft.unix_at_boot_s = boot_time.timestamp() if has_gps_time else 0
    start_spraying(harness, spray_model_paths)
    assert not wait_until(lambda: not harness.station.is_valve_open, 1)
    harness.stop_fly()
    assert (analyse_last_record(harness).build_summary()["start_utc"] or "unknown")[:15] == (
        "2031-05-01T10:0" if has_gps_time else "unknown"
    )


@pytest.mark.fault_row(7)
def test_delayed_telemetry_closes_valve(spraying_harness):
    assert_valve_closes(
        spraying_harness, lambda: setattr(spraying_harness.server.companion, "lag_s", 1.5), "pose too old"
    )
    assert not wait_until(lambda: spraying_harness.station.is_valve_open, 3)
    spraying_harness.server.companion.lag_s = 0


@pytest.mark.fault_row(8)
def test_stream_rates_are_requested_again(spraying_harness):
    port = spraying_harness.server.companion.port
    fault_s = time.monotonic()
    port.intervals_s = {"HEARTBEAT": 1.0}
    assert wait_until(lambda: port.intervals_s.get("ATTITUDE") == 0.02, 3)
    requested_s = time.monotonic()
    assert requested_s - fault_s < 0.3 or spraying_harness.measure_close_delay_s(fault_s) <= 0.4
    port.intervals_s = dict.fromkeys(port.intervals_s, 0.25) | {"HEARTBEAT": 1.0}
    assert wait_until(lambda: port.intervals_s["ATTITUDE"] == port.intervals_s["GLOBAL_POSITION_INT"] / 2, 3)


@pytest.mark.fault_row(9)
def test_messages_from_other_systems_are_ignored(spraying_harness):
    edge_count = len(spraying_harness.station.edges_s)
    for sender in [(255, 190), (1, 154), (2, 1)] * 5:
        inject_message(spraying_harness, sender, mavlink.MAVLink_heartbeat_message(2, 3, 0, 6, 5, 3))
        inject_message(spraying_harness, sender, mavlink.MAVLink_attitude_message(0, 1, 1, 1, 0, 0, 0))
        time.sleep(0.05)
    assert len(spraying_harness.station.edges_s) == edge_count
    received = [message for _, message in list(spraying_harness.server.companion.received_messages)]
    assert {(message.get_srcSystem(), message.get_srcComponent()) for message in received} == {(1, 191)}
    heartbeat_types = {message.type for message in received if message.get_type() == "HEARTBEAT"}
    assert heartbeat_types == {mavlink.MAV_TYPE_ONBOARD_CONTROLLER}


@pytest.mark.fault_row(9)
def test_second_vehicle_closes_valve_without_system_id(make_harness, spray_model_paths):
    harness = start_spraying(make_harness(), spray_model_paths)
    assert_valve_closes(
        harness,
        lambda: inject_message(harness, (2, 1), mavlink.MAVLink_heartbeat_message(2, 3, 0, 0, 3, 3)),
        "two vehicles",
    )


@pytest.mark.fault_row(10)
def test_lost_uplink_closes_valve(spraying_harness):
    spraying_harness.server.companion.drops_input = True
    fault_s = time.monotonic()
    assert spraying_harness.measure_close_delay_s(fault_s) <= 0.4
    assert wait_until(lambda: "autopilot not answering" in read_fly_log(spraying_harness), 2)
    spraying_harness.server.companion.drops_input = False
    spraying_harness.cycle_switch()


@pytest.mark.parametrize(("stuck_pwm", "alarm"), [(1000, "valve did not open"), (2000, "valve did not close")])
@pytest.mark.fault_row(12)
def test_stuck_output_raises_alarm(make_harness, spray_model_paths, monkeypatch, stuck_pwm, alarm):
    harness = start_spraying(make_harness(), spray_model_paths)
    override_stream_fields(monkeypatch, harness, "SERVO_OUTPUT_RAW", servo11_raw=stuck_pwm)
    harness.station.set_switch(stuck_pwm == 1000)
    assert wait_until(lambda: harness.station.has_received_text(f"ALARM: {alarm}"), 3)
    alarm_s = time.monotonic()
    time.sleep(1.1)
    assert not get_command_times(harness, mavlink.MAV_CMD_DO_REPEAT_SERVO, alarm_s)
    assert len(get_command_times(harness, mavlink.MAV_CMD_DO_SET_SERVO, alarm_s)) >= (8 if stuck_pwm == 2000 else 1)
    harness.stop_fly()
    summary = analyse_last_record(harness).build_summary()
    unconfirmed_s = summary["commanded_open_s"] - summary["confirmed_open_s"]
    assert unconfirmed_s > 0.4 if stuck_pwm == 1000 else unconfirmed_s < -1.4


@pytest.mark.fault_row(13)
def test_slow_disk_closes_valve_without_blocking_control(spraying_harness):
    pid = spraying_harness.read_worker_pids()["recorder"]
    fault_s = time.monotonic()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert wait_for_reason(spraying_harness, "record not written", fault_s, 3)
        time.sleep(2)
        assert not spraying_harness.station.is_valve_open
        probe_times_s = get_command_times(spraying_harness, mavlink.MAV_CMD_GET_MESSAGE_INTERVAL, fault_s)
        assert np.diff(probe_times_s).max() < 0.3
    finally:
        os.kill(pid, signal.SIGCONT)
    assert spraying_harness.wait_until_spraying()
    assert not analyse_last_record(spraying_harness, rerun_core=True).differences


@pytest.mark.fault_row(13)
def test_low_disk_space_drops_images_and_full_disk_closes_valve(make_harness, spray_model_paths):
    harness = start_spraying(make_harness(record={"images_need_free_mb": 10**9}), spray_model_paths)
    (path,) = list_record_paths(harness)
    fault_s = time.monotonic()
    size_bytes = path.stat().st_size
    resource.prlimit(harness.read_worker_pids()["recorder"], resource.RLIMIT_FSIZE, (size_bytes, size_bytes))
    assert harness.measure_close_delay_s(fault_s) < 1
    assert wait_for_reason(harness, "record not written", fault_s, 2)
    entry_types = {type(entry) for entry in FlightRecord(path)}
    assert ControlStep in entry_types
    assert RecordedFrame not in entry_types


@pytest.mark.fault_row(14)
def test_power_cut_loses_under_one_second_and_marks_uncertain_ground(make_harness, spray_model_paths):
    harness = start_spraying(make_harness(), spray_model_paths)
    time.sleep(1)
    pids = harness.read_worker_pids().values()
    cut_s = time.monotonic()
    harness.fly_process.kill()
    assert harness.measure_close_delay_s(cut_s) <= 0.4
    assert not any(Path(f"/proc/{pid}/exe").exists() for pid in pids)
    analysis = analyse_last_record(harness)
    assert cut_s - analysis.statistics.end_s < 1
    assert analysis.build_summary()["uncertain_from_s"] is not None
    assert "uncertain" in analysis.build_summary()["warnings"][0]


@pytest.mark.fault_row(15)
def test_second_instance_is_rejected(spraying_harness, spray_model_paths):
    arguments = "--config", spraying_harness.directory / "rig.yaml", "--model", spray_model_paths["field"]
    assert "second instance" in assert_cli_error("fly", *arguments, "--out", spraying_harness.directory / "second")
    assert "second instance" in assert_cli_error("check", *arguments)
    assert spraying_harness.station.is_valve_open


@pytest.mark.fault_row(15)
def test_second_companion_closes_valve(spraying_harness):
    assert_valve_closes(
        spraying_harness,
        lambda: inject_message(spraying_harness, (1, 191), mavlink.MAVLink_heartbeat_message(18, 8, 0, 0, 4, 3)),
        "second companion",
    )


@pytest.mark.fault_row(15)
def test_open_servo_trim_fails_preflight(spraying_harness):
    assert_valve_closes(
        spraying_harness,
        lambda: spraying_harness.station.set_parameters({"SERVO11_TRIM": 1500}),
        "SERVO11_TRIM is 1500",
    )
    spraying_harness.station.set_parameters({"SERVO11_TRIM": 1000})


@pytest.mark.parametrize(
    ("command", "expected_text"), [(184, "item 5 is DO_REPEAT_SERVO"), (183, "item 5 drives the valve")]
)
@pytest.mark.fault_row(15)
def test_mission_item_that_drives_valve_fails_preflight(spraying_harness, command, expected_text):
    mission = spraying_harness.server.autopilot.navigator.mission
    assert_valve_closes(
        spraying_harness,
        lambda: spraying_harness.station.upload_mission([*mission, MissionCommand(command, params=(11, 2000, 1, 1))]),
        expected_text,
    )
    spraying_harness.station.upload_mission(mission)


@pytest.mark.fault_row(16)
def test_position_jump_closes_valve(spraying_harness):
    vehicle = spraying_harness.server.autopilot.navigator.vehicle
    assert_valve_closes(
        spraying_harness, lambda: setattr(vehicle, "position_ne_m", vehicle.position_ne_m + 3j), "position jumped", 0.3
    )


@pytest.mark.fault_row(19)
def test_late_perception_results_are_not_used(spraying_harness):
    """Perception runs for a quarter of the time, in stretches long enough to make its answers late."""
    pid = spraying_harness.read_worker_pids()["perception"]
    fault_s = time.monotonic()
    for _ in range(5):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.45)
        assert not spraying_harness.station.is_valve_open
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.15)
    assert spraying_harness.read_worker_pids()["perception"] == pid
    assert spraying_harness.station.has_received_text(" off: crop detection", fault_s)


@pytest.mark.parametrize("bgr", [(3, 3, 3), (250, 250, 250), (200, 80, 20)])
@pytest.mark.fault_row(20)
def test_dark_saturated_and_unfamiliar_images_are_unknown_ground(spraying_harness, crop_site, bgr):
    fault_s = time.monotonic()
    spraying_harness.camera.set_site(Site(np.full((64, 64, 3), bgr, np.uint8), np.zeros((64, 64), np.uint8), 0.02))
    assert spraying_harness.measure_close_delay_s(fault_s) < 1.2  # ground that was mapped before is still sprayed
    assert wait_until(lambda: spraying_harness.station.has_received_text("off: unknown ground", fault_s), 4)
    spraying_harness.camera.set_site(crop_site)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_text"),
    [
        ("hfov_deg", "hfov", "Did you mean hfov_deg"),
        ("swath_m: 1.0", "swath_m: .nan", "swath_m"),
        ("enable_channel: 8", "drift: none", "enable switch"),
        ("tcp:127.0.0.1", "udpin:0.0.0.0", "listen_beyond_loopback"),
        ("", "", "damaged"),
    ],
)
@pytest.mark.fault_row(21)
def test_invalid_rig_or_model_is_rejected_at_start(
    spraying_harness, spray_model_paths, tmp_path, old_text, new_text, expected_text
):
    (tmp_path / "rig.yaml").write_text(
        (spraying_harness.directory / "rig.yaml").read_text().replace(old_text, new_text)
    )
    (tmp_path / "model").write_bytes(spray_model_paths["field"].read_bytes()[: None if old_text else 9000])
    assert expected_text in assert_cli_error(
        "fly", "--config", tmp_path / "rig.yaml", "--model", tmp_path / "model", "--out", tmp_path
    )


@pytest.mark.fault_row(22)
def test_record_continues_after_perception_aborts(spraying_harness):
    path = list_record_paths(spraying_harness)[-1]
    pid = spraying_harness.read_worker_pids()["perception"]
    resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
    assert_valve_closes(spraying_harness, lambda: os.kill(pid, signal.SIGABRT), "perception")
    assert spraying_harness.wait_until_spraying()
    time.sleep(1.5)
    analysis = analyse_last_record(spraying_harness, rerun_core=True)
    assert (analysis.record.path, analysis.differences) == (path, [])
    assert max(grade.exposed_s for grade in analysis.statistics.grades) > spraying_harness.station.edges_s[-2]


def test_dry_run_never_opens_valve(make_harness, spray_model_paths):
    harness = start_spraying(make_harness(), spray_model_paths, "--dry-run")
    assert wait_until(lambda: harness.station.has_received_text("Dry run on"), 5)
    time.sleep(1.5)
    assert harness.stop_fly() == 0
    assert not get_command_times(harness, mavlink.MAV_CMD_DO_REPEAT_SERVO, 0)
    summary = analyse_last_record(harness).build_summary()
    assert summary["seconds_by_reason"]["crop"] > 1
    assert summary["dry_run"]
    assert summary["commanded_open_s"] == summary["confirmed_open_s"] == summary["sprayed_m"] == 0


@pytest.mark.parametrize("driver", ["servo", "relay", "sprayer"])
def test_latching_driver_closes_on_control_failure_and_requires_watchdog(
    make_harness, spray_model_paths, monkeypatch, driver
):
    harness = start_spraying(make_harness(nozzle={"driver": driver, "relay": 1}), spray_model_paths)
    assert run_signal_trial(harness, "control", signal.SIGKILL, 1).passed
    assert harness.wait_until_spraying()
    assert_valve_closes(
        harness,
        lambda: monkeypatch.setattr(harness.server.autopilot.watchdog, "advance_time", lambda _: None),
        "no Lua watchdog",
        0.65,
    )
