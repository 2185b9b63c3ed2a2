"""The files in which annotation tools list the name of each class number, for YOLO labels and indexed masks."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from edge.common.errors import InputError
from edge.common.text import read_text

MAX_FILE_BYTES = 1_000_000
# One name on each line, from class 0. Pascal VOC's labelmap.txt adds a colour after a colon.
LIST_FILE_NAMES = ("classes.txt", "class_names.txt", "label_names.txt", "labelmap.txt")
NUMBERED_FILE_NAME = "_classes.csv"  # rows of number, name
YAML_SUFFIXES = (".yaml", ".yml")


class ClassNameFiles:
    """The name files among `files`. Each applies to its own directory and to those below it."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._paths_by_directory: dict[Path, list[Path]] = {}
        self._names_by_directory: dict[Path, dict[int, str]] = {}
        for path in files:
            is_name_file = path.name.lower() in (*LIST_FILE_NAMES, NUMBERED_FILE_NAME)
            if is_name_file or path.suffix.lower() in (".names", *YAML_SUFFIXES):
                self._paths_by_directory.setdefault(path.parent, []).append(path)

    def get_names(self, label_path: Path) -> dict[int, str]:
        """Return the names from the nearest file above `label_path`, or an empty mapping if there is none."""
        return next(filter(None, map(self._read_directory, label_path.parents)), {})

    def _read_directory(self, directory: Path) -> dict[int, str]:
        if directory not in self._names_by_directory:
            names_by_path = {path: _read_names(path) for path in self._paths_by_directory.get(directory, [])}
            paths = [path for path, names in names_by_path.items() if names]
            for path in paths[1:]:
                if names_by_path[path] != names_by_path[paths[0]]:
                    raise InputError(f"{paths[0]} and {path} list different classes. Remove the one that is wrong.")
            self._names_by_directory[directory] = names_by_path[paths[0]] if paths else {}
        return self._names_by_directory[directory]


def _read_names(path: Path) -> dict[int, str]:
    if path.stat().st_size > MAX_FILE_BYTES:
        return {}
    text = read_text(path)
    if path.suffix.lower() in YAML_SUFFIXES:
        return _parse_yaml_names(path, text)
    if path.name.lower() == NUMBERED_FILE_NAME:
        return {int(number): name.strip() for number, name in re.findall(r"^\s*(\d{1,9})\s*,(.+)$", text, re.MULTILINE)}
    lines = [line.strip() for line in text.strip().splitlines() if not line.startswith("#")]
    return dict(enumerate(re.sub(r":\d+,\d+,\d+:.*", "", line) for line in lines))


def _parse_yaml_names(path: Path, text: str) -> dict[int, str]:
    """Read `names` from a YOLO dataset file. Any other YAML file, such as a rig, has no names."""
    if not re.search(r"^names\s*:", text, re.MULTILINE):
        return {}
    if re.search(r"^kpt_shape\s*:", text, re.MULTILINE):
        raise InputError(f"{path} describes keypoints, which enclose no area. Export boxes or segments.")
    try:
        names = yaml.load(text, yaml.BaseLoader)["names"]  # every scalar is text, so a class may be named "no"
        entries = list(enumerate(names) if isinstance(names, list) else names.items())
        return {int(number): name.strip() for number, name in entries}
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} has no valid `names`. Write them like names: [weed, crop].") from None
