"""Declare every path on a command line as an input of its command, so that no result can replace it.

If the command fails, an input of the wrong kind is named in the error.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_type_hints

from edge.common.command_scope import open_command_scope
from edge.common.errors import InputError
from firmware_bridge.errors import LinkError
from models.errors import ModelError

OUTPUT_OPTIONS = {"--out", "--keep", "--charts"}
# Text options whose value is a path, or ends in one: `--layer ndvi=ndvi.tif`.
PATH_TEXT_OPTIONS = {"--layer"}


def protect_inputs(command: Any, command_name: str) -> None:
    """Make a Typer `command`, or each command of a group, run in a scope that lists its input paths."""
    for name, subcommand in getattr(command, "commands", {}).items():
        protect_inputs(subcommand, f"{command_name} {name}")
    callback = command.callback
    if callback is None:
        return

    def run_in_scope(**arguments: object) -> object:
        annotations = get_type_hints(inspect.unwrap(callback))
        inputs = [
            (parameter.opts[0], path)
            for parameter in command.params
            for path in _get_input_paths(parameter.opts, annotations.get(parameter.name), arguments.get(parameter.name))
        ]
        try:
            with open_command_scope(command_name, [path for _, path in inputs]):
                return callback(**arguments)
        except (InputError, LinkError, ModelError, NotADirectoryError, IsADirectoryError) as error:
            from sprayline.wrong_files import describe_wrong_file

            for parameter_name, path in inputs:
                if hint := describe_wrong_file(command_name, parameter_name, path):
                    raise InputError(f"{error} {hint}") from error
            raise

    command.callback = run_in_scope


def _get_input_paths(option_names: list[str], annotation: object, value: object) -> Iterator[Path]:
    if value is None or OUTPUT_OPTIONS.intersection(option_names):
        return
    for item in value if isinstance(value, list | tuple) else [value]:
        if _contains_path_type(annotation):
            yield Path(str(item))
        elif PATH_TEXT_OPTIONS.intersection(option_names):
            yield Path(str(item))
            yield Path(str(item).split("=", maxsplit=1)[-1])


def _contains_path_type(annotation: object) -> bool:
    return annotation is Path or any(_contains_path_type(argument) for argument in get_args(annotation))
