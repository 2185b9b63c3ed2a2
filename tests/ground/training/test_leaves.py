"""The leaf classifier commands, on simulated maize leaves."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from edge.common.errors import InputError
from ground.datasets.leaves import read_leaf_image
from ground.tables.table import read_table
from ground.training.leaves.prediction import CAPTION_HEIGHT_PX
from models.errors import ModelError
from models.leaves import extractor
from models.leaves.config import DEFAULT_HYPERPARAMETERS
from models.leaves.model import load_leaf_classifier
from sim.datasets.leaves import write_leaf_dataset
from sim.datasets.maize_leaf import DIAGNOSES
from tests.support.cli import run_cli_ok
from tests.support.paths import STORED
from tests.support.training import invoke_cli_json, render_maize_leaves

STORED_MODEL = STORED / "leaf-v1.model"


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    write_leaf_dataset(directory, DIAGNOSES, plants_per_diagnosis=10, images_per_plant=2, seed=2)
    return directory


@pytest.fixture(scope="module")
def rendered_leaves():
    return render_maize_leaves()


@pytest.fixture(scope="module")
def held_out_directory(rendered_leaves, tmp_path_factory):
    directory = tmp_path_factory.mktemp("held-out")
    for label, leaves in rendered_leaves.items():
        (directory / label).mkdir()
        for index, leaf in enumerate(leaves):
            cv2.imwrite(str(directory / label / f"{index}.jpg"), leaf.image)
    return directory


def test_compare_extracts_features_once_and_every_row_learns(training_directory, monkeypatch):
    find_leaf_spy = Mock(wraps=extractor.find_leaf)
    monkeypatch.setattr(extractor, "find_leaf", find_leaf_spy)
    rows = invoke_cli_json("compare", training_directory, "--paper", "leaves", "--folds", 2, "--epochs", 40)
    assert len(rows) == 2 * (1 + 4 + 16 + 1)
    assert find_leaf_spy.call_count == 80
    min_accuracy = {"hsv": 0.7, "texture": 0.45}  # chance is 0.25
    for name, scores in rows.items():
        assert (scores["images"], scores["groups"]) == (80, 40)
        assert scores["accuracy"] >= min_accuracy[name.split()[0]], name


@pytest.mark.parametrize(
    ("architecture", "arguments", "min_accuracy"),
    [
        ("leaf-ann", ("--epochs", 40), 0.8),
        ("leaf-svm", ("--kernel", "RBF"), 0.8),
        ("leaf-knn", ("--features", "texture", "--metric", "minkowski", "--neighbours", 4), 0.5),
        ("leaf-autoencoder", ("--epochs", 40), 0.8),
    ],
)
def test_exported_model_reproduces_its_stored_accuracy(
    training_directory, held_out_directory, tmp_path, architecture, arguments, min_accuracy
):
    trained_path = tmp_path / "leaf.model"
    exported_path = tmp_path / "exported.model"
    training = invoke_cli_json("train", training_directory, "--arch", architecture, *arguments, "--out", trained_path)
    assert (training["trained_on"]["images"], training["validation"]["groups"]) == (80, 8)
    assert (tmp_path / "leaf.model.curves.svg").exists() == ("epochs" in DEFAULT_HYPERPARAMETERS[architecture])
    export = invoke_cli_json("export", trained_path, "--dataset", held_out_directory, "--out", exported_path)
    evaluation = invoke_cli_json("evaluate", exported_path, held_out_directory)
    assert export["accuracy"] == evaluation["accuracy"] >= min_accuracy
    assert evaluation["images_trained_on"] == 0
    assert export["flies"] is False
    assert "history.json" not in load_leaf_classifier(exported_path)[1].members


def test_training_and_scoring_images_stay_disjoint(held_out_directory, tmp_path):
    directory = shutil.copytree(held_out_directory, tmp_path / "dataset")
    model_path = tmp_path / "model"
    train_arguments = ("train", directory, "--arch", "leaf-svm", "--out", model_path, "--overwrite")
    rows = [f"{label}/{index}.jpg,{'test' if index == 4 else 'train'}" for label in DIAGNOSES for index in range(5)]
    (directory / "groups.csv").write_text("\n".join(["file,split", *rows]))
    cv2.imwrite(str(directory / "N/0.jpg"), np.full((90, 90, 3), 200, np.uint8))  # shows no leaf
    assert invoke_cli_json(*train_arguments)["trained_on"]["images"] == 15
    scores = invoke_cli_json("evaluate", model_path, directory)
    assert (scores["images"], scores["images_trained_on"]) == (4, 0)
    with pytest.raises(InputError, match="trained on 15 images"):
        invoke_cli_json("export", model_path, "--dataset", held_out_directory, "--out", tmp_path / "exported")

    shutil.copy(directory / "K/4.jpg", directory / "K/1.jpg")
    with pytest.raises(InputError, match=r"K/1\.jpg is marked for training, but its group or a duplicate"):
        invoke_cli_json(*train_arguments)

    for path in (directory / "K").iterdir():
        cv2.imwrite(str(path), np.random.default_rng(int(path.stem)).integers(0, 255, (40, 40), np.uint8))
    with pytest.raises(ModelError, match="No training image of K shows a leaf"):
        invoke_cli_json(*train_arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("leaf-ann", "--kernel", "rbf"), "--kernel does not apply to leaf-ann"),
        (("leaf-svm", "--kernel", "sigmoid"), "Choose from linear"),
        (("leaf-svm", "--features", "sift"), "Choose from hsv, texture"),
        (("leaf-knn", "--neighbours", 50), "too few"),
        (("leaf-svm", "--size", 64), "--size does not apply to leaf-svm"),
        (("leaf-cnn", "--size", 0), "Pass 64 to 512"),
        (("leaf-cnn", "--features", "hsv"), "--features does not apply to leaf-cnn"),
    ],
)
def test_train_rejects_invalid_hyperparameter(held_out_directory, tmp_path, arguments, message):
    with pytest.raises(ModelError, match=message):
        invoke_cli_json("train", held_out_directory, "--out", tmp_path / "model", "--arch", *arguments)
    assert not any(tmp_path.iterdir())


def test_version_1_model_diagnoses_and_annotates_images(held_out_directory, tmp_path):
    result = run_cli_ok("predict", STORED_MODEL, held_out_directory, "--out", tmp_path)
    rows = read_table(tmp_path / "diagnoses.csv", {"file": [], "diagnosis": [], "drawing": []}).rows
    assert sum(row.get_text("diagnosis") == Path(row.get_text("file")).parent.name for row in rows) >= 17
    annotation_paths = set(tmp_path.glob("*.jpg"))
    assert {Path(row.get_text("drawing")) for row in rows} == annotation_paths
    assert len(annotation_paths) == 20
    assert "only on the simulator" in result.stderr
    with pytest.raises(InputError, match="--overwrite"):
        invoke_cli_json("predict", STORED_MODEL, held_out_directory, "--out", tmp_path)


def test_large_image_with_exif_rotation_is_diagnosed_and_annotated_upright(rendered_leaves, tmp_path):
    leaf = rendered_leaves["K"][0]
    path = tmp_path / "IMG 1.JPG"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated_image = cv2.rotate(cv2.resize(leaf.image, None, fx=8, fy=8), cv2.ROTATE_90_COUNTERCLOCKWISE)
    Image.fromarray(cv2.cvtColor(rotated_image, cv2.COLOR_BGR2RGB)).save(path, exif=exif, quality=95)
    assert read_leaf_image(path).shape == leaf.image.shape
    for _ in range(2):  # the second run finds the first run's annotation among its inputs
        (result,) = invoke_cli_json("predict", STORED_MODEL, tmp_path, "--out", tmp_path, "--overwrite")["pictures"]
    assert result["diagnosis"] == "K"
    annotation = cv2.imread(result["drawing"])[:-CAPTION_HEIGHT_PX]
    is_magenta = cv2.inRange(annotation, (170, 0, 170), (255, 90, 255)) > 0
    symptom_mask = cv2.resize(leaf.symptom_mask.view(np.uint8), annotation.shape[1::-1])
    is_near_symptom = cv2.dilate(symptom_mask, np.ones((15, 15))) > 0
    assert is_near_symptom[is_magenta].sum() > max(500, 0.8 * is_magenta.sum())


def test_grey_card_corrects_coloured_illumination(rendered_leaves, tmp_path):
    illumination = np.diag([0.45, 0.65, 1.0])
    cv2.imwrite(str(tmp_path / "card.png"), cv2.transform(np.full((50, 50, 3), 118, np.uint8), illumination))
    cv2.imwrite(str(tmp_path / "leaf.png"), cv2.transform(rendered_leaves["healthy"][0].image, illumination))
    arguments = ("predict", STORED_MODEL, tmp_path / "leaf.png")
    assert invoke_cli_json(*arguments)["pictures"][0]["diagnosis"] != "healthy"
    assert invoke_cli_json(*arguments, "--grey-card", tmp_path / "card.png")["pictures"][0]["diagnosis"] == "healthy"


@pytest.mark.parametrize(("name", "message"), [("leaf.jpg", "truncated"), ("phone.HEIC", "Export it as JPEG")])
def test_predict_writes_nothing_for_unreadable_image(held_out_directory, tmp_path, name, message):
    (tmp_path / name).write_bytes((held_out_directory / "N/0.jpg").read_bytes()[:3000])
    with pytest.raises(InputError, match=message):
        invoke_cli_json("predict", STORED_MODEL, tmp_path / name, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
