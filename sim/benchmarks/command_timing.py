"""Time several command lines in interleaved rounds."""

import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter

from typing_extensions import TypedDict

SPRAYLINE_EXECUTABLE = Path(sys.executable).with_name("sprayline")


class CommandTimes(TypedDict):
    """Medians, by the name of the command line. CPU time includes all of a command's processes."""

    wall_s: dict[str, float]
    cpu_s: dict[str, float]


def measure_command_times(commands: Mapping[str, Sequence[str | Path]], round_count: int) -> CommandTimes:
    wall_times_s: dict[str, list[float]] = {name: [] for name in commands}
    cpu_times_s: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(round_count):
        for name, command in commands.items():
            start_cpu_s = _get_children_cpu_s()
            started_s = perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            wall_times_s[name].append(perf_counter() - started_s)
            cpu_times_s[name].append(_get_children_cpu_s() - start_cpu_s)
    return {
        "wall_s": {name: round(median(times_s), 3) for name, times_s in wall_times_s.items()},
        "cpu_s": {name: round(median(times_s), 3) for name, times_s in cpu_times_s.items()},
    }


def _get_children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
