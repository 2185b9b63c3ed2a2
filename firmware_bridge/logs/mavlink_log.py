"""Extraction of one vehicle's flights from a MAVLink telemetry log (.tlog)."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import cast

import numpy as np

from firmware_bridge.clock import REBOOT_STEP_S
from firmware_bridge.errors import LinkError
from firmware_bridge.framing import AUTOPILOT_COMPONENT, decode_packet, mavlink
from firmware_bridge.logs.derived import complete_segments
from firmware_bridge.logs.log import (
    FlightLog,
    LogSegment,
    PacketStream,
    StateEvent,
    build_position_series,
    compute_duration_s,
    estimate_boot_unix_time_s,
)
from firmware_bridge.logs.packets import PacketIndex, get_message_id
from firmware_bridge.logs.ranges import select_ranges
from firmware_bridge.logs.rotations import build_view_series, convert_euler_to_quaternions, has_relative_yaw
from firmware_bridge.logs.time_series import EMPTY_SERIES, TimeSeries
from firmware_bridge.telemetry import MESSAGE_READERS

MAX_SEGMENT_COUNT = 1000
MAX_REORDERING_S = 5.0  # a radio's retransmissions deliver old packets late
POSITION_ID = mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT
CLOCK_MESSAGE_IDS = POSITION_ID, mavlink.MAVLINK_MSG_ID_ATTITUDE  # both payloads start with time_boot_ms
SERIES_MESSAGE_IDS = *CLOCK_MESSAGE_IDS, mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR, mavlink.MAVLINK_MSG_ID_SYSTEM_TIME
MISSION_ITEM_MESSAGE_IDS = mavlink.MAVLINK_MSG_ID_MISSION_ITEM_INT, mavlink.MAVLINK_MSG_ID_STATUSTEXT
GIMBAL_MESSAGE_NAMES = "GIMBAL_DEVICE_ATTITUDE_STATUS", "MOUNT_ORIENTATION", "MOUNT_STATUS"  # in order of preference


def read_tlog(path: Path, system_id: int | None) -> FlightLog:
    """Read the vehicle `system_id`, which may be None if there is only one, and split its log at each reboot."""
    packets = PacketIndex(path)
    is_from_autopilot = packets.component_ids == AUTOPILOT_COMPONENT
    vehicle_ids = np.unique(packets.system_ids[is_from_autopilot & (packets.message_ids == POSITION_ID)]).tolist()
    system_id = _select_vehicle(path, vehicle_ids, system_id)
    vehicle_indices = np.flatnonzero(packets.system_ids == system_id).astype(np.int32)
    has_boot_time = is_from_autopilot[vehicle_indices] & np.isin(
        packets.message_ids[vehicle_indices], CLOCK_MESSAGE_IDS
    )
    clock_indices = vehicle_indices[has_boot_time]
    boot_s = packets.decode_table(clock_indices, "ATTITUDE", field_count=1)["time_boot_ms"] / 1e3

    reboots = 1 + np.flatnonzero(-np.diff(boot_s) > np.clip(boot_s[1:], REBOOT_STEP_S, MAX_REORDERING_S))
    if len(reboots) >= MAX_SEGMENT_COUNT:
        raise LinkError(f"The clock in log {path} restarts repeatedly: two vehicles may share system id {system_id}.")
    vehicle_slices = pairwise([0, *np.searchsorted(vehicle_indices, clock_indices[reboots]), len(vehicle_indices)])
    clock_slices = pairwise([0, *reboots, len(clock_indices)])
    segments = []
    for (start, end), (clock_start, clock_end) in zip(vehicle_slices, clock_slices, strict=True):
        clock_slice = slice(clock_start, clock_end)
        reader = _SegmentReader(packets, vehicle_indices[start:end], clock_indices[clock_slice], boot_s[clock_slice])
        segments.append(reader.read_segment())
    duration_s = sum(map(compute_duration_s, segments))
    metadata = {"system_id": system_id, "packets": len(packets.message_ids)}
    return FlightLog(path, "tlog", complete_segments(*segments), duration_s, packets.corrupt_byte_count, metadata)


class _SegmentReader:
    """Reads the packets `vehicle_indices` of one boot. The packets `clock_indices` carry the times `clock_boot_s`."""

    def __init__(
        self, packets: PacketIndex, vehicle_indices: np.ndarray, clock_indices: np.ndarray, clock_boot_s: np.ndarray
    ) -> None:
        self._packets = packets
        self._vehicle_indices = vehicle_indices
        is_from_autopilot = packets.component_ids[vehicle_indices] == AUTOPILOT_COMPONENT
        self._autopilot_indices = vehicle_indices if is_from_autopilot.all() else vehicle_indices[is_from_autopilot]
        self._clock_indices = clock_indices
        self._clock_boot_s = clock_boot_s

    def read_segment(self) -> LogSegment:
        packet_stream = self._build_packet_stream()
        attitude = self._read_attitude()
        ranges = self._read_ranges(attitude)
        positions = self._read_table("GLOBAL_POSITION_INT")
        times = self._read_table("SYSTEM_TIME")
        at_s = positions["time_boot_ms"] / 1e3
        return LogSegment(
            position=build_position_series(at_s, positions["lat"] / 1e7, positions["lon"] / 1e7),
            above_home=TimeSeries.from_columns(at_s, positions["relative_alt"] / 1e3),
            velocity=TimeSeries.from_columns(at_s, positions["vx"] / 100, positions["vy"] / 100, positions["vz"] / 100),
            attitude=attitude,
            ranges=ranges,
            view=self._read_gimbal_view(attitude),
            boot_unix_time_s=estimate_boot_unix_time_s(times["time_boot_ms"] / 1e3, times["time_unix_usec"] / 1e6),
            state_event_reader=self._read_state_events,
            packet_stream=packet_stream,
        )

    def _read_attitude(self) -> TimeSeries:
        angles = self._read_table("ATTITUDE")
        return TimeSeries.from_columns(angles["time_boot_ms"] / 1e3, angles["roll"], angles["pitch"], angles["yaw"])

    def _read_ranges(self, attitude: TimeSeries) -> TimeSeries:
        parameters = {}
        for _, packet in self._packets.iterate_entries(self._filter_indices(self._autopilot_indices, "PARAM_VALUE")):
            if b"RNGFND" in packet and (message := decode_packet(packet)):
                parameters[message.param_id] = message.param_value
        table = self._read_table("DISTANCE_SENSOR")
        return select_ranges(table["time_boot_ms"] / 1e3, table, parameters, attitude)

    def _filter_indices(self, indices: np.ndarray, message_name: str) -> np.ndarray:
        return cast(np.ndarray, indices[self._packets.message_ids[indices] == get_message_id(message_name)])

    def _read_table(self, message_name: str) -> np.ndarray:
        return self._packets.decode_table(self._filter_indices(self._autopilot_indices, message_name), message_name)

    def _estimate_boot_times_s(self, indices: np.ndarray) -> np.ndarray:
        """Interpolate by packet order, for messages that have no time or use another device's clock."""
        return cast(np.ndarray, np.interp(indices, self._clock_indices, np.maximum.accumulate(self._clock_boot_s)))

    def _read_gimbal_view(self, attitude: TimeSeries) -> TimeSeries:
        for message_name in GIMBAL_MESSAGE_NAMES:
            indices = self._filter_indices(self._vehicle_indices, message_name)
            if not len(indices):
                continue
            sender_id = self._packets.component_ids[indices].min()
            indices = indices[self._packets.component_ids[indices] == sender_id]
            table = self._packets.decode_table(indices, message_name)
            has_boot_time = sender_id == AUTOPILOT_COMPONENT and message_name != "MOUNT_STATUS"
            at_s = table["time_boot_ms"] / 1e3 if has_boot_time else self._estimate_boot_times_s(indices)
            quaternions, is_yaw_relative = _decode_gimbal_orientation(message_name, table)
            return build_view_series(at_s, quaternions, is_yaw_relative, attitude)
        return EMPTY_SERIES

    def _read_state_events(self) -> list[StateEvent]:
        message_ids = self._packets.message_ids[self._autopilot_indices]
        is_state = np.isin(message_ids, list(MESSAGE_READERS)) & ~np.isin(message_ids, SERIES_MESSAGE_IDS)
        indices = self._autopilot_indices[is_state]
        times_s = self._estimate_boot_times_s(indices).tolist()
        events: list[StateEvent] = []
        for time_s, (_, packet) in zip(times_s, self._packets.iterate_entries(indices), strict=True):
            message = decode_packet(packet)
            if message:
                events += [(time_s, event) for event in MESSAGE_READERS[message.get_msgId()](message, time_s)]
        return events

    def _build_packet_stream(self) -> PacketStream:
        indices = self._autopilot_indices
        return PacketStream(
            system_id=int(self._packets.system_ids[indices[0]]),
            message_ids=frozenset(np.unique(self._packets.message_ids[indices]).tolist()),
            timestamp_offset_s=float(
                np.median(self._packets.get_timestamps_s(self._clock_indices) - self._clock_boot_s)
            ),
            iterate_from=self._iterate_packets,
        )

    def _iterate_packets(self, start_boot_s: float) -> Iterator[tuple[float, bytes]]:
        """Yield the autopilot's packets from `start_boot_s`, preceded by earlier ones that describe mission items."""
        indices = self._autopilot_indices
        latest_boot_s = np.maximum.accumulate(self._clock_boot_s)
        start = bisect_left(
            indices,
            start_boot_s,
            hi=len(indices) - 1,
            key=lambda index: np.interp(index, self._clock_indices, latest_boot_s),
        )
        start_timestamp_s = float(self._packets.get_timestamps_s(indices[start : start + 1])[0])
        skipped_indices = indices[:start]
        describes_item = np.isin(self._packets.message_ids[skipped_indices], MISSION_ITEM_MESSAGE_IDS)
        item_entries = self._packets.iterate_entries(skipped_indices[describes_item])
        return chain(
            ((start_timestamp_s, packet) for _, packet in item_entries), self._packets.iterate_entries(indices[start:])
        )


def _decode_gimbal_orientation(message_name: str, table: np.ndarray) -> tuple[np.ndarray, np.ndarray | bool]:
    """Return the quaternions, and whether their yaw is relative to the aircraft's heading."""
    if message_name == "MOUNT_STATUS":
        angles_deg = np.column_stack([table["pointing_b"], table["pointing_a"], table["pointing_c"]]) / 100
    elif message_name == "MOUNT_ORIENTATION":
        angles_deg = np.column_stack([table["roll"], table["pitch"], table["yaw"]])
    else:
        is_first_gimbal = table["gimbal_device_id"] == table["gimbal_device_id"].min()
        return np.where(is_first_gimbal[:, None], table["q"], np.nan), has_relative_yaw(table["flags"])
    return convert_euler_to_quaternions(np.radians(angles_deg)), True


def _select_vehicle(path: Path, vehicle_ids: list[int], requested_id: int | None) -> int:
    if not vehicle_ids:
        raise LinkError(
            f"Log {path} contains no position from an autopilot. Pass a flight's .tlog, .BIN, .ulg or .SRT."
        )
    if requested_id is None and len(vehicle_ids) == 1:
        return vehicle_ids[0]
    if requested_id is not None and requested_id in vehicle_ids:
        return requested_id
    id_list = ", ".join(map(str, vehicle_ids))
    raise LinkError(f"Log {path} contains vehicles with system id {id_list}. Set link.system_id in the rig to yours.")
