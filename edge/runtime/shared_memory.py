"""Lock-free shared memory. Workers inherit it, and the console receives its file descriptor."""

import ctypes
import mmap
import os
import pickle
import struct
import zlib
from typing import Generic, TypeVar

ValueT = TypeVar("ValueT")
SLOT_HEADER = struct.Struct("II")  # the length and the CRC-32 of the pickled value
SLOT_READ_ATTEMPTS = 5
MFD_CLOEXEC = 1


class SharedMemory:
    """Zero-filled when it is created. With `descriptor`, it maps another process's memory instead."""

    def __init__(self, size_bytes: int, descriptor: int | None = None, is_writable: bool = True) -> None:
        if descriptor is None:
            descriptor = ctypes.CDLL(None).memfd_create(b"sprayline", MFD_CLOEXEC)  # some Pythons lack the os one
            os.ftruncate(descriptor, size_bytes)
        self.descriptor = descriptor
        self.buffer = mmap.mmap(descriptor, size_bytes, access=mmap.ACCESS_WRITE if is_writable else mmap.ACCESS_READ)


class LatestValue(Generic[ValueT]):
    """One writer replaces the value. A reader detects a write in progress by its checksum, so neither waits."""

    def __init__(self, buffer: memoryview) -> None:
        self._buffer = buffer

    def write_value(self, value: ValueT) -> bool:
        """Return False, and write nothing, if `value` does not fit."""
        data = pickle.dumps(value)
        end = SLOT_HEADER.size + len(data)
        if end > len(self._buffer):
            return False
        self._buffer[SLOT_HEADER.size : end] = data
        SLOT_HEADER.pack_into(self._buffer, 0, len(data), zlib.crc32(data))
        return True

    def read_value(self) -> ValueT | None:
        """Return None before the first write, and if the writer died or is paused in the middle of one."""
        for _ in range(SLOT_READ_ATTEMPTS):
            length, checksum = SLOT_HEADER.unpack_from(self._buffer)
            data = bytes(self._buffer[SLOT_HEADER.size : SLOT_HEADER.size + length])
            if length and zlib.crc32(data) == checksum:
                value: ValueT = pickle.loads(data)
                return value
        return None
