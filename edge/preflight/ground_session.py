"""An autopilot session on the ground, without the control loop, for the preflight checks and for priming."""

import select
import time
from collections.abc import Callable

from edge.config.rig import Rig
from edge.core.state_tracker import StateTracker
from firmware_bridge.events import ValveFeedback
from firmware_bridge.session import NO_AUTOPILOT, Session

HEARTBEAT_TIMEOUT_S = 2.5
TELEMETRY_SETTLING_S = 2.2  # long enough to measure the stream rates
DOWNLOAD_TIMEOUT_S = 60.0
DOWNLOAD_STALL_TIMEOUT_S = 2.0
COMMAND_INTERVAL_S = 0.1
POLL_INTERVAL_S = 0.01
ALL_SECTIONS_MASK = -1


class GroundSession:
    """Feeds the telemetry of `session` into a state tracker, so that interlocks can be evaluated as in flight."""

    def __init__(self, rig: Rig, session: Session) -> None:
        self.session = session
        self.tracker = StateTracker(rig)
        self.is_output_open = False  # as last reported by the autopilot
        self._valve = rig.valve

    def run_link(
        self,
        duration_s: float,
        should_stop: Callable[[], bool] = lambda: False,
        open_valve: bool = False,
        pump_pwm: int = 0,
    ) -> None:
        """Exchange messages and command the outputs for `duration_s`, or until `should_stop` returns true."""
        deadline_s = time.monotonic() + duration_s
        section_commands = self._valve.build_section_commands(ALL_SECTIONS_MASK if open_valve else 0, pump_pwm)
        last_command_s = 0.0
        while (now_s := time.monotonic()) < deadline_s:
            for event in self.session.receive_events(now_s):
                self.tracker.handle_event(event)
                if isinstance(event, ValveFeedback):
                    self.is_output_open = event.is_open
            self.tracker.advance_time(now_s)
            if should_stop():
                return
            if now_s - last_command_s >= COMMAND_INTERVAL_S:
                last_command_s = now_s
                self.session.send_valve_commands(time.monotonic(), open_valve, now_s, section_commands=section_commands)
            self.session.send_periodic_messages(now_s)
            select.select(self.session.transport.descriptors, [], [], POLL_INTERVAL_S)

    def wait_for_heartbeat(self) -> bool:
        """Return whether the autopilot was detected within `HEARTBEAT_TIMEOUT_S`."""
        self.run_link(HEARTBEAT_TIMEOUT_S, self._has_heartbeat)
        return self._has_heartbeat()

    def wait_for_download(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Return once the download of the parameters and the mission ends, stalls, times out or is cancelled."""
        deadline_s = time.monotonic() + DOWNLOAD_TIMEOUT_S
        while self.session.parameter_check.first_unread_key and time.monotonic() < deadline_s:
            if is_cancelled() or not self._wait_for_download_progress():
                return

    def is_interlock_active(self, reason: str) -> bool:
        return self.tracker.is_interlock_active(reason)

    def _has_heartbeat(self) -> bool:
        return NO_AUTOPILOT not in self.session.get_problems(time.monotonic())

    def _wait_for_download_progress(self) -> bool:
        audit = self.session.parameter_check
        initial_progress = audit.first_unread_key, len(audit.mission_items)

        def has_progressed() -> bool:
            return (audit.first_unread_key, len(audit.mission_items)) != initial_progress

        self.run_link(DOWNLOAD_STALL_TIMEOUT_S, has_progressed)
        return has_progressed()
