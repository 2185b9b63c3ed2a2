"""The maximum ground speed that `check` reports, verified on rendered flights."""

from dataclasses import replace

import pytest

from edge.preflight.computer import compute_max_speed_m_s
from sim.demo import DEMO_RIG, build_replay_options
from sim.replay.video_replay import replay_video
from sim.sitl.harness import replace_rig_settings
from sim.world.flight_renderer import Route, render_flight


@pytest.mark.fault_row(18)
@pytest.mark.parametrize(("speed_ratio", "is_within_limit"), [(0.9, True), (1.35, False)])
def test_ground_is_sprayed_only_below_reported_max_speed(
    crop_site, spray_model_paths, tmp_path, speed_ratio, is_within_limit
):
    rig = replace_rig_settings(DEMO_RIG, camera={"tilt_deg": 0})
    speed_m_s = speed_ratio * compute_max_speed_m_s(rig, height_m=5, view_count=4, delay_s=0.04)
    flight = render_flight(crop_site, rig, Route((1j, 90j), 5, speed_m_s), tmp_path / "flight", (320, 180))
    summary, _ = replay_video(
        replace(build_replay_options(flight, spray_model_paths["field"], tmp_path), grader_path=None)
    )
    assert (summary["sprayed_m"] > 0.85 * summary["flown_m"]) == is_within_limit
    if not is_within_limit:
        assert summary["seconds_by_reason"]["ground not seen"] > 5
