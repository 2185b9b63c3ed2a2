"""Compare the peak memory of replays of a short and a long flight. Each repeats one rendered lap on new ground."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from typing_extensions import TypedDict

from calibration.geometry.geodesy import LocalFrame
from edge.common.video import Video, create_video_writer
from firmware_bridge.framing import decode_packet
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import TlogReader
from sim.assets import SHIPPED_GRADER
from sim.benchmarks.flights import METADATA_NAME, build_flight_arguments, get_or_train_farm_model, open_flight
from sim.benchmarks.logs import TimedMessage, write_dataflash_copy, write_repeated_tlog
from sim.benchmarks.resource_usage import measure_python_process
from sim.demo import DEMO_RIG, TEST_FARM_SEED, make_farm_site
from sim.world.flight_renderer import FPS, LOG_EPOCH_S, FlightFiles, Route, render_flight

SHORT_DURATION_S = 60
FRAME_SIZE_PX = 192, 108  # a small decoder makes any growth a larger fraction
LANE_LENGTH_M = 120
LANE_SPACING_M = 3
LAP_START_EAST_M = 20  # a lap runs from here on the first lane to here on the third


class ReplayMemory(TypedDict):
    duration_s: int
    log_mb: float
    cpu_s: float
    peak_mb: float
    peak_over_shortest: float


def compare_replay_memory(duration_s: int, uses_dataflash: bool, cache_directory: Path) -> Iterator[ReplayMemory]:
    """Replay `SHORT_DURATION_S` and then `duration_s` of flight, each with the grader and the report."""
    models = ["--model", get_or_train_farm_model(cache_directory), "--grader", SHIPPED_GRADER]
    peaks_mb = []
    for each_duration_s in (SHORT_DURATION_S, duration_s):
        flight = get_or_repeat_lap(each_duration_s, cache_directory)
        with TemporaryDirectory() as directory:
            log_path = write_dataflash_copy(flight.log_path, Path(directory)) if uses_dataflash else flight.log_path
            arguments = [log_path if each == flight.log_path else each for each in build_flight_arguments(flight)]
            usage = measure_python_process(
                "-m", "sprayline", "replay", *arguments, *models, "--out", f"{directory}/out"
            )
            log_mb = log_path.stat().st_size / 1e6
        peaks_mb.append(usage.peak_mb)
        yield {
            "duration_s": each_duration_s,
            "log_mb": round(log_mb, 1),
            "cpu_s": round(usage.cpu_s, 1),
            "peak_mb": round(usage.peak_mb, 1),
            "peak_over_shortest": round(usage.peak_mb / peaks_mb[0], 3),
        }


def get_or_repeat_lap(duration_s: int, cache_directory: Path) -> FlightFiles:
    """Return a flight of `duration_s` in which each lap of two lanes lies beside the previous one."""
    directory = cache_directory / f"repeated-lap-{duration_s}"
    if (directory / METADATA_NAME).exists():
        return open_flight(directory)
    source = _get_or_render_lap(cache_directory / "lap")
    first_index, stop_index, shift_deg = _find_lap(source)
    directory.mkdir(exist_ok=True)
    flight = FlightFiles(directory, source.first_frame_boot_s + first_index / FPS)

    video = Video(source.video_path)
    frames = [video.retrieve_frame() for _ in islice(video.iter_frame_times_s(), first_index, stop_index)]
    writer = create_video_writer(flight.video_path, FPS, FRAME_SIZE_PX)
    for frame in islice(cycle(frames), duration_s * FPS):
        writer.write(frame)
    writer.release()

    messages: list[TimedMessage] = [
        (timestamp_s - LOG_EPOCH_S, decode_packet(packet)) for timestamp_s, packet in TlogReader(source.log_path)
    ]
    lap_s = flight.first_frame_boot_s, source.first_frame_boot_s + stop_index / FPS
    write_repeated_tlog(flight.log_path, messages, lap_s, lap_s[0] + duration_s, shift_deg)
    shutil.copyfile(source.rig_path, flight.rig_path)
    (directory / METADATA_NAME).write_text(f"first_frame_boot_s: {flight.first_frame_boot_s}\n")
    return flight


def _get_or_render_lap(directory: Path) -> FlightFiles:
    if (directory / METADATA_NAME).exists():
        return open_flight(directory)
    corners = (0, 0), (0, LANE_LENGTH_M), (1, LANE_LENGTH_M), (1, 0), (2, 0), (2, 2 * LAP_START_EAST_M)
    route = Route(tuple(complex(5 + lane_index * LANE_SPACING_M, east_m) for lane_index, east_m in corners))
    return render_flight(make_farm_site(TEST_FARM_SEED), DEMO_RIG, route, directory, FRAME_SIZE_PX)


def _find_lap(flight: FlightFiles) -> tuple[int, int, tuple[float, float]]:
    """Return the lap's first frame index, the index after its last, and its change in latitude and longitude."""
    position = open_log(flight.log_path).segments[0].position
    frame_times_s = np.arange(flight.first_frame_boot_s, position.at_s[-1], 1 / FPS)
    positions_deg = position.interpolate_at(frame_times_s)
    east_m = LocalFrame(*positions_deg[0]).project_points(positions_deg[:, ::-1])[:, 0]
    first_index, stop_index = np.flatnonzero(np.diff((east_m > LAP_START_EAST_M).astype(int)) > 0).tolist()
    lat_shift_deg, lon_shift_deg = (positions_deg[stop_index] - positions_deg[first_index]).tolist()
    return first_index, stop_index, (lat_shift_deg, lon_shift_deg)
