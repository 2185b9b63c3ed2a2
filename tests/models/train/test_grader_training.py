"""Training, validation and resumption of graders, on small synthetic datasets."""

# ruff: noqa: E402

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from edge.common.errors import InputError
from ground.datasets.loading import load_training_images
from models.bundle import open_bundle
from models.errors import ModelError
from models.evaluation.image_dataset import Predictions
from models.fit.checkpoint_store import CheckpointStore
from models.fit.grader_config import GraderConfig
from models.grading.grader import TRAINED_KIND, load_grader
from models.train import loop, validation
from models.train.conversion import copy_retained_members
from models.train.distributed import DistributedContext
from models.train.grader_export import validate_quantization
from models.train.grader_run import GraderTrainingRun, TrainingEnvironment
from models.train.grader_trainer import train_grader
from models.train.losses import ClassificationObjective, select_objective
from models.train.serialization import load_float_grader
from tests.support.training import (
    invoke_cli,
    invoke_cli_json,
    list_visible_names,
    write_modified_model,
    write_spad_dataset,
)

pytestmark = pytest.mark.usefixtures("shallow_shufflenets")

FAST_ARGUMENTS = ("--size", 32, "--epochs", 10, "--device", "cpu")


def train_on_cpu(config, samples, log=print, checkpoints=None):
    environment = TrainingEnvironment(DistributedContext(torch.device("cpu")), log, checkpoints)
    return train_grader(GraderTrainingRun(environment, samples, "Run"), config)


def make_binary_predictions(first_class_probabilities):
    probabilities = np.column_stack([first_class_probabilities, 1 - first_class_probabilities])
    return Predictions(probabilities, is_known=np.ones(200, bool), durations_s=np.ones(200))


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    return write_spad_dataset(tmp_path_factory.mktemp("training"), 0, 96)


@pytest.fixture(scope="module")
def held_out_directory(tmp_path_factory):
    return write_spad_dataset(tmp_path_factory.mktemp("held-out"), 1, 30)


@pytest.fixture(scope="module")
def training_samples(training_directory):
    return load_training_images(training_directory, 32, print)[0]


@pytest.fixture(scope="module")
def model_path(training_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "leaves.model"
    invoke_cli_json("train", training_directory, "--out", path, *FAST_ARGUMENTS)
    return path


def test_trained_grader_generalises_and_stores_scores_and_curves(model_path, held_out_directory):
    scores = invoke_cli_json("evaluate", model_path, held_out_directory)
    assert scores["accuracy_with_unknown_as_wrong"] > 0.85
    assert scores["images_trained_on"] == 0
    with open_bundle(model_path, TRAINED_KIND) as bundle:
        assert (bundle.info["trained_on"]["objective"], bundle.info["trained_on"]["images"]) == ("value", 96)
        assert bundle.info["validation"]["float"]["accuracy"] > 0.8
        assert all(name.endswith(".npy") for name in bundle.members)
    assert list_visible_names(model_path.parent) == ["leaves.model", "leaves.model.curves.svg"]


def test_scoring_on_training_images_is_detected(model_path, training_directory, tmp_path):
    assert "trained on 96 of these 96 images" in invoke_cli("evaluate", model_path, training_directory).output
    with pytest.raises(InputError, match="trained on 96 images"):
        invoke_cli("export", model_path, "--dataset", training_directory, "--out", tmp_path / "exported")


def test_flight_loader_rejects_unexported_grader(model_path):
    with pytest.raises(ModelError, match="Run `sprayline export`"):
        load_grader(model_path)


def test_float_loader_rejects_mismatched_width(model_path, tmp_path):
    path = write_modified_model(model_path, tmp_path, info={"width": 1.0})
    with pytest.raises(ModelError, match="damaged"), open_bundle(path, TRAINED_KIND) as bundle:
        load_float_grader(bundle)


def test_regression_is_selected_only_if_measurements_determine_grades(training_samples):
    objective = select_objective(training_samples)
    readout = torch.nn.Linear(1, 3).requires_grad_(False)
    objective.initialize_readout(readout)
    assert np.array_equal(readout(objective.build_targets(training_samples)).argmax(dim=1), training_samples.classes)
    reversed_values = training_samples.measurements[::-1]
    incomplete_values = np.where(training_samples.classes == 1, np.nan, training_samples.measurements)
    for values in (reversed_values, incomplete_values):
        assert isinstance(select_objective(replace(training_samples, measurements=values)), ClassificationObjective)


def test_resumed_run_equals_uninterrupted_run(training_samples, tmp_path, monkeypatch):
    def interrupt_second_epoch(message):
        if "epoch 2 of" in message:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(loop, "LOG_INTERVAL_S", 0)
    config = GraderConfig(size_px=32, epochs=4)
    samples = training_samples.select_subset(np.arange(30))
    checkpoints = CheckpointStore(tmp_path / "model")
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(config, samples, interrupt_second_epoch, checkpoints)
    messages = []
    resumed = train_on_cpu(config, samples, messages.append, checkpoints)
    assert messages[0] == "Run, shufflenet-se: resuming after epoch 2"
    assert resumed == train_on_cpu(config, samples)

    reseeded = train_on_cpu(replace(config, seed=1), samples, messages.append, checkpoints)
    assert sum("resuming" in message for message in messages) == 1
    weights_member = "weights/body.classifier.weight.npy"
    assert reseeded.members[weights_member] != resumed.members[weights_member]


def test_cross_validation_scores_each_image_once_in_float_and_int8(training_directory, tmp_path, monkeypatch):
    """The conversion is stubbed, because it is slow and has its own tests."""
    monkeypatch.setattr(validation, "convert_grader", lambda model, _: (b"", load_float_grader(model)))
    summary = invoke_cli_json("train", training_directory, "--out", tmp_path / "model", "--folds=2", *FAST_ARGUMENTS)
    float_scores = summary["validation"]["float"]
    assert (float_scores["groups"], float_scores["images"]) == (48, 96)
    assert summary["validation"]["litert"]["accuracy"] == float_scores["accuracy"] > 0.7


def test_colour_head_joins_only_classifiers_of_close_up_images(training_samples):
    config = GraderConfig(size_px=32, epochs=1)
    unmeasured = replace(training_samples, measurements=np.full(len(training_samples), np.nan))
    model = train_on_cpu(config, unmeasured)
    grader = load_float_grader(model)
    joined, network_only = (
        np.mean(Predictions.from_grader(variant, unmeasured.patches[::3]).classes == unmeasured.classes[::3])
        for variant in (grader, replace(grader, colour_head=None))
    )
    assert joined > max(0.9, network_only)
    assert {"colour_weights.npy", "colour_biases.npy"} <= copy_retained_members(model).keys()
    for samples in (training_samples, replace(unmeasured, metadata=unmeasured.metadata | {"footprint_m": 2})):
        assert not train_on_cpu(config, samples.select_subset(np.arange(0, 96, 3))).has_array("colour_weights")


def test_baseline_architectures_learn_classes(tmp_path):
    directory = write_spad_dataset(tmp_path, 0, 40, ("low", "high"), with_sheet=False)
    command = ("compare", directory, "--no-pretrained", "--size=32")
    rows = invoke_cli_json(*command, "--arch=shufflenet", "--arch=efficientnet", "--epochs=20")
    rows |= invoke_cli_json(*command, "--arch=regnet", "--epochs=50")
    rows |= invoke_cli_json("compare", directory, "--arch=alexnet", "--epochs=8")
    assert {name: scores["accuracy"] for name, scores in rows.items() if scores["accuracy"] < 0.85} == {}
    assert rows["alexnet"]["network_bytes"] > 100 * rows["shufflenet"]["network_bytes"]


def test_unavailable_pretrained_weights_are_reported(training_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(ModelError, match=r"Hugging Face.*pass --no-pretrained"):
        invoke_cli("train", training_directory, "--arch", "regnet", "--out", tmp_path / "model")


@pytest.mark.parametrize(
    ("borderline_count", "shift", "is_accepted"), [(3, 0.02, True), (12, 0.02, False), (0, 0.2, False)]
)
def test_quantization_check_tolerates_only_few_borderline_flips(borderline_count, shift, is_accepted):
    probabilities = np.where(np.arange(200) < borderline_count, 0.51, 0.9)
    original = make_binary_predictions(probabilities)
    quantized = make_binary_predictions(probabilities - shift)
    with nullcontext() if is_accepted else pytest.raises(ModelError, match="degrades this model"):
        validate_quantization(original, quantized, np.zeros(200, int), "litert")
