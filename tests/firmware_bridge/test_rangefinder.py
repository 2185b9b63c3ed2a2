"""Rangefinder selection and offset correction, on the live link and in a telemetry log."""

import math

import pytest

from firmware_bridge import events as ev
from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import mavlink
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import encode_tlog_entry
from firmware_bridge.valve import Valve
from sim.world.autopilot.autopilot import Autopilot
from sim.world.vehicle import VehicleState
from tests.support.simulated_link import SimulatedLink

VALVE = Valve(ValveDriver.SERVO_LEASE, 11, 0, 0, 2000, 1000)


def measure_heights(parameters, height_m=5.0, roll=0.0, pitch=0.0):
    """The heights in one second of Range events from a stationary aircraft."""
    autopilot = Autopilot(boot_parameters=parameters)
    autopilot.navigator.vehicle.state = VehicleState(height_m=height_m, angles_rad=(roll, pitch, 0))
    link = SimulatedLink(autopilot, VALVE)
    link.run_for(0.5)
    ranges = [event for event in link.run_for(1) if isinstance(event, ev.RangefinderReading)]
    return [event.slant_m * math.cos(roll) * math.cos(pitch) for event in ranges]


@pytest.mark.parametrize(("roll", "pitch"), [(0, 0), (0.3, 0), (0, -0.3), (-0.25, 0.2)])
def test_the_height_is_corrected_for_the_mounting_position(roll, pitch):
    offsets = {"RNGFND1_POS_X": 0.6, "RNGFND1_POS_Y": -0.4, "RNGFND1_POS_Z": 0.5}
    assert measure_heights(offsets, roll=roll, pitch=pitch) == pytest.approx([5] * 20, abs=0.01)


@pytest.mark.parametrize("first_max_m", [7, 4])
def test_one_valid_rangefinder_of_two_gives_one_uninterrupted_height(first_max_m):
    parameters = {"RNGFND1_MAX": first_max_m, "RNGFND2_TYPE": 100, "RNGFND2_POS_Z": 0.3}
    assert measure_heights(parameters) == pytest.approx([5] * 20, abs=0.01)


def test_the_first_rangefinder_is_preferred():
    # The second sensor's offset of 4 mm is lost in rounding its reading to centimetres, which identifies it.
    assert measure_heights({"RNGFND2_TYPE": 100, "RNGFND2_POS_Z": 0.004}) == [5] * 20


def test_the_height_is_unknown_beyond_the_default_range_of_every_rangefinder():
    heights_m = measure_heights({"RNGFND2_TYPE": 100}, height_m=7.5)
    assert heights_m
    assert all(map(math.isnan, heights_m))


def test_a_telemetry_log_selects_and_corrects_the_rangefinder_too(tmp_path):
    autopilot = Autopilot(boot_parameters={"RNGFND1_MAX": 4, "RNGFND2_TYPE": 100, "RNGFND2_POS_Z": 0.3})
    autopilot.navigator.vehicle.state = VehicleState(height_m=5)
    port = autopilot.open_port()
    port.intervals_s |= dict.fromkeys(("GLOBAL_POSITION_INT", "ATTITUDE", "DISTANCE_SENSOR"), 0.05)
    port.send_message(mavlink.MAVLink_param_value_message(b"RNGFND2_POS_Z", 0.3, mavlink.MAV_PARAM_TYPE_REAL32, 1, 0))
    with (tmp_path / "flight.tlog").open("wb") as log_file:
        for _ in range(200):
            autopilot.step()
            log_file.writelines(
                encode_tlog_entry(1.8e9 + autopilot.aircraft.boot_s, packet) for packet in port.drain_packets()
            )
    (segment,) = open_log(tmp_path / "flight.tlog").segments
    assert segment.ranges.values[1:, 0] == pytest.approx([5] * 39)
