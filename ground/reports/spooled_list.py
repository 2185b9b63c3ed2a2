"""An append-only list whose memory does not grow with its length."""

import os
import pickle
import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import BinaryIO, Generic, TypeVar

ItemT = TypeVar("ItemT")
DEFAULT_BATCH_SIZE = 1024


class SpooledList(Generic[ItemT]):
    """Full batches are pickled to an unnamed temporary file, which no other process can open."""

    def __init__(self, items: Iterable[ItemT] = (), batch_size: int = DEFAULT_BATCH_SIZE) -> None:
        self._batch_size = batch_size
        self._file: BinaryIO | None = None
        self._batch_offsets: list[int] = []
        self._latest_items: list[ItemT] = []
        self.extend(items)

    def append(self, item: ItemT) -> None:
        self._latest_items.append(item)
        if len(self._latest_items) == self._batch_size:
            self._write_batch()

    def extend(self, items: Iterable[ItemT]) -> None:
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self._batch_offsets) * self._batch_size + len(self._latest_items)

    def __iter__(self) -> Iterator[ItemT]:
        for offset in self._batch_offsets:
            assert self._file
            self._file.seek(offset)
            yield from pickle.load(self._file)
        yield from self._latest_items

    def _write_batch(self) -> None:
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._batch_offsets.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(self._latest_items, self._file)
        self._latest_items = []
