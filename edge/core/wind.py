"""The wind that the core uses: the autopilot's estimate, the operator's statement, or both.

Velocities are complex, north + east * 1j, and point where the air moves to.
"""

import cmath
import math
from collections import deque

from calibration.geometry.position import VelocityNE
from edge.common.errors import InputError
from edge.config.rig import Rig
from edge.core.events import StatedWind
from edge.core.margins import MAX_CLOCK_SKEW_S
from firmware_bridge.events import WindEstimate

ESTIMATE_TIMEOUT_S = 2.5
MAX_STATED_SPEED_M_S = 50
WIND_HISTORY_S = 20.0
ESTIMATE_LAG_S = 2.0  # by how much the autopilot's estimate is assumed to trail the true wind
MAX_HISTORY_LENGTH = 512  # more estimates than an autopilot sends in WIND_HISTORY_S
SOURCE_HYSTERESIS_M_S = 0.5  # two sources of similar speed must not move the impact point back and forth


def wind_to_vector(speed_m_s: float, from_deg: float) -> VelocityNE:
    return -cmath.rect(speed_m_s, math.radians(from_deg))


def build_stated_wind(speed_m_s: float, from_deg: float, expires_s: float) -> StatedWind:
    """Validate an operator's wind speed and direction, and convert them to the core's event."""
    if not (0 <= speed_m_s <= MAX_STATED_SPEED_M_S and 0 <= from_deg <= 360):
        raise InputError(
            f"The wind is {speed_m_s:g} m/s from {from_deg:g} degrees. "
            f"Pass a speed from 0 to {MAX_STATED_SPEED_M_S} m/s and a direction from 0 to 360 degrees."
        )
    velocity = wind_to_vector(speed_m_s, from_deg)
    return StatedWind((velocity.real, velocity.imag), expires_s)


def build_assumed_wind(rig: Rig) -> StatedWind:
    """Return the wind for the replay of a flight that has none: the speed stored in its rig, or calm."""
    return build_stated_wind(rig.wind.speed_m_s or 0, rig.wind.from_deg or 0, math.inf)


def is_valid_estimate(estimate: WindEstimate) -> bool:
    """ArduCopter reports exactly 0 in any wind until its drag parameters are set."""
    return 0 < math.hypot(*estimate.velocity_m_s) < math.inf


def compute_from_deg(wind: VelocityNE) -> int:
    """Return the bearing that `wind` blows from, 0 to 359; 0 if it is calm."""
    return round(math.degrees(cmath.phase(-wind))) % 360 if wind else 0


class WindSelector:
    def __init__(self, limit_m_s: float) -> None:
        self._limit_m_s = limit_m_s
        self._estimated = self._stated = 0j
        self._estimated_s = self.stated_expires_s = -math.inf
        self._uses_stated = False
        self._exceeds_limit = False
        # Whether the estimate and the statement were valid at the last selection. None forces a new selection.
        self._availability: tuple[bool, bool] | None = None
        self.candidates: tuple[VelocityNE, ...] = ()  # every valid wind; empty if the wind is unknown
        self.velocity = 0j  # the stronger candidate, or the last one while the wind is unknown
        self._history: deque[tuple[float, VelocityNE]] = deque(maxlen=MAX_HISTORY_LENGTH)  # when each was replaced
        # The estimates of the last ESTIMATE_LAG_S with their times, after the newest one that is older.
        self._recent_estimates: deque[tuple[float, VelocityNE]] = deque(maxlen=MAX_HISTORY_LENGTH)
        self.exceeded_s = -math.inf  # when a candidate was last above the limit

    @property
    def is_stated(self) -> bool:
        """Whether `velocity` is the operator's statement, not the autopilot's estimate."""
        return self._uses_stated

    def handle_event(self, event: WindEstimate | StatedWind) -> None:
        self._availability = None
        if isinstance(event, StatedWind):
            self._stated = complex(*event.velocity_m_s)
            self.stated_expires_s = event.expires_s if cmath.isfinite(self._stated) else -math.inf
        elif is_valid_estimate(event):
            self._estimated = complex(*event.velocity_m_s)
            self._estimated_s = event.at_s
            self._recent_estimates.append((event.at_s, self._estimated))
            while len(self._recent_estimates) > 1 and self._recent_estimates[1][0] <= event.at_s - ESTIMATE_LAG_S:
                self._recent_estimates.popleft()

    def update(self, now_s: float) -> None:
        has_estimate = -MAX_CLOCK_SKEW_S <= now_s - self._estimated_s <= ESTIMATE_TIMEOUT_S
        has_statement = now_s < self.stated_expires_s
        if self._availability != (has_estimate, has_statement):
            previous_candidates = self.candidates
            self._select_wind(has_estimate, has_statement)
            self._history += [(now_s, wind) for wind in previous_candidates if wind not in self.candidates]
        if self._exceeds_limit:
            self.exceeded_s = now_s

    def list_recent_winds(self, now_s: float) -> list[VelocityNE]:
        """Return every wind that was valid in the last `WIND_HISTORY_S`, or nothing if the present wind is unknown.

        The estimate lags, so the result includes its extrapolation by `ESTIMATE_LAG_S`.
        """
        if not self.candidates:
            return []
        winds = [*self.candidates, *(wind for replaced_s, wind in self._history if now_s - replaced_s < WIND_HISTORY_S)]
        if now_s - self._estimated_s <= ESTIMATE_TIMEOUT_S:
            _, earlier_estimate = self._recent_estimates[0]
            winds.append(2 * self._estimated - earlier_estimate)
        return winds

    def _select_wind(self, has_estimate: bool, has_statement: bool) -> None:
        self._availability = has_estimate, has_statement
        sources = (self._estimated, has_estimate), (self._stated, has_statement)
        self.candidates = tuple(wind for wind, is_valid in sources if is_valid)
        # The tolerance absorbs the rounding of a speed that is stated exactly at the limit.
        self._exceeds_limit = any(abs(wind) > self._limit_m_s + 1e-9 for wind in self.candidates)
        if not self.candidates:
            return
        if has_estimate and has_statement:
            hysteresis_m_s = SOURCE_HYSTERESIS_M_S if self._uses_stated else -SOURCE_HYSTERESIS_M_S
            self._uses_stated = abs(self._stated) + hysteresis_m_s > abs(self._estimated)
        else:
            self._uses_stated = has_statement
        self.velocity = self._stated if self._uses_stated else self._estimated
