"""Loading the models for a forked worker.

A grader that uses threads or a GPU does not survive a fork, so the supervisor must never open one.
"""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from edge.common.errors import InputError
from edge.perception.pipeline import Perception
from models.backends.onnx import GPU_PROVIDERS
from models.errors import ModelError

PerceptionLoader = Callable[[str, int], Perception]  # takes a backend name and a thread count
POLL_INTERVAL_S = 1.0


class PreparedPerception(NamedTuple):
    reference: Perception  # for the supervisor, which reads only its metadata
    load_in_worker: Callable[[], Perception]


def prepare_for_fork(
    load: PerceptionLoader, backend: str, thread_count: int, report_progress: Callable[[], None]
) -> PreparedPerception:
    """Raise now if the models cannot be loaded. `report_progress` is called each second while they load."""
    if thread_count == 1 and backend not in GPU_PROVIDERS:
        shared = load(backend, thread_count)
        return PreparedPerception(shared, lambda: shared)
    reference = load("litert", 1)
    provenance = _read_provenance_in_subprocess(lambda: load(backend, thread_count), report_progress)
    reference.provenance = provenance

    def load_in_worker() -> Perception:
        try:
            perception = load(backend, thread_count)
        except ModelError as error:
            raise InputError(str(error)) from error
        if perception.provenance != provenance:
            raise InputError("A model file has changed since the start. Restart `fly`, so that the record names it.")
        return perception

    return PreparedPerception(reference, load_in_worker)


def _read_provenance_in_subprocess(
    load: Callable[[], Perception], report_progress: Callable[[], None]
) -> dict[str, Any]:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_send_provenance, args=(load, writer), daemon=True)
    process.start()
    writer.close()
    while not reader.poll(POLL_INTERVAL_S):
        report_progress()
    try:
        result: dict[str, Any] | Exception = reader.recv()
    except EOFError:
        result = ModelError("The grader's backend crashed while loading. Pass another --backend.")
    process.join()
    if isinstance(result, Exception):
        raise result
    return result


def _send_provenance(load: Callable[[], Perception], writer: Connection) -> None:
    try:
        writer.send(load().provenance)
    except (ModelError, OSError) as error:
        writer.send(error)
