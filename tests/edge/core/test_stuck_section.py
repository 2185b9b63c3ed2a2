"""A section that sticks open is stopped by the master valve before its liquid reaches an exclusion."""

from dataclasses import replace

import pytest
import shapely

from edge.core.margins import LEASE_EXPIRY_DELAY_S
from edge.core.reasons import Reason
from firmware_bridge import events as ev
from tests.support.core_harness import CoreHarness, make_boom_rig, make_job


@pytest.mark.parametrize("speed_m_s", [3, 5, 8])
def test_the_master_valve_closes_within_the_run_out_of_the_margin(speed_m_s):
    rig = make_boom_rig(8, spray={"enable_channel": 8, "position_error_m": 0.05})
    exclusion = shapely.box(1.9, 20, 30, 40)  # ahead of the right-hand sections only
    job = make_job(shapely.box(-99, -99, 99, 99) - exclusion, spray="everywhere")
    harness = CoreHarness(rig, job=job, height_m=2.1, speed=speed_m_s)
    assert harness.run_for(1)[-1][1].section_mask == 0xFF

    def force_last_section_open(event):
        if isinstance(event, ev.SectionOutputs):
            return replace(event, sections_open=(*event.sections_open[:-1], True))
        return event

    harness.event_filter = force_last_section_open
    steps = harness.run_for(24 / speed_m_s)
    section_closed_s = harness.get_switch_times_s(1 << 7)[1]
    master_closed_s, decision = next(step for step in steps if not step[1].open)
    assert decision.reason == "section still open"
    assert section_closed_s < master_closed_s <= section_closed_s + 0.4
    assert (master_closed_s + LEASE_EXPIRY_DELAY_S + rig.nozzle.close_delay_s) * speed_m_s + 0.25 < 20
    assert steps[-1][1].reason == Reason.VALVE_DID_NOT_CLOSE
    assert len(harness.get_switch_times_s()) == 2
