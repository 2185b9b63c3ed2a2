"""Score a rendered flight in lanes, with the camera tilt that `check` recommends for its speed, height and wind."""

from pathlib import Path

import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.core.events import SwathSegment
from edge.core.reasons import Reason
from edge.preflight.envelope import FlightConditions, check_camera_tilt, recommend_tilt_deg
from firmware_bridge.logs.tlog import TlogReader
from sim.benchmarks.flights import METADATA_NAME, get_or_train_farm_model, open_flight
from sim.demo import DEMO_RIG, TEST_FARM_SEED, build_replay_options, make_farm_site
from sim.replay.video_replay import COMMAND_LOG_FILE_NAME, VideoReplay
from sim.sitl.harness import replace_rig_settings
from sim.world.camera import Site
from sim.world.flight_renderer import FlightFiles, Route, generate_lane_waypoints, render_flight
from sim.world.scoring import compute_open_intervals_s, compute_spray_score

FRAME_SIZE_PX = 640, 360
FARM_COPY_COUNT = 3  # mirrored from west to east, for lanes of 192 m
LANE_COUNT = 4


class FastFlightResult(TypedDict):
    tilt_deg: int
    flown_m: float
    balanced_accuracy: float
    unseen_fraction: float  # of the distance flown, turns included
    metres_by_reason: dict[str, float]


def measure_fast_flight(conditions: FlightConditions, cache_directory: Path, directory: Path) -> FastFlightResult:
    """The replay's command log is written to `directory`."""
    tilt_deg = recommend_tilt_deg(DEMO_RIG, conditions)
    if tilt_deg is None:
        raise InputError(check_camera_tilt(DEMO_RIG, conditions).detail)
    flight = _get_or_render_lanes(conditions, tilt_deg, cache_directory)
    replay = VideoReplay(build_replay_options(flight, get_or_train_farm_model(cache_directory), directory, None))
    replay.play_video(directory, lambda completed_count, total_count: None)
    truth = np.loadtxt(flight.truth_path, delimiter=",", skiprows=1)
    open_intervals_s = compute_open_intervals_s(TlogReader(directory / COMMAND_LOG_FILE_NAME), DEMO_RIG.nozzle)
    metres_by_reason: dict[str, float] = {}
    for event in replay.playback.statistics.coverage_events:
        if isinstance(event, SwathSegment):
            metres_by_reason[event.state] = metres_by_reason.get(event.state, 0) + abs(event.end_m - event.start_m)
    flown_m = float(truth[-1, 1])
    return {
        "tilt_deg": tilt_deg,
        "flown_m": round(flown_m, 1),
        "balanced_accuracy": round(compute_spray_score(truth, open_intervals_s, DEMO_RIG.nozzle).balanced_accuracy, 3),
        "unseen_fraction": round(metres_by_reason.get(Reason.GROUND_NOT_SEEN, 0) / flown_m, 4),
        "metres_by_reason": {reason: round(length_m, 1) for reason, length_m in metres_by_reason.items()},
    }


def _get_or_render_lanes(conditions: FlightConditions, tilt_deg: int, cache_directory: Path) -> FlightFiles:
    directory = cache_directory / f"lanes-{conditions.speed_m_s}-{conditions.height_m}-{conditions.wind:.2f}-{tilt_deg}"
    if (directory / METADATA_NAME).exists():
        return open_flight(directory)
    farm = make_farm_site(TEST_FARM_SEED)
    image, mask = (
        np.hstack([array[:, :: (-1) ** index] for index in range(FARM_COPY_COUNT)]) for array in (farm.image, farm.mask)
    )
    site = Site(image, mask, farm.gsd_m)
    waypoints_m = generate_lane_waypoints(site.size_m, LANE_COUNT)
    route = Route(waypoints_m, conditions.height_m, conditions.speed_m_s, conditions.wind)
    rig = replace_rig_settings(DEMO_RIG, camera={"tilt_deg": tilt_deg})
    return render_flight(site, rig, route, directory, FRAME_SIZE_PX)
