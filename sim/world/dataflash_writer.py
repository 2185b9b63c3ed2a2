"""Encoding of a flight's time series as an ArduCopter dataflash log."""

from collections.abc import Mapping

import numpy as np

from firmware_bridge.logs import LogSegment
from firmware_bridge.logs.dataflash import DIVISOR_BY_CODE, DTYPE_BY_CODE, FMT_DTYPE, FMT_TYPE_ID, SYNC_BYTES

# One message type: its format codes, and its columns by name. The first column is the time.
MessageTable = tuple[str, Mapping[str, np.ndarray | float | bytes]]

POSE_INTERVAL_S = 0.1
IMU_INTERVAL_US = 4e4
RC_CHANNEL_COUNT = 14
AUTO_MODE_NUMBER = 3


def encode_dataflash(tables: Mapping[str, MessageTable]) -> bytes:
    """Encode `tables`, keyed by message name: the FMT messages first, then all others in time order."""
    format_header = SYNC_BYTES + bytes([FMT_TYPE_ID])
    formats = [(format_header, FMT_TYPE_ID, FMT_DTYPE.itemsize, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")]
    messages: list[bytes] = []
    times_us = []
    for type_id, (name, (format_codes, columns)) in enumerate(tables.items()):
        fields = [(column, DTYPE_BY_CODE[code]) for column, code in zip(columns, format_codes, strict=True)]
        times_us.append(np.atleast_1d(next(iter(columns.values()))))
        rows = np.zeros(len(times_us[-1]), [("head", "S3"), *fields])
        rows["head"] = SYNC_BYTES + bytes([type_id])
        for (column, values), code in zip(columns.items(), format_codes, strict=True):
            rows[column] = np.rint(np.asarray(values) * DIVISOR_BY_CODE[code]) if code in DIVISOR_BY_CODE else values
        formats.append((format_header, type_id, rows.itemsize, name, format_codes, ",".join(columns)))
        messages += rows.view(f"V{rows.itemsize}").tolist()
    time_order = np.argsort(np.concatenate(times_us), kind="stable")
    return np.array(formats, FMT_DTYPE).tobytes() + b"".join(messages[index] for index in time_order)


def build_copter_tables(segment: LogSegment) -> dict[str, MessageTable]:
    """Resample `segment` at ArduCopter's default logging rates. The flight mode is AUTO throughout."""
    start_s, end_s = segment.span_s
    poses = segment.build_trajectory("home").resample_at(
        np.arange(start_s + POSE_INTERVAL_S, end_s - POSE_INTERVAL_S, POSE_INTERVAL_S)
    )
    poses = poses.resample_at(poses.boot_s[poses.has_pose])
    time_us = poses.boot_s * 1e6
    imu_time_us = np.arange(time_us[0], time_us[-1], IMU_INTERVAL_US)
    roll_deg, pitch_deg, yaw_deg = np.degrees(poses.angles_rad.T)
    north_m_s, east_m_s, down_m_s = poses.velocity_m_s.T
    slant_range_m = np.nan_to_num(segment.ranges.interpolate_at(poses.boot_s)[:, 0])
    position = {"Lat": poses.lat_deg, "Lng": poses.lon_deg}
    rc_channels = {f"C{channel}": 1800 for channel in range(1, RC_CHANNEL_COUNT + 1)}
    imu_axes = {sensor + axis: 0.1 for sensor in ("Gyr", "Acc") for axis in "XYZ"}
    return {
        "MSG": ("QZ", {"TimeUS": time_us[0], "Message": b"ArduCopter V4.6.2 (simulated)"}),
        "MODE": ("QMB", {"TimeUS": time_us[0], "Mode": AUTO_MODE_NUMBER, "ModeNum": AUTO_MODE_NUMBER}),
        "ATT": ("Qfff", {"TimeUS": time_us, "Roll": roll_deg, "Pitch": pitch_deg, "Yaw": yaw_deg}),
        "POS": ("QLLf", {"TimeUS": time_us, **position, "RelHomeAlt": poses.height_m}),
        "XKF1": ("QBfff", {"TimeUS": time_us, "C": 0, "VN": north_m_s, "VE": east_m_s, "VD": down_m_s}),
        "GPS": (
            "QBBHILL",
            {"TimeUS": time_us, "I": 0, "Status": 3, "GWk": 2400, "GMS": poses.boot_s * 1e3, **position},
        ),
        "RFND": ("QBCBB", {"TimeUS": time_us, "Instance": 0, "Dist": slant_range_m, "Stat": 4, "Orient": 25}),
        "RCIN": ("Q" + "H" * RC_CHANNEL_COUNT, {"TimeUS": time_us, **rc_channels}),
        "IMU": ("QBffffff", {"TimeUS": imu_time_us, "I": 0, **imu_axes}),
    }
