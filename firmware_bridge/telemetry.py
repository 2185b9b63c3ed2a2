"""Decoding of one vehicle's MAVLink messages into typed events."""

import math
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from firmware_bridge import events as ev
from firmware_bridge.clock import ClockSync
from firmware_bridge.framing import AUTOPILOT_COMPONENT, create_field_reader, decode_packet, mavlink, parse_header
from firmware_bridge.rangefinder import RangefinderSelector

COPTER_MODES = {mode: entry.name.removeprefix("COPTER_MODE_") for mode, entry in mavlink.enums["COPTER_MODE"].items()}
# ArduPilot's planes and rovers give the same mode numbers other meanings.
COPTER_TYPES = {
    getattr(mavlink, f"MAV_TYPE_{name}")
    for name in (
        "QUADROTOR",
        "HEXAROTOR",
        "OCTOROTOR",
        "DECAROTOR",
        "DODECAROTOR",
        "TRICOPTER",
        "COAXIAL",
        "HELICOPTER",
    )
}
# PX4 keeps its main mode in the third byte and its sub mode in the fourth. They map to ArduCopter's names.
PX4_MODES = {0x0404: "AUTO", 0x0003: "POSHOLD", 0x0002: "ALT_HOLD", 0x0006: "GUIDED", 0x0504: "RTL", 0x0604: "LAND"}
WAYPOINT_COMMANDS = (mavlink.MAV_CMD_NAV_WAYPOINT, mavlink.MAV_CMD_NAV_SPLINE_WAYPOINT)
NON_FAILSAFE_STATES = (mavlink.MAV_STATE_STANDBY, mavlink.MAV_STATE_ACTIVE)
MIN_GPS_TIME_US = 1.6e15
UNKNOWN_ACCURACY_MM = 2**32 - 1
EKF_REQUIRED_FLAGS = mavlink.EKF_ATTITUDE | mavlink.EKF_VELOCITY_HORIZ | mavlink.EKF_POS_HORIZ_ABS
EKF_GPS_GLITCHING = 1 << 15
EKF_FORBIDDEN_FLAGS = mavlink.EKF_CONST_POS_MODE | mavlink.EKF_UNINITIALIZED | EKF_GPS_GLITCHING
EKF_MAX_VARIANCE = 0.8  # ArduCopter's default FS_EKF_THRESH
# ArduPilot announces message_id item as it starts, up to half a second before MISSION_CURRENT shows it.
MISSION_ITEM_TEXT_PATTERN = re.compile(
    r"Mission: (\d+) (?:(WP|SplineWP)|RTL|(?:VTOL)?(?:Takeoff|Land)|Loit\w+|Delay|PayloadPlace|Nav\w+|GuidedEnable)$"
)
_get_channel_pwms = attrgetter(*(f"chan{number}_raw" for number in range(1, 19)))

TelemetryEvents = list[ev.TelemetryEvent]


def _decode_attitude(message: Any, at_s: float) -> TelemetryEvents:
    angles_rad = message.roll, message.pitch, message.yaw
    rates_rad_s = message.rollspeed, message.pitchspeed, message.yawspeed
    return [ev.Attitude(at_s, angles_rad, rates_rad_s)]


def _decode_position(message: Any, at_s: float) -> TelemetryEvents:
    if message.lat == message.lon == 0:  # sent until the autopilot has a fix
        return []
    velocity_m_s = message.vx / 100, message.vy / 100, message.vz / 100
    return [ev.Position(at_s, message.lat / 1e7, message.lon / 1e7, message.relative_alt / 1e3, velocity_m_s)]


def _decode_heartbeat(message: Any, at_s: float) -> TelemetryEvents:
    armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
    is_copter = message.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA and message.type in COPTER_TYPES
    mode = COPTER_MODES.get(message.custom_mode, "UNKNOWN") if is_copter else "UNKNOWN"
    if message.autopilot == mavlink.MAV_AUTOPILOT_PX4:
        mode = PX4_MODES.get(message.custom_mode >> 16, "UNKNOWN")
    return [ev.Heartbeat(at_s, armed, mode, message.system_status not in NON_FAILSAFE_STATES)]


def _decode_rc_channels(message: Any, at_s: float) -> TelemetryEvents:
    return [ev.RcChannels(at_s, _get_channel_pwms(message)[: message.chancount])]


def _decode_system_status(message: Any, at_s: float) -> TelemetryEvents:
    unhealthy_sensors = message.onboard_control_sensors_present & ~message.onboard_control_sensors_health
    return [ev.HealthReport(at_s, "radio", not unhealthy_sensors & mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER)]


def _decode_gps(message: Any, at_s: float) -> TelemetryEvents:
    has_fix = message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX
    has_accuracy = has_fix and 0 < message.h_acc < UNKNOWN_ACCURACY_MM
    events: TelemetryEvents = [ev.HealthReport(at_s, "gps", has_fix)]
    if has_accuracy:
        events.append(ev.GpsAccuracy(at_s, message.h_acc / 1e3))
    return events


def _decode_wind(message: Any, at_s: float) -> TelemetryEvents:
    """ArduPilot reports the direction that the wind blows from; the event has its velocity."""
    if not math.isfinite(message.direction):
        return []
    bearing_rad = math.radians(message.direction)
    return [ev.WindEstimate(at_s, (-message.speed * math.cos(bearing_rad), -message.speed * math.sin(bearing_rad)))]


def _decode_px4_wind(message: Any, at_s: float) -> TelemetryEvents:
    return [ev.WindEstimate(at_s, (message.wind_x, message.wind_y))]


def _decode_ekf_status(message: Any, at_s: float) -> TelemetryEvents:
    has_low_variance = message.velocity_variance < EKF_MAX_VARIANCE and message.pos_horiz_variance < EKF_MAX_VARIANCE
    return [
        ev.HealthReport(
            at_s,
            "ekf",
            has_low_variance and message.flags & (EKF_REQUIRED_FLAGS | EKF_FORBIDDEN_FLAGS) == EKF_REQUIRED_FLAGS,
        )
    ]


def _decode_estimator_status(message: Any, at_s: float, is_airborne: bool = True) -> TelemetryEvents:
    required_flags = mavlink.ESTIMATOR_ATTITUDE | mavlink.ESTIMATOR_VELOCITY_HORIZ | mavlink.ESTIMATOR_POS_HORIZ_ABS
    # From 1.16 PX4 sets CONST_POS_MODE whenever the vehicle is at rest, so it is a fault only in the air.
    forbidden_flags = mavlink.ESTIMATOR_GPS_GLITCH | (mavlink.ESTIMATOR_CONST_POS_MODE if is_airborne else 0)
    return [ev.HealthReport(at_s, "ekf", message.flags & (required_flags | forbidden_flags) == required_flags)]


def _decode_landed_state(message: Any, at_s: float) -> TelemetryEvents:
    return [ev.HealthReport(at_s, "airborne", message.landed_state == mavlink.MAV_LANDED_STATE_IN_AIR)]


def _decode_mission_current(message: Any, at_s: float) -> TelemetryEvents:
    return [ev.MissionCurrent(at_s, message.seq, message.total)]


def _decode_mission_item(message: Any, at_s: float) -> TelemetryEvents:
    if message.mission_type != mavlink.MAV_MISSION_TYPE_MISSION:
        return []
    return [ev.MissionItemKind(message.seq, message.command in WAYPOINT_COMMANDS)]


def _decode_system_time(message: Any, at_s: float) -> TelemetryEvents:
    return [ev.WallTime(at_s, message.time_unix_usec / 1e6)] if message.time_unix_usec > MIN_GPS_TIME_US else []


def _decode_status_text(message: Any, at_s: float) -> TelemetryEvents:
    match = MISSION_ITEM_TEXT_PATTERN.match(message.text)
    if not match:
        return []
    seq = int(match[1])
    return [ev.MissionItemKind(seq, is_waypoint=bool(match[2])), ev.MissionCurrent(at_s, seq, total=0)]


MESSAGE_READERS: dict[int, Callable[[Any, float], TelemetryEvents]] = {
    mavlink.MAVLINK_MSG_ID_ATTITUDE: _decode_attitude,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: _decode_position,
    mavlink.MAVLINK_MSG_ID_HEARTBEAT: _decode_heartbeat,
    mavlink.MAVLINK_MSG_ID_RC_CHANNELS: _decode_rc_channels,
    mavlink.MAVLINK_MSG_ID_SYS_STATUS: _decode_system_status,
    mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: _decode_gps,
    mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT: _decode_ekf_status,
    mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS: _decode_estimator_status,
    mavlink.MAVLINK_MSG_ID_SYSTEM_TIME: _decode_system_time,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: _decode_landed_state,
    mavlink.MAVLINK_MSG_ID_MISSION_CURRENT: _decode_mission_current,
    mavlink.MAVLINK_MSG_ID_MISSION_ITEM_INT: _decode_mission_item,
    mavlink.MAVLINK_MSG_ID_STATUSTEXT: _decode_status_text,
    mavlink.MAVLINK_MSG_ID_WIND: _decode_wind,
    mavlink.MAVLINK_MSG_ID_WIND_COV: _decode_px4_wind,
}
_PACKET_DECODERS = {
    message_id: create_field_reader(message_id)
    for message_id in (*MESSAGE_READERS, mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR)
}
_PACKET_DECODERS |= dict.fromkeys(
    (mavlink.MAVLINK_MSG_ID_STATUSTEXT, mavlink.MAVLINK_MSG_ID_PARAM_VALUE), decode_packet
)


class TelemetryDecoder:
    """Decodes one system's autopilot. Ground stations, gimbals, companions and other vehicles are ignored."""

    def __init__(self, system_id: int) -> None:
        self.system_id = system_id
        self.clock = ClockSync()
        self._rangefinders = RangefinderSelector()
        self._angles_rad = 0.0, 0.0, 0.0
        self._is_airborne = True  # until the autopilot reports otherwise
        self._readers = MESSAGE_READERS | {
            mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: self._read_landed_state,
            mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS: self._read_estimator_status,
            mavlink.MAVLINK_MSG_ID_ATTITUDE: self._read_attitude,
            mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR: self._read_range,
            mavlink.MAVLINK_MSG_ID_PARAM_VALUE: self._read_parameter,
        }

    def _read_attitude(self, message: Any, at_s: float) -> TelemetryEvents:
        self._angles_rad = message.roll, message.pitch, message.yaw
        return _decode_attitude(message, at_s)

    def _read_landed_state(self, message: Any, at_s: float) -> TelemetryEvents:
        self._is_airborne = message.landed_state != mavlink.MAV_LANDED_STATE_ON_GROUND
        return _decode_landed_state(message, at_s)

    def _read_estimator_status(self, message: Any, at_s: float) -> TelemetryEvents:
        return _decode_estimator_status(message, at_s, self._is_airborne)

    def _read_range(self, message: Any, at_s: float) -> TelemetryEvents:
        reading = self._rangefinders.select_range(message, at_s, self._angles_rad)
        return [] if reading is None else [reading]

    def _read_parameter(self, message: Any, at_s: float) -> TelemetryEvents:
        self._rangefinders.set_parameter(message.param_id, message.param_value)
        return []

    def decode_packet(self, packet: bytes, arrival_s: float) -> TelemetryEvents:
        """Decode one raw packet, from a log. Signatures are not verified."""
        system_id, component_id, message_id = parse_header(packet)
        is_selected = (
            message_id in self._readers and system_id == self.system_id and component_id == AUTOPILOT_COMPONENT
        )
        message = _PACKET_DECODERS[message_id](packet) if is_selected else None
        return [] if message is None else self._run_reader(self._readers[message_id], message, arrival_s)

    def decode_message(self, message: Any, arrival_s: float) -> TelemetryEvents:
        """The caller must have checked that the selected autopilot sent `message`."""
        reader = self._readers.get(message.get_msgId())
        return self._run_reader(reader, message, arrival_s) if reader else []

    def _run_reader(
        self, reader: Callable[[Any, float], TelemetryEvents], message: Any, arrival_s: float
    ) -> TelemetryEvents:
        boot_ms = getattr(message, "time_boot_ms", None)
        if boot_ms is None:
            return reader(message, arrival_s)
        has_rebooted = self.clock.observe_timestamp(boot_ms / 1e3, arrival_s)
        events = reader(message, self.clock.to_local_time_s(boot_ms / 1e3))
        return [ev.Rebooted(), *events] if has_rebooted else events
