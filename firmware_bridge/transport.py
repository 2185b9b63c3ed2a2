"""Non-blocking, unbuffered byte transport over serial, UDP or TCP. It reconnects after a disconnection."""

import array
import errno
import fcntl
import ipaddress
import math
import os
import select
import socket
import struct
import termios
from contextlib import suppress

import serial

from firmware_bridge.address import Address
from firmware_bridge.errors import LinkError

RECONNECT_INTERVAL_S = 0.25
OUTPUT_QUEUE_TIMEOUT_S = 0.15
READ_SIZE_BYTES = 4096
MAX_READS_PER_POLL = 16
MAX_DATAGRAM_BYTES = 65536


class Transport:
    def __init__(self, address: Address, baud: int = 921600, listen_beyond_loopback: bool = False) -> None:
        self.address = address
        self.baud = baud
        self.error: OSError | None = None  # the cause of the last disconnection
        self.bytes_read = 0
        self._connection: serial.Serial | socket.socket | None = None
        self._reconnect_s = -math.inf
        self._socket_address = None if address.scheme == "serial" else _resolve_address(address, listen_beyond_loopback)
        self._reply_address: tuple[str, int] | None = None
        self._bytes_written = 0
        # The value of _bytes_written at _checkpoint_s. Those bytes must leave the kernel's queue in time.
        self._checkpoint_bytes = 0
        self._checkpoint_s = math.inf

    @property
    def descriptors(self) -> list[int]:
        return [self._connection.fileno()] if self._connection else []

    def read(self, now_s: float) -> bytes:
        """Return the bytes that are available. If the transport is disconnected, first try to connect."""
        data = b""
        try:
            if self._connection is None and now_s >= self._reconnect_s:
                self._open_port()
            self._check_output_stall(now_s)
            for _ in range(MAX_READS_PER_POLL):
                if not select.select(self.descriptors, [], [], 0)[0]:
                    break
                data += self._receive_bytes()
        except BlockingIOError:
            pass
        except (OSError, termios.error) as error:
            self._handle_disconnect(now_s, error)
        self.bytes_read += len(data)
        return data

    def write(self, now_s: float, data: bytes, discard_queued: bool = False) -> bool:
        """Return whether all of `data` was sent. `discard_queued` first flushes a serial port's output queue."""
        try:
            if discard_queued and isinstance(self._connection, serial.Serial) and self._get_queued_byte_count():
                self._connection.reset_output_buffer()
            sent_count = self._send_bytes(data)
        except BlockingIOError:
            return False
        except (OSError, termios.error) as error:
            self._handle_disconnect(now_s, error)
            return False
        self._bytes_written += sent_count
        if self._checkpoint_s == math.inf:
            self._checkpoint_bytes = self._bytes_written
            self._checkpoint_s = now_s
        return sent_count == len(data)

    def close(self) -> None:
        if self._connection:
            with suppress(OSError):
                self._connection.close()
        self._connection = None
        self._checkpoint_s = math.inf

    def _open_port(self) -> None:
        if self._socket_address is None:
            self._connection = serial.Serial(self.address.host_or_device, self.baud, timeout=0, exclusive=True)
            return
        is_tcp = self.address.scheme == "tcp"
        self._connection = connection = socket.socket(
            socket.AF_INET, socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM
        )
        connection.setblocking(False)
        if is_tcp:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.address.scheme == "udpin":
            connection.bind(self._socket_address)
            return
        error_code = connection.connect_ex(self._socket_address)
        if error_code not in (0, errno.EINPROGRESS):
            raise OSError(error_code, os.strerror(error_code))

    def _receive_bytes(self) -> bytes:
        if isinstance(self._connection, socket.socket) and self.address.scheme != "tcp":
            data, self._reply_address = self._connection.recvfrom(MAX_DATAGRAM_BYTES)
            return data
        data = os.read(self.descriptors[0], READ_SIZE_BYTES)
        if not data:
            raise OSError(errno.ENOTCONN, "the other end closed the link")
        return data

    def _send_bytes(self, data: bytes) -> int:
        if isinstance(self._connection, socket.socket) and self.address.scheme == "udpin":
            return self._connection.sendto(data, self._reply_address) if self._reply_address else 0
        return os.write(self._connection.fileno(), data) if self._connection else 0

    def _get_queued_byte_count(self) -> int:
        count = array.array("i", [0])
        fcntl.ioctl(self.descriptors[0], termios.TIOCOUTQ, count)
        return count[0]

    def _check_output_stall(self, now_s: float) -> None:
        """Raise OSError if output is stalled, because a queued open command would reach the autopilot late."""
        if self._connection and self._checkpoint_s < math.inf:
            if self._bytes_written - self._get_queued_byte_count() >= self._checkpoint_bytes:
                self._checkpoint_s = math.inf
            elif now_s - self._checkpoint_s > OUTPUT_QUEUE_TIMEOUT_S:
                raise OSError(errno.ETIMEDOUT, "the output queue is not draining")

    def _handle_disconnect(self, now_s: float, error: OSError | termios.error) -> None:
        with suppress(OSError, termios.error):
            if isinstance(self._connection, serial.Serial):
                self._connection.reset_output_buffer()
            elif self._connection:  # without this, the kernel would still deliver queued data after the close
                self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()
        self.error = error if isinstance(error, OSError) else OSError(*error.args)
        self._reconnect_s = now_s + RECONNECT_INTERVAL_S


def _resolve_address(address: Address, listen_beyond_loopback: bool) -> tuple[str, int]:
    """Called only at start-up, because a name lookup can block."""
    try:
        host = socket.gethostbyname(address.host_or_device)
    except (OSError, UnicodeError) as error:
        raise LinkError(
            f"The host in link.address, {address.host_or_device}, cannot be resolved. Use its IP address."
        ) from error
    if address.scheme == "udpin" and not (ipaddress.ip_address(host).is_loopback or listen_beyond_loopback):
        raise LinkError(
            f"{address} would accept telemetry from the network. Use 127.0.0.1, or set link.listen_beyond_loopback."
        )
    return host, address.port
