"""Extraction of a flight from a PX4 ULog. pyulog decodes the format."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from firmware_bridge.errors import LinkError
from firmware_bridge.framing import mavlink
from firmware_bridge.logs import state_events
from firmware_bridge.logs.derived import complete_segments
from firmware_bridge.logs.log import (
    FlightLog,
    LogSegment,
    StateEvent,
    build_position_series,
    compute_duration_s,
    estimate_boot_unix_time_s,
)
from firmware_bridge.logs.rotations import (
    build_view_series,
    convert_euler_to_quaternions,
    convert_quaternions_to_euler,
    has_relative_yaw,
)
from firmware_bridge.logs.time_series import MAX_TIME_S, TimeSeries
from firmware_bridge.logs.ulog_file import open_ulog

TOPIC_NAMES = (
    *("vehicle_global_position", "vehicle_local_position", "vehicle_gps_position", "sensor_gps", "home_position"),
    *("vehicle_attitude", "distance_sensor", "gimbal_device_attitude_status", "mount_orientation", "wind"),
    *("vehicle_status", "vehicle_land_detected", "input_rc", "position_setpoint_triplet"),
)
# ArduCopter's name for each value of nav_state.
MODE_NAMES = {1: "ALT_HOLD", 2: "POSHOLD", 3: "AUTO", 5: "RTL", 14: "GUIDED", 18: "LAND"}
ARMING_STATE_ARMED = 2
SETPOINT_TYPE_POSITION = 0
FIX_TYPE_3D = 3
MAX_RC_CHANNELS = 18
MAX_LOG_DURATION_S = 86_400


class _UlogTopic:
    """The messages of one topic instance, as a column per field."""

    def __init__(self, fields: dict[str, np.ndarray]) -> None:
        self.fields = fields
        self.at_s = fields.get("timestamp", np.empty(0)) / 1e6

    def get_column(self, name: str, default: float = np.nan) -> np.ndarray:
        """Return a column of `default` if this release of PX4 does not log the field."""
        return self.fields[name].astype(float) if name in self.fields else np.full(len(self.at_s), default)

    def get_array_field(self, name: str, length: int) -> np.ndarray:
        return np.column_stack([self.get_column(f"{name}[{index}]") for index in range(length)])

    def select_rows(self, mask: np.ndarray) -> "_UlogTopic":
        return _UlogTopic({name: values[mask] for name, values in self.fields.items()})

    def select_valid(self, flag_name: str) -> "_UlogTopic":
        return self.select_rows(self.get_column(flag_name, default=1) > 0)

    def to_series(self, *names: str) -> TimeSeries:
        return TimeSeries.from_columns(self.at_s, *map(self.get_column, names)).select_finite()


def read_ulog(path: Path) -> FlightLog:
    ulog = open_ulog(path, TOPIC_NAMES)
    datasets = [dataset for dataset in ulog.data_list if "timestamp" in dataset.data]
    if not datasets:
        raise LinkError(f"Log {path} contains no flight data: it is truncated, or logs other topics. Copy it again.")
    clock_origin_s = _find_clock_origin_s(np.concatenate([dataset.data["timestamp"] for dataset in datasets]) / 1e6)
    for dataset in datasets:
        dataset.data["timestamp"] = dataset.data["timestamp"] - clock_origin_s * 1e6
    datasets.sort(key=lambda dataset: -dataset.multi_id)  # so that each topic's lowest instance overwrites the others
    topics = dict.fromkeys(TOPIC_NAMES, _UlogTopic({}))
    topics |= {dataset.name: _UlogTopic(dataset.data) for dataset in datasets}
    rangefinders = [_UlogTopic(dataset.data) for dataset in datasets if dataset.name == "distance_sensor"]
    segment = _read_segment(topics, rangefinders)
    if clock_origin_s:
        unix_time_s = segment.boot_unix_time_s or estimate_boot_unix_time_s(np.zeros(1), np.array([clock_origin_s]))
        segment = replace(segment, boot_unix_time_s=unix_time_s).add_assumption(
            "clock", "The log's clock does not start at boot, so boot times count from its first message."
        )
    metadata = {"firmware": f"PX4 {ulog.get_version_info_str() or ''}".strip(), "corrupt": bool(ulog.file_corruption)}
    return FlightLog(path, "ulog", complete_segments(segment), compute_duration_s(segment), metadata=metadata)


def _find_clock_origin_s(times_s: np.ndarray) -> float:
    """Return 0 for a clock that starts at boot, or else the first time. PX4 on Linux may log Unix time."""
    if not len(times_s) or (median_s := np.sort(times_s)[len(times_s) // 2]) < MAX_TIME_S:
        return 0.0
    return float(times_s[times_s >= median_s - MAX_LOG_DURATION_S].min())  # an unpublished topic has the time 0


def _get_gps_topic(topics: dict[str, _UlogTopic]) -> _UlogTopic:
    return topics["vehicle_gps_position" if topics["vehicle_gps_position"].fields else "sensor_gps"]


def _read_segment(topics: dict[str, _UlogTopic], rangefinders: list[_UlogTopic]) -> LogSegment:
    gps = _get_gps_topic(topics)
    fixes = gps.select_rows(gps.get_column("fix_type") >= FIX_TYPE_3D)
    local_position = topics["vehicle_local_position"]
    heights = local_position.select_valid("z_valid")
    home = topics["home_position"].to_series("z")
    home_down_m = home.get_latest_values(heights.at_s) if len(home) else 0
    velocity = local_position.select_valid("v_xy_valid").to_series("vx", "vy", "vz")
    angles_rad = convert_quaternions_to_euler(topics["vehicle_attitude"].get_array_field("q", 4))
    attitude = TimeSeries.from_columns(topics["vehicle_attitude"].at_s, angles_rad)
    return LogSegment(
        position=_read_positions(topics["vehicle_global_position"].select_valid("lat_lon_valid"), fixes),
        above_home=TimeSeries.from_columns(heights.at_s, home_down_m - heights.get_column("z")),
        velocity=velocity if len(velocity) else fixes.to_series("vel_n_m_s", "vel_e_m_s", "vel_d_m_s"),
        attitude=attitude,
        ranges=max(map(_read_ranges, rangefinders or [_UlogTopic({})]), key=len),
        view=_read_gimbal_view(topics, attitude),
        boot_unix_time_s=estimate_boot_unix_time_s(fixes.at_s, fixes.get_column("time_utc_usec") / 1e6),
        state_event_reader=partial(_read_state_events, topics),
    )


def _read_positions(estimates: _UlogTopic, fixes: _UlogTopic) -> TimeSeries:
    """Use the estimator's positions, or else the GPS fixes."""
    positions = build_position_series(estimates.at_s, estimates.get_column("lat"), estimates.get_column("lon"))
    if len(positions):
        return positions
    # A release logs one of the two spellings. The other reads as NaN, which `fmin` ignores.
    lat_deg = np.fmin(fixes.get_column("latitude_deg"), fixes.get_column("lat") / 1e7)
    lon_deg = np.fmin(fixes.get_column("longitude_deg"), fixes.get_column("lon") / 1e7)
    return build_position_series(fixes.at_s, lat_deg, lon_deg)


def _read_ranges(sensor: _UlogTopic) -> TimeSeries:
    sensor = sensor.select_rows(sensor.get_column("orientation") == mavlink.MAV_SENSOR_ROTATION_PITCH_270)
    slant_m = sensor.get_column("current_distance")
    in_range = (sensor.get_column("min_distance") < slant_m) & (slant_m < sensor.get_column("max_distance"))
    is_valid = in_range & (sensor.get_column("signal_quality") != 0)
    return TimeSeries.from_columns(sensor.at_s, np.where(is_valid, slant_m, np.nan))


def _read_gimbal_view(topics: dict[str, _UlogTopic], attitude: TimeSeries) -> TimeSeries:
    device = topics["gimbal_device_attitude_status"]
    if device.fields:
        flags = device.get_column("device_flags", default=0).astype(np.int64)
        return build_view_series(device.at_s, device.get_array_field("q", 4), has_relative_yaw(flags), attitude)
    mount = topics["mount_orientation"]
    quaternions = convert_euler_to_quaternions(mount.get_array_field("attitude_euler_angle", 3))
    return build_view_series(mount.at_s, quaternions, is_yaw_relative=True, attitude=attitude)


def _read_state_events(topics: dict[str, _UlogTopic]) -> list[StateEvent]:
    status = topics["vehicle_status"]
    land_detector = topics["vehicle_land_detected"]
    rc_input = topics["input_rc"]
    setpoint = topics["position_setpoint_triplet"]
    local_position = topics["vehicle_local_position"]
    gps = _get_gps_topic(topics)

    armed = TimeSeries.from_columns(status.at_s, status.get_column("arming_state") == ARMING_STATE_ARMED)
    failsafe = TimeSeries.from_columns(status.at_s, status.get_column("failsafe") > 0)
    is_ekf_healthy = (local_position.get_column("xy_valid") > 0) & (local_position.get_column("v_xy_valid") > 0)
    is_rc_healthy = (rc_input.get_column("rc_lost") == 0) & (rc_input.get_column("rc_failsafe") == 0)
    channel_fields = [f"values[{index}]" for index in range(MAX_RC_CHANNELS)]
    pwm_by_channel = [rc_input.get_column(name) for name in channel_fields if name in rc_input.fields]
    is_waypoint = setpoint.get_column("current.type") == SETPOINT_TYPE_POSITION
    return [
        *state_events.build_heartbeat_events(armed, status.to_series("nav_state"), failsafe, MODE_NAMES),
        *state_events.build_health_events("gps", gps.at_s, gps.get_column("fix_type") >= FIX_TYPE_3D),
        *state_events.build_health_events("ekf", local_position.at_s, is_ekf_healthy),
        *state_events.build_health_events("airborne", land_detector.at_s, land_detector.get_column("landed") == 0),
        *state_events.build_health_events("radio", rc_input.at_s, is_rc_healthy),
        *state_events.build_accuracy_events(gps.to_series("eph")),
        *state_events.build_wind_events(topics["wind"].to_series("windspeed_north", "windspeed_east")),
        *state_events.build_rc_events(rc_input.at_s, pwm_by_channel),
        *state_events.build_mission_events(setpoint.at_s, np.ones(len(setpoint.at_s)), is_waypoint),
    ]
