"""The segmenter commands without torch: the stored int8 U-Net on images and mosaics, and the pixel classifiers."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest
import rasterio
import shapely

from edge.common.errors import InputError
from ground.geo.geotiff import open_geotiff
from ground.geo.raster import Raster
from ground.trials import stress_map
from ground.trials.orthomosaic import Orthomosaic
from models.segmentation.segmenter import Segmenter, load_segmenter
from models.segmentation.tiling import Tiling
from sim.datasets.rapeseed import PURPLE, RapeseedTrial, write_dataset
from sim.scenarios.scenario import to_lon_lat
from tests.support.paths import STORED
from tests.support.training import invoke_cli_json, list_visible_names

STORED_MODEL = STORED / "segmenter-v1.model"
NITROGEN_KG_HA = np.array([[0, 85, 225], [225, 0, 85]])
FIRST_ROW_STRESS = ("severe", "mild", "unstressed")
RATES_L_HA = {"unstressed": 30, "mild": 45, "severe": 60, "unknown": 1}


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("rapeseed"), 7, 10, 96)


@pytest.fixture(scope="module")
def trial():
    return RapeseedTrial.from_rates(5, NITROGEN_KG_HA, 200)


@pytest.fixture(scope="module")
def trial_directory(trial, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trial")
    trial.write_files(directory)
    return directory


def write_resampled_mosaic(trial_directory, path, scale_xy, with_gap=False):
    """With `with_gap`, part of the first plot has no data."""
    with open_geotiff(trial_directory / "mosaic.tif") as tiff:
        pixels = cv2.resize(np.moveaxis(tiff.read(), 0, -1), None, fx=scale_xy[0], fy=scale_xy[1])
        transform = rasterio.Affine(*tiff.transform[:6] / np.tile([*scale_xy, 1], 2))
    rows, columns = pixels.shape[:2]
    if with_gap:
        pixels[: rows // 4, : columns // 3] = 0
    layout = {"width": columns, "height": rows, "count": 3, "crs": "EPSG:4326", "transform": transform}
    with rasterio.open(path, "w", "GTiff", dtype="uint8", **layout) as tiff:
        tiff.write(np.moveaxis(pixels, -1, 0))
    return path


def write_mosaic_mask(mosaic_path, segmenter):
    mask_path = mosaic_path.with_name("mask.tif")
    with open_geotiff(mosaic_path) as tiff:
        stress_map.write_mask(Orthomosaic(mosaic_path, tiff), segmenter, mask_path, lambda *_: None)
    return mask_path


@pytest.mark.parametrize("backend", ["litert", "onnx"])
def test_version_1_segmenter_segments_purple_leaves(backend, dataset_directory):
    scores = invoke_cli_json("evaluate", STORED_MODEL, dataset_directory, "--backend", backend)
    true_positives, false_positives, false_negatives = scores["pixels"].values()
    assert scores["iou"] == true_positives / (true_positives + false_positives + false_negatives) > 0.8
    assert scores["f_measure"] == pytest.approx(2 / (1 / scores["precision"] + 1 / scores["recall"]))
    masks = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in dataset_directory.glob("masks/*")]
    assert true_positives + false_negatives == sum((mask == PURPLE).sum() for mask in masks)


def test_pixel_classifiers_learn_and_cached_model_is_reused(dataset_directory, tmp_path):
    arguments = (dataset_directory, "--target", PURPLE)
    training = invoke_cli_json("train", *arguments, "--arch=pixel-svm", "--out", tmp_path / "svm.model")
    architectures = ("--arch=pixel-svm", "--arch=pixel-forest", "--arch=hseg")
    rows = invoke_cli_json("compare", *arguments, *architectures, "--keep", tmp_path)
    assert rows["pixel-svm"]["iou"] == training["validation"]["iou"] > 0.6
    assert rows["pixel-forest"]["iou"] > 0.6
    assert rows["hseg"]["iou"] > 0.4
    assert [name.rsplit("-", 1)[0] for name in list_visible_names(tmp_path)] == ["hseg", "pixel-forest", "svm.model"]


def test_predict_gives_mask_ratio_and_stress_and_flags_outliers(trial, tmp_path):
    cv2.imwrite(str(tmp_path / "crop.png"), trial.image[:200, :200])
    cv2.imwrite(str(tmp_path / "roof.png"), np.full((40, 90, 3), (150, 112, 76), np.uint8))
    for _ in range(2):  # the second run finds the first run's masks among its inputs
        crop, roof = invoke_cli_json("predict", STORED_MODEL, tmp_path, "--out", tmp_path, "--overwrite")["pictures"]
    assert (crop["stress"], roof["stress"]) == ("severe", "unknown")
    assert crop["ratio"] == pytest.approx(trial.true_ratios[0, 0], abs=0.03)
    assert crop["ratio"] == (cv2.imread(str(tmp_path / "crop.png.mask.png"), cv2.IMREAD_GRAYSCALE) == 255).mean()


def test_predict_gives_each_plot_its_ratio_and_rate(trial, trial_directory, tmp_path):
    rates = ",".join(f"{label}={rate_l_ha}" for label, rate_l_ha in RATES_L_HA.items())
    command = ("predict", STORED_MODEL, trial_directory / "mosaic.tif", "--out")
    polygon_arguments = ("--polygons", trial_directory / "plots.geojson", "--rates", rates)
    polygon_ratios = invoke_cli_json(*command, tmp_path / "polygons", *polygon_arguments)["plots"]
    grid_ratios = invoke_cli_json(*command, tmp_path / "grid", "--grid", "2x3", "--size", "6x4")["plots"]
    assert list(polygon_ratios.values()) == pytest.approx(trial.true_ratios.ravel(), abs=0.03)
    assert grid_ratios == pytest.approx(polygon_ratios, abs=1e-3)
    zones = json.loads((tmp_path / "polygons" / "prescription.geojson").read_text())["features"]
    for column, stress in enumerate(FIRST_ROW_STRESS):
        plot_centre = to_lon_lat(shapely.Point(2 * column + 1, 3))
        (zone,) = [zone for zone in zones if shapely.geometry.shape(zone["geometry"]).contains(plot_centre)]
        assert zone["properties"]["rate_l_ha"] == RATES_L_HA[stress]
    fit = invoke_cli_json("ratios", tmp_path / "grid" / "plots.csv", "--nitrogen", trial_directory / "nitrogen.csv")
    assert fit["curve"]["r2"] > 0.9
    with pytest.raises(InputError, match="already exists"):
        invoke_cli_json(*command, tmp_path / "polygons")


def test_finer_mosaic_is_resampled_and_incomplete_plot_has_no_ratio(trial, trial_directory, tmp_path):
    path = write_resampled_mosaic(trial_directory, tmp_path / "fine.tif", (1.7, 1.4), with_gap=True)
    arguments = ("--polygons", trial_directory / "plots.geojson", "--out", tmp_path / "out")
    incomplete_ratio, *other_ratios = invoke_cli_json("predict", STORED_MODEL, path, *arguments)["plots"].values()
    assert incomplete_ratio is None
    assert other_ratios == pytest.approx(trial.true_ratios.ravel()[1:], abs=0.03)


def test_predict_rejects_mosaic_with_too_low_resolution(trial_directory, tmp_path):
    path = write_resampled_mosaic(trial_directory, tmp_path / "coarse.tif", (0.25, 0.25))
    with pytest.raises(InputError, match="needs about"):
        invoke_cli_json("predict", STORED_MODEL, path, "--out", tmp_path / "out")


@pytest.mark.parametrize("scale_xy", [(1, 1), (1.7, 1.4)])
def test_mosaic_mask_is_independent_of_block_size(scale_xy, trial_directory, tmp_path, monkeypatch):
    path = write_resampled_mosaic(trial_directory, tmp_path / "mosaic.tif", scale_xy)
    segmenter = load_segmenter(STORED_MODEL)
    masks = []
    for block_px in (2000, 200):
        monkeypatch.setattr(stress_map, "BLOCK_PX", block_px)
        with open_geotiff(write_mosaic_mask(path, segmenter)) as tiff:
            masks.append(tiff.read(1))
    assert np.array_equal(*masks)
    assert 0.1 < masks[0].mean() < 0.3


def test_peak_memory_is_independent_of_mosaic_size(trial_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(stress_map, "BLOCK_PX", 256)
    segmenter = Segmenter({}, Tiling(128, 16, 8), predict_tile=lambda tile: tile[..., 2] - 100.0, ood_detector=None)
    peak_bytes = []
    for scale in (1, 3):
        path = write_resampled_mosaic(trial_directory, tmp_path / "mosaic.tif", (scale, scale))
        tracemalloc.start()
        with open_geotiff(write_mosaic_mask(path, segmenter)) as tiff:
            mask = Raster(path, tiff)
            assert 0 < stress_map.compute_area_ratio(mask, mask.outline) < 1
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] < 1.2 * peak_bytes[0]
