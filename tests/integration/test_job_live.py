"""A job with the real `fly` and its journal, against the built-in autopilot."""

import os
import signal
import time

import pytest
import shapely

from edge.config.rig_file import save_rig
from edge.core.events import SwathSegment
from edge.job.journal_reader import JournalReader
from edge.recording.reader import FlightRecord
from edge.recording.schema import RecordedFrame
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.prepare import prepare_job
from sim.scenarios.scenario import to_lon_lat
from sim.sitl.harness import replace_rig_settings
from sim.sitl.worker import wait_until
from tests.support.cli import assert_cli_error, run_cli, run_cli_ok
from tests.support.live import analyse_last_record, list_record_paths, open_job_harness, start_spraying, wait_for_reason

pytestmark = pytest.mark.realtime


@pytest.fixture
def job_harness(crop_site, tmp_path):
    with open_job_harness(crop_site, tmp_path) as harness:
        yield harness


def read_journal_strips(harness, state):
    entries = (entry for path in harness.job.list_journals() for entry in JournalReader(path, harness.job))
    return [entry for entry in entries if isinstance(entry, SwathSegment) and entry.state == state]


@pytest.mark.fault_row(24)
def test_dry_tank_refill_and_power_cut_are_journalled(job_harness, spray_model_paths):
    harness = start_spraying(job_harness, spray_model_paths, "--job", job_harness.job.path)
    time.sleep(1)
    harness.hydraulics.level_l = 0
    dry_s = time.monotonic()
    assert wait_until(lambda: harness.station.has_received_text("ALARM: no flow", dry_s), 3)
    assert wait_until(lambda: harness.outputs.pwm[4:8] + harness.outputs.pwm[12:14] == [1000] * 6, 1)
    assert wait_until(lambda: read_journal_strips(harness, "dry"), 2)
    assert min(strip.start_s for strip in read_journal_strips(harness, "dry")) == pytest.approx(dry_s, abs=0.3)

    harness.hydraulics.level_l = 4
    run_cli_ok("job", "refill", harness.job.path, "--litres", 4)
    harness.cycle_switch()
    assert harness.wait_until_spraying()
    time.sleep(1.5)
    for pid in (*harness.read_worker_pids().values(), harness.fly_process.pid):
        os.kill(pid, signal.SIGKILL)
    assert harness.measure_close_delay_s(time.monotonic() - 0.05) < 0.45
    (sortie,) = (JournalReader(path, harness.job) for path in harness.job.list_journals())
    assert {entry.state for entry in list(sortie)[-4:]} == {"uncertain"}
    assert harness.hydraulics.level_l - 0.1 < sortie.level_l <= harness.hydraulics.level_l < 4
    assert all(strip.confirmed for strip in read_journal_strips(harness, "crop") if strip.end_s - strip.start_s > 0.3)
    assert analyse_last_record(harness, rerun_core=True).differences == []


def test_job_amended_in_flight_is_reloaded(job_harness, spray_model_paths):
    harness = start_spraying(job_harness, spray_model_paths, "--job", job_harness.job.path)
    source_directory = harness.job.path.parent
    write_geojson(source_directory / "exclusions.geojson", [Feature(to_lon_lat(shapely.box(-9, -9, 9, 500)))])
    prepare_job(source_directory / "job.yaml", source_directory / "job", True)
    amended_s = time.monotonic()
    assert harness.measure_close_delay_s(amended_s) < 0.4
    assert wait_for_reason(harness, "switch not cycled", amended_s, 15)
    harness.cycle_switch()
    assert wait_until(lambda: read_journal_strips(harness, "boundary"), 5)
    assert not harness.station.is_valve_open
    assert harness.stop_fly() == 0


def test_check_reports_job_and_priming_runs_pump(job_harness, spray_model_paths, tmp_path):
    check_arguments = "check", "--config", tmp_path / "rig.yaml"
    stdout = run_cli(
        *check_arguments, "--model", spray_model_paths["field"], "--job", job_harness.job.path, "--out", tmp_path
    ).stdout
    assert "after 0 sorties" in stdout
    assert "The tank holds 10.0 L" in stdout
    assert "near the aircraft" in stdout
    assert "has a position" in stdout
    run_cli_ok(*check_arguments, "--prime", 1, "--pump", 1900)
    boom_flow_l_s = 4 * job_harness.rig.nozzles[0].flow_curve[-1][1] / 60
    assert job_harness.hydraulics.dispensed_l == pytest.approx(boom_flow_l_s, rel=0.2)
    assert job_harness.outputs.pwm[4:8] + job_harness.outputs.pwm[12:14] == [1000] * 6


def test_fly_requires_job_or_boundary_setting(make_harness, spray_model_paths, tmp_path):
    save_rig(tmp_path / "rig.yaml", replace_rig_settings(make_harness().rig, spray={"boundary": None}))
    assert "spray.boundary" in assert_cli_error(
        "fly", "--config", tmp_path / "rig.yaml", "--model", spray_model_paths["field"]
    )


@pytest.mark.fault_row(26)
def test_images_stop_at_budget_and_record_rotates_between_flights(make_harness, spray_model_paths):
    harness = start_spraying(make_harness(record={"images_up_to_mb": 0.1, "new_after_s": 2}), spray_model_paths)
    time.sleep(3)
    (first_path,) = list_record_paths(harness)
    assert (
        0.1e6 < sum(len(entry.jpeg) for entry in FlightRecord(first_path) if isinstance(entry, RecordedFrame)) < 0.2e6
    )
    harness.station.set_switch(False)
    harness.server.autopilot.navigator.armed = False
    assert wait_until(lambda: len(list_record_paths(harness)) > 1, 3)
    record = FlightRecord(first_path)
    assert list(record)
    assert record.is_complete
    harness.server.autopilot.navigator.armed = True
    harness.station.set_switch(True)
    assert harness.wait_until_spraying()
