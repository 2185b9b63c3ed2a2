"""The green-on-brown preset."""

import cv2
import numpy as np
import pytest

from models.spray.fallow_preset import FallowPreset
from tests.support.weeds import LEAF_BGR, render_weeds

SOILS_BGR = {"brown": (70, 95, 120), "red": (60, 80, 140), "grey": (120, 120, 120), "black": (32, 35, 40)}
# Linear gains (blue, green, red) and saturation.
LIGHTS = {
    "noon": ((1, 1, 1), 1),
    "evening": ((0.6, 0.8, 0.98), 1),
    "shade": ((0.46, 0.35, 0.3), 1),
    "dull": ((1, 1, 1), 0.6),
    "vivid": ((1.3, 1.3, 1.3), 1.4),
}


def apply_light(image, light):
    gains, saturation = LIGHTS[light]
    lit = image * np.power(gains, 1 / 2.2)
    grey = lit.mean(axis=2, keepdims=True)
    return (grey + (lit - grey) * saturation).clip(0, 255).astype(np.uint8)


def describe_raster(raster):
    cells = np.ones((raster.shape[0] // 4, raster.shape[1] // 4), bool)
    return FallowPreset().describe_cells(raster, cells, cells).embeddings


def classify_raster(raster):
    fractions = FallowPreset().compute_spray_fraction(describe_raster(raster)[:, None])
    return fractions.reshape(len(raster) // 4, -1) > 0.5


@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize("soil", SOILS_BGR)
def test_only_cells_with_a_plant_are_sprayed(soil, light):
    image, mask = render_weeds((80, 80), [(22, 30), (58, 50)], diameter_m=0.12, soil_bgr=SOILS_BGR[soil])
    has_plant = cv2.resize(mask * 255, (20, 20), interpolation=cv2.INTER_AREA) > 0
    assert np.array_equal(classify_raster(apply_light(image, light)), has_plant)


@pytest.mark.parametrize("light", LIGHTS)
def test_ground_that_is_covered_with_weeds_is_sprayed(light):
    image, _ = render_weeds((80, 80), [], soil_bgr=LEAF_BGR)
    assert classify_raster(apply_light(image, light)).all()


def test_blue_tarpaulin_is_not_sprayed():
    image, _ = render_weeds((80, 80), [])
    image[20:60, 20:60] = 200, 130, 30
    assert not classify_raster(image).any()


@pytest.mark.parametrize("level", [3, 255])
def test_black_or_white_ground_is_unknown_and_not_bare(level):
    assert not describe_raster(np.full((40, 40, 3), level, np.uint8)).any()


def test_plant_in_one_view_of_four_is_not_sprayed():
    bare, plant = [1.0, 0.0], [0.0, 1.0]
    view_sets = np.float32([[bare, bare, bare, plant], [bare, plant, plant, plant]])
    assert (FallowPreset().compute_spray_fraction(view_sets) > 0.5).tolist() == [False, True]
