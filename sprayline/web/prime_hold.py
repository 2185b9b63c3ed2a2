"""The dead man's switch of priming: the phone keeps confirming that its button is held, through shared memory.

Taking over the autopilot link takes seconds, and loads the computer most. The valve is closed meanwhile, so a longer
timeout applies. Once the valve has opened, the first gap of HOLD_TIMEOUT_S ends priming.
"""

import os
import time
from pathlib import Path
from typing import NamedTuple

from edge.runtime.shared_memory import LatestValue, SharedMemory

HOLD_TIMEOUT_S = 0.7
CLOSED_HOLD_TIMEOUT_S = 5.0
MIN_CONTINUOUS_HOLD_S = 0.5  # delayed requests that arrive together cannot open the valve
MAX_OPENING_AGE_S = HOLD_TIMEOUT_S / 2
MEMORY_BYTES = 256


class HoldState(NamedTuple):
    continuous_since_s: float  # no gap between confirmations since then has exceeded HOLD_TIMEOUT_S
    confirmed_s: float


RELEASED = HoldState(-float("inf"), -float("inf"))


class PrimeHold:
    """The server's side."""

    def __init__(self) -> None:
        self._memory = SharedMemory(MEMORY_BYTES)
        self._shared_state = LatestValue[HoldState](memoryview(self._memory.buffer))
        self.path = Path(f"/proc/{os.getpid()}/fd/{self._memory.descriptor}")
        self.release_hold()

    def start_hold(self) -> None:
        now_s = time.monotonic()
        self._set_state(HoldState(now_s, now_s))

    def extend_hold(self) -> bool:
        """Return False if the hold was released, or was last confirmed more than CLOSED_HOLD_TIMEOUT_S ago."""
        now_s = time.monotonic()
        gap_s = now_s - self._state.confirmed_s
        if gap_s > CLOSED_HOLD_TIMEOUT_S:
            return False
        self._set_state(HoldState(now_s if gap_s > HOLD_TIMEOUT_S else self._state.continuous_since_s, now_s))
        return True

    def release_hold(self) -> None:
        self._set_state(RELEASED)

    def _set_state(self, state: HoldState) -> None:
        self._state = state
        self._shared_state.write_value(state)


class HoldMonitor:
    """The worker's side. `path` disappears with the server, which releases the hold."""

    def __init__(self, path: Path) -> None:
        self._path = path
        now_s = time.monotonic()
        self._state = HoldState(now_s, now_s)  # used only until the first complete read; it cannot open the valve
        self._opening_state: HoldState | None = None

    def is_released(self) -> bool:
        age_s = self._read_age_s()
        if self._opening_state is None:
            return age_s > CLOSED_HOLD_TIMEOUT_S
        return age_s > HOLD_TIMEOUT_S or self._state.continuous_since_s != self._opening_state.continuous_since_s

    def request_opening(self) -> bool:
        """Return whether the valve may open now. If it may, HOLD_TIMEOUT_S applies from then on."""
        if self._read_age_s() > MAX_OPENING_AGE_S:
            return False
        if self._state.confirmed_s - self._state.continuous_since_s < MIN_CONTINUOUS_HOLD_S:
            return False
        self._opening_state = self._state
        return True

    def _read_age_s(self) -> float:
        """A read that overlaps a write retains the previous state."""
        try:
            self._state = LatestValue[HoldState](memoryview(self._path.read_bytes())).read_value() or self._state
        except OSError:
            self._state = RELEASED
        return time.monotonic() - self._state.confirmed_s
