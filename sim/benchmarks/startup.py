"""Compare the time of `sprayline --help` with that of importing numpy and OpenCV."""

import os
import sys
from pathlib import Path

from sim.benchmarks.command_timing import SPRAYLINE_EXECUTABLE, CommandTimes, measure_command_times


class StartupComparison(CommandTimes):
    ratio: dict[str, float]  # "help" over "numpy_cv2", for "wall_s" and "cpu_s"


def compare_startup(round_count: int) -> StartupComparison:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # otherwise the baseline would include starting a thread pool
    commands: dict[str, list[str | Path]] = {
        "help": [SPRAYLINE_EXECUTABLE, "--help"],
        "numpy_cv2": [sys.executable, "-c", "import numpy, cv2"],
    }
    times = measure_command_times(commands, round_count)
    ratios = {
        "wall_s": round(times["wall_s"]["help"] / times["wall_s"]["numpy_cv2"], 2),
        "cpu_s": round(times["cpu_s"]["help"] / times["cpu_s"]["numpy_cv2"], 2),
    }
    return {**times, "ratio": ratios}
