"""Model files that released versions wrote open whole and predict as they did. Never regenerate a fixture."""

import json
import zipfile

import pytest

from ground.datasets.images import read_image
from ground.learning.score_grid import ImageSource, score_image
from models.spray.serialization import load_classifier, save_classifier
from tests.support.cli import run_cli_ok
from tests.support.paths import STORED

# What the released version predicted with each model, for the image that the entry names.
RELEASED_PREDICTIONS = json.loads((STORED / "predictions.json").read_text())


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("name", ["field-v1.model", "paper-v1.model", "field-v2.model", "fallow-v2.model"])
def test_spray_classifier_retains_every_stored_value_when_saved_again(tmp_path, name):
    save_classifier(tmp_path / name, load_classifier(STORED / name))
    stored = read_members(STORED / name)
    saved = read_members(tmp_path / name)
    stored_metadata = json.loads(stored.pop("manifest.json"))["info"]
    saved_metadata = json.loads(saved.pop("manifest.json"))["info"]
    assert {key: saved_metadata[key] for key in stored_metadata} == stored_metadata
    assert saved == stored


@pytest.mark.parametrize(("name", "expected_spray_fraction"), [("field-v2.model", 0.4925), ("fallow-v2.model", 0.5506)])
def test_version_2_spray_model_masks_the_same_ground(name, expected_spray_fraction):
    source = ImageSource.from_image("farm.jpg", read_image(STORED / "farm.jpg"), 0.02)
    fractions = score_image(load_classifier(STORED / name), source).compute_fractions()
    assert fractions == pytest.approx((expected_spray_fraction, 0), abs=0.02)


@pytest.mark.parametrize("name", RELEASED_PREDICTIONS)
def test_stored_model_predicts_as_the_released_version_did(name):
    expected = RELEASED_PREDICTIONS[name]
    result = run_cli_ok("predict", name, expected["file"], "--json", cwd=STORED)
    (prediction,) = json.loads(result.stdout)["pictures"]
    # int8 kernels round differently on different processors.
    assert prediction == pytest.approx(expected, abs=0.02)
