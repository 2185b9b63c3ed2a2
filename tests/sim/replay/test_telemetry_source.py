"""Replay of telemetry logs with clock steps, several boots, other senders, missing messages and delays."""

import pytest

from firmware_bridge.framing import mavlink, parse_header
from firmware_bridge.logs.tlog import TlogReader
from sim.demo import build_replay_options
from sim.replay import resampled_source
from sim.replay.video_replay import replay_video
from sim.world.flight_renderer import LOG_EPOCH_S
from tests.support.cli import build_replay_arguments, run_cli_ok
from tests.support.replay_outputs import (
    has_assumption,
    read_commands,
    read_log_entries,
    read_open_intervals_s,
    read_summary,
    score_replay,
    write_tlog,
)


def replay_entries(flight, models, directory, entries):
    """Replay the flight with a log of `entries`, and return the completed process."""
    log_path = write_tlog(directory / "log", entries)
    return run_cli_ok(*build_replay_arguments(flight, models["field"], directory, log=log_path))


def shift_timestamps(flight, after_video_s, offset_s):
    return [
        (timestamp_s + offset_s if video_s > after_video_s else timestamp_s, packet)
        for video_s, timestamp_s, packet in read_log_entries(flight)
    ]


def assert_valve_closes_on_stale_pose(flight, directory, fault_video_s):
    _, last_closed_s = read_open_intervals_s(directory)[-1]
    assert fault_video_s < last_closed_s - flight.first_frame_boot_s < fault_video_s + 0.3
    assert read_summary(directory)["seconds_by_reason"]["pose too old"] > 1


@pytest.mark.parametrize("step_s", [3600, -3600, -LOG_EPOCH_S + 1e3])
def test_wall_clock_step_changes_only_timestamps(
    rendered_flight, spray_model_paths, baseline_directory, tmp_path, step_s
):
    replay_entries(
        rendered_flight,
        spray_model_paths,
        tmp_path,
        shift_timestamps(rendered_flight, after_video_s=6, offset_s=step_s),
    )
    assert read_summary(tmp_path)["sprayed_m"] == pytest.approx(read_summary(baseline_directory)["sprayed_m"], abs=0.2)
    last_timestamp_s, _ = read_commands(tmp_path)[-1]
    baseline_timestamp_s, _ = read_commands(baseline_directory)[-1]
    assert last_timestamp_s == pytest.approx(baseline_timestamp_s + step_s, abs=0.01)


def test_replay_selects_matching_boot_from_multi_boot_log(
    rendered_flight, spray_model_paths, baseline_directory, tmp_path
):
    entries = list(TlogReader(rendered_flight.log_path))
    earlier_boot = [(timestamp_s - 5, packet) for timestamp_s, packet in entries[:300]]
    later_boot = [(timestamp_s + 25, packet) for timestamp_s, packet in entries[:300]]
    replay_entries(rendered_flight, spray_model_paths, tmp_path, earlier_boot + entries + later_boot)
    summary = read_summary(tmp_path)
    assert summary["sprayed_m"] == pytest.approx(read_summary(baseline_directory)["sprayed_m"], abs=0.2)
    assert "The video is of boot 2 of the 3 in the log." in summary["assumptions"]


def test_ground_station_packets_are_ignored(rendered_flight, spray_model_paths, baseline_directory, tmp_path):
    codec = mavlink.MAVLink(None, srcSystem=255, srcComponent=190)
    heartbeat = codec.heartbeat_encode(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 6, 5).pack(codec)
    entries = []
    for timestamp_s, packet in TlogReader(rendered_flight.log_path):
        entries += [(timestamp_s, packet), (timestamp_s, heartbeat)]
    replay_entries(rendered_flight, spray_model_paths, tmp_path, entries)
    assert read_commands(tmp_path) == read_commands(baseline_directory)


def test_pose_only_log_replays_and_lists_assumptions(rendered_flight, spray_model_paths, tmp_path):
    pose_message_ids = {
        mavlink.MAVLINK_MSG_ID_ATTITUDE,
        mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT,
        mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR,
    }
    entries = [
        (timestamp_s, packet)
        for timestamp_s, packet in TlogReader(rendered_flight.log_path)
        if parse_header(packet)[2] in pose_message_ids
    ]
    replay_entries(rendered_flight, spray_model_paths, tmp_path, entries)
    assert score_replay(rendered_flight, tmp_path).balanced_accuracy > 0.95
    for substring in "armed", "switch was on", "GPS", "EKF", "MISSION_CURRENT":
        assert has_assumption(read_summary(tmp_path), substring)


def test_valve_closes_when_telemetry_is_delayed(rendered_flight, spray_model_paths, tmp_path):
    replay_entries(
        rendered_flight, spray_model_paths, tmp_path, shift_timestamps(rendered_flight, after_video_s=5, offset_s=1.5)
    )
    assert_valve_closes_on_stale_pose(rendered_flight, tmp_path, fault_video_s=5)


def test_valve_closes_when_log_ends(rendered_flight, spray_model_paths, tmp_path):
    entries = [
        (timestamp_s, packet) for video_s, timestamp_s, packet in read_log_entries(rendered_flight) if video_s < 5
    ]
    process = replay_entries(rendered_flight, spray_model_paths, tmp_path, entries)
    assert_valve_closes_on_stale_pose(rendered_flight, tmp_path, fault_video_s=5)
    assert "The log ends 5.0 s into" in process.stderr


def test_mission_items_are_known_when_log_start_is_skipped(rendered_flight, spray_model_paths, tmp_path, monkeypatch):
    monkeypatch.setattr(resampled_source, "MAX_LEAD_IN_S", -5)
    summary, _ = replay_video(
        build_replay_options(rendered_flight, spray_model_paths["field"], tmp_path, grader_path=None)
    )
    assert summary["openings"] > 0
    assert not has_assumption(summary, "Mission items")
    assert set(summary["seconds_by_reason"]) >= {"crop", "not crop"}
    assert summary["seconds_by_reason"].get("mission item", 0) <= 0.5  # until the next MISSION_CURRENT
