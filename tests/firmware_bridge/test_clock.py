"""Synchronisation with the autopilot's boot clock."""

import pytest

from firmware_bridge.clock import ClockSync


def test_clock_tracks_drift_ignores_lag_and_resets_on_reboot():
    clock = ClockSync()
    for boot_s in range(3600):
        assert not clock.observe_timestamp(boot_s, 100 + boot_s * 1.0001 + 0.02 * (boot_s % 3))
    assert clock.to_local_time_s(3600) == pytest.approx(3700.36, abs=0.005)
    for boot_s in range(3600, 7200):
        clock.observe_timestamp(boot_s, 101.86 + boot_s)
    assert clock.to_local_time_s(7200) == pytest.approx(7300.36, abs=0.005)
    assert clock.observe_timestamp(2, 8000)
    assert clock.to_local_time_s(3) == 8001
