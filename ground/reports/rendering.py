"""Renders the Jinja2 templates. A page is one file that makes no request and runs no script but the map's."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ground.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    script = files("ground.reports").joinpath("templates/map.js").read_text("utf-8")
    environment.globals["map_script"] = Markup(script)
    environment.globals["map_script_sha256"] = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment


def write_page(path: Path, template_name: str, **context: object) -> None:
    """Text that cannot be encoded, such as an undecodable file name, is replaced."""
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_create_environment().get_template(template_name).generate(context))
