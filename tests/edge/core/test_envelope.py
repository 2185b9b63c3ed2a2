"""The predictions for checks on the ground agree with the core."""

import pytest
import shapely

from edge.core.envelope import compute_margin_parts, is_track_visible
from tests.support.core_harness import CoreHarness, make_boom_rig, make_job, make_rig


@pytest.mark.parametrize("wind", [0j, 3j])
def test_the_margin_parts_add_up_to_where_the_core_closes(wind):
    rig = make_rig(drift="none")
    job = make_job(shapely.box(-50, -50, 50, 25), dose=None, spray="everywhere")
    harness = CoreHarness(rig, job=job, height_m=3)
    harness.wind_m_s = wind.real, wind.imag
    harness.run_for(6)
    parts = compute_margin_parts(rig, 3, 4, wind, heading_rad=0)
    expected_m = 25 - parts.side_m - parts.run_out_m - rig.nozzle.swath_m / 2
    assert 4 * harness.get_switch_times_s()[1] == pytest.approx(
        expected_m + 0.13, abs=0.14
    )  # up to one replanning late


@pytest.mark.parametrize(("downwash_m_s", "wind", "expected"), [(5, 0j, True), (5, 2j, True), (0, 4j, False)])
def test_a_track_that_drifts_out_of_the_frame_is_not_visible(downwash_m_s, wind, expected):
    camera = {"hfov_deg": 100, "tilt_deg": 20}
    rig = make_boom_rig(camera=camera, droplets={"median_um": 300, "downwash_m_s": downwash_m_s})
    assert is_track_visible(rig, 4, 4, wind) == expected


def test_a_camera_that_looks_backward_does_not_see_the_track():
    assert not is_track_visible(make_boom_rig(camera={"hfov_deg": 60, "tilt_deg": -30}), 4, 4, 0j)
