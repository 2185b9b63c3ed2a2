"""What `fly` publishes for the console, and the stop latch, which is all that the console can write."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.config.rig import Rig
from edge.core.crop_lookup import PerceptionResult
from edge.core.events import WETTING_STATES, CoverageEvent, Frame, Hazard, SwathSegment
from edge.core.interlocks import STATUS_TIMEOUT_S
from edge.core.status import CoreStatus
from edge.runtime.shared_memory import LatestValue, SharedMemory

SETUP_BYTES = 1 << 16
STATUS_BYTES = 1 << 20
MAX_SEGMENT_COUNT = 1 << 16  # over an hour of eight nozzles
SEGMENT_FIELDS = "start_east_m", "start_north_m", "end_east_m", "end_north_m", "width_m"
SEGMENT_BYTES = MAX_SEGMENT_COUNT * len(SEGMENT_FIELDS) * 4
COUNTER_COUNT = 5
CREATED_S, HEARTBEAT_S, IS_ARMED, SEGMENT_COUNT, FIRST_SEGMENT = range(COUNTER_COUNT)


class FlightSetup(NamedTuple):
    """What `fly` is running, or waiting for. Paths are absolute."""

    rig: Rig
    rig_path: Path
    job_path: Path | None
    model_path: Path | None
    grader_path: Path | None
    backend: str
    thread_count: int
    records_directory: Path
    dry_run: bool
    command_line: str  # identifies --job and --model, which a selection overrides
    job_name: str | None = None
    load_id: str = ""  # new each time that the job is loaded
    standby_message: str | None = None  # why no core is running
    has_load_error: bool = False  # then `standby_message` is the error
    is_link_lent: bool = False


class LiveStatus(NamedTuple):
    core: CoreStatus
    reason: str
    detail: str  # the cause of a failed preflight, with its remedy
    nozzle_reasons: tuple[str | None, ...]
    section_mask: int
    frame: Frame | None  # the newest
    perception_result: PerceptionResult
    hazards: list[Hazard]  # the latest view of each, newest first
    is_stopped: bool  # as the core has it


class StopLatch:
    """Each flag has one writer. The console's takes effect at once, and the supervisor's mirrors the stop file."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.memory = SharedMemory(2, descriptor)

    @property
    def is_set(self) -> bool:
        return self.memory.buffer[:] != b"\0\0"

    def set_requested(self, is_requested: bool) -> None:
        self.memory.buffer[0] = is_requested

    def set_stored(self, is_stored: bool) -> None:
        self.memory.buffer[1] = is_stored


class LiveState:
    """With `descriptor`, this is the console's read-only view."""

    def __init__(self, descriptor: int | None = None) -> None:
        status_end = SETUP_BYTES + STATUS_BYTES
        self.memory = SharedMemory(status_end + SEGMENT_BYTES + COUNTER_COUNT * 8, descriptor, descriptor is None)
        buffer = memoryview(self.memory.buffer)
        self.setup = LatestValue[FlightSetup](buffer[:SETUP_BYTES])
        self.status = LatestValue[LiveStatus](buffer[SETUP_BYTES:status_end])
        self._segments = np.ndarray((MAX_SEGMENT_COUNT, len(SEGMENT_FIELDS)), np.float32, buffer, status_end)
        self._counters = buffer[status_end + SEGMENT_BYTES :].cast("d")
        if descriptor is None:
            self._counters[CREATED_S] = time.monotonic()

    @property
    def is_armed(self) -> bool:
        """As of the last heartbeat, however old. It outlasts a restart of control."""
        return bool(self._counters[IS_ARMED])

    @property
    def has_heartbeat(self) -> bool:
        heartbeat_s = self._counters[HEARTBEAT_S]
        return heartbeat_s > 0 and time.monotonic() - heartbeat_s <= STATUS_TIMEOUT_S

    def set_heartbeat(self, received_s: float, is_armed: bool) -> None:
        self._counters[IS_ARMED] = float(is_armed)
        self._counters[HEARTBEAT_S] = received_s

    def find_lock_reason(self) -> str | None:
        """Return why changes are rejected, or None. An autopilot that has never answered does not lock them."""
        if self.is_armed:
            return "The aircraft is armed. Changes are accepted only while it is disarmed."
        is_absent = not self._counters[HEARTBEAT_S] and time.monotonic() - self._counters[CREATED_S] > STATUS_TIMEOUT_S
        if self.has_heartbeat or is_absent:
            return None
        return "Waiting for the autopilot to confirm that the aircraft is disarmed."

    def add_segments(self, events: Iterable[CoverageEvent]) -> None:
        """Append the ground that was sprayed, or that a dry run would have sprayed."""
        for event in events:
            if isinstance(event, SwathSegment) and event.state in WETTING_STATES:
                count = int(self._counters[SEGMENT_COUNT])
                self._segments[count % MAX_SEGMENT_COUNT] = to_segment_row(event)
                self._counters[SEGMENT_COUNT] = count + 1

    def clear_segments(self) -> None:
        """One index is skipped, so that `coverage_id` changes even if there were no segments."""
        self._counters[SEGMENT_COUNT] += 1
        self._counters[FIRST_SEGMENT] = self._counters[SEGMENT_COUNT]

    @property
    def coverage_id(self) -> str:
        """Changes when the segments are cleared, and when `fly` restarts."""
        return f"{self._counters[CREATED_S]:.6f}-{self._counters[FIRST_SEGMENT]:.0f}"

    def read_segments(self, start_index: int, max_count: int) -> tuple[np.ndarray, int]:
        """Return rows of SEGMENT_FIELDS from `start_index` on, and the index at which to continue."""
        count = int(self._counters[SEGMENT_COUNT])
        start_index = min(max(start_index, int(self._counters[FIRST_SEGMENT]), count - MAX_SEGMENT_COUNT), count)
        end_index = min(count, start_index + max_count)
        return self._segments[np.arange(start_index, end_index) % MAX_SEGMENT_COUNT], end_index


def to_segment_row(segment: SwathSegment) -> tuple[float, ...]:
    return segment.start_m.imag, segment.start_m.real, segment.end_m.imag, segment.end_m.real, segment.width_m
