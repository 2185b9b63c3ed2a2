"""A corrupt log is either read around the corruption, or rejected with a one-line error."""

import re
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.errors import LinkError
from firmware_bridge.logs import open_log
from tests.support.log_writers import CAMERA_START_TIME, format_srt, write_geotagged_jpeg

LAT = 36.614612
LON = -6.112034
MUTATIONS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=12)), max_size=6)


def assert_parses_or_rejects(path):
    try:
        log = open_log(path)
    except LinkError as error:
        assert re.fullmatch(r"[^\n]+\.", str(error))
        return
    for segment in log.segments:
        trajectory = segment.build_trajectory()
        segment.read_state_events()
        assert np.nanmax(np.abs(trajectory.lat_deg)) <= 90.001
        assert np.abs(segment.position.values).sum(axis=1).min() > 0


@pytest.mark.parametrize("kind", ["tlog", "dataflash"])
def test_corruption_discards_only_affected_messages(log_paths, make_log, kind):
    data = log_paths[kind].read_bytes()
    original = open_log(log_paths[kind]).segments[0].position
    log = make_log(data[:9000] + np.random.default_rng(0).bytes(300) + data[9100:-7])
    recovered = log.segments[0].position
    assert len(original) - 4 <= len(recovered)
    assert 300 <= log.corrupt_byte_count < 600
    assert np.array_equal(recovered.values, original.values[np.isin(original.at_s, recovered.at_s)])


def test_ulog_that_causes_infinite_loop_is_rejected(log_paths, make_log):
    original = log_paths["ulog"].read_bytes()
    with pytest.raises(LinkError, match="runs past the end"):
        make_log(original[:16] + b"\x0a\x00Z" + bytes(10) + b"\x0e\x00\x00")


@pytest.mark.parametrize("kind", ["tlog", "dataflash", "ulog", "srt"])
@settings(max_examples=60)
@given(MUTATIONS, st.integers(1, 6000))
def test_mutated_log_is_parsed_or_rejected(log_paths, kind, mutations, length):
    cue_texts = [
        f"GPS ({LON}, {LAT + index / 1e5:.6f}, 9), H 5.0m, G.PRY (-90.0°, 0.0°, {index}.0°) 2024-05-01 09:30:00"
        for index in range(40)
    ]
    original = log_paths[kind].read_bytes() if kind in log_paths else format_srt(cue_texts).encode()
    data = bytearray(original[:length])
    for relative_offset, removed_count, inserted_bytes in mutations:
        offset = int(relative_offset * len(data))
        data[offset : offset + removed_count] = inserted_bytes
    suffix = log_paths[kind].suffix if kind in log_paths else ".srt"
    path = log_paths["tlog"].with_name(f"mutated{suffix}")
    path.write_bytes(data)
    assert_parses_or_rejects(path)


@settings(max_examples=60)
@given(MUTATIONS)
def test_mutated_photos_are_parsed_or_rejected(log_paths, mutations):
    directory = log_paths["tlog"].with_name("photos")
    directory.mkdir(exist_ok=True)
    for index in range(2):
        tags = {"RelativeAltitude": 9, "GimbalRollDegree": 0, "GimbalPitchDegree": -80, "GimbalYawDegree": 45}
        write_geotagged_jpeg(
            directory / f"{index}.jpg",
            np.zeros((8, 8, 3), np.uint8),
            CAMERA_START_TIME + timedelta(seconds=index),
            LAT,
            LON,
            tags,
        )
    data = bytearray((directory / "0.jpg").read_bytes())
    for relative_offset, _, inserted_bytes in mutations:
        offset = int(relative_offset * len(data))
        data[offset : offset + len(inserted_bytes)] = inserted_bytes
    (directory / "0.jpg").write_bytes(data)
    assert_parses_or_rejects(directory)
