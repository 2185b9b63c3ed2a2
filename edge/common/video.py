"""Reading video files by their own timestamps. A frame is converted to BGR only on request."""

import os
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import cv2
import numpy as np

from edge.common.errors import InputError
from edge.common.video_container import is_mp4_without_index, is_truncated_matroska, read_played_frames
from edge.common.video_files import RAW_STREAM_SUFFIXES, VIDEO_SUFFIXES, list_video_parts

__all__ = ["VIDEO_SUFFIXES", "Video", "create_video_writer", "open_video"]

MIN_SIDE_PX = 16
MAX_SIDE_PX = 8192
MAX_CONSECUTIVE_BAD_FRAMES = 1000  # the decoder reports a corrupt frame in the same way as the end of the file
MIN_GAP_S = 0.25

# FFmpeg's log would obscure our error message, and a playlist file must not make it open a network connection.
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "protocol_whitelist;file"


class _FileDecoder:
    """A decoder for one file, initially positioned at its first frame."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"Video {path} is not a file. Check the path.")
        self.path = path
        self.capture = cv2.VideoCapture(_encode_path(path), cv2.CAP_FFMPEG)
        self.capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # some OpenCV releases disable it by default
        if not self.grab_next_frame():
            if is_mp4_without_index(path):
                raise InputError(
                    f"Video {path} has no index: recording or copying stopped early. "
                    "Copy it again, or let the camera repair it."
                )
            raise InputError(
                f"Video {path} has no readable frame: it is empty, truncated or not a video. Copy it again."
            )
        height_px, width_px = self.retrieve_frame().shape[:2]
        self.size_px: tuple[int, int] = (width_px, height_px)
        if max(self.size_px) > MAX_SIDE_PX or min(self.size_px) < MIN_SIDE_PX:
            raise InputError(f"Video {path} must have sides of {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels. Rescale it.")
        self.fps = self.capture.get(cv2.CAP_PROP_FPS) or 30.0

    def measure_length(self) -> tuple[int, float]:
        """Return the frame count and the duration that play if the file is complete, or zeros if they are unknown.

        OpenCV's count includes the frames that an edit list hides. Where a container states no count, OpenCV derives
        one from the duration of the longest track, which may be the sound.
        """
        frame_count = max(int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        suffix = self.path.suffix.lower()
        if played_frames := read_played_frames(self.path):
            frame_count = played_frames.frame_count
        elif not (suffix == ".avi" or suffix in RAW_STREAM_SUFFIXES or is_truncated_matroska(self.path)):
            times_s = _read_packet_times_s(self.path)
            frame_count = len(times_s)
            if span_s := max(times_s, default=0) - min(times_s, default=0):  # older OpenCV gives packets no times
                return frame_count, span_s + 1 / self.fps
        return frame_count, frame_count / self.fps

    def grab_next_frame(self) -> bool:
        return any(self.capture.grab() for _ in range(MAX_CONSECUTIVE_BAD_FRAMES))

    def iter_frame_times_s(self) -> Iterator[float]:
        first_ms = self.capture.get(cv2.CAP_PROP_POS_MSEC)
        time_s = 0.0
        yield time_s
        while self.grab_next_frame():
            timestamp_s = (self.capture.get(cv2.CAP_PROP_POS_MSEC) - first_ms) / 1e3
            # Raw streams have no timestamps, and some decoders lose those of the last frames.
            time_s = timestamp_s if timestamp_s > time_s else time_s + 1 / self.fps
            yield time_s
        self.capture.release()  # its buffers and its index would add to the memory of whatever follows

    def retrieve_frame(self) -> np.ndarray:
        succeeded, frame = self.capture.retrieve()
        if not succeeded:
            raise InputError(f"Video {self.path} has a frame that cannot be decoded. Copy it again.")
        return frame


class Video:
    """One recording, in one file or in consecutive parts. Frames are rotated as the file's metadata specifies."""

    def __init__(self, path: Path, *later_parts: Path) -> None:
        self.path = path
        self.parts = (path, *later_parts)
        self._decoder = _FileDecoder(path)
        self.size_px = self._decoder.size_px
        self.fps = self._decoder.fps
        fourcc = int(self._decoder.capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(8, "little", signed=True)
        self.codec = fourcc.decode("ascii", "ignore").strip("\0 ")
        self.rotation_deg = round(self._decoder.capture.get(cv2.CAP_PROP_ORIENTATION_META))
        self.header_frame_count = 0
        part_durations_s = []
        for decoder in map(self._open_part, self.parts):
            frame_count, duration_s = decoder.measure_length()
            self.header_frame_count += frame_count
            part_durations_s.append(duration_s)
        *self.part_starts_s, self.header_duration_s = accumulate(part_durations_s, initial=0.0)
        self.frames_read = 0
        self.latest_s = 0.0
        self.gap_count = 0
        self.missing_s = 0.0

    def _open_part(self, path: Path) -> _FileDecoder:
        """Open a part on demand, because a 4K decoder holds hundreds of megabytes."""
        decoder = self._decoder if path is self.path else _FileDecoder(path)
        if decoder.size_px != self.size_px:
            raise InputError(f"Video {path} has another frame size than {self.path}. Pass the parts of one recording.")
        return decoder

    def iter_frame_times_s(self) -> Iterator[float]:
        """Advance through the frames once, yielding each frame's time relative to the first."""
        for path, start_s in zip(self.parts, self.part_starts_s, strict=True):
            self._decoder = self._open_part(path)
            if self.frames_read and start_s <= self.latest_s:
                start_s = self.latest_s + 1 / self.fps
            for part_time_s in self._decoder.iter_frame_times_s():
                interval_s = start_s + part_time_s - self.latest_s
                if interval_s > max(MIN_GAP_S, 2.5 / self.fps):
                    self.gap_count += 1
                    self.missing_s += interval_s
                self.latest_s = start_s + part_time_s
                self.frames_read += 1
                yield self.latest_s

    def retrieve_frame(self) -> np.ndarray:
        """Return the current frame, in BGR."""
        return self._decoder.retrieve_frame()

    @property
    def is_truncated(self) -> bool:
        """Whether the video ended well before the length in its header. Valid after all frames were read."""
        return self.frames_read < self.header_frame_count - 5 and self.latest_s < self.header_duration_s - 0.5


def open_video(*paths: Path) -> Video:
    """Open the parts of a recording, in the given order. A directory expands to its videos, in recording order."""
    parts = [part for path in paths for part in (list_video_parts(path) if path.is_dir() else [path])]
    if not parts:
        raise InputError(f"Directory {paths[0]} holds no video. Check the path.")
    if len({part.resolve() for part in parts}) < len(parts):
        raise InputError("A part of the video is given twice. Pass each once, in order.")
    return Video(*parts)


def count_frames(video: Video) -> tuple[int, float]:
    """Return the actual frame count and the last frame's time, by reading packets without decoding them."""
    frame_count = 0
    last_s = 0.0
    for path, start_s in zip(video.parts, video.part_starts_s, strict=True):
        times_s = sorted(_read_packet_times_s(path))
        if played_frames := read_played_frames(path):
            times_s = times_s[played_frames.leading_hidden_count :][: played_frames.frame_count]
        frame_count += len(times_s)
        if times_s:
            last_s = start_s + times_s[-1] - times_s[0]
    return frame_count, last_s


def _read_packet_times_s(path: Path) -> list[float]:
    capture = cv2.VideoCapture(_encode_path(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    times_s = []
    while capture.grab():
        times_s.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3)
    return times_s


def _encode_path(path: Path) -> str:
    """Return `path` as UTF-8 text. OpenCV crashes on a file name in any other encoding."""
    try:
        return os.fsencode(path.absolute()).decode()
    except UnicodeError as error:
        raise InputError(f"The path {str(path)!a} has characters that are not UTF-8. Rename it.") from error


def create_video_writer(path: Path, fps: float, size_px: tuple[int, int]) -> cv2.VideoWriter:
    """Create a writer of MPEG-4 part 2, the only encoder that every OpenCV build has."""
    writer = cv2.VideoWriter(_encode_path(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), fps, size_px)
    if not writer.isOpened():
        raise InputError(f"Cannot write the video {path}. Check the directory's permissions and free space.")
    return writer
