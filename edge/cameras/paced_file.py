"""The `file` backend: a video played in real time in a loop. Frames are dropped when the reader is slow."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from edge.cameras.frames import (
    CameraSettingsError,
    FrameSize,
    resize_frame,
    validate_aspect_ratio,
    validate_locks_disabled,
)
from edge.common.errors import InputError
from edge.common.video import Video
from edge.config.rig import CameraSettings


class VideoFileCamera:
    """A `FrameSource` whose playback starts at the first `read`."""

    def __init__(self, path: Path, size_px: FrameSize) -> None:
        try:
            video = Video(path)
        except InputError as error:
            raise CameraSettingsError(str(error)) from error
        self._camera_name = f"Video {path}"
        validate_aspect_ratio((video.size_px[0], video.size_px[1]), size_px, self._camera_name)
        self._frames = _loop_video(video)
        self._size_px = size_px
        self._start_s: float | None = None

    def read(self) -> tuple[np.ndarray, float]:
        request_s = time.monotonic()
        if self._start_s is None:
            self._start_s = request_s
        video, playback_s = next(self._frames)
        while self._start_s + playback_s + 1 / video.fps <= request_s:
            video, playback_s = next(self._frames)
        # Convert before the frame is due, so that the conversion does not count as camera latency.
        frame = resize_frame(video.retrieve_frame(), self._size_px, self._camera_name)
        due_s = self._start_s + playback_s
        time.sleep(max(due_s - time.monotonic(), 0))
        return frame, due_s

    def close(self) -> None:
        self._frames.close()


def _loop_video(video: Video) -> Generator[tuple[Video, float], None, None]:
    """Yield the video positioned at each frame, with the playback time in seconds, indefinitely."""
    loop_start_s = 0.0
    while True:
        for timestamp_s in video.iter_frame_times_s():
            yield video, loop_start_s + timestamp_s
        loop_start_s += video.latest_s + 1 / video.fps
        # Reopen instead of seeking, because raw streams are not seekable.
        video = Video(video.path)


@contextmanager
def open_file(settings: CameraSettings) -> Iterator[VideoFileCamera]:
    if not settings.source:
        raise CameraSettingsError("camera.source is empty. For the file backend, set it to the path of a video.")
    validate_locks_disabled(settings, "A video file", "Disable the locks for the file backend.")
    with closing(VideoFileCamera(Path(settings.source).expanduser(), settings.size_px)) as camera:
        yield camera
