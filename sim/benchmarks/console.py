"""Measure the console beside a spraying `fly`: the picture's age, its own cost, and control's missed deadlines."""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from edge.common.errors import InputError
from edge.core.events import Decision
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from ground.reports.record_analysis import RecordAnalysis
from sim import demo
from sim.assets import SHIPPED_GRADER
from sim.benchmarks.live import DEFAULT_ROUTE, WARM_UP_S, DeadlineCounter, render_crop_clip, sample_process_usage
from sim.sitl.console_process import ConsoleProcess
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.server import AutopilotServer

PICTURE_INTERVAL_S = 0.1
MEMORY_SAMPLE_S = 0.3
RESTART_ERROR = "A process of `fly` restarted during the measurement. Stop other programs, and run the benchmark again."

PhaseResult = dict[str, Any]


def run_console_benchmark(size_px: tuple[int, int], phase_s: float, log: Callable[[str], None]) -> list[PhaseResult]:
    """Return the metrics of each phase. Memory is the proportional set size of `fly`, its workers and the server."""
    rig = replace_rig_settings(demo.DEMO_RIG, camera={"size_px": size_px, "tilt_deg": 0, "latency_s": 0})
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        log("Rendering a video of crop")
        model_path = demo.train_farm_models(demo.TRAINING_FARM_SEED, directory)["field"]
        render_crop_clip(directory / "clip.mp4", rig, size_px)
        with ExitStack() as stack:
            server = stack.enter_context(AutopilotServer())
            addresses = server.station.address, server.companion.address
            harness = stack.enter_context(SitlHarness(rig, directory / "clip.mp4", *addresses, directory))
            harness.prepare_route(DEFAULT_ROUTE)
            harness.fast_forward_takeoff()
            harness.start_fly(["--model", model_path, "--grader", SHIPPED_GRADER])
            harness.cycle_switch()
            console = ConsoleProcess(harness)
            console.start_server()
            stack.callback(console.kill_server)
            time.sleep(WARM_UP_S)
            phases = []
            start_s = time.monotonic()
            for result in _run_phases(harness, console, phase_s):
                log(f"Measured: {result['phase']}")
                phases.append((start_s, time.monotonic(), result))
                start_s = time.monotonic()
        _count_missed_deadlines(FlightRecord(min(harness.records_directory.glob("*.mcap"))), phases)
    return [result for _, _, result in phases]


def _run_phases(harness: SitlHarness, console: ConsoleProcess, phase_s: float) -> Iterator[PhaseResult]:
    def measure_memory_mb() -> float:
        pids = [console.process.pid, harness.fly_process.pid, *harness.read_worker_pids().values()]
        try:
            return max(sample_process_usage(pids, MEMORY_SAMPLE_S)["pss_mb"])
        except (ProcessLookupError, FileNotFoundError) as error:
            raise InputError(RESTART_ERROR) from error

    idle_cpu = sample_process_usage([console.process.pid], phase_s)["cpu_share_of_one_core"]
    yield {"phase": "nobody connected", "server_cpu_share": idle_cpu, "total_mb": measure_memory_mb()}
    yield {"phase": "one viewer", **_measure_frames(console, phase_s), "total_mb": measure_memory_mb()}
    with console.connect_slow_clients():
        pictures = _measure_frames(console, phase_s)
        yield {"phase": "a viewer and five slow clients", **pictures, "total_mb": measure_memory_mb()}
    with console.connect_slow_clients():
        console.process.send_signal(signal.SIGSTOP)
        time.sleep(phase_s)
    yield {"phase": "server frozen"}
    console.process.kill()
    time.sleep(phase_s)
    yield {"phase": "server killed"}


def _measure_frames(console: ConsoleProcess, duration_s: float) -> dict[str, float]:
    """An age is an upper bound at arrival: the frame's age when it was sent, plus the whole round trip."""
    ages_s = []
    frame_index = "0"
    start_s = time.monotonic()
    for request_index in range(round(duration_s / PICTURE_INTERVAL_S)):
        time.sleep(max(start_s + request_index * PICTURE_INTERVAL_S - time.monotonic(), 0))
        requested_s = time.monotonic()
        response, jpeg = console.get_response(f"/api/frame?after={frame_index}")
        if jpeg:
            frame_index = response.headers["X-Frame-Index"]
            ages_s.append(float(response.headers["X-Frame-Age-S"]) + time.monotonic() - requested_s)
    if not ages_s:
        raise InputError("The console sent no picture. Stop other programs, and run the benchmark again.")
    return {
        "pictures_per_s": round(len(ages_s) / max(time.monotonic() - start_s, duration_s), 1),
        "median_age_s": round(float(np.median(ages_s)), 3),
        "max_age_s": round(max(ages_s), 3),
    }


def _count_missed_deadlines(record: FlightRecord, phases: list[tuple[float, float, PhaseResult]]) -> None:
    """Add the counts to each phase's result. A phase is its start time, its end time and its result."""
    counters = [DeadlineCounter() for _ in phases]

    def handle_step(step: ControlStep, decision: Decision) -> None:
        for (start_s, end_s, _), counter in zip(phases, counters, strict=True):
            if start_s <= step.now_s < end_s:
                counter.handle_step(step, decision)

    analysis = RecordAnalysis(record)
    analysis.process_record(handle_step)
    if analysis.statistics.end_s < phases[-1][1]:
        raise InputError(RESTART_ERROR)
    for (_, end_s, result), counter in zip(phases, counters, strict=True):
        result["missed"] = counter.to_dict(end_s)
