"""The reader of a dataset's groups.csv, which gives each image a group, a SPAD value and a split."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.common.errors import InputError
from ground.tables.cells import normalize_text
from ground.tables.table import TableRow, read_table
from models.callbacks import LogCallback

REQUIRED_COLUMNS = {"file": ["filename", "path", "image"]}
OPTIONAL_COLUMNS = {"group": ["groups", "group id"], "spad": ["spad value", "value"], "split": []}
TRAINING_SPLITS = frozenset({"", "train", "training"})
HELD_OUT_SPLITS = frozenset({"val", "valid", "validation", "test"})
MISSING_VALUES = ("", "na", "n/a", "nan", "-")


@dataclass(frozen=True)
class ImageAnnotations:
    """Each array has an entry per image."""

    groups: np.ndarray  # of str; an image without a group has its own path as its group
    measurements: np.ndarray  # SPAD, or NaN
    is_held_out: np.ndarray  # its split is validation or test
    is_test: np.ndarray


class _SheetEntry(NamedTuple):
    group: str = ""
    measurement: float = math.nan
    is_held_out: bool = False
    is_test: bool = False


def read_annotations(sheet_path: Path | None, image_paths: list[str], log: LogCallback) -> ImageAnnotations:
    """Read the rows for `image_paths`, which are POSIX paths relative to the dataset. None gives the defaults."""
    entries = _read_entries(sheet_path, image_paths, log) if sheet_path else [_SheetEntry()] * len(image_paths)
    return ImageAnnotations(
        groups=np.array([entry.group or path for entry, path in zip(entries, image_paths, strict=True)]),
        measurements=np.array([entry.measurement for entry in entries]),
        is_held_out=np.array([entry.is_held_out for entry in entries]),
        is_test=np.array([entry.is_test for entry in entries]),
    )


def _read_entries(sheet_path: Path, image_paths: list[str], log: LogCallback) -> list[_SheetEntry]:
    """Match rows by path, or by file name if that is unique, so that an image can be moved to another class."""
    table = read_table(sheet_path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS)
    if not any(row.get_cells("group") or row.get_cells("split") for row in table.rows):
        raise InputError(
            f"{sheet_path} has no values in a column named group or split. Add them, to say which images are related."
        )
    rows_by_key: dict[str, list[TableRow]] = {}
    for row in table.rows:
        listed_path = row.get_text("file").replace("\\", "/").removeprefix("./").casefold()
        for key in {listed_path, Path(listed_path).name}:
            rows_by_key.setdefault(key, []).append(row)
    name_counts = Counter(Path(path.casefold()).name for path in image_paths)
    entries = []
    for path in image_paths:
        name = Path(path.casefold()).name
        rows = rows_by_key.get(path.casefold())
        if not rows and name_counts[name] == 1:
            rows = rows_by_key.get(name)
        if not rows:
            raise InputError(f"{sheet_path} has no row for {path}. Add one with its group, or remove the image.")
        if len({repr(_parse_row(row)) for row in rows}) > 1:  # as text, so that NaN equals NaN
            raise rows[-1].build_error(
                "file", f"Line {rows[0].line_number} has different values for it. Remove one of the rows."
            )
        entries.append(_parse_row(rows[0]))
    log(f"Read {table.format_source()}.")
    return entries


def _parse_row(row: TableRow) -> _SheetEntry:
    split = row.get_text("split").lower()
    if split not in TRAINING_SPLITS | HELD_OUT_SPLITS:
        raise row.build_error("split", "Use train, validation or test.")
    is_measured = row.get_text("spad").lower() not in MISSING_VALUES
    measurement = row.get_number("spad", -999, 999) if is_measured else math.nan
    return _SheetEntry(normalize_text(row.get_text("group")), measurement, split in HELD_OUT_SPLITS, split == "test")
