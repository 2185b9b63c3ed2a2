"""A stuck valve, from the core through the journal and the flight record to coverage, maps and reports."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
import rasterio
import shapely
from pytest import approx

from calibration.geometry.position import to_north_east
from edge.core.events import UNCOMMANDED, SwathSegment
from edge.core.output_monitor import OUTPUT_TIMEOUT_S
from edge.core.step import Core, PerceptionSpec
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory, save_job
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep, RecordHeader
from edge.recording.writer import RecordWriter
from firmware_bridge.events import ValveFeedback, WallTime
from ground.jobs.application_record import build_application_record
from ground.reports.job_export import write_records
from ground.reports.record_analysis import RecordAnalysis
from tests.support.cli import run_cli_ok
from tests.support.core_harness import HOME, CoreHarness, make_job, make_rig
from tests.support.journals import JournalBuilder, load_core_coverage
from tests.support.stuck_outputs import SHORT_FIELD, force_outputs_open

PERCEPTION_SPEC = PerceptionSpec("field", 20, 4, True, (960, 540))


def fly_stuck_valve(path, dry_run=False, closes=True):
    """The valve sticks open at 6 m and stays open to 36 m. Returns the job's directory and the flight record."""
    rig = make_rig({"flow_l_min": 0.6}, drift="none")
    job = make_job(SHORT_FIELD, dose=None)
    save_job(path / "job", job)
    directory = JobDirectory(path / "job")
    harness = CoreHarness(rig, job=job, height_m=3)
    provenance = {"profile": "field", "model": {"name": "test"}, "grader": None}
    writer = RecordWriter(
        path, RecordHeader(rig.to_record_dict(), PERCEPTION_SPEC, provenance, dry_run, job.model_dump(mode="json"))
    )
    store = CoverageStore(directory, rig, dry_run)
    store.start_sortie(writer.path.name)
    core = Core(rig, PERCEPTION_SPEC, dry_run, job)

    def record_step(now_s, events):
        events = [*events, WallTime(now_s, 1.8e9 + now_s)]
        step = ControlStep(now_s, tuple(events), core.step(now_s, events), not dry_run, now_s, 1, 0.0)
        store.write_step(step)
        writer.add_entry(step)
        return step.decision

    harness.core.step = record_step
    harness.event_filter = lambda event: (
        replace(event, is_open=False) if dry_run and isinstance(event, ValveFeedback) else event
    )
    harness.run_for(1.5)
    harness.event_filter = force_outputs_open
    harness.run_for(7.5)
    if closes:
        harness.event_filter = lambda event: event
        harness.run_for(1)
    store.end_sortie(control_ended=closes)
    writer.close(closes)
    return directory, writer.path


@pytest.fixture(scope="module")
def stuck_flight(tmp_path_factory):
    return fly_stuck_valve(tmp_path_factory.mktemp("stuck"))


def test_the_application_record_and_maps_show_the_ground_and_the_alarm(stuck_flight, tmp_path):
    record = write_records(stuck_flight[0], tmp_path, overwrite=False)
    total = record["total"]
    assert total["sprayed_outside_m2"] == approx(36.3 - 12, abs=0.3)
    assert total["uncommanded_m2"] + total["commanded"]["area_m2"] == approx(36, abs=1)
    assert total["uncommanded_s"] == approx(total["uncommanded_m2"] / 4, abs=0.05)
    assert total["uncommanded_l"] == approx(total["uncommanded_s"] * 0.01, abs=0.001)
    (alarm,) = record["alarms"]
    alarm_s = 9 - total["uncommanded_s"] + OUTPUT_TIMEOUT_S
    assert alarm["reason"] == "valve did not close"
    assert datetime.fromisoformat(alarm["utc"]).timestamp() - 1.8e9 == approx(alarm_s, abs=0.6)
    assert to_north_east(HOME.to_position(alarm["latitude_deg"], alarm["longitude_deg"])) == approx(
        (4 * alarm_s, 0), abs=0.3
    )
    for name in ("record.html", "report.html"):
        page = (tmp_path / name).read_text()
        for text in ("<h2>Alarms</h2>", "Alarm: valve did not close", "commanded closed", "sprayed outside"):
            assert text in page
    position = HOME.to_lat_lon_deg(complex(35, 0))[::-1]
    with rasterio.open(tmp_path / "as-applied.tif") as raster:
        np.testing.assert_array_equal(next(raster.sample([position])), [np.nan] * 3 + [0, 5])
    for name, key in (("as-applied.geojson", "state"), ("faults.geojson", "kind")):
        features = json.loads((tmp_path / name).read_text())["features"]
        matches = [
            feature
            for feature in features
            if shapely.contains_xy(shapely.geometry.shape(feature["geometry"]), *position)
        ]
        assert [feature["properties"][key] for feature in matches] == ["uncommanded"]


def test_the_flight_report_shows_the_ground_and_the_alarm(stuck_flight, tmp_path):
    result = run_cli_ok("report", stuck_flight[1], "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["applied"]["sprayed_outside_m2"] == approx(36.3 - 12, abs=0.3)
    assert [alarm["reason"] for alarm in summary["alarms"]] == ["valve did not close"]
    assert "commanded closed" in result.stderr
    assert 'id="uncommanded"' in (tmp_path / "report.html").read_text()


def test_the_next_sortie_does_not_spray_that_ground_again(stuck_flight):
    assert load_core_coverage(stuck_flight[0]).is_sprayed(np.array([11.5, 11.5 + 3j])).tolist() == [True, False]


def test_a_dry_run_journals_the_stuck_valve_and_nothing_simulated(tmp_path):
    directory, record_path = fly_stuck_valve(tmp_path, dry_run=True)
    analysis = RecordAnalysis(FlightRecord(record_path))
    analysis.process_record()
    summary = analysis.build_summary()
    assert (summary["sprayed_m2"], summary["uncommanded_m2"]) == (0, approx(30.3, abs=0.3))
    assert "sprayed outside" in summary["warnings"][-1]
    total = build_application_record(directory)[1]["total"]
    assert (total["commanded"]["area_m2"], total["uncommanded_m2"]) == (0, approx(30.3, abs=0.3))


def test_a_power_loss_with_the_valve_stuck_leaves_uncertain_ground_beyond_the_boundary(tmp_path):
    total = build_application_record(fly_stuck_valve(tmp_path, closes=False)[0])[1]["total"]
    assert total["uncertain_m2"] == approx(4 * 2.42, abs=0.1)


def test_ground_beyond_the_map_counts_as_outside(tmp_path):
    save_job(tmp_path, make_job(SHORT_FIELD))
    builder = JournalBuilder()
    builder.entries = [
        SwathSegment(
            0, UNCOMMANDED, index, index + 1, complex(10 * index, 0), complex(10 * index + 10, 0), 2, 0.1, True
        )
        for index in range(150)
    ]
    builder.write_journal(JobDirectory(tmp_path), make_rig())
    applied, record = build_application_record(JobDirectory(tmp_path))
    assert applied.grid.north_m < 250
    assert record["total"]["sprayed_outside_m2"] == approx(2 * (1500 - 12), abs=0.5)
