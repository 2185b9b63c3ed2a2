"""The real `sprayline serve` beside a harness's `fly`, on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit

from sim.sitl.harness import SitlHarness

HOST = "127.0.0.1"
REQUEST_TIMEOUT_S = 30
SLOW_CLIENT_COUNT = 5
SLOW_CLIENT_REQUEST_COUNT = 200  # more pictures than the sockets' buffers hold
SLOW_CLIENT_BUFFER_BYTES = 2048


class ConsoleProcess:
    """The harness's directory is the data directory. A restart reuses the port."""

    def __init__(self, harness: SitlHarness) -> None:
        self._harness = harness
        self.port = 0

    def start_server(self) -> None:
        directory = str(self._harness.directory)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "sprayline", "serve", "--data", directory, "--port", str(self.port)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | self._harness.environment,
        )
        assert self.process.stdout
        self.url = self.process.stdout.readline().split()[-1]
        self.password = self.process.stdout.readline().split()[-1]
        self.port = urlsplit(self.url).port or 0

    def kill_server(self) -> None:
        self.process.kill()
        self.process.communicate()

    def get_response(self, path: str) -> tuple[HTTPResponse, bytes]:
        with closing(HTTPConnection(HOST, self.port, REQUEST_TIMEOUT_S)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.password}"})
            response = connection.getresponse()
            return response, response.read()

    @contextmanager
    def connect_slow_clients(self) -> Iterator[None]:
        """Each client requests many pictures, and reads none."""
        request = f"GET /api/frame HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {self.password}\r\n\r\n"
        with ExitStack() as stack:
            for _ in range(SLOW_CLIENT_COUNT):
                client = stack.enter_context(socket.socket())
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SLOW_CLIENT_BUFFER_BYTES)
                client.connect((HOST, self.port))
                client.sendall(request.encode() * SLOW_CLIENT_REQUEST_COUNT)
            yield
