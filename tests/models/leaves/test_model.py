"""The stored leaf classifier: unknown input, and validation of its file."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ground.datasets.leaves import read_leaf_image
from models.bundle import pack_arrays
from models.errors import ModelError
from models.leaves.model import UnknownReason, load_leaf_classifier
from sim.datasets.leaves import render_plant_images
from sim.datasets.maize_leaf import DIAGNOSES
from sim.world.textures import make_texture_generator
from tests.support.paths import STORED
from tests.support.training import write_modified_model

STORED_MODEL = STORED / "leaf-v1.model"


@pytest.fixture(scope="module")
def classifier():
    return load_leaf_classifier(STORED_MODEL)[0]


@pytest.fixture(scope="module")
def leaf_image():
    return next(render_plant_images("N", (3, list(DIAGNOSES).index("N"), 0), 1)).image


def test_config_round_trips_through_stored_keys():
    classifier, bundle = load_leaf_classifier(STORED_MODEL)
    expected = {key: bundle.info[key] for key in ("architecture", "features", "settings", "seed")}
    assert list(classifier.config.to_dict().items()) == list(expected.items())


def test_image_without_maize_leaf_is_unknown(classifier, leaf_image):
    painter = make_texture_generator(np.random.default_rng(0))
    shape = (240, 320)
    soil = cv2.convertScaleAbs(painter.render_soil(shape))
    grass = cv2.convertScaleAbs(painter.render_grass(shape))
    noise = painter.rng.integers(0, 255, (*shape, 3), np.uint8)
    greyscale_leaf = cv2.cvtColor(leaf_image[..., 1], cv2.COLOR_GRAY2BGR)
    for image in (soil, np.zeros((1, 1, 3), np.uint8), noise, greyscale_leaf):
        assert classifier.diagnose_image(image).unknown_reason == UnknownReason.NO_LEAF
    hose = cv2.line(soil.copy(), (0, 40), (320, 200), (50, 130, 70), 35)
    ball = cv2.circle(soil.copy(), (160, 120), 70, (60, 190, 170), -1)
    green_strip = np.full((2, 5000, 3), (50, 130, 70), np.uint8)
    for image in (grass, hose, ball, green_strip, leaf_image // 4):
        diagnosis = classifier.diagnose_image(image)
        assert (diagnosis.label, diagnosis.unknown_reason) == ("unknown", UnknownReason.OUT_OF_DISTRIBUTION)


def test_uniform_confidences_are_unknown(classifier, leaf_image):
    parameters = classifier.parameters | {"layer_1": np.zeros_like(classifier.parameters["layer_1"])}
    diagnosis = replace(classifier, parameters=parameters).diagnose_image(leaf_image)
    assert diagnosis.unknown_reason == UnknownReason.LOW_CONFIDENCE


def test_real_images_of_other_species_are_unknown(classifier, shared_directory):
    for directory in ("papaya-spad/medium", "coffee-lesion-seg/images", "carrot-weed-seg/images"):
        paths = sorted((shared_directory / "data/plants" / directory).iterdir())[:5]
        assert {classifier.diagnose_image(read_leaf_image(path)).label for path in paths} == {"unknown"}


@pytest.mark.parametrize(
    ("info", "arrays", "message"),
    [
        ({"features_version": 3}, {}, "Upgrade"),
        ({"labels": ["N", "P"]}, {}, "damaged"),
        ({"architecture": "leaf-forest"}, {}, "damaged"),
        ({}, {"novelty_whitening": np.eye(3)}, "damaged"),
        ({}, {"test_picture": np.zeros((4, 4))}, "damaged"),
        ({}, {"classifier_layer_1": np.zeros((11, 4))}, "fails its stored test"),
        ({}, {"test_picture": np.zeros((9, 9, 3), np.uint8)}, "fails its stored test"),
    ],
)
def test_loader_rejects_modified_model(tmp_path, info, arrays, message):
    with pytest.raises(ModelError, match=message):
        load_leaf_classifier(write_modified_model(STORED_MODEL, tmp_path, info, pack_arrays(**arrays)))
