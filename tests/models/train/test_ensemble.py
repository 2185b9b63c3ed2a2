"""The cotton paper's networks, ensembles and distillation, at the smallest size at which they learn."""

# ruff: noqa: E402

from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from ground.datasets.loading import load_training_images
from models.bundle import open_bundle
from models.evaluation.image_dataset import Predictions
from models.fit.grader_config import ARCHITECTURES, CombineMethod, GraderArchitecture, GraderConfig
from models.train import grader_run
from models.train.distributed import DistributedContext
from models.train.grader_export import convert_grader
from models.train.grader_run import GraderTrainingRun, TrainingEnvironment
from models.train.grader_trainer import train_grader
from models.train.losses import compute_focal_loss
from models.train.networks import build_body
from models.train.serialization import load_float_grader
from tests.support.training import invoke_cli_json, write_spad_dataset

CPU_ENVIRONMENT = TrainingEnvironment(DistributedContext(torch.device("cpu")), print)
SMALL_MEMBERS = ("shufflenet-se", "shufflenet")


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_spad_dataset(tmp_path_factory.mktemp("dataset"), 0, 40, ("low", "high"))


@pytest.fixture(scope="module")
def training_samples(dataset_directory):
    return load_training_images(dataset_directory, 32, print)[0]


@pytest.fixture
def small_ensemble(monkeypatch, shallow_shufflenets):
    """Replaces the ensemble's members with networks that train quickly."""
    monkeypatch.setitem(ARCHITECTURES, "ensemble", GraderArchitecture(members=SMALL_MEMBERS))
    monkeypatch.setattr(grader_run, "COTTON_WEIGHTS", (0.6, 0.4))  # the second member learns slowly


def count_cbam_blocks(architecture):
    with torch.device("meta"):
        body = build_body(architecture, 3, 1.0)
    return sum(type(layer).__name__ == "CbamModule" for layer in body.modules())


@pytest.mark.parametrize("architecture", ARCHITECTURES["ensemble"].members)
def test_training_reduces_loss_of_each_member(architecture, training_samples):
    """From random weights they need minutes to generalise, so only the training loss is checked."""
    run = GraderTrainingRun(CPU_ENVIRONMENT, training_samples.select_subset(np.arange(4, 36)), "Run")
    history = run.get_trained_network(GraderConfig(architecture, 32, epochs=12, pretrained=False)).history
    assert history[-1]["loss"] < 0.75 * history[0]["loss"]


def test_ensemble_is_validated_with_members_saved_and_converted(small_ensemble, dataset_directory, tmp_path):
    model_path = tmp_path / "model"
    arguments = ("--arch=ensemble", "--combine=fitted", "--size=32", "--epochs=12", "--enhance")
    validation = invoke_cli_json("train", dataset_directory, "--out", model_path, *arguments)["validation"]
    rows = validation["sources"] | {"fitted": validation["float"]}
    assert list(rows) == [*SMALL_MEMBERS, "ensemble, vote", "ensemble, mean", "ensemble, weighted", "fitted"]
    assert min(scores["accuracy"] for name, scores in rows.items() if name not in SMALL_MEMBERS) > 0.85
    held_out_directory = write_spad_dataset(tmp_path / "held-out", 1, 12, ("low", "high"))
    assert invoke_cli_json("evaluate", model_path, held_out_directory)["accuracy"] == 1
    assert invoke_cli_json("predict", model_path, held_out_directory / "high/2.png")["pictures"][0]["grade"] == "high"
    held_out, _ = load_training_images(held_out_directory, 32, print)
    with open_bundle(model_path) as bundle:
        assert sum(bundle.info["ensemble"]["weights"]) == pytest.approx(1)
        _, int8_grader = convert_grader(bundle, "onnx")
    assert np.array_equal(Predictions.from_grader(int8_grader, held_out.patches).classes, held_out.classes)


def test_student_learns_from_teacher(small_ensemble, training_samples, monkeypatch):
    """The student's own labels are shuffled, so any correlation comes from distillation."""
    monkeypatch.setattr(grader_run, "DISTILLATION_PROBABILITY", 1)
    config = GraderConfig(size_px=32, epochs=30, teacher="ensemble", combine=CombineMethod.MEAN)
    teacher_run = GraderTrainingRun(CPU_ENVIRONMENT, training_samples, "Teacher")
    teachers = {member: teacher_run.get_trained_network(member) for member in config.teacher_config.member_configs}
    shuffled = training_samples.select_subset(np.random.default_rng(0).permutation(len(training_samples)))
    mislabelled = replace(shuffled, patches=training_samples.patches, source_images=training_samples.source_images)
    student_run = GraderTrainingRun(CPU_ENVIRONMENT, mislabelled, "Student", network_cache=teachers)
    student = load_float_grader(train_grader(student_run, config))
    high_probabilities = Predictions.from_grader(student, training_samples.patches).probabilities[:, 1]
    assert np.corrcoef(high_probabilities, training_samples.measurements)[0, 1] > 0.7


@pytest.mark.parametrize(("backbone", "block_count"), [("mobilenet", 16), ("resnet101", 33), ("densenet", 4)])
def test_cbam_is_inserted_once_per_block(backbone, block_count):
    assert count_cbam_blocks(backbone) == 0
    assert count_cbam_blocks(f"{backbone}-c") == block_count


def test_focal_loss_matches_published_formula():
    logits = torch.tensor([[0.9, 0.1], [0.9, 0.1]]).log()
    loss = compute_focal_loss(logits, classes=torch.tensor([0, 1]), class_frequencies=torch.tensor([0.75, 0.25]))
    expected = (-0.25 * 0.1**2 * np.log(0.9) - 0.75 * 0.9**2 * np.log(0.1)) / 2
    assert loss.item() == pytest.approx(expected, rel=1e-5)
