"""The one core of flight, replay and simulation: `step(now_s, events) -> Decision`.

Events update the state. If an interlock is active, the valves are closed; otherwise the section controller decides
for each nozzle. The decision requests inference on frames and a wake-up at the next valve edge. The core itself has no
clock, I/O or randomness.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.coverage import CoverageMap
from edge.core.crop_lookup import PerceptionResult
from edge.core.events import (
    PERCEPTION_RESULTS,
    WETTING_STATES,
    CoverageEvent,
    CoverageTile,
    CropGrid,
    Decision,
    Event,
    Frame,
    FrameClassification,
    Grade,
    Hazard,
    InferenceRequest,
    PreflightStatus,
    SwathSegment,
)
from edge.core.frame_scheduler import FrameScheduler
from edge.core.hazard_scans import ScanScheduler
from edge.core.interlocks import INTERLOCKS, find_active_interlock, is_link_responsive
from edge.core.margins import TICK_S
from edge.core.output_commands import CommandScheduler
from edge.core.perception_spec import NO_PERCEPTION, PerceptionSpec
from edge.core.rate_control import RateController
from edge.core.reasons import Reason
from edge.core.section_control import SectionController
from edge.core.state import ControllerState
from edge.core.status import CoreStatus
from edge.core.step_scheduler import POSE_REPORTS
from edge.core.swath_tracker import SwathTracker
from edge.core.target_rate import TargetRates
from firmware_bridge.events import HealthReport, Rebooted, ValveFeedback

ALL_CLOSED = Decision(open=False, reason="", send=True, inference_request=None, wake_at_s=math.inf, resend_mask=-1)
NO_CLASSIFICATION = FrameClassification(exposed_s=-math.inf, spray=None, similarity=(0, 0))
STATE_ONLY_EVENT_TYPES = frozenset([*POSE_REPORTS, HealthReport, ValveFeedback])  # most events; they skip other checks
IMMEDIATE_WAKE_S = 1e-6  # replanning after one section's switch can make another section due at once


class Core:
    def __init__(
        self, rig: Rig, perception_spec: PerceptionSpec, dry_run: bool = False, job: Job | None = None
    ) -> None:
        uses_perception = perception_spec != NO_PERCEPTION
        if not (uses_perception or (job and job.spray == "everywhere")):
            raise ValueError("a core without perception needs a job whose spray is everywhere")
        self._state = ControllerState(rig, dry_run, job, uses_perception)
        self._uses_crop_grid = perception_spec.profile == "field"
        self._has_job = job is not None
        self._nozzle_count = len(rig.nozzles)
        self._was_armed = False
        self._nozzle_reasons: Sequence[str | None] = [None] * self._nozzle_count

        self._target_rates = TargetRates(job.dose) if job and job.dose else None
        self._coverage = CoverageMap() if self._uses_crop_grid or self._has_job else None
        self._scans_hazards = perception_spec.detects_hazards and rig.spray.hazard_stop
        if uses_perception:
            camera = rig.camera.build_camera(*perception_spec.size_px)
            self._frame_scheduler = FrameScheduler(rig, camera, perception_spec)
            self._scan_scheduler = ScanScheduler(rig.nozzle, camera, 2 * rig.spray.height_m[1])
        self._rate_controller = RateController(rig, self._target_rates, self._has_job)
        self._swath_tracker = SwathTracker(rig.nozzles, dry_run)
        self._command_scheduler = CommandScheduler(rig, self._state.outputs)
        self._section_controller = SectionController(
            rig,
            job,
            target_rates=self._target_rates,
            rate_controller=self._rate_controller,
            coverage=self._coverage,
            is_nozzle_flowing=self._swath_tracker.is_nozzle_flowing,
            spot=perception_spec.spot,
        )
        self._section_controller.set_perception_result(None if self._uses_crop_grid else NO_CLASSIFICATION)

    @property
    def is_at_rest(self) -> bool:
        """Whether the valves are closed and every swath segment has been emitted."""
        return not self._swath_tracker.is_active

    @property
    def status(self) -> CoreStatus:
        return self._state.build_status()

    @property
    def nozzle_reasons(self) -> tuple[str | None, ...]:
        """Each nozzle's reason at the latest step, or None while an interlock is active."""
        return tuple(self._nozzle_reasons)

    @property
    def perception_result(self) -> PerceptionResult:
        return self._section_controller.perception_result

    def is_interlock_active(self, reason: str) -> bool:
        return not INTERLOCKS[reason](self._state)

    def preload_events(self, events: Iterable[Event]) -> None:
        """Apply state events before the first step."""
        for event in events:
            self._state.handle_event(event)

    def step(self, now_s: float, events: Iterable[Event]) -> Decision:
        state = self._state
        frame = self._handle_events(now_s, events)
        request = self._request_inference(now_s, frame) if frame and state.uses_perception else None
        state.advance_time(now_s)
        self._command_scheduler.check_outputs(now_s, state.vehicle.enable_switch.is_off, is_link_responsive(state))
        if not self._uses_crop_grid and now_s - state.perception.latest_frame_s > state.limits.max_frame_age_s:
            # The last classification was of the ground before the camera outage.
            self._section_controller.set_perception_result(NO_CLASSIFICATION)

        reason, nozzle_reasons = self._decide_nozzles(now_s)
        self._nozzle_reasons = nozzle_reasons
        coverage_events = self._swath_tracker.update(
            state, nozzle_reasons, self._section_controller.impact, self._rate_controller.flows_l_min
        )
        self._update_coverage(coverage_events)

        section_mask = self._section_controller.open_mask
        pump_pwm = self._rate_controller.pump_pwm
        must_send, resend_mask, command_due_s = self._command_scheduler.update(now_s, section_mask, pump_pwm)
        next_switch_s = max(self._section_controller.next_switch_s, now_s + IMMEDIATE_WAKE_S)
        return Decision(
            open=bool(section_mask),
            reason=reason,
            send=must_send,
            inference_request=request,
            wake_at_s=min(now_s + TICK_S, command_due_s, next_switch_s),
            section_mask=section_mask,
            pump_pwm=pump_pwm,
            resend_mask=resend_mask,
            coverage_events=tuple(coverage_events),
        )

    def flush_coverage(self) -> list[CoverageEvent]:
        """Close the valves at the end of a replay, and return the segments of the liquid that is still running."""
        coverage_events: list[CoverageEvent] = []
        now_s = self._state.now_s
        while not self.is_at_rest:
            coverage_events += self.step(now_s, [PreflightStatus(False)]).coverage_events
            now_s += TICK_S
        return coverage_events

    def _decide_nozzles(self, now_s: float) -> tuple[str, Sequence[str | None]]:
        """Return the decision's reason and each nozzle's. The latter are None while an interlock is active."""
        interlock = find_active_interlock(self._state)
        if interlock:
            self._section_controller.inhibit_sections(now_s)
            return interlock, [None] * self._nozzle_count
        nozzle_reasons = self._section_controller.update_sections(self._state)
        if self._target_rates:
            self._state.tank.set_flow_headroom(self._rate_controller.flow_headroom)
        reason = Reason.CROP if Reason.CROP in nozzle_reasons else nozzle_reasons[self._nozzle_count // 2]
        return reason, nozzle_reasons

    def _handle_events(self, now_s: float, events: Iterable[Event]) -> Frame | None:
        """Return the newest frame among `events`."""
        frame = None
        for event in events:
            self._state.handle_event(event)
            if type(event) in STATE_ONLY_EVENT_TYPES:
                continue
            if isinstance(event, Frame):
                frame = event
            elif isinstance(event, PERCEPTION_RESULTS):
                self._handle_perception_result(now_s, event)
            elif isinstance(event, Hazard):
                self._section_controller.discard_plan()
            elif isinstance(event, Rebooted):
                self._command_scheduler.schedule_resend(now_s)
            elif isinstance(event, Grade) and self._target_rates:
                self._target_rates.add_grade(event)
            elif isinstance(event, CoverageTile) and self._coverage:
                self._coverage.add_tile(event)
        return frame

    def _handle_perception_result(self, now_s: float, result: CropGrid | FrameClassification) -> None:
        if now_s - result.exposed_s <= self._state.limits.max_frame_age_s:
            self._state.perception.complete_requests(result.exposed_s)
            self._section_controller.set_perception_result(result)

    def _update_coverage(self, coverage_events: list[CoverageEvent]) -> None:
        if self._coverage is None:
            return
        is_armed = self._state.vehicle.heartbeat.armed
        if is_armed and not (self._was_armed or self._has_job):
            self._coverage.clear()  # without a job, the next flight may be a different application
        self._was_armed = is_armed
        if coverage_events:
            self._coverage.rasterize_segments(
                [
                    event
                    for event in coverage_events
                    if isinstance(event, SwathSegment) and event.state in WETTING_STATES
                ]
            )

    def _request_inference(self, now_s: float, frame: Frame) -> InferenceRequest | None:
        state = self._state
        if now_s - frame.exposed_s > state.limits.max_frame_age_s:
            return None
        pose_age_s = frame.exposed_s - min(state.poses.measured_s, state.poses.height_measured_s)
        pose = state.poses.get_pose(frame.exposed_s if pose_age_s <= state.limits.max_pose_age_s else math.nan)
        result = self._section_controller.perception_result
        crop_grid = result if isinstance(result, CropGrid) else None
        drift = state.ballistics.compute_drift(pose, state.wind)
        request = self._frame_scheduler.build_request(frame, pose, drift, crop_grid)
        if request and request.classify:
            state.perception.add_request(frame.exposed_s)
        if self._uses_crop_grid or not self._scans_hazards:
            return request
        scan_request = self._scan_scheduler.build_request(frame, pose, drift)
        if request and scan_request:
            return replace(scan_request, classify=request.classify, grade=request.grade)
        return request or scan_request
