"""How much of the ground that the model has classified is unknown to it."""

import math

from edge.core.reasons import Reason

CLASSIFIED_REASONS: tuple[str, ...] = Reason.CROP, Reason.NOT_CROP, Reason.TARGET_TOO_SMALL, Reason.UNKNOWN_GROUND
MAX_UNKNOWN_FRACTION = 0.2  # above it, the pilot and the report are warned
AVERAGING_TIME_S = 30.0
MIN_CLASSIFIED_S = 8.0
MAX_SAMPLE_INTERVAL_S = 0.5


class UnknownGroundMeter:
    """An exponential average over the time for which the model decided the valve's state."""

    def __init__(self) -> None:
        self._updated_s = -math.inf
        self._classified_s = 0.0
        self._unknown_s = 0.0

    def update_fraction(self, now_s: float, reason: str) -> float:
        """Return the recent fraction of unknown ground, or 0 until there are enough samples."""
        interval_s = min(now_s - self._updated_s, MAX_SAMPLE_INTERVAL_S)
        self._updated_s = now_s
        if reason in CLASSIFIED_REASONS:
            decay = math.exp(-interval_s / AVERAGING_TIME_S)
            self._classified_s = self._classified_s * decay + interval_s
            self._unknown_s = self._unknown_s * decay + (interval_s if reason == Reason.UNKNOWN_GROUND else 0)
        return self._unknown_s / self._classified_s if self._classified_s >= MIN_CLASSIFIED_S else 0.0
