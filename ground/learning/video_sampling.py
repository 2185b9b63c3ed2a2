"""Training cells from a video with labelled time ranges.

A frame at the edge of a plot shows both classes, so its time cannot label all of it. Only the strip of ground that
passes through the image centre is labelled, each point by the time at which it passes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge.common.video import Video
from ground.learning.level_flight import (
    TRACKING_GAP_FRAMES,
    CameraMotion,
    MotionEstimate,
    estimate_motion,
    is_blank_frame,
    make_tracking_image,
)
from ground.learning.preview import TrainingPreview
from ground.learning.time_ranges import TimeRanges
from ground.learning.training_set import (
    FOLD_COUNT,
    TOTAL_TILE_COUNT,
    Folds,
    distribute_regions,
    validate_image_scale,
    validate_video_complete,
)
from models.fit.cell_samples import (
    CLASS_LABELS,
    SAMPLING_GSD_M,
    TILE_SIDE_PX,
    UNSURE,
    RegionSamples,
    resample_labelled_image,
    sample_region,
)

MAX_FRAME_COUNT = 450
MAX_TILES_PER_FRAME = 12
STRIP_HALF_WIDTH_M = 0.5
MAX_STRIP_HALF_LENGTH_M = 2.0
TIME_TOLERANCE_S = 1e-6


class _LabelledFrame(NamedTuple):
    frame_index: int
    time_s: float
    label: int
    image: np.ndarray


def sample_video_folds(
    video: Video, time_ranges: TimeRanges, gsd_m: float, stride: int, preview: TrainingPreview
) -> tuple[Folds, int]:
    """Return folds of consecutive frames of each class, and the count of takeoff, landing and blank frames."""
    validate_image_scale(math.prod(video.size_px), gsd_m)
    duration_s = video.header_duration_s or time_ranges.end_s
    class_durations_s = [
        sum(max(min(end_s, duration_s) - start_s, 0) for start_s, end_s in time_ranges.get_spans_s(label))
        for label in CLASS_LABELS
    ]
    intervals_s = [max(stride / video.fps, 2 * seconds / MAX_FRAME_COUNT) for seconds in class_durations_s]
    rng = np.random.default_rng(0)
    excluded_count = 0
    regions_by_class: list[list[RegionSamples]] = [[], []]
    for frame, estimate in _iterate_labelled_frames(video, time_ranges, intervals_s):
        if estimate.motion is CameraMotion.VERTICAL or is_blank_frame(frame.image):
            excluded_count += 1
            continue
        interval_s = intervals_s[frame.label]
        image, _ = resample_labelled_image(_crop_centre(frame.image, gsd_m), np.zeros((1, 1), np.uint8), gsd_m)
        flow_m_s = estimate.flow_widths_per_s * video.size_px[0] * gsd_m
        mask = _build_strip_mask(image.shape[:2], time_ranges, frame.time_s, interval_s, flow_m_s)
        preview.add_region(image, mask)
        tile_count = math.ceil(TOTAL_TILE_COUNT / 2 * interval_s / max(class_durations_s[frame.label], 1e-3))
        regions_by_class[frame.label].append(sample_region(image, mask, min(tile_count, MAX_TILES_PER_FRAME), rng))
    validate_video_complete(video)
    time_ranges.validate_duration(video.latest_s)
    folds: Folds = [[] for _ in range(FOLD_COUNT)]
    for regions in regions_by_class:
        distribute_regions(regions, folds)
    return folds, excluded_count


def _iterate_labelled_frames(
    video: Video, time_ranges: TimeRanges, intervals_s: list[float]
) -> Iterator[tuple[_LabelledFrame, MotionEstimate]]:
    """Yield a frame every `intervals_s[label]`, once a later frame has given its motion."""
    last_sample_s = -math.inf
    pending_frame = None
    for index, time_s in enumerate(video.iter_frame_times_s()):
        elapsed_s = time_s - last_sample_s
        may_sample_again = elapsed_s >= min(intervals_s) - TIME_TOLERANCE_S
        if pending_frame and (index == pending_frame.frame_index + TRACKING_GAP_FRAMES or may_sample_again):
            first_image = make_tracking_image(pending_frame.image)
            yield pending_frame, estimate_motion(first_image, make_tracking_image(video.retrieve_frame()), elapsed_s)
            pending_frame = None
        label = int(time_ranges.get_labels(np.array(time_s)))
        if label != UNSURE and elapsed_s >= intervals_s[label] - TIME_TOLERANCE_S:
            last_sample_s = time_s
            pending_frame = _LabelledFrame(index, time_s, label, video.retrieve_frame())


def _crop_centre(image: np.ndarray, gsd_m: float) -> np.ndarray:
    """Return the part of `image` that a tile centred on the strip can cover."""
    radius_px = round((MAX_STRIP_HALF_LENGTH_M + TILE_SIDE_PX * SAMPLING_GSD_M) / gsd_m)
    height, width = image.shape[:2]
    top = max(height // 2 - radius_px, 0)
    left = max(width // 2 - radius_px, 0)
    return image[top : height - top, left : width - left]


def _build_strip_mask(
    shape: tuple[int, ...], time_ranges: TimeRanges, time_s: float, interval_s: float, flow_m_s: complex
) -> np.ndarray:
    """Label the strip along `flow_m_s` (right + down * 1j) through the centre of a frame at `time_s`.

    The strip ends where that of the next frame begins, so held-out frames share no labelled ground with the others.
    """
    down_m, right_m = ((np.arange(side_px) - (side_px - 1) / 2) * SAMPLING_GSD_M for side_px in shape)
    speed_m_s = abs(flow_m_s)
    offsets_m = (right_m + 1j * down_m[:, None]) * np.exp(-1j * np.angle(-flow_m_s))  # along + across track * 1j
    half_length_m = min(max(speed_m_s * interval_s / 2, STRIP_HALF_WIDTH_M), MAX_STRIP_HALF_LENGTH_M)
    is_in_strip = (np.abs(offsets_m.real) <= half_length_m) & (np.abs(offsets_m.imag) <= STRIP_HALF_WIDTH_M)
    delays_s = np.clip(offsets_m.real[is_in_strip] / max(speed_m_s, 1e-6), -interval_s / 2, interval_s / 2)
    rounding_error_s = 0.5 if time_ranges.has_only_integer_seconds else 0.05
    mask = np.full(shape, UNSURE, np.uint8)
    mask[is_in_strip] = time_ranges.get_labels(time_s + delays_s, margin_s=rounding_error_s)
    return mask
