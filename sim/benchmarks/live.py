"""Measure the `fly` processes in real time, against the built-in autopilot, with a looping video as the camera."""

import re
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.video import create_video_writer
from edge.config.rig import Rig
from edge.core.events import CropGrid, Decision, Frame, FrameClassification
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from ground.reports.record_analysis import RecordAnalysis
from sim import demo
from sim.sitl.harness import SitlHarness, replace_rig_settings
from sim.sitl.server import AutopilotServer
from sim.world.camera import SimCamera
from sim.world.farm import LandCover
from sim.world.flight_renderer import FPS, Route
from sim.world.vehicle import VehicleState

DEFAULT_ROUTE = Route((1j,))  # the harness appends a long leg to the north
CLIP_FRAME_COUNT = 150
CLIP_ATTITUDE_RAD = (0, -0.14, 0)  # roll, pitch and yaw in cruise
FRAME_PERIOD_S = 1 / FPS
SERVO_PERIOD_S = 0.02
WARM_UP_S = 3.0
MEMORY_SAMPLE_COUNT = 30


class MissedDeadlines(TypedDict):
    frames_lost: int
    answers_late: int  # classifications that took longer than FRAME_PERIOD_S from exposure
    wakes_late: int  # control steps that began more than SERVO_PERIOD_S after they were due


class LiveProcessUsage(TypedDict):
    pss_mb: list[float]  # proportional set size, which counts a shared page once
    cpu_share_of_one_core: float


class LiveRecordMetrics(TypedDict):
    frames: int
    frames_classified: int
    grades: dict[str, int]
    seconds_by_reason: dict[str, float]
    stages: dict[str, dict[str, float]]
    missed: MissedDeadlines
    record_mb: int


class LiveBenchmarkResult(LiveProcessUsage, LiveRecordMetrics):
    size_px: tuple[int, int]
    seconds: float
    options: str  # the extra options that `fly` ran with


class DeadlineCounter:
    """Counts missed deadlines over the control steps of a flight record."""

    def __init__(self) -> None:
        self._lost_frame_count = 0
        self._late_wake_count = 0
        self._pending_exposures_s: set[float] = set()  # of frames that have no timely classification
        self._previous_exposure_s: float | None = None
        self._wake_at_s: float | None = None

    def handle_step(self, step: ControlStep, _replayed_decision: Decision) -> None:
        for event in step.events:
            if isinstance(event, Frame):
                self._count_lost_frames(event.exposed_s)
            elif isinstance(event, CropGrid | FrameClassification) and step.now_s - event.exposed_s <= FRAME_PERIOD_S:
                self._pending_exposures_s.discard(event.exposed_s)
        request = step.decision.inference_request
        if request and request.classify:
            self._pending_exposures_s.add(request.frame.exposed_s)
        if self._wake_at_s is not None and step.now_s - self._wake_at_s > SERVO_PERIOD_S:
            self._late_wake_count += 1
        self._wake_at_s = step.decision.wake_at_s

    def to_dict(self, record_end_s: float) -> MissedDeadlines:
        """A classification whose deadline is after `record_end_s` is not late."""
        late_count = sum(exposed_s < record_end_s - FRAME_PERIOD_S for exposed_s in self._pending_exposures_s)
        return {"frames_lost": self._lost_frame_count, "answers_late": late_count, "wakes_late": self._late_wake_count}

    def _count_lost_frames(self, exposed_s: float) -> None:
        if self._previous_exposure_s is not None:
            elapsed_periods = round((exposed_s - self._previous_exposure_s) * FPS)
            self._lost_frame_count += max(elapsed_periods - 1, 0)
        self._previous_exposure_s = exposed_s


def run_live_benchmark(
    size_px: tuple[int, int],
    grader_path: Path,
    duration_s: float,
    log: Callable[[str], None],
    *,
    rig: Rig = demo.DEMO_RIG,
    route: Route = DEFAULT_ROUTE,
    fly_options: Sequence[str] = (),
) -> LiveBenchmarkResult:
    """Fly `route` in a stated calm with a full tank, and measure for `duration_s` after a warm-up.

    The camera points straight down, so that on the default route at least every second frame is classified.
    """
    rig = replace_rig_settings(rig, camera={"size_px": size_px, "tilt_deg": 0, "latency_s": 0})
    with tempfile.TemporaryDirectory() as temporary_directory, AutopilotServer() as server:
        directory = Path(temporary_directory)
        clip_path = directory / "clip.mp4"
        log("Rendering a video of crop")
        model_path = demo.train_farm_models(demo.TRAINING_FARM_SEED, directory)["field"]
        render_crop_clip(clip_path, rig, size_px)
        with SitlHarness(rig, clip_path, server.station.address, server.companion.address, directory) as harness:
            harness.prepare_route(route)
            harness.fast_forward_takeoff()
            harness.start_fly(["--model", model_path, "--grader", grader_path, *fly_options])
            harness.cycle_switch()
            time.sleep(WARM_UP_S)
            log(f"Flying for {duration_s:g} s")
            try:
                usage = sample_process_usage(
                    [harness.fly_process.pid, *harness.read_worker_pids().values()], duration_s
                )
            except (ProcessLookupError, FileNotFoundError) as error:
                for line in (directory / "fly.txt").read_text().splitlines():
                    log(line)
                raise InputError(
                    "A process of `fly` exited during the measurement; its log is above. "
                    "If it timed out, stop other programs and run the benchmark again."
                ) from error
        metrics = _analyse_record(FlightRecord(min(harness.records_directory.glob("*.mcap"))))
    return {"size_px": size_px, "seconds": duration_s, **usage, **metrics, "options": " ".join(fly_options)}


def render_crop_clip(path: Path, rig: Rig, size_px: tuple[int, int]) -> None:
    camera = SimCamera(
        demo.make_uniform_site(LandCover.CROP, demo.TEST_FARM_SEED), rig.camera.build_camera(*size_px), 0
    )
    writer = create_video_writer(path, FPS, size_px)
    for index in range(CLIP_FRAME_COUNT):
        north_m = DEFAULT_ROUTE.speed_m_s * index / FPS
        writer.write(
            camera.render_frame(VehicleState(north_m, 0, DEFAULT_ROUTE.height_m, CLIP_ATTITUDE_RAD), index / FPS)
        )
    writer.release()


def sample_process_usage(pids: Sequence[int], duration_s: float) -> LiveProcessUsage:
    start_cpu_ns = _sum_proc_values(pids, "schedstat", r"^\d+")
    pss_samples_mb = []
    for _ in range(MEMORY_SAMPLE_COUNT):
        time.sleep(duration_s / MEMORY_SAMPLE_COUNT)
        pss_kib = _sum_proc_values(pids, "smaps_rollup", r"\nPss: +(\d+)")
        pss_samples_mb.append(round(pss_kib * 1024 / 1e6, 1))
    cpu_s = (_sum_proc_values(pids, "schedstat", r"^\d+") - start_cpu_ns) / 1e9
    return {"pss_mb": pss_samples_mb, "cpu_share_of_one_core": round(cpu_s / duration_s, 3)}


def _sum_proc_values(pids: Sequence[int], file_name: str, pattern: str) -> int:
    """Return the sum, over `pids`, of the first match of `pattern` in /proc/PID/`file_name`."""
    return sum(int(re.findall(pattern, Path(f"/proc/{pid}/{file_name}").read_text())[0]) for pid in pids)


def _analyse_record(record: FlightRecord) -> LiveRecordMetrics:
    analysis = RecordAnalysis(record)
    deadline_counter = DeadlineCounter()
    analysis.process_record(deadline_counter.handle_step)
    summary = analysis.build_summary()
    return {
        "frames": summary["frames"],
        "frames_classified": summary["frames_classified"],
        "grades": summary["grades"],
        "seconds_by_reason": summary["seconds_by_reason"],
        "stages": analysis.statistics.latencies.compute_statistics(),
        "missed": deadline_counter.to_dict(analysis.statistics.end_s),
        "record_mb": round(record.path.stat().st_size / 1e6),
    }
