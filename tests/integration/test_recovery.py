"""`fly` against the built-in autopilot: the aircraft's state, and recovery from a lost camera, job or disk."""

import os
import resource
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

from edge.config.rig_file import save_rig
from edge.runtime.pilot_messages import StandbyReason
from sim.sitl.harness import replace_rig_settings
from sim.sitl.worker import wait_until
from tests.support.cli import assert_cli_error, run_cli, run_cli_ok
from tests.support.live import (
    analyse_last_record,
    list_record_paths,
    open_job_harness,
    read_fly_log,
    start_spraying,
    wait_for_reason,
)

pytestmark = pytest.mark.realtime


@pytest.fixture
def job_harness(crop_site, tmp_path):
    with open_job_harness(crop_site, tmp_path) as harness:
        yield harness


def assert_valve_stays_closed(harness, reason, since_s, duration_s):
    """The pilot's text can arrive just before the autopilot's report of the closed valve."""
    assert wait_for_reason(harness, reason, since_s)
    assert wait_until(lambda: not harness.station.is_valve_open, 0.3)
    assert not wait_until(lambda: harness.station.is_valve_open, duration_s)


def assert_resumes_after_switch_cycle(harness, since_s):
    assert wait_for_reason(harness, "switch not cycled", since_s, 15)
    assert not harness.station.is_valve_open
    harness.cycle_switch()
    assert harness.wait_until_spraying()


def test_missing_camera_is_retried_beyond_restart_budget(make_harness, spray_model_paths):
    harness = make_harness(restarts={"count": 0})
    socket_path = Path(harness.rig.camera.source)
    hidden_path = socket_path.rename(socket_path.with_name("hidden"))
    harness.start_fly(["--model", spray_model_paths["field"]])
    assert wait_for_reason(harness, "frame too old", 0, 10)  # while disarmed
    assert wait_until(lambda: read_fly_log(harness).count("camera is unavailable") >= 2, 10)
    hidden_path.rename(socket_path)
    harness.fast_forward_takeoff()
    harness.cycle_switch()
    assert harness.wait_until_spraying()

    socket_path.rename(hidden_path)
    harness.camera.fault = "block"
    fault_s = time.monotonic()
    assert_valve_stays_closed(harness, "frame too old", fault_s, 4)
    hidden_path.rename(socket_path)
    harness.camera.fault = None
    assert harness.wait_until_spraying()


def test_invalid_camera_settings_are_fatal(make_harness, spray_model_paths, tmp_path):
    save_rig(tmp_path / "rig.yaml", replace_rig_settings(make_harness().rig, camera={"source": ""}))
    run_arguments = "--config", tmp_path / "rig.yaml", "--model", spray_model_paths["field"], "--out", tmp_path
    result = run_cli("fly", *run_arguments)
    assert (result.returncode, "camera.source" in result.stderr) == (2, True)


def test_service_waits_for_missing_job_at_start_and_in_flight(job_harness, spray_model_paths, tmp_path, monkeypatch):
    harness = job_harness
    job_path = harness.job.path
    hidden_path = tmp_path / "hidden"
    job_path.rename(hidden_path)
    arguments = "--model", spray_model_paths["field"], "--job", job_path
    assert str(job_path) in assert_cli_error("fly", "--config", tmp_path / "rig.yaml", *arguments)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0sprayline-test-{os.getpid()}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@sprayline-test-{os.getpid()}")
        harness.fast_forward_takeoff()
        harness.start_fly(arguments)
        assert b"READY=1" in notify_socket.recv(99)
    assert wait_for_reason(harness, StandbyReason.JOB_MISSING, 0)
    hidden_path.rename(job_path)
    assert_resumes_after_switch_cycle(harness, 0)
    assert harness.station.has_received_text(f"Job: {harness.job.job.name}")

    job_path.rename(hidden_path)
    fault_s = time.monotonic()
    assert harness.measure_close_delay_s(fault_s) < 0.4
    assert wait_for_reason(harness, StandbyReason.JOB_MISSING, fault_s, 10)
    hidden_path.rename(job_path)
    assert_resumes_after_switch_cycle(harness, fault_s)
    assert harness.stop_fly() == 0


def test_recording_resumes_after_disk_is_freed(job_harness, spray_model_paths):
    harness = start_spraying(job_harness, spray_model_paths, "--job", job_harness.job.path)
    pid = harness.read_worker_pids()["recorder"]
    fault_s = time.monotonic()
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))  # the log, too, cannot be written
    assert_valve_stays_closed(harness, "record not written", fault_s, 3)
    assert harness.state.read_tank_level().level_l <= harness.hydraulics.level_l
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert_resumes_after_switch_cycle(harness, fault_s)
    assert harness.read_worker_pids()["recorder"] == pid
    assert harness.stop_fly() == 0
    assert len(list_record_paths(harness)) == 2
    analysis = analyse_last_record(harness, rerun_core=True)
    assert (analysis.record.is_complete, analysis.differences) == (True, [])
    assert analysis.build_summary()["sprayed_m"] > 0


def test_statements_reach_running_service_and_restart_renews_nothing(job_harness, spray_model_paths):
    harness = job_harness
    harness.rig = replace_rig_settings(harness.rig, wind={"stated_valid_s": 6})
    for path in harness.state.directory.iterdir():
        path.unlink()
    arguments = "--model", spray_model_paths["field"], "--job", harness.job.path
    harness.fast_forward_takeoff()
    harness.start_fly(arguments)
    harness.cycle_switch()
    assert wait_for_reason(harness, "tank level unknown", 0)
    run_cli_ok("tank", 10, env=harness.environment)
    assert wait_for_reason(harness, "wind unknown", 0)
    assert not harness.station.edges_s
    run_cli_ok("wind", 0, 0, env=harness.environment)
    assert harness.wait_until_spraying()
    assert wait_for_reason(harness, "wind unknown", time.monotonic(), 7)
    harness.stop_fly()
    assert harness.state.read_tank_level().level_l == pytest.approx(harness.hydraulics.level_l, abs=0.02)

    harness.hydraulics.level_l = 10
    arguments += "--wind", 0, 0, "--tank", "full"
    harness.start_fly(arguments)
    harness.cycle_switch()
    assert harness.wait_until_spraying()
    for pid in (harness.fly_process.pid, *harness.read_worker_pids().values()):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert wait_until(lambda: harness.state.read_wind().age_s > 6, 7)
    level_l = harness.state.read_tank_level().level_l
    restart_s = time.monotonic()
    assert harness.hydraulics.level_l - 0.5 < level_l <= harness.hydraulics.level_l < 10
    harness.start_fly(arguments)
    harness.cycle_switch()
    assert wait_for_reason(harness, "wind unknown", restart_s)
    assert wait_until(lambda: harness.station.has_received_text(f"Tank: {level_l:.1f} L", restart_s), 3)
    assert harness.station.edges_s[-1] < restart_s
