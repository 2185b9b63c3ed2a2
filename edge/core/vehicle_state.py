"""What the autopilot last reported of its mode, health and mission, and of the pilot's switches."""

import math
from collections import defaultdict

from edge.config.rig import Rig
from edge.core.pilot_switch import FAILSAFE_REPORT_DELAY_S, PilotSwitch
from firmware_bridge.events import HealthReport, Heartbeat, MissionCurrent, MissionItemKind, RcChannels


class AutopilotState:
    def __init__(self, rig: Rig) -> None:
        self._enable_channel = rig.spray.enable_channel
        self._refill_channel = rig.tank.refill_channel if rig.tank else None
        self.reset()

    def reset(self) -> None:
        """Discard every report, as after a reboot of the autopilot."""
        self.heartbeat = Heartbeat(-math.inf, armed=False, mode="UNKNOWN", failsafe=True)
        # When each health check last passed; minus infinity if it has failed since, or was never reported.
        self.passed_s_by_check: dict[str, float] = defaultdict(lambda: -math.inf)
        self._is_receiver_unhealthy = False
        self.is_waypoint_by_seq: dict[int, bool] = {}
        self.current_item = MissionCurrent(-math.inf, 0, 0)
        self.rc_received_s = -math.inf
        self.enable_switch = PilotSwitch(self._enable_channel)
        self._refill_switch = PilotSwitch(self._refill_channel)
        self._refill_due_s = math.inf

    def handle_health_report(self, report: HealthReport) -> None:
        self.passed_s_by_check[report.check] = report.at_s if report.ok else -math.inf
        if report.check == "radio":
            self._is_receiver_unhealthy = not report.ok
            if not report.ok:
                self._handle_failsafe(report.at_s)

    def handle_report(self, report: Heartbeat | MissionCurrent | MissionItemKind) -> None:
        if isinstance(report, Heartbeat):
            self.heartbeat = report
            if report.failsafe:
                self._handle_failsafe(report.at_s)
        elif isinstance(report, MissionCurrent):
            self.current_item = report
        else:
            self.is_waypoint_by_seq[report.seq] = report.is_waypoint

    def handle_rc_channels(self, channels: RcChannels) -> None:
        self.rc_received_s = channels.at_s if channels.pwm else -math.inf
        has_heartbeat = math.isfinite(self.heartbeat.at_s)
        in_failsafe = self._is_receiver_unhealthy or (has_heartbeat and self.heartbeat.failsafe)
        self.enable_switch.handle_channels(channels, in_failsafe)
        self._refill_switch.handle_channels(channels, in_failsafe)

    def poll_refill_switch(self, at_s: float) -> bool:
        """Return True once per refill, after the autopilot has had time to report the pulse as a failsafe."""
        if self._refill_switch.consume_cycle() and not self.heartbeat.armed:
            self._refill_due_s = at_s + FAILSAFE_REPORT_DELAY_S
        if not at_s >= self._refill_due_s:
            return False
        switched_on_s = self._refill_due_s - FAILSAFE_REPORT_DELAY_S
        self._refill_due_s = math.inf
        return self._refill_switch.failsafe_s < switched_on_s

    def _handle_failsafe(self, at_s: float) -> None:
        self.enable_switch.handle_failsafe(at_s)
        self._refill_switch.handle_failsafe(at_s)
