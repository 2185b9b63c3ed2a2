"""The built-in autopilot's side of the MAVLink parameter and mission protocols."""

from collections.abc import Callable
from typing import Any

from firmware_bridge.framing import mavlink
from firmware_bridge.mission import MissionCommand, decode_item
from firmware_bridge.mission_upload import encode_item
from sim.world.autopilot.navigator import Navigator

UNKNOWN_PARAMETER_INDEX = 65535


class ProtocolServices:
    def __init__(self, parameters: dict[str, float], navigator: Navigator, broadcast: Callable[[Any], None]) -> None:
        self._parameters = parameters
        self._navigator = navigator
        self._broadcast = broadcast
        self._uploaded_items: list[MissionCommand] = []
        self._expected_item_count = 0
        self.fence_items: list[MissionCommand] = []  # stored, but not enforced

    def handle_request(self, message: Any) -> Any | None:
        """Return the reply for the sender, if there is one."""
        message_type = message.get_type()
        requester = message.get_srcSystem(), message.get_srcComponent()
        mission_type = getattr(message, "mission_type", mavlink.MAV_MISSION_TYPE_MISSION)
        mission = self.fence_items if mission_type == mavlink.MAV_MISSION_TYPE_FENCE else self._navigator.mission
        if message_type == "PARAM_REQUEST_READ" and message.param_id in self._parameters:
            return self._build_parameter_value(message.param_id)
        if message_type == "PARAM_SET" and message.param_id in self._parameters:
            self._parameters[message.param_id] = message.param_value
            self._broadcast(self._build_parameter_value(message.param_id))
            return None
        if message_type == "MISSION_REQUEST_LIST":
            return mavlink.MAVLink_mission_count_message(*requester, len(mission), mission_type)
        if message_type == "MISSION_REQUEST_INT" and message.seq < len(mission):
            return encode_item(requester, message.seq, mission[message.seq], mission_type)
        if message_type == "MISSION_COUNT":
            self._uploaded_items = []
            self._expected_item_count = message.count
            return self._continue_upload(requester, mission_type)
        if message_type == "MISSION_ITEM_INT" and message.seq == len(self._uploaded_items) < self._expected_item_count:
            self._uploaded_items.append(decode_item(message))
            return self._continue_upload(requester, mission_type)
        return None

    def _build_parameter_value(self, name: str) -> Any:
        return mavlink.MAVLink_param_value_message(
            param_id=name.encode(),
            param_value=self._parameters[name],
            param_type=mavlink.MAV_PARAM_TYPE_REAL32,
            param_count=len(self._parameters),
            param_index=UNKNOWN_PARAMETER_INDEX,
        )

    def _continue_upload(self, requester: tuple[int, int], mission_type: int) -> Any:
        """Return a request for the next item, or install the complete mission and return the acknowledgement."""
        if len(self._uploaded_items) < self._expected_item_count:
            return mavlink.MAVLink_mission_request_message(*requester, len(self._uploaded_items), mission_type)
        if mission_type == mavlink.MAV_MISSION_TYPE_FENCE:
            self.fence_items = self._uploaded_items
        else:
            self._navigator.mission = self._uploaded_items
            self._broadcast(mavlink.MAVLink_statustext_message(mavlink.MAV_SEVERITY_INFO, b"Flight plan received"))
        return mavlink.MAVLink_mission_ack_message(*requester, mavlink.MAV_MISSION_ACCEPTED, mission_type)
