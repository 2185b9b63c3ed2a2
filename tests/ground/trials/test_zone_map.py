"""`sprayline predict` with a nitrogen grader: zone maps, and correction for illumination."""

import json

import cv2
import numpy as np
import pytest
import rasterio
import shapely

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.prescription import read_prescription
from ground.geo.vector_reader import read_features
from ground.trials.colour_correction import compute_reference_strip_gains, get_target_leaf_colour
from models.grading.grader import NITROGEN_LABELS, load_grader
from sim.assets import SHIPPED_GRADER
from sim.datasets.rasters import write_lon_lat_raster
from sim.datasets.trial_field import generate_trial
from sim.world.farm import LandCover, generate_farm
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.training import invoke_cli
from tests.support.trial_field import make_rectangle

TRIAL = generate_trial(2, row_count=1, column_count=6)
PLOT_LEVELS = TRIAL.plot_levels[0].tolist()
RATES = "low=30,medium=20,high=10,unknown=15"
EVENING_GAINS_BGR = np.array([0.5, 0.6, 0.78])
GREY_CARD_PIXELS = np.s_[-45:-5, 5:45]
GREY_CARD_LEVEL = 118


def write_outline(path, west_m, south_m, east_m, north_m):
    write_geojson(path, [Feature(make_rectangle(west_m, south_m, east_m, north_m, TRIAL))])
    return path


def write_mosaic_with_grey_card(path, gains_bgr=1.0):
    image = TRIAL.image.copy()
    image[GREY_CARD_PIXELS] = GREY_CARD_LEVEL
    return TRIAL.write_raster(path, (image * gains_bgr).astype(np.uint8)[..., ::-1])


def get_plot_patch(plot_index):
    """Return a 2 m square from the middle of a plot."""
    left = 300 + 200 * plot_index
    return TRIAL.image[250:350, left : left + 100]


def measure_grading_accuracy(mosaic_path, output_directory, *options):
    """Grade a mosaic, and return the accuracy on the squares that lie entirely in one ground-truth zone."""
    run_cli_ok("predict", SHIPPED_GRADER, mosaic_path, "--out", output_directory, *options)
    with rasterio.open(output_directory / "zones.tif") as dataset:
        grades = dataset.read(1)
    levels_by_square = TRIAL.level_mask.reshape(7, 100, 17, 100)
    min_levels = levels_by_square.min(axis=(1, 3))
    is_uniform_crop = (min_levels == levels_by_square.max(axis=(1, 3))) & (min_levels < 3)
    return (grades[is_uniform_crop] == min_levels[is_uniform_crop]).mean()


def test_prescription_matches_ground_truth_zones(tmp_path):
    rgba = np.dstack([TRIAL.image[..., ::-1], np.full_like(TRIAL.level_mask, 255)])
    rgba[:, 1470:, 3] = 0
    mosaic_path = TRIAL.write_raster(tmp_path / "field.tif", rgba, alpha="yes")
    process = run_cli_ok("predict", SHIPPED_GRADER, mosaic_path, "--rates", RATES, "--out", tmp_path, "--json")
    zones = read_features(tmp_path / "prescription.geojson")

    def find_rates(east_m):
        point = shapely.Point(LocalFrame(*TRIAL.home_deg).to_lat_lon_deg(complex(7, east_m))[::-1])
        return [zone.properties["rate_l_ha"] for zone in zones if zone.geometry.contains(point)]

    assert [find_rates(east_m) for east_m in (7, 15, 23)] == [[30 - 10 * level] for level in PLOT_LEVELS[::2]]
    assert find_rates(28.5) == [15]  # Partial data gives the base rate.
    assert find_rates(31) == []
    total_ha = sum(zone["area_ha"] for zone in json.loads(process.stdout)["zones"].values())
    assert total_ha == pytest.approx(30 * 14 / 1e4)
    assert read_prescription(tmp_path / "prescription.geojson").range_l_ha == (0, 30)  # The soil gets none.
    assert "rate_l_ha" not in (tmp_path / "zones.geojson").read_text()
    assert cv2.imread(str(tmp_path / "zones.jpg")).shape[1] > 1000
    assert "--overwrite" in assert_cli_error("predict", SHIPPED_GRADER, mosaic_path, "--out", tmp_path)


def test_colour_correction_restores_accuracy_in_evening_light(tmp_path):
    noon_path = write_mosaic_with_grey_card(tmp_path / "noon.tif")
    evening_path = write_mosaic_with_grey_card(tmp_path / "evening.tif", EVENING_GAINS_BGR)
    card_path = write_outline(tmp_path / "card.json", 0.1, 0.1, 0.9, 0.9)
    strip_west_m = 5 + 4 * PLOT_LEVELS.index(2)
    strip_path = write_outline(tmp_path / "strip.json", strip_west_m, 1, strip_west_m + 4, 13)

    noon_accuracy = measure_grading_accuracy(noon_path, tmp_path / "noon")
    assert noon_accuracy > 0.9
    assert measure_grading_accuracy(evening_path, tmp_path / "uncorrected") < 0.6
    assert measure_grading_accuracy(evening_path, tmp_path / "card", "--grey-card", card_path) > noon_accuracy - 0.05
    assert measure_grading_accuracy(evening_path, tmp_path / "strip", "--reference", strip_path) > noon_accuracy - 0.05

    headland_path = write_outline(tmp_path / "headland.json", 0, 0, 34, 0.9)
    assert "no complete 2 m square" in assert_cli_error(
        "predict", SHIPPED_GRADER, evening_path, "--reference", headland_path
    )
    assert "too uneven" in assert_cli_error("predict", SHIPPED_GRADER, evening_path, "--grey-card", strip_path)


def test_image_directory_is_graded_with_grey_card_correction(tmp_path):
    input_directory = tmp_path / "in"
    input_directory.mkdir()
    for index in range(3):
        image = (get_plot_patch(2 * index) * EVENING_GAINS_BGR).astype(np.uint8)
        cv2.imwrite(str(input_directory / f"={index}.png"), image)  # The CSV must escape this spreadsheet formula.
    cv2.imwrite(str(tmp_path / "card.png"), np.full((9, 9, 3), GREY_CARD_LEVEL * EVENING_GAINS_BGR, np.uint8))
    process = run_cli_ok(
        "predict", SHIPPED_GRADER, ".", "--grey-card", "../card.png", "--out", "..", "--json", cwd=input_directory
    )
    expected_grades = [NITROGEN_LABELS[level] for level in PLOT_LEVELS[::2]]
    assert [prediction["grade"] for prediction in json.loads(process.stdout)["pictures"]] == expected_grades
    assert (tmp_path / "grades.csv").read_text().splitlines()[1].startswith(f"'=0.png,{expected_grades[0]},")


def test_strip_gains_match_leaf_colour_of_example_images(tmp_path):
    grader = load_grader(SHIPPED_GRADER)
    high_patch = get_plot_patch(PLOT_LEVELS.index(2))
    cv2.imwrite(str(tmp_path / "high.png"), high_patch)
    cv2.imwrite(str(tmp_path / "low.png"), get_plot_patch(PLOT_LEVELS.index(0)))
    cv2.imwrite(str(tmp_path / "strip.png"), (high_patch * EVENING_GAINS_BGR).round().astype(np.uint8))

    def compute_gains(example_path):
        target_leaf_bgr = get_target_leaf_colour(SHIPPED_GRADER, grader, example_path)
        return compute_reference_strip_gains(tmp_path / "strip.png", target_leaf_bgr, grader, None)

    assert compute_gains(tmp_path / "high.png") == pytest.approx(1 / EVENING_GAINS_BGR, rel=0.02)
    with pytest.raises(InputError, match="No colour correction"):
        compute_gains(tmp_path / "low.png")


def test_corrupt_image_is_rejected(tmp_path):
    (tmp_path / "a.jpg").write_text("not an image")
    assert "a.jpg is empty, truncated or not an image" in assert_cli_error(
        "predict", SHIPPED_GRADER, tmp_path / "a.jpg"
    )


def test_coarse_mosaic_and_misspelled_rate_are_rejected_without_output(tmp_path):
    path = TRIAL.write_raster(tmp_path / "coarse.tif", TRIAL.image[::20, ::20])
    assert "too coarse" in assert_cli_error("predict", SHIPPED_GRADER, path, "--out", tmp_path / "out")
    assert "each of low, medium" in assert_cli_error(
        "predict", SHIPPED_GRADER, path, "--rates", RATES.replace("low", "lo")
    )
    assert not (tmp_path / "out").exists()


def test_farm_gets_product_on_its_crop_and_none_on_soil_roads_or_grass(tmp_path):
    farm = generate_farm(3)
    south_deg, west_deg = TRIAL.home_deg
    north_deg, east_deg = LocalFrame(*TRIAL.home_deg).to_lat_lon_deg(40 + 64j)
    write_lon_lat_raster(tmp_path / "farm.tif", farm.image[..., ::-1], (west_deg, south_deg, east_deg, north_deg))
    invoke_cli("predict", SHIPPED_GRADER, tmp_path / "farm.tif", "--rates", RATES, "--out", tmp_path)
    with rasterio.open(tmp_path / "prescription.tif") as dataset:
        is_dosed = dataset.read(1) > 0
    cover = farm.cover.reshape(20, 100, 32, 100)
    is_crop = cover == LandCover.CROP
    assert is_dosed[is_crop.all(axis=(1, 3))].mean() > 0.98
    assert not is_dosed[np.isin(cover, [LandCover.SOIL, LandCover.ROAD]).all(axis=(1, 3))].any()
    assert is_dosed[~is_crop.any(axis=(1, 3))].mean() < 0.05


def test_boundary_limits_prescription_of_a_12_bit_mosaic_with_a_white_level(tmp_path):
    mosaic_path = TRIAL.write_raster(tmp_path / "field.tif", TRIAL.image[..., ::-1] * np.uint16(16))
    boundary_path = write_outline(tmp_path / "field.json", 2, 2, 16, 12)
    options = ["--boundary", boundary_path, "--out", tmp_path, "--json"]
    assert "--white" in assert_cli_error("predict", SHIPPED_GRADER, mosaic_path, *options)
    process = invoke_cli("predict", SHIPPED_GRADER, mosaic_path, *options, "--white", 4095)
    zones = json.loads(process.stdout)["zones"]
    assert zones["non-crop"]["squares"] == 7 * 17 - 5 * 7
    assert zones["unknown"]["squares"] < zones["high"]["squares"] / 2
