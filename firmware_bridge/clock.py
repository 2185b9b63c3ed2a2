"""Conversion of the autopilot's boot time to the companion computer's monotonic clock."""

import math

MAX_DRIFT = 5e-4  # seconds per second
JITTER_S = 0.05
REBOOT_STEP_S = 1.0  # a boot time that goes back by more than this means a reboot


class ClockSync:
    """Estimates the clock offset from the message with the lowest latency so far, and tracks slow drift.

    A latency above JITTER_S never changes the offset, so delayed telemetry keeps its true age.
    """

    def __init__(self) -> None:
        self._offset_s = math.nan
        self._latest_boot_s = -math.inf
        self.is_lagging = False  # whether the last message appeared to be delayed by more than JITTER_S

    def observe_timestamp(self, boot_s: float, arrival_s: float) -> bool:
        """Update the offset from one timestamped message. Return True if the autopilot has rebooted."""
        has_rebooted = boot_s < self._latest_boot_s - REBOOT_STEP_S
        delay_s = arrival_s - boot_s - self._offset_s
        self.is_lagging = delay_s >= JITTER_S
        if has_rebooted or not delay_s >= 0:  # delay_s is NaN for the first message
            self._offset_s = arrival_s - boot_s
        elif delay_s < JITTER_S:
            self._offset_s += min(delay_s, MAX_DRIFT * max(boot_s - self._latest_boot_s, 0))
        self._latest_boot_s = boot_s if has_rebooted else max(boot_s, self._latest_boot_s)
        return has_rebooted

    def apply_timesync_reply(self, request_s: float, boot_s: float) -> None:
        """A reply stamped `boot_s` cannot precede its request at `request_s`, which bounds the offset from below."""
        self._offset_s = max(self._offset_s, request_s - boot_s)

    def to_local_time_s(self, boot_s: float) -> float:
        """Convert `boot_s` to local time. The result is NaN until a message has been observed."""
        return boot_s + self._offset_s
