"""Decoding MAVLink packets into events."""

import math
from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavutil

from firmware_bridge import events as ev
from firmware_bridge.framing import decode_packet, mavlink, parse_header
from firmware_bridge.logs.tlog import TlogReader, encode_tlog_entry
from firmware_bridge.telemetry import TelemetryDecoder


def decode_log(path):
    decoder = TelemetryDecoder(1)
    return [event for timestamp_s, packet in TlogReader(path) for event in decoder.decode_packet(packet, timestamp_s)]


@pytest.mark.parametrize("log_name", ["flights/peach/flight.tlog", "data/files/flight-logs/vtol.tlog"])
def test_message_counts_of_real_logs_match_pymavlink(shared_directory, log_name):
    reference_log = mavutil.mavlogfile(str(shared_directory / log_name))
    expected_counts = Counter(message.get_msgId() for message in iter(reference_log.recv_msg, None))
    reference_log.close()
    counts = Counter(parse_header(packet)[2] for _, packet in TlogReader(shared_directory / log_name))
    for name in ("HEARTBEAT", "ATTITUDE", "GLOBAL_POSITION_INT"):
        message_id = getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
        assert counts[message_id] == expected_counts[message_id]
    assert counts[mavlink.MAVLINK_MSG_ID_ATTITUDE] > 100


def test_decoder_reports_arducopter_link_failsafe(shared_directory):
    events = decode_log(shared_directory / "autopilot-logs/gcs_failsafe.tlog")
    states = {(event.mode, event.failsafe) for event in events if isinstance(event, ev.Heartbeat)}
    assert {("AUTO", False), ("RTL", True)} <= states


def test_decoder_distinguishes_takeoff_and_rtl_from_waypoints(shared_directory):
    items = [
        event
        for event in decode_log(shared_directory / "flights/orchard/flight.tlog")
        if isinstance(event, ev.MissionItemKind)
    ]
    assert [item.is_waypoint for item in items] == [False, *[True] * 6, False]


@given(offset=st.integers(0, 3000), deleted_count=st.integers(0, 100), inserted=st.binary(max_size=300))
def test_corruption_loses_only_nearby_packets(rendered_flight, tmp_path_factory, offset, deleted_count, inserted):
    entries = list(islice(TlogReader(rendered_flight.log_path), 200))
    data = b"".join(encode_tlog_entry(timestamp_s, packet) for timestamp_s, packet in entries)
    path = tmp_path_factory.getbasetemp() / "corrupt.tlog"
    path.write_bytes(data[:offset] + inserted + data[offset + deleted_count :])
    assert len(set(entries) - set(TlogReader(path))) <= 12
    assert len(decode_log(path)) > 170


@pytest.mark.parametrize(("distance_cm", "signal_quality"), [(0, 0), (4000, 0), (500, 1)])
def test_invalid_rangefinder_reading_is_nan(distance_cm, signal_quality):
    codec = mavlink.MAVLink(None, 1, 1)
    message = codec.distance_sensor_encode(1, 10, 4000, distance_cm, 0, 0, 25, 0, signal_quality=signal_quality)
    assert math.isnan(TelemetryDecoder(1).decode_packet(message.pack(codec), 0)[0].slant_m)


@pytest.mark.parametrize(
    ("system_id", "component_id", "expected_count"), [(1, 1, 1), (2, 1, 0), (1, 154, 0), (255, 190, 0)]
)
def test_decoder_ignores_all_but_the_selected_autopilot(system_id, component_id, expected_count):
    codec = mavlink.MAVLink(None, system_id, component_id)
    assert (
        len(TelemetryDecoder(1).decode_packet(codec.heartbeat_encode(2, 3, 128, 3, 4).pack(codec), 0)) == expected_count
    )


@pytest.mark.parametrize(
    ("vehicle_type", "expected_mode"),
    [("HEXAROTOR", "AUTO"), ("GROUND_ROVER", "UNKNOWN"), ("VTOL_TILTROTOR", "UNKNOWN")],
)
def test_mode_3_is_auto_only_on_a_copter(vehicle_type, expected_mode):
    heartbeat = mavlink.MAVLink_heartbeat_message(getattr(mavlink, f"MAV_TYPE_{vehicle_type}"), 3, 129, 3, 4, 3)
    assert TelemetryDecoder(1).decode_message(heartbeat, 0)[0].mode == expected_mode


@pytest.mark.parametrize(
    ("main_mode", "sub_mode", "expected_mode"), [(4, 4, "AUTO"), (4, 5, "RTL"), (4, 2, "UNKNOWN"), (3, 0, "POSHOLD")]
)
def test_px4_modes_map_to_arducopter_names(main_mode, sub_mode, expected_mode):
    custom_mode = sub_mode << 24 | main_mode << 16
    heartbeat = mavlink.MAVLink_heartbeat_message(2, mavlink.MAV_AUTOPILOT_PX4, 129, custom_mode, 4, 3)
    assert TelemetryDecoder(1).decode_message(heartbeat, 0)[0].mode == expected_mode


def test_field_reader_matches_pymavlink_and_rejects_bad_checksum(rendered_flight):
    packet_decoder = TelemetryDecoder(1)
    message_decoder = TelemetryDecoder(1)
    for timestamp_s, packet in islice(TlogReader(rendered_flight.log_path), 1500):
        expected_events = message_decoder.decode_message(decode_packet(packet), timestamp_s)
        assert repr(packet_decoder.decode_packet(packet, timestamp_s)) == repr(expected_events)
        corrupt_packet = packet[:-3] + bytes([packet[-3] ^ 1]) + packet[-2:]
        assert packet_decoder.decode_packet(corrupt_packet, timestamp_s) == []
