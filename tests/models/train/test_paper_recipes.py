"""`--recipe paper`, and the separate test split."""

# ruff: noqa: E402

from functools import partial

import pytest

torch = pytest.importorskip("torch")

from edge.common.errors import InputError
from models.bundle import open_bundle
from models.fit.grader_config import GraderConfig, TrainingRecipe
from models.train import grader_run, grader_trainer, networks, validation
from models.train.grader_run import build_schedule
from tests.support.training import invoke_cli, invoke_cli_json, write_spad_dataset


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_spad_dataset(tmp_path_factory.mktemp("dataset"), 0, 40, ("low", "high"))


def test_maize_recipe_is_full_width_classifier_at_224_px(shallow_shufflenets, tmp_path):
    directory = write_spad_dataset(tmp_path / "dataset", 0, 8, ("low", "high"))
    path = tmp_path / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grader_run, "TrainingSchedule", partial(grader_run.TrainingSchedule, batch_size=4))
        patch.setattr(grader_trainer, "OOD_AUGMENTED_PATCH_COUNT", 20)
        invoke_cli("train", directory, "--recipe=paper", "--epochs=1", "--folds=0", "--out", path)
    with open_bundle(path) as bundle:
        assert (bundle.info["size_px"], bundle.info["width"], bundle.info["recipe"]) == (224, 1.0, "paper")
        assert bundle.info["trained_on"]["objective"] == "classes", "the SPAD values must not select regression"
        assert not bundle.has_array("colour_weights")
    assert GraderConfig(recipe=TrainingRecipe.PAPER).get_epoch_count(10) == 100


@pytest.mark.parametrize(("architecture", "rate"), [("mobilenet-fc", 1e-3), ("resnet101-fc", 1e-4), ("densenet", 1e-4)])
def test_cotton_recipe_has_published_hyperparameters(architecture, rate):
    schedule = build_schedule(GraderConfig(architecture, recipe=TrainingRecipe.PAPER), image_count=100)
    optimiser = schedule.optimiser_class([torch.zeros(1)])
    assert (type(optimiser), optimiser.defaults["momentum"]) == (torch.optim.SGD, 0.9)
    assert (schedule.batch_size, schedule.epoch_count, schedule.weight_decay) == (16, 50, 1e-4)
    assert schedule.get_learning_rate(0.01) == schedule.get_learning_rate(0.99) == rate


def test_cotton_recipe_splits_8_1_1_and_starts_one_member_from_scratch(dataset_directory, tmp_path, monkeypatch):
    """Each backbone is replaced by one of timm's miniature networks."""
    requests = set()
    create_timm_network = networks.create_timm_network

    def create_miniature_network(timm_name, pretrained, **options):
        requests.add((timm_name, pretrained))
        return create_timm_network("test_resnet", False, **options)

    monkeypatch.setattr(networks, "create_timm_network", create_miniature_network)
    monkeypatch.setattr(validation, "create_timm_network", create_miniature_network)
    path = tmp_path / "model"
    arguments = ("--arch=ensemble101", "--recipe=paper", "--from-scratch=resnet101", "--size=32", "--epochs=1")
    summary = invoke_cli_json("train", dataset_directory, *arguments, "--out", path)
    assert {name for name, pretrained in requests if pretrained} == {"mobilenetv2_100.ra_in1k", "densenet121.ra_in1k"}
    assert [scores["pretrained"] for scores in summary["test"].values()] == [True, False, True, True, True, True]
    test_scores = summary["test"]["ensemble101, weighted"]
    assert (summary["trained_on"]["images"], summary["validation"]["float"]["images"]) == (32, 4)
    assert sum(scores["images"] for scores in test_scores["by_class"].values()) == 4
    assert invoke_cli_json("evaluate", path, dataset_directory)["images_trained_on"] == 32


def test_test_images_are_scored_apart_from_validation_images(shallow_shufflenets, tmp_path):
    directory = write_spad_dataset(tmp_path / "dataset", 0, 20, ("low", "high"), with_sheet=False)
    splits = ["train"] * 12 + ["validation"] * 3 + ["test"] * 5
    (directory / "groups.csv").write_text(
        "\n".join(["file,split", *map("{0[0]}.png,{0[1]}".format, enumerate(splits))])
    )
    output = invoke_cli("train", directory, "--size=32", "--epochs=1", "--out", tmp_path / "model").stdout
    for text in ("On 3 images", "On the test split of 5 images", "trained on 12 images"):
        assert text in output


def test_from_scratch_rejects_backbone_that_is_not_trained(dataset_directory, tmp_path):
    with pytest.raises(InputError, match="Choose from mobilenet, resnet50, densenet"):
        invoke_cli("train", dataset_directory, "--arch=ensemble", "--from-scratch=resnet101", "--out", tmp_path / "m")
