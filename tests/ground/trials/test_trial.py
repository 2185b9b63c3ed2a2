"""`sprayline plots`, run on a simulated trial."""

import csv
import json

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.warp import transform

from ground.datasets.classification import open_dataset
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.trials.feature_table import build_feature_table
from ground.trials.layout import compute_chip_corners
from ground.trials.scale_resolution import BandOptions
from models.grading.grader import NITROGEN_LABELS
from sim.datasets.trial_field import PLOT_SIDE_M
from sim.world.textures import GSD_M
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.trial_field import ROTATION_DEG, TRIAL, make_ground_truth_plots, make_rectangle, reproject_geotiff

EXPECTED_GRADES = [NITROGEN_LABELS[level] for level in TRIAL.plot_levels.ravel()]


@pytest.fixture(scope="module")
def trial_files(tmp_path_factory):
    return TRIAL.write_files(tmp_path_factory.mktemp("trial"))


def read_plot_grades(dataset_directory):
    return [row["grade"] for row in csv.DictReader((dataset_directory / "plots.csv").read_text().splitlines())]


def test_rotated_trial_yields_dataset_with_ground_truth_grades(trial_files, tmp_path):
    run_cli_ok("plots", *trial_files.plots_arguments, "--out", tmp_path, "--crop", "maize")
    assert read_plot_grades(tmp_path) == EXPECTED_GRADES
    dataset = open_dataset(tmp_path)
    assert len(dataset) == 48
    assert dataset.labels == NITROGEN_LABELS
    assert dataset.metadata.footprint_m == 2
    assert dataset.metadata.crop == "maize"
    plot_indices = dataset.groups.astype(int) - 1
    assert dataset.measurements == pytest.approx(TRIAL.spad_readings.mean(axis=1)[plot_indices], abs=0.006)
    assert (dataset.classes == TRIAL.plot_levels.ravel()[plot_indices]).all()

    table = build_feature_table(dataset, BandOptions(), lambda *_: None)
    assert len(table.feature_names) == 79
    red = table.values[:, table.feature_names.index("r")]
    ndvi = table.values[:, table.feature_names.index("ndvi")]
    assert red[dataset.classes == 0].min() > red[dataset.classes == 2].max()
    assert ndvi[dataset.classes == 0].max() < ndvi[dataset.classes == 2].min()
    assert cv2.imread(str(tmp_path / "cut.jpg")).shape[1] > 1000
    assert "already exists" in assert_cli_error("plots", *trial_files.plots_arguments, "--out", tmp_path)


def test_grid_defaults_to_data_extent_of_cropped_mosaic(trial_files, tmp_path):
    """Each pixel encodes its nitrogen level, so an image that crossed its plot's edge would contain two values."""
    encoded_levels = np.where(TRIAL.level_mask < 3, 60 + TRIAL.level_mask * 60, 0).astype(np.uint8)
    mosaic_path = TRIAL.write_raster(tmp_path / "levels.tif", np.dstack([encoded_levels] * 3))
    layout_options = ["--grid", "2x6", "--rotation", ROTATION_DEG, "--guard", "1,1", "--inset", 0.1, "--tile", 0]
    run_cli_ok("plots", mosaic_path, "--spad", trial_files.spad_path, *layout_options, "--out", tmp_path / "out")
    dataset = open_dataset(tmp_path / "out")
    assert len(dataset) == 12
    assert dataset.metadata.footprint_m is None
    for path, level in zip(dataset.files, dataset.classes, strict=True):
        image = cv2.imread(str(path))
        assert image.shape[:2] == pytest.approx([(PLOT_SIDE_M - 0.2) / GSD_M] * 2, abs=2)
        assert (image == 60 + level * 60).all()


def test_rotation_is_relative_to_mosaic_axes_not_true_north(trial_files, open_mosaic, tmp_path):
    # The trial is eight degrees from this zone's central meridian, so grid north differs from true north.
    utm_path = reproject_geotiff(trial_files.mosaic_path, tmp_path / "utm.tif", "EPSG:32754")
    first_plot = make_ground_truth_plots()[0]
    top_edge_deg = shapely.get_coordinates(first_plot.area)[:2]
    with rasterio.open(utm_path) as dataset:
        east_m, north_m = np.diff(transform("EPSG:4326", dataset.crs, *top_edge_deg.T))[:, 0]
    rotation_deg = np.degrees(np.arctan2(north_m, east_m))
    layout_options = ["--grid", "2x6", "--rotation", rotation_deg, "--size", "24x8", "--tile", 0]
    run_cli_ok("plots", utm_path, "--spad", trial_files.spad_path, *layout_options, "--out", tmp_path / "out")

    ((_, expected_chip),) = open_mosaic(trial_files.mosaic_path).extract_chips(compute_chip_corners(first_plot.area, 0))
    expected = expected_chip.image
    actual = cv2.imread(str(next((tmp_path / "out").glob("*/001_*.png"))))
    assert cv2.absdiff(cv2.resize(actual, expected.shape[1::-1]), expected).mean() < 8


def test_polygon_plots_match_irregular_sheet_and_report_omissions(trial_files, tmp_path):
    features = [Feature(plot.area, {"Plot_ID": f"A{plot.name}"}) for plot in make_ground_truth_plots()]
    features.append(Feature(make_rectangle(90, 0, 94, 4), {"Plot_ID": "far"}))
    write_geojson(tmp_path / "plots.json", features)
    reading_lines = [
        f"plot a-{number:02};{value:.1f}".replace(".", ",")
        for number, plot_readings in enumerate(TRIAL.spad_readings, 1)
        for value in plot_readings
    ]
    lines = ["Trial 7", "Parcel;SPAD value", *reading_lines[3:], "A2;440", "A3;n/a", "FAR;40", "B1;40"]
    (tmp_path / "spad.csv").write_text("\n".join(lines))
    mosaic_path = reproject_geotiff(trial_files.mosaic_path, tmp_path / "utm.tif", "EPSG:32755")
    options = ["--polygons", tmp_path / "plots.json", "--spad", tmp_path / "spad.csv", "--out", tmp_path / "out"]
    process = run_cli_ok("plots", mosaic_path, *options, "--json")
    assert read_plot_grades(tmp_path / "out") == ["no SPAD reading", *EXPECTED_GRADES[1:], "no picture"]
    summary = json.loads(process.stdout)
    assert summary["dropped_lines"] == [36]
    assert summary["unmatched"] == ["B1"]
    assert "1 plot with no SPAD reading: 'A1'" in process.stderr


def test_single_band_mosaic_is_rejected_without_output(trial_files, tmp_path):
    message = assert_cli_error(
        "plots", trial_files.layer_paths[0], *trial_files.plots_arguments[1:], "--out", tmp_path / "out"
    )
    assert "has 1 band, so it lacks green, blue" in message
    assert not any(tmp_path.iterdir())


def test_truncated_mosaic_is_rejected_without_output(trial_files, tmp_path):
    path = tmp_path / "partial.tif"
    path.write_bytes(trial_files.mosaic_path.read_bytes()[:3_000_000])
    message = assert_cli_error(
        "plots", path, "--spad", trial_files.spad_path, "--grid", "2x6", "--out", tmp_path / "out"
    )
    assert "is empty, truncated or not a TIFF" in message
    assert list(tmp_path.iterdir()) == [path]
