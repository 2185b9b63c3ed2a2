"""The handling of attempts in which the valve closed before the injected fault."""

import math
from types import SimpleNamespace

import pytest

from firmware_bridge.address import Address
from sim.demo import DEMO_RIG
from sim.sitl.fault_cases import run_close_delay_trial
from sim.sitl.ground_station import GroundStation


@pytest.mark.parametrize(
    ("edges_s", "texts", "expected"),
    [
        ([1], [(0.9, "Spray off: disarmed"), (2.1, "Spray off: failsafe")], False),
        ([1, 2.2], [], False),
        ([1, 1.9], [], True),
        ([1, 2.01], [(1.99, "Spray off: no picture from the camera")], True),
    ],
)
def test_a_closing_that_precedes_the_fault_is_detected(edges_s, texts, expected):
    station = GroundStation(Address("tcp", "127.0.0.1", 0), DEMO_RIG.valve, 8)
    station.edges_s = edges_s
    station.texts = texts
    assert station.was_closing_at(2) == expected


@pytest.mark.parametrize(
    ("attempts", "expected_pass"),
    [
        ([(True, math.inf), (False, 0.3)], True),
        ([(True, 0.0), (False, 0.5)], False),
        ([(False, math.inf), (False, 0.3)], False),
        ([(True, 0.0)] * 3, False),
    ],
)
def test_only_void_attempts_are_repeated_and_they_never_pass(attempts, expected_pass):
    """Each attempt is (whether it is void, seconds to close). The index of an attempt stands for its fault time."""
    harness = SimpleNamespace(
        wait_until_spraying=lambda timeout_s: True,
        measure_close_delay_s=lambda index: attempts[index][1],
        station=SimpleNamespace(was_closing_at=lambda index: attempts[index][0]),
    )
    indices = iter(range(len(attempts)))
    assert run_close_delay_trial(harness, "trial", 1, lambda: next(indices), lambda index: True).passed == expected_pass
