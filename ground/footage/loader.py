"""Opening of a user's footage with its log: selection of the log segment, synchronization, and missing data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calibration.geometry.camera import Vector
from edge.common.errors import InputError
from edge.common.video import Video, open_video
from edge.common.video_files import RAW_STREAM_SUFFIXES, find_subtitles, list_video_parts
from edge.config.rig import Rig
from firmware_bridge.logs import FlightLog, LogSegment, open_log
from firmware_bridge.logs.subtitles import read_subtitles
from firmware_bridge.logs.time_series import EMPTY_SERIES, TimeSeries
from ground.footage.optical_flow import GroundTracker, track_video
from ground.footage.photo_sequence import PHOTO_ASSUMPTION, PhotoSequence, PhotoVideo
from ground.footage.time_sync import VideoSync, synchronize_video
from ground.footage.visual_odometry import apply_visual_odometry, needs_visual_odometry

MIN_CONFIDENCE_MARGIN = 0.05  # of the best log segment over the second best
MIN_FLIGHT_SPEED_M_S = 1
MAX_TRUNCATED_MESSAGE_BYTES = 255  # a power loss can leave this much of the last message, which is not corruption
WARNED_ASSUMPTION_TOPICS = "rangefinder", "rounding"
NO_RANGEFINDER_ASSUMPTION = (
    "The log has no rangefinder, so height is above the takeoff point, and the field was assumed level with it."
)


@dataclass(frozen=True)
class FootageSources:
    """The command-line inputs that describe the footage of one flight."""

    videos: Sequence[Path]  # the parts of one video, or one directory of parts or of geotagged images
    log: Path | None = None
    first_frame_boot_s: float | None = None
    height_m: float | None = None
    fixed_camera: bool = False

    @property
    def is_photo_sequence(self) -> bool:
        return len(self.videos) == 1 and self.videos[0].is_dir() and not list_video_parts(self.videos[0])


@dataclass(frozen=True)
class Footage:
    video: Video | PhotoVideo  # positioned at its first frame
    log: FlightLog
    segment: LogSegment  # the log segment that covers the video
    first_frame_boot_s: float
    sync: VideoSync | None  # None unless `first_frame_boot_s` was estimated
    rig: Rig  # with a height source that the log provides

    @property
    def assumptions(self) -> list[str]:
        return list(self.segment.assumptions.values())

    def release_telemetry(self) -> "Footage":
        """Return a copy with only the part of the log that this class's methods read, to free the rest."""
        position_times = TimeSeries(self.segment.position.at_s, np.empty((len(self.segment.position), 0)))
        segment = LogSegment(position_times, view=self.segment.view, assumptions=self.segment.assumptions)
        return replace(self, log=replace(self.log, segments=[segment]), segment=segment)

    def interpolate_view_rad(self, video_s: float) -> Vector | None:
        """Return the gimbal's view angles at a time in the video, or None if there is no gimbal."""
        if not len(self.segment.view):
            return None
        boot_s = np.array([self.first_frame_boot_s + video_s])
        roll_rad, pitch_rad, yaw_rad = self.segment.view.interpolate_at(boot_s, math.tau)[0].tolist()
        return roll_rad, pitch_rad, yaw_rad

    def collect_warnings(self) -> list[str]:
        """Report where the log does not cover the video. Call this after playback."""
        video_duration_s = self.video.latest_s
        log_start_s, log_end_s = (boot_s - self.first_frame_boot_s for boot_s in self.segment.span_s)
        tolerance_s = 0.5 + min(self.segment.position.period_s, 1)
        messages = []
        if log_end_s < video_duration_s - tolerance_s:
            messages.append(
                f"The log ends {max(log_end_s, 0):.1f} s into a video of {video_duration_s:.1f} s, so the valve is "
                "closed from there. The log is truncated, or --first-frame-at is wrong."
            )
        elif self.log.corrupt_byte_count > MAX_TRUNCATED_MESSAGE_BYTES:
            messages.append(f"The log is corrupt: {self.log.corrupt_byte_count} bytes were skipped.")
        if log_start_s > tolerance_s:
            messages.append(f"The log begins {log_start_s:.1f} s into the video, so the valve is closed until then.")
        gaps_s = self.compute_log_gaps_s()
        if gaps_s:
            messages.append(
                f"Gaps in the log's positions: {len(gaps_s)}, {sum(gaps_s):.1f} s in total, with the valve closed."
            )
        messages += [
            self.segment.assumptions[topic] for topic in WARNED_ASSUMPTION_TOPICS if topic in self.segment.assumptions
        ]
        return messages

    def compute_log_gaps_s(self) -> list[float]:
        """Return the duration of each gap in the log's positions, clipped to the video played so far."""
        video_times_s = np.clip(self.segment.position.at_s - self.first_frame_boot_s, 0, self.video.latest_s)
        return [gap_s for gap_s in np.diff(video_times_s)[self.segment.position.gap_mask].tolist() if gap_s]


def has_log(sources: FootageSources) -> bool:
    """Test for an explicit log, geotagged images, or subtitles beside or inside the video."""
    video_paths = [part for path in sources.videos for part in (list_video_parts(path) if path.is_dir() else [path])]
    return bool(sources.log or sources.is_photo_sequence or any(map(find_subtitles, video_paths)))


def open_footage(sources: FootageSources, rig: Rig) -> Footage:
    if sources.is_photo_sequence:
        return _open_photo_footage(sources, rig)
    video = open_video(*sources.videos)
    for part in video.parts:
        if part.suffix.lower() in RAW_STREAM_SUFFIXES:
            raise InputError(
                f"Video {part} is a raw stream with no timestamps, so it cannot be synchronized with a log. "
                "Remux it at its true frame rate: ffmpeg -r FPS -i RAW -c copy VIDEO.mp4"
            )
    log = open_log(sources.log, rig.link.system_id) if sources.log else _read_video_subtitles(video)
    segments = [_apply_source_options(segment, sources) for segment in log.require_segments()]
    sync = None
    if sources.first_frame_boot_s is None and log.kind != "srt":
        segment, sync = _select_segment_by_motion(video, segments, rig)
        first_frame_boot_s = sync.first_frame_boot_s
        segment = segment.add_assumption(
            "sync",
            f"The first frame was at boot time {first_frame_boot_s} s, "
            f"by the ground's motion (confidence {sync.confidence}).",
        )
    else:
        first_frame_boot_s = sources.first_frame_boot_s or 0.0
        video_end_s = first_frame_boot_s + (video.header_duration_s or math.inf)
        segment = _select_segment_by_overlap(log, segments, first_frame_boot_s, video_end_s)
    if needs_visual_odometry(segment):
        tracker = GroundTracker(rig.camera, video.size_px)
        point_matches = list(track_video(Video(*video.parts), tracker))
        segment = apply_visual_odometry(segment, tracker.camera, point_matches, first_frame_boot_s)
    if len(video.parts) > 1:
        part_names = ", ".join(part.name for part in video.parts)
        segment = segment.add_assumption("parts", f"These video parts were assumed contiguous: {part_names}.")
    segment, rig = _resolve_height_source(log, segment, rig)
    return Footage(video, log, segment, first_frame_boot_s, sync, rig)


def open_longest_segment(log_path: Path, rig: Rig, height_m: float | None) -> tuple[LogSegment, Rig]:
    """Return the longest boot of a log that has no video, and the rig with the height source that it supports."""
    log = open_log(log_path, rig.link.system_id)
    segments = log.require_segments()
    segment = max(segments, key=lambda each: each.span_s[1] - each.span_s[0])
    if len(segments) > 1:
        segment = segment.add_assumption("boot", f"Only the longest of the log's {len(segments)} boots was replayed.")
    segment = _apply_source_options(segment, FootageSources((), log_path, height_m=height_m, fixed_camera=True))
    return _resolve_height_source(log, segment, rig)


def _open_photo_footage(sources: FootageSources, rig: Rig) -> Footage:
    if sources.log or sources.first_frame_boot_s is not None:
        raise InputError("Photographs contain their own times and positions. Leave out --log and --first-frame-at.")
    log = open_log(sources.videos[0])
    photos = PhotoSequence(sources.videos[0])
    segment = _apply_source_options(log.require_segments()[0], sources).add_assumption("photographs", PHOTO_ASSUMPTION)
    if needs_visual_odometry(segment):
        tracker = GroundTracker(rig.camera, photos.size_px)
        point_matches = list(photos.track_ground(tracker))
        segment = apply_visual_odometry(segment, tracker.camera, point_matches, first_frame_boot_s=0)
    segment, rig = _resolve_height_source(log, segment, rig)
    video = PhotoVideo(photos, segment.build_trajectory(), rig.camera)
    return Footage(video, log, segment, first_frame_boot_s=0.0, sync=None, rig=rig)


def _read_video_subtitles(video: Video) -> FlightLog:
    parts = zip(map(find_subtitles, video.parts), video.part_starts_s, strict=True)
    return read_subtitles([(path, start_s) for path, start_s in parts if path])


def _apply_source_options(segment: LogSegment, sources: FootageSources) -> LogSegment:
    """Apply --fixed-camera and --height."""
    if sources.fixed_camera:
        segment = replace(segment, view=EMPTY_SERIES)
    elif len(segment.view):
        segment = segment.add_assumption(
            "gimbal", "The camera was on the log's gimbal, whose angles replace the rig's."
        )
    if sources.height_m is None:
        return segment
    heights = TimeSeries.from_columns(segment.position.at_s, np.full(len(segment.position), sources.height_m))
    return replace(segment, above_home=heights, ranges=EMPTY_SERIES).add_assumption(
        "height", f"The aircraft flew {sources.height_m:g} m above the ground throughout, as stated by --height."
    )


def _resolve_height_source(log: FlightLog, segment: LogSegment, rig: Rig) -> tuple[LogSegment, Rig]:
    """Switch the rig to the height above home, unless both the rig and the log have a rangefinder."""
    rig_uses_rangefinder = rig.spray.height_from == "rangefinder"
    if rig_uses_rangefinder and len(segment.ranges):
        return segment, rig
    if not len(segment.above_home):
        raise InputError(
            f"Log {log.path} has no height above the ground, and the image moves too little to estimate it. "
            "Pass --height."
        )
    if rig_uses_rangefinder and "height" not in segment.assumptions:
        segment = segment.add_assumption("rangefinder", NO_RANGEFINDER_ASSUMPTION)
    return segment, rig.model_copy(update={"spray": rig.spray.model_copy(update={"height_from": "home"})})


def _select_segment(segments: list[LogSegment], index: int) -> LogSegment:
    """Return the segment at `index`, and record the choice if there are several."""
    if len(segments) == 1:
        return segments[index]
    return segments[index].add_assumption(
        "boot", f"The video is of boot {index + 1} of the {len(segments)} in the log."
    )


def _select_segment_by_overlap(
    log: FlightLog, segments: list[LogSegment], video_start_s: float, video_end_s: float
) -> LogSegment:
    spans_s = [segment.span_s for segment in segments]
    overlaps_s = [min(end_s, video_end_s) - max(start_s, video_start_s) for start_s, end_s in spans_s]
    if max(overlaps_s) <= 0:
        span_list = " and ".join(f"{start_s:.1f} to {end_s:.1f} s" for start_s, end_s in spans_s[:5])
        raise InputError(
            f"The video starts at boot time {video_start_s:g} s and does not overlap log {log.path}, which covers "
            f"{span_list}. Check --first-frame-at, and that both are from the same flight."
        )
    return _select_segment(segments, overlaps_s.index(max(overlaps_s)))


def _select_segment_by_motion(video: Video, segments: list[LogSegment], rig: Rig) -> tuple[LogSegment, VideoSync]:
    """Synchronize with each segment in which the aircraft moved. If all fail, raise the longest one's error."""
    candidate_indices = [index for index, segment in enumerate(segments) if _has_horizontal_flight(segment)] or [0]
    candidate_indices.sort(key=lambda index: -len(segments[index].position))
    sync_by_index = {}
    errors = []
    for index in candidate_indices:
        try:
            sync_by_index[index] = synchronize_video(
                Video(*video.parts), segments[index].build_trajectory(), rig.camera
            )
        except InputError as error:
            errors.append(error)
    if not sync_by_index:
        raise errors[0]
    best_index, *other_indices = sorted(sync_by_index, key=lambda index: -sync_by_index[index].confidence)
    best_sync = sync_by_index[best_index]
    if other_indices and best_sync.confidence - sync_by_index[other_indices[0]].confidence < MIN_CONFIDENCE_MARGIN:
        raise InputError(
            f"The video fits boots {best_index + 1} and {other_indices[0] + 1} of the log equally. "
            "Pass a log of only its flight, or the boot time of the first frame as --first-frame-at."
        )
    return _select_segment(segments, best_index), best_sync


def _has_horizontal_flight(segment: LogSegment) -> bool:
    north_m_s, east_m_s, _ = segment.velocity.values.T
    return bool((np.hypot(north_m_s, east_m_s) > MIN_FLIGHT_SPEED_M_S).any())
