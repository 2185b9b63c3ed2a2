"""A log gives the same contents however it is divided into chunks and batches."""

import gc
import weakref
from itertools import islice

import numpy as np
import pytest

from firmware_bridge.logs import framing, open_log, time_series
from firmware_bridge.logs.tlog import encode_tlog_entry
from sim.benchmarks.logs import write_dataflash_copy
from sim.world.flight_renderer import LOG_EPOCH_S, Route, simulate_route


@pytest.fixture(scope="module")
def log_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chunks")
    entries = (
        encode_tlog_entry(LOG_EPOCH_S + autopilot.aircraft.boot_s, packet)
        for autopilot, packets in simulate_route(Route((30j,)), 8)
        for packet in packets
    )
    (directory / "flight.tlog").write_bytes(b"".join(islice(entries, 600)))
    paths = directory / "flight.tlog", write_dataflash_copy(directory / "flight.tlog", directory)
    for path in paths:
        content = path.read_bytes()
        path.write_bytes(content[:5000] + content[5013:-5])
    return {path.suffix: path for path in paths}


def read_contents(path):
    log = open_log(path)
    (segment,) = log.segments
    trajectory = segment.build_trajectory()
    return [
        log.corrupt_byte_count,
        dict(log.metadata),
        [trajectory.boot_s, trajectory.lat_deg, trajectory.height_m, trajectory.angles_rad, trajectory.velocity_m_s],
        segment.attitude.compute_rates().values,
        repr(segment.read_state_events()),
        list(segment.packet_stream.iterate_from(sum(segment.span_s) / 2)) if segment.packet_stream else None,
    ]


@pytest.mark.parametrize("suffix", [".tlog", ".BIN"])
@pytest.mark.parametrize("chunk_bytes", [211, 4096])
def test_chunk_size_does_not_change_the_contents(log_paths, monkeypatch, suffix, chunk_bytes):
    expected = read_contents(log_paths[suffix])
    assert expected[0] > 0
    monkeypatch.setattr(framing, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(framing, "MAX_CACHED_LOG_BYTES", 0)
    monkeypatch.setattr(time_series, "BATCH_SIZE", 7)
    np.testing.assert_equal(read_contents(log_paths[suffix]), expected)


def test_false_candidate_inside_a_message_does_not_hide_the_next(tmp_path):
    (tmp_path / "log").write_bytes(bytes(30))
    file = framing.ChunkedLogFile(tmp_path / "log")
    starts, ends = np.array([(0, 10), (4, 15), (10, 20), (14, 30), (20, 30)]).T
    ((_, offsets),) = file.scan_messages(lambda chunk: (starts, ends))
    assert offsets.tolist() == [0, 10, 20]
    assert file.corrupt_byte_count == 0


def test_packet_iterator_does_not_retain_the_segment(log_paths):
    gc.disable()
    try:
        (segment,) = open_log(log_paths[".tlog"]).segments
        segment.build_trajectory()
        packets = segment.packet_stream.iterate_from(0)
        references = weakref.ref(segment.attitude), weakref.ref(segment.state_event_reader.__self__)
        del segment
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
    assert len(list(packets)) > 500
