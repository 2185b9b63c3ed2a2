"""Extraction of a flight from an ArduPilot dataflash log.

Message and field names differ between releases from 3.3 on, so lookups list the alternatives, newest first.
"""

import re
from pathlib import Path
from typing import cast

import numpy as np

from firmware_bridge.errors import LinkError
from firmware_bridge.framing import mavlink
from firmware_bridge.logs import state_events
from firmware_bridge.logs.dataflash import DataflashFile, DataflashTable
from firmware_bridge.logs.derived import complete_segments
from firmware_bridge.logs.log import (
    FlightLog,
    LogSegment,
    StateEvent,
    build_position_series,
    compute_duration_s,
    estimate_boot_unix_time_s,
)
from firmware_bridge.logs.ranges import select_ranges
from firmware_bridge.logs.rotations import build_view_series, convert_euler_to_quaternions
from firmware_bridge.logs.time_series import TimeSeries
from firmware_bridge.telemetry import (
    COPTER_MODES,
    EKF_MAX_VARIANCE,
    EKF_REQUIRED_FLAGS,
    MISSION_ITEM_TEXT_PATTERN,
    WAYPOINT_COMMANDS,
)

FIRMWARE_PATTERN = re.compile(r"(?:Ardu|APM:)(Copter|Plane|Rover|Sub) V")
MESSAGE_NAMES = (
    *("ATT", "AHR2", "IMU", "POS", "GPS", "GPA", "CTUN", "RFND", "MNT"),
    *("XKF1", "NKF1", "EKF1", "XKF2", "NKF2", "XKF4", "NKF4", "EKF4"),
    *("ARM", "EV", "ERR", "MODE", "MISE", "MSG", "PARM", "RCIN", "RCI2"),
)
GPS_EPOCH_UNIX_S = 315_964_800
GPS_LEAP_SECONDS = 18
SECONDS_PER_WEEK = 604_800
END_TIME_MARGIN_S = 60
RANGEFINDER_STATUS_GOOD = 4
RANGE_READING_DTYPE = np.dtype(
    [
        (name, float)
        for name in ("id", "orientation", "current_distance", "min_distance", "max_distance", "signal_quality")
    ]
)
# Values of EV.Id.
EVENT_ARMED = 10
EVENT_DISARMED = 11
EVENT_LANDED = 18
EVENT_NOT_LANDED = 28
# Values of ERR.Subsys: radio, battery, ground station, EKF, ADS-B, terrain and dead reckoning.
RADIO_FAILSAFE_SUBSYSTEM = 5
FAILSAFE_SUBSYSTEMS = RADIO_FAILSAFE_SUBSYSTEM, 6, 8, 17, 20, 23, 31
EKF_GPS_GLITCH_FLAG = 1 << 14  # the filter's own bit, which differs from MAVLink's
EKF_FAULT_FLAGS = mavlink.EKF_CONST_POS_MODE | EKF_GPS_GLITCH_FLAG


def read_dataflash(path: Path) -> FlightLog:
    file = DataflashFile(path, MESSAGE_NAMES)
    if not file.message_count:
        raise LinkError(f"Log {path} contains no dataflash message: it is empty or not from ArduPilot. Copy it again.")
    reader = _DataflashReader(file)
    segment = reader.read_segment()
    metadata = {"firmware": reader.firmware, "records": file.message_count}
    duration_s = compute_duration_s(segment)
    return FlightLog(path, "dataflash", complete_segments(segment), duration_s, file.corrupt_byte_count, metadata)


class _DataflashReader:
    def __init__(self, file: DataflashFile) -> None:
        self._file = file
        self._clock_table = file.read_table("ATT", "IMU", "POS")  # supplies the times of messages that have none
        # The smaller of the last two times is used, because one of them may be corrupt.
        self._max_time_s = self._get_times_s(self._clock_table)[-2:].min(initial=np.inf) + END_TIME_MARGIN_S
        self._gps = self._drop_invalid_times(file.read_table("GPS").select_first_instance("I"))
        self._text_messages = file.read_table("MSG")
        self.firmware = next(filter(FIRMWARE_PATTERN.match, self._text_messages.get_strings("Message")), None)

    def read_segment(self) -> LogSegment:
        fixes = self._gps.select_rows(self._gps.get_column("Status") >= mavlink.GPS_FIX_TYPE_3D_FIX)
        estimates = self._drop_invalid_times(self._file.read_table("POS"))
        positions = estimates if len(estimates) else fixes
        at_s = self._get_times_s(positions)
        attitude = self._read_series(self._file.read_table("ATT", "AHR2"), "Roll", "Pitch", "Yaw", scale=np.pi / 180)
        above_home = TimeSeries.from_columns(at_s, positions.get_column("RelHomeAlt", "RelAlt", "RAlt")).select_finite()
        if not len(above_home):
            above_home = self._read_series(self._file.read_table("CTUN"), "Alt")
        ekf_states = self._file.read_table("XKF1", "NKF1", "EKF1").select_first_instance("C")
        week_start_unix_s = GPS_EPOCH_UNIX_S - GPS_LEAP_SECONDS + fixes.get_column("GWk", "Week") * SECONDS_PER_WEEK
        unix_s = week_start_unix_s + fixes.get_column("GMS", "TimeMS") / 1e3
        segment = LogSegment(
            position=build_position_series(at_s, positions.get_column("Lat"), positions.get_column("Lng")),
            above_home=above_home,
            velocity=self._read_series(ekf_states, "VN", "VE", "VD"),
            attitude=attitude,
            ranges=self._read_ranges(attitude),
            view=self._read_gimbal_view(attitude),
            boot_unix_time_s=estimate_boot_unix_time_s(self._get_times_s(fixes), unix_s),
            state_event_reader=self._read_state_events,
        )
        if not len(self._read_armed_state()):
            return segment.add_assumption("arming", "The log has no arming state, so the aircraft was assumed armed.")
        return segment

    def _get_times_s(self, table: DataflashTable) -> np.ndarray:
        """Return boot times. For messages without one, it is interpolated from their offsets in the file."""
        if "TimeUS" in table:
            return cast(np.ndarray, table.get_column("TimeUS") / 1e6)
        if "TimeMS" in table or table is self._clock_table or not len(self._clock_table):
            return cast(
                np.ndarray, table.get_column("T", "TimeMS") / 1e3
            )  # in an old GPS message, TimeMS is the time of the week
        return cast(
            np.ndarray, np.interp(table.offsets, self._clock_table.offsets, self._get_times_s(self._clock_table))
        )

    def _drop_invalid_times(self, table: DataflashTable) -> DataflashTable:
        """A message whose time is out of order is corrupt, or remains on the storage from an older log."""
        at_s = self._get_times_s(table)
        padded_s = np.concatenate([[-np.inf], at_s, [np.inf]])
        return table.select_rows((padded_s[:-2] <= at_s) & (at_s <= padded_s[2:]) & (at_s <= self._max_time_s))

    def _read_series(self, table: DataflashTable, *labels: str, scale: float = 1.0) -> TimeSeries:
        table = self._drop_invalid_times(table)
        columns = [table.get_column(label) * scale for label in labels]
        return TimeSeries.from_columns(self._get_times_s(table), *columns).select_finite()

    def _read_ranges(self, attitude: TimeSeries) -> TimeSeries:
        """Before release 4.0, one message holds two rangefinders, in fields with the suffixes 1 and 2."""
        table = self._drop_invalid_times(self._file.read_table("RFND"))
        id_by_suffix = {"1": 0, "2": 1} if "Dist1" in table else {"": 0}
        readings: np.ndarray = np.zeros((len(table), len(id_by_suffix)), RANGE_READING_DTYPE)
        readings["max_distance"] = np.inf
        for index, (suffix, sensor_id) in enumerate(id_by_suffix.items()):
            is_good = table.get_column(f"Stat{suffix}", default=RANGEFINDER_STATUS_GOOD) == RANGEFINDER_STATUS_GOOD
            readings["id"][:, index] = table.get_column("Instance", default=sensor_id)
            readings["orientation"][:, index] = table.get_column(f"Orient{suffix}")
            readings["current_distance"][:, index] = np.where(is_good, 100 * table.get_column(f"Dist{suffix}"), np.nan)
        at_s = np.repeat(self._get_times_s(table), len(id_by_suffix))
        return select_ranges(at_s, readings.ravel(), self._read_parameters(), attitude)

    def _read_parameters(self) -> dict[str, float]:
        """Return each parameter's last value. Before release 4.0, the first rangefinder's names have no number."""
        table = self._file.read_table("PARM")
        names = [name.replace("RNGFND_", "RNGFND1_") for name in table.get_strings("Name")]
        return dict(zip(names, table.get_column("Value").tolist(), strict=True))

    def _read_gimbal_view(self, attitude: TimeSeries) -> TimeSeries:
        """Where the gimbal reports no actual angle, the desired angle (prefix D) is used."""
        table = self._drop_invalid_times(self._file.read_table("MNT").select_first_instance("I"))
        roll_deg, pitch_deg, earth_yaw_deg, body_yaw_deg = (
            np.where(np.isnan(table.get_column(label)), table.get_column(f"D{label}"), table.get_column(label))
            for label in ("Roll", "Pitch", "YawE", "YawB")
        )
        reports_only_body_yaw = np.isnan(table.get_column("YawE")) & np.isfinite(table.get_column("YawB"))
        is_yaw_relative = np.isnan(earth_yaw_deg) | reports_only_body_yaw
        yaw_deg = np.where(is_yaw_relative, body_yaw_deg, earth_yaw_deg)
        quaternions = convert_euler_to_quaternions(np.radians(np.column_stack([roll_deg, pitch_deg, yaw_deg])))
        return build_view_series(self._get_times_s(table), quaternions, is_yaw_relative, attitude)

    def _read_event_state(self, set_event_id: int, clear_event_id: int) -> TimeSeries:
        """Return a boolean state that one EV message sets and another clears."""
        table = self._file.read_table("EV")
        table = table.select_rows(np.isin(table.get_column("Id"), (set_event_id, clear_event_id)))
        transitions = TimeSeries.from_columns(self._get_times_s(table), table.get_column("Id") == set_event_id)
        return _add_initial_state(transitions)

    def _read_armed_state(self) -> TimeSeries:
        transitions = self._read_series(self._file.read_table("ARM"), "ArmState")
        if len(transitions):
            return _add_initial_state(transitions)
        return self._read_event_state(EVENT_ARMED, EVENT_DISARMED)

    def _read_failsafe_state(self, *subsystems: int) -> TimeSeries:
        """Return whether the latest error code of any of `subsystems` is nonzero."""
        table = self._file.read_table("ERR")
        # A row at time 0 with subsystem 0 gives every subsystem an initial code of 0.
        at_s = np.append(0, self._get_times_s(table))
        subsystem_ids = np.append(0, table.get_column("Subsys"))
        error_codes = np.append(0, table.get_column("ECode"))
        latest_codes = []
        for subsystem in subsystems:
            mask = np.isin(subsystem_ids, (0, subsystem))
            latest_codes.append(TimeSeries.from_columns(at_s[mask], error_codes[mask]).get_latest_values(at_s))
        return TimeSeries.from_columns(at_s, np.any(latest_codes, axis=0))

    def _read_state_events(self) -> list[StateEvent]:
        airborne = self._read_event_state(EVENT_NOT_LANDED, EVENT_LANDED)
        radio_failsafe = self._read_failsafe_state(RADIO_FAILSAFE_SUBSYSTEM)
        has_fix = self._gps.get_column("Status") >= mavlink.GPS_FIX_TYPE_3D_FIX
        accuracy_m = self._read_series(self._file.read_table("GPA").select_first_instance("I"), "HAcc")
        wind_m_s = self._read_series(self._file.read_table("XKF2", "NKF2").select_first_instance("C"), "VWN", "VWE")
        return [
            *self._read_heartbeat_events(),
            *state_events.build_health_events("gps", self._get_times_s(self._gps), has_fix),
            *self._read_ekf_events(),
            *state_events.build_health_events("airborne", airborne.at_s, airborne.values),
            *state_events.build_health_events("radio", radio_failsafe.at_s, radio_failsafe.values == 0),
            *state_events.build_accuracy_events(accuracy_m),
            *state_events.build_wind_events(wind_m_s),
            *self._read_rc_events(),
            *self._read_mission_events(),
        ]

    def _read_heartbeat_events(self) -> list[StateEvent]:
        armed = self._read_armed_state()
        if not len(armed):
            armed = TimeSeries.from_columns(np.zeros(1), np.ones(1))
        mode = self._read_series(self._file.read_table("MODE"), "Mode")
        failsafe = self._read_failsafe_state(*FAILSAFE_SUBSYSTEMS)
        is_copter = self.firmware is None or "Copter" in self.firmware
        return state_events.build_heartbeat_events(armed, mode, failsafe, COPTER_MODES if is_copter else {})

    def _read_ekf_events(self) -> list[StateEvent]:
        table = self._file.read_table("XKF4", "NKF4", "EKF4")
        if "C" in table:
            table = table.select_rows(table.get_column("C") == table.get_column("PI"))  # the primary core
        flags = np.nan_to_num(table.get_column("SS", default=EKF_REQUIRED_FLAGS)).astype(np.int64)
        has_low_variance = np.maximum(table.get_column("SV"), table.get_column("SP")) < EKF_MAX_VARIANCE
        is_healthy = has_low_variance & (flags & (EKF_REQUIRED_FLAGS | EKF_FAULT_FLAGS) == EKF_REQUIRED_FLAGS)
        return state_events.build_health_events("ekf", self._get_times_s(table), is_healthy)

    def _read_rc_events(self) -> list[StateEvent]:
        """RCIN contains channels 1 to 14, and RCI2 channels 15 and 16."""
        table = self._file.read_table("RCIN")
        extension_table = self._file.read_table("RCI2")
        at_s = self._get_times_s(table)
        pwm_by_channel = [table.get_column(f"C{channel}") for channel in range(1, 15) if f"C{channel}" in table]
        for channel in (15, 16):
            pwm = self._read_series(extension_table, f"C{channel}")
            if len(pwm):
                pwm_by_channel.append(pwm.get_latest_values(at_s))
        return state_events.build_rc_events(at_s, pwm_by_channel)

    def _read_mission_events(self) -> list[StateEvent]:
        """Use the navigation items of MISE, or else the text messages that announce each item."""
        items = self._file.read_table("MISE")
        items = items.select_rows(items.get_column("CId") <= mavlink.MAV_CMD_NAV_LAST)
        if len(items):
            is_waypoint = np.isin(items.get_column("CId"), WAYPOINT_COMMANDS)
            return state_events.build_mission_events(self._get_times_s(items), items.get_column("CNum"), is_waypoint)
        matches = map(MISSION_ITEM_TEXT_PATTERN.match, self._text_messages.get_strings("Message"))
        timed_matches = zip(self._get_times_s(self._text_messages), matches, strict=True)
        rows = [(time_s, int(match[1]), bool(match[2])) for time_s, match in timed_matches if match]
        return state_events.build_mission_events(*np.reshape(rows, (-1, 3)).T)


def _add_initial_state(transitions: TimeSeries) -> TimeSeries:
    """Add a sample at time 0 with the opposite of the first transition's value."""
    if not len(transitions):
        return transitions
    initial_state = not transitions.values[0, 0]
    return TimeSeries.from_columns(np.append(transitions.at_s, 0), np.append(transitions.values, initial_state))
