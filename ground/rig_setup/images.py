"""Images of a calibration target, from image files, directories of them, videos, or the rig's camera."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edge.common.errors import InputError
from edge.common.video import VIDEO_SUFFIXES, open_video
from edge.config.rig import Rig
from edge.preflight.camera import capture_camera_sample
from ground.datasets.images import IMAGE_SUFFIXES, read_image

MAX_FILE_COUNT = 500
MAX_FRAMES_PER_VIDEO = 120
MIN_FRAME_INTERVAL_S = 0.25


def read_target_images(sources: Sequence[Path]) -> Iterator[np.ndarray]:
    """Yield BGR images of one size, in the sensor's orientation: EXIF rotation is ignored."""
    expected_shape = None
    for path in _expand_sources(sources):
        for image in _read_frames(path):
            if expected_shape is None:
                expected_shape = image.shape
            if image.shape != expected_shape:
                raise InputError(
                    f"{path} is {image.shape[1]}x{image.shape[0]}, and the earlier images are "
                    f"{expected_shape[1]}x{expected_shape[0]}. Pass images of one size."
                )
            yield image


def capture_live_image(rig: Rig) -> np.ndarray:
    capture = capture_camera_sample(rig)
    if capture.error or capture.frame is None:
        raise InputError(f"No image file was passed, and the rig's camera delivered no frame. {capture.error}")
    return capture.frame


def _expand_sources(sources: Sequence[Path]) -> list[Path]:
    paths: list[Path] = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist. Check the path.")
        image_paths = [path for path in sorted(source.glob("[!.]*")) if path.suffix.lower() in IMAGE_SUFFIXES]
        if source.is_dir() and not image_paths:
            raise InputError(f"{source} contains no images. Pass a directory of JPEG or PNG files, or a video.")
        paths += image_paths or [source]
    if len(paths) > MAX_FILE_COUNT:
        raise InputError(f"There are {len(paths)} images. Pass at most {MAX_FILE_COUNT}; twenty are enough.")
    return paths


def _read_frames(path: Path) -> Iterator[np.ndarray]:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        yield read_image(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        return
    video = open_video(path)
    interval_s = max(video.header_frame_count / video.fps / MAX_FRAMES_PER_VIDEO, MIN_FRAME_INTERVAL_S)
    last_sample_s = -math.inf
    for time_s in video.iter_frame_times_s():
        if time_s - last_sample_s >= interval_s:
            last_sample_s = time_s
            yield video.retrieve_frame()
