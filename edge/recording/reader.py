"""Reading a flight record of any version, from its start up to the first corrupt chunk."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zstandard
from mcap.exceptions import McapError
from mcap.records import Channel, Footer, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader

from edge.common.errors import InputError
from edge.config.job import Job
from edge.config.rig import Rig
from edge.recording.codec import decode_entry, decode_frame
from edge.recording.migration import upgrade_version_1, upgrade_version_2
from edge.recording.schema import FORMAT_VERSION, FRAMES_TOPIC, METADATA_NAME, ControlStep, RecordedFrame, RecordHeader

MAX_CHUNK_BYTES = 64 << 20
MCAP_MAGIC = b"\x89MCAP"


def is_flight_record(path: Path) -> bool:
    """Return whether `path` has the suffix or the magic number of an MCAP file."""
    if path.suffix.lower() == ".mcap":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MCAP_MAGIC)) == MCAP_MAGIC


class FlightRecord:
    """An iterable of a record's steps and frames. `whole` and `unread_bytes` are valid after one full iteration."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"Record {path} is not a file. Check the path.")
        self.path = path
        self.is_complete = False
        self.unread_bytes = 0
        self.report_progress: Callable[[int, int], None] | None = None  # receives the bytes read, and the file's size
        metadata = self._read_metadata()
        version = metadata.get("version")
        if version not in [str(number) for number in range(1, FORMAT_VERSION + 1)]:
            raise InputError(f"Record {path} has format version {version}. Upgrade Sprayline to open it.")
        self.version = int(version)
        try:
            self.header: RecordHeader = decode_entry(metadata["opening"])
            self.rig = Rig.model_validate(self.header.rig)
            self.job = Job.model_validate(self.header.job) if self.header.job else None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"Record {path} has a corrupt header. Copy it again.") from error

    def __iter__(self) -> Iterator[ControlStep | RecordedFrame]:
        entries = self._read_entries()
        if self.version <= 1:
            entries = upgrade_version_1(entries)
        if self.version <= 2:
            entries = upgrade_version_2(entries, self.rig, has_wind_section=self.header.rig.get("wind") is not None)
        return entries

    def _read_metadata(self) -> dict[str, str]:
        for record in self._read_mcap_records():
            if isinstance(record, Metadata) and record.name == METADATA_NAME:
                return record.metadata
        raise InputError(f"{self.path} is empty or is not a Sprayline flight record. Pass a flight-N.mcap from `fly`.")

    def _read_entries(self) -> Iterator[Any]:
        channels: dict[int, Channel] = {}
        for record in self._read_mcap_records():
            if isinstance(record, Message):
                yield _decode_message(record, channels[record.channel_id])
            elif isinstance(record, Channel):
                channels[record.id] = record
            elif isinstance(record, Footer):
                self.is_complete = True

    def _read_mcap_records(self) -> Iterator[McapRecord]:
        with self.path.open("rb") as file:
            size_bytes = self.path.stat().st_size
            try:
                for record in StreamReader(file, validate_crcs=True, record_size_limit=MAX_CHUNK_BYTES).records:
                    if self.report_progress:
                        self.report_progress(min(file.tell(), size_bytes - 1), size_bytes)
                    yield record
            except (McapError, struct.error, zstandard.ZstdError, ValueError):
                self.unread_bytes = self.path.stat().st_size - file.tell()


def _decode_message(message: Message, channel: Channel) -> Any:
    if channel.topic != FRAMES_TOPIC:
        return decode_entry(message.data.decode())
    if channel.message_encoding == "jpeg":  # versions 1 and 2
        return RecordedFrame(message.sequence, message.data)
    return decode_frame(message.sequence, message.data)
