"""Time a grader on every available backend and thread count, and recommend the setting to fly with."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from models.backends.onnx import GPU_PROVIDERS
from models.errors import ModelError
from models.grading.grader import BACKENDS, NETWORK_MEMBERS
from models.patch_classifier import PatchClassifier, load_patch_classifier

DEFAULT_THREAD_COUNTS = (1, 2, 4)
DEFAULT_ROUND_COUNT = 8
INFERENCES_PER_ROUND = 8
# A simpler setting is preferred unless another is faster by both of these.
MIN_SAVING_FRACTION = 0.15
MIN_SAVING_MS = 0.5


class BackendTiming(TypedDict):
    backend: str
    numbers: Literal["int8", "float"]
    threads: int
    p50_ms: float
    worst_ms: float


class BackendRecommendation(TypedDict):
    backend: str
    threads: int
    options: str  # for the command line of `fly`


class BackendComparison(TypedDict):
    cores: int
    settings: list[BackendTiming]
    unavailable: dict[str, str]  # the error message of each backend that did not load
    recommended: BackendRecommendation


@dataclass
class _BackendTimer:
    backend: str
    thread_count: int
    classifier: PatchClassifier
    wall_times_s: list[float] = field(default_factory=list)

    def run_round(self) -> None:
        """The first inference is not timed, because the previous setting's threads may still be busy-waiting."""
        self.classifier.run_worst_case()
        for _ in range(INFERENCES_PER_ROUND):
            started_s = time.perf_counter()
            self.classifier.run_worst_case()
            self.wall_times_s.append(time.perf_counter() - started_s)

    def compute_timing(self) -> BackendTiming:
        p50_ms, max_ms = np.round(np.percentile(self.wall_times_s, [50, 100]) * 1e3, 3).tolist()
        return {
            "backend": self.backend,
            "numbers": "int8" if self.backend in NETWORK_MEMBERS else "float",
            "threads": self.thread_count,
            "p50_ms": p50_ms,
            "worst_ms": max_ms,
        }


def compare_backends(
    grader_path: Path,
    requested_backends: Sequence[str] = (),
    requested_thread_counts: Sequence[int] = (),
    round_count: int = DEFAULT_ROUND_COUNT,
) -> BackendComparison:
    """Raise ModelError if the default backend or one of `requested_backends` does not load. Others may fail."""
    core_count = _count_available_cores()
    thread_counts = sorted(set(requested_thread_counts)) or [
        count for count in DEFAULT_THREAD_COUNTS if count <= core_count
    ]
    backends = [backend for backend in BACKENDS if not requested_backends or backend in requested_backends]
    timers = []
    load_errors = {}
    for backend in backends:
        try:
            for thread_count in thread_counts[:1] if backend in GPU_PROVIDERS else thread_counts:
                timers.append(
                    _BackendTimer(backend, thread_count, load_patch_classifier(grader_path, backend, thread_count))
                )
        except ModelError as error:
            if requested_backends or backend == BACKENDS[0]:
                raise
            load_errors[backend] = str(error)
    for _ in range(round_count):
        for timer in timers:
            timer.run_round()
    timings = [timer.compute_timing() for timer in timers]
    return {
        "cores": core_count,
        "settings": timings,
        "unavailable": load_errors,
        "recommended": recommend_setting(timings, core_count),
    }


def recommend_setting(timings: Sequence[BackendTiming], core_count: int) -> BackendRecommendation:
    """Of the settings that are nearly the fastest, return the one with the fewest threads, then the earliest.

    One core is reserved for the control process, unless no setting in `timings` allows that.
    """
    max_thread_count = max(core_count - 1, min(timing["threads"] for timing in timings))
    candidates = [timing for timing in timings if timing["threads"] <= max_thread_count]
    candidates.sort(key=lambda timing: timing["threads"])
    fastest_ms = min(timing["p50_ms"] for timing in candidates)
    selected = next(
        timing
        for timing in candidates
        if timing["p50_ms"] - fastest_ms <= max(MIN_SAVING_FRACTION * timing["p50_ms"], MIN_SAVING_MS)
    )
    return {
        "backend": selected["backend"],
        "threads": selected["threads"],
        "options": f"--backend {selected['backend']} --threads {selected['threads']}",
    }


def _count_available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
