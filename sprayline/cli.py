"""The `sprayline` command: lazy loading of subcommands, and conversion of user errors to exit status 2."""

import io
import os
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from sprayline import commands
from sprayline.errors import USER_ERRORS, describe_user_error

# The sections of --help, in workflow order. The summaries are repeated here so that --help imports no command.
HELP_SECTIONS = {
    "Start": {
        "demo": "Learn one simulated farm, and spray another.",
        "serve": "Serve the operator's console, for a phone or a laptop.",
        "inspect": "Describe the contents of a file.",
    },
    "Prepare": {
        "rig": "Write a commented starter rig.",
        "calibrate": "Measure the lens, mount, nozzles or colour.",
        "learn": "Learn what to spray from scouted ground.",
        "scout": "Map a scouting flight, and prescribe from it.",
        "job": "Prepare a spray job, plan its mission, and write its records.",
    },
    "Test on the ground": {
        "replay": "Run the spray loop over a recorded flight.",
        "sitl": "Fly a simulated autopilot, and inject faults.",
        "bench": "Measure latency, CPU and memory.",
    },
    "Fly": {
        "check": "Run the preflight checks.",
        "wind": "State the wind.",
        "tank": "State or print the tank level.",
        "fly": "Spray, live, until stopped.",
    },
    "Review": {
        "report": "Write the report of a flight record.",
        "season": "Replay a directory of flights, and report what changed.",
        "schema": "Print the JSON Schema of a command's JSON output.",
    },
    "Models of nitrogen and stress": {
        "plots": "Cut a trial's orthomosaic into a graded dataset.",
        "features": "Compare five classifiers on colour, texture and indices.",
        "train": "Train a grader, a segmenter or a leaf classifier.",
        "evaluate": "Score a model on a dataset.",
        "compare": "Train several models, and tabulate their scores.",
        "export": "Convert a trained model for use: to int8, for flight.",
        "predict": "Grade or diagnose images, or map an orthomosaic.",
        "ratios": "Relate a trial's purple ratios to its nitrogen.",
    },
    "Development": {
        "generate": "Generate a simulated dataset, or the simulator's grader.",
        "benchmark": "Run a development benchmark.",
    },
}
UNLISTED_SECTION = "Other"
# A module with an underscore in its name is a part of another command.
COMMAND_NAMES = sorted(module.name for module in pkgutil.iter_modules(commands.__path__) if "_" not in module.name)
TYPER_SETTINGS: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}  # rich doubles the time of --help
# The matrices are small: more threads only add latency, and would make results depend on the core count.
THREAD_COUNT_VARIABLES = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"
MAX_SUMMARY_LENGTH = 120


class _LazyCommandGroup(TyperGroup):
    """Imports only the command that runs. Importing all of them would be a third of the start-up time."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = dict.fromkeys(COMMAND_NAMES, self)  # Typer suggests these keys for a misspelt name

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMAND_NAMES:
            return None
        from sprayline.input_protection import protect_inputs

        parent = typer.Typer(**TYPER_SETTINGS)
        implementation = _import_command(cmd_name)
        if isinstance(implementation, typer.Typer):
            parent.add_typer(implementation, name=cmd_name)
        else:
            parent.command(cmd_name)(implementation)
        command = typer.main.get_group(parent).commands[cmd_name]
        protect_inputs(command, cmd_name)
        return command

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """A command that is missing from HELP_SECTIONS is imported for its summary, and listed last."""
        unlisted = {
            name: self.get_command(ctx, name).get_short_help_str(MAX_SUMMARY_LENGTH)
            for name in COMMAND_NAMES
            if not any(name in summaries for summaries in HELP_SECTIONS.values())
        }
        name_width = max(map(len, COMMAND_NAMES))
        for title, summaries in (HELP_SECTIONS | {UNLISTED_SECTION: unlisted}).items():
            rows = [(name.ljust(name_width), summary) for name, summary in summaries.items() if name in COMMAND_NAMES]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _import_command(name: str) -> typer.Typer | Callable[..., None]:
    """Return the Typer group `app`, or the function `run_NAME`, of the module `commands.NAME`."""
    module = import_module(f"{commands.__name__}.{name}")
    implementation: typer.Typer | Callable[..., None] = getattr(module, "app", None) or getattr(module, f"run_{name}")
    return implementation


app = typer.Typer(cls=_LazyCommandGroup, no_args_is_help=True, pretty_exceptions_enable=False, **TYPER_SETTINGS)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"sprayline {version('sprayline')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Spray only the crop: camera frames in, MAVLink valve commands out."""


def main() -> None:
    for variable in THREAD_COUNT_VARIABLES:
        os.environ.setdefault(variable, "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names may contain what the locale cannot encode
    try:
        app(_get_arguments(), prog_name="sprayline")
    except USER_ERRORS as error:
        message = describe_user_error(error)
        if message is None:
            raise
        _exit_with_error(message)


def _get_arguments() -> list[str]:
    arguments = sys.argv[1:]
    service_file = os.environ.get("SPRAYLINE_ARGS_FILE")
    if service_file and arguments[:1] == ["fly"]:
        from edge.runtime.service_arguments import get_default_model_arguments, read_service_arguments

        arguments[1:1] = get_default_model_arguments(Path(service_file))  # first, so that any other --model wins
        arguments += read_service_arguments(Path(service_file))
    return arguments


def _exit_with_error(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
