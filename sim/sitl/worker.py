"""A background thread as a context manager, and polling with a timeout."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

POLL_INTERVAL_S = 0.005

ThreadT = TypeVar("ThreadT", bound="BackgroundThread")


class BackgroundThread:
    """Calls `run_once` repeatedly in a thread until its `with` block ends, and then calls `close`."""

    def run_once(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def __enter__(self: ThreadT) -> ThreadT:
        self._is_running = True
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_running = False
        self._thread.join()
        self.close()

    def _run_loop(self) -> None:
        while self._is_running:
            self.run_once()


def wait_until(condition: Callable[[], object], timeout_s: float) -> bool:
    """Return whether `condition` became true within `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(POLL_INTERVAL_S)
    return True
