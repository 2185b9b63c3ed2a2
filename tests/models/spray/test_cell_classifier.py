"""The `field` profile in other light, and on ground that it was not taught."""

import cv2
import numpy as np
import pytest

from models.spray.cell_features import BLOCK_PX, CONTEXT_FEATURE_COUNT, PIXEL_M
from models.spray.crop_novelty import MIN_RECENT_COUNT, CropDistribution, RecentCrop
from models.spray.serialization import load_classifier
from sim.world.farm import LandCover, generate_farm

LUMA_FROM_BGR = np.array([0.114, 0.587, 0.299])
NOISE_IMAGE = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)


def predict_spray_mask(model, raster):
    row_count, column_count = (side_px // BLOCK_PX for side_px in raster.shape[:2])
    all_cells = np.ones((row_count, column_count), bool)
    views = model.describe_cells(raster[: row_count * BLOCK_PX, : column_count * BLOCK_PX], all_cells, all_cells)
    return (model.compute_spray_fraction(views.embeddings[:, None]) > 0.5).reshape(all_cells.shape)


@pytest.fixture(scope="module")
def field_model(spray_model_paths):
    return load_classifier(spray_model_paths["field"])


@pytest.fixture(scope="module")
def farm():
    return generate_farm(3)


@pytest.fixture(scope="module")
def farm_raster(farm):
    scale = farm.gsd_m / PIXEL_M
    return cv2.resize(farm.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize(
    ("gains_bgr", "saturation", "min_crop_fraction"),
    [
        *(pytest.param((gain,) * 3, 1, 0.93, id=f"exposure-{gain}") for gain in (0.8, 1, 1.25)),
        pytest.param((0.79, 0.9, 0.99), 1, 0.93, id="evening"),
        pytest.param((0.7, 0.62, 0.58), 1, 0.93, id="cloud-shadow"),
        pytest.param((1, 1, 1), 0.7, 0.93, id="dull-camera"),
        pytest.param((1.12, 1.12, 1.12), 1.35, 0.7, id="vivid-camera"),  # 0.76 to 0.82, by the tiles drawn
    ],
)
def test_crop_of_another_farm_is_found_in_other_light(
    field_model, farm, farm_raster, gains_bgr, saturation, min_crop_fraction
):
    matrix = (saturation * np.eye(3) + (1 - saturation) * LUMA_FROM_BGR) @ np.diag(gains_bgr)
    is_spray = predict_spray_mask(field_model, cv2.transform(farm_raster, matrix))
    cover = cv2.resize(farm.cover, is_spray.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    assert is_spray[cover == LandCover.CROP].mean() > min_crop_fraction
    assert is_spray[np.isin(cover, [LandCover.GRASS, LandCover.SOIL, LandCover.ROAD])].mean() < 0.04


@pytest.mark.parametrize("bgr", [(0, 0, 0), (255, 255, 255), (0, 0, 255), (255, 0, 0), (0, 255, 0), (40, 120, 60)])
def test_uniform_colour_is_not_sprayed(field_model, bgr):
    """Examples are a covered lens, glare and tarpaulins."""
    assert not predict_spray_mask(field_model, cv2.add(np.full_like(NOISE_IMAGE, bgr), NOISE_IMAGE // 64)).any()


@pytest.mark.parametrize(
    "corrupt_raster",
    [
        pytest.param(lambda raster: raster // 12, id="underexposed"),
        pytest.param(lambda raster: raster[..., [2, 0, 1]].copy(), id="permuted-channels"),
        pytest.param(lambda raster: 255 - raster, id="inverted"),
        pytest.param(lambda raster: NOISE_IMAGE, id="noise"),
    ],
)
def test_corrupted_image_is_not_sprayed(field_model, farm_raster, corrupt_raster):
    assert predict_spray_mask(field_model, corrupt_raster(farm_raster)).mean() < 0.005


def test_most_real_trees_are_not_the_simulated_crop(field_model, shared_directory):
    (path,) = (shared_directory / "data/aerial/dji-photo").glob("*.[jJ][pP][gG]")
    raster = cv2.resize(cv2.imread(str(path))[:1200, :2000], None, fx=0.35, fy=0.35, interpolation=cv2.INTER_AREA)
    assert predict_spray_mask(field_model, raster).mean() < 0.25


@pytest.mark.parametrize(("recent_value", "expected"), [(1.0, True), (-0.5, False)])
def test_ground_that_could_be_crop_in_other_light_is_compared_with_the_recent_crop(recent_value, expected):
    first_axis = np.eye(CONTEXT_FEATURE_COUNT, 1, dtype=np.float32)
    distribution = CropDistribution(np.zeros(CONTEXT_FEATURE_COUNT, np.float32), first_axis, 2.0, first_axis)
    mask = np.ones((20, 20), bool)
    recent_crop = RecentCrop()

    def is_familiar(value):
        features = np.full((mask.size, CONTEXT_FEATURE_COUNT), value, np.float32)
        return distribution.find_familiar_cells(features, np.ones(mask.size, np.float32), mask, recent_crop).any()

    assert not is_familiar(2.0)
    while recent_crop.count < MIN_RECENT_COUNT:
        assert is_familiar(recent_value)
    assert is_familiar(1.2) == expected


@pytest.mark.parametrize("bgr", [(3, 3, 3), (205, 205, 205), (250, 250, 250), (200, 80, 20)])
def test_frame_without_ground_is_unknown_so_that_the_pilot_is_told(field_model, bgr):
    cells = np.ones((20, 20), bool)
    assert not field_model.describe_cells(np.full((80, 80, 3), bgr, np.uint8), cells, cells).embeddings.any()
