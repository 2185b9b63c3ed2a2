"""The hold of the prime button, on a simulated clock."""

from types import SimpleNamespace

import pytest

from sprayline.web import prime_hold
from sprayline.web.prime_hold import HoldMonitor, PrimeHold


class HoldHarness:
    def __init__(self, monkeypatch):
        self.now_s = 100.0
        monkeypatch.setattr(prime_hold, "time", SimpleNamespace(monotonic=lambda: self.now_s))
        self.hold = PrimeHold()
        self.hold.start_hold()
        self.monitor = HoldMonitor(self.hold.path)

    def confirm_after(self, *gaps_s):
        for gap_s in gaps_s:
            self.now_s += gap_s
            assert self.hold.extend_hold()

    def open_valve(self):
        self.confirm_after(0.2, 0.2, 0.2)
        assert self.monitor.request_opening()
        assert not self.monitor.is_released()


@pytest.fixture
def harness(monkeypatch):
    return HoldHarness(monkeypatch)


def test_gap_before_opening_does_not_end_priming(harness):
    harness.now_s += 2
    assert not harness.monitor.is_released()
    harness.confirm_after(0)
    harness.open_valve()


def test_delayed_confirmations_do_not_open_the_valve(harness):
    assert not harness.monitor.request_opening()
    harness.confirm_after(0.2, 0.2, 0.2)
    harness.now_s += 0.5
    assert not harness.monitor.request_opening()
    harness.confirm_after(2, 0.01, 0.01, 0.01)
    assert not harness.monitor.request_opening()


def test_gap_after_opening_ends_priming_even_if_confirmations_resume(harness):
    harness.open_valve()
    harness.confirm_after(0.69)
    assert not harness.monitor.is_released()
    harness.now_s += 0.71
    assert harness.monitor.is_released()
    harness.confirm_after(0, 0.2, 0.2, 0.2)
    assert harness.monitor.is_released()


def test_absent_phone_ends_priming_before_opening(harness):
    harness.now_s += 5.1
    assert harness.monitor.is_released()
    assert not harness.hold.extend_hold()


def test_release_takes_effect_at_once_and_rejects_later_confirmations(harness):
    harness.open_valve()
    harness.hold.release_hold()
    assert not harness.hold.extend_hold()
    assert harness.monitor.is_released()
    assert not harness.monitor.request_opening()


def test_ended_server_releases_the_hold(tmp_path):
    assert HoldMonitor(tmp_path / "absent").is_released()
