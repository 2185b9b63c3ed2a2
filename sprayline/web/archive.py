"""ZIP archives that are streamed, so that their size costs neither memory nor disk."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

CHUNK_BYTES = 1 << 18


class _ChunkBuffer(io.RawIOBase):
    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def pop_bytes(self) -> bytes:
        content = b"".join(self._chunks)
        self._chunks.clear()
        return content


def stream_zip(members: Mapping[str, Path | str]) -> Iterator[bytes]:
    """`members` maps each name in the archive to a file or to text. Nothing is compressed, which spares the CPU."""
    buffer = _ChunkBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in members.items():
            if isinstance(source, str):
                archive.writestr(name, source)
                continue
            info = zipfile.ZipInfo.from_file(source, name, strict_timestamps=False)
            with source.open("rb") as file, archive.open(info, "w") as member:
                while chunk := file.read(CHUNK_BYTES):
                    member.write(chunk)
                    yield buffer.pop_bytes()
    yield buffer.pop_bytes()
