"""`leaf-cnn` on simulated leaves, with a shallow backbone of random weights so that nothing is downloaded."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

from ground.datasets.leaves import read_leaf_image
from models.errors import ModelError
from models.leaves.model import BACKBONE_MEMBER, load_leaf_classifier
from models.train import leaf_backbone
from models.train.networks import create_timm_network
from sim.datasets.leaves import write_leaf_dataset
from sim.datasets.maize_leaf import DIAGNOSES
from tests.support.training import invoke_cli_json, write_modified_model


@pytest.fixture(scope="module")
def trained_model(tmp_path_factory):
    """The model's path, and the summary that `train` printed."""
    directory = tmp_path_factory.mktemp("leaves")
    write_leaf_dataset(directory / "dataset", DIAGNOSES, plants_per_diagnosis=12, images_per_plant=1, seed=2)
    path = directory / "leaf.model"
    arguments = ("--arch=leaf-cnn", "--no-pretrained", "--size=64", "--folds=4", "--out", path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(leaf_backbone, "create_timm_network", partial(create_timm_network, depths=(1, 1, 1, 0)))
        return path, invoke_cli_json("train", directory / "dataset", *arguments)


def test_leaf_cnn_is_cross_validated_and_fits_its_training_images(trained_model):
    path, summary = trained_model
    assert (summary["validation"]["folds"], summary["validation"]["images"]) == (4, 48)
    assert summary["validation"]["accuracy"] > 0.4  # chance is 0.25
    diagnoses = invoke_cli_json("predict", path, path.parent / "dataset")["pictures"]
    assert np.mean([row["diagnosis"] == Path(row["file"]).parent.name for row in diagnoses]) > 0.9


def test_stored_leaf_cnn_runs_without_torch(trained_model):
    path, _ = trained_model
    image_path = next((path.parent / "dataset/K").iterdir())
    program = "import sys; sys.modules['torch'] = None; from sprayline.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "predict", path, image_path, "--json"], capture_output=True)
    assert b'"diagnosis": "K"' in result.stdout, result.stderr


def test_features_are_equal_for_portrait_and_landscape_images(trained_model):
    path, _ = trained_model
    backbone = load_leaf_classifier(path)[0].extractor.backbone
    image = read_leaf_image(next((path.parent / "dataset/K").iterdir()))[:64, :64]
    symmetric_image = np.maximum(image, image[::-1, ::-1])  # turning it by 90 degrees only swaps the two views
    turned_features = backbone.extract_features(np.rot90(symmetric_image))
    assert backbone.extract_features(symmetric_image) == pytest.approx(turned_features, abs=1e-5)


def test_loader_rejects_damaged_backbone(trained_model, tmp_path):
    with pytest.raises(ModelError, match="damaged"):
        load_leaf_classifier(write_modified_model(trained_model[0], tmp_path, members={BACKBONE_MEMBER: b"none"}))
