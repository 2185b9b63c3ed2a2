"""Comparison of the binary log readers with pymavlink and pyulog."""

import numpy as np
import pytest
from pymavlink import mavutil
from pyulog import ULog
from scipy.spatial.transform import Rotation

from firmware_bridge.logs import open_log
from sim.benchmarks.logs import compare_log_loaders

LOG_DIRECTORY = "data/files/flight-logs"


def read_with_pymavlink(path, message_name, *fields):
    """Return a row of `fields` per message, sorted by the first field and without duplicates of it."""
    connection = mavutil.mavlink_connection(str(path))
    messages = iter(lambda: connection.recv_match(type=message_name), None)
    rows = np.array([[getattr(message, field) for field in fields] for message in messages], float)
    connection.close()
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


def assert_series_equals(series, rows, ticks_per_second, scale=1):
    np.testing.assert_allclose(series.at_s, rows[:, 0] / ticks_per_second, atol=1e-9)
    np.testing.assert_allclose(series.values, rows[:, 1:] * scale, rtol=1e-12, atol=1e-6 if scale > 1e-3 else 1e-9)


@pytest.mark.parametrize("name", [f"{LOG_DIRECTORY}/vtol.tlog", "flights/peach/flight.tlog"])
def test_real_tlog_matches_pymavlink(shared_directory, name):
    (segment,) = open_log(shared_directory / name).segments  # vtol.tlog has reordered packets, which are not a reboot
    assert_series_equals(
        segment.position,
        read_with_pymavlink(shared_directory / name, "GLOBAL_POSITION_INT", "time_boot_ms", "lat", "lon"),
        1e3,
        1e-7,
    )
    assert_series_equals(
        segment.attitude,
        read_with_pymavlink(shared_directory / name, "ATTITUDE", "time_boot_ms", "roll", "pitch", "yaw"),
        1e3,
    )


@pytest.mark.parametrize(
    ("name", "position_fields", "time_field", "ekf_message", "ticks_per_second"),
    [
        ("flights/orchard/flight.BIN", ("POS", "TimeUS"), "TimeUS", "XKF1", 1e6),
        (f"{LOG_DIRECTORY}/pymavlink_test.BIN", ("POS", "TimeUS"), "TimeUS", "NKF1", 1e6),
        (f"{LOG_DIRECTORY}/log171.bin", ("GPS", "T"), "TimeMS", "EKF1", 1e3),
    ],
)
def test_real_dataflash_log_matches_pymavlink(
    shared_directory, name, position_fields, time_field, ekf_message, ticks_per_second
):
    path = shared_directory / name
    (segment,) = open_log(path).segments
    status_field = ["Status"] if position_fields[0] == "GPS" else []
    positions = read_with_pymavlink(path, *position_fields, "Lat", "Lng", *status_field)
    assert_series_equals(segment.position, positions[positions[:, -1] >= 3, :3], ticks_per_second)
    assert_series_equals(
        segment.attitude,
        read_with_pymavlink(path, "ATT", time_field, "Roll", "Pitch", "Yaw"),
        ticks_per_second,
        np.pi / 180,
    )
    assert_series_equals(
        segment.velocity, read_with_pymavlink(path, ekf_message, time_field, "VN", "VE", "VD"), ticks_per_second
    )


@pytest.mark.parametrize("name", ["sample_log_small", "sample_logging_tagged_and_default_params"])
def test_real_ulog_matches_pyulog(shared_directory, name):
    path = shared_directory / LOG_DIRECTORY / f"{name}.ulg"
    (segment,) = open_log(path).segments
    gps, attitudes = (
        ULog(str(path), [topic]).data_list[0].data for topic in ("vehicle_gps_position", "vehicle_attitude")
    )
    assert_series_equals(
        segment.position,
        np.column_stack([gps[field] for field in ("timestamp", "lat", "lon")])[gps["fix_type"] >= 3],
        1e6,
        1e-7,
    )
    angles_rad = Rotation.from_quat(np.column_stack([attitudes[f"q[{index}]"] for index in (1, 2, 3, 0)])).as_euler(
        "xyz"
    )
    assert_series_equals(segment.attitude, np.column_stack([attitudes["timestamp"], angles_rad]), 1e6)


def test_benchmark_baselines_read_equal_position_counts(log_paths):
    for kind in ("tlog", "dataflash"):
        assert set(compare_log_loaders(log_paths[kind], 1)["positions"].values()) == {
            len(open_log(log_paths[kind]).segments[0].position)
        }
