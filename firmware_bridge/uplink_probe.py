"""A request with a sequence token, whose reply shows that commands reach the autopilot promptly.

TIMESYNC carries a token too, but ArduPilot's MAVLink dialect gives it no target fields, so every request is forwarded
to the ground radio. GET_MESSAGE_INTERVAL is addressed to the autopilot alone, and both ArduPilot and PX4 echo its
16-bit message id in MESSAGE_INTERVAL, whether or not such a message exists.
"""

import math
from collections import deque

from firmware_bridge.framing import mavlink
from firmware_bridge.valve import Command

PROBE_INTERVAL_S = 0.1
MAX_PENDING_PROBES = 50
TOKEN_COUNT = 1 << 16


class UplinkProbe:
    def __init__(self) -> None:
        self._due_s = -math.inf
        self._pending: deque[tuple[int, float]] = deque(maxlen=MAX_PENDING_PROBES)

    def create_request(self, now_s: float) -> Command | None:
        """None unless a request is due."""
        if now_s < self._due_s:
            return None
        self._due_s = now_s + PROBE_INTERVAL_S
        # Derived from the time, so that a restarted process does not reuse a token that is still in transit.
        token = round(now_s * 100) % TOKEN_COUNT
        self._pending.append((token, now_s))
        return mavlink.MAV_CMD_GET_MESSAGE_INTERVAL, token

    def get_request_time(self, token: int) -> float | None:
        """When the request with this token was sent, or None if there was none."""
        return next((sent_s for sent_token, sent_s in reversed(self._pending) if sent_token == token), None)
