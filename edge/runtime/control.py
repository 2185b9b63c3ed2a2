"""The control process: link, core and valve in one thread that never accesses the disk or waits for another process."""

import gc
import os
import select
import signal
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.events import Decision, Event, Frame, Hazard, HazardStatus, OperatorStop, PreflightStatus
from edge.core.margins import MIN_STEP_INTERVAL_S
from edge.core.reasons import Reason
from edge.core.status import CoreStatus
from edge.core.step import ALL_CLOSED, Core
from edge.core.step_scheduler import StepScheduler
from edge.recording.schema import ControlStep, RecordHeader
from edge.runtime.auto_return import AutoReturn
from edge.runtime.ipc import ControlEnded, IpcChannels, NewRecordRequest, RecorderInput, WorkerName
from edge.runtime.live_state import LiveStatus
from edge.runtime.status_reporter import PilotStatus, StatusReporter, format_job_texts
from firmware_bridge.events import Heartbeat
from firmware_bridge.session import Session

WATCHDOG_TIMEOUT_S = 1.0
REAL_TIME_PRIORITY = 10
MAX_BACKLOG_STEPS = 10_000  # about half a minute
BACKLOG_RETRY_INTERVAL_S = 0.01
PUBLISH_INTERVAL_S = 0.1  # and at every frame
MAX_PUBLISHED_HAZARDS = 16
FINAL_CLOSE_COUNT = 3
FINAL_CLOSE_INTERVAL_S = 0.02
# Interlocks that rank below DISARMED, but that the pilot should know of before taking off.
GROUND_INTERLOCKS = Reason.RECORD_NOT_WRITTEN, Reason.FRAME_TOO_OLD, Reason.WIND_UNKNOWN, Reason.WIND


def run_control(rig: Rig, header: RecordHeader, session: Session, channels: IpcChannels, job: Job | None) -> None:
    """Run until SIGTERM. Between flights a long record is ended and the core replaced, which bounds their growth."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(REAL_TIME_PRIORITY))
    while True:
        loop = ControlLoop(rig, header, session, channels, job)
        loop.run_until_record_ends()
        if loop.is_stopping:
            return
        session.parameter_check.reset()  # so that the new core receives the whole mission


class ControlLoop:
    """Runs one core, whose steps make up one flight record."""

    def __init__(
        self, rig: Rig, header: RecordHeader, session: Session, channels: IpcChannels, job: Job | None
    ) -> None:
        self.is_stopping = False
        self._session = session
        self._channels = channels
        self._valve = rig.valve
        self._max_record_age_s = rig.record.new_after_s
        self._core = Core(rig, header.perception_spec, header.dry_run, job)
        self._status_reporter = StatusReporter(header.dry_run, format_job_texts(job), rig.tank)
        self._auto_return = AutoReturn(rig, job, session)
        self._backlog: deque[RecorderInput] = deque([header])
        self._preflight = PreflightStatus(False)
        self._previous_decision = replace(ALL_CLOSED, wake_at_s=0)
        self._step_scheduler = StepScheduler()
        self._is_new_record_requested = False
        self._is_stop_latched = False
        self._preflight_hint = ""
        self._latest_frame: Frame | None = None
        self._hazards: list[Hazard] = []
        self._next_publish_s = 0.0
        self._next_action_poll_s = 0.0

    def run_until_record_ends(self) -> None:
        created_s = time.monotonic()
        signal.signal(signal.SIGTERM, self._handle_stop_signal)
        gc.unfreeze()  # otherwise the previous core would never be collected
        gc.collect()
        gc.freeze()
        channels = self._channels
        descriptors = [
            channels.from_capture.fileno(),
            channels.from_perception.fileno(),
            channels.from_recorder.fileno(),
        ]
        self._receive_worker_events()  # discard what was sent to the previous core
        self._is_new_record_requested = False
        try:
            while not self._should_end_record(record_age_s=time.monotonic() - created_s):
                started_s = time.monotonic()
                wake_at_s = self._run_step(started_s, self._receive_worker_events() + self._receive_console_events())
                channels.feed_watchdog(WorkerName.CONTROL, WATCHDOG_TIMEOUT_S)
                time.sleep(max(min(started_s + MIN_STEP_INTERVAL_S, wake_at_s) - time.monotonic(), 0))
                timeout_s = max(wake_at_s - time.monotonic(), 0)
                select.select(self._session.transport.descriptors + descriptors, [], [], timeout_s)
        finally:
            self._close_all_outputs()
        self._backlog.append(ControlEnded())
        while self._flush_backlog():
            time.sleep(BACKLOG_RETRY_INTERVAL_S)

    def _handle_stop_signal(self, *_: object) -> None:
        self.is_stopping = True

    def _should_end_record(self, record_age_s: float) -> bool:
        is_expired = record_age_s > self._max_record_age_s and self._is_between_flights()
        return (self.is_stopping or self._is_new_record_requested or is_expired) and self._core.is_at_rest

    def _is_between_flights(self) -> bool:
        status = self._core.status
        return status.was_switch_off and not (status.is_armed or status.is_switch_on)

    def _receive_worker_events(self) -> list[Event]:
        channels = self._channels
        events: list[Event] = [*channels.from_capture.receive_messages(), *channels.from_perception.receive_messages()]
        for message in channels.from_recorder.receive_messages():
            if isinstance(message, NewRecordRequest):
                self._is_new_record_requested = True
            else:
                events.append(message)
        return events

    def _receive_console_events(self) -> list[Event]:
        events: list[Event] = []
        if self._channels.stop_latch.is_set != self._is_stop_latched:
            self._is_stop_latched = not self._is_stop_latched
            events.append(OperatorStop(self._is_stop_latched))
        if time.monotonic() >= self._next_action_poll_s:
            self._next_action_poll_s = time.monotonic() + PUBLISH_INTERVAL_S
            events += self._channels.from_supervisor.receive_messages()
        return events

    def _run_step(self, started_s: float, events: list[Event]) -> float:
        """Return the time at which the next step is due, even if no event arrives."""
        session = self._session
        events += session.receive_events(started_s)
        preflight = self._evaluate_preflight(started_s)
        if preflight != self._preflight:
            self._preflight = preflight
            events.append(preflight)
        now_s = time.monotonic()
        previous = self._previous_decision
        step_events = self._step_scheduler.collect_events(now_s, previous, events)
        if step_events is None:
            session.send_periodic_messages(now_s)
            return previous.wake_at_s
        decision = self._core.step(now_s, step_events)
        self._previous_decision = decision
        was_sent = False
        if decision.send:
            is_closing = previous.open and not decision.open
            section_commands = self._valve.build_section_commands(
                decision.section_mask, decision.pump_pwm, decision.resend_mask
            )
            was_sent = session.send_valve_commands(time.monotonic(), decision.open, now_s, is_closing, section_commands)
        if decision.inference_request:
            self._channels.to_perception.send_message(decision.inference_request)
        session.send_periodic_messages(time.monotonic())
        status = self._core.status
        self._auto_return.request_if_due(now_s, status, self._core.is_interlock_active)
        pilot_status = self._get_pilot_status(decision.reason, status)
        session.send_messages(now_s, *self._status_reporter.build_messages(now_s, pilot_status))
        self._publish_status(now_s, step_events, decision, pilot_status)
        boot_s = now_s - session.decoder.clock.to_local_time_s(0)
        duration_s = time.monotonic() - started_s
        self._backlog.append(
            ControlStep(now_s, tuple(step_events), decision, was_sent, boot_s, session.system_id, duration_s)
        )
        if self._flush_backlog() > MAX_BACKLOG_STEPS:
            raise TimeoutError(f"the recorder is more than {MAX_BACKLOG_STEPS} steps behind")
        return decision.wake_at_s

    def _publish_status(self, now_s: float, events: list[Event], decision: Decision, pilot_status: PilotStatus) -> None:
        live_state = self._channels.live_state
        for event in events:
            if isinstance(event, Frame):
                self._latest_frame = event
                self._next_publish_s = now_s
            elif isinstance(event, Heartbeat):
                live_state.set_heartbeat(now_s, event.armed)
            elif isinstance(event, Hazard):
                others = [hazard for hazard in self._hazards if hazard.track_id != event.track_id]
                is_withdrawn = event.status == HazardStatus.WITHDRAWN
                self._hazards = others if is_withdrawn else [replace(event, jpeg=None), *others][:MAX_PUBLISHED_HAZARDS]
        if now_s < self._next_publish_s:
            return
        self._next_publish_s = now_s + PUBLISH_INTERVAL_S
        status = LiveStatus(
            core=self._core.status,
            reason=pilot_status.reason,
            detail=f"{pilot_status.detail}. {self._preflight_hint}" if pilot_status.detail else "",
            nozzle_reasons=tuple(self._core.nozzle_reasons),
            section_mask=decision.section_mask,
            frame=self._latest_frame,
            perception_result=self._core.perception_result,
            hazards=self._hazards,
            is_stopped=self._is_stop_latched,
        )
        if not live_state.status.write_value(status):
            live_state.status.write_value(status._replace(perception_result=None))

    def _evaluate_preflight(self, now_s: float) -> PreflightStatus:
        if self.is_stopping:
            return PreflightStatus(False, "stopping")
        problems = self._session.get_problems(now_s)
        self._preflight_hint = problems[0].hint if problems else ""
        return PreflightStatus(False, problems[0].description) if problems else PreflightStatus(True)

    def _get_pilot_status(self, reason: str, status: CoreStatus) -> PilotStatus:
        if reason == Reason.DISARMED:
            reason = next(filter(self._core.is_interlock_active, GROUND_INTERLOCKS), Reason.DISARMED)
        return PilotStatus(
            reason,
            detail=self._preflight.reason if reason == Reason.PREFLIGHT_NOT_PASSED else "",
            is_connected=status.has_heartbeat,
            is_armed=status.is_armed,
            tank_l=status.tank_level_l,
            hazard_stop_count=status.hazard_stop_count,
        )

    def _close_all_outputs(self) -> None:
        for _ in range(FINAL_CLOSE_COUNT):
            now_s = time.monotonic()
            self._session.send_valve_commands(
                now_s, False, now_s, section_commands=self._valve.build_section_commands()
            )
            time.sleep(FINAL_CLOSE_INTERVAL_S)

    def _flush_backlog(self) -> int:
        """Return the number of unsent messages. None is dropped: a record with a missing step cannot be replayed."""
        while self._backlog and self._channels.to_recorder.send_message(self._backlog[0]):
            self._backlog.popleft()
        return len(self._backlog)
