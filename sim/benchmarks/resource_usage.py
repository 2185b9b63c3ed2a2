"""Measure the CPU time, wall time and peak memory of a whole process, start-up included.

A child inherits its parent's peak memory. So the measured process is started by this file, which runs as an isolated
script and imports only the standard library.
"""

import json
import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FFMPEG_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


class ProcessUsage(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def measure_python_process(*arguments: object) -> ProcessUsage:
    """Run Python with `arguments`, on one thread. Raise RuntimeError, with its stderr, if it fails."""
    command = [sys.executable, "-I", __file__, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | SINGLE_THREAD_ENVIRONMENT)
    if result.returncode:
        raise RuntimeError(f"The measured process exited with status {result.returncode}:\n{result.stderr}")
    return ProcessUsage(*json.loads(result.stdout))


def get_peak_memory_mb(usage: resource.struct_rusage) -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * bytes_per_unit / 1e6


def _run_measured_command(command: list[str]) -> int:
    """Print the ProcessUsage of `command` as a JSON array, and return its exit status."""
    started_s = time.perf_counter()
    exit_status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    wall_s = time.perf_counter() - started_s
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps(ProcessUsage(usage.ru_utime + usage.ru_stime, wall_s, get_peak_memory_mb(usage))))
    return exit_status


if __name__ == "__main__":
    sys.exit(_run_measured_command(sys.argv[1:]))
