"""Starting the workers, and restarting those that exit or freeze, within the rig's restart budget.

Capture is restarted without limit, because a camera can be late at boot or disconnected for any length of time.
"""

import ctypes
import json
import multiprocessing
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import IntEnum
from multiprocessing.process import BaseProcess
from pathlib import Path

import structlog

from edge.common.errors import InputError
from edge.config.rig import RestartPolicy
from edge.runtime.ipc import IpcChannels, WorkerName
from edge.runtime.systemd import READY, WATCHDOG, notify_systemd

POLL_INTERVAL_S = 0.05
START_TIMEOUT_S = 15.0
RESTART_DELAY_S = 0.35  # longer than the lease, and than the core needs to detect and report the fault
CAMERA_RETRY_INTERVAL_S = 2.0  # once capture has exceeded the restart budget
CAMERA_CLOSE_TIMEOUT_S = 1.0
KILL_TIMEOUT_S = 0.2
STOP_TIMEOUT_S = 1.0
RECORDER_STOP_TIMEOUT_S = 5.0
STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
PR_SET_PDEATHSIG = 1
PIDS_FILE = "workers.json"

logger = structlog.get_logger()


class StopReason(IntEnum):
    """Except for JOB_CHANGED, the values are the exit status of `fly`."""

    JOB_CHANGED = -1
    SIGNAL = 0
    RESTART_BUDGET_EXCEEDED = 1
    INVALID_INPUT = 2


class Supervisor:
    def __init__(
        self,
        entry_points: Mapping[WorkerName, Callable[[], None]],
        channels: IpcChannels,
        restart_budget: RestartPolicy,
        output_directory: Path,
    ) -> None:
        self._entry_points = entry_points
        self._channels = channels
        self._restart_budget = restart_budget
        self._pids_path = output_directory / PIDS_FILE
        self._processes: dict[WorkerName, BaseProcess] = {}
        self._start_at_s = dict.fromkeys(WorkerName, 0.0)
        self._failure_times_s: dict[WorkerName, deque[float]] = {worker: deque() for worker in WorkerName}
        self._is_stopping = False
        self._is_capture_closing = False

    def run_workers(self, poll_for_reload: Callable[[], bool]) -> StopReason:
        """Return after every worker has stopped."""
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, self._handle_stop_signal)
        try:
            self._start_due_workers()
            notify_systemd(READY)
            while not self._is_stopping:
                time.sleep(POLL_INTERVAL_S)
                notify_systemd(WATCHDOG)
                stop_reason = self._check_workers()
                if stop_reason is not None:
                    return stop_reason
                if poll_for_reload():
                    return StopReason.JOB_CHANGED
                self._start_due_workers()
            return StopReason.SIGNAL
        finally:
            self._stop_workers()

    def _handle_stop_signal(self, *_: object) -> None:
        self._is_stopping = True

    def _start_due_workers(self) -> None:
        now_s = time.monotonic()
        absent = self._entry_points.keys() - self._processes.keys()
        due = [worker for worker in WorkerName if worker in absent and now_s >= self._start_at_s[worker]]
        for worker in due:
            self._channels.feed_watchdog(worker, START_TIMEOUT_S)
            process = multiprocessing.get_context("fork").Process(target=_run_worker, args=[self._entry_points[worker]])
            process.start()
            self._processes[worker] = process
        if due:
            self._write_pids_file()

    def _write_pids_file(self) -> None:
        """There is no fsync: process ids mean nothing after a power cut, and a slow disk must not stall supervision."""
        pids = {worker.value: process.pid for worker, process in self._processes.items()}
        temporary_path = self._pids_path.with_name(f".{PIDS_FILE}")
        with suppress(OSError):  # a full disk must not end the supervisor
            temporary_path.write_text(json.dumps(pids))
            temporary_path.replace(self._pids_path)

    def _check_workers(self) -> StopReason | None:
        now_s = time.monotonic()
        for worker in WorkerName:
            process = self._processes.get(worker)
            if process is None or (process.is_alive() and now_s < self._channels.get_watchdog_deadline_s(worker)):
                continue
            stop_reason = self._handle_failure(worker, process, now_s)
            if stop_reason is not None:
                return stop_reason
        return None

    def _handle_failure(self, worker: WorkerName, process: BaseProcess, now_s: float) -> StopReason | None:
        exit_code = process.exitcode
        if exit_code == StopReason.INVALID_INPUT:
            if worker is WorkerName.RECORDER:  # it could not read the job's journals
                return StopReason.JOB_CHANGED
            if not self._channels.frames.frame_count:  # these settings have never worked
                return StopReason.INVALID_INPUT
        if worker is WorkerName.CAPTURE and self._is_capture_closing:
            self._is_capture_closing = False
        else:
            cause = "frozen" if exit_code is None else f"exit status {exit_code}"
            logger.error("worker failed", worker=worker.value, how=cause)
            if worker is WorkerName.CAPTURE and exit_code is None:
                self._request_camera_close(process)
                return None
        self._kill_worker(worker, restart_at_s=now_s + RESTART_DELAY_S)
        if worker is WorkerName.RECORDER:  # a record spans the lifetime of one core, so a new record needs a new core
            self._kill_worker(WorkerName.CONTROL, restart_at_s=now_s + RESTART_DELAY_S)
        if self._count_failure(worker, now_s) <= self._restart_budget.count:
            return None
        if worker is WorkerName.CAPTURE:
            self._start_at_s[worker] = now_s + CAMERA_RETRY_INTERVAL_S
            return None
        logger.error("restart budget exceeded; stopping", worker=worker.value)
        return StopReason.RESTART_BUDGET_EXCEEDED

    def _request_camera_close(self, capture_process: BaseProcess) -> None:
        """Send SIGTERM without waiting. A later check kills the process if it has not exited."""
        capture_process.terminate()
        self._channels.feed_watchdog(WorkerName.CAPTURE, CAMERA_CLOSE_TIMEOUT_S)
        self._is_capture_closing = True

    def _count_failure(self, worker: WorkerName, now_s: float) -> int:
        """Add a failure, and return the number of failures within the restart budget's time window."""
        failure_times_s = self._failure_times_s[worker]
        failure_times_s.append(now_s)
        while failure_times_s[0] < now_s - self._restart_budget.within_s:
            failure_times_s.popleft()
        return len(failure_times_s)

    def _kill_worker(self, worker: WorkerName, restart_at_s: float = 0.0) -> None:
        process = self._processes.pop(worker, None)
        if process:
            process.kill()
            process.join(KILL_TIMEOUT_S)
        self._start_at_s[worker] = restart_at_s

    def _stop_workers(self) -> None:
        """Control stops first, so that the valve closes, and the recorder last, so that it records the closing."""
        for worker in reversed(WorkerName):
            process = self._processes.get(worker)
            if process:
                process.terminate()
                process.join(RECORDER_STOP_TIMEOUT_S if worker is WorkerName.RECORDER else STOP_TIMEOUT_S)
                self._kill_worker(worker)
        with suppress(OSError):
            self._pids_path.unlink()


def _run_worker(entry_point: Callable[[], None]) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # no worker outlives the supervisor
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # A terminal sends these to the whole process group, but the workers must stop in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        entry_point()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(StopReason.INVALID_INPUT.value)
