"""`learn`, `predict` and `evaluate` with spot models."""

import json

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
from typer.testing import CliRunner

from edge.common.errors import InputError
from ground.geo.prescription import read_prescription
from ground.learning import score_grid
from ground.learning.model_settings import ModelSettings
from ground.learning.score_grid import ImageSource, ScoreGrid, score_image
from ground.learning.small_targets import enlarge_small_targets
from models.spray.fallow_preset import FallowPreset
from models.spray.serialization import load_classifier
from models.spray.spot_settings import SpotSettings
from sprayline.cli import app
from tests.support.weeds import GSD_M, render_weeds, write_weed_pair

SHAPE = (303, 407)
CENTRES_PX = [(60, 70), (210, 150), (340, 240)]


def invoke_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.splitlines()[-1]) if "--json" in arguments else result.stdout


@pytest.fixture
def preset_path(tmp_path):
    invoke_command("learn", "--preset", "fallow", "--out", tmp_path / "fallow.model")
    return tmp_path / "fallow.model"


@pytest.fixture
def images_directory(tmp_path):
    write_weed_pair(tmp_path / "images", "plot", *render_weeds(SHAPE, CENTRES_PX))
    return tmp_path / "images"


def test_preset_stores_its_settings(tmp_path):
    options = "--min-size", 0.2, "--lead", 0.3, "--trail", 0, "--sensitivity", 0.75, "--json"
    summary = invoke_command("learn", "--preset", "fallow", "--out", tmp_path / "model", *options)
    model = load_classifier(tmp_path / "model")
    assert (model.spot, model.threshold, summary["balanced_accuracy"]) == (SpotSettings(0.2, 0.3, 0), 0.4, None)


def test_predict_writes_mask_at_image_size_with_unknown_ground(preset_path, tmp_path):
    image, expected_mask = render_weeds(SHAPE, CENTRES_PX[:2])
    image[:, 300:] = 0
    write_weed_pair(tmp_path / "images", "plot", image, expected_mask)
    invoke_command("predict", preset_path, tmp_path / "images", "--gsd", GSD_M, "--out", tmp_path / "out")
    mask = cv2.imread(str(tmp_path / "out/plot.mask.png"), cv2.IMREAD_UNCHANGED)
    assert mask.shape == cv2.imread(str(tmp_path / "out/plot.overlay.jpg")).shape[:2] == SHAPE
    assert (mask[expected_mask == 1] == 1).mean() > 0.95
    assert (mask[:, :300][cv2.dilate(expected_mask, np.ones((13, 13)))[:, :300] == 0] == 0).all()
    assert (mask[:, 340:] == 255).all()


def test_tiles_and_blocks_do_not_change_the_mask(monkeypatch):
    model = FallowPreset(spot=SpotSettings(min_size_m=0.25))
    image, _ = render_weeds((300, 400), np.random.default_rng(0).integers(0, 300, (40, 2)), diameter_m=0.12)
    source = ImageSource.from_image("plot", image, GSD_M)
    expected_grid = score_image(model, source)
    expected_mask = expected_grid.render_mask(source.shape)
    monkeypatch.setattr(score_grid, "MAX_TILE_RASTER_PX", 64)
    monkeypatch.setattr(score_grid, "BLOCK_SIDE", 37)
    assert 0 < expected_mask.sum() < score_image(FallowPreset(), source).render_mask(source.shape).sum()
    assert (score_image(model, source).render_mask(source.shape) != expected_mask).mean() < 1e-4


def test_edge_falls_inside_a_cell():
    levels = np.uint8([[253, 253, 64, 0]])
    assert ScoreGrid(levels).render_mask((1, 120)).sum() == 65  # two thirds of the way from pixel 45 to pixel 75


def test_evaluate_counts_missed_and_undersized_targets(preset_path, tmp_path):
    image, mask = render_weeds(SHAPE, CENTRES_PX)
    mask[250:260, 50:60] = 1  # not green
    mask[20:22, 300:302] = 1
    write_weed_pair(tmp_path / "images", "plot", image, mask)
    evaluation = invoke_command("evaluate", preset_path, tmp_path / "images", "--gsd", GSD_M, "--json")
    counts = [evaluation[key] for key in ("targets", "targets_hit", "undersized_targets", "undersized_targets_hit")]
    assert counts == [4, 3, 1, 0]
    assert evaluation["true_positive"] + evaluation["false_negative"] == mask.sum()
    assert 0.012 < evaluation["sprayed_fraction"] < 0.024


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", rasterio.Affine(GSD_M, 0, 400_000, 0, -GSD_M, 5_800_000)),
        ("EPSG:4326", rasterio.Affine(2.5e-7, 0, 15, 0, -2.5e-7, 52)),  # pixels of 1.7 x 2.8 cm
    ],
)
def test_spot_map_prescribes_a_zone_around_each_plant(preset_path, tmp_path, crs, transform):
    image, _ = render_weeds(SHAPE, CENTRES_PX)
    profile = {"height": SHAPE[0], "width": SHAPE[1], "count": 3, "dtype": "uint8", "crs": crs, "transform": transform}
    with rasterio.open(tmp_path / "field.tif", "w", driver="GTiff", **profile) as dataset:
        dataset.write(image.transpose(2, 0, 1)[::-1])
    arguments = "predict", preset_path, tmp_path / "field.tif", "--rates", 100, "--out", tmp_path / "out", "--json"
    summary = invoke_command(*arguments)
    prescription = read_prescription(tmp_path / "out/prescription.geojson")
    xs, ys = rasterio.transform.xy(transform, *np.transpose(CENTRES_PX)[::-1])
    expected_centres = sorted(zip(*rasterio.warp.transform(crs, "EPSG:4326", xs, ys), strict=True))
    centres = sorted(zone.centroid.coords[0] for zone in prescription.outline.geoms)
    assert np.allclose(centres, expected_centres, rtol=0, atol=1.5e-6)
    assert prescription.range_l_ha == (100, 100)
    assert summary["zones_ha"] == pytest.approx(3 * np.pi * 0.93**2 / 1e4, abs=1.5e-4)
    with rasterio.open(tmp_path / "out/field.mask.tif") as dataset:
        assert dataset.transform == transform
        assert np.array_equal(dataset.read(1), cv2.imread(str(tmp_path / "out/field.mask.png"), 0))


def test_target_smaller_than_a_cell_is_enlarged_to_fill_one():
    mask = np.zeros((40, 80), np.uint8)
    mask[:, 60:] = 1
    expected_mask = mask.copy()
    mask[20, 20] = 1
    expected_mask[16:25, 16:25] = 1
    assert np.array_equal(enlarge_small_targets(mask, px_per_cell=8), expected_mask)


@pytest.mark.parametrize(
    ("gsd_m", "min_size_m", "expected_size_m"),
    [(0.004, 0.08, 0.1), (0.004, 0.03, 0.05), (0.025, 0.03, 0.1), (0.03, 0.08, 0.15), (0.2, 0.08, 0.2)],
)
def test_cell_size_suits_targets_and_resolution(gsd_m, min_size_m, expected_size_m):
    assert ModelSettings(SpotSettings(min_size_m)).select_cell_size_m(gsd_m) == expected_size_m


def test_learned_spot_model_hits_new_plants_and_has_a_preview(images_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("ground.learning.training_set.TOTAL_TILE_COUNT", 90)
    centres_px = np.random.default_rng(1).integers(0, 400, (120, 2))
    write_weed_pair(tmp_path / "scout", "plot", *render_weeds((400, 400), centres_px, seed=1))
    invoke_command("learn", tmp_path / "scout", "--gsd", GSD_M, "--spot", "--out", tmp_path / "weeds.model")
    model = load_classifier(tmp_path / "weeds.model")
    evaluation = invoke_command("evaluate", tmp_path / "weeds.model", images_directory, "--gsd", GSD_M, "--json")
    assert (model.cell_size_m, model.spot, evaluation["targets_hit"]) == (0.1, SpotSettings(), 3)
    assert evaluation["sprayed_fraction"] < 0.03
    assert cv2.imread(str(tmp_path / "weeds.preview.jpg")).shape[1] > 1000


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("learn --out m", "nothing to learn from"),
        ("learn images --preset fallow --out m", "does not apply to learning from a preset"),
        ("learn --preset fallow --min-size 8 --out m", "Pass metres"),
        ("learn --preset fallow --sensitivity nan --out m", "from 0 to 1"),
        ("learn images --lead 0.2 --out m", "Add --spot"),
        ("learn images --spot --profile paper --out m", "field profile"),
        ("predict fallow.model images --out m", "Pass --gsd"),
        ("predict fallow.model images --gsd 0.5 --out m", "finer image"),
        ("predict fallow.model images --gsd 0.02 --rates 20 --out m", "not a georeferenced TIFF"),
        ("predict fallow.model images --gsd 0.02 --square 2 --out m", "does not apply to a spray model"),
        ("predict fallow.model images --gsd 0.02 --out images --overwrite", "in an input directory"),
    ],
)
def test_invalid_command_is_rejected(preset_path, images_directory, monkeypatch, arguments, expected_message):
    monkeypatch.chdir(preset_path.parent)
    with pytest.raises(InputError, match=expected_message):
        invoke_command(*arguments.split())
    assert not (preset_path.parent / "m").exists()
