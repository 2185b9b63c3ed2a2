"""The uplink probe and time synchronisation, in a session with the built-in autopilot."""

import pytest

from firmware_bridge import events as ev
from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import decode_packet
from firmware_bridge.valve import Valve
from sim.world.autopilot.autopilot import Autopilot
from tests.support.simulated_link import SimulatedLink


@pytest.fixture
def link():
    link = SimulatedLink(Autopilot(), Valve(ValveDriver.SERVO_LEASE, 11, 0, 0, 2000, 1000))
    link.run_for(1)
    return link


def get_uplink_times(events):
    return [event.at_s for event in events if isinstance(event, ev.HealthReport) and event.check == "uplink"]


def test_the_uplink_is_probed_without_loading_the_ground_radio(link):
    link.ground_port.drain_packets()
    assert len(get_uplink_times(link.run_for(5))) >= 45
    forwarded = [
        message.get_type()
        for message in map(decode_packet, link.ground_port.drain_packets())
        if message.get_srcComponent() > 1
    ]
    assert set(forwarded) == {"HEARTBEAT", "TIMESYNC"}
    assert forwarded.count("TIMESYNC") <= 5


def test_a_delayed_reply_is_dated_from_its_own_request(link):
    link.uplink_delay_s = 1.5
    newest_s = get_uplink_times(link.run_for(3))[-1]
    assert link.now_s - newest_s == pytest.approx(1.55, abs=0.07)


def test_the_clock_recovers_promptly_after_the_autopilot_clock_stalls(link):
    link.run_for(0.1)
    link.run_for(0.4, step_autopilot=False)
    attitudes = [event for event in link.run_for(0.2) if isinstance(event, ev.Attitude)]
    assert link.now_s - attitudes[-1].at_s < 0.05
