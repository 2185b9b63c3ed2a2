"""Equivalence of one flight's trajectory and gimbal angles across log formats."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from firmware_bridge.framing import mavlink
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import TlogReader, encode_tlog_entry
from sim.world.dataflash_writer import build_copter_tables, encode_dataflash
from tests.support.log_writers import build_px4_topics, compute_gimbal_rotations, encode_ulog


@pytest.mark.parametrize("kind", ["dataflash", "ulog"])
def test_trajectory_is_equal_in_every_format(log_paths, make_log, kind):
    log = make_log(log_paths[kind].read_bytes(), "wrong.suffix")
    reference = open_log(log_paths["tlog"]).build_trajectory(height_from="home")
    times_s = reference.boot_s[100:-100]
    actual = log.build_trajectory(height_from="home").resample_at(times_s)
    expected = reference.resample_at(times_s)
    assert log.kind == kind
    tolerances = {"lat_deg": 3e-7, "lon_deg": 3e-7, "height_m": 0.02, "velocity_m_s": 0.1, "angles_rad": 0.02}
    for name, tolerance in tolerances.items():
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), abs=tolerance)


def insert_gimbal_messages(tlog_path, component_id, make_message):
    """Return the log with `make_message(boot_s)` inserted after every tenth packet."""
    encoder = mavlink.MAVLink(None, 1, component_id)
    entries = []
    for index, (timestamp_s, packet) in enumerate(TlogReader(tlog_path)):
        entries.append(encode_tlog_entry(timestamp_s, packet))
        if index % 10 == 0:
            entries.append(encode_tlog_entry(timestamp_s, make_message(timestamp_s - 1.8e9).pack(encoder)))
    return b"".join(entries)


@pytest.mark.parametrize("source", ["earth", "vehicle", "locked", "orientation", "status", "dataflash", "ulog"])
@pytest.mark.parametrize("pitch_deg", [-90, -65])
def test_gimbal_messages_yield_camera_view_angles(log_paths, make_log, source, pitch_deg):
    log = open_log(log_paths["tlog"])
    at_s = log.segments[0].span_s[1] - 1
    gimbal_rotation = Rotation.from_euler("xyz", (2, pitch_deg, 40), degrees=True)
    quaternion = np.roll(gimbal_rotation.as_quat(), 1)
    times_us = np.arange(*log.segments[0].span_s, 0.1) * 1e6
    flags = {"earth": 64, "vehicle": 32 + 16, "locked": 16}
    if source == "dataflash":
        angles = {"Roll": 2, "Pitch": np.nan, "DPitch": pitch_deg, "YawB": 40, "YawE": np.nan, "DYawE": 0}
        content = encode_dataflash(
            build_copter_tables(log.segments[0]) | {"MNT": ("Qffffff", {"TimeUS": times_us, **angles})}
        )
    elif source == "ulog":
        status = {"timestamp": times_us, "q": [quaternion], "device_flags": 32}
        content = encode_ulog(build_px4_topics(log_paths["tlog"]) | {"gimbal_device_attitude_status": status})
    elif source in flags:
        message = mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 7, flags[source], quaternion, 0, 0, 0, 0)
        content = insert_gimbal_messages(log_paths["tlog"], 154, lambda _: message)
    elif source == "orientation":
        content = insert_gimbal_messages(
            log_paths["tlog"],
            1,
            lambda boot_s: mavlink.MAVLink_mount_orientation_message(round(boot_s * 1e3), 2, pitch_deg, 40),
        )
    else:
        content = insert_gimbal_messages(
            log_paths["tlog"], 1, lambda _: mavlink.MAVLink_mount_status_message(0, 0, pitch_deg * 100, 200, 4000)
        )
    heading_rad = log.build_trajectory().resample_at([at_s]).angles_rad[0, 2]
    assert abs(heading_rad) > 0.5
    expected = Rotation.from_euler("z", 0 if source in ("earth", "locked") else heading_rad) * gimbal_rotation
    assert (
        compute_gimbal_rotations(make_log(content).build_trajectory().resample_at([at_s]).view_rad) * expected.inv()
    ).magnitude() < 0.003
