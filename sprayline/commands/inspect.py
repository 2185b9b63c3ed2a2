"""`sprayline inspect`: print a file's metadata."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from sprayline.console import sanitize_text
from sprayline.options import JsonOption


def run_inspect(
    file: Annotated[Path, Argument(help="A log, video, photograph, record, model, rig, table, map or directory.")],
    as_json: JsonOption = False,
) -> None:
    """Describe the contents of a file."""
    from ground.inspection import inspect_path

    metadata = inspect_path(file)
    print(json.dumps(metadata, indent=1) if as_json else "\n".join(_format_lines(metadata)))


def _format_lines(metadata: Mapping[Any, object], indent: str = "") -> Iterator[str]:
    for key, value in metadata.items():
        if indent and value is None:
            continue
        if isinstance(value, list) and _needs_numbered_lines(value):
            value = dict(enumerate(value, 1))
        if isinstance(value, dict) and value:
            yield f"{indent}{_format_value(key)}:"
            yield from _format_lines(value, indent + "  ")
        else:
            yield f"{indent}{_format_value(key)}: {_format_value(value)}"


def _needs_numbered_lines(items: list[object]) -> bool:
    """A list of mappings or of sentences is unreadable on one line."""
    return any(isinstance(item, dict) or str(item).endswith(".") for item in items)


def _format_value(value: object) -> str:
    if value in (None, [], {}):
        return "none"
    return sanitize_text(", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value))
