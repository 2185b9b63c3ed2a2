"""A flight record as it would have been with another rig or model, with outputs that follow the new decisions."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from edge.common.errors import InputError
from edge.config.rig import CameraSettings, Rig
from edge.core.events import (
    CropGrid,
    Decision,
    Event,
    Frame,
    FrameClassification,
    Grade,
    InferenceRequest,
    TankRefilled,
)
from edge.core.frame_scheduler import compute_corridor, compute_pixel_from_terrain
from edge.core.state_tracker import StateTracker
from edge.core.step import ALL_CLOSED
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep, RecordedFrame
from firmware_bridge.events import SectionOutputs, ValveFeedback
from sim.replay.playback import build_output_feedback, remove_flow_meter

# The camera settings on which recorded perception results depend.
PERCEPTION_SETTINGS = "hfov_deg", "tilt_deg", "roll_deg", "yaw_deg", "offset_m", "lens", "colour_gains", "latency_s"


class CounterfactualRecord(FlightRecord):
    """Replaces the recorded output feedback and disables the flow meter. Both followed the flight's own commands, so
    the core would report a stuck valve after any different decision."""

    def __init__(self, path: Path, rig: Rig | None, has_model: bool) -> None:
        super().__init__(path)
        recorded_rig = self.rig
        rig = rig or recorded_rig
        if not has_model and _affects_perception(rig.camera, recorded_rig.camera):
            raise InputError(
                "The rig's camera settings differ from the record's, so the frames must be reclassified. Pass --model."
            )
        self.rig = remove_flow_meter(rig)
        self.header = replace(self.header, rig=self.rig.to_record_dict(), dry_run=False)
        self._added_latency_s = rig.camera.latency_s - recorded_rig.camera.latency_s
        self._camera = rig.camera.build_camera(*self.header.perception_spec.size_px)
        self._boom = rig.nozzle
        self._last_decision = ALL_CLOSED
        self._has_new_tank = rig.tank is not None and recorded_rig.tank is None

    def apply_decision(self, step: ControlStep, decision: Decision) -> None:
        """Set the decision that the output feedback of the following steps reports."""
        self._last_decision = decision

    def __iter__(self) -> Iterator[ControlStep | RecordedFrame]:
        tracker = StateTracker(self.rig, self.job)
        valve = self.rig.valve
        initial_events: list[Event] = [TankRefilled(math.inf)] if self._has_new_tank else []
        for entry in super().__iter__():
            if not isinstance(entry, ControlStep):
                yield entry
                continue
            events = initial_events
            initial_events = []
            events += [
                self._apply_latency(event)
                for event in entry.events
                if not isinstance(event, ValveFeedback | SectionOutputs)
            ]
            if any(isinstance(event, ValveFeedback) for event in entry.events):
                events += build_output_feedback(valve, self._last_decision, entry.now_s)
            for event in events:
                tracker.handle_event(event)
            tracker.advance_time(entry.now_s)
            request = (
                self._reproject_request(entry.decision.inference_request, tracker)
                if entry.decision.inference_request
                else None
            )
            yield replace(entry, events=tuple(events), decision=replace(entry.decision, inference_request=request))

    def _apply_latency(self, event: Event) -> Event:
        if isinstance(event, Frame | CropGrid | FrameClassification | Grade):
            return replace(event, exposed_s=event.exposed_s - self._added_latency_s)
        return event

    def _reproject_request(self, request: InferenceRequest, tracker: StateTracker) -> InferenceRequest:
        """Return `request` with the exposure time, lens, gains and ground projection of the new camera."""
        camera = self._camera
        frame = replace(request.frame, exposed_s=request.frame.exposed_s - self._added_latency_s)
        request = replace(request, frame=frame, lens=camera.lens, gains=camera.gains_bgr)
        if request.pixel_from_ground is None:
            return request
        pose = tracker.get_pose(frame.exposed_s)
        pixel_from_ground = compute_pixel_from_terrain(camera, pose, frame.view_rad)
        if math.isfinite(pixel_from_ground.sum()):
            corridor = compute_corridor(self._boom, camera, pose, tracker.compute_drift(pose), pixel_from_ground)
            if corridor:
                return replace(request, pixel_from_ground=pixel_from_ground, corridor=corridor)
        return replace(request, classify=False, grade=False, pixel_from_ground=None, corridor=None)


def _affects_perception(camera: CameraSettings, recorded_camera: CameraSettings) -> bool:
    return any(getattr(camera, name) != getattr(recorded_camera, name) for name in PERCEPTION_SETTINGS)
