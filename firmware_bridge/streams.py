"""Telemetry rates that fit the link, and requests that are repeated when another client resets the rates."""

import math
from collections import Counter
from typing import NamedTuple

from firmware_bridge.framing import SIGNED_OVERHEAD_BYTES, V2_OVERHEAD_BYTES, mavlink
from firmware_bridge.valve import Command


class StreamRate(NamedTuple):
    target_hz: float
    min_hz: float


STREAM_RATES = {
    "ATTITUDE": StreamRate(50, 15),
    "GLOBAL_POSITION_INT": StreamRate(25, 10),
    "DISTANCE_SENSOR": StreamRate(20, 8),
    "SERVO_OUTPUT_RAW": StreamRate(25, 5),
    "RELAY_STATUS": StreamRate(25, 5),
    "RC_CHANNELS": StreamRate(20, 5),
    "MISSION_CURRENT": StreamRate(5, 2),
    "EXTENDED_SYS_STATE": StreamRate(5, 2),
    "SYS_STATUS": StreamRate(2, 2),
    "GPS_RAW_INT": StreamRate(2, 2),
    "EKF_STATUS_REPORT": StreamRate(2, 2),
    "ESTIMATOR_STATUS": StreamRate(2, 2),
    "SYSTEM_TIME": StreamRate(1, 1),
    "WIND": StreamRate(5, 2),
    "WIND_COV": StreamRate(5, 2),
    "HOME_POSITION": StreamRate(1, 1),
    "BATTERY_STATUS": StreamRate(20, 6),  # shared between all battery monitors
}
BANDWIDTH_FRACTION = 0.6  # the rest is for acknowledgements, time synchronisation, text and forwarded traffic
UART_BITS_PER_BYTE = 10
RATE_CHECK_INTERVAL_S = 1.0
MIN_RECEIVED_FRACTION = 0.75


def get_message_id(name: str) -> int:
    return int(getattr(mavlink, f"MAVLINK_MSG_ID_{name}"))


def compute_bytes_per_second(rates_hz: dict[str, float], signed: bool) -> float:
    overhead_bytes = SIGNED_OVERHEAD_BYTES if signed else V2_OVERHEAD_BYTES
    return sum(
        rate_hz * (mavlink.mavlink_map[get_message_id(name)].unpacker.size + overhead_bytes)
        for name, rate_hz in rates_hz.items()
    )


def fit_stream_rates(excluded_streams: set[str], baud: float, signed: bool) -> dict[str, float]:
    """Return rates in Hz that are as near the targets as `baud` allows, and never below the minimums."""
    rates = {name: rate for name, rate in STREAM_RATES.items() if name not in excluded_streams}
    target_load = compute_bytes_per_second({name: rate.target_hz for name, rate in rates.items()}, signed)
    min_load = compute_bytes_per_second({name: rate.min_hz for name, rate in rates.items()}, signed)
    available_load = BANDWIDTH_FRACTION * baud / UART_BITS_PER_BYTE
    fraction = min(max((available_load - min_load) / (target_load - min_load), 0), 1)
    return {name: rate.min_hz + fraction * (rate.target_hz - rate.min_hz) for name, rate in rates.items()}


class StreamRateMonitor:
    def __init__(self, rates_hz: dict[str, float]) -> None:
        self.rates_hz = rates_hz
        self.received_counts: Counter[str] = Counter()
        self.slow_streams = list(rates_hz)  # the streams that were missing or too slow at the last check
        self._previous_counts: Counter[str] = Counter()
        self._last_check_s = -math.inf

    def reset(self) -> None:
        """Request every stream again at the next call of `build_requests`."""
        self._last_check_s = -math.inf

    def build_requests(self, now_s: float) -> list[Command]:
        """Once in each RATE_CHECK_INTERVAL_S, return a SET_MESSAGE_INTERVAL for each slow stream."""
        elapsed_s = now_s - self._last_check_s
        if elapsed_s < RATE_CHECK_INTERVAL_S:
            return []
        counts = self.received_counts
        self.slow_streams = [
            name
            for name, rate_hz in self.rates_hz.items()
            if counts[name] < MIN_RECEIVED_FRACTION * rate_hz * elapsed_s - 1
        ]
        # With jitter, one interval can miss a stream of one message a second, so the previous interval counts too.
        recent_counts = counts + self._previous_counts
        self.slow_streams += [
            name
            for name, rate_hz in self.rates_hz.items()
            if not (counts if rate_hz * elapsed_s >= 2 else recent_counts)[name] and name not in self.slow_streams
        ]
        self._previous_counts = counts
        self.received_counts = Counter()
        self._last_check_s = now_s
        return [
            (mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, get_message_id(name), round(1e6 / self.rates_hz[name]))
            for name in self.slow_streams
        ]
