"""Running the `sprayline` command in a fork of a process that has already imported its libraries.

Imports take longer than most commands, and the tests run hundreds of commands.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sprayline.cli import THREAD_COUNT_VARIABLES, main

PRELOADED_MODULES = [
    __name__,
    "ground.inspection",
    "ground.jobs.prepare",
    "ground.learning.pipeline",
    "ground.reports.job_export",
    "ground.survey.scout",
    "ground.trials.trial",
    "sim.replay.video_replay",
    "matplotlib.figure",
    "pyogrio",
    "sklearn.ensemble",
]

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["__main__", *PRELOADED_MODULES])
# The command sets these before it imports numpy and OpenCV, so the server must inherit them.
os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"), OPENCV_LOG_LEVEL="OFF")


def run_forked_command(command, cwd):
    """Return a CompletedProcess, as `subprocess.run` does with `capture_output` and `text`."""
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "stdout"), Path(directory, "stderr")
        process = _CONTEXT.Process(target=_run_main, args=(command, cwd or Path.cwd(), dict(os.environ), paths))
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text() for path in paths))


def _run_main(command, cwd, environment, output_paths):
    os.chdir(cwd)
    os.environ.update(environment)
    for descriptor, path in enumerate(output_paths, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = command
    main()
