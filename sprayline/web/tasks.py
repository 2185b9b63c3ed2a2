"""Background tasks with progress and cancellation, and short calls to a worker that stays loaded."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from fastapi import HTTPException

from edge.common.errors import InputError
from sprayline.web.worker import Worker, WorkerError

MAX_RUNNING_TASKS = 2
MAX_RETAINED_TASKS = 50
MAX_PENDING_CALLS = 8
WORKER_IDLE_TIMEOUT_S = 300.0
CALL_TIMEOUT_S = 120.0

TaskState = Literal["running", "done", "failed", "cancelled"]
OutcomeHandler = Callable[[str | None], None]


@dataclass
class Task:
    title: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: TaskState = "running"
    completed: int = 0
    total: int = 0  # 0 if unknown
    message: str = ""
    result: Any = None
    error: str | None = None
    worker: Worker | None = None
    cancel_reason: str | None = None
    handle_outcome: OutcomeHandler | None = None

    def to_dict(self) -> dict[str, Any]:
        names = "id", "title", "state", "completed", "total", "message", "result", "error"
        return {name: getattr(self, name) for name in names}

    def set_progress(self, completed: int, total: int, message: str | None) -> None:
        self.completed = int(completed)
        self.total = int(total)
        if message is not None:
            self.message = message


class TaskRunner:
    """A `target` is `module:function`. Its arguments and its result are pickled, so use plain data and paths."""

    def __init__(self, is_low_priority: Callable[[], bool]) -> None:
        self._is_low_priority = is_low_priority
        self._lock = threading.Lock()
        self._tasks: dict[str, Task] = {}
        self._call_executor = ThreadPoolExecutor(1)
        self._call_slots = threading.BoundedSemaphore(MAX_PENDING_CALLS)
        self._call_worker: Worker | None = None
        self._call_worker_expires_s = 0.0

    def start_task(
        self,
        title: str,
        target: str,
        /,
        *,
        is_urgent: bool = False,
        handle_outcome: OutcomeHandler | None = None,
        **arguments: Any,
    ) -> dict[str, Any]:
        """Run `function(progress, **arguments)` in a new process, and return the task. Its result must be JSON.

        An urgent task talks to the autopilot in real time, so it runs at normal priority. `handle_outcome` receives
        the error, or None, before the task's state changes.
        """
        task = Task(title, handle_outcome=handle_outcome)
        self._add_task(task)
        create_worker = partial(Worker, self._is_low_priority() and not is_urgent)
        threading.Thread(target=_run_task, args=(task, target, arguments, create_worker), daemon=True).start()
        return task.to_dict()

    def start_call_task(
        self, title: str, target: str, handle_outcome: OutcomeHandler, /, **arguments: Any
    ) -> dict[str, Any]:
        """As `start_task`, but in the process of `call_function`, whose caches it can use. Cancelling ends it."""
        task = Task(title, handle_outcome=handle_outcome)
        self._add_task(task)

        def run_in_call_worker() -> None:
            _run_task(task, target, arguments, self._acquire_call_worker, is_worker_shared=True)
            self._call_worker_expires_s = time.monotonic() + WORKER_IDLE_TIMEOUT_S

        self._call_executor.submit(run_in_call_worker)
        return task.to_dict()

    def _add_task(self, task: Task) -> None:
        with self._lock:
            running = [other.title for other in self._tasks.values() if other.state == "running"]
            if len(running) >= MAX_RUNNING_TASKS:
                raise HTTPException(429, f"Wait for these to finish, or cancel one: {', '.join(running)}.")
            if len(self._tasks) >= MAX_RETAINED_TASKS:
                del self._tasks[next(other.id for other in self._tasks.values() if other.state != "running")]
            self._tasks[task.id] = task

    def get_task(self, task_id: str) -> Task:
        task = self._tasks.get(task_id)
        if task is None:
            raise HTTPException(404, "The task is not known. The console may have restarted; start it again.")
        return task

    def list_running_tasks(self) -> list[Task]:
        with self._lock:
            return [task for task in self._tasks.values() if task.state == "running"]

    def cancel_task(self, task: Task, reason: str = "Cancelled.") -> None:
        """Return at once. The task's state changes when its process has ended."""
        if task.state == "running" and task.cancel_reason is None:
            task.cancel_reason = reason
            if task.worker:
                threading.Thread(target=task.worker.stop_process, daemon=True).start()

    def call_function(self, target: str, /, **arguments: Any) -> Any:
        """Return `function(**arguments)`. Calls share one process, in turn, so its imports and caches stay warm.

        This blocks, so call it from a `def` route. The process ends when it is idle or the aircraft arms.
        """
        if not self._call_slots.acquire(blocking=False):
            raise HTTPException(429, "The console is busy. Try again in a moment.")
        try:
            return self._call_executor.submit(self._call_in_worker, target, arguments).result()
        finally:
            self._call_slots.release()

    def _acquire_call_worker(self) -> Worker:
        with self._lock:
            if self._call_worker is None or not self._call_worker.is_alive:
                self._call_worker = Worker(self._is_low_priority())
            self._call_worker_expires_s = time.monotonic() + CALL_TIMEOUT_S
            return self._call_worker

    def _call_in_worker(self, target: str, arguments: dict[str, Any]) -> Any:
        try:
            return self._acquire_call_worker().call_function(target, arguments)
        finally:
            self._call_worker_expires_s = time.monotonic() + WORKER_IDLE_TIMEOUT_S

    def stop_call_worker(self, only_if_expired: bool = False) -> None:
        with self._lock:
            worker = self._call_worker
            if worker is None or (only_if_expired and time.monotonic() < self._call_worker_expires_s):
                return
            self._call_worker = None
        worker.stop_process()

    def cancel_all(self, reason: str) -> None:
        for task in self.list_running_tasks():
            self.cancel_task(task, reason)
        self.stop_call_worker()


def _run_task(
    task: Task, target: str, arguments: dict[str, Any], get_worker: Callable[[], Worker], is_worker_shared: bool = False
) -> None:
    state: TaskState = "failed"
    try:
        task.worker = get_worker()
        if task.cancel_reason is not None:
            raise WorkerError
        task.result = task.worker.call_function(target, arguments, task.set_progress)
        state = "done"
    except (InputError, WorkerError, OSError) as error:
        task.error = task.cancel_reason or str(error)
        state = "failed" if task.cancel_reason is None else "cancelled"
    finally:
        if task.worker and (task.cancel_reason is not None or not is_worker_shared):
            task.worker.stop_process()
        task.worker = None
        if task.handle_outcome:
            with suppress(OSError):  # a full disk must not leave the task running
                task.handle_outcome(None if state == "done" else task.error or "Internal error.")
        task.state = state
