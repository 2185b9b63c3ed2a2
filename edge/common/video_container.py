"""What OpenCV does not report about an MP4, MOV or Matroska file: its edit list, its tracks and its completeness."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_TOP_LEVEL_BOXES = 100
MAX_INDEX_BYTES = 256 << 20
MAX_SAMPLE_COUNT = 10_000_000
SUBTITLE_HANDLERS = b"text", b"sbtl", b"subt"
MATROSKA_SIGNATURE = b"\x1a\x45\xdf\xa3"
MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
MATROSKA_HEADER_BYTES = 1 << 16


class PlayedFrames(NamedTuple):
    """A lossless trim stores the frames back to the previous key frame, and hides them with an edit list."""

    frame_count: int
    leading_hidden_count: int


def is_mp4_without_index(path: Path) -> bool:
    """Return whether `path` is an MP4 that lacks a complete `moov` box, the index that cameras write last."""
    return _read_header(path)[4:8] == b"ftyp" and not _read_index(path)


def is_truncated_matroska(path: Path) -> bool:
    """Return whether `path` is shorter than the size in its segment's header, if it states one."""
    header = _read_header(path)
    size_offset = header.find(MATROSKA_SEGMENT_ID) + len(MATROSKA_SEGMENT_ID)
    if not (header.startswith(MATROSKA_SIGNATURE) and len(MATROSKA_SEGMENT_ID) < size_offset < len(header)):
        return False
    byte_count = 9 - header[size_offset].bit_length()  # the first set bit gives the length of the number
    unknown_size = (1 << 7 * byte_count) - 1
    size_bytes = int.from_bytes(header[size_offset : size_offset + byte_count], "big") & unknown_size
    return size_bytes != unknown_size and path.stat().st_size < size_offset + byte_count + size_bytes


def has_subtitle_track(path: Path) -> bool:
    header = _read_header(path)
    if header.startswith(MATROSKA_SIGNATURE):
        return b"S_TEXT/" in header
    return any(_get_handler(track) in SUBTITLE_HANDLERS for track in _iter_boxes(_read_index(path), b"trak"))


def read_played_frames(path: Path) -> PlayedFrames | None:
    """Apply the edit list of an MP4's video track. Return None if no index lists all frames of the file."""
    index = _read_index(path)
    track = next((track for track in _iter_boxes(index, b"trak") if _get_handler(track) == b"vide"), None)
    if track is None or _find_box(index, b"mvex"):  # a fragmented file has an index in each fragment
        return None
    try:
        sample_table = _find_box(track, b"mdia", b"minf", b"stbl")
        durations = _expand_runs(_find_box(sample_table, b"stts"))
        times = np.cumsum(durations) - durations
        if composition_offsets := _find_box(sample_table, b"ctts"):
            times += _expand_runs(composition_offsets)
        ticks_per_movie_tick = _get_timescale(_find_box(track, b"mdia", b"mdhd")) / _get_timescale(
            _find_box(index, b"mvhd")
        )
        edits = _parse_edits(_find_box(track, b"edts", b"elst"))
    except (ValueError, IndexError, ZeroDivisionError, struct.error):
        return None
    if not edits:
        return PlayedFrames(len(times), 0)
    counts = [((times >= start) & (times < start + length * ticks_per_movie_tick)).sum() for length, start in edits]
    return PlayedFrames(int(sum(counts)), int((times < edits[0][1]).sum()))


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MATROSKA_HEADER_BYTES)


def _read_index(path: Path) -> bytes:
    """Return the contents of the `moov` box, or nothing if it is missing or truncated."""
    file_size = path.stat().st_size
    offset = 0
    with path.open("rb") as file:
        for _ in range(MAX_TOP_LEVEL_BOXES):
            file.seek(offset)
            box_size, box_type, extended_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            # A size of 1 selects the 64-bit size, and 0 means that the box extends to the end of the file.
            start = offset + (16 if box_size == 1 else 8)
            offset += extended_size if box_size == 1 else box_size or file_size - offset
            if box_type == b"moov" and start < offset <= min(file_size, start + MAX_INDEX_BYTES):
                file.seek(start)
                return file.read(offset - start)
            if offset >= file_size:
                break
    return b""


def _iter_boxes(contents: bytes, box_type: bytes) -> Iterator[bytes]:
    offset = 0
    while (box_size := int.from_bytes(contents[offset : offset + 4], "big")) >= 8:
        if contents[offset + 4 : offset + 8] == box_type:
            yield contents[offset + 8 : offset + box_size]
        offset += box_size


def _find_box(contents: bytes, *box_types: bytes) -> bytes:
    """Return the contents of the first box at the path `box_types`, or nothing."""
    for box_type in box_types:
        contents = next(_iter_boxes(contents, box_type), b"")
    return contents


def _get_handler(track: bytes) -> bytes:
    return _find_box(track, b"mdia", b"hdlr")[8:12]


def _get_timescale(header: bytes) -> int:
    """Return the ticks per second. Byte 0 is the version, and version 1 has 64-bit dates before this field."""
    return int(struct.unpack_from(">I", header, 20 if header[0] else 12)[0])


def _expand_runs(table: bytes) -> np.ndarray:
    """Decode a table of (sample count, value) pairs to one value per sample."""
    counts, values = np.frombuffer(table[8:], ">i4").astype(np.int64).reshape(-1, 2).T
    if counts.sum() > MAX_SAMPLE_COUNT:
        raise ValueError(f"the table has more than {MAX_SAMPLE_COUNT} samples")
    return np.repeat(values, counts)


def _parse_edits(edit_list: bytes) -> list[tuple[int, int]]:
    """Return each edit's duration in movie ticks and its start in track ticks. A start of -1 is only a delay."""
    entries = struct.iter_unpack(">Qq4x" if edit_list[:1] == b"\1" else ">Ii4x", edit_list[8:])
    return [(duration, start) for duration, start in entries if duration and start >= 0]
