"""Encoding of outgoing messages. Every message passes the command filter, both in flight and in replay."""

import math
from collections.abc import Sequence
from typing import Any

from firmware_bridge.command_filter import OMITTED_PARAMETERS, CommandFilter
from firmware_bridge.framing import AUTOPILOT_COMPONENT, encode_packet, mavlink
from firmware_bridge.valve import Command, Valve

COMPANION_COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER


def build_command_long(system_id: int, command: Command) -> Any:
    parameters = (*command[1:], *OMITTED_PARAMETERS)[:7]
    return mavlink.MAVLink_command_long_message(system_id, AUTOPILOT_COMPONENT, command[0], 0, *parameters)


class MessageEncoder:
    def __init__(self, system_id: int, valve: Valve, dry_run: bool = False, allows_return: bool = False) -> None:
        self.command_filter = CommandFilter(valve, dry_run, allows_return)
        self._valve = valve
        # The vehicle's own system id is used, because a ground station's id would mask the link failsafe.
        self.codec = mavlink.MAVLink(None, system_id, COMPANION_COMPONENT)

    def encode_messages(self, now_s: float, *messages: Any) -> list[bytes]:
        """Return a packet for each message, or no packets if the filter rejects any of them."""
        if not all(self.command_filter.is_allowed(now_s, message) for message in messages):
            return []
        return [encode_packet(self.codec, message) for message in messages]

    def encode_valve_commands(
        self, now_s: float, open_valve: bool, decided_s: float, section_commands: Sequence[Command] = ()
    ) -> list[bytes]:
        """Encode the commands for a decision made at `decided_s`. `section_commands` includes the pump's.

        To open, the sections are set first, and all commands pass the filter or none does. To close, the valve comes
        first and each command is filtered separately, so that a rejected one cannot block the close.
        """
        self.command_filter.open_decision_s = decided_s if open_valve else -math.inf
        valve_commands = self._valve.build_valve_commands(open_valve)
        if open_valve:
            groups = [[*section_commands, *valve_commands]]
        else:
            groups = [valve_commands, *([command] for command in section_commands)]
        packets = []
        for group in groups:
            messages = [build_command_long(self.codec.srcSystem, command) for command in group]
            packets += self.encode_messages(now_s, *messages)
        return packets
