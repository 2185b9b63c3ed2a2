"""The `socket` backend: raw frames from another local process, over a Unix stream socket.

The client requests each frame with one byte. If the server pushed frames, a slow client would read stale ones from
the socket buffer.
"""

import math
import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.cameras.frames import (
    CameraSettingsError,
    FrameSize,
    get_frame_size,
    validate_frame_size,
    validate_locks_disabled,
)
from edge.common.errors import InputError
from edge.config.rig import CameraSettings

FRAME_REQUEST = b"?"
MAGIC = b"BGR1"
HEADER = struct.Struct("<4sIId")  # magic, width_px, height_px, exposed_s


class SerializedFrame(NamedTuple):
    header: bytes
    pixels: bytes


class SocketCamera:
    """The client side, a `FrameSource`. Every frame is received into the same buffer."""

    def __init__(self, connection: socket.socket, size_px: FrameSize, camera_name: str) -> None:
        self._connection = connection
        self._camera_name = camera_name
        self._header = bytearray(HEADER.size)
        self._frame = np.empty((size_px[1], size_px[0], 3), np.uint8)

    def read(self) -> tuple[np.ndarray, float]:
        try:
            self._connection.sendall(FRAME_REQUEST)
            exposed_s = self._receive_header()
            self._fill_buffer(self._frame.data.cast("B"))
        except (OSError, EOFError):
            raise InputError(f"{self._camera_name} was closed by its producer. Restart the producer.") from None
        return self._frame, exposed_s

    def _receive_header(self) -> float:
        """Receive and validate a header, and return its exposure time in seconds."""
        self._fill_buffer(memoryview(self._header))
        magic, width_px, height_px, exposed_s = HEADER.unpack(self._header)
        if magic != MAGIC or not math.isfinite(exposed_s):
            raise InputError(
                f"{self._camera_name} sent an invalid frame header (magic {magic!r}, exposure time {exposed_s}). "
                f"The producer must send {MAGIC!r} and a finite time."
            )
        validate_frame_size((width_px, height_px), get_frame_size(self._frame), self._camera_name)
        return float(exposed_s)

    def _fill_buffer(self, buffer: memoryview) -> None:
        while buffer:
            byte_count = self._connection.recv_into(buffer, 0, socket.MSG_WAITALL)
            if not byte_count:
                raise EOFError
            buffer = buffer[byte_count:]


@contextmanager
def open_socket(settings: CameraSettings) -> Iterator[SocketCamera]:
    if not settings.source:
        raise CameraSettingsError(
            "camera.source is empty. For the socket backend, set it to the producer's socket path."
        )
    camera_name = f"Camera socket {settings.source}"
    validate_locks_disabled(settings, camera_name, "Set fixed values in the producer, and disable the locks.")
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(settings.source)
        except OSError as error:
            raise InputError(
                f"{camera_name} is unreachable ({error.strerror or error}). "
                "Start its producer, and check camera.source."
            ) from None
        yield SocketCamera(connection, settings.size_px, camera_name)


class FrameServer:
    """The producer side. It serves the most recent client from a background thread, so publishing never blocks."""

    def __init__(self, path: Path | str) -> None:
        self._path = Path(path)
        self._listener = _create_listener(self._path)
        self._condition = threading.Condition()
        self._newest_frame: SerializedFrame | None = None
        self._client: socket.socket | None = None
        self._is_closed = False
        self._accept_thread = threading.Thread(target=self._accept_clients, name="frame-server", daemon=True)
        self._accept_thread.start()

    def publish_frame(self, frame: np.ndarray, exposed_s: float) -> None:
        """Store a copy of the uint8 BGR `frame` for the client, replacing any frame that it has not read."""
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise ValueError(f"frame must be uint8 of shape (height, width, 3), not {frame.dtype} of {frame.shape}")
        serialized_frame = SerializedFrame(HEADER.pack(MAGIC, *get_frame_size(frame), exposed_s), frame.tobytes())
        with self._condition:
            self._newest_frame = serialized_frame
            self._condition.notify_all()

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        _shut_down_socket(self._listener)
        self._accept_thread.join(1)
        self._listener.close()
        self._replace_client(None)
        self._path.unlink(missing_ok=True)

    def _accept_clients(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._replace_client(client)
                threading.Thread(target=self._serve_client, args=(client,), name="frame-sender", daemon=True).start()

    def _replace_client(self, client: socket.socket | None) -> None:
        with self._condition:
            if self._client is not None:
                _shut_down_socket(self._client)
            self._client = client
            self._condition.notify_all()

    def _serve_client(self, client: socket.socket) -> None:
        frame = None
        with client, suppress(OSError):
            while client.recv(1):
                frame = self._wait_for_new_frame(frame, client)
                if frame is None:
                    return
                for part in frame:
                    client.sendall(part, getattr(socket, "MSG_NOSIGNAL", 0))

    def _wait_for_new_frame(self, sent_frame: SerializedFrame | None, client: socket.socket) -> SerializedFrame | None:
        """Block until a frame newer than `sent_frame` is published. Return None if `client` has been replaced."""
        with self._condition:
            self._condition.wait_for(lambda: self._newest_frame is not sent_frame or self._client is not client)
            return self._newest_frame if self._client is client else None


def _create_listener(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        # A killed producer leaves a stale socket file.
        if path.is_socket():
            path.unlink()
        listener.bind(os.fspath(path))
        # A new connection replaces the current client, so only the owner may connect.
        path.chmod(0o600)
        listener.listen()
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {path} ({error.strerror or error}). Use a short, unused path in a writable directory."
        ) from None
    return listener


def _shut_down_socket(connection: socket.socket) -> None:
    """Unlike `close`, `shutdown` wakes a thread that is blocked on `connection`."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
