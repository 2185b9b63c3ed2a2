"""The droplet model and the impact point."""

import cmath

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.config.rig import Droplets
from edge.core.droplet_model import DropletModel
from sim.scenarios.deposition import RELATIVE_DIAMETERS, compute_droplet_drift_m
from tests.support.core_harness import make_boom_rig
from tests.support.core_jobs import build_footprint, make_job_harness


@pytest.mark.parametrize(("diameter_um", "settling_m_s"), [(100, 0.25), (300, 1.17), (500, 2.06), (1000, 4.03)])
def test_terminal_velocity_matches_gunn_and_kinzer(diameter_um, settling_m_s):
    model = DropletModel(Droplets(median_um=diameter_um), 0)
    assert 20 / (sum(model.compute_fall_times_s(40)) - sum(model.compute_fall_times_s(20))) == pytest.approx(
        settling_m_s, rel=0.06
    )


@given(st.floats(250, 900), st.floats(1.5, 5), st.floats(0, 8), st.floats(2, 8), st.floats(0, 4), st.floats(0, 6.3))
@settings(max_examples=25)
def test_impact_point_matches_the_simulated_droplets(median_um, height_m, downwash, speed, wind, bearing):
    rig, wind = make_boom_rig(droplets={"median_um": median_um, "downwash_m_s": downwash}), cmath.rect(wind, bearing)
    conditions = np.array([height_m]), np.array([speed + 0j]), np.array([0]), np.array([wind])
    true_m, model = compute_droplet_drift_m(rig, *conditions, 0.01, downwash)[0], DropletModel(rig.droplets, downwash)
    drift_s, throw_s = model.compute_fall_times_s(height_m)
    errors_m = np.abs(true_m - wind * drift_s - speed * throw_s)
    assert errors_m[RELATIVE_DIAMETERS == 1] < 0.15 + 0.05 * np.abs(true_m[RELATIVE_DIAMETERS == 1])
    assert errors_m[0] < model.compute_scatter_m(height_m, speed, [wind], wind * drift_s + speed * throw_s)


@pytest.mark.parametrize("wind_m_s", [(0, 0), (3, 0), (-3, 0), (0, 3)])
def test_valve_timing_compensates_for_the_wind(wind_m_s):
    harness = make_job_harness(crop_m=[(12, 20)])
    harness.wind_m_s = wind_m_s
    harness.run_for(6)
    drift_s, throw_s = DropletModel(harness.rig.droplets, harness.rig.downwash_m_s).compute_fall_times_s(3)
    left_nozzle_m = np.add(harness.get_switch_times_s(), [0.12, 0.08]) * 4
    assert left_nozzle_m + wind_m_s[0] * drift_s + 4 * throw_s == pytest.approx([12, 20], abs=0.02)
    assert drift_s > 0.25
    west, south, east, north = shapely.union_all([build_footprint(strip) for strip in harness.get_segments()]).bounds
    lateral_m = wind_m_s[1] * drift_s
    assert (west, south, east, north) == pytest.approx((lateral_m - 1, 12, lateral_m + 1, 20), abs=0.02)
