"""Conversion of camera timestamps to exposure times."""

import numpy as np
import pytest

from edge.cameras.clocks import DriverClock, StreamClock
from tests.support.camera_fakes import (
    FRAME_PERIOD_S,
)


@pytest.mark.parametrize("timestamp_delay_s", [0, 0.03])
def test_monotonic_driver_timestamp_is_used_after_long_stall(timestamp_delay_s):
    clock = DriverClock(0.03, timestamp_delay_s)
    assert clock.estimate_exposure_time_s(99.5, arrival_s=100) == 99.5 - timestamp_delay_s
    assert clock.estimate_exposure_time_s(99.6, arrival_s=130) == 99.6 - timestamp_delay_s


@pytest.mark.parametrize("timestamp_delay_s", [0, 0.03])
def test_missing_driver_timestamp_gives_arrival_minus_latency(timestamp_delay_s):
    assert DriverClock(0.03, timestamp_delay_s).estimate_exposure_time_s(0, arrival_s=100) == 99.97


@pytest.mark.parametrize("timestamp_delay_s", [0, 0.03])
def test_wall_clock_driver_timestamps_show_lag_and_tolerate_clock_steps(timestamp_delay_s):
    clock = DriverClock(0.03, timestamp_delay_s)
    wall_clock_s = 1.8e9
    samples = [(wall_clock_s, 100), (wall_clock_s + 1, 101.5), (wall_clock_s + 3602, 102), (wall_clock_s + 3, 103)]
    exposure_times_s = [clock.estimate_exposure_time_s(*sample) for sample in samples]
    assert exposure_times_s == pytest.approx([99.97, 100.97, 101.97, 102.97])


def test_stream_startup_backlog_is_never_reported_as_fresh():
    clock = StreamClock(0.1)
    # Exposures start at 100 s. Decoding starts at 101 s and takes 20 ms per frame.
    timestamps_s = np.arange(120) * FRAME_PERIOD_S
    arrivals_s = np.maximum(101 + 0.02 * np.arange(120), 100.1 + timestamps_s)
    estimates_s = [clock.estimate_exposure_time_s(*sample) for sample in zip(timestamps_s, arrivals_s, strict=True)]
    errors_s = np.array(estimates_s) - 100 - timestamps_s
    assert np.isfinite(errors_s[-30:]).all()
    assert np.nanmax(abs(errors_s)) < 0.001


def test_synthetic_startup_timestamps_do_not_bias_stream_clock():
    clock = StreamClock(0.1)
    for frame_index in range(4):
        clock.estimate_exposure_time_s(frame_index * FRAME_PERIOD_S, arrival_s=100)
    for frame_index in range(31):
        timestamp_s = frame_index * FRAME_PERIOD_S
        exposed_s = clock.estimate_exposure_time_s(timestamp_s, arrival_s=100.03 + timestamp_s)
    assert exposed_s == pytest.approx(101.03 - 0.1)
