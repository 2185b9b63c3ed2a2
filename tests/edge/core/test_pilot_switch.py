"""A receiver's failsafe pulses never count as the pilot's use of a switch."""

from dataclasses import replace

import pytest

from edge.core.events import TankRefilled
from edge.core.reasons import Reason
from firmware_bridge import events as ev
from tests.support.core_harness import CoreHarness, make_boom_rig


def fly_with_receiver(harness, duration_s, switch_pwm=1900, throttle_pwm=1500, refill_pwm=1500, report=None):
    """`report` is how the autopilot reports the failsafe: "health", "heartbeat" or None. Returns the last reason."""

    def replace_event(event):
        if isinstance(event, ev.RcChannels):
            return replace(event, pwm=(1500, 1500, throttle_pwm, 1500, 1500, 1500, refill_pwm, switch_pwm))
        if isinstance(event, ev.HealthReport) and event.check == "radio":
            return replace(event, ok=report != "health")
        if isinstance(event, ev.Heartbeat):
            return replace(event, failsafe=report == "heartbeat", armed=refill_pwm == 1500)
        return event

    harness.event_filter = replace_event
    return harness.run_for(duration_s)[-1][1].reason


@pytest.mark.parametrize(
    "phases",
    [
        [{"switch_pwm": 900}],
        [{"switch_pwm": 1000, "throttle_pwm": 880}],
        [{"switch_pwm": 1000, "report": "health"}],
        [{"switch_pwm": 1000, "report": "heartbeat"}],
        [{"switch_pwm": 1000}, {"switch_pwm": 1000, "report": "health"}],
        [{"switch_pwm": 1000}, {"report": "heartbeat"}],
    ],
)
def test_a_failsafe_pulse_is_not_a_switch_cycle(phases):
    harness = CoreHarness(is_switch_cycled=False)
    for phase in phases:
        fly_with_receiver(harness, 0.4, **phase)
    assert fly_with_receiver(harness, 0.4) == "switch not cycled"
    fly_with_receiver(harness, 0.1, switch_pwm=1000)
    assert fly_with_receiver(harness, 0.4) == "crop"


def test_a_failsafe_that_holds_the_switch_position_needs_no_new_cycle():
    harness = CoreHarness()
    harness.run_for(2.5)
    assert fly_with_receiver(harness, 0.3, report="health") == "radio lost"
    assert fly_with_receiver(harness, 0.3) == "crop"


def test_a_failsafe_pulse_does_not_acknowledge_an_alarm():
    harness = CoreHarness(crop_m=[(-9, -8)])
    harness.event_filter = lambda event: replace(event, is_open=True) if isinstance(event, ev.ValveFeedback) else event
    harness.run_for(0.8)
    assert fly_with_receiver(harness, 0.3, switch_pwm=900) == Reason.VALVE_DID_NOT_CLOSE
    assert fly_with_receiver(harness, 0.3, switch_pwm=1000, report="health") == Reason.VALVE_DID_NOT_CLOSE
    assert fly_with_receiver(harness, 0.3, switch_pwm=1000) == "switch off"


@pytest.mark.parametrize(("report", "expected_level_l"), [("health", 3), (None, 10)])
def test_only_the_pilot_refills_the_tank(report, expected_level_l):
    harness = CoreHarness(make_boom_rig())
    harness.pending_events.append(TankRefilled(3))
    fly_with_receiver(harness, 0.2, refill_pwm=1000)
    fly_with_receiver(harness, 0.2, refill_pwm=1900, report=report)
    fly_with_receiver(harness, 2, refill_pwm=1900)
    assert harness.core.status.tank_level_l == expected_level_l
