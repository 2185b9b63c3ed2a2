"""Decoder for ArduPilot's dataflash format: messages with no checksum, whose layouts FMT messages define."""

from array import array
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from firmware_bridge.logs.framing import OFFSET_DTYPE, ChunkedLogFile, LogChunk, gather_bytes

SYNC_BYTES = b"\xa3\x95"
HEADER_BYTES = 3  # the two sync bytes and the type id
FMT_TYPE_ID = 0x80
FMT_DTYPE = np.dtype(
    [("head", "S3"), ("kind", "u1"), ("length", "u1"), ("name", "S4"), ("codes", "S16"), ("labels", "S64")]
)
# By ArduPilot's format character: the numpy type, and the divisor of fixed-point values.
DTYPE_BY_CODE = {code: f"<{code}" for code in "bBhHiIqQfd"} | {"g": "<f2", "M": "u1", "L": "<i4", "a": "S64"}
DTYPE_BY_CODE |= {"c": "<i2", "C": "<u2", "e": "<i4", "E": "<u4", "n": "S4", "N": "S16", "Z": "S64"}
DIVISOR_BY_CODE: dict[str, float] = {"c": 100, "C": 100, "e": 100, "E": 100, "L": 1e7}
NON_NUMERIC_CODES = "anNZ"
MAX_FMT_MESSAGES = 4096  # there are only 256 type ids, so any more are duplicates or corruption


class _MessageLayout(NamedTuple):
    type_id: int
    dtype: np.dtype
    code_by_label: dict[str, str]


class DataflashTable:
    """The messages of one type, in file order."""

    def __init__(self, offsets: np.ndarray, rows: np.ndarray, code_by_label: dict[str, str]) -> None:
        self.offsets = offsets
        self._rows = rows
        self._code_by_label = code_by_label

    def __len__(self) -> int:
        return len(self.offsets)

    def __contains__(self, label: str) -> bool:
        """Test for a numeric field."""
        return label in self._code_by_label and self._code_by_label[label] not in NON_NUMERIC_CODES

    def get_column(self, *labels: str, default: float = np.nan) -> np.ndarray:
        """Return the first of `labels` that this release of ArduPilot logs, or else a column of `default`."""
        for label in labels:
            if label in self:
                return cast(
                    np.ndarray, self._rows[label].astype(float) / DIVISOR_BY_CODE.get(self._code_by_label[label], 1)
                )
        return np.full(len(self), default)

    def get_strings(self, label: str) -> list[str]:
        if self._code_by_label.get(label) not in ("N", "Z"):
            return [""] * len(self)
        return [_decode_c_string(field) for field in self._rows[label].tolist()]

    def select_rows(self, mask: np.ndarray) -> "DataflashTable":
        return DataflashTable(self.offsets[mask], self._rows[mask], self._code_by_label)

    def select_first_instance(self, instance_label: str) -> "DataflashTable":
        """Select the sensor or estimator core with the lowest number in the field `instance_label`."""
        instances = self.get_column(instance_label, default=0)
        return self.select_rows(instances == instances.min(initial=255))


class DataflashFile:
    def __init__(self, path: Path, message_names: Collection[str]) -> None:
        """Only the messages of `message_names` are indexed, and can be read."""
        self._file = ChunkedLogFile(path)
        self._length_by_type_id = np.zeros(256, np.int64)  # 0 for an undefined type
        self._length_by_type_id[FMT_TYPE_ID] = FMT_DTYPE.itemsize
        self._layout_by_name: dict[str, _MessageLayout] = {}
        self._read_layouts()
        self.message_count = 0
        self._offsets_by_name = {name: array("I") for name in message_names}
        for chunk, offsets in self._file.scan_messages(self._find_candidates):
            self._index_messages(chunk, offsets)
        self.corrupt_byte_count = self._file.corrupt_byte_count

    def read_table(self, *names: str) -> DataflashTable:
        """Return the messages of the first of `names` that occurs in the log, or else an empty table."""
        for name in names:
            if self._offsets_by_name[name]:
                layout = self._layout_by_name[name]
                offsets = np.frombuffer(self._offsets_by_name[name], OFFSET_DTYPE)
                payloads = self._file.gather_bytes(offsets + HEADER_BYTES, layout.dtype.itemsize)
                return DataflashTable(offsets, payloads.view(layout.dtype)[:, 0], layout.code_by_label)
        return DataflashTable(np.empty(0, OFFSET_DTYPE), np.empty(0), {})

    def _index_messages(self, chunk: LogChunk, offsets: np.ndarray) -> None:
        self.message_count += len(offsets)
        type_ids = chunk.data[offsets + 2]
        file_offsets = (offsets + chunk.file_offset).astype(OFFSET_DTYPE)
        for name, name_offsets in self._offsets_by_name.items():
            if layout := self._layout_by_name.get(name):
                name_offsets.frombytes(file_offsets[type_ids == layout.type_id].tobytes())

    def _read_layouts(self) -> None:
        remaining_count = MAX_FMT_MESSAGES
        for chunk in self._file.iter_chunks():
            data = chunk.data
            offsets = _find_sync_offsets(chunk)
            offsets = offsets[data[offsets + 2] == FMT_TYPE_ID]
            defines_new_type = self._length_by_type_id[data[offsets + HEADER_BYTES]] == 0
            offsets = offsets[defines_new_type][:remaining_count]
            remaining_count -= len(offsets)
            for _, type_id, length, *strings in (
                gather_bytes(data, offsets, FMT_DTYPE.itemsize).view(FMT_DTYPE)[:, 0].tolist()
            ):
                name, codes, labels = map(_decode_c_string, strings)
                self._add_layout(type_id, length, name, codes, labels.split(","))

    def _add_layout(self, type_id: int, length: int, name: str, codes: str, labels: list[str]) -> None:
        """Ignore a duplicate or inconsistent definition. With invalid `labels`, the type is framed but not decoded."""
        if self._length_by_type_id[type_id] or not codes or not set(codes) <= DTYPE_BY_CODE.keys():
            return
        if sum(np.dtype(DTYPE_BY_CODE[code]).itemsize for code in codes) + HEADER_BYTES != length:
            return
        self._length_by_type_id[type_id] = length
        if len(set(labels) - {""}) == len(labels) == len(codes):
            code_by_label = dict(zip(labels, codes, strict=True))
            dtype = np.dtype([(label, DTYPE_BY_CODE[code]) for label, code in code_by_label.items()])
            self._layout_by_name.setdefault(name, _MessageLayout(type_id, dtype, code_by_label))

    def _find_candidates(self, chunk: LogChunk) -> tuple[np.ndarray, np.ndarray]:
        """There is no checksum, so a message is accepted only if sync bytes or the end of the file follow it."""
        data = chunk.data
        starts = _find_sync_offsets(chunk)
        ends = starts + self._length_by_type_id[data[starts + 2]]
        precedes_sync = (data[ends] == SYNC_BYTES[0]) & (data[ends + 1] == SYNC_BYTES[1])
        is_last = ends >= self._file.size_bytes - chunk.file_offset - 1
        is_valid = (precedes_sync | is_last) & (ends > starts)
        return starts[is_valid], ends[is_valid]


def _find_sync_offsets(chunk: LogChunk) -> np.ndarray:
    offsets = np.flatnonzero(chunk.data[: chunk.size_bytes] == SYNC_BYTES[0])
    return cast(np.ndarray, offsets[chunk.data[offsets + 1] == SYNC_BYTES[1]])


def _decode_c_string(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("ascii", "replace")
