"""The server's side of the link to `fly`. Reading the state never waits for `fly`, nor makes `fly` wait."""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fastapi import HTTPException

from edge.recording.writer import FILE_PREFIX
from edge.runtime.aircraft_state import AircraftState
from edge.runtime.console_link import ACTION_PREFIX, DESCRIPTOR_COUNT, GREETING, MAX_MESSAGE_BYTES, connect_to_fly
from edge.runtime.ipc import FrameRing
from edge.runtime.live_state import FlightSetup, LiveState, LiveStatus, StopLatch

STATUS_TIMEOUT_S = 0.5


class FlyMemory(NamedTuple):
    live_state: LiveState
    stop_latch: StopLatch
    frames_descriptor: int


class Aircraft:
    def __init__(self, state_directory: Path, is_expected: bool) -> None:
        self.state = AircraftState(state_directory)
        self.is_present = is_expected  # also once `fly` has been seen
        self.is_armed = False  # as last known, even if `fly` has ended since
        self.memory: FlyMemory | None = None
        self._frames: FrameRing | None = None
        self._connection: socket.socket | None = None
        self._lock = threading.RLock()
        self._is_stop_requested = False

    def refresh_connection(self) -> None:
        """Connect to `fly`, or notice that it has ended."""
        with self._lock:
            self._connection = self._connection or connect_to_fly(self.state.directory)
            if self._connection:
                self.is_present = True
                with suppress(BlockingIOError):
                    self._receive_greeting(self._connection)
            if self.memory:
                live_state = self.memory.live_state
                self.is_armed = live_state.is_armed or (self.is_armed and not live_state.has_heartbeat)

    def _receive_greeting(self, connection: socket.socket) -> None:
        try:
            message, descriptors, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, DESCRIPTOR_COUNT)
        except ConnectionError:
            message, descriptors = b"", []
        if message == GREETING:
            self.memory = FlyMemory(LiveState(descriptors[0]), StopLatch(descriptors[1]), descriptors[2])
            if self._is_stop_requested:
                self.memory.stop_latch.set_requested(True)
            return
        if self.memory:
            live_state, stop_latch, frames_descriptor = self.memory
            descriptors = [live_state.memory.descriptor, stop_latch.memory.descriptor, frames_descriptor]
        for descriptor in descriptors:
            os.close(descriptor)
        connection.close()
        self._connection = self.memory = self._frames = None

    def read_setup(self) -> FlightSetup | None:
        """Return None unless `fly` is running."""
        self.refresh_connection()
        memory = self.memory
        return memory.live_state.setup.read_value() if memory else None

    def read_live_status(self) -> LiveStatus | None:
        """Return None unless control has published within STATUS_TIMEOUT_S."""
        memory = self.memory
        status = memory.live_state.status.read_value() if memory else None
        return status if status and time.monotonic() - status.core.now_s <= STATUS_TIMEOUT_S else None

    def get_frames(self, size_px: tuple[int, int]) -> FrameRing | None:
        with self._lock:
            if self._frames is None and self.memory:
                self._frames = FrameRing(*size_px, self.memory.frames_descriptor)
            return self._frames

    def find_lock_reason(self) -> str | None:
        """Return why changes are rejected, or None."""
        self.refresh_connection()
        memory = self.memory
        lock_reason = memory.live_state.find_lock_reason() if memory else None
        if lock_reason is None and (self.is_armed or (self._connection and not memory)):
            return "Waiting for `fly` to confirm that the aircraft is disarmed."
        return lock_reason

    def validate_disarmed(self) -> None:
        setup = self.read_setup()
        lock_reason = setup.standby_message if setup and setup.is_link_lent else self.find_lock_reason()
        if lock_reason:
            raise HTTPException(409, lock_reason)

    def validate_unused(self, path: Path) -> None:
        """Raise HTTP 409 if replacing or deleting `path` would affect the running `fly`."""
        setup = self.read_setup()
        if setup is None:
            return
        records = () if setup.standby_message else setup.records_directory.glob(f"{FILE_PREFIX}*.mcap")
        current_record = max(records, key=lambda record: (len(record.name), record.name), default=None)
        for used_path in (setup.rig_path, setup.job_path, setup.model_path, setup.grader_path, current_record):
            if used_path and used_path.exists() and used_path.resolve().is_relative_to(path.resolve()):
                raise HTTPException(409, f"{used_path.name} is in use by the aircraft.")

    @property
    def is_stopped(self) -> bool:
        memory = self.memory
        return self._is_stop_requested or bool(memory and memory.stop_latch.is_set) or self.state.is_stop_stored()

    def request_stop(self) -> None:
        """Control sees this at its next step. The caller then stores the stop, which may be slow or fail."""
        with self._lock:
            self._is_stop_requested = True
            self.refresh_connection()
            if self.memory:
                self.memory.stop_latch.set_requested(True)

    def release_stop(self) -> None:
        with self._lock:
            self.state.release_stop()
            self._is_stop_requested = False
            if self.memory:
                self.memory.stop_latch.set_requested(False)

    def send_action(self, description: str) -> None:
        with self._lock, suppress(OSError):
            if self._connection:
                self._connection.send((ACTION_PREFIX + description.encode(errors="replace"))[:MAX_MESSAGE_BYTES])
