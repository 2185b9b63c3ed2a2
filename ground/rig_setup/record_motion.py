"""Extraction of the image motion and the trajectory from a flight record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibration.geometry.camera import Camera
from calibration.solvers.motion_model import PointMatches
from edge.config.rig import CameraSettings
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from firmware_bridge.events import Attitude, Position, RangefinderReading
from firmware_bridge.logs import LogSegment, Trajectory
from firmware_bridge.logs.time_series import TimeSeries
from ground.footage.optical_flow import MAX_FRAME_INTERVAL_S, GroundTracker
from ground.reports.record_analysis import decode_recorded_frame, read_steps_and_frames

MIN_SPEED_M_S = 0.3
MAX_SAMPLE_FRAMES = 24


@dataclass(frozen=True)
class RecordedMotion:
    """Times are seconds since the record's first control step."""

    point_matches: list[PointMatches]
    trajectory: Trajectory
    camera: Camera  # at the tracking resolution
    sample_frames: list[np.ndarray]  # the first `MAX_SAMPLE_FRAMES` in which the ground moved


class _TelemetryBuffer:
    def __init__(self) -> None:
        self.positions: list[Position] = []
        self.attitudes: list[Attitude] = []
        self.ranges: list[RangefinderReading] = []

    @property
    def is_moving(self) -> bool:
        return bool(self.positions) and math.hypot(*self.positions[-1].velocity_m_s[:2]) >= MIN_SPEED_M_S

    def add_events(self, step: ControlStep) -> None:
        for event in step.events:
            if isinstance(event, Position):
                self.positions.append(event)
            elif isinstance(event, Attitude):
                self.attitudes.append(event)
            elif isinstance(event, RangefinderReading):
                self.ranges.append(event)

    def build_segment(self, start_s: float) -> LogSegment:
        def build_series(
            events: Sequence[Position | Attitude | RangefinderReading], values: Sequence[object]
        ) -> TimeSeries:
            return TimeSeries.from_columns(np.array([event.at_s for event in events]) - start_s, np.array(values))

        return LogSegment(
            position=build_series(self.positions, [(event.lat_deg, event.lon_deg) for event in self.positions]),
            above_home=build_series(self.positions, [event.above_home_m for event in self.positions]),
            velocity=build_series(self.positions, [event.velocity_m_s for event in self.positions]),
            attitude=build_series(self.attitudes, [event.angles_rad for event in self.attitudes]),
            ranges=build_series(self.ranges, [event.slant_m for event in self.ranges]),
        )


def read_recorded_motion(record: FlightRecord, settings: CameraSettings, max_frame_pairs: int) -> RecordedMotion | None:
    """Track the ground in the recorded frames. Return None if it never moves, or if the record has no attitude."""
    size_px = record.header.perception_spec.size_px
    tracker = GroundTracker(settings, size_px)
    telemetry = _TelemetryBuffer()
    start_s = math.nan
    previous_time_s = -math.inf
    point_matches: list[PointMatches] = []
    sample_frames: list[np.ndarray] = []
    for entry in read_steps_and_frames(record):
        if isinstance(entry, ControlStep):
            if math.isnan(start_s):
                start_s = entry.now_s
            telemetry.add_events(entry)
        if not isinstance(entry, tuple) or not telemetry.is_moving:
            continue
        recorded_frame, request = entry
        time_s = request.frame.exposed_s - start_s
        if time_s - previous_time_s < MAX_FRAME_INTERVAL_S:
            continue
        if len(point_matches) == max_frame_pairs:
            break
        previous_time_s = time_s
        frame, _ = decode_recorded_frame(recorded_frame, request, size_px[0])
        matches = tracker.track_frame(time_s, frame, reuse_motion=False)
        if matches:
            point_matches.append(matches)
            if len(sample_frames) < MAX_SAMPLE_FRAMES:
                sample_frames.append(frame)
    if not (point_matches and telemetry.attitudes):
        return None
    trajectory = telemetry.build_segment(start_s).build_trajectory(record.rig.spray.height_from)
    return RecordedMotion(point_matches, trajectory, tracker.camera, sample_frames)
