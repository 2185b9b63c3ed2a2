"""Flight records that released versions wrote open with every value intact. Never regenerate a fixture."""

import json
import math
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import get_args

import numpy as np
import pytest
from mcap.exceptions import EndOfFile
from mcap.reader import make_reader
from mcap.records import Channel, Message
from mcap.stream_reader import StreamReader

from edge.core import events
from edge.core.perception_spec import PerceptionSpec
from edge.recording.codec import encode_entry
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep, RecordedFrame
from edge.recording.stored_types import STORED_TYPES
from edge.recording.writer import RecordWriter
from firmware_bridge import events as telemetry
from models.spray.spot_settings import SpotSettings
from tests.support.paths import STORED

ALL_EVENTS_RECORD = STORED / "record-v2-all-events.mcap"
FRAME = events.Frame(index=7, exposed_s=10.25, view_rad=(0.01, 0.02, 0.03))
EXPECTED_EVENTS = (
    telemetry.Attitude(at_s=1.0, angles_rad=(0.1, 0.2, 0.3), rates_rad_s=(0.4, 0.5, 0.6)),
    telemetry.Position(at_s=2.0, lat_deg=52.0, lon_deg=5.0, above_home_m=6.5, velocity_m_s=(1.0, 2.0, 3.0)),
    telemetry.RangefinderReading(at_s=3.0, slant_m=math.nan),
    telemetry.Heartbeat(at_s=4.0, armed=True, mode="AUTO", failsafe=False),
    telemetry.RcChannels(at_s=-math.inf, pwm=(1000, 1900)),
    telemetry.HealthReport(at_s=5.0, check="gps", ok=True),
    telemetry.MissionItemKind(seq=2, is_waypoint=True),
    telemetry.MissionCurrent(at_s=6.0, seq=3, total=9),
    telemetry.ValveFeedback(at_s=7.0, is_open=True),
    telemetry.SectionOutputs(at_s=8.0, sections_open=(True, None, False), pump_pwm=1400),
    telemetry.FlowMeterReading(at_s=9.0, total_l=1.5),
    telemetry.WindEstimate(at_s=9.25, velocity_m_s=(2.0, -1.0)),
    telemetry.GpsAccuracy(at_s=9.5, sigma_m=0.3),
    telemetry.WallTime(at_s=9.75, unix_s=1.7e9),
    telemetry.Rebooted(),
    events.PreflightStatus(passed=False, reason="NaN"),
    FRAME,
    events.CropGrid(
        exposed_s=10.0,
        corner_m=1.0 + 2.0j,
        cell_size_m=0.2,
        spray_scores=np.float32([[0.25, 0.75]]),
        is_in_distribution=np.array([[True, False]]),
        view_counts=np.uint8([[4, 2]]),
    ),
    events.FrameClassification(exposed_s=10.125, spray=None, similarity=(0.25, 0.5)),
    events.Grade(exposed_s=10.2, centre_m=3.0 + 4.0j, side_m=2.0, label="low", confidence=0.9),
    events.CoverageTile(row=-1, column=2, packed=np.uint8([1, 2, 3])),
    events.CoverageLoaded(tile_count=1),
    events.TankRefilled(level_l=math.inf),
)
EXPECTED_DECISION = events.Decision(
    open=True,
    reason="crop",
    send=False,
    inference_request=events.InferenceRequest(
        frame=FRAME,
        classify=True,
        grade=False,
        pixel_from_ground=np.arange(9.0).reshape(3, 3),
        corridor=events.Corridor(start_m=5.0 + 6.0j, direction=0.6 + 0.8j, visible_m=(0.5, 7.5), half_width_m=1.25),
        lens=(0.9, 0.5, 0.5),
        gains=(1.1, 1.0, 0.9),
    ),
    wake_at_s=10.525,
    section_mask=5,
    pump_pwm=1450,
    resend_mask=2,
    coverage_events=(
        events.SwathSegment(
            nozzle_index=1,
            state="dry",
            start_s=9.5,
            end_s=10.0,
            start_m=7.0 + 8.0j,
            end_m=9.0 + 10.0j,
            width_m=0.5,
            volume_l=0.004,
            confirmed=True,
        ),
        events.CoverageCheckpoint(
            at_s=10.5, commanded_l=0.25, measured_l=None, level_l=9.75, nozzle_states=((1.0, 2.0, 3.0, 4.0, 0.5, 0.6),)
        ),
    ),
)
EXPECTED_STEP = ControlStep(
    now_s=10.5,
    events=EXPECTED_EVENTS,
    decision=EXPECTED_DECISION,
    sent=True,
    boot_s=math.nan,
    system_id=42,
    duration_s=0.002,
)


# What version 3 added.
VERSION_3_SPEC = PerceptionSpec("field", 20, 4, True, (640, 360), 3, SpotSettings(0.05, 0.1, 0.2), 0.1, True)
VERSION_3_STEP = replace(
    EXPECTED_STEP,
    events=(
        *EXPECTED_EVENTS,
        events.Hazard(10.0, 3, events.HazardStatus.CONFIRMED, 1 + 2j, 0.5, 0.25j, "movement", np.uint8([255, 216])),
        events.OperatorStop(is_latched=True),
        events.OperatorAction(description="refilled"),
        events.StatedWind(velocity_m_s=(1.5, -0.5), expires_s=3600.0),
    ),
    decision=replace(
        EXPECTED_DECISION,
        inference_request=replace(EXPECTED_DECISION.inference_request, scans_hazards=True),
        coverage_events=(
            replace(EXPECTED_DECISION.coverage_events[1], uncommanded_mask=2),
            events.Alarm(at_s=10.5, reason="valve stuck open", source="section 2", position_m=3 + 4j),
        ),
    ),
)


def assert_deep_equal(actual, expected):
    """Compare nested dataclasses, tuples and arrays, treating NaN as equal to itself."""
    if is_dataclass(expected):
        assert type(actual) is type(expected)
        for field in fields(expected):
            assert_deep_equal(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_deep_equal(actual_item, expected_item)
    else:
        np.testing.assert_equal(actual, expected, strict=isinstance(expected, np.ndarray))


def assert_contains_stored_values(encoded, stored):
    """Assert that re-encoded JSON has every value of the stored JSON. It may have additional keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains_stored_values(encoded[key], value)
    elif isinstance(stored, list):
        for encoded_item, stored_item in zip(encoded, stored, strict=True):
            assert_contains_stored_values(encoded_item, stored_item)
    elif isinstance(stored, float) and not math.isfinite(stored):
        assert encoded == {"kind": "number", "value": str(stored)}
    else:
        assert encoded == stored


def read_raw_messages(path):
    """Return each topic's message payloads, without using Sprayline's reader."""
    topics = {}
    payloads = {"/steps": [], "/frames": [], "/grades": []}
    with path.open("rb") as file, suppress(EndOfFile):  # the version 1 fixture has no footer
        for record in StreamReader(file).records:
            if isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Message):
                payloads[topics[record.channel_id]].append(record.data)
    return payloads


def copy_record(path, output_directory):
    record = FlightRecord(path)
    writer = RecordWriter(output_directory, record.header)
    for entry in record:
        writer.add_entry(entry)
    writer.close(True)
    return writer.path


def test_every_event_type_has_a_stored_name():
    assert set(get_args(events.Event)) <= {python_type for python_type, _ in STORED_TYPES.values()}


@pytest.mark.parametrize("rewritten", [False, True])
def test_every_released_event_decodes_to_its_original_values(tmp_path, rewritten):
    record = FlightRecord(copy_record(ALL_EVENTS_RECORD, tmp_path) if rewritten else ALL_EVENTS_RECORD)
    step, frame = record
    stored_events = tuple(event for event in step.events if not isinstance(event, events.StatedWind))
    assert_deep_equal(replace(step, events=stored_events), EXPECTED_STEP)
    assert frame == RecordedFrame(frame_index=7, jpeg=read_raw_messages(ALL_EVENTS_RECORD)["/frames"][0])
    assert record.header.perception_spec == PerceptionSpec(
        profile="field", stride=20, view_count=4, has_grader=True, size_px=(640, 360), min_view_count=3
    )
    assert record.is_complete


def test_version_3_record_decodes_to_its_original_values():
    record = FlightRecord(STORED / "record-v3-all-events.mcap")
    step, frame = record
    assert_deep_equal(step, VERSION_3_STEP)
    assert (record.header.perception_spec, frame.frame_index, record.is_complete) == (VERSION_3_SPEC, 7, True)


@pytest.mark.parametrize("name", ["record-v1.mcap", "record-v1-grades.mcap", "record-v2.mcap"])
def test_reader_retains_every_stored_value(name):
    stored = read_raw_messages(STORED / name)
    entries = list(FlightRecord(STORED / name))
    steps = [json.loads(encode_entry(entry)) for entry in entries if isinstance(entry, ControlStep)]
    added_events = []
    for step, stored_step in zip(steps, map(json.loads, stored["/steps"]), strict=True):
        event_count = len(stored_step["events"])
        added_events += step["events"][event_count:]
        assert_contains_stored_values({**step, "events": step["events"][:event_count]}, stored_step)
    grades = [event for event in added_events if event["kind"] == "Grade"]
    assert grades == [json.loads(grade) for grade in stored["/grades"]]
    assert [entry.jpeg for entry in entries if isinstance(entry, RecordedFrame)] == stored["/frames"]


def test_version_1_decisions_gain_the_section_of_their_single_nozzle():
    decisions = [entry.decision for entry in FlightRecord(STORED / "record-v1.mcap") if isinstance(entry, ControlStep)]
    assert {(decision.open, decision.section_mask) for decision in decisions} == {(False, 0), (True, 1)}


def test_written_record_has_message_indexes_schemas_and_standard_json(tmp_path):
    with copy_record(ALL_EVENTS_RECORD, tmp_path).open("rb") as file:
        reader = make_reader(file)
        assert all(chunk.message_index_offsets for chunk in reader.get_summary().chunk_indexes)
        messages = {
            schema.name: json.loads(message.data, parse_constant=pytest.fail)
            for schema, _, message in reader.iter_messages()
        }
    assert messages.keys() == {"sprayline.Step", "foxglove.CompressedImage"}
    assert messages["foxglove.CompressedImage"]["timestamp"] == {"sec": 10, "nsec": 500_000_000}


def test_numpy_scalars_are_stored_as_plain_values():
    step = json.loads(encode_entry(replace(EXPECTED_STEP, sent=np.True_, duration_s=np.float32("inf"))))
    assert step["sent"] is True
    assert step["took_s"] == {"kind": "number", "value": "inf"}
