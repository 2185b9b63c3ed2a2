"""Read the arguments of `fly` from the service's environment file.

systemd keeps only the last assignment to a variable, which would drop a `--dry-run` on an earlier line. So the unit
names the file in SPRAYLINE_ARGS_FILE, and the arguments of every SPRAYLINE_ARGS line are used.
"""

import re
import shlex
from pathlib import Path

from edge.common.errors import InputError
from edge.common.text import read_text

ASSIGNMENT = re.compile(r"(?:export\s+)?(\w+)\s*=\s*(.*)")
ARGUMENTS_VARIABLE = "SPRAYLINE_ARGS"
DEFAULT_MODEL_FILE = "spray.model"


def get_default_model_arguments(path: Path) -> list[str]:
    """Return the --model beside the environment file at `path`, if it exists. A blanket job needs none."""
    model_path = path.with_name(DEFAULT_MODEL_FILE)
    return ["--model", str(model_path)] if model_path.exists() else []


def read_service_arguments(path: Path) -> list[str]:
    """Return the arguments in file order. A line that may hold an option is never ignored."""
    try:
        lines = [line.strip() for line in read_text(path).splitlines()]
    except FileNotFoundError:
        return []
    text = "\n".join(line for line in lines if line and not line.startswith(("#", ";")))
    arguments = []
    for line in text.replace("\\\n", " ").splitlines():
        try:
            arguments += _parse_line(line)
        except ValueError as error:
            raise InputError(
                f"{path} has an invalid line, {line!r}: {error}. Write it as {ARGUMENTS_VARIABLE}=--option VALUE."
            ) from error
    return arguments


def _parse_line(line: str) -> list[str]:
    assignment = ASSIGNMENT.fullmatch(line)
    if assignment is None:
        raise ValueError("it is not an assignment")
    name, value = assignment.groups()
    if name != ARGUMENTS_VARIABLE:
        if value.lstrip("'\"").startswith("--"):
            raise ValueError(f"options in {name} would be ignored")
        return []
    if value.startswith(("'", '"')):  # systemd removes these quotes first, and then splits the value
        value = " ".join(shlex.split(value))
    return shlex.split(value)
