"""The STATUSTEXT and NAMED_VALUE_FLOAT messages that tell the pilot whether the valve is open, and if not, why."""

import math
from collections import deque
from typing import Any, NamedTuple

from edge.config.job import Job
from edge.config.rig import TankSettings
from edge.core.reasons import Reason
from edge.core.unknown_ground import MAX_UNKNOWN_FRACTION, UnknownGroundMeter
from edge.runtime.pilot_messages import ALARM, CRITICAL, FAULT, INFO, NOTICE, PILOT_MESSAGES, WARNING
from firmware_bridge.framing import mavlink

MIN_INTERVAL_S = 0.25
ROUTINE_INTERVAL_S = 4.0  # between two reasons that both have a delay
REMINDER_INTERVAL_S = 15.0
ALARM_INTERVAL_S = 5.0  # long enough to speak the text
SPOKEN_INTERVAL_S = 10.0  # for one reason, so that an intermittent fault is not spoken at every change
WARNING_INTERVAL_S = 60.0  # for a warning that lasts, in flight
PERSISTENT_AFTER_S = 10.0
EPISODE_TIMEOUT_S = 1.0  # a reason that returns within this time has not ended
GROUND_WARNING_DELAY_S = 5.0  # the camera and the parameter check need a moment after a start
NAMED_VALUE_INTERVAL_S = 1.0
MAX_TEXT_BYTES = 50
LOW_TANK_FRACTION = 0.2
TANK_STEP_L = 0.2  # a larger change in one step is a statement or a refill


class PilotStatus(NamedTuple):
    reason: str
    detail: str = ""  # replaces the reason's text
    is_connected: bool = True
    is_armed: bool = False
    tank_l: float = math.nan
    hazard_stop_count: int = 0


class PilotText(NamedTuple):
    severity: int
    text: str


class StatusReporter:
    """Rate-limits the texts. The named values SPRAY and TANK_L are sent each second, and at each valve transition."""

    def __init__(self, dry_run: bool, job_texts: tuple[str, ...] = (), tank: TankSettings | None = None) -> None:
        self._prefix = "Dry run" if dry_run else "Spray"
        self._dry_run = dry_run
        self._job_texts = job_texts
        self._low_tank_l = tank.reserve_l + LOW_TANK_FRACTION * (tank.capacity_l - tank.reserve_l) if tank else math.nan
        self._was_open = False
        self._named_values_sent_s = -math.inf
        self._previous = PilotStatus("", is_connected=False)
        self._queue: deque[PilotText] = deque(maxlen=8)
        self._episodes: dict[str, tuple[float, float]] = {}  # each reason's first and last time since an opening
        self._open_s = self._sent_s = self._dequeued_s = -math.inf
        self._sent_key = ("", "")
        self._sent_delay_s = 0.0
        self._is_spoken = False  # whether the text of _sent_key has been sent at NOTICE or above
        self._spoken_s: dict[tuple[str, str], float] = {}
        self._spoken_reason = ""
        self._announced_stop_count = 0
        self._stop_announced_s = -math.inf
        self._unknown_meter = UnknownGroundMeter()
        self._unknown_announced_s = -math.inf

    def build_messages(self, now_s: float, status: PilotStatus) -> list[Any]:
        messages = self._build_named_values(now_s, status)
        self._queue_notifications(status)
        self._queue_unknown_ground_warning(now_s, status)
        text = self._select_hazard_text(now_s, status) or self._select_status_text(now_s, status)
        if text:
            messages.append(_build_status_text(*text))
        elif self._queue and status.is_connected and now_s - self._dequeued_s >= MIN_INTERVAL_S:
            self._dequeued_s = now_s
            messages.append(_build_status_text(*self._queue.popleft()))
        return messages

    def _build_named_values(self, now_s: float, status: PilotStatus) -> list[Any]:
        is_open = status.reason == Reason.CROP
        if is_open == self._was_open and now_s - self._named_values_sent_s < NAMED_VALUE_INTERVAL_S:
            return []
        self._was_open = is_open
        self._named_values_sent_s = now_s
        values = {b"SPRAY": float(is_open and not self._dry_run), b"TANK_L": status.tank_l}
        return [
            mavlink.MAVLink_named_value_float_message(round(now_s * 1e3) % 2**32, name, value)
            for name, value in values.items()
            if math.isfinite(value)
        ]

    def _queue_notifications(self, status: PilotStatus) -> None:
        """The job is named again at arming, because the ground station often connects after this computer does."""
        previous = self._previous
        self._previous = status
        is_start = (status.is_connected and not previous.is_connected) or (status.is_armed and not previous.is_armed)
        severity = NOTICE if status.is_armed else INFO
        if is_start:
            self._queue.clear()
            self._queue.extend(PilotText(severity, text) for text in self._job_texts)
            self._sent_key = ("", "")
        if math.isnan(status.tank_l):
            return
        if is_start or not abs(status.tank_l - previous.tank_l) < TANK_STEP_L:
            self._queue.append(PilotText(severity, f"Tank: {_format_litres(status.tank_l)}"))
        elif status.tank_l <= self._low_tank_l < previous.tank_l:
            self._queue.append(PilotText(NOTICE, f"Tank low: {_format_litres(status.tank_l)} left"))

    def _queue_unknown_ground_warning(self, now_s: float, status: PilotStatus) -> None:
        """Short stretches of unknown ground are never spoken as reasons, however many there are."""
        fraction = self._unknown_meter.update_fraction(now_s, status.reason)
        is_due = status.reason == Reason.UNKNOWN_GROUND and now_s - self._unknown_announced_s >= WARNING_INTERVAL_S
        if is_due and fraction > MAX_UNKNOWN_FRACTION:
            self._unknown_announced_s = now_s
            self._queue.append(PilotText(WARNING, f"{self._prefix}: {fraction:.0%} of ground unknown, not sprayed"))

    def _select_hazard_text(self, now_s: float, status: PilotStatus) -> PilotText | None:
        """A stop may close one section, and for less than a second, so it is announced apart from the reason."""
        if status.hazard_stop_count == self._announced_stop_count or now_s - self._stop_announced_s < ALARM_INTERVAL_S:
            return None
        self._announced_stop_count = status.hazard_stop_count
        self._stop_announced_s = now_s
        return PilotText(CRITICAL, f"{self._prefix} STOP: {PILOT_MESSAGES[Reason.HAZARD].text}")

    def _select_status_text(self, now_s: float, status: PilotStatus) -> PilotText | None:
        policy = PILOT_MESSAGES[status.reason].policy
        key = status.reason, status.detail
        duration_s = self._update_episode(now_s, status.reason)
        elapsed_s = now_s - self._sent_s
        is_new = key != self._sent_key
        min_interval_s = ROUTINE_INTERVAL_S if is_new and policy.delay_s and self._sent_delay_s else MIN_INTERVAL_S
        if elapsed_s < min_interval_s or now_s - self._open_s < policy.delay_s:
            return None
        if is_new:
            self._is_spoken = False
        severity = self._select_severity(now_s, status, duration_s)
        if not (is_new or severity != INFO or elapsed_s >= REMINDER_INTERVAL_S):
            return None
        if policy is ALARM and not is_new and elapsed_s < ALARM_INTERVAL_S:
            return None
        self._sent_key = key
        self._sent_s = now_s
        self._sent_delay_s = policy.delay_s
        if severity != INFO:
            self._is_spoken = True
            self._spoken_s[key] = now_s
            self._spoken_reason = status.reason
        return PilotText(severity, self._format_text(status))

    def _update_episode(self, now_s: float, reason: str) -> float:
        """Return how long `reason` has lasted."""
        if reason == Reason.CROP:
            self._open_s = now_s
            self._episodes.clear()
        first_s, last_s = self._episodes.get(reason, (now_s, now_s))
        if now_s - last_s > EPISODE_TIMEOUT_S:
            first_s = now_s
        self._episodes[reason] = first_s, now_s
        return now_s - first_s

    def _select_severity(self, now_s: float, status: PilotStatus, duration_s: float) -> int:
        """Return the reason's severity if it is due to be spoken, and otherwise INFO."""
        policy = PILOT_MESSAGES[status.reason].policy
        severity = policy.persistent_severity if duration_s >= PERSISTENT_AFTER_S else policy.severity
        if policy is ALARM:
            return severity
        if status.reason == Reason.CROP and self._spoken_reason == Reason.CROP:
            return INFO  # nothing has been spoken since the last "Spray on"
        if policy is FAULT and not status.is_armed and duration_s < GROUND_WARNING_DELAY_S:
            return INFO
        interval_s = SPOKEN_INTERVAL_S
        if self._is_spoken:
            interval_s = WARNING_INTERVAL_S if severity == WARNING and status.is_armed else math.inf
        spoken_s = self._spoken_s.get((status.reason, status.detail), -math.inf)
        return severity if now_s - spoken_s >= interval_s else INFO

    def _format_text(self, status: PilotStatus) -> str:
        message = PILOT_MESSAGES[status.reason]
        state = "on" if status.reason == Reason.CROP else "ALARM" if message.policy is ALARM else "off"
        text = f"{self._prefix} {state}: {status.detail or message.text}"
        if status.reason in (Reason.CROP, Reason.DISARMED) and math.isfinite(status.tank_l):
            text += f", tank {_format_litres(status.tank_l)}"
        return text


def format_job_texts(job: Job | None) -> tuple[str, ...]:
    if job is None:
        return ("Job: none, so no field boundary",)
    return f"Job: {job.name}", f"Product: {job.details.product or 'not named in the job'}"


def _format_litres(level_l: float) -> str:
    return f"{max(level_l, 0):.1f} L"


def _build_status_text(severity: int, text: str) -> Any:
    """A user's name for a job or product is made printable, and truncated between characters."""
    encoded = "".join(character if character.isprintable() else " " for character in text).encode()
    return mavlink.MAVLink_statustext_message(severity, encoded[:MAX_TEXT_BYTES].decode(errors="ignore").encode())
