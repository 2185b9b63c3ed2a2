"""Readers for every flight log format. `open_log` returns any of them as time series on the log's own clock."""

from pathlib import Path

import numpy as np

from firmware_bridge.errors import LinkError
from firmware_bridge.logs.ardupilot import read_dataflash
from firmware_bridge.logs.log import FlightLog, LogSegment
from firmware_bridge.logs.mavlink_log import read_tlog
from firmware_bridge.logs.photos import read_photo_log
from firmware_bridge.logs.px4 import read_ulog
from firmware_bridge.logs.subtitle_sources import ASS_SIGNATURE
from firmware_bridge.logs.subtitles import read_subtitles
from firmware_bridge.logs.trajectory import Trajectory

__all__ = ["FlightLog", "LogSegment", "Trajectory", "detect_log_format", "open_log"]

FORMAT_BY_SIGNATURE = {b"\xa3\x95\x80": "dataflash", b"ULog\x01\x12\x35": "ulog", b"FMT, ": "dataflash text"}
FORMAT_BY_SUFFIX = {".tlog": "tlog", ".bin": "dataflash", ".ulg": "ulog", ".srt": "srt", ".ass": "srt"}


def detect_log_format(path: Path) -> str | None:
    """Detect the format from the file's first bytes, or else from its suffix. Return None if neither is known."""
    if not path.is_file():
        raise LinkError(f"Log {path} is not a file. Check the path.")
    with path.open("rb") as file:
        header = file.read(64)
    if header[:1] == b"\0" and header[8:9] in (b"\xfd", b"\xfe"):  # a timestamp, then a MAVLink start byte
        return "tlog"
    for signature, log_format in FORMAT_BY_SIGNATURE.items():
        if header.startswith(signature):
            return log_format
    if b" --> " in header or ASS_SIGNATURE.encode() in header:
        return "srt"
    return FORMAT_BY_SUFFIX.get(path.suffix.lower())


def open_log(path: Path, system_id: int | None = None) -> FlightLog:
    """Read a log file, or a directory of geotagged images. `system_id` selects one vehicle of a MAVLink log."""
    with np.errstate(all="ignore"):  # corrupt data decodes to NaN and infinity, which the readers discard
        if path.is_dir():
            return read_photo_log(path)
        match detect_log_format(path):
            case "dataflash":
                return read_dataflash(path)
            case "dataflash text":
                raise LinkError(f"Log {path} is a text export of a dataflash log. Pass the original .BIN file.")
            case "ulog":
                return read_ulog(path)
            case "srt":
                return read_subtitles([(path, 0.0)])
            case _:
                return read_tlog(path, system_id)
