"""Fitting telemetry rates to the link."""

import pytest

from firmware_bridge.streams import StreamRateMonitor, compute_bytes_per_second, fit_stream_rates


@pytest.mark.parametrize("baud", [57600, 115200, 921600])
@pytest.mark.parametrize("signed", [False, True])
def test_stream_rates_fit_the_baud_rate(baud, signed):
    rates_hz = fit_stream_rates({"RELAY_STATUS", "ESTIMATOR_STATUS", "WIND_COV", "BATTERY_STATUS"}, baud, signed)
    assert compute_bytes_per_second(rates_hz, signed) <= 0.601 * baud / 10
    min_attitude_hz = 50 if baud > 115200 else 15
    assert min_attitude_hz <= rates_hz["ATTITUDE"] <= 50


def test_stream_of_one_hertz_is_missing_only_after_two_empty_intervals():
    monitor = StreamRateMonitor({"SYSTEM_TIME": 1, "SYS_STATUS": 2})
    monitor.build_requests(0)
    slow_streams = []
    for now_s, count in enumerate([1, 0, 0], start=1):
        monitor.received_counts.update({"SYSTEM_TIME": count, "SYS_STATUS": 2 * count})
        monitor.build_requests(now_s)
        slow_streams.append(set(monitor.slow_streams))
    assert slow_streams == [set(), {"SYS_STATUS"}, {"SYS_STATUS", "SYSTEM_TIME"}]
