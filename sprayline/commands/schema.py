"""`sprayline schema`: the JSON Schema of each JSON output."""

import json
from typing import Annotated

from typer import Argument


def run_schema(
    name: Annotated[str | None, Argument(help="The output to describe. Default: list the names.")] = None,
) -> None:
    """Print the JSON Schema of a command's JSON output."""
    from sprayline.output_schemas import OUTPUT_TYPES, build_json_schema

    print("\n".join(OUTPUT_TYPES) if name is None else json.dumps(build_json_schema(name), indent=1))
