"""Replay of logs that are slower than the live link or are not MAVLink."""

from dataclasses import replace

import pytest

from firmware_bridge.framing import mavlink, parse_header
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import TlogReader, encode_tlog_entry
from sim.demo import build_replay_options
from sim.replay.video_replay import replay_video
from sim.world.dataflash_writer import build_copter_tables, encode_dataflash
from tests.support.log_writers import build_px4_topics, encode_ulog
from tests.support.replay_outputs import has_assumption, score_replay


def convert_to_dataflash(log_path):
    return encode_dataflash(build_copter_tables(open_log(log_path).segments[0]))


def convert_to_ulog(log_path):
    return encode_ulog(build_px4_topics(log_path))


def downsample_tlog(log_path):
    """Limit each stream to about 2 Hz, as a telemetry radio does."""
    last_timestamps_s = {}
    encoded_entries = []
    for timestamp_s, packet in TlogReader(log_path):
        stream_key = parse_header(packet)
        is_text = stream_key[2] == mavlink.MAVLINK_MSG_ID_STATUSTEXT
        if is_text or timestamp_s - last_timestamps_s.get(stream_key, 0) > 0.45:
            last_timestamps_s[stream_key] = timestamp_s
            encoded_entries.append(encode_tlog_entry(timestamp_s, packet))
    return b"".join(encoded_entries)


@pytest.mark.parametrize(
    ("convert_log", "has_rangefinder"),
    [(convert_to_dataflash, True), (convert_to_ulog, False), (downsample_tlog, True)],
)
def test_resampled_log_preserves_accuracy(rendered_flight, spray_model_paths, tmp_path, convert_log, has_rangefinder):
    log_path = tmp_path / "log"
    log_path.write_bytes(convert_log(rendered_flight.log_path))
    options = build_replay_options(rendered_flight, spray_model_paths["field"], tmp_path / "out", grader_path=None)
    summary, _ = replay_video(replace(options, log_path=log_path))
    assert score_replay(rendered_flight, tmp_path / "out").balanced_accuracy > 0.96
    assert has_assumption(summary, "moved uniformly")
    assert has_assumption(summary, "no rangefinder") != has_rangefinder
