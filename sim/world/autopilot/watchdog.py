"""A model of sprayline_watchdog.lua, because the built-in autopilot cannot run Lua."""

import math
from collections.abc import Sequence
from typing import Any

from firmware_bridge.framing import mavlink
from firmware_bridge.valve import LEASE_S, WATCHDOG_NAME
from sim.world.autopilot.outputs import AutopilotOutputs

CLOSE_INTERVAL_S = 0.1
HEARTBEAT_INTERVAL_S = 0.15


class SimulatedWatchdog:
    def __init__(self, outputs: AutopilotOutputs) -> None:
        self._outputs = outputs
        self._close_command: Sequence[float] = 0, 0, 0  # a MAV_CMD and its two parameters
        self._next_close_s = math.inf
        self._next_heartbeat_s = 0.0

    def handle_feed(self, now_s: float, params: Sequence[float]) -> None:
        """`params[0]` is 1 for an opening, and `params[1:4]` is the close command."""
        self._close_command = params[1:4]
        self._next_close_s = now_s + LEASE_S if params[0] else now_s

    def advance_time(self, now_s: float) -> Any | None:
        """Close the output if the lease has expired. Return the heartbeat message, if one is due."""
        command_id, *params = self._close_command
        if now_s >= self._next_close_s:
            self._next_close_s = now_s + CLOSE_INTERVAL_S
            self._outputs.execute_command(now_s, int(command_id), params)
        if now_s < self._next_heartbeat_s:
            return None
        self._next_heartbeat_s = now_s + HEARTBEAT_INTERVAL_S
        token = command_id * 100 + params[0]
        return mavlink.MAVLink_named_value_float_message(round(now_s * 1e3), WATCHDOG_NAME.encode(), token)
