"""The built-in autopilot in real time, with TCP ports on loopback for a ground station and a companion computer."""

import os
import select
import socket
import time
from collections import deque
from contextlib import suppress
from typing import Any

from firmware_bridge.framing import StreamParser
from sim.sitl.worker import BackgroundThread
from sim.world.autopilot.autopilot import STEP_S, Autopilot, AutopilotPort

MAX_LOGGED_MESSAGES = 10_000
READ_SIZE_BYTES = 1 << 16


class PortConnection:
    """The connection to one autopilot port, with faults that a test can inject."""

    def __init__(self, port: AutopilotPort) -> None:
        self.port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp:127.0.0.1:{self.listener.getsockname()[1]}"
        self.descriptor: int | None = None
        self.lag_s = 0.0  # the delay of data from the autopilot
        self.drops_input = False  # if set, messages to the autopilot are logged but not delivered
        self.received_messages: deque[tuple[float, Any]] = deque(
            maxlen=MAX_LOGGED_MESSAGES
        )  # arrival times and messages
        self._parser = StreamParser()
        self._delayed_output: deque[tuple[float, bytes]] = deque()

    def replace_descriptor(self, descriptor: int | None) -> None:
        """Take ownership of a connected socket or a pty, and close the previous one. None disconnects."""
        previous_descriptor = self.descriptor
        self.descriptor = None
        if previous_descriptor is not None:
            os.close(previous_descriptor)
        if descriptor is not None:
            os.set_blocking(descriptor, False)
        self.descriptor = descriptor

    def exchange_data(self, now_s: float, autopilot: Autopilot) -> None:
        self._accept_client()
        descriptor = self.descriptor
        if descriptor is not None:
            with suppress(OSError):
                for message in self._parser.parse_bytes(os.read(descriptor, READ_SIZE_BYTES)):
                    self.received_messages.append((now_s, message))
                    if not self.drops_input:
                        autopilot.receive_packet(self.port, bytes(message.get_msgbuf()))
        self._delayed_output.append((now_s + self.lag_s, b"".join(self.port.drain_packets())))
        while self._delayed_output and self._delayed_output[0][0] <= now_s:
            _, data = self._delayed_output.popleft()
            if data and descriptor is not None:
                with suppress(OSError):
                    os.write(descriptor, data)

    def _accept_client(self) -> None:
        readable, _, _ = select.select([self.listener], [], [], 0)
        if readable:
            client, _ = self.listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.replace_descriptor(client.detach())


class AutopilotServer(BackgroundThread):
    def __init__(self, autopilot: Autopilot | None = None) -> None:
        self.autopilot = autopilot or Autopilot()
        self.autopilot.aircraft.unix_at_boot_s = time.time()
        self.station = PortConnection(self.autopilot.open_port())
        self.companion = PortConnection(self.autopilot.open_port())
        self._next_step_s = time.monotonic()

    def run_once(self) -> None:
        now_s = time.monotonic()
        while self._next_step_s <= now_s:
            self.autopilot.step()
            self._next_step_s += STEP_S / self.autopilot.parameters["SIM_SPEEDUP"]
        for connection in (self.station, self.companion):
            connection.exchange_data(now_s, self.autopilot)
        time.sleep(max(min(self._next_step_s - time.monotonic(), STEP_S / 2), 0))

    def close(self) -> None:
        for connection in (self.station, self.companion):
            connection.replace_descriptor(None)
            connection.listener.close()
