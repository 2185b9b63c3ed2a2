"""Interpolation of a time series."""

import numpy as np
import pytest

from firmware_bridge.logs.time_series import TimeSeries


def test_interpolation_wraps_angles_and_returns_nan_in_gaps():
    series = TimeSeries.from_columns(np.array([0, 0.1, 0.2, 0.3, 5, 0.1]), np.array([179, -179, -177, -175, 0, 99]))
    interpolated = series.interpolate_at(np.array([-0.1, 0.025, 0.075, 0.3, 2, 5, 5.1]), 360)[:, 0]
    assert interpolated == pytest.approx([np.nan, 179.5, -179.5, -175, np.nan, 0, np.nan], nan_ok=True)
