"""Opening of a ULog with pyulog, guarded against corruption that would make pyulog loop forever."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from firmware_bridge.errors import LinkError

MAX_SEEKS_FROM_END = 20


class _SeekLimitedFile(io.BufferedReader):
    """If a corrupt length runs past the end, pyulog seeks back by that length and reads the same corruption again."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size_bytes = path.stat().st_size
        self._seeks_from_end = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR and self.tell() >= self._size_bytes:
            self._seeks_from_end += 1
        if self._seeks_from_end > MAX_SEEKS_FROM_END:
            raise EOFError("a corrupt message runs past the end of the file")
        return super().seek(offset, whence)


def open_ulog(path: Path, topic_names: Sequence[str]) -> Any:
    """Return a `pyulog.ULog` that contains only `topic_names`."""
    from pyulog import ULog

    try:
        with redirect_stdout(io.StringIO()), _SeekLimitedFile(path) as file:  # pyulog prints warnings to stdout
            return ULog(file, list(topic_names))
    except Exception as error:  # pyulog raises arbitrary exception types on corrupt input
        raise LinkError(f"Log {path} cannot be read as a PX4 ULog ({str(error)[:80]!r}). Copy it again.") from None
