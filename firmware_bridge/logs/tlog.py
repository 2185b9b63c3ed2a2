"""The .tlog container: MAVLink packets, each preceded by a big-endian timestamp in microseconds."""

from collections.abc import Iterator
from pathlib import Path

from firmware_bridge.logs.packets import TIMESTAMP_BYTES, PacketIndex


def encode_tlog_entry(timestamp_s: float, packet: bytes) -> bytes:
    return round(timestamp_s * 1e6).to_bytes(TIMESTAMP_BYTES, "big") + packet


class TlogReader:
    """An iterable of (timestamp in seconds, packet) that skips corrupt bytes."""

    def __init__(self, path: Path) -> None:
        self._packets = PacketIndex(path)
        self.corrupt_byte_count = self._packets.corrupt_byte_count

    def __iter__(self) -> Iterator[tuple[float, bytes]]:
        return self._packets.iterate_entries(slice(None))
