"""The benchmarks of `sprayline bench`: grader backends, timing checks, a simulated flight and the paper's decision."""

import multiprocessing
import platform
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from typing_extensions import TypedDict

from edge.common.video import Video
from edge.config.rig import Rig
from edge.perception.pipeline import load_perception
from edge.preflight.computer import check_timing
from edge.preflight.result import PASS, CheckResultJson
from models.grading.grader import Grader
from models.spray.frame_classifier import FrameClassifier
from models.spray.serialization import load_classifier
from sim.benchmarks.backends import BackendComparison, compare_backends
from sim.benchmarks.grader import GraderComparison, compare_grader_runtimes
from sim.benchmarks.paper import PaperDecisionComparison, compare_paper_decisions
from sim.benchmarks.resource_usage import get_peak_memory_mb
from sim.demo import TEST_FARM_SEED, TRAINING_FARM_SEED, build_replay_options, render_farm_flight, train_farm_models
from sim.replay.video_replay import ReplayOptions, replay_video

PROFILES = ("field", "paper")


@dataclass(frozen=True)
class BenchmarkOptions:
    rig: Rig
    grader_path: Path
    model_path: Path | None = None  # None selects a model that is trained on the simulated farm
    backends: Sequence[str] = ()  # empty selects all that load
    thread_counts: Sequence[int] = ()


class ReplayMeasurement(TypedDict):
    stages: dict[str, dict[str, float]]  # latency statistics
    frames: int
    cpu_ms_per_frame: float
    cpu_share_of_one_core: float
    peak_memory_mb: int


class BenchmarkSuiteResult(TypedDict):
    machine: str
    size_px: tuple[int, int]
    loop: dict[str, ReplayMeasurement]  # by profile
    paper_decision: dict[str, PaperDecisionComparison]  # by pixel format
    grader: GraderComparison | None  # None if the model is a segmenter
    backends: BackendComparison
    keeps_up: bool
    findings: list[CheckResultJson]


def run_benchmark_suite(options: BenchmarkOptions, log: Callable[[str], None]) -> BenchmarkSuiteResult:
    rig = options.rig
    grader_path = options.grader_path
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # A child inherits its parent's peak memory, so each replay's process is started while this one is small.
        workers = {profile: stack.enter_context(_start_worker()) for profile in PROFILES}
        if options.model_path:
            load_classifier(options.model_path)  # raises ModelError before the slow steps
        backend_comparison = compare_backends(grader_path, options.backends, options.thread_counts)
        backend = backend_comparison["recommended"]["backend"]
        thread_count = backend_comparison["recommended"]["threads"]

        log("Rendering a simulated flight")
        model_paths = train_farm_models(TRAINING_FARM_SEED, directory)
        flight = render_farm_flight(TEST_FARM_SEED, directory / "flight", 1, rig.camera.size_px)

        log("Timing the loop")
        model_path = options.model_path or model_paths["field"]
        perception = load_perception(model_path, grader_path, backend=backend, threads=thread_count)
        check_results = list(check_timing(rig, perception, rig.camera.latency_s))
        replay_measurements = {}
        for profile, worker in workers.items():
            replay_options = build_replay_options(flight, model_paths[profile], directory / profile, grader_path)
            replay_options = replace(replay_options, backend=backend, thread_count=thread_count)
            replay_measurements[profile] = worker.submit(_measure_replay, replay_options).result()
        paper_model = load_classifier(model_paths["paper"])
        assert isinstance(paper_model, FrameClassifier)
        paper_comparison = compare_paper_decisions(paper_model, Video(flight.video_path))
    return {
        "machine": _describe_machine(),
        "size_px": rig.camera.size_px,
        "loop": replay_measurements,
        "paper_decision": paper_comparison,
        "grader": compare_grader_runtimes(grader_path) if isinstance(perception.grader, Grader) else None,
        "backends": backend_comparison,
        "keeps_up": all(result.status == PASS for result in check_results),
        "findings": [result.to_dict() for result in check_results],
    }


def _start_worker() -> ProcessPoolExecutor:
    """Return an executor whose one process is already running. Otherwise it would start with its first task."""
    executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    executor.submit(time.process_time).result()
    return executor


def _measure_replay(options: ReplayOptions) -> ReplayMeasurement:
    started_s = time.process_time()
    summary, latencies = replay_video(options)
    cpu_s = time.process_time() - started_s
    return {
        "stages": latencies.compute_statistics(),
        "frames": summary["frames"],
        "cpu_ms_per_frame": round(1e3 * cpu_s / summary["frames"], 3),
        "cpu_share_of_one_core": round(cpu_s / summary["duration_s"], 4),
        "peak_memory_mb": round(get_peak_memory_mb(resource.getrusage(resource.RUSAGE_SELF))),
    }


def _describe_machine() -> str:
    versions = f"Python {platform.python_version()}, numpy {np.__version__}, OpenCV {cv2.__version__}"
    return f"{platform.system()} {platform.machine()}, {versions}"
