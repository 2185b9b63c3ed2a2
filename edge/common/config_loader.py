"""Loading a YAML configuration file into a model, with a one-line error for invalid input."""

import difflib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError

from edge.common.config_model import ConfigModel
from edge.common.errors import InputError

MAX_CONFIG_FILE_BYTES = 1 << 18
# A `#` that may belong to the value before it, as in "Reg #12" and "Block # 3". A comment has two spaces before its
# `#`, and one after.
AMBIGUOUS_COMMENT_PATTERN = re.compile(r"[ \t]#|[ \t]+#[^\s\0]")

UNIT_WORDS = {
    *("mm", "cm", "m", "km", "um", "in", "ft", "feet", "yd", "ha", "ac", "acre", "acres", "mu", "m2"),
    *("ml", "l", "gal", "gallons", "gpa", "gpm", "qt", "pt", "floz", "oz", "g", "kg", "lb", "lbs"),
    *("ms", "s", "min", "h", "hours", "days", "mph", "kmh", "kph", "kt", "knots", "deg", "rad"),
}

ConfigT = TypeVar("ConfigT", bound=ConfigModel)


class _StringLoader(yaml.BaseLoader):
    """Leaves every scalar as a string for the model to convert, because YAML 1.1 would read `servo: 011` as 9."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_scalar(key_node)).lower()
            if key in mapping:
                raise yaml.MarkedYAMLError(problem=f"{key} is set twice", problem_mark=key_node.start_mark)
            mapping[key] = self.construct_object(value_node, deep)
        return {key: None if value in ("", "~", "null") else value for key, value in mapping.items()}


def load_config(
    path: Path, model_type: type[ConfigT], file_kind: str, manual_page: str, free_text_keys: Sequence[str] = ()
) -> ConfigT:
    """Load and validate `path`. An error begins with `file_kind`, such as "Rig", and refers to `manual_page`.

    `free_text_keys` are the dotted paths of settings whose text may contain a `#`, which must not become a comment.
    """
    source = f"{file_kind} {path}"
    settings = _parse_yaml(path, source)
    if not isinstance(settings, dict):
        required = " and ".join(f"`{name}`" for name, field in model_type.model_fields.items() if field.is_required())
        raise InputError(f"{source} holds no settings. It needs {required or 'at least one'}; see {manual_page}.")
    if free_text_keys and (root_node := yaml.compose(path.read_bytes(), _StringLoader)):
        _validate_not_truncated(root_node, free_text_keys, source)
    try:
        return model_type.model_validate(_drop_blank_strings(settings, model_type))
    except ValidationError as error:
        # A misspelt key also makes its setting appear missing, so an unknown key is reported first.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(f"{source}: {_format_validation_error(details, model_type, manual_page)}") from error


def _parse_yaml(path: Path, source: str) -> Any:
    if not path.is_file():
        raise InputError(f"{source} is not a file. Check the path.")
    if path.stat().st_size > MAX_CONFIG_FILE_BYTES:
        raise InputError(f"{source} is larger than {MAX_CONFIG_FILE_BYTES >> 10} kB. Pass its YAML file.")
    try:
        return yaml.load(path.read_bytes(), _StringLoader)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line_number}: {error.problem}. Correct it; indent with spaces.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{source} is not readable YAML. Save it as UTF-8 text.") from error


def _validate_not_truncated(root: yaml.Node, key_paths: Sequence[str], source: str) -> None:
    """Reject an unquoted value at one of `key_paths` that YAML may have truncated at a `#`."""
    for key_path in key_paths:
        for node in _find_nodes(root, key_path):
            mark: Any = node.end_mark
            is_plain = isinstance(node, yaml.ScalarNode) and not node.style
            if is_plain and AMBIGUOUS_COMMENT_PATTERN.match(mark.buffer, mark.pointer):
                raise InputError(
                    f"{source}, line {mark.line + 1}: {key_path} would be truncated to {node.value!r}, because # "
                    "starts a comment. Put the whole value in quotes, or move the comment to its own line."
                )


def _find_nodes(root: yaml.Node, key_path: str) -> list[yaml.Node]:
    """A key that holds a list leads to each of its items."""
    nodes = [root]
    for key in key_path.split("."):
        entries = [entry for node in nodes if isinstance(node, yaml.MappingNode) for entry in node.value]
        values = [value_node for key_node, value_node in entries if key_node.value.lower() == key]
        nodes = [item for node in values for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])]
    return nodes


def _unwrap_annotation(annotation: Any) -> Any:
    """Return X for `X`, `X | None`, `tuple[X, ...]`, `Annotated[X, ...]` and their combinations."""
    while arguments := get_args(annotation):
        annotation = arguments[0]
    return annotation


def _drop_blank_strings(settings: Any, model_type: Any) -> Any:
    """Treat a blank string setting as unset. A blank number stays an error, since its default may be unintended."""
    if not (isinstance(settings, dict) and hasattr(model_type, "model_fields")):
        return settings
    annotations = {name: field.annotation for name, field in model_type.model_fields.items()}
    return {
        name: _drop_blank_strings(value, _unwrap_annotation(annotations.get(name)))
        for name, value in settings.items()
        if not (value is None and annotations.get(name) is str)
    }


def _format_validation_error(details: Mapping[str, Any], model_type: type[ConfigModel], manual_page: str) -> str:
    location = details["loc"]
    key_path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).strip(".")
    if details["type"] == "extra_forbidden":
        return f"{key_path} is not a setting. {_suggest_key(location[-1], _list_valid_keys(model_type, location[:-1]))}"
    if details["type"] == "missing":
        return f"{key_path} is missing. Add it; see {manual_page}."
    if location == ("nozzles",):
        return f"nozzles must be a list of one to eight nozzles; see {manual_page}."
    subject = f"{key_path} is {details['input'][:40]!r}" if isinstance(details["input"], str) else key_path
    message = f"{details['msg'].removeprefix('Value error, ')}. See {manual_page}."
    return f"{subject}: {message}" if subject else message


def _suggest_key(key: str, valid_keys: Sequence[str]) -> str:
    """Never suggest a key in another unit, because renaming the key would silently change the quantity."""
    units = _extract_units(key)
    candidates = [name for name in valid_keys if _extract_units(name) == units or not _extract_units(name)]
    close_matches = difflib.get_close_matches(key, candidates if units else valid_keys, n=1)
    if close_matches:
        return f"Did you mean {close_matches[0]}?"
    names = ", ".join(valid_keys)
    return f"Use {names}, and convert the value to the unit in that name." if units else f"Use {names}."


def _extract_units(key: str) -> set[str]:
    return UNIT_WORDS.intersection(re.split(r"[\W_]+", key))


def _list_valid_keys(model_type: type[ConfigModel], location: tuple[str | int, ...]) -> list[str]:
    for key in location:
        if isinstance(key, str):
            model_type = _unwrap_annotation(model_type.model_fields[key].annotation)
    return list(model_type.model_fields)
