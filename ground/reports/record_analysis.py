"""Analyses a flight record as it was flown, or replays it through a new core, optionally with another model."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from edge.common.errors import InputError
from edge.core.events import (
    CoverageCheckpoint,
    CropGrid,
    Decision,
    Event,
    FrameClassification,
    Grade,
    InferenceRequest,
    TankRefilled,
)
from edge.core.margins import Margins
from edge.core.perception_spec import NO_PERCEPTION
from edge.core.reasons import Reason
from edge.core.state_tracker import StateTracker
from edge.core.step import Core
from edge.job.uncertain_tail import estimate_uncertain_tail
from edge.perception.pipeline import Perception
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep, RecordedFrame
from firmware_bridge.valve import LEASE_S
from ground.jobs.record_schema import AppliedMetrics
from ground.jobs.record_warnings import (
    collect_alarm_warnings,
    collect_flow_warnings,
    collect_outside_warnings,
    collect_uncommanded_flow_warnings,
)
from ground.reports.flight_statistics import FlightStatistics, describe_impact_assumption
from ground.reports.flight_warnings import HAZARD_STOP_OFF_ASSUMPTION, NO_CAMERA_WARNING, collect_perception_warnings
from ground.reports.summary_schema import DecisionDifference, RecordSummary

MAX_TRUNCATED_TAIL_BYTES = 1 << 19  # more than a power loss leaves after the last valid chunk
MAX_PENDING_RESULTS = 64
WAKE_TIME_TOLERANCE_S = 1e-4
# Records before this version start with a full tank, and have no alarms or uncommanded strips.
FIRST_VERSION_WITH_ALARMS = 3


def read_steps_and_frames(record: FlightRecord) -> Iterator[ControlStep | tuple[RecordedFrame, InferenceRequest]]:
    """Yield the steps, and each recorded frame together with the inference request that selected it."""
    request = None
    for entry in record:
        if isinstance(entry, ControlStep):
            request = entry.decision.inference_request
            yield entry
        elif request and request.frame.index == entry.frame_index:
            yield entry, request


def decode_recorded_frame(
    recorded_frame: RecordedFrame, request: InferenceRequest, camera_width_px: int
) -> tuple[np.ndarray, InferenceRequest]:
    """Return the decoded BGR frame, and `request` scaled to that frame's smaller size."""
    frame = np.asarray(cv2.imdecode(np.frombuffer(recorded_frame.jpeg, np.uint8), cv2.IMREAD_COLOR))
    if request.pixel_from_ground is None:
        return frame, request
    scale = frame.shape[1] / camera_width_px
    recorded_from_camera = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])
    return frame, replace(request, pixel_from_ground=recorded_from_camera @ request.pixel_from_ground)


class RecordAnalysis:
    """With `decide`, a new core receives the recorded events and its decisions are compared with the recorded ones.

    With `perception` too, each recorded result is replaced by that model's for the same frame, at the recorded time.
    """

    def __init__(
        self, record: FlightRecord, replay_decisions: bool = False, perception: Perception | None = None
    ) -> None:
        header = record.header
        if perception and header.perception_spec == NO_PERCEPTION:
            raise InputError(f"Record {record.path} was flown without a camera, so it has no frames. Omit --model.")
        if perception and perception.model.profile != header.perception_spec.profile:
            raise InputError(
                f"Record {record.path} holds the frames that a {header.perception_spec.profile} model requested. "
                f"Pass a {header.perception_spec.profile} model."
            )
        self.record = record
        spec = header.perception_spec
        if perception:
            spec = replace(spec, spot=perception.spot)
        self.statistics = FlightStatistics(
            record.rig, record.job, commands_sent=not (replay_decisions or header.dry_run), spot=spec.spot
        )
        self.differences: list[DecisionDifference] = []
        self._perception = perception
        self._core = Core(record.rig, spec, header.dry_run, record.job) if replay_decisions else None
        self._state_tracker = StateTracker(record.rig, record.job)  # used when there is no core
        if self._core and record.version < FIRST_VERSION_WITH_ALARMS:
            self._core.preload_events([TankRefilled(math.inf)])
        self._is_differing = False
        self._new_results: deque[CropGrid | FrameClassification] = deque(maxlen=MAX_PENDING_RESULTS)
        self._new_grades: list[Grade] = []
        self._last_step: ControlStep | None = None
        self._unrecorded_frame_count = 0
        self._open_command_count = 0
        self._unsent_open_command_count = 0

    def process_record(
        self, handle_decision: Callable[[ControlStep, Decision], None] = lambda step, decision: None
    ) -> None:
        for entry in read_steps_and_frames(self.record):
            if isinstance(entry, ControlStep):
                handle_decision(entry, self._process_step(entry))
            else:
                self._process_frame(*entry)
        if self._last_step is None:
            raise InputError(f"Record {self.record.path} ends before its first step. There is nothing to show.")
        self._add_final_strips(self._last_step)
        self.statistics.set_end_time(self._last_step.now_s)

    def _add_final_strips(self, last_step: ControlStep) -> None:
        """A record may end while liquid is still flowing."""
        record = self.record
        entries = self.statistics.coverage_events
        if self._core:
            entries.extend(self._core.flush_coverage())
        elif not record.header.dry_run:
            last_mark = None
            for entry in entries:
                if isinstance(entry, CoverageCheckpoint):
                    last_mark = entry
            ended_s = last_step.now_s if record.is_complete else None
            entries.extend(estimate_uncertain_tail(last_mark, ended_s, Margins(record.rig), record.job))

    def _process_frame(self, recorded_frame: RecordedFrame, request: InferenceRequest) -> None:
        thumbnails = self.statistics.thumbnails
        if not (self._perception or thumbnails.needs_frame(request)):
            return
        frame, request = decode_recorded_frame(recorded_frame, request, self.record.header.perception_spec.size_px[0])
        if thumbnails.needs_frame(request):
            thumbnails.add_frame(frame, request)
        if self._perception is None:
            return
        if request.classify:
            self._new_results.append(self._perception.classify_frame(frame, request))
        grade = self._perception.grade_frame(frame, request) if request.grade else None
        if grade:
            self._new_grades.append(grade)

    def _process_step(self, step: ControlStep) -> Decision:
        events = self._substitute_perception_events(step) if self._perception else list(step.events)
        if self._core:
            decision = self._core.step(step.now_s, events)
            self._compare_decisions(step, decision)
        else:
            decision = step.decision
            for event in events:
                self._state_tracker.handle_event(event)
            self._state_tracker.advance_time(step.now_s)
        self._record_latencies(step)
        if step.decision.send and step.decision.open:
            self._open_command_count += 1
            if not step.sent:
                self._unsent_open_command_count += 1
        self.statistics.record_step(step.now_s, events, decision, self._core or self._state_tracker)
        self._last_step = step
        return decision

    def _substitute_perception_events(self, step: ControlStep) -> list[Event]:
        events = [
            self._substitute_result(event) if isinstance(event, CropGrid | FrameClassification) else event
            for event in step.events
        ]
        if self._perception and self._perception.grader:
            events = [event for event in events if not isinstance(event, Grade)]
            events += self._new_grades
            self._new_grades = []
        return events

    def _substitute_result(self, recorded: CropGrid | FrameClassification) -> CropGrid | FrameClassification:
        """Return the new model's latest result up to that frame, or a result of no spray if it has none."""
        candidates = [result for result in self._new_results if result.exposed_s <= recorded.exposed_s]
        if not candidates or candidates[-1].exposed_s != recorded.exposed_s:
            self._unrecorded_frame_count += 1
        if candidates:
            return replace(candidates[-1], exposed_s=recorded.exposed_s)
        if isinstance(recorded, CropGrid):
            return replace(recorded, spray_scores=np.zeros_like(recorded.spray_scores))
        return replace(recorded, spray=None)

    def _compare_decisions(self, step: ControlStep, replayed: Decision) -> None:
        flown = step.decision
        elapsed_s = round(step.now_s - self.statistics.start_s, 3) if self._last_step else 0.0
        if self._is_differing:
            self.differences[-1]["to_s"] = elapsed_s
        # The same inputs must reproduce the whole decision. A new model is compared on the valves alone.
        is_equal = (
            flown.section_mask == replayed.section_mask if self._perception else _are_decisions_equal(flown, replayed)
        )
        if not (is_equal or self._is_differing):
            self.differences.append(
                {"from_s": elapsed_s, "to_s": elapsed_s, "flown": flown.reason, "replayed": replayed.reason}
            )
        self._is_differing = not is_equal

    def _record_latencies(self, step: ControlStep) -> None:
        histogram = self.statistics.latencies
        histogram.record_duration("control step", step.duration_s)
        if self._last_step is None:
            self.statistics.start_s = step.now_s
        elif step.now_s >= self._last_step.decision.wake_at_s:
            histogram.record_duration("waking late", step.now_s - self._last_step.decision.wake_at_s)
        for event in step.events:
            if isinstance(event, CropGrid | FrameClassification):
                histogram.record_duration("frame to decision", step.now_s + step.duration_s - event.exposed_s)

    def build_summary(self) -> RecordSummary:
        header = self.record.header
        provenance = self._perception.provenance if self._perception else header.provenance
        metrics = self.statistics.compute_metrics()
        confirmed_open_s = sum(end_s - start_s for start_s, end_s in self.statistics.list_confirmed_intervals())
        summary: RecordSummary = {
            "title": self.record.path.name,
            "what": self._describe_source(),
            "profile": provenance["profile"],
            "model": provenance["model"],
            "grader": provenance["grader"] or header.provenance["grader"],
            "dry_run": header.dry_run,
            **metrics,
            "commanded_open_s": 0.0 if header.dry_run else metrics["seconds_by_reason"].get(Reason.CROP, 0.0),
            "confirmed_open_s": None if self._core else round(confirmed_open_s, 2),
            "whole": self.record.is_complete,
            "uncertain_from_s": self._find_truncated_pulse_start_s(),
            "differences": self.differences if self._core else None,
            "warnings": [
                *collect_alarm_warnings(metrics["alarms"]),
                *collect_perception_warnings(metrics),
                *self._collect_recording_warnings(),
                *self._collect_spray_warnings(metrics["applied"]),
            ],
            "assumptions": self._list_assumptions(),
            "rig": header.rig,
        }
        if header.dry_run and not self._core:
            summary["sprayed_m"] = 0.0
            summary["sprayed_m2"] = 0.0
            summary["applied"] = None
        return summary

    def _describe_source(self) -> str:
        if self._core:
            return "A replay of a flight record: these commands were not sent."
        return "A dry run: the valve was never commanded open." if self.record.header.dry_run else "A flight record."

    def _list_assumptions(self) -> list[str]:
        assumptions = [
            describe_impact_assumption(self.record.rig),
            "An output that is confirmed open does not prove flow.",
        ]
        if self._core and self.record.version < FIRST_VERSION_WITH_ALARMS and self.record.rig.tank:
            assumptions.append("The tank was full at the start, unless the record states its level.")
        if not self.record.rig.spray.hazard_stop:
            assumptions.append(HAZARD_STOP_OFF_ASSUMPTION)
        return assumptions

    def _find_truncated_pulse_start_s(self) -> float | None:
        """Return when the valve last opened, since the start, if the record is truncated with it open."""
        ends_open = self._last_step is not None and self._last_step.decision.open
        if self.record.is_complete or self.record.header.dry_run or not ends_open:
            return None
        return round(self.statistics.reason_changes[-1].at_s - self.statistics.start_s, 2)

    def _collect_recording_warnings(self) -> Iterator[str]:
        record = self.record
        if record.header.perception_spec == NO_PERCEPTION:
            yield NO_CAMERA_WARNING
        if record.header.dry_run:
            yield "This was a dry run. The map shows where it would have sprayed."
        pulse_start_s = self._find_truncated_pulse_start_s()
        if record.unread_bytes > MAX_TRUNCATED_TAIL_BYTES:
            yield f"The record is corrupt: its last {record.unread_bytes / 1e6:.1f} MB are not shown."
        elif pulse_start_s is not None:
            yield (
                f"The record is truncated with the valve open. The end of the pulse that began at {pulse_start_s} s is "
                f"uncertain: up to a second of record and the {LEASE_S} s lease are not counted."
            )
        elif not record.is_complete:
            yield "The record is truncated. Up to its last second is missing."
        if self._unsent_open_command_count and not record.header.dry_run:
            yield f"{self._unsent_open_command_count} of {self._open_command_count} open commands were not sent."
        if self._unrecorded_frame_count:
            yield f"{self._unrecorded_frame_count} examined frames were not recorded, so the new model skipped them."

    def _collect_spray_warnings(self, applied: AppliedMetrics | None) -> Iterator[str]:
        commands_sent = not (self._core or self.record.header.dry_run)
        if applied:
            yield from collect_uncommanded_flow_warnings(applied)
            if commands_sent:
                yield from collect_flow_warnings(applied)
            if commands_sent or applied["uncommanded_s"]:
                yield from collect_outside_warnings(applied)
        has_stuck_output = any(change.reason == Reason.VALVE_DID_NOT_CLOSE for change in self.statistics.reason_changes)
        if has_stuck_output and self.record.version < FIRST_VERSION_WITH_ALARMS and not self._core:
            yield "This record predates the mapping of uncommanded flow. Run `sprayline replay` to map it."


def _are_decisions_equal(flown: Decision, replayed: Decision) -> bool:
    flown_fields, replayed_fields = (
        (
            decision.section_mask,
            decision.reason,
            decision.send,
            decision.pump_pwm,
            decision.resend_mask,
            decision.inference_request is None,
        )
        for decision in (flown, replayed)
    )
    return flown_fields == replayed_fields and abs(flown.wake_at_s - replayed.wake_at_s) < WAKE_TIME_TOLERANCE_S
