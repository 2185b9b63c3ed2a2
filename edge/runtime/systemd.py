"""The sd_notify protocol. Outside a systemd service, a notification does nothing."""

import os
import socket
from contextlib import suppress

READY = b"READY=1"
WATCHDOG = b"WATCHDOG=1"
EXTEND_START_TIMEOUT = b"EXTEND_TIMEOUT_USEC=10000000"


def is_service() -> bool:
    return bool(os.environ.get("NOTIFY_SOCKET"))


def notify_systemd(*states: bytes) -> None:
    if not is_service():
        return
    address = os.environ["NOTIFY_SOCKET"]
    if address.startswith("@"):  # the abstract namespace
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection, suppress(OSError):
        connection.sendto(b"\n".join(states), socket.MSG_DONTWAIT, address)
