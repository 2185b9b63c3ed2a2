"""Faults of outputs that do not follow their commands."""

import pytest

from edge.core.reasons import Reason
from firmware_bridge import events as telemetry
from tests.support.core_faults import override_fields, substitute_events
from tests.support.core_harness import CoreHarness, build_rc_channels


@pytest.mark.parametrize(
    ("stuck_open", "reason"), [(False, Reason.VALVE_DID_NOT_OPEN), (True, Reason.VALVE_DID_NOT_CLOSE)]
)
def test_stuck_output_fault_is_latched_until_the_switch_is_off(stuck_open, reason):
    harness = CoreHarness(crop_m=[(start, start + 1) for start in range(2, 38, 2)])
    harness.event_filter = override_fields(telemetry.ValveFeedback, is_open=stuck_open)
    assert harness.run_for(3)[-1][1].reason == reason
    closes = [decision for _, decision in harness.run_for(1) if decision.send]
    assert len(closes) >= (9 if stuck_open else 1)
    harness.event_filter = lambda event: event
    assert {decision.reason for _, decision in harness.run_for(1)} == {reason}
    harness.event_filter = substitute_events(telemetry.RcChannels, lambda event: build_rc_channels(event.at_s, 1000))
    harness.run_for(0.1)
    harness.event_filter = lambda event: event
    assert any(decision.open for _, decision in harness.run_for(1))
