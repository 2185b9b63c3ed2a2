"""When to repeat one output's command to the autopilot."""

import math

RENEW_INTERVAL_S = 0.1  # a third of the lease, so one lost command does not close the valve
RETRY_INTERVALS_S = (0.05, 0.1, 1.0)  # after a close command, which may be lost; the last interval repeats


class Lease:
    """`level` is 0 for closed or off. Only an output that times out `needs_renewal` while it is open."""

    def __init__(self, needs_renewal: bool = True) -> None:
        self.level = 0
        self.due_s = -math.inf  # the output has no pulses until its first command, so close it at once
        self._needs_renewal = needs_renewal
        self._retry_index = 0

    def schedule_resend(self, deadline_s: float) -> None:
        """Repeat the command by `deadline_s`, because the output may not be at the level last sent."""
        self.due_s = min(self.due_s, deadline_s)

    def update(self, now_s: float, level: int) -> bool:
        """Set the output's level. Return True if a command must be sent now."""
        if level != self.level:
            self.level = level
            self._retry_index = 0
        elif now_s < self.due_s:
            return False
        if level:
            self.due_s = now_s + (RENEW_INTERVAL_S if self._needs_renewal else RETRY_INTERVALS_S[-1])
        else:
            self.due_s = now_s + RETRY_INTERVALS_S[self._retry_index]
        self._retry_index = min(self._retry_index + 1, len(RETRY_INTERVALS_S) - 1)
        return True
