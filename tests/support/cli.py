"""Running the installed `sprayline` command in a subprocess."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.fork_server import run_forked_command

CLI_PATH = Path(sys.executable).with_name("sprayline")
EXECUTED_COMMANDS = ("bench", "fly", "season", "serve", "sitl")  # these start processes of their own


def run_cli(*arguments, cwd=None, env=None):
    """`env` adds to this process's environment. With it, or for `EXECUTED_COMMANDS`, a new interpreter is started."""
    command = [str(CLI_PATH), *map(str, arguments)]
    if env is None and arguments and arguments[0] not in EXECUTED_COMMANDS:
        return run_forked_command(command, cwd)
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env={**os.environ, **(env or {})})


def run_cli_ok(*arguments, **options):
    result = run_cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def assert_cli_error(*arguments):
    """Assert exit status 2, an empty stdout and one line on stderr. Return that line."""
    result = run_cli(*arguments)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (message,) = result.stderr.splitlines()
    return message


def build_replay_arguments(flight, model, output_directory, **overrides):
    """Return the command line that replays a rendered flight. An override of None omits its option."""
    video_path = overrides.pop("video", flight.video_path)
    options = {
        "log": flight.log_path,
        "first_frame_at": flight.first_frame_boot_s,
        "config": flight.rig_path,
        "model": model,
        "out": output_directory,
        **overrides,
    }
    arguments = ["replay", video_path]
    for name, value in options.items():
        if value is not None:
            arguments += [f"--{name.replace('_', '-')}", value]
    return arguments
