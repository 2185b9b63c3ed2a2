"""The data directory. A path from a request reaches the file system only through `DataDirectory.resolve_path`."""

import os
import shutil
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from edge.common.errors import InputError

AREAS = "jobs", "models", "records", "results", "uploads"
MAX_NAME_BYTES = 200
MAX_PATH_DEPTH = 8
RESERVED_BYTES = 500 << 20  # uploads leave this much free, because spraying stops when the record cannot be written


def validate_name(name: str) -> str:
    """Return `name` if it can be one component of a path."""
    is_visible = name.isprintable() and name == name.strip() and not name.startswith(".")
    if not (name and is_visible and len(name.encode()) <= MAX_NAME_BYTES) or "/" in name or "\\" in name:
        raise InputError(
            f"{name[:MAX_NAME_BYTES]!r} cannot be a file name. Use 1 to {MAX_NAME_BYTES} characters, "
            "with no slash, no leading dot and no space at either end."
        )
    return name


class DataDirectory:
    """Only the AREAS are served. The password and the aircraft's state lie beside them, out of reach."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        for area in AREAS:
            (self.root / area).mkdir(parents=True, exist_ok=True)

    def resolve_path(self, relative_path: str) -> Path:
        """Return the absolute path of `AREA` or `AREA/NAME/...`, which need not exist."""
        area, *names = relative_path.split("/")
        if area not in AREAS or len(names) > MAX_PATH_DEPTH:
            raise InputError(
                f"The path must start with one of {', '.join(AREAS)}, and be at most {MAX_PATH_DEPTH} deep."
            )
        path = self.root.joinpath(area, *map(validate_name, names))
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root / area)):
            raise InputError(f"{relative_path} is a link that leaves the data directory. Copy the file instead.")
        return path

    def resolve_existing_path(self, relative_path: str) -> Path:
        path = self.resolve_path(relative_path)
        if not path.exists():
            raise HTTPException(404, f"{relative_path} does not exist.")
        return path

    def to_relative_path(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def list_entries(self, relative_path: str) -> list[dict[str, Any]]:
        """List a directory, newest first, without hidden files and links."""
        entries: list[dict[str, Any]] = []
        for path in list_children(self.resolve_existing_path(relative_path)):
            try:
                entries.append(
                    {
                        "name": path.name,
                        "path": self.to_relative_path(path),
                        "is_directory": path.is_dir(),
                        "size_bytes": _measure_size_bytes(path),
                        "modified_s": path.stat().st_mtime,
                    }
                )
            except FileNotFoundError:
                continue  # deleted since the listing
        return sorted(entries, key=lambda entry: -entry["modified_s"])

    def validate_free_space(self, area_path: Path, size_bytes: int) -> None:
        free_bytes = shutil.disk_usage(area_path).free
        if free_bytes - size_bytes < RESERVED_BYTES:
            raise HTTPException(
                507,
                f"Only {free_bytes >> 20} MB is free, and {RESERVED_BYTES >> 20} MB is reserved for flight records. "
                "Delete files under Records.",
                {"Connection": "close"},
            )


def list_children(directory: Path) -> list[Path]:
    return [directory / name for name in sorted(entry.name for entry in _scan_directory(directory))]


def _scan_directory(directory: os.PathLike[str]) -> list[os.DirEntry[str]]:
    """Return the entries other than hidden files and links."""
    with os.scandir(directory) as entries:
        return [each for each in entries if each.name.isprintable() and each.name[0] != "." and not each.is_symlink()]


def _measure_size_bytes(entry: Path | os.DirEntry[str]) -> int:
    return sum(map(_measure_size_bytes, _scan_directory(entry))) if entry.is_dir() else entry.stat().st_size


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, and otherwise every file below it."""
    if path.is_dir():
        return [file for child in list_children(path) for file in list_files(child)]
    return [path] if path.is_file() else []
