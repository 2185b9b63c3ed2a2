"""The name and the input paths of the running command, which `output_files` consults before it replaces a file.

The command line opens one scope for every command, so that no command has to protect its own inputs. Paths are
compared by device and inode, which covers symbolic links, hard links and case-insensitive file systems.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

FileId = tuple[int, int]  # device and inode


@dataclass(frozen=True)
class CommandScope:
    command_name: str
    input_paths: tuple[Path, ...] = ()

    def is_input_file(self, path: Path) -> bool:
        return _get_file_id(path) in self._input_ids

    def is_in_input_directory(self, path: Path) -> bool:
        """Return whether `path` can be reached from an input directory, at any depth and through links."""
        return _get_file_id(path) in self._reachable_ids

    def is_below_input_directory(self, directory: Path) -> bool:
        """Return whether `directory` is a subdirectory of an input directory, and is not an input itself."""
        if _get_file_id(directory) in self._input_ids:
            return False
        return any(_get_file_id(parent) in self._input_ids for parent in directory.resolve().parents)

    @cached_property
    def _input_ids(self) -> set[FileId]:
        return {file_id for file_id in map(_get_file_id, self.input_paths) if file_id is not None}

    @cached_property
    def _reachable_ids(self) -> set[FileId]:
        visited_ids: set[FileId] = set()
        pending_paths = list(self.input_paths)
        while pending_paths:
            path = pending_paths.pop()
            file_id = _get_file_id(path)
            if file_id is None or file_id in visited_ids:
                continue
            visited_ids.add(file_id)
            if path.is_dir() and os.access(path, os.R_OK):
                pending_paths.extend(path.iterdir())
        return visited_ids


_DEFAULT_SCOPE = CommandScope("sprayline")
_current_scope = ContextVar("command_scope", default=_DEFAULT_SCOPE)


def get_command_scope() -> CommandScope:
    return _current_scope.get()


@contextmanager
def open_command_scope(command_name: str, input_paths: Iterable[Path]) -> Iterator[None]:
    token = _current_scope.set(CommandScope(command_name, tuple(input_paths)))
    try:
        yield
    finally:
        _current_scope.reset(token)


def _get_file_id(path: Path) -> FileId | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
