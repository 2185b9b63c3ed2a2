"""The record of a live flight: its format, its report and replay, and its behaviour when corrupt."""

import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from edge.common.errors import InputError
from edge.recording.reader import FlightRecord
from edge.recording.schema import FORMAT_VERSION, ControlStep
from firmware_bridge.framing import decode_packet, mavlink
from firmware_bridge.logs.tlog import TlogReader
from ground.learning.discovery import find_scouting_inputs
from ground.learning.training_set import ScoutingTrainingSet
from ground.rig_setup.mount_check import check_mount_from_record
from models.spray.serialization import save_classifier
from sim.assets import SHIPPED_GRADER
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.live import open_harness, start_spraying

pytestmark = pytest.mark.realtime

LEASE_COMMAND = mavlink.MAV_CMD_DO_REPEAT_SERVO


@pytest.fixture(scope="module")
def flight_record(crop_site, spray_model_paths, tmp_path_factory):
    with open_harness(crop_site, tmp_path_factory.mktemp("flown")) as harness:
        start_spraying(harness, spray_model_paths, "--grader", SHIPPED_GRADER)
        time.sleep(4)
        assert harness.stop_fly() == 0
        commands = [getattr(message, "command", None) for _, message in harness.server.companion.received_messages]
        return SimpleNamespace(
            path=harness.records_directory / "flight-0001.mcap",
            lease_count=commands.count(LEASE_COMMAND),
            edges_s=harness.station.edges_s,
        )


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


def test_record_is_mcap_with_model_hashes_and_no_camera_source(flight_record):
    with flight_record.path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert {channel.topic for _, channel, _ in reader.iter_messages()} == {"/steps", "/frames"}
        header = json.loads(next(reader.iter_metadata()).metadata["opening"])
    assert len(header["provenance"]["model"]["sha256"]) == len(header["provenance"]["grader"]["sha256"]) == 64
    assert header["rig"]["nozzles"][0]["servo"] == 11
    assert "source" not in header["rig"]["camera"]


def test_report_matches_observed_valve_output(flight_record, tmp_path):
    run_cli_ok("report", flight_record.path, "--out", tmp_path)
    summary = read_summary(tmp_path)
    open_s = np.diff(flight_record.edges_s)[::2].sum()
    assert (summary["commanded_open_s"], summary["confirmed_open_s"]) == pytest.approx((open_s, open_s), abs=0.15)
    assert (summary["whole"], summary["warnings"]) == (True, [])
    assert sum(summary["grades"].values()) >= 4
    assert "Output confirmed open" in (tmp_path / "report.html").read_text()
    assert "--overwrite" in assert_cli_error("report", flight_record.path, "--out", tmp_path)


def test_replay_reproduces_decisions_and_commands(flight_record, tmp_path):
    assert "does not differ from the flight" in run_cli_ok("replay", flight_record.path, "--out", tmp_path).stdout
    assert (
        sum(decode_packet(packet).command == LEASE_COMMAND for _, packet in TlogReader(tmp_path / "commands.tlog"))
        == flight_record.lease_count
    )


def test_replay_runs_new_model_on_recorded_frames(flight_record, spray_model_paths, tmp_path):
    run_cli_ok("replay", flight_record.path, "--model", spray_model_paths["field"], "--out", tmp_path / "same")
    assert sum(span["to_s"] - span["from_s"] for span in read_summary(tmp_path / "same")["differences"]) < 0.3
    training_inputs = find_scouting_inputs(spray_model_paths["field"].parent / "scout")
    save_classifier(tmp_path / "wrong scale", ScoutingTrainingSet(training_inputs, 0.004).fit_cell_classifier(20, 4))
    run_cli_ok("replay", flight_record.path, "--model", tmp_path / "wrong scale", "--out", tmp_path / "other")
    differences = read_summary(tmp_path / "other")["differences"]
    assert sum(span["to_s"] - span["from_s"] for span in differences if span["flown"] == "crop") > 2
    assert not [
        reason for reason in read_summary(tmp_path / "other")["seconds_by_reason"] if reason.startswith("valve did")
    ]
    assert "Pass a field model" in assert_cli_error(
        "replay", flight_record.path, "--model", spray_model_paths["paper"], "--out", tmp_path / "paper"
    )


@given(st.floats(0, 1), st.sampled_from([b"", bytes(4096), b"\xff" * 99]))
@settings(max_examples=25)
@pytest.mark.fault_row(14)
def test_truncated_record_yields_its_valid_prefix(flight_record, fraction, tail):
    data = flight_record.path.read_bytes()
    truncated_path = flight_record.path.with_name("truncated.mcap")
    truncated_path.write_bytes(data[: int(fraction * len(data))] + tail)
    try:
        times_s = [entry.now_s for entry in FlightRecord(truncated_path) if isinstance(entry, ControlStep)]
    except InputError:
        assert fraction * len(data) < 4000
        return
    all_times_s = [entry.now_s for entry in FlightRecord(flight_record.path) if isinstance(entry, ControlStep)]
    assert times_s == all_times_s[: len(times_s)]
    assert len(times_s) >= (fraction - 0.2) * len(all_times_s)


def test_corruption_inside_record_is_reported(flight_record, tmp_path):
    data = bytearray(flight_record.path.read_bytes())
    data[len(data) // 3] ^= 0xFF
    (tmp_path / "flight.mcap").write_bytes(data)
    assert "is corrupt: its last" in run_cli_ok("report", tmp_path / "flight.mcap", "--out", tmp_path).stderr


@pytest.mark.parametrize(
    ("corrupt", "expected_text"),
    [
        (lambda data: b"", "not a Sprayline flight record"),
        (lambda data: data.replace(b"version\x01\0\0\0%d" % FORMAT_VERSION, b"version\x01\0\0\x009"), "Upgrade"),
        (lambda data: data.replace(b'"hfov_deg"', b'"hfov_dog"'), "corrupt header"),
    ],
)
@pytest.mark.parametrize("command", ["report", "replay"])
def test_invalid_record_is_rejected(flight_record, tmp_path, command, corrupt, expected_text):
    (tmp_path / "bad.mcap").write_bytes(corrupt(flight_record.path.read_bytes()))
    assert expected_text in assert_cli_error(command, tmp_path / "bad.mcap", "--out", tmp_path / "out")


@pytest.mark.parametrize(("tilt_deg", "expected_status"), [(15, "PASS"), (8, "FAIL"), (-15, "FAIL")])
@pytest.mark.fault_row(5)
def test_mount_check_detects_wrong_tilt(flight_record, tilt_deg, expected_status):
    mount_result, _ = check_mount_from_record(
        replace_rig_settings(DEMO_RIG, camera={"tilt_deg": tilt_deg}), FlightRecord(flight_record.path)
    )
    assert mount_result.status == expected_status
    assert any(f"{angle_deg} degrees" in mount_result.detail for angle_deg in (14, 15, 16))
