"""A subprocess that calls functions for the server, so that heavy libraries and long work stay out of the server."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from edge.common.command_scope import open_command_scope
from edge.common.errors import InputError
from sprayline.errors import describe_user_error

PROGRESS_INTERVAL_S = 0.1
CANCEL_TIMEOUT_S = 2.0
BACKGROUND_NICENESS = 5
PR_SET_PDEATHSIG = 1
# The server's own module path, so that a `models` directory in the working directory cannot hide the package.
# The worker leads a process group, not a session, whose scheduler group would cancel its low priority.
BOOTSTRAP = (
    "import os, sys; os.setpgid(0, 0); sys.path[:] = sys.argv[2:]; "
    "from sprayline.web.worker import serve_calls; serve_calls()"
)

ProgressReporter = Callable[..., None]  # takes (completed count, total count) and optionally a message


class WorkerError(Exception):
    """The worker was cancelled, ran out of memory, or raised an error that is not the user's."""


class Worker:
    """Create it on a thread that lasts as long as the worker should: the worker gets SIGTERM when that thread ends."""

    def __init__(self, is_low_priority: bool) -> None:
        own_end, worker_end = socket.socketpair()
        with worker_end:
            self._process = subprocess.Popen(
                [sys.executable, "-c", BOOTSTRAP, str(worker_end.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[worker_end.fileno()],
            )
        self._connection = Connection(own_end.detach())
        if is_low_priority:
            os.setpriority(os.PRIO_PROCESS, self._process.pid, BACKGROUND_NICENESS)
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")  # killed before `fly` is

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call_function(self, target: str, arguments: dict[str, Any], progress: ProgressReporter | None = None) -> Any:
        """Call `module:function`. With `progress`, the function receives a reporter as its first argument."""
        try:
            self._connection.send((target, arguments, progress is not None))
            while True:
                kind, value = self._connection.recv()
                if kind == "result":
                    return value
                if kind == "error":
                    raise value
                if progress:
                    progress(*value)
        except (EOFError, OSError) as error:
            raise WorkerError("The work ended early. It was cancelled, or it ran out of memory.") from error

    def request_exit(self) -> None:
        """SIGTERM raises SystemExit in the worker, so it removes partial results and closes the valve."""
        self._process.terminate()

    def stop_process(self, timeout_s: float = CANCEL_TIMEOUT_S) -> None:
        self.request_exit()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        if self.is_alive:
            with suppress(ProcessLookupError):  # it has not created its group yet
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()


def serve_calls() -> None:
    signal.signal(signal.SIGTERM, _exit_once)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    connection = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_run_call(connection, *connection.recv()))


def _exit_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not interrupt the clean-up
    sys.exit(1)


def _run_call(connection: Connection, target: str, arguments: dict[str, Any], has_progress: bool) -> tuple[str, Any]:
    next_report_s = 0.0

    def report_progress(completed: int, total: int, message: str | None = None) -> None:
        nonlocal next_report_s
        if message is not None or completed == total or time.monotonic() >= next_report_s:
            next_report_s = time.monotonic() + PROGRESS_INTERVAL_S
            connection.send(("progress", (completed, total, message)))

    module_name, _, function_name = target.partition(":")
    try:
        function = getattr(import_module(module_name), function_name)
        with open_command_scope("serve", []):
            return "result", function(*([report_progress] if has_progress else []), **arguments)
    except Exception as error:
        message = describe_user_error(error)
        if message is not None:
            return "error", InputError(message)
        sys.excepthook(type(error), error, error.__traceback__)
        return "error", WorkerError(f"Internal error: {type(error).__name__}: {error}")
