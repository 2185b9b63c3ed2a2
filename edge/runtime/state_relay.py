"""The recorder's side of the aircraft state: statements go to the core, and the core's tank level goes to disk."""

import time
from collections.abc import Callable

from edge.config.rig import Rig
from edge.core.events import CoverageCheckpoint, Event, TankRefilled
from edge.core.interlocks import RECORD_TIMEOUT_S
from edge.core.margins import Margins
from edge.core.swath_tracker import CHECKPOINT_INTERVAL_S
from edge.core.wind import build_stated_wind
from edge.recording.schema import ControlStep
from edge.runtime.aircraft_state import AircraftState, TankLevel, WindStatement
from firmware_bridge.events import Heartbeat


class StateRelay:
    """While the aircraft is armed, the stored level is lower than the core's by all that could be sprayed before the
    next write, so a power cut never leaves it too high."""

    def __init__(self, state: AircraftState, rig: Rig, dry_run: bool) -> None:
        self.dry_run = dry_run
        self._state = state
        self._rig = rig
        max_flow_l_min = sum(nozzle.flow_curve[-1][1] for nozzle in rig.nozzles if nozzle.flow_curve)
        self._allowance_l = (
            max_flow_l_min / 60 * (CHECKPOINT_INTERVAL_S + RECORD_TIMEOUT_S + Margins(rig).shutoff_delay_s)
        )
        self._sent_wind: WindStatement | None = None
        self._pending: TankLevel | None = None  # sent to the core, but not yet seen in one of its steps
        self._level: TankLevel | None = None  # the core's
        self._saved: TankLevel | None = None
        self._may_spray = False

    def handle_control_start(self) -> None:
        """A new core has started, and has neither the wind nor the level."""
        self.save_level()
        self._sent_wind = self._pending = self._level = self._saved = None

    def send_statements(self, send: Callable[[Event], bool]) -> None:
        """Send whatever the core has not had. `send` returns False if the core is not keeping up."""
        self._send_wind(send)
        self._send_tank_level(send)

    def _send_wind(self, send: Callable[[Event], bool]) -> None:
        wind = self._state.read_wind()
        if wind and wind != self._sent_wind:
            expires_s = time.monotonic() - wind.age_s + self._rig.wind.stated_valid_s
            if send(build_stated_wind(wind.speed_m_s, wind.from_deg, expires_s)):
                self._sent_wind = wind

    def _send_tank_level(self, send: Callable[[Event], bool]) -> None:
        if self._rig.tank is None or self._pending:
            return
        stored = self._state.read_tank_level()
        if self._level and self._level.statement_id == stored.statement_id:
            return
        if stored.level_l is None:
            self._level = self._level or stored  # the refill switch may yet make it known
            return
        level_l = min(stored.level_l, self._rig.tank.capacity_l)
        if send(TankRefilled(level_l)):
            self._pending = TankLevel(stored.statement_id, level_l)

    def handle_step(self, step: ControlStep) -> bool:
        """Return True if the level must be saved now, because the stored one has no allowance for this flight."""
        is_urgent = False
        for event in step.events:
            if isinstance(event, Heartbeat):
                is_urgent |= event.armed and not self._may_spray
                self._may_spray = event.armed
            elif isinstance(event, TankRefilled) and self._pending and event.level_l == self._pending.level_l:
                self._level = self._pending
                self._pending = None
                is_urgent = True
        for mark in step.decision.coverage_events:
            if isinstance(mark, CoverageCheckpoint) and self._level:
                self._level = TankLevel(self._level.statement_id, mark.level_l)
        return is_urgent

    def handle_control_end(self) -> None:
        """Control has closed the valve and sent its last step, so the core's level is exact."""
        self._may_spray = False
        self.save_level()

    def save_level(self) -> None:
        if self._level is None or self._level.level_l is None:
            return
        allowance_l = self._allowance_l if self._may_spray and not self.dry_run else 0.0
        level = TankLevel(self._level.statement_id, max(self._level.level_l - allowance_l, 0.0))
        if level != self._saved:
            self._state.save_remaining_level(level)
            self._saved = level
