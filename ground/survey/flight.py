"""Selection of the keyframes of a scouting flight, from a video, photographs or a flight record."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from calibration.geometry.camera import Camera
from calibration.geometry.geodesy import LocalFrame
from calibration.solvers.motion_model import PoseInterpolator
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.config.rig_file import load_rig
from edge.perception.cell_map import MAX_DUPLICATE_DIFFERENCE, THUMBNAIL_SIZE_PX
from edge.recording.reader import FlightRecord, is_flight_record
from edge.recording.schema import ControlStep
from firmware_bridge.events import Position
from ground.footage.loader import Footage, FootageSources, has_log, open_footage
from ground.footage.optical_flow import adapt_camera_to_gimbal, build_pose_interpolator, get_trajectory_origin
from ground.footage.photo_sequence import PhotoSequence
from ground.reports.record_analysis import decode_recorded_frame, read_steps_and_frames
from ground.survey.frame_footprint import FrameFootprint
from models.spray.frame_classifier import downsample_frame, is_blank

VIEWS_PER_CELL = 6  # While the cell crosses the frame.
MAX_DISTANCE_M = 10_000  # From the flight's origin.

ProgressCallback = Callable[[int, int], None]  # Takes the completed count and the total count.


class CandidateFrame(NamedTuple):
    footprint: FrameFootprint | None  # None if the log has no pose at the frame's time.
    decode_image: Callable[[], np.ndarray]  # Called only for keyframes.


@dataclass
class SurveyFlight:
    """A single-pass source of frames. `warnings` and `keyframe_count` are complete once it is exhausted."""

    name: str
    origin: LocalFrame
    candidates: Iterator[CandidateFrame]
    expected_frame_count: int = 0  # 0 if unknown.
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    keyframe_count: int = 0

    def iterate_keyframes(self, report_progress: ProgressCallback) -> Iterator[tuple[FrameFootprint, np.ndarray]]:
        """Yield the footprint and BGR image of each valid frame that has moved far enough from the previous one."""
        previous_footprint: FrameFootprint | None = None
        previous_thumbnail: np.ndarray | None = None
        frame_count = 0
        missing_pose_count = 0
        invalid_image_count = 0
        for footprint, decode_image in self.candidates:
            frame_count += 1
            report_progress(frame_count, self.expected_frame_count)
            if footprint is None:
                missing_pose_count += 1
                continue
            if not footprint.is_usable:
                continue
            if previous_footprint and footprint.compute_displacement(previous_footprint) < 1 / VIEWS_PER_CELL:
                continue
            frame = decode_image()
            thumbnail = cv2.resize(frame, THUMBNAIL_SIZE_PX, interpolation=cv2.INTER_NEAREST)
            is_frozen = previous_thumbnail is not None and _is_duplicate(previous_thumbnail, thumbnail)
            previous_footprint = footprint
            previous_thumbnail = thumbnail
            if is_frozen or is_blank(downsample_frame(thumbnail, 8)):
                invalid_image_count += 1
            else:
                self.keyframe_count += 1
                yield footprint, frame
        if missing_pose_count > frame_count / 100:
            self.warnings.append(
                f"{missing_pose_count} of {frame_count} frames were ignored, because the log has no pose for them."
            )
        if invalid_image_count:
            self.warnings.append(f"{invalid_image_count} frames were ignored as black, overexposed or frozen.")


def _is_duplicate(previous_thumbnail: np.ndarray, thumbnail: np.ndarray) -> bool:
    return bool(
        cv2.norm(previous_thumbnail, thumbnail, cv2.NORM_L1) < MAX_DUPLICATE_DIFFERENCE * previous_thumbnail.size
    )


def open_flight(sources: FootageSources, rig_path: Path | None) -> SurveyFlight:
    path = sources.videos[0]
    if is_flight_record(path):
        if rig_path or sources != FootageSources(sources.videos[:1]):
            raise InputError(
                "A flight record contains its own log, timing and rig. Pass it alone, without options for those."
            )
        return _open_record_flight(FlightRecord(path))
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not has_log(sources):
        raise InputError("Mapping a video needs the flight's log. Pass --log.")
    if not rig_path:
        raise InputError("Mapping frames needs the camera's geometry. Pass the rig file with --config.")
    rig = load_rig(rig_path)
    return _open_footage_flight(open_footage(sources, rig), rig, is_photo_sequence=sources.is_photo_sequence)


def _open_footage_flight(footage: Footage, rig: Rig, is_photo_sequence: bool) -> SurveyFlight:
    video = footage.video
    track = footage.segment.build_trajectory(height_from=footage.rig.spray.height_from)
    camera = adapt_camera_to_gimbal(track, rig.camera.build_camera(*video.size_px))
    compute_footprint = partial(_compute_footprint, camera, build_pose_interpolator(track))
    warnings: list[str] = []

    def iterate_video_frames() -> Iterator[CandidateFrame]:
        for time_s in video.iter_frame_times_s():
            yield CandidateFrame(compute_footprint(footage.first_frame_boot_s + time_s), video.retrieve_frame)
        if video.is_truncated:
            warnings.append(f"The video is truncated: it has {video.frames_read} of {video.header_frame_count} frames.")

    def iterate_photos(photos: PhotoSequence) -> Iterator[CandidateFrame]:
        for index, boot_s in enumerate(photos.at_s):
            yield CandidateFrame(compute_footprint(boot_s), partial(photos.read_frame, index))

    if is_photo_sequence:
        # `video` synthesizes frames between the photographs for replay. Here each photograph is one view.
        photos = PhotoSequence(video.path)
        candidates = iterate_photos(photos)
        frame_count = len(photos.at_s)
    else:
        candidates = iterate_video_frames()
        frame_count = video.header_frame_count
    assumptions = [message for topic, message in footage.segment.assumptions.items() if topic != "photographs"]
    return SurveyFlight(video.path.name, get_trajectory_origin(track), candidates, frame_count, assumptions, warnings)


def _compute_footprint(camera: Camera, interpolate_poses: PoseInterpolator, boot_s: float) -> FrameFootprint | None:
    """Return None if there is no valid pose at `boot_s`."""
    (north_m, east_m), height_m, _, rotation = [values[0] for values in interpolate_poses(np.array([boot_s]))]
    if not (math.isfinite(height_m + rotation.sum()) and math.hypot(north_m, east_m) < MAX_DISTANCE_M):
        return None
    roll_rad = math.atan2(rotation[2, 1], rotation[2, 2])
    pitch_rad = -math.asin(rotation[2, 0])
    yaw_rad = math.atan2(rotation[1, 0], rotation[0, 0])
    return FrameFootprint(
        camera, camera.compute_pixel_from_ground(north_m, east_m, height_m, (roll_rad, pitch_rad, yaw_rad))
    )


def _open_record_flight(record: FlightRecord) -> SurveyFlight:
    """The homographies were computed in flight, relative to the job's origin, or else to the first position."""
    events = (event for entry in record if isinstance(entry, ControlStep) for event in entry.events)
    first_position = next((event for event in events if isinstance(event, Position)), None)
    if first_position is None:
        raise InputError(f"Record {record.path} contains no position. Pass the record of a flight with a GPS fix.")
    warnings: list[str] = []

    def iterate_recorded_frames() -> Iterator[CandidateFrame]:
        for entry in read_steps_and_frames(record):
            if not isinstance(entry, tuple):
                continue
            frame, request = decode_recorded_frame(*entry, record.header.perception_spec.size_px[0])
            camera = record.rig.camera.build_camera(frame.shape[1], frame.shape[0])
            homography = request.pixel_from_ground
            yield CandidateFrame(None if homography is None else FrameFootprint(camera, homography), frame.view)
        if not record.is_complete:
            warnings.append("The record is truncated, so the end of the flight may be missing.")

    origin = record.job.origin if record.job else LocalFrame(first_position.lat_deg, first_position.lon_deg)
    return SurveyFlight(record.path.name, origin, iterate_recorded_frames(), warnings=warnings)
