"""Vectorized framing of binary logs. No Python loop runs once per message, and no large log is in memory whole."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from firmware_bridge.errors import LinkError

MAX_LOG_BYTES = 4 << 30  # so that an offset fits in OFFSET_DTYPE
OFFSET_DTYPE = np.uint32
CHUNK_BYTES = 1 << 20
MAX_CACHED_LOG_BYTES = 8 << 20
PADDING_BYTES = 1024  # more than two of the longest messages


class LogChunk(NamedTuple):
    """`data` continues for `PADDING_BYTES` after the chunk's `size_bytes`, with zeros past the end of the file."""

    file_offset: int
    size_bytes: int
    data: np.ndarray


# Returns the start and end offsets, relative to the chunk, of the candidate messages that start in it.
MessageFinder = Callable[[LogChunk], tuple[np.ndarray, np.ndarray]]


class ChunkedLogFile:
    """Reads a log in chunks, on each access unless the log is small."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise LinkError(f"Log {path} is not a file. Check the path.")
        self.size_bytes = path.stat().st_size
        if self.size_bytes > MAX_LOG_BYTES:
            raise LinkError(f"Log {path} is larger than {MAX_LOG_BYTES >> 30} GB. Split it, or log fewer messages.")
        self.corrupt_byte_count = 0  # the bytes that are in no message; valid after `scan_messages`
        self._path = path.absolute()
        self._cached_data = self._read_bytes(0, self.size_bytes) if self.size_bytes <= MAX_CACHED_LOG_BYTES else None

    def iter_chunks(self) -> Iterator[LogChunk]:
        return map(self._read_chunk, range(0, self.size_bytes, CHUNK_BYTES))

    def scan_messages(self, find_candidates: MessageFinder) -> Iterator[tuple[LogChunk, np.ndarray]]:
        """Yield each chunk, and the offsets in it of the messages that start there.

        A candidate that starts inside an earlier one is part of that one's payload, and is ignored.
        """
        previous_end = 0
        framed_bytes = 0
        for chunk in self.iter_chunks():
            starts, ends = find_candidates(chunk)
            is_complete = ends <= self.size_bytes - chunk.file_offset
            starts, ends = _select_outermost(starts[is_complete], ends[is_complete], previous_end)
            previous_end = int(ends.max(initial=previous_end)) - chunk.size_bytes
            framed_bytes += int((ends - starts).sum())
            yield chunk, starts
        self.corrupt_byte_count = self.size_bytes - framed_bytes

    def split_offsets(self, file_offsets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, slice]]:
        """Group ascending `file_offsets` by chunk. Yield the chunk's data, the offsets in it, and the group's slice."""
        start = 0
        while start < len(file_offsets):
            chunk = self._read_chunk(int(file_offsets[start]))
            stop = int(file_offsets.searchsorted(OFFSET_DTYPE(chunk.file_offset + chunk.size_bytes - 1), "right"))
            yield chunk.data, file_offsets[start:stop].astype(np.intp) - chunk.file_offset, slice(start, stop)
            start = stop

    def gather_bytes(self, file_offsets: np.ndarray, length: int) -> np.ndarray:
        """Return the `length` bytes at each of the ascending `file_offsets`, as rows."""
        rows: np.ndarray = np.empty((len(file_offsets), length), np.uint8)
        for data, offsets, row_slice in self.split_offsets(file_offsets):
            rows[row_slice] = gather_bytes(data, offsets, length)
        return rows

    def _read_chunk(self, file_offset: int) -> LogChunk:
        size_bytes = min(CHUNK_BYTES, self.size_bytes - file_offset)
        if self._cached_data is None:
            return LogChunk(file_offset, size_bytes, self._read_bytes(file_offset, size_bytes))
        return LogChunk(file_offset, size_bytes, self._cached_data[file_offset:][: size_bytes + PADDING_BYTES])

    def _read_bytes(self, file_offset: int, size_bytes: int) -> np.ndarray:
        data = np.empty(size_bytes + PADDING_BYTES, np.uint8)
        with self._path.open("rb", buffering=0) as file:
            file.seek(file_offset)
            read_count = file.readinto(data[: self.size_bytes - file_offset].data)
        data[read_count:] = 0
        return data


def _select_outermost(starts: np.ndarray, ends: np.ndarray, previous_end: int) -> tuple[np.ndarray, np.ndarray]:
    """Select the candidates that start outside every earlier selected one."""

    def compute_unenclosed_mask(enclosing_ends: np.ndarray) -> np.ndarray:
        return cast(np.ndarray, starts >= np.maximum.accumulate(np.append(previous_end, enclosing_ends))[:-1])

    is_selected = compute_unenclosed_mask(ends)
    # A false candidate inside one message may extend over the next. Only such rare cases are resolved in a loop.
    is_undecided = ~is_selected & compute_unenclosed_mask(np.where(is_selected, ends, 0))
    selected_end = 0
    for index in np.flatnonzero(is_undecided).tolist():
        if starts[index] >= selected_end:
            is_selected[index] = True
            selected_end = ends[index]
    return starts[is_selected], ends[is_selected]


def gather_bytes(data: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Return a (len(starts), length) copy of the bytes at each offset in `starts`."""
    windows = np.ndarray((len(data) - length + 1, length), np.uint8, data, strides=(1, 1))
    return cast(np.ndarray, windows[starts])
