"""The message channels and shared memory between the runtime's processes.

They are created once, before the workers fork, and outlive worker restarts. Nothing here takes a lock, so a process
that is killed or frozen cannot block another.
"""

import math
import mmap
import pickle
import socket
import time
from dataclasses import dataclass, field
from enum import Enum
from typing import Generic, TypeVar

import numpy as np

from edge.core.events import (
    CropGrid,
    Event,
    Frame,
    FrameClassification,
    Grade,
    Hazard,
    InferenceRequest,
    OperatorAction,
)
from edge.recording.schema import ControlStep, RecordHeader
from edge.runtime.live_state import LiveState, StopLatch
from edge.runtime.shared_memory import SharedMemory
from firmware_bridge.events import HealthReport

FRAME_SLOT_COUNT = 6
MAX_MESSAGE_BYTES = 1 << 18


class WorkerName(str, Enum):
    """In start order. The values are the keys of workers.json."""

    RECORDER = "recorder"
    PERCEPTION = "perception"
    CAPTURE = "capture"
    CONTROL = "control"


@dataclass(frozen=True)
class ControlEnded:
    """Control has closed the valve and sent the last step of its core."""


@dataclass(frozen=True)
class NewRecordRequest:
    """Storage works again after a write error. A new record needs a new core, which control must start."""


PerceptionMessage = CropGrid | FrameClassification | Grade | Hazard | HealthReport
RecorderInput = RecordHeader | ControlStep | ControlEnded
RecorderOutput = Event | NewRecordRequest
MessageT = TypeVar("MessageT")
_WORKER_INDICES = {name: index for index, name in enumerate(WorkerName)}


def _create_shared_array(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, size_bytes))


class MessageChannel(Generic[MessageT]):
    """A one-way, non-blocking channel. Messages are pickled, which is safe because only forked workers can reach it."""

    def __init__(self) -> None:
        self._writer, self._reader = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._writer.setblocking(False)
        self._reader.setblocking(False)
        self._buffer = bytearray(MAX_MESSAGE_BYTES)

    def fileno(self) -> int:
        return self._reader.fileno()

    def send_message(self, message: MessageT) -> bool:
        """Return False, and send nothing, if the socket's buffer is full."""
        try:
            self._writer.send(pickle.dumps(message))
        except BlockingIOError:
            return False
        return True

    def receive_messages(self) -> list[MessageT]:
        messages = []
        try:
            while True:
                size_bytes = self._reader.recv_into(self._buffer)
                messages.append(pickle.loads(memoryview(self._buffer)[:size_bytes]))
        except BlockingIOError:
            return messages


class FrameRing:
    """A ring buffer of the newest frames. A reader uses a slot without copying, then confirms it with `has_frame`."""

    def __init__(self, width_px: int, height_px: int, descriptor: int | None = None) -> None:
        """With `descriptor`, this is the console's read-only view."""
        shape = FRAME_SLOT_COUNT, height_px, width_px, 3
        index_bytes = (FRAME_SLOT_COUNT + 1) * 8
        self.memory = SharedMemory(index_bytes + math.prod(shape), descriptor, is_writable=descriptor is None)
        self._slots = np.ndarray(shape, np.uint8, self.memory.buffer, index_bytes)
        # The frame index in each slot, which is 0 while the slot is written; then the total number of frames.
        self._indices = np.ndarray((FRAME_SLOT_COUNT + 1,), np.int64, self.memory.buffer)

    @property
    def frame_count(self) -> int:
        return int(self._indices[FRAME_SLOT_COUNT])

    def write_frame(self, image: np.ndarray) -> int:
        """Return the new frame's index, counted from 1."""
        self._indices[FRAME_SLOT_COUNT] += 1
        frame_index = self.frame_count
        slot_index = frame_index % FRAME_SLOT_COUNT
        self._indices[slot_index] = 0
        self._slots[slot_index] = image
        self._indices[slot_index] = frame_index
        return frame_index

    def get_frame(self, frame_index: int) -> np.ndarray:
        image: np.ndarray = self._slots[frame_index % FRAME_SLOT_COUNT]
        return image

    def has_frame(self, frame_index: int) -> bool:
        return bool(self._indices[frame_index % FRAME_SLOT_COUNT] == frame_index)


@dataclass(frozen=True)
class IpcChannels:
    """Control is at one end of every channel."""

    frames: FrameRing
    from_capture: MessageChannel[Frame] = field(default_factory=MessageChannel)
    from_perception: MessageChannel[PerceptionMessage] = field(default_factory=MessageChannel)
    from_recorder: MessageChannel[RecorderOutput] = field(default_factory=MessageChannel)
    from_supervisor: MessageChannel[OperatorAction] = field(default_factory=MessageChannel)
    to_perception: MessageChannel[InferenceRequest] = field(default_factory=MessageChannel)
    to_recorder: MessageChannel[RecorderInput] = field(default_factory=MessageChannel)
    live_state: LiveState = field(default_factory=LiveState)
    stop_latch: StopLatch = field(default_factory=StopLatch)
    _deadlines_s: np.ndarray = field(default_factory=lambda: _create_shared_array((len(WorkerName),), np.float64))

    def discard_worker_messages(self) -> None:
        """Call this between two sets of workers, so that nothing of the previous job reaches the next."""
        for channel in (self.from_recorder, self.to_perception, self.to_recorder):
            channel.receive_messages()

    def feed_watchdog(self, worker: WorkerName, timeout_s: float) -> None:
        """The supervisor restarts `worker` unless this is called again within `timeout_s`."""
        self._deadlines_s[_WORKER_INDICES[worker]] = time.monotonic() + timeout_s

    def get_watchdog_deadline_s(self, worker: WorkerName) -> float:
        return float(self._deadlines_s[_WORKER_INDICES[worker]])
