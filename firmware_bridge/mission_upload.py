"""The MAVLink mission protocol as a client: replace the mission or fence of a disarmed autopilot, and verify it."""

import math
import select
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from firmware_bridge.errors import LinkError
from firmware_bridge.framing import AUTOPILOT_COMPONENT, mavlink
from firmware_bridge.mission import DO_CHANGE_SPEED, MissionCommand, decode_item
from firmware_bridge.session import Session

RETRY_INTERVAL_S = 1.0
MAX_ATTEMPT_COUNT = 5
POLL_INTERVAL_S = 0.02
POSITION_TOLERANCE_DEG = 2e-7
HEIGHT_TOLERANCE_M = 0.02
ITEM_REQUEST_TYPES = ("MISSION_REQUEST", "MISSION_REQUEST_INT")


def encode_item(target: tuple[int, int], seq: int, item: MissionCommand, mission_type: int = 0) -> Any:
    """Return a MISSION_ITEM_INT for `target`, a system id and a component id."""
    position = round(item.lat_deg * 1e7), round(item.lon_deg * 1e7), item.height_m
    is_current = 0
    autocontinue = 1
    return mavlink.MAVLink_mission_item_int_message(
        *target, seq, item.frame, item.command, is_current, autocontinue, *item.params, *position, mission_type
    )


def is_same_item(sent: MissionCommand, stored: MissionCommand) -> bool:
    """Compare the fields that ArduPilot stores. It retains no frame for an item without a position."""
    param_count = 3 if sent.command == DO_CHANGE_SPEED else 1
    has_height = sent.command == mavlink.MAV_CMD_NAV_WAYPOINT
    return (
        sent.command == stored.command
        and math.dist((sent.lat_deg, sent.lon_deg), (stored.lat_deg, stored.lon_deg)) <= POSITION_TOLERANCE_DEG
        and math.dist(sent.params[:param_count], stored.params[:param_count]) < 1e-3
        and abs(sent.height_m - stored.height_m) <= HEIGHT_TOLERANCE_M
        and (sent.frame == stored.frame or not has_height)
    )


class MissionUploader:
    """`session` must be connected, and created with `allows_upload`. Every method raises `LinkError` on failure."""

    def __init__(self, session: Session, mission_type: int, report_progress: Callable[[int, int], None]) -> None:
        """`mission_type` is a MAV_MISSION_TYPE. `report_progress` receives the completed and total transfer counts."""
        self._session = session
        self._mission_type = mission_type
        self._name = "fence" if mission_type == mavlink.MAV_MISSION_TYPE_FENCE else "mission"
        self._target = session.system_id, AUTOPILOT_COMPONENT
        self._report_progress = report_progress
        self._inbox: deque[Any] = deque()
        session.message_listener = self._inbox.append

    def upload_items(self, items: Sequence[MissionCommand]) -> None:
        request = mavlink.MAVLink_mission_count_message(*self._target, len(items), self._mission_type)
        next_seq = 0

        def is_reply(message: Any) -> bool:
            if message.get_type() == "MISSION_ACK":  # a repeated item is answered with INVALID_SEQUENCE
                return bool(message.type != mavlink.MAV_MISSION_INVALID_SEQUENCE)
            return message.get_type() in ITEM_REQUEST_TYPES and next_seq <= message.seq < len(items)

        while (reply := self._exchange(request, is_reply)).get_type() != "MISSION_ACK":
            next_seq = reply.seq + 1
            request = encode_item(self._target, reply.seq, items[reply.seq], self._mission_type)
            self._report_progress(next_seq, 2 * len(items))
        if reply.type != mavlink.MAV_MISSION_ACCEPTED:
            result_name = mavlink.enums["MAV_MISSION_RESULT"][reply.type].name
            raise LinkError(
                f"The autopilot rejected the {self._name} of {len(items)} items with {result_name}. "
                "Check the ground station's messages, and send it again before flying."
            )

    def verify_items(self, items: Sequence[MissionCommand], first_seq: int) -> None:
        """Download the items from `first_seq` onwards, and compare them with `items`."""
        request = mavlink.MAVLink_mission_request_list_message(*self._target, self._mission_type)
        stored_count = self._exchange(request, lambda message: message.get_type() == "MISSION_COUNT").count
        if stored_count != len(items):
            raise LinkError(f"The autopilot's {self._name} has {stored_count} items, not {len(items)}. Send it again.")
        for seq in range(first_seq, len(items)):
            if not is_same_item(items[seq], self._download_item(seq)):
                raise LinkError(f"Item {seq} of the autopilot's {self._name} differs from the file. Send it again.")
            self._report_progress(len(items) + seq + 1, 2 * len(items))

    def _download_item(self, seq: int) -> MissionCommand:
        request = mavlink.MAVLink_mission_request_int_message(*self._target, seq, self._mission_type)
        return decode_item(
            self._exchange(request, lambda message: message.get_type() == "MISSION_ITEM_INT" and message.seq == seq)
        )

    def _exchange(self, request: Any, is_reply: Callable[[Any], bool]) -> Any:
        """Send `request` until a message of this mission type satisfies `is_reply`, and return that message."""
        session = self._session
        for _ in range(MAX_ATTEMPT_COUNT):
            if not session.is_disarmed:
                raise LinkError(f"The aircraft is armed, so the {self._name} was not sent completely. Disarm it.")
            session.send_messages(time.monotonic(), request)
            deadline_s = time.monotonic() + RETRY_INTERVAL_S
            while time.monotonic() < deadline_s:
                select.select(session.transport.descriptors, [], [], POLL_INTERVAL_S)
                session.receive_events(time.monotonic())
                while self._inbox:
                    message = self._inbox.popleft()
                    if getattr(message, "mission_type", None) == self._mission_type and is_reply(message):
                        return message
        raise LinkError(f"The autopilot stopped responding, so its {self._name} may be incomplete. Send it again.")
