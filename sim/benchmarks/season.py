"""Compare `sprayline season` on two Dask workers with the same command on one. It needs two idle cores."""

import os
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from edge.common.video import Video
from sim.benchmarks.command_timing import SPRAYLINE_EXECUTABLE, CommandTimes, measure_command_times
from sim.demo import TEST_FARM_SEED, TRAINING_FARM_SEED, render_farm_flight, train_farm_models


class WorkerComparison(CommandTimes):
    """The times are keyed by the number of workers."""

    flights: int
    each_s: float  # the duration of one flight
    size_px: tuple[int, int]
    rounds: int
    speed_up: float  # in wall time


def compare_worker_counts(
    *, flight_count: int, lane_count: int, size_px: tuple[int, int], round_count: int
) -> WorkerComparison:
    """Time the whole command, start-up included. The flights are copies of one, and each is replayed in full."""
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        model_path = train_farm_models(TRAINING_FARM_SEED, directory)["field"]
        flight = render_farm_flight(TEST_FARM_SEED, directory / "flight", lane_count, size_px)
        season_directory = directory / "season"
        for index in range(flight_count):
            copytree(flight.directory, season_directory / str(index), copy_function=os.link)
        command: list[str | Path] = [SPRAYLINE_EXECUTABLE, "season", season_directory, "--model", model_path]
        command += ["--out", directory / "out", "--overwrite"]
        times = measure_command_times({count: [*command, "--workers", count] for count in ("1", "2")}, round_count)
        return {
            "flights": flight_count,
            "each_s": round(Video(flight.video_path).header_duration_s, 1),
            "size_px": size_px,
            "rounds": round_count,
            **times,
            "speed_up": round(times["wall_s"]["1"] / times["wall_s"]["2"], 2),
        }
