"""The socket through which the console reaches `fly`. The supervisor serves it, so control never sees a client.

A client can get the shared memory, have an action recorded, or borrow the autopilot link and the camera. The socket is
abstract, so a full disk cannot break it. It is named after the state directory, and both ends accept only their own
user or root.
"""

import hashlib
import os
import signal
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from edge.common.errors import InputError
from edge.core.events import OperatorAction
from edge.runtime.aircraft_state import AircraftState
from edge.runtime.ipc import IpcChannels

GREETING = b"sprayline console link 1"
ACTION_PREFIX = b"action "
BORROW_REQUEST = b"borrow"
BORROW_GRANTED = b"granted"
DESCRIPTOR_COUNT = 3
MAX_MESSAGE_BYTES = 2048
MAX_CONNECTION_COUNT = 8
BORROW_TIMEOUT_S = 15.0
MAX_LOAN_S = 300.0
PEER_CREDENTIALS = struct.Struct("3i")  # pid, uid and gid


def _get_address(state_directory: Path) -> str:
    return f"\0sprayline-console-{hashlib.sha256(os.fsencode(os.path.realpath(state_directory))).hexdigest()}"


def _get_peer(connection: socket.socket) -> tuple[int, bool]:
    """Return the peer's process id, and whether its user is trusted."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, PEER_CREDENTIALS.size)
    pid, uid, _ = PEER_CREDENTIALS.unpack(credentials)
    return pid, uid in (0, os.getuid())


class ConsoleListener:
    """The side of `fly`. No method blocks."""

    def __init__(self, state: AircraftState, channels: IpcChannels) -> None:
        self._state = state
        self._channels = channels
        self._connections: list[socket.socket] = []
        self._borrower: socket.socket | None = None
        self._loan_expires_s = 0.0
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        try:
            self._listener.bind(_get_address(state.directory))
            self._listener.listen()
        except OSError as error:
            structlog.get_logger().warning("the console cannot show this `fly`", cause=str(error))

    @property
    def has_borrower(self) -> bool:
        return self._borrower is not None

    def poll_clients(self) -> None:
        self._channels.stop_latch.set_stored(self._state.is_stop_stored())
        with suppress(OSError):
            self._accept_client()
        for connection in list(self._connections):
            try:
                self._handle_message(connection, connection.recv(MAX_MESSAGE_BYTES))
            except BlockingIOError:
                continue
            except OSError:
                self._close_connection(connection)
        if self._borrower and time.monotonic() > self._loan_expires_s:
            with suppress(OSError):
                os.kill(_get_peer(self._borrower)[0], signal.SIGKILL)

    def grant_loan(self) -> None:
        """Call this once the link and the camera are closed. The loan ends when the borrower disconnects or dies."""
        if self._borrower:
            with suppress(OSError):
                self._borrower.send(BORROW_GRANTED)

    def _accept_client(self) -> None:
        connection, _ = self._listener.accept()
        connection.setblocking(False)
        if not _get_peer(connection)[1] or len(self._connections) >= MAX_CONNECTION_COUNT:
            connection.close()
            return
        self._connections.append(connection)
        channels = self._channels
        memories = channels.live_state.memory, channels.stop_latch.memory, channels.frames.memory
        socket.send_fds(connection, [GREETING], [memory.descriptor for memory in memories])

    def _handle_message(self, connection: socket.socket, message: bytes) -> None:
        if message.startswith(ACTION_PREFIX):
            description = message.removeprefix(ACTION_PREFIX).decode(errors="ignore")
            self._channels.from_supervisor.send_message(OperatorAction(description))
        elif message == BORROW_REQUEST:
            rejection = self._channels.live_state.find_lock_reason()
            if self._borrower:
                rejection = "Another task is using the autopilot link. Wait for it to finish."
            if rejection:
                connection.send(rejection.encode())
                return
            self._borrower = connection
            self._loan_expires_s = time.monotonic() + MAX_LOAN_S
        else:
            self._close_connection(connection)

    def _close_connection(self, connection: socket.socket) -> None:
        self._connections.remove(connection)
        connection.close()
        if connection is self._borrower:
            self._borrower = None


def connect_to_fly(state_directory: Path) -> socket.socket | None:
    """Return a non-blocking connection, on which the greeting will arrive, or None if `fly` is not running."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    if connection.connect_ex(_get_address(state_directory)) == 0 and _get_peer(connection)[1]:
        return connection
    connection.close()
    return None


@contextmanager
def borrow_link(state_directory: Path) -> Iterator[None]:
    """Pause `fly`, if it is running, so that the block can open the autopilot link and the camera.

    Raise InputError if the aircraft is armed. The block must watch for arming itself from then on.
    """
    connection = connect_to_fly(state_directory)
    if connection is None:
        yield
        return
    with connection:
        connection.settimeout(BORROW_TIMEOUT_S)
        try:
            connection.send(BORROW_REQUEST)
            connection.recv(MAX_MESSAGE_BYTES)  # the greeting; its descriptors are discarded
            reply = connection.recv(MAX_MESSAGE_BYTES)
        except OSError:
            reply = b""
        if reply != BORROW_GRANTED:
            raise InputError(reply.decode() or "`fly` did not release the autopilot link. Try again.")
        yield
