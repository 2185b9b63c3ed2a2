"""Measure the `field` loop's CPU time for each camera frame, optionally beside a peer function on the same frames."""

import os
import pkgutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import thread_time

import cv2
import numpy as np
from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from edge.common.video import Video
from sim.assets import SHIPPED_GRADER
from sim.benchmarks.flights import (
    METADATA_NAME,
    BenchmarkFlightSpec,
    build_flight_arguments,
    get_or_render_flight,
    get_or_resize_flight,
    open_flight,
)
from sim.benchmarks.resource_usage import SINGLE_THREAD_ENVIRONMENT, measure_python_process
from sim.demo import build_replay_options
from sim.replay.video_replay import VideoReplay
from sim.world.flight_renderer import FlightFiles

PeerFunction = Callable[[np.ndarray], object]  # takes a BGR frame

SIMULATED_FLIGHTS = (
    BenchmarkFlightSpec((854, 480), speed_m_s=10, height_m=10, tilt_deg=25, duration_s=14),
    BenchmarkFlightSpec((960, 540), speed_m_s=2, height_m=3, tilt_deg=15, duration_s=18),
    BenchmarkFlightSpec((960, 540), speed_m_s=4, height_m=5, tilt_deg=0, duration_s=18),
    BenchmarkFlightSpec((960, 540), speed_m_s=5.5, height_m=5, tilt_deg=0, duration_s=18),
    BenchmarkFlightSpec((960, 540), speed_m_s=10, height_m=3, tilt_deg=50, duration_s=14),  # the recommended tilt
    BenchmarkFlightSpec((960, 540), speed_m_s=7, height_m=15, tilt_deg=20, duration_s=14),
    BenchmarkFlightSpec((1920, 1080), speed_m_s=4, height_m=5, tilt_deg=0, duration_s=14),
    BenchmarkFlightSpec((1920, 1080), speed_m_s=8, height_m=10, tilt_deg=15, duration_s=10),
    BenchmarkFlightSpec((3840, 2160), speed_m_s=5, height_m=8, tilt_deg=10, duration_s=4),
)
PEER_INTERVAL_FRAMES = 3
DECODE_ONLY_SCRIPT = "import cv2, sys\nvideo = cv2.VideoCapture(sys.argv[1])\nwhile video.read()[0]: pass"


class LoopTiming(TypedDict):
    frames: int
    examined: int  # frames that were classified
    graded: int
    mean_ms: float
    p99_ms: float
    peer_mean_ms: NotRequired[float]
    peer_p50_ms: NotRequired[float]
    peer_over_ours: NotRequired[float]


class ReplayCommandTiming(TypedDict):
    """Medians of CPU time, start-up included."""

    replay_s: float
    decode_s: float
    replay_over_decode: float


class _PredecodedVideo(Video):
    """Decodes and converts each frame before yielding its time, so that the consumer's work is timed alone."""

    def __init__(self, path: Path, peer: PeerFunction | None) -> None:
        super().__init__(path)
        self._peer = peer
        self.consumer_times_s: list[float] = []
        self.peer_times_s: list[float] = []

    def iter_frame_times_s(self) -> Iterator[float]:
        for index, video_s in enumerate(super().iter_frame_times_s()):
            self._decoded_frame: np.ndarray = super().retrieve_frame()
            started_s = thread_time()
            yield video_s
            self.consumer_times_s.append(thread_time() - started_s)
            if self._peer and index % PEER_INTERVAL_FRAMES == 0:
                started_s = thread_time()
                self._peer(self._decoded_frame)
                self.peer_times_s.append(thread_time() - started_s)

    def retrieve_frame(self) -> np.ndarray:
        return self._decoded_frame


def import_peer_function(name: str) -> PeerFunction:
    """`name` is MODULE:FUNCTION."""
    try:
        peer: PeerFunction = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--peer {name} did not load ({error}). Pass MODULE:FUNCTION, on PYTHONPATH.") from error
    if not callable(peer):
        raise InputError(f"--peer {name} is not a function. Pass MODULE:FUNCTION.")
    return peer


def limit_to_one_thread() -> None:
    """Call this before opening a video: the times are of the calling thread alone."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    cv2.setNumThreads(1)


def iter_simulated_flights(width_px: int | None, cache_directory: Path) -> Iterator[tuple[str, FlightFiles]]:
    """Yield the name and files of each of SIMULATED_FLIGHTS, or only of those that are `width_px` wide."""
    specs = [spec for spec in SIMULATED_FLIGHTS if width_px in (None, spec.size_px[0])]
    if not specs:
        widths_px = sorted({spec.size_px[0] for spec in SIMULATED_FLIGHTS})
        raise InputError(f"No simulated flight has --width {width_px}. Pass one of {widths_px}, or pass --flight.")
    for spec in specs:
        yield str(spec), get_or_render_flight(spec, cache_directory)


def load_flight_at_width(directory: Path, width_px: int | None, cache_directory: Path) -> tuple[str, FlightFiles]:
    """Return the name and files of the flight in `directory`, transcoded to `width_px` unless that is None."""
    if not (directory / METADATA_NAME).is_file():
        raise InputError(f"--flight {directory} has no {METADATA_NAME}. Pass a directory like the demo's flight/.")
    flight = open_flight(directory)
    if width_px and width_px % 2:
        raise InputError(f"The frame width is {width_px}. Pass an even number of pixels, as H.264 requires.")
    if width_px:
        source_width_px, source_height_px = Video(flight.video_path).size_px
        even_height_px = round(width_px * source_height_px / source_width_px / 2) * 2
        flight = get_or_resize_flight(flight, (width_px, even_height_px), cache_directory)
    return flight.directory.name, flight


def measure_loop(flight: FlightFiles, model_path: Path, peer: PeerFunction | None) -> LoopTiming:
    """Time the telemetry, core, classifier, grader, valve commands and report statistics, without decoding."""
    video = _PredecodedVideo(flight.video_path, peer)
    with TemporaryDirectory() as output_directory:
        replay = VideoReplay(build_replay_options(flight, model_path, Path(output_directory)))
        replay.video = video
        replay.play_video(Path(output_directory), lambda completed_count, total_count: None)
    statistics = replay.playback.statistics
    mean_ms = 1e3 * float(np.mean(video.consumer_times_s))
    timing: LoopTiming = {
        "frames": statistics.frame_count,
        "examined": statistics.classified_frame_count,
        "graded": len(statistics.grades),
        "mean_ms": round(mean_ms, 2),
        "p99_ms": round(1e3 * float(np.percentile(video.consumer_times_s, 99)), 2),
    }
    if peer:
        peer_mean_ms = 1e3 * float(np.mean(video.peer_times_s))
        timing["peer_mean_ms"] = round(peer_mean_ms, 2)
        timing["peer_p50_ms"] = round(1e3 * float(np.median(video.peer_times_s)), 2)
        timing["peer_over_ours"] = round(peer_mean_ms / mean_ms, 2)
    return timing


def measure_flight_loop(
    flight_directory: Path, model_path: Path, peer_name: str | None, width_px: int | None
) -> LoopTiming:
    """Time the loop on one thread. The flight is transcoded to `width_px` unless that is None."""
    limit_to_one_thread()
    peer = import_peer_function(peer_name) if peer_name else None
    with TemporaryDirectory() as cache_directory:
        _, flight = load_flight_at_width(flight_directory, width_px, Path(cache_directory))
        return measure_loop(flight, model_path, peer)


def measure_replay_command(flight: FlightFiles, model_path: Path, round_count: int) -> ReplayCommandTiming:
    """Compare `sprayline replay`, with its grader and report, with a script that only decodes the video."""
    replay_times_s = []
    decode_times_s = []
    with TemporaryDirectory() as output_directory:
        options = ["--model", model_path, "--grader", SHIPPED_GRADER, "--out", output_directory, "--overwrite"]
        replay_arguments = ["-m", "sprayline", "replay", *build_flight_arguments(flight), *options]
        for _ in range(round_count):
            replay_times_s.append(measure_python_process(*replay_arguments).cpu_s)
            decode_times_s.append(measure_python_process("-c", DECODE_ONLY_SCRIPT, flight.video_path).cpu_s)
    return {
        "replay_s": round(float(np.median(replay_times_s)), 2),
        "decode_s": round(float(np.median(decode_times_s)), 2),
        "replay_over_decode": round(float(np.median(np.divide(replay_times_s, decode_times_s))), 2),
    }
