"""The camera tilt that `check` recommends, verified on a rendered flight."""

import numpy as np

from edge.config.rig_file import save_rig
from edge.core.reasons import Reason
from edge.preflight.envelope import FlightConditions, check_camera_tilt, check_track_visibility, recommend_tilt_deg
from edge.preflight.result import FAIL
from firmware_bridge.logs.tlog import TlogReader
from sim.demo import DEMO_RIG, TEST_FARM_SEED, build_replay_options, make_farm_site
from sim.replay.video_replay import COMMAND_LOG_FILE_NAME, VideoReplay
from sim.sitl.harness import replace_rig_settings
from sim.world.flight_renderer import Route, render_flight
from sim.world.scoring import compute_open_intervals_s, compute_spray_score
from tests.support.cli import assert_cli_error, run_cli_ok

FAST_AND_LOW = FlightConditions(height_m=3, speed_m_s=10, wind=0j)


def test_recommended_tilt_sprays_accurately_at_10_m_s_and_3_m(spray_model_paths, tmp_path):
    tilt_deg = recommend_tilt_deg(DEMO_RIG, FAST_AND_LOW)
    rig = replace_rig_settings(DEMO_RIG, camera={"tilt_deg": tilt_deg})
    route = Route((1, 91 + 62j), FAST_AND_LOW.height_m, FAST_AND_LOW.speed_m_s)
    flight = render_flight(make_farm_site(TEST_FARM_SEED), rig, route, tmp_path / "flight", (320, 180))
    replay = VideoReplay(build_replay_options(flight, spray_model_paths["field"], tmp_path, grader_path=None))
    replay.play_video(tmp_path, lambda completed_count, total_count: None)

    truth = np.loadtxt(flight.truth_path, delimiter=",", skiprows=1)
    open_intervals_s = compute_open_intervals_s(TlogReader(tmp_path / COMMAND_LOG_FILE_NAME), rig.nozzle)
    score = compute_spray_score(truth, open_intervals_s, rig.nozzle)
    assert (score.crop_covered + 1 - score.non_crop_sprayed) / 2 >= 0.95
    unseen_m = sum(
        abs(event.end_m - event.start_m)
        for event in replay.playback.statistics.coverage_events
        if getattr(event, "state", None) == Reason.GROUND_NOT_SEEN
    )
    assert unseen_m < 0.01 * truth[-1, 1]


def test_failed_camera_view_check_names_the_tilt():
    result = check_track_visibility(DEMO_RIG, FAST_AND_LOW)
    assert result.status is FAIL
    assert "tilt the camera forward to 45 degrees" in result.detail


def test_check_command_recommends_more_tilt_in_wind(tmp_path):
    save_rig(tmp_path / "rig.yaml", DEMO_RIG)
    arguments = ["check", "--config", tmp_path / "rig.yaml", "--speed", 10]
    assert "camera.tilt_deg is 45" in run_cli_ok(*arguments, "--height", 3).stdout
    assert "camera.tilt_deg is 50" in run_cli_ok(*arguments, "--height", 3, "--wind", 2, 90).stdout
    assert "--height" in assert_cli_error(*arguments)


def test_speed_that_no_tilt_allows_fails():
    result = check_camera_tilt(DEMO_RIG, FlightConditions(height_m=2, speed_m_s=18, wind=0j))
    assert result.status is FAIL
    assert "no tilt" in result.detail
