"""The demo: train on one simulated farm, render a flight over another, and replay it with each profile."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from edge.config.rig import CameraSettings, Nozzle, Rig, SprayLimits
from firmware_bridge.logs.tlog import TlogReader
from ground.learning.discovery import find_scouting_inputs
from ground.learning.training_set import ScoutingTrainingSet
from models.fit.frame_classifier import PaperSettings
from models.spray.serialization import SprayClassifier, save_classifier
from sim.assets import SHIPPED_GRADER
from sim.replay.video_replay import COMMAND_LOG_FILE_NAME, ReplayOptions, replay_video
from sim.world.camera import Site
from sim.world.farm import LandCover, generate_farm
from sim.world.flight_renderer import FlightFiles, Route, generate_lane_waypoints, render_flight
from sim.world.scoring import SprayScore, compute_open_intervals_s, compute_spray_score

TRAINING_FARM_SEED = 1
TEST_FARM_SEED = 2
LANE_COUNT = 4
FRAME_STRIDE = 20
VIEW_COUNT = 4
PAPER_IMAGE_SIZE_PX = 8
DEMO_RIG = Rig(
    camera=CameraSettings(hfov_deg=82, tilt_deg=15, offset_m=(0.15, 0, 0.1)),
    nozzles=(Nozzle(servo=11, offset_m=(-0.2, 0, 0.3), swath_m=1, open_delay_s=0.12, close_delay_s=0.08),),
    spray=SprayLimits(enable_channel=8),
)


def make_farm_site(seed: int) -> Site:
    farm = generate_farm(seed)
    return Site(farm.image, farm.mask, farm.gsd_m)


def make_uniform_site(cover: LandCover, seed: int) -> Site:
    """Return the largest square of `cover` on a farm. The camera reflects it at its borders, so it has no edge."""
    farm = generate_farm(seed)
    padded_mask = np.pad(farm.cover == cover, 1).astype(np.uint8)
    clearance_px = cv2.distanceTransform(padded_mask, cv2.DIST_C, 3)[1:-1, 1:-1]
    half_side_px = int(clearance_px.max()) - 2
    row, column = divmod(int(clearance_px.argmax()), clearance_px.shape[1])
    square = np.s_[row - half_side_px : row + half_side_px, column - half_side_px : column + half_side_px]
    return Site(farm.image[square].copy(), farm.mask[square].copy(), farm.gsd_m)


def train_farm_models(seed: int, directory: Path) -> dict[str, Path]:
    """Write the training images to `scout/` in `directory`, train both profiles, and return model paths by profile."""
    site = make_farm_site(seed)
    scouting_directory = directory / "scout"
    scouting_directory.mkdir(parents=True)
    cv2.imencode(".jpg", site.image)[1].tofile(scouting_directory / "farm.jpg")
    cv2.imencode(".png", site.mask)[1].tofile(scouting_directory / "farm.mask.png")
    training_set = ScoutingTrainingSet(find_scouting_inputs(scouting_directory), site.gsd_m)
    models: list[SprayClassifier] = [
        training_set.fit_cell_classifier(FRAME_STRIDE, VIEW_COUNT),
        training_set.fit_frame_classifier(PaperSettings("cropland", PAPER_IMAGE_SIZE_PX, FRAME_STRIDE, VIEW_COUNT)),
    ]
    model_paths = {model.profile: directory / f"{model.profile}.model" for model in models}
    for model in models:
        save_classifier(model_paths[model.profile], model)
    return model_paths


def render_farm_flight(seed: int, directory: Path, lane_count: int, size_px: tuple[int, int]) -> FlightFiles:
    """Render a flight along the first `lane_count` of the farm's LANES lanes."""
    site = make_farm_site(seed)
    route = Route(generate_lane_waypoints(site.size_m, LANE_COUNT)[: 2 * lane_count], wind_m_s=2 + 1j)
    return render_flight(site, DEMO_RIG, route, directory, size_px, seed)


def build_replay_options(
    flight: FlightFiles, model_path: Path, output_directory: Path, grader_path: Path | None = SHIPPED_GRADER
) -> ReplayOptions:
    return ReplayOptions(
        video_path=flight.video_path,
        model_path=model_path,
        output_directory=output_directory,
        log_path=flight.log_path,
        first_frame_boot_s=flight.first_frame_boot_s,
        rig_path=flight.rig_path,
        grader_path=grader_path,
    )


def run_demo(output_directory: Path, log: Callable[[str], None]) -> dict[str, SprayScore]:
    """Return the score of each profile and of blanket spraying."""
    log("Training on one simulated farm")
    with ThreadPoolExecutor(1) as executor:  # both tasks are mostly in libraries that release the GIL
        training = executor.submit(train_farm_models, TRAINING_FARM_SEED, output_directory)
        log("Rendering a flight over another")
        flight = render_farm_flight(TEST_FARM_SEED, output_directory / "flight", LANE_COUNT, size_px=(640, 360))
        model_paths = training.result()
    truth = np.loadtxt(flight.truth_path, delimiter=",", skiprows=1)
    scores = {}
    for profile, model_path in model_paths.items():
        log(f"Replaying with the {profile} profile")
        replay_directory = output_directory / profile
        replay_video(build_replay_options(flight, model_path, replay_directory))
        open_intervals_s = compute_open_intervals_s(
            TlogReader(replay_directory / COMMAND_LOG_FILE_NAME), DEMO_RIG.nozzle
        )
        scores[profile] = compute_spray_score(truth, open_intervals_s, DEMO_RIG.nozzle)
    scores["blanket"] = compute_spray_score(truth, [[-np.inf, np.inf]], DEMO_RIG.nozzle)
    return scores
