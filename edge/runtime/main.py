"""The `fly` runtime. Everything is loaded and validated once, then forked, so a worker restarts in milliseconds."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.job.validation import validate_rig_for_flight
from edge.runtime import systemd
from edge.runtime.aircraft_state import AircraftState, validate_tank_level, validate_wind
from edge.runtime.capture import run_capture
from edge.runtime.console_link import ConsoleListener
from edge.runtime.control import run_control
from edge.runtime.flight_loader import LOAD_ERRORS, FlightLoader, FlyOptions, LoadedFlight
from edge.runtime.ipc import FrameRing, IpcChannels, WorkerName
from edge.runtime.job_standby import wait_for_job
from edge.runtime.link import acquire_link_lock, create_session
from edge.runtime.perception import run_perception
from edge.runtime.recorder import Recorder
from edge.runtime.state_relay import StateRelay
from edge.runtime.supervisor import POLL_INTERVAL_S, STOP_SIGNALS, StopReason, Supervisor
from models.backends.onnx import validate_provider

STDIN_FILENO = 0
NO_ENABLE_SWITCH_ERROR = "The rig has no pilot's enable switch. Set spray.enable_channel to its RC channel."
LINK_LENT_MESSAGE = "The console is using the autopilot link, for a check, priming or a mission upload."

logger = structlog.get_logger()


class _StderrLogger:
    """Ignores write errors, because stderr may be a file on the full disk that is being reported."""

    def write_line(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))

    info = warning = error = write_line


def run_flight_service(rig: Rig, options: FlyOptions) -> int:
    """Return the exit status."""
    validate_provider(options.backend)
    validate_rig_for_flight(rig, options.dry_run, uses_camera=False)
    if rig.spray.enable_channel is None:
        raise InputError(NO_ENABLE_SWITCH_ERROR)
    if options.grader_path and options.model_path is None:
        raise InputError("Only ground that the spray model classifies as crop is graded. Pass --model with --grader.")
    if options.wind is not None:
        validate_wind(*options.wind)
    if options.tank_l is not None:
        validate_tank_level(rig, options.tank_l, "--tank")
    structlog.configure(
        [structlog.processors.add_log_level, structlog.processors.LogfmtRenderer(key_order=["level", "event"])],
        logger_factory=lambda *_: _StderrLogger(),
    )
    return FlightService(rig, options).run_until_stopped()


class FlightService:
    """If the job or the model changes, all workers restart on the new one, so no old geofence is flown."""

    def __init__(self, rig: Rig, options: FlyOptions) -> None:
        self._rig = rig
        self._options = options
        self._state = AircraftState()
        self._loader = FlightLoader(rig, options, self._state)
        if not self._can_wait_in_standby():
            self._loader.preload_models()  # so that a model's error comes before that of a link in use
        self._link_lock = acquire_link_lock(create_session(rig, options.dry_run))
        self._channels = IpcChannels(FrameRing(*rig.camera.size_px))
        self._console = ConsoleListener(self._state, self._channels)

    def run_until_stopped(self) -> int:
        self._apply_statements()
        flight = None
        try:
            flight = self._loader.load_flight()
        except LOAD_ERRORS:
            if not self._can_wait_in_standby():
                raise
        while True:
            stop_reason = self._supervise_workers(flight or self._wait_in_standby())
            if stop_reason is not StopReason.JOB_CHANGED:
                return stop_reason.value
            if not self._console.has_borrower:
                logger.warning("the job has been replaced or removed; reloading it")
            flight = None

    def _can_wait_in_standby(self) -> bool:
        """At a terminal a path may be mistyped, so a load error is fatal. A service waits for the operator."""
        return systemd.is_service() or self._loader.has_selection

    def _apply_statements(self) -> None:
        options = self._options
        if self._rig.tank:
            self._state.validate_writable()
        for name in self._state.apply_arguments(options.wind, options.tank_l, is_interactive=os.isatty(STDIN_FILENO)):
            logger.warning(
                f"--{name} is ignored, since the previous start applied it; to renew it, run `sprayline {name}`"
            )

    def _wait_in_standby(self) -> LoadedFlight:
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, lambda *_: sys.exit(0))
        while True:
            if self._console.has_borrower:
                self._lend_link()
            flight = wait_for_job(self._loader, self._channels.live_state, self._console)
            if flight:
                return flight

    def _lend_link(self) -> None:
        setup = self._loader.describe_setup()._replace(standby_message=LINK_LENT_MESSAGE, is_link_lent=True)
        self._channels.live_state.setup.write_value(setup)
        logger.info("the console has borrowed the link")
        self._link_lock.close()
        self._console.grant_loan()
        while True:
            time.sleep(POLL_INTERVAL_S)
            systemd.notify_systemd(systemd.WATCHDOG)
            self._console.poll_clients()
            if not self._console.has_borrower:
                with suppress(InputError):  # an exiting borrower may hold the lock a moment longer
                    self._link_lock = acquire_link_lock(create_session(self._rig, self._options.dry_run))
                    return

    def _supervise_workers(self, flight: LoadedFlight) -> StopReason:
        rig = self._rig
        channels = self._channels
        output_directory = self._options.output_directory
        output_directory.mkdir(parents=True, exist_ok=True)
        session = create_session(rig, self._options.dry_run)
        state_relay = StateRelay(self._state, rig, self._options.dry_run)
        entry_points: dict[WorkerName, Callable[[], None]] = {
            WorkerName.RECORDER: Recorder(rig, output_directory, channels, state_relay, flight.coverage_store).run_loop,
            WorkerName.CONTROL: lambda: run_control(rig, flight.header, session, channels, flight.job),
        }
        perception = flight.perception
        if perception:
            entry_points[WorkerName.PERCEPTION] = lambda: run_perception(rig, perception.load_in_worker(), channels)
            entry_points[WorkerName.CAPTURE] = lambda: run_capture(rig, channels)
        channels.discard_worker_messages()
        channels.live_state.clear_segments()
        channels.live_state.setup.write_value(flight.setup._replace(load_id=channels.live_state.coverage_id))
        self._console.poll_clients()  # a stored stop must be in the first step
        supervisor = Supervisor(entry_points, channels, rig.restarts, output_directory)
        return supervisor.run_workers(lambda: self._poll_for_reload(flight))

    def _poll_for_reload(self, flight: LoadedFlight) -> bool:
        self._console.poll_clients()
        if self._console.has_borrower or (flight.coverage_store and flight.coverage_store.directory.is_replaced()):
            return True
        return self._channels.live_state.find_lock_reason() is None and self._loader.has_selection_changed()
