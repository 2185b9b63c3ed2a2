"""Waiting for a job that is missing, invalid or being copied. No worker runs meanwhile, so nothing can open."""

import math
import time
from contextlib import closing
from pathlib import Path

import structlog

from edge.runtime.console_link import ConsoleListener
from edge.runtime.flight_loader import LOAD_ERRORS, FlightLoader, LoadedFlight
from edge.runtime.link import create_session
from edge.runtime.live_state import LiveState
from edge.runtime.pilot_messages import StandbyReason
from edge.runtime.status_reporter import PilotStatus, StatusReporter
from edge.runtime.supervisor import POLL_INTERVAL_S
from edge.runtime.systemd import READY, WATCHDOG, notify_systemd
from firmware_bridge.events import Heartbeat

STABLE_INTERVAL_S = 1.5  # a copy in progress may have delivered job.json but not yet the journals
CLOSE_INTERVAL_S = 0.5
LOADING_MESSAGE = "Loading the job and the model."

logger = structlog.get_logger()


def wait_for_job(loader: FlightLoader, live_state: LiveState, console: ConsoleListener) -> LoadedFlight | None:
    """Command the valve closed and tell the pilot why, until the job's files stop changing and can be loaded.

    Return None if the console asks for the link first.
    """
    setup = loader.describe_setup()
    live_state.setup.write_value(setup._replace(standby_message=LOADING_MESSAGE))
    rig = setup.rig
    session = create_session(rig, dry_run=True)
    status_reporter = StatusReporter(setup.dry_run)
    status = PilotStatus(StandbyReason.JOB_RELOADING, is_connected=False)
    listing = None
    logged_error = ""
    next_retry_s = next_close_s = -math.inf
    with closing(session.transport):
        while True:
            notify_systemd(READY, WATCHDOG)
            console.poll_clients()
            if console.has_borrower:
                return None
            now_s = time.monotonic()
            for event in session.receive_events(now_s):
                if isinstance(event, Heartbeat):
                    status = status._replace(is_connected=True, is_armed=event.armed)
                    live_state.set_heartbeat(now_s, event.armed)
            if now_s >= next_close_s:
                next_close_s = now_s + CLOSE_INTERVAL_S
                session.send_valve_commands(now_s, False, now_s, section_commands=rig.valve.build_section_commands())
            session.send_periodic_messages(now_s)
            session.send_messages(now_s, *status_reporter.build_messages(now_s, status))
            if now_s >= next_retry_s:
                previous_listing = listing
                setup = loader.describe_setup()
                listing = _list_files(setup.job_path) if setup.job_path else {}
                try:
                    if listing == previous_listing or not listing:
                        return loader.load_flight()
                except LOAD_ERRORS as error:
                    live_state.setup.write_value(setup._replace(standby_message=str(error), has_load_error=True))
                    status = status._replace(reason=StandbyReason.JOB_INVALID if listing else StandbyReason.JOB_MISSING)
                    if str(error) != logged_error:
                        logged_error = str(error)
                        logger.error("the job cannot be loaded; waiting for it", cause=logged_error)
                next_retry_s = time.monotonic() + STABLE_INTERVAL_S
            time.sleep(POLL_INTERVAL_S)


def _list_files(job_path: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and modification time of each file of the job, or nothing if they cannot be listed."""
    directory = job_path.parent if job_path.is_file() else job_path
    try:
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in directory.rglob("*")}
    except OSError:
        return {}
