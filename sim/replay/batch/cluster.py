"""Execution of replay runs on Dask.

A Dask worker starts one subprocess per run. A crash or a hang then fails one flight and not the worker, and the
threads of a worker do not contend for the GIL.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed, get_worker

from edge.common.errors import InputError
from sim.replay.batch.runs import SOURCE_ROOT, ReplayRun

LOOPBACK_ADDRESS = "127.0.0.1"
CONNECT_TIMEOUT_S = 30  # for a cluster's scheduler, and then for its first worker
POLL_INTERVAL_S = 0.25
TERMINATE_TIMEOUT_S = 1
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
LOCAL_DASK_CONFIG = {
    "distributed.scheduler.worker-saturation": 1,  # no run is queued on a busy worker while another worker is idle
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def execute_runs(
    runs: Sequence[ReplayRun], worker_count: int | None, scheduler_address: str | None, timeout_s: float
) -> Iterator[tuple[ReplayRun, str | None]]:
    """Yield each run as it finishes, with its error message, or None if it succeeded."""
    if scheduler_address:
        connection = _connect_to_cluster(scheduler_address)
    else:
        connection = _start_local_cluster(min(worker_count or CPU_COUNT, len(runs)))
    with connection as client:
        runs_by_future = {
            client.submit(run_in_subprocess, run, timeout_s, pure=False, priority=-index): run
            for index, run in enumerate(sorted(runs, key=_get_footage_bytes, reverse=True))
        }
        interrupted_runs = []
        for future in as_completed(runs_by_future, loop=client.loop):
            if future.status == "error" and isinstance(future.exception(), KilledWorker):
                interrupted_runs.append(runs_by_future[future])
            else:
                yield runs_by_future[future], _get_error_message(future)
        # Dask fails every run that was on a worker when it died, so each of those is retried alone.
        for run in interrupted_runs:
            yield run, _get_error_message(client.submit(run_in_subprocess, run, timeout_s, pure=False))


def _get_footage_bytes(run: ReplayRun) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in run.flight.footage_paths)
    return 0


def _get_error_message(future: Future) -> str | None:
    try:
        message: str | None = future.result()
    except KilledWorker:
        return "Every worker that ran the replay died, possibly out of memory. Try the flight with `sprayline replay`."
    except Exception as error:
        return (
            f"The cluster could not run the replay ({error!r}). "
            "Check that it is running, with this version of Sprayline on every worker."
        )
    return message


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[Client]:
    """The workers only wait for subprocesses, so they are threads of this process, which start quickly."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LOCAL_DASK_CONFIG))
        cluster = LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            processes=False,
            memory_limit=None,
            host=LOOPBACK_ADDRESS,
            protocol="tcp",
            dashboard_address=None,
            # With no address here, the scheduler would still listen, on port 8787.
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK_ADDRESS}:0"},
            silence_logs=logging.CRITICAL,
        )
        yield stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler responds at {address} ({error}). Pass it as tcp://HOST:PORT.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise InputError(f"The scheduler has no worker. Start one with `dask worker {address}`.") from None
        try:
            client.run(import_module, __name__)
        except ImportError as error:
            raise InputError(
                f"A worker cannot import {error.name}. Install this version of Sprayline on every worker."
            ) from None
        yield client


def run_in_subprocess(run: ReplayRun, timeout_s: float) -> str | None:
    """The Dask task. Return the error message of `run`, or None if it succeeded."""
    # A new session blocks Ctrl-C. If the subprocess exited before the worker, the worker would start the next run.
    with subprocess.Popen(
        [sys.executable, "-m", "sim.replay.batch.worker"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=SOURCE_ROOT,
        env=os.environ | SINGLE_THREAD_ENVIRONMENT,
        start_new_session=True,
    ) as process:
        stdin_bytes = pickle.dumps(run)
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s and _is_task_active():
            with suppress(subprocess.TimeoutExpired):
                _, stderr = process.communicate(stdin_bytes, timeout=POLL_INTERVAL_S)
                return _describe_exit(process.returncode, stderr)
            stdin_bytes = b""  # `communicate` accepts input on its first call only
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(TERMINATE_TIMEOUT_S)
        process.kill()
    return f"The replay timed out after {timeout_s / 60:g} minutes. If it needs longer, raise --timeout."


def _is_task_active() -> bool:
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is not None and task.state != "cancelled" and worker.status.name not in ("closing", "closed")


def _describe_exit(return_code: int, stderr: bytes) -> str | None:
    if return_code == 0:
        return None
    if return_code < 0:
        return f"The replay process died ({signal.strsignal(-return_code)}). If memory ran out, use fewer workers."
    lines = stderr.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"The replay process exited with status {return_code}."
