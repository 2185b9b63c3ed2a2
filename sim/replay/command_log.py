"""The telemetry log of the valve commands that a replay would have sent."""

from typing import BinaryIO

from edge.core.events import Decision
from firmware_bridge.logs.tlog import encode_tlog_entry
from firmware_bridge.sender import MessageEncoder
from firmware_bridge.valve import Valve


class CommandLog:
    def __init__(self, file: BinaryIO, valve: Valve) -> None:
        self._file = file
        self._valve = valve
        self._sender = MessageEncoder(0, valve)

    def write_decision(self, now_s: float, timestamp_s: float, system_id: int, decision: Decision) -> None:
        """Append the packets for `decision`, stamped with `timestamp_s`. They pass the command filter as in flight."""
        sender = self._sender
        sender.codec.srcSystem = system_id
        sender.command_filter.watchdog_heartbeat_s = now_s  # the core's interlock has already checked the watchdog
        section_commands = self._valve.build_section_commands(
            decision.section_mask, decision.pump_pwm, decision.resend_mask
        )
        packets = sender.encode_valve_commands(now_s, decision.open, now_s, section_commands)
        self._file.writelines(encode_tlog_entry(timestamp_s, packet) for packet in packets)
