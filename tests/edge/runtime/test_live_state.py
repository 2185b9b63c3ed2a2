"""The memory that `fly` shares with the console, and the rule for when changes are accepted."""

import time

import pytest

from edge.core.events import SwathSegment
from edge.core.reasons import Reason
from edge.runtime.aircraft_state import AircraftState
from edge.runtime.live_state import MAX_SEGMENT_COUNT, LiveState
from edge.runtime.shared_memory import LatestValue


def test_partly_written_value_is_not_read():
    buffer = memoryview(bytearray(100))
    slot = LatestValue(buffer)
    assert slot.read_value() is None
    assert slot.write_value("status")
    assert not slot.write_value(bytes(100))
    assert slot.read_value() == "status"
    buffer[20] ^= 1
    assert slot.read_value() is None


@pytest.mark.parametrize(
    ("uptime_s", "heartbeat", "is_locked"),
    [
        (1, None, True),  # `fly` may have restarted in flight
        (60, None, False),
        (60, (1, False), False),
        (60, (1, True), True),
        (60, (30, True), True),
        (60, (30, False), True),
    ],
)
def test_changes_need_a_recent_disarmed_heartbeat(monkeypatch, uptime_s, heartbeat, is_locked):
    live_state = LiveState()
    now_s = time.monotonic() + uptime_s
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    if heartbeat:
        age_s, is_armed = heartbeat
        live_state.set_heartbeat(now_s - age_s, is_armed)
    assert bool(live_state.find_lock_reason()) == is_locked


def test_reader_gets_the_newest_sprayed_segments():
    live_state = LiveState()
    reader = LiveState(live_state.memory.descriptor)
    sprayed, skipped = (
        SwathSegment(0, state, 0, 1, 1 + 2j, 3 + 4j, 0.5, 0, True) for state in (Reason.CROP, Reason.NOT_CROP)
    )
    live_state.add_segments([skipped, *[sprayed] * (MAX_SEGMENT_COUNT + 5)])
    rows, next_index = reader.read_segments(0, 1)
    assert (rows.tolist(), next_index) == ([[2, 1, 4, 3, 0.5]], 6)
    live_state.clear_segments()
    assert len(reader.read_segments(0, 10)[0]) == 0


def test_stop_is_stored_until_it_is_released(tmp_path):
    assert not AircraftState(tmp_path / "new").is_stop_stored()
    AircraftState(tmp_path / "new").store_stop()
    assert AircraftState(tmp_path / "new").is_stop_stored()
    AircraftState(tmp_path / "new").release_stop()
    assert not AircraftState(tmp_path / "new").is_stop_stored()
