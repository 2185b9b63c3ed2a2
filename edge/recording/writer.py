"""Writing a flight record, so that a power cut loses only what followed the last sync."""

import json
import os
from itertools import count
from pathlib import Path
from typing import Any

from mcap.writer import IndexType, Writer

from edge.common.output_files import sync_directory
from edge.recording.codec import encode_entry, encode_frame
from edge.recording.schema import (
    FORMAT_VERSION,
    FRAMES_TOPIC,
    METADATA_NAME,
    STEPS_TOPIC,
    ControlStep,
    RecordedFrame,
    RecordHeader,
)

FILE_PREFIX = "flight-"

# Viewers such as Foxglove choose a panel by the schema's name, and list the fields that it declares.
_NUMBER = {"type": "number"}
_STEP_PROPERTIES = {
    "now_s": _NUMBER,
    "took_s": _NUMBER,
    "sent": {"type": "boolean"},
    "decision": {
        "type": "object",
        "properties": {
            "open": {"type": "boolean"},
            "reason": {"type": "string"},
            "sections": _NUMBER,
            "pump_pwm": _NUMBER,
        },
    },
}
_FRAME_PROPERTIES = {
    "timestamp": {"type": "object", "properties": {"sec": {"type": "integer"}, "nsec": {"type": "integer"}}},
    "frame_id": {"type": "string"},
    "format": {"type": "string"},
    "data": {"type": "string", "contentEncoding": "base64"},
}


class RecordWriter:
    """Creates the next `flight-NNNN.mcap` in a directory. Records are numbered because the date may be unknown."""

    def __init__(self, directory: Path, header: RecordHeader) -> None:
        self.path = _find_next_record_path(directory)
        self._file = self.path.open("xb")
        self._writer = Writer(self._file, index_types=IndexType.ALL)
        self._writer.start(library="sprayline")
        self._writer.add_metadata(METADATA_NAME, {"version": str(FORMAT_VERSION), "opening": encode_entry(header)})
        self._steps_channel = self._register_channel(STEPS_TOPIC, "sprayline.Step", _STEP_PROPERTIES)
        self._frames_channel = self._register_channel(FRAMES_TOPIC, "foxglove.CompressedImage", _FRAME_PROPERTIES)
        self._time_ns = 0
        self.sync()
        sync_directory(directory)

    def _register_channel(self, topic: str, schema_name: str, properties: dict[str, Any]) -> int:
        schema = json.dumps({"type": "object", "properties": properties}).encode()
        schema_id = self._writer.register_schema(schema_name, "jsonschema", schema)
        return self._writer.register_channel(topic, "json", schema_id)

    def add_entry(self, entry: ControlStep | RecordedFrame) -> None:
        """Append an entry. A frame takes the timestamp of the step before it."""
        if isinstance(entry, RecordedFrame):
            self._add_message(self._frames_channel, encode_frame(entry, self._time_ns), sequence=entry.frame_index)
        else:
            self._time_ns = round(entry.now_s * 1e9)
            self._add_message(self._steps_channel, encode_entry(entry), sequence=0)

    def _add_message(self, channel_id: int, text: str, sequence: int) -> None:
        self._writer.add_message(
            channel_id, log_time=self._time_ns, data=text.encode(), publish_time=self._time_ns, sequence=sequence
        )

    def sync(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]
        os.fdatasync(self._file.fileno())

    def close(self, is_complete: bool) -> None:
        """Close the file. MCAP's footer is written only if control ended the record itself."""
        with self._file:
            if is_complete:
                self._writer.finish()  # type: ignore[no-untyped-call]
            self.sync()


def _find_next_record_path(directory: Path) -> Path:
    suffixes = (path.stem.removeprefix(FILE_PREFIX) for path in directory.glob(f"{FILE_PREFIX}*.mcap"))
    last_number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    candidates = (directory / f"{FILE_PREFIX}{number:04d}.mcap" for number in count(last_number + 1))
    return next(path for path in candidates if not path.exists())
