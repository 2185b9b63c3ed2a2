"""Detection of takeoff and landing in a video, from the optical flow between nearby frames."""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from edge.common.video import Video
from models.spray.frame_classifier import downsample_frame, is_blank

T = TypeVar("T")
TRACKING_WIDTH_PX = 320
TRACKING_GAP_FRAMES = 4
MIN_CORNER_COUNT = 10
MIN_ZOOM_RATE_PER_S = 0.04
MIN_FLOW_WIDTHS_PER_S = 0.01


class CameraMotion(Enum):
    LEVEL = auto()  # also when it cannot be estimated
    VERTICAL = auto()
    STATIONARY = auto()
    BLANK = auto()


class MotionEstimate(NamedTuple):
    motion: CameraMotion
    flow_widths_per_s: complex  # of the image centre, as right + down * 1j, in frame widths


def map_level_frames(
    video: Video, stride: int, skipped_ranges_s: Sequence[tuple[float, float]], transform: Callable[[np.ndarray], T]
) -> tuple[list[T], int]:
    """Return `transform` of every `stride`th frame that is in level flight, and the count of those excluded."""
    results: list[T] = []
    motions: list[CameraMotion] = []
    skipped_count = 0
    reference_image = None  # of the latest sampled frame, until its motion is estimated
    reference_time_s = 0.0
    for index, time_s in enumerate(video.iter_frame_times_s()):
        if reference_image is not None and index % stride in (0, TRACKING_GAP_FRAMES):
            image = make_tracking_image(video.retrieve_frame())
            motions[-1] = estimate_motion(reference_image, image, time_s - reference_time_s).motion
            reference_image = None
        if index % stride:
            continue
        if any(start_s <= time_s <= end_s for start_s, end_s in skipped_ranges_s):
            skipped_count += 1
            continue
        frame = video.retrieve_frame()
        results.append(transform(frame))
        if is_blank_frame(frame):
            motions.append(CameraMotion.BLANK)
        else:
            # The previous motion applies if the video ends before this frame's can be estimated.
            motions.append(motions[-1] if motions else CameraMotion.LEVEL)
            reference_image = make_tracking_image(frame)
            reference_time_s = time_s
    level_results = [result for result, is_level in zip(results, _flag_level_flight(motions), strict=True) if is_level]
    return level_results, skipped_count + len(results) - len(level_results)


def is_blank_frame(frame: np.ndarray) -> bool:
    return is_blank(downsample_frame(frame, 8))


def make_tracking_image(frame: np.ndarray) -> np.ndarray:
    """Return a BGR `frame` in grey, `TRACKING_WIDTH_PX` wide."""
    scale = TRACKING_WIDTH_PX / frame.shape[1]
    return cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def estimate_motion(first_image: np.ndarray, second_image: np.ndarray, interval_s: float) -> MotionEstimate:
    """Fit a similarity transform to the corners tracked between two results of `make_tracking_image`."""
    corners = cv2.goodFeaturesToTrack(first_image, maxCorners=100, qualityLevel=0.01, minDistance=8)
    if corners is None or len(corners) < MIN_CORNER_COUNT:
        return MotionEstimate(CameraMotion.LEVEL, 0j)
    tracked_corners = cv2.calcOpticalFlowPyrLK(first_image, second_image, corners, corners.copy())[0]
    centre = np.array(first_image.shape[::-1], np.float32) / 2
    affine, inliers = cv2.estimateAffinePartial2D(corners - centre, tracked_corners - centre, ransacReprojThreshold=1.5)
    if affine is None or inliers.mean() < 0.5:
        return MotionEstimate(CameraMotion.LEVEL, 0j)
    zoom_rate_per_s = abs(math.log(math.hypot(affine[0, 0], affine[0, 1]) + 1e-9)) / interval_s
    flow_widths_per_s = complex(affine[0, 2], affine[1, 2]) / TRACKING_WIDTH_PX / interval_s
    if zoom_rate_per_s > max(MIN_ZOOM_RATE_PER_S, 2 * abs(flow_widths_per_s)):
        return MotionEstimate(CameraMotion.VERTICAL, flow_widths_per_s)
    if abs(flow_widths_per_s) < MIN_FLOW_WIDTHS_PER_S:
        return MotionEstimate(CameraMotion.STATIONARY, flow_widths_per_s)
    return MotionEstimate(CameraMotion.LEVEL, flow_widths_per_s)


def _flag_level_flight(motions: Sequence[CameraMotion]) -> list[bool]:
    """A hover counts as level flight, unless it adjoins a climb or a descent: then it is at the landing site."""
    flags: list[bool] = []
    for is_level, group in groupby(motions, lambda motion: motion is CameraMotion.LEVEL):
        segment = list(group)
        is_hover = CameraMotion.VERTICAL not in segment
        flags += [is_level or (is_hover and motion is CameraMotion.STATIONARY) for motion in segment]
    return flags
