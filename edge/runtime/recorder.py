"""The recorder process. Control sprays only while the recorder reports that the record is on disk.

Under load or with little free space, images are dropped first. After a write error the recorder probes the storage
until it works again, and then requests a new core and record from control.
"""

import math
import os
import select
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import structlog

from edge.config.rig import Rig
from edge.core.events import Alarm, PreflightStatus
from edge.core.interlocks import INTERLOCKS
from edge.core.reasons import Reason
from edge.job.coverage_store import CoverageStore
from edge.recording.schema import ControlStep, RecordedFrame, RecordHeader
from edge.recording.writer import RecordWriter
from edge.runtime.ipc import ControlEnded, IpcChannels, NewRecordRequest, RecorderInput, WorkerName
from edge.runtime.state_relay import StateRelay
from firmware_bridge.events import HealthReport

POLL_INTERVAL_S = 0.025
SYNC_INTERVAL_S = 0.4
WATCHDOG_TIMEOUT_S = 20.0
SLOW_SYNC_S = 0.3
IMAGE_PAUSE_S = 5.0  # after a slow sync, or one that leaves too little free space
PROBE_INTERVAL_S = 2.0
PROBE_BYTES = 1 << 20
JPEG_QUALITY = 80

logger = structlog.get_logger()


class Recorder:
    def __init__(
        self,
        rig: Rig,
        output_directory: Path,
        channels: IpcChannels,
        state_relay: StateRelay,
        coverage_store: CoverageStore | None,
    ) -> None:
        self._config = rig.record
        self._output_directory = output_directory
        self._channels = channels
        self._send_to_control = channels.from_recorder.send_message
        self._state_relay = state_relay
        self._coverage_store = coverage_store
        self._writer: RecordWriter | None = None
        self._image_bytes = 0
        self._next_sync_s = 0.0
        self._next_probe_s = math.inf
        self._images_resume_s = 0.0
        self._is_stopping = False
        self._logged_interlock = ""

    def run_loop(self) -> None:
        """One more iteration runs after SIGTERM, to record the messages that were already sent."""
        signal.signal(signal.SIGTERM, self._handle_stop_signal)
        is_last_iteration = False
        while not is_last_iteration:
            is_last_iteration = self._is_stopping
            self._run_iteration()
            self._wait_for_next_iteration()
        with suppress(OSError):
            self._close_record(is_complete=False)

    def _wait_for_next_iteration(self) -> None:
        """While coverage is being sent, each control step triggers the next part, so parts do not accumulate."""
        if self._coverage_store and self._coverage_store.has_unsent_coverage:
            select.select([self._channels.to_recorder], [], [], POLL_INTERVAL_S)
        else:
            time.sleep(POLL_INTERVAL_S)

    def _handle_stop_signal(self, *_: object) -> None:
        self._is_stopping = True

    def _run_iteration(self) -> None:
        for message in self._channels.to_recorder.receive_messages():
            try:
                self._handle_message(message)
            except OSError as error:
                self._handle_write_error(error)
        try:
            if self._writer and time.monotonic() >= self._next_sync_s:
                self._sync_storage(self._writer)
            if self._coverage_store:
                self._coverage_store.send_coverage(self._send_to_control)
        except OSError as error:
            self._handle_write_error(error)
        if time.monotonic() >= self._next_probe_s:
            self._probe_storage()
        self._feed_watchdog()

    def _feed_watchdog(self) -> None:
        self._channels.feed_watchdog(WorkerName.RECORDER, WATCHDOG_TIMEOUT_S)

    def _handle_message(self, message: RecorderInput) -> None:
        match message:
            case ControlStep():
                if self._state_relay.handle_step(message):
                    self._next_sync_s = 0
                self._handle_step(message)
            case RecordHeader():
                self._next_probe_s = math.inf
                self._close_record(is_complete=False, has_control_ended=True)
                self._state_relay.handle_control_start()
                self._open_record(message)
            case ControlEnded():
                self._close_record(is_complete=True, has_control_ended=True)
                self._state_relay.handle_control_end()

    def _handle_write_error(self, error: OSError) -> None:
        logger.error("the record cannot be written; spraying stops until it can", cause=str(error))
        self._send_to_control(HealthReport(time.monotonic(), "record", False))
        self._next_probe_s = time.monotonic() + PROBE_INTERVAL_S
        with suppress(OSError):
            self._close_record(is_complete=False)

    def _probe_storage(self) -> None:
        self._next_probe_s = time.monotonic() + PROBE_INTERVAL_S
        with suppress(OSError):
            self._output_directory.mkdir(parents=True, exist_ok=True)
            _write_probe_file(self._output_directory)
            if self._coverage_store and not self._state_relay.dry_run:
                _write_probe_file(self._coverage_store.directory.path)
            self._state_relay.save_level()
            self._send_to_control(NewRecordRequest())

    def _open_record(self, header: RecordHeader) -> None:
        """The job is too large for a channel message, so it is added to `header` here."""
        job = self._coverage_store.directory.job.model_dump(mode="json") if self._coverage_store else None
        if job is None:
            self._channels.live_state.clear_segments()  # the new core has a new origin
        self._writer = RecordWriter(self._output_directory, replace(header, job=job))
        self._next_sync_s = 0
        logger.info("recording", path=str(self._writer.path))
        if self._coverage_store:
            self._coverage_store.start_sortie(self._writer.path.name, self._feed_watchdog)

    def _handle_step(self, step: ControlStep) -> None:
        """Without a record, the log and the job's journal must still learn of a valve that is stuck open."""
        self._log_state_changes(step)
        self._channels.live_state.add_segments(step.decision.coverage_events)
        if self._coverage_store:
            self._coverage_store.write_step(step)
        if self._writer is None:
            return
        self._writer.add_entry(step)
        request = step.decision.inference_request
        if request and (request.classify or request.grade) and step.decision.reason != Reason.DISARMED:
            self._write_image(self._writer, request.frame.index)

    def _write_image(self, writer: RecordWriter, frame_index: int) -> None:
        frames = self._channels.frames
        is_over_budget = self._image_bytes >= self._config.images_up_to_mb * 1e6
        if is_over_budget or time.monotonic() < self._images_resume_s or not frames.has_frame(frame_index):
            return
        image = frames.get_frame(frame_index)
        scale = min(self._config.frame_width_px / image.shape[1], 1)
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)
        if frames.has_frame(frame_index):
            jpeg = cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
            writer.add_entry(RecordedFrame(frame_index, jpeg))
            self._image_bytes += len(jpeg)

    def _sync_storage(self, writer: RecordWriter) -> None:
        """The health report comes last, so control sprays only while the journal and tank level are on disk too."""
        started_s = time.monotonic()
        writer.sync()
        if self._coverage_store:
            self._coverage_store.sync_journal()
        self._state_relay.save_level()
        self._state_relay.send_statements(self._send_to_control)
        self._send_to_control(HealthReport(started_s, "record", True))
        now_s = time.monotonic()
        free_mb = shutil.disk_usage(self._output_directory).free / 1e6
        if now_s - started_s > SLOW_SYNC_S or free_mb < self._config.images_need_free_mb:
            self._images_resume_s = now_s + IMAGE_PAUSE_S
        self._next_sync_s = started_s + SYNC_INTERVAL_S

    def _close_record(self, is_complete: bool, has_control_ended: bool = False) -> None:
        writer = self._writer
        self._writer = None
        try:
            if self._coverage_store:
                self._coverage_store.end_sortie(has_control_ended)
        finally:
            if writer:
                writer.close(is_complete)

    def _log_state_changes(self, step: ControlStep) -> None:
        """Log on behalf of control, which a write to a full stderr pipe would block."""
        for event in step.events:
            if isinstance(event, PreflightStatus):
                logger.info("preflight", passed=event.passed, why=event.reason)
        for entry in step.decision.coverage_events:
            if isinstance(entry, Alarm):
                logger.error("alarm", reason=str(entry.reason), source=entry.source, position_m=str(entry.position_m))
        interlock = str(step.decision.reason) if step.decision.reason in INTERLOCKS else "none"
        if interlock != self._logged_interlock:
            self._logged_interlock = interlock
            logger.info("interlock", holding=interlock)


def _write_probe_file(directory: Path) -> None:
    with tempfile.TemporaryFile(dir=directory) as file:
        file.write(bytes(PROBE_BYTES))
        file.flush()
        os.fdatasync(file.fileno())
