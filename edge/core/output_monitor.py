"""Whether the autopilot's outputs follow their commands. An acknowledgement proves nothing, so reports are compared."""

import math
from collections import deque

from edge.config.rig import Rig
from edge.core.reasons import Reason
from firmware_bridge.events import SectionOutputs, ValveFeedback
from firmware_bridge.valve import Pump

OUTPUT_TIMEOUT_S = 0.5
REPORT_LAG_S = 0.25  # a report this soon after a command may predate it
SPRAYER_OPEN_TIMEOUT_S = 3.0  # ArduPilot's sprayer library runs at 3 Hz, and ignores short pulses
MAX_STEP_DURATION_S = 0.05  # a stall of the control loop does not count toward a timeout


class ValveMonitor:
    """A fault is latched until the output is closed and the pilot has turned the enable switch off."""

    def __init__(self, driver: str, dry_run: bool) -> None:
        self._open_timeout_s = SPRAYER_OPEN_TIMEOUT_S if driver == "sprayer" else OUTPUT_TIMEOUT_S
        self._dry_run = dry_run
        self.output = ValveFeedback(-math.inf, False)
        self.fault: Reason | None = None
        self.last_commanded_open_s = -math.inf
        self.last_reported_open_s = -math.inf
        # The reports that began and ended the latest open interval. Intervals reported within one step are merged.
        self.opened_s = -math.inf
        self.closed_s = -math.inf
        self._is_interval_pending = False
        self._updated_s = math.nan
        # These are summed over pulses, so that short pulses cannot hide a failed output.
        self._stuck_closed_duration_s = 0.0
        self._stuck_open_duration_s = 0.0

    def handle_report(self, output: ValveFeedback) -> None:
        if output.is_open:
            if not self._is_interval_pending:
                self.opened_s = output.at_s
            self._is_interval_pending = True
            self.last_reported_open_s = output.at_s
            self.closed_s = math.inf
        elif self.output.is_open:
            self.closed_s = output.at_s
        self.output = output

    def update(self, now_s: float, is_commanded_open: bool, is_switch_off: bool, is_link_responsive: bool) -> None:
        """`is_commanded_open` has held since the last step. On a delayed link, reports predate the commands."""
        elapsed_s = min(now_s - self._updated_s, MAX_STEP_DURATION_S) if now_s >= self._updated_s else 0
        self._updated_s = now_s
        is_open = self.output.is_open
        self._is_interval_pending = is_open
        if is_commanded_open:
            self.last_commanded_open_s = now_s
        if not is_link_responsive or now_s - self.output.at_s > OUTPUT_TIMEOUT_S:
            return
        is_expected_open = is_commanded_open and not self._dry_run
        if is_open:
            self._stuck_closed_duration_s = 0
            if not is_expected_open:
                self._stuck_open_duration_s += elapsed_s
        else:
            self._stuck_open_duration_s = 0
            if is_expected_open:
                self._stuck_closed_duration_s += elapsed_s
        if self._stuck_open_duration_s > OUTPUT_TIMEOUT_S:
            self.fault = Reason.VALVE_DID_NOT_CLOSE
        elif self._stuck_closed_duration_s > self._open_timeout_s:
            self.fault = Reason.VALVE_DID_NOT_OPEN
            self._stuck_closed_duration_s = 0
        elif is_switch_off and not is_open:
            self.fault = None


class PumpMonitor:
    """The pump's PWM changes continually, so a report matches if it equals any recently commanded value."""

    def __init__(self, pump: Pump, dry_run: bool) -> None:
        self._off_pwm = pump.off_pwm
        self._dry_run = dry_run
        self._commands: deque[tuple[float, int]] = deque([(-math.inf, pump.off_pwm)])  # start time and PWM
        self._reported_pwm = 0
        self.last_match_s = -math.inf

    def record_command(self, now_s: float, pwm: int) -> bool:
        """A `pwm` of 0 is off. Return whether the latest report has this value."""
        expected_pwm = pwm if pwm and not self._dry_run else self._off_pwm
        if expected_pwm != self._commands[-1][1]:
            self._commands.append((now_s, expected_pwm))
        while len(self._commands) > 1 and self._commands[1][0] < now_s - OUTPUT_TIMEOUT_S:
            self._commands.popleft()
        return expected_pwm == self._reported_pwm

    def handle_report(self, at_s: float, pwm: int) -> None:
        self._reported_pwm = pwm
        if any(pwm == commanded_pwm for _, commanded_pwm in self._commands):
            self.last_match_s = at_s


class OutputMonitor:
    """The monitors of all of a rig's outputs. `valve` is the leased one, which on a boom is the master valve."""

    def __init__(self, rig: Rig, dry_run: bool) -> None:
        valve = rig.valve
        self.needs_watchdog = rig.nozzle.valve.needs_watchdog
        self.valve = ValveMonitor(rig.nozzle.driver, dry_run)
        self.sections = [ValveMonitor(section.driver, dry_run) for section in valve.sections]
        self.pump = PumpMonitor(valve.pump, dry_run) if valve.pump else None
        self.faults: set[Reason | None] = set()

    def handle_report(self, report: ValveFeedback | SectionOutputs) -> None:
        if isinstance(report, ValveFeedback):
            self.valve.handle_report(report)
            return
        for section, is_open in zip(self.sections, report.sections_open, strict=True):
            if is_open is not None:
                section.handle_report(ValveFeedback(report.at_s, is_open))
        if self.pump and report.pump_pwm is not None:
            self.pump.handle_report(report.at_s, report.pump_pwm)

    def update(self, now_s: float, section_mask: int, is_switch_off: bool, is_link_responsive: bool) -> None:
        """`section_mask` has a bit for each nozzle that has been commanded open since the last step."""
        self.valve.update(now_s, bool(section_mask), is_switch_off, is_link_responsive)
        self.faults = {self.valve.fault}
        for index, section in enumerate(self.sections):
            section.update(now_s, bool(section_mask >> index & 1), is_switch_off, is_link_responsive)
            self.faults.add(section.fault)

    def get_confirmed_open_s(self, nozzle_index: int) -> float:
        """Return the time up to which all the valves that feed a nozzle were reported open."""
        if not self.sections:
            return self.valve.last_reported_open_s
        return min(self.valve.last_reported_open_s, self.sections[nozzle_index].last_reported_open_s)
