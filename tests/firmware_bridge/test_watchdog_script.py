"""The watchdog script under Lua 5.3, the version in ArduPilot, with mock bindings."""

import shutil
import struct
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from firmware_bridge.driver import ValveDriver
from firmware_bridge.framing import mavlink
from firmware_bridge.valve import Valve

LUA = shutil.which("lua5.3")
# mavlink_message_t up to its component id: ArduPilot 4.8 widens the system id to 32 bits.
HEADER_FORMATS = {"4.5 to 4.7": "<7xBB", "4.8": "<7xIB"}

pytestmark = pytest.mark.skipif(LUA is None, reason="needs lua5.3")


def run_script(valve, layout, feed_times_ms, component=191):
    """Feed the script openings for 1 s, and return its calls as (time in ms, name and arguments)."""
    command, *parameters = valve.build_valve_commands(True)[0]
    header = struct.pack(HEADER_FORMATS[layout], 1, component) + mavlink.MAVLINK_MSG_ID_COMMAND_LONG.to_bytes(
        3, "little"
    )
    message = header + struct.pack("<7fH", *parameters, 0, 0, 0, command).ljust(279, b"\0")
    feeds = [argument for time_ms in feed_times_ms for argument in (str(time_ms), message.hex())]
    script = files("firmware_bridge") / "sprayline_watchdog.lua"
    host = Path(__file__).with_name("watchdog_host.lua")
    output = subprocess.run([LUA, host, script, "1000", *feeds], capture_output=True, text=True, check=True).stdout
    return [(int(time_ms), " ".join(call)) for time_ms, *call in map(str.split, output.splitlines())]


@pytest.mark.parametrize("layout", HEADER_FORMATS)
@pytest.mark.parametrize(
    ("driver", "expected_call"),
    [("relay", "relay_off 1"), ("servo", "set_pwm 10 1000"), ("sprayer", "aux_function 15 0")],
)
def test_the_output_is_closed_300_ms_after_the_last_opening(layout, driver, expected_call):
    valve = Valve(ValveDriver(driver), 11, 2, 0, 2000, 1000)
    calls = run_script(valve, layout, [100, 300, 500])
    closings = [call for call in calls if not call[1].startswith("heartbeat")]
    assert closings == [(time_ms, expected_call) for time_ms in (800, 900, 1000)]
    assert (900, f"heartbeat SPRAYWD {valve.watchdog_token}") in calls


@pytest.mark.parametrize("layout", HEADER_FORMATS)
def test_a_feed_from_another_component_is_ignored(layout):
    calls = run_script(Valve(ValveDriver.RELAY, 0, 2, 0, 2000, 1000), layout, [100], component=190)
    assert {call for _, call in calls} == {"heartbeat SPRAYWD 0"}
