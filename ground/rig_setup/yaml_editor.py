"""Editing values in a hand-written rig file. Comments, layout and every other byte are retained."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import Reader

from edge.common.errors import InputError
from edge.common.output_files import write_atomic
from edge.config.rig import Rig
from edge.config.rig_file import load_rig

KeyPath = tuple[Any, ...]  # keys and list indices, such as ("nozzles", 0, "swath_m")
SettingChanges = Mapping[KeyPath, Any]
ANCHOR_ERROR = "The rig shares these settings with others by a YAML anchor. Write each one out."


def amend_rig(path: Path, changes: SettingChanges, write: bool = True) -> None:
    """Validate that the edited rig loads and differs only by `changes`. Then, if `write`, replace it atomically."""
    original_rig = load_rig(path)
    path = path.resolve()
    content = path.read_bytes()
    encoding = Reader(content).encoding or "utf-8"
    edited_content = update_yaml(content.decode(encoding), changes).encode(encoding)
    if _load_edited_rig(path, edited_content) != _apply_changes(original_rig, changes):
        raise InputError(ANCHOR_ERROR)
    if write:
        if not os.access(path, os.W_OK):
            raise InputError(f"Rig {path} is read-only. Calibrate a copy, or pass --dry-run.")
        write_atomic(path, edited_content)


def update_yaml(text: str, changes: SettingChanges) -> str:
    for key_path, value in changes.items():
        text = _set_value(text, yaml.compose(text, yaml.BaseLoader), key_path, value)
    return text


def format_yaml_value(value: Any) -> str:
    """Format `value` as one line of YAML."""
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 20).strip()[1:-1]


def _load_edited_rig(path: Path, content: bytes) -> Rig:
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, path.name)
        temporary_path.write_bytes(content)
        try:
            return load_rig(temporary_path)
        except InputError as error:
            message = str(error).replace(f"Rig {temporary_path}", f"Rig {path} would not load with the result")
            raise InputError(message) from None


def _set_value(text: str, node: Any, key_path: KeyPath, value: Any) -> str:
    """Return `text` with `value` at `key_path`, which is relative to `node`."""
    key = key_path[0]
    remaining_path = key_path[1:]
    if isinstance(key, int):
        return _set_value(text, node.value[key], remaining_path, value)
    key_node, value_node = next((pair for pair in node.value if pair[0].value.lower() == key), (None, None))
    if remaining_path and isinstance(value_node, yaml.CollectionNode) and value_node.value:
        return _set_value(text, value_node, remaining_path, value)
    for missing_key in reversed(remaining_path):
        value = {missing_key: value}
    if key_node is None or value_node is None:
        return _append_entry(text, node, key, value)
    start_index = value_node.start_mark.index
    if text.startswith("&", start_index):
        raise InputError(ANCHOR_ERROR)
    prefix = ""
    if text[start_index - 1] == ":":
        prefix = " "
    elif value_node.start_mark.column == key_node.start_mark.column:
        prefix = "  "  # only a block list may start in its key's column
    end_index = max(_find_end_index(text, value_node), start_index)
    return text[:start_index] + prefix + format_yaml_value(value) + text[end_index:]


def _append_entry(text: str, mapping_node: Any, key: str, value: Any) -> str:
    end_index = _find_end_index(text, mapping_node.value[-1][1])
    if mapping_node.flow_style:
        return f"{text[:end_index]}, {key}: {format_yaml_value(value)}{text[end_index:]}"
    end_index += len(text[end_index:].partition("\n")[0].removesuffix("\r"))  # after any comment on that line
    newline = "\r\n" if "\r\n" in text else "\n"
    line_prefix = newline + " " * mapping_node.value[0][0].start_mark.column
    if isinstance(value, dict):
        children = (f"{line_prefix}  {child_key}: {format_yaml_value(child)}" for child_key, child in value.items())
        entry = f"{line_prefix}{key}:" + "".join(children)
    else:
        entry = f"{line_prefix}{key}: {format_yaml_value(value)}"
    return text[:end_index] + entry + text[end_index:]


def _find_end_index(text: str, node: yaml.Node) -> int:
    """Return the index after the last value in `node`. A block's own end mark is after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _apply_changes(rig: Rig, changes: SettingChanges) -> Rig:
    settings = rig.model_dump(mode="json")
    for key_path, value in changes.items():
        container = settings
        for key in key_path[:-1]:
            container[key] = container[key] or {}
            container = container[key]
        container[key_path[-1]] = value
    return Rig.model_validate(settings)
