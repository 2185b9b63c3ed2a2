"""Each source of labels gives a model that sprays a simulated flight about as accurately as one from masks."""

import json
import shutil
from itertools import groupby

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.warp import transform

from calibration.geometry.position import to_north_east
from edge.common.video import create_video_writer
from firmware_bridge.logs import open_log
from firmware_bridge.logs.tlog import TlogReader
from ground.geo.exports import write_kml
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.local_grid import LocalGrid
from sim.demo import DEMO_RIG, TRAINING_FARM_SEED, make_farm_site, render_farm_flight
from sim.replay.video_replay import COMMAND_LOG_FILE_NAME, ReplayOptions, replay_video
from sim.world.autopilot.autopilot import HOME
from sim.world.scoring import compute_open_intervals_s, compute_spray_score
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.images import make_banded_image
from tests.support.labels import make_labelme_shape, write_labelme_file

FRAME_SIZE_PX = 384, 216
FRAME_GSD_M = 0.023
FARM_GRID = LocalGrid(2000, 0, (2000, 3200), 0.02).to_lat_lon_grid(HOME)
FARM_BOUNDARY_PX = np.array([(0, 0), (3200, 0), (3200, 2000), (0, 2000)])


@pytest.fixture(scope="module")
def scouted_site():
    return make_farm_site(TRAINING_FARM_SEED)


@pytest.fixture(scope="module")
def crop_outlines_px(scouted_site):
    """Simplified to about 6 cm, the accuracy of careful manual labelling."""
    contours, _ = cv2.findContours(scouted_site.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = [cv2.approxPolyDP(contour, 3, closed=True) for contour in contours]
    return [ring[:, 0] + 0.5 for ring in rings if len(ring) > 2]


@pytest.fixture(scope="module")
def scouting_flight(tmp_path_factory):
    return render_farm_flight(TRAINING_FARM_SEED, tmp_path_factory.mktemp("scouting") / "flight", 4, FRAME_SIZE_PX)


@pytest.fixture(scope="module")
def assert_matches_mask_accuracy(rendered_flight, spray_model_paths, tmp_path_factory):
    """Run `learn` on the scouted farm, and score a replay of the flight over another farm."""

    def score_model(model_path):
        output_directory = tmp_path_factory.mktemp("replay")
        replay_video(
            ReplayOptions(
                rendered_flight.video_path,
                model_path,
                output_directory,
                rendered_flight.log_path,
                rendered_flight.first_frame_boot_s,
                rendered_flight.rig_path,
            )
        )
        truth = np.loadtxt(rendered_flight.truth_path, delimiter=",", skiprows=1)
        return compute_spray_score(
            truth,
            compute_open_intervals_s(TlogReader(output_directory / COMMAND_LOG_FILE_NAME), DEMO_RIG.nozzle),
            DEMO_RIG.nozzle,
        )

    mask_score = score_model(spray_model_paths["field"])

    def assert_accuracy(*learn_arguments, tolerance=0.015):
        model_path = tmp_path_factory.mktemp("learned") / "model"
        run_cli_ok("learn", *learn_arguments, "--out", model_path)
        result = score_model(model_path)
        print(f"balanced accuracy {result.balanced_accuracy:.3f}, from masks {mask_score.balanced_accuracy:.3f}")
        assert result.balanced_accuracy > mask_score.balanced_accuracy - tolerance
        assert result.non_crop_sprayed < 0.04

    return assert_accuracy


def make_map_features(outlines_px, name=""):
    return [Feature(shapely.Polygon(FARM_GRID.to_lon_lat_deg(ring)).buffer(0), name=name) for ring in outlines_px]


def format_timestamp(deciseconds):
    return f"{deciseconds // 600}:{deciseconds // 10 % 60:02},{deciseconds % 10}"


def test_labelme_files_match_mask_accuracy(spray_model_paths, crop_outlines_px, assert_matches_mask_accuracy, tmp_path):
    shutil.copy(spray_model_paths["field"].parent / "scout/farm.jpg", tmp_path)
    shapes = [make_labelme_shape("Crop ", "polygon", ring.tolist()) for ring in crop_outlines_px]
    write_labelme_file(tmp_path / "farm.json", shapes, imagePath="farm.jpg")
    assert "'Crop '" in assert_cli_error("learn", tmp_path, "--gsd", 0.02, "--out", tmp_path / "model")
    assert_matches_mask_accuracy(tmp_path, "--gsd", 0.02, "--spray", "crop", "--rest-is-non-spray")


@pytest.mark.slow
def test_time_ranges_approach_mask_accuracy(scouting_flight, scouted_site, assert_matches_mask_accuracy, tmp_path):
    sample_count = 810
    camera = DEMO_RIG.camera.build_camera(*FRAME_SIZE_PX)
    sample_times_s = scouting_flight.first_frame_boot_s + 0.05 + np.arange(sample_count) / 10
    poses = open_log(scouting_flight.log_path).build_trajectory().resample_at(sample_times_s)

    def get_centre_label(index):
        position_m = to_north_east(HOME.to_position(poses.lat_deg[index], poses.lon_deg[index]))
        pixel_from_ground = camera.compute_pixel_from_ground(
            *position_m, poses.height_m[index], poses.angles_rad[index]
        )
        north, east, scale = np.linalg.solve(pixel_from_ground, [FRAME_SIZE_PX[0] / 2, FRAME_SIZE_PX[1] / 2, 1])
        return {0: "no spray", 1: "Spray"}.get(scouted_site.sample_labels(north / scale, east / scale).item(), "unsure")

    rows = ["From;To;Class"]
    for label, group in groupby(range(sample_count), get_centre_label):
        indices = list(group)
        rows.append(f"{format_timestamp(indices[0])};{format_timestamp(indices[-1] + 1)};{label}")
    times_path = tmp_path / "times.csv"
    times_path.write_text("\n".join(rows))
    assert_matches_mask_accuracy(
        scouting_flight.video_path, "--times", times_path, "--gsd", FRAME_GSD_M, tolerance=0.06
    )


@pytest.mark.slow
def test_areas_over_flight_match_mask_accuracy(
    scouting_flight, crop_outlines_px, assert_matches_mask_accuracy, tmp_path
):
    features = make_map_features(crop_outlines_px, "spray 1") + make_map_features([FARM_BOUNDARY_PX], "Non-spray")
    write_kml(tmp_path / "areas.kml", features)
    assert_matches_mask_accuracy(
        scouting_flight.video_path,
        *("--log", scouting_flight.log_path, "--config", scouting_flight.rig_path),
        *("--first-frame-at", scouting_flight.first_frame_boot_s, "--areas", tmp_path / "areas.kml"),
    )


@pytest.mark.slow
def test_areas_over_projected_geotiff_match_mask_accuracy(
    scouted_site, crop_outlines_px, assert_matches_mask_accuracy, tmp_path
):
    corners_deg = FARM_GRID.to_lon_lat_deg(np.array([(0, 0), (1000, 0), (0, 1000)]))
    origin, right, down = np.transpose(transform("EPSG:4326", "EPSG:32755", *corners_deg.T))
    affine = rasterio.Affine(*np.column_stack([(right - origin) / 1000, (down - origin) / 1000, origin]).ravel())
    geotiff_path = tmp_path / "farm.tif"
    with rasterio.open(geotiff_path, "w", "GTiff", 3200, 2000, 3, "EPSG:32755", affine, "uint8") as dataset:
        dataset.write(scouted_site.image.transpose(2, 0, 1)[::-1])
    write_geojson(tmp_path / "crop.geojson", make_map_features(crop_outlines_px))
    write_geojson(tmp_path / "farm.geojson", make_map_features([FARM_BOUNDARY_PX]))
    write_geojson(tmp_path / "distant.geojson", [Feature(shapely.box(10, 50, 10.001, 50.001))])
    for name, expected_message in (("crop", "No non-spray area"), ("distant", "None of the areas")):
        options = "--spray-areas", tmp_path / f"{name}.geojson", "--out", tmp_path / "model"
        assert expected_message in assert_cli_error("learn", geotiff_path, *options)
    assert_matches_mask_accuracy(
        geotiff_path, "--spray-areas", tmp_path / "crop.geojson", "--non-spray-areas", tmp_path / "farm.geojson"
    )


def test_time_ranges_train_paper_profile_and_must_fit_video_duration(tmp_path):
    rng = np.random.default_rng(0)
    writer = create_video_writer(tmp_path / "video.mp4", 10, (128, 128))
    for index in range(100):
        writer.write(make_banded_image(rng, index >= 50))
    writer.release()
    times_path = tmp_path / "times.csv"
    arguments = "learn", tmp_path / "video.mp4", "--times", times_path, "--profile", "paper", "--stride", 1
    times_path.write_text("start,end,label\n0:00:00,0:05:00,spray\n0:05:00,0:10:00,non-spray")
    assert "spreadsheet" in assert_cli_error(*arguments, "--out", tmp_path / "model")
    times_path.write_text("start,end,label\n0,3.95,spray\n5.95,10,non-spray")
    result = run_cli_ok(*arguments, "--out", tmp_path / "model", "--json")
    assert f"Read {times_path}: start from 'start'; end from 'end'; label from 'label'." in result.stderr
    scores = json.loads(result.stdout)
    assert (scores["true_positive"], scores["true_negative"], scores["accuracy"]) == (17, 17, 1)
    assert scores["frames_left_out"] == 100 - 80
