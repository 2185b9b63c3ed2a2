"""Reading of a directory of geotagged images as a log."""

from datetime import timedelta

import numpy as np
import pytest

from firmware_bridge.logs import open_log
from tests.support.log_writers import CAMERA_START_TIME, write_geotagged_jpeg


def test_photos_are_sorted_by_capture_time_and_invalid_ones_counted(tmp_path):
    frame = np.zeros((32, 48, 3), np.uint8)
    tags = {"RelativeAltitude": 39.8, "GimbalRollDegree": 0, "GimbalPitchDegree": -80, "GimbalYawDegree": 45}
    for name, second, lat in ("a", 4, -33.0003), ("b", 0, -33.0), ("c", 2, -33.0001), ("d", 2, -33.0002), ("e", 6, 0):
        write_geotagged_jpeg(
            tmp_path / f"{name}.JPG",
            frame,
            CAMERA_START_TIME + timedelta(seconds=second),
            lat,
            -70.5 if lat else 0,
            tags,
        )
    (tmp_path / "f.jpg").write_bytes(b"\xff\xd8")
    log = open_log(tmp_path)
    trajectory = log.build_trajectory()
    assert (trajectory.boot_s.tolist(), log.metadata["without_time_or_position"]) == ([0, 2, 2.5, 4], 2)
    assert trajectory.lat_deg == pytest.approx([-33.0, -33.0001, -33.0002, -33.0003], abs=1e-7)
    assert (trajectory.lon_deg[0], trajectory.height_m[0], *np.degrees(trajectory.view_rad[0])) == pytest.approx(
        (-70.5, 39.8, 0, 10, 45)
    )
