"""The simulated aircraft of `serve --demo`. It has its own process, so that requests cannot delay its autopilot."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edge.common.errors import InputError
from sprayline.web.worker import Worker, WorkerError

STOP_TIMEOUT_S = 10.0


class DemoProcess:
    def __init__(self, directory: Path) -> None:
        self.message: str | None = "Starting the simulator"  # None once the aircraft is ready
        self._directory = directory
        self._executor = ThreadPoolExecutor(1)
        self._worker: Worker | None = None

    def start_aircraft(self) -> None:
        """Return at once, and start the aircraft in the background."""
        self._worker = Worker(is_low_priority=False)
        self._executor.submit(self._build_aircraft, self._worker)

    def _build_aircraft(self, worker: Worker) -> None:
        def set_message(_completed: int, _total: int, message: str) -> None:
            self.message = message

        try:
            worker.call_function("sprayline.web.work.demo:start_demo", {"directory": self._directory}, set_message)
            self.message = None
        except (InputError, WorkerError) as error:
            self.message = f"The demo could not start. {error}"

    def send_pilot_action(self, action: str) -> None:
        if self.message or self._worker is None:
            raise InputError(f"The simulated aircraft is not ready. {self.message}.")
        target = "sprayline.web.work.demo:run_pilot_action"
        self._executor.submit(self._worker.call_function, target, {"action": action}).result()

    def stop_aircraft(self) -> None:
        if self._worker:
            self._worker.stop_process(STOP_TIMEOUT_S)
