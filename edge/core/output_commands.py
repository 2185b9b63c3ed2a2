"""When to send each output's command to the autopilot: the leased valve, the section valves and the pump."""

from edge.config.rig import Rig
from edge.core.lease import RENEW_INTERVAL_S, Lease
from edge.core.output_monitor import OutputMonitor
from firmware_bridge.valve import PUMP_BIT


class CommandScheduler:
    """A command is repeated early when `monitor` shows that the output does not follow it."""

    def __init__(self, rig: Rig, monitor: OutputMonitor) -> None:
        self._monitor = monitor
        self._valve = Lease()
        self._sections = [Lease(needs_renewal=False) for _ in rig.valve.sections]
        self._pump = Lease(needs_renewal=False)
        self._section_mask = 0

    def schedule_resend(self, now_s: float) -> None:
        for lease in (self._valve, self._pump, *self._sections):
            lease.schedule_resend(now_s)

    def check_outputs(self, now_s: float, is_switch_off: bool, is_link_responsive: bool) -> None:
        """Compare the reported outputs with the commands that have held since the last step."""
        self._monitor.update(now_s, self._section_mask, is_switch_off, is_link_responsive)

    def update(self, now_s: float, section_mask: int, pump_pwm: int) -> tuple[bool, int, float]:
        """Return whether to send now, `Decision.resend`, and when the leased valve's next command is due."""
        monitor = self._monitor
        self._section_mask = section_mask
        is_valve_due = self._valve.update(now_s, bool(section_mask))
        if monitor.valve.output.is_open:
            self._valve.schedule_resend(now_s + RENEW_INTERVAL_S)
        resend_mask = 0
        for index, lease in enumerate(self._sections):
            if lease.update(now_s, section_mask >> index & 1):
                resend_mask |= 1 << index
            if monitor.sections[index].output.is_open != bool(lease.level):
                lease.schedule_resend(now_s + RENEW_INTERVAL_S)
        if monitor.pump:
            if self._pump.update(now_s, pump_pwm):
                resend_mask |= PUMP_BIT
            if not monitor.pump.record_command(now_s, pump_pwm):
                self._pump.schedule_resend(now_s + RENEW_INTERVAL_S)
        return is_valve_due or bool(resend_mask), resend_mask, self._valve.due_s
