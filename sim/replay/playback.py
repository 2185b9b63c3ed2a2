"""Drives the core with recorded frames and telemetry, in the order in which they would have arrived.

Frame delivery and perception have fixed latencies here, so the result does not depend on the computer. No input reaches
the core before the time at which it would have been available.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

from calibration.geometry.camera import Vector
from edge.common.video import Video
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import CoverageLoaded, Decision, Event, Frame, InferenceRequest, TankRefilled
from edge.core.margins import MIN_STEP_INTERVAL_S
from edge.core.step import ALL_CLOSED, Core
from edge.core.step_scheduler import StepScheduler
from edge.perception.pipeline import Perception
from firmware_bridge.events import HealthReport, SectionOutputs, ValveFeedback
from firmware_bridge.valve import Valve
from ground.footage.photo_sequence import PhotoVideo
from ground.reports.flight_statistics import FlightStatistics
from sim.replay.telemetry_source import TelemetrySource

DELIVERY_LATENCY_S = 0.025  # from exposure to the frame's arrival
PERCEPTION_LATENCY_S = 0.015
RUNTIME_HEALTH_CHECKS = "perception", "record", "uplink", "watchdog"  # health checks that only the live runtime reports


class PendingResult(NamedTuple):
    due_s: float
    result: Event


def build_output_feedback(valve: Valve, decision: Decision, now_s: float) -> list[Event]:
    """Return the feedback events of outputs that follow `decision` exactly."""
    valve_feedback = ValveFeedback(now_s, decision.open)
    if not (valve.sections or valve.pump):
        return [valve_feedback]
    sections_open = tuple(bool(decision.section_mask & (1 << index)) for index in range(len(valve.sections)))
    pump_pwm = (decision.pump_pwm or valve.pump.off_pwm) if valve.pump else None
    return [valve_feedback, SectionOutputs(now_s, sections_open, pump_pwm)]


def remove_flow_meter(rig: Rig) -> Rig:
    """Return a copy of `rig` with no flow meter, for a replay: the logged readings did not measure its commands."""
    if rig.tank is None:
        return rig
    return rig.model_copy(update={"tank": rig.tank.model_copy(update={"meter": None})})


class Playback:
    def __init__(
        self,
        rig: Rig,
        perception: Perception,
        video: Video | PhotoVideo,
        telemetry: TelemetrySource,
        send_decision: Callable[[float, Decision], None],
        job: Job | None = None,
    ) -> None:
        self.statistics = FlightStatistics(rig, job, spot=perception.spot)
        self.classify_duration_s = 0.0  # of the latest classification
        self._core = Core(rig, perception.build_spec(video.size_px), job=job)
        self._core.preload_events([CoverageLoaded(0), TankRefilled(math.inf)])
        self._scheduler = StepScheduler()
        self._valve = rig.valve
        self._perception = perception
        self._video = video
        self._telemetry = telemetry
        self._send_decision = send_decision
        self._pending_results: deque[PendingResult] = deque()
        # Grades are delivered with the next frame, because a step of their own would change the valve's timing.
        self._pending_grades: list[Event] = []
        self._now_s = -math.inf
        self._has_started = False
        self._last_decision = ALL_CLOSED
        self._frame_processing_s = 0.0

    def play_frame(self, index: int, boot_s: float, view_rad: Vector | None = None) -> Decision:
        """Deliver all events that arrive before the video's current frame, and then that frame."""
        self._advance_to_frame(boot_s)
        frame = Frame(index, self._telemetry.to_local_time_s(boot_s), view_rad)
        if not self._has_started:
            self._has_started = True
            self._frame_processing_s = 0.0
            self.statistics.start_s = frame.exposed_s
            self._send_decision(max(self._now_s, frame.exposed_s), ALL_CLOSED)
        arrival_s = frame.exposed_s + DELIVERY_LATENCY_S
        frame_events = [frame, *self._pending_grades, *self._build_runtime_events(arrival_s)]
        self._pending_grades = []
        events = self._scheduler.collect_events(arrival_s, self._last_decision, frame_events)
        assert events is not None  # a frame is never deferred
        decision = self._step_core(arrival_s, events)
        if decision.inference_request:
            self._run_perception(decision.inference_request)
        self.statistics.latencies.record_duration("frame", self._frame_processing_s)
        self._frame_processing_s = 0.0
        return decision

    def finish_playback(self) -> None:
        """Close the valves and complete the statistics."""
        self._send_decision(self._now_s, ALL_CLOSED)
        self.statistics.coverage_events.extend(self._core.flush_coverage())
        self.statistics.set_end_time(self._now_s)

    def _advance_to_frame(self, boot_s: float) -> None:
        while True:
            next_event_s = min(self._telemetry.next_arrival_s, self._get_next_timer_s())
            # Telemetry updates the clock offset, so the frame's time is converted again on each iteration.
            frame_arrival_s = self._telemetry.to_local_time_s(boot_s) + DELIVERY_LATENCY_S
            if next_event_s > frame_arrival_s:
                return
            self._deliver_due_events(next_event_s, frame_arrival_s)

    def _get_next_timer_s(self) -> float:
        """Return when the core's wake-up or the oldest perception result is due, whichever is earlier."""
        result_due_s = self._pending_results[0].due_s if self._pending_results else math.inf
        return min(self._last_decision.wake_at_s, result_due_s)

    def _deliver_due_events(self, now_s: float, frame_arrival_s: float) -> None:
        telemetry = self._telemetry
        events: list[Event] = []
        if telemetry.next_arrival_s <= now_s:
            # As in flight, a burst of messages causes one step.
            started_s = perf_counter()
            burst_end_s = min(now_s + MIN_STEP_INTERVAL_S, self._get_next_timer_s(), frame_arrival_s)
            while telemetry.next_arrival_s <= max(burst_end_s, now_s):
                now_s = telemetry.next_arrival_s
                events += telemetry.receive_events()
            self._frame_processing_s += self.statistics.latencies.record_elapsed("telemetry", started_s)
        while self._pending_results and self._pending_results[0].due_s <= now_s:
            events.append(self._pending_results.popleft().result)
        step_events = self._scheduler.collect_events(now_s, self._last_decision, events)
        if step_events is not None:
            self._step_core(now_s, step_events)

    def _step_core(self, now_s: float, events: Sequence[Event]) -> Decision:
        self._now_s = max(now_s, self._now_s)
        started_s = perf_counter()
        decision = self._core.step(self._now_s, events)
        self._frame_processing_s += self.statistics.latencies.record_elapsed("core", started_s)
        if self._has_started:
            self._last_decision = decision
            self.statistics.record_step(self._now_s, events, decision, self._core)
            if decision.send:
                self._send_decision(self._now_s, decision)
        return decision

    def _run_perception(self, request: InferenceRequest) -> None:
        latencies = self.statistics.latencies
        if isinstance(self._video, PhotoVideo) and request.corridor:
            origin = self._core.status.origin
            if origin:
                request = replace(request, pixel_from_ground=self._video.get_pixel_from_ground(origin))
        started_s = perf_counter()
        image = self._video.retrieve_frame()
        latencies.record_elapsed("convert", started_s)
        if request.classify:
            started_s = perf_counter()
            result = self._perception.classify_frame(image, request)
            self.classify_duration_s = latencies.record_elapsed("classify", started_s)
            self._frame_processing_s += self.classify_duration_s
            self._pending_results.append(PendingResult(self._now_s + PERCEPTION_LATENCY_S, result))
        if request.scans_hazards:
            started_s = perf_counter()
            hazards = self._perception.detect_hazards(image, request)
            self._frame_processing_s += latencies.record_elapsed("hazards", started_s)
            self._pending_results += [PendingResult(self._now_s + PERCEPTION_LATENCY_S, each) for each in hazards]
        if request.grade:
            started_s = perf_counter()
            grade = self._perception.grade_frame(image, request)
            if grade:
                self._frame_processing_s += latencies.record_elapsed("grade", started_s)
                self._pending_grades.append(grade)
        if self.statistics.thumbnails.needs_frame(request):
            self.statistics.thumbnails.add_frame(image, request)

    def _build_runtime_events(self, now_s: float) -> list[Event]:
        """Return the events that only a live runtime produces: output feedback, and passed health checks."""
        health_events = [HealthReport(now_s, check, True) for check in RUNTIME_HEALTH_CHECKS]
        return [*build_output_feedback(self._valve, self._last_decision, now_s), *health_events]
