"""Estimation of the boot time of a video's first frame, from the image motion."""

from collections.abc import Iterable
from typing import NamedTuple

from calibration.geometry.camera import Camera
from calibration.solvers.motion_model import FramePairs, PointMatches
from calibration.solvers.time_offset import (
    MIN_CANDIDATE_SEPARATION_S,
    MIN_CONFIDENCE,
    PredictedMotion,
    TimeAlignment,
    estimate_time_offset,
)
from edge.common.errors import InputError
from edge.common.video import Video
from edge.config.rig import CameraSettings
from firmware_bridge.logs import Trajectory
from ground.footage.optical_flow import GroundTracker, adapt_camera_to_gimbal, build_pose_interpolator, track_video

MIN_FRAME_PAIRS = 15
# The duration of moving video that an attempt uses. It doubles after each inconclusive attempt.
INITIAL_WINDOW_S = 20.0
MAX_WINDOW_S = 640.0
EARLY_STOP_CONFIDENCE = 0.85
MAX_LOG_DURATION_S = 24 * 3600.0


class VideoSync(NamedTuple):
    first_frame_boot_s: float
    confidence: float  # from MIN_CONFIDENCE to 1


def synchronize_video(video: Video, trajectory: Trajectory, settings: CameraSettings) -> VideoSync:
    """This consumes frames of `video`, so reopen it for playback."""
    tracker = GroundTracker(settings, video.size_px)
    alignment = align_matches(track_video(video, tracker), trajectory, tracker.camera)
    return VideoSync(round(alignment.mount.offset_s, 3), round(alignment.confidence, 2))


def align_matches(point_matches: Iterable[PointMatches], trajectory: Trajectory, camera: Camera) -> TimeAlignment:
    """Consume `point_matches` until the offset is unambiguous. Raise `InputError` if it never is."""
    pose_times_s = trajectory.boot_s[trajectory.has_pose]
    if len(pose_times_s) < 2 or pose_times_s[-1] - pose_times_s[0] > MAX_LOG_DURATION_S:
        raise _build_sync_error("the log lacks attitude or height, or spans more than a day", "Use another log")
    span_s = pose_times_s[0], pose_times_s[-1]
    prediction = PredictedMotion(
        adapt_camera_to_gimbal(trajectory, camera), build_pose_interpolator(trajectory), span_s
    )
    window: list[PointMatches] = []
    window_s = INITIAL_WINDOW_S
    for matches in point_matches:
        window.append(matches)
        if matches.times_s[1] - window[0].times_s[0] >= window_s and len(window) >= MIN_FRAME_PAIRS:
            alignment = estimate_time_offset(prediction, FramePairs.from_matches(window))
            if window_s >= MAX_WINDOW_S or (alignment and alignment.confidence >= EARLY_STOP_CONFIDENCE):
                return _validate_alignment(alignment)
            window_s *= 2
    if len(window) < MIN_FRAME_PAIRS:
        raise _build_sync_error("it shows too little moving ground", "Use footage that includes a turn")
    return _validate_alignment(estimate_time_offset(prediction, FramePairs.from_matches(window)))


def _validate_alignment(alignment: TimeAlignment | None) -> TimeAlignment:
    if alignment is None:
        raise _build_sync_error("the log has too little airborne time", "Check that both are from the same flight")
    if alignment.confidence >= MIN_CONFIDENCE:
        return alignment
    best_s = alignment.mount.offset_s
    runner_up_s = alignment.runner_up_offset_s
    score = f"confidence {alignment.confidence:.2f}"
    if alignment.explained_fraction >= MIN_CONFIDENCE and abs(runner_up_s - best_s) > MIN_CANDIDATE_SEPARATION_S:
        raise _build_sync_error(
            f"the flight repeats itself, and the offsets {best_s:.1f} s and {runner_up_s:.1f} s fit equally ({score})",
            "Use footage that includes the takeoff or more lanes",
        )
    raise _build_sync_error(
        f"no time offset fits its motion well ({score}), as with a hover, a straight line or another flight",
        "Check the rig's camera, and that both are from the same flight and include a turn",
    )


def _build_sync_error(reason: str, hint: str) -> InputError:
    return InputError(
        f"The video cannot be synchronized with the log: {reason}. "
        f"{hint}, or pass the boot time of the first frame as --first-frame-at."
    )
