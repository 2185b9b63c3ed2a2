"""A vectorized index of the MAVLink packets in a .tlog, which decodes each message type into a table."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from firmware_bridge.framing import MAVLINK_V1_MAGIC, MAVLINK_V2_MAGIC, get_packet_length, mavlink
from firmware_bridge.logs.framing import OFFSET_DTYPE, ChunkedLogFile, LogChunk, gather_bytes

TIMESTAMP_BYTES = 8
V1_HEADER_BYTES = 6
V2_HEADER_BYTES = 10
CHECKSUM_BYTES = 2
SIGNATURE_BYTES = 13
V2_FLAG_SIGNED = 1  # the only defined incompatibility flag
ENTRY_BATCH_SIZE = 4096
UNKNOWN_MESSAGE_ID = 0xFFFF  # replaces every larger id, since the dialect has none


def _build_crc_table() -> np.ndarray:
    """Return the lookup table of CRC-16/MCRF4XX, MAVLink's checksum."""
    table: np.ndarray = np.arange(256, dtype=np.uint16)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint16(0x8408)
    return table


_CRC_TABLE = _build_crc_table()
_CRC_EXTRA_BY_ID = np.full(1 << 16, -1, np.int16)  # -1 for a message id that is not in the dialect
_CRC_EXTRA_BY_ID[list(mavlink.mavlink_map)] = [message.crc_extra for message in mavlink.mavlink_map.values()]


def get_message_id(name: str) -> int:
    return int(getattr(mavlink, f"MAVLINK_MSG_ID_{name}"))


class PacketIndex:
    """The public arrays have one element per valid packet. `indices` arguments are ascending indices into those."""

    def __init__(self, path: Path) -> None:
        self._file = ChunkedLogFile(path)
        chunk_columns = [_index_entries(*scanned) for scanned in self._file.scan_messages(_find_candidates)]
        empty_columns = _index_entries(LogChunk(0, 0, np.zeros(V2_HEADER_BYTES, np.uint8)), np.empty(0, np.intp))
        self.offsets, self.message_ids, self.system_ids, self.component_ids = (
            np.concatenate(parts) for parts in zip(empty_columns, *chunk_columns, strict=True)
        )
        self.corrupt_byte_count = self._file.corrupt_byte_count

    def decode_table(self, indices: np.ndarray, message_name: str, field_count: int | None = None) -> np.ndarray:
        """Return a structured array of the payloads, with the first `field_count` fields of `message_name`."""
        message_class = mavlink.mavlink_map[get_message_id(message_name)]
        formats = [
            f"S{count}" if code == "s" else (f"<{code}", (int(count),) if count else ())
            for count, code in re.findall(r"(\d*)([a-zA-Z])", message_class.unpacker.format)
        ]
        dtype = np.dtype(list(zip(message_class.ordered_fieldnames, formats, strict=True))[:field_count])
        payloads: np.ndarray = np.empty((len(indices), dtype.itemsize), np.uint8)
        for data, offsets, row_slice in self._file.split_offsets(self.offsets[indices]):
            # MAVLink 2 omits trailing zeros, and MAVLink 1 omits the extension fields.
            is_present = np.arange(dtype.itemsize, dtype=np.uint8) < data[offsets + TIMESTAMP_BYTES + 1, None]
            payloads[row_slice] = gather_bytes(data, _find_payload_offsets(data, offsets), dtype.itemsize) * is_present
        return payloads.view(dtype)[:, 0]

    def get_timestamps_s(self, indices: np.ndarray) -> np.ndarray:
        return _decode_timestamps_s(self._file.gather_bytes(self.offsets[indices], TIMESTAMP_BYTES))

    def iterate_entries(self, indices: np.ndarray | slice) -> Iterator[tuple[float, bytes]]:
        """Yield the timestamp in seconds and the bytes of each packet. The iterator does not retain this index."""
        return _iterate_entries(self._file, self.offsets[indices])


def _iterate_entries(file: ChunkedLogFile, file_offsets: np.ndarray) -> Iterator[tuple[float, bytes]]:
    for data, offsets, _ in file.split_offsets(file_offsets):
        buffer = data.data
        for batch in np.array_split(offsets, len(offsets) // ENTRY_BATCH_SIZE + 1):
            timestamps_s = _decode_timestamps_s(gather_bytes(data, batch, TIMESTAMP_BYTES))
            for timestamp_s, start in zip(timestamps_s.tolist(), (batch + TIMESTAMP_BYTES).tolist(), strict=True):
                length = get_packet_length(bytes(buffer[start : start + 3]))
                yield timestamp_s, bytes(buffer[start : start + length])


def _decode_timestamps_s(rows: np.ndarray) -> np.ndarray:
    return cast(np.ndarray, rows.view(">u8")[:, 0] / 1e6)


def _index_entries(chunk: LogChunk, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the file offset, message id, system id and component id of each entry."""
    data = chunk.data
    system_id_offsets = offsets + TIMESTAMP_BYTES + np.where(_is_version_2(data, offsets), 5, 3)
    file_offsets = (offsets + chunk.file_offset).astype(OFFSET_DTYPE)
    return file_offsets, _read_message_ids(data, offsets), data[system_id_offsets], data[system_id_offsets + 1]


def _is_version_2(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return cast(np.ndarray, data[offsets + TIMESTAMP_BYTES] == MAVLINK_V2_MAGIC)


def _find_payload_offsets(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    header_bytes = np.where(_is_version_2(data, offsets), V2_HEADER_BYTES, V1_HEADER_BYTES)
    return cast(np.ndarray, offsets + TIMESTAMP_BYTES + header_bytes)


def _read_message_ids(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    starts = offsets + TIMESTAMP_BYTES
    v2_ids = np.minimum(gather_bytes(data, starts + 7, 4).view("<i4")[:, 0] & 0xFFFFFF, UNKNOWN_MESSAGE_ID)
    return np.where(_is_version_2(data, offsets), v2_ids, data[starts + 5]).astype(np.uint16)


def _find_candidates(chunk: LogChunk) -> tuple[np.ndarray, np.ndarray]:
    """An entry starts with a timestamp whose high byte is zero, followed by a MAVLink start byte."""
    data = chunk.data
    start_bytes = data[TIMESTAMP_BYTES : chunk.size_bytes + TIMESTAMP_BYTES]
    offsets = np.flatnonzero(
        ((start_bytes == MAVLINK_V1_MAGIC) | (start_bytes == MAVLINK_V2_MAGIC)) & (data[: chunk.size_bytes] == 0)
    )
    packet_starts = offsets + TIMESTAMP_BYTES
    checksum_offsets = _find_payload_offsets(data, offsets) + data[packet_starts + 1]
    flags = np.where(_is_version_2(data, offsets), data[packet_starts + 2], 0)
    ends = checksum_offsets + CHECKSUM_BYTES + np.where(flags == V2_FLAG_SIGNED, SIGNATURE_BYTES, 0)

    crc_extras = _CRC_EXTRA_BY_ID[_read_message_ids(data, offsets)]
    in_dialect = crc_extras >= 0
    is_valid = np.zeros(len(offsets), bool)
    is_valid[in_dialect] = _verify_checksums(
        data, packet_starts[in_dialect] + 1, checksum_offsets[in_dialect], crc_extras[in_dialect]
    )
    # Another dialect's checksum cannot be verified, so such a packet must be followed by a plausible entry.
    is_valid[~in_dialect] = _has_plausible_successor(data, offsets[~in_dialect], ends[~in_dialect])
    is_valid &= flags <= V2_FLAG_SIGNED
    return offsets[is_valid], ends[is_valid]


def _has_plausible_successor(data: np.ndarray, offsets: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Test that the next entry has the same four high timestamp bytes, and a start byte."""
    has_similar_time = (gather_bytes(data, offsets, 4) == gather_bytes(data, ends, 4)).all(axis=1)
    has_start_byte = np.isin(data[ends + TIMESTAMP_BYTES], (MAVLINK_V1_MAGIC, MAVLINK_V2_MAGIC))
    return cast(np.ndarray, has_similar_time & has_start_byte)


def _verify_checksums(
    data: np.ndarray, starts: np.ndarray, checksum_offsets: np.ndarray, crc_extras: np.ndarray
) -> np.ndarray:
    """Update all CRCs together, one byte per step. Sorted longest first, the unfinished packets are a slice."""
    order = np.argsort((starts - checksum_offsets).astype(np.int16), kind="stable")
    sorted_starts = starts[order]
    lengths = (checksum_offsets - starts)[order]
    crc = np.full(len(starts), 0xFFFF, np.uint16)
    active_counts = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))
    for byte_index, count in enumerate(active_counts):
        next_bytes = data[byte_index:].take(sorted_starts[:count])
        crc[:count] = (crc[:count] >> 8) ^ _CRC_TABLE.take(crc[:count].astype(np.uint8) ^ next_bytes)
    crc[order] = (crc >> 8) ^ _CRC_TABLE[(crc ^ crc_extras[order]) & 0xFF]
    return cast(np.ndarray, crc == gather_bytes(data, checksum_offsets, CHECKSUM_BYTES).view("<u2")[:, 0])
