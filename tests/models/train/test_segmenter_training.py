"""Training and export of each segmentation network at a small size, on simulated rapeseed."""

# ruff: noqa: E402

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from edge.common.errors import InputError
from ground.datasets.segmentation import load_training_masks
from models.bundle import open_bundle
from models.errors import ModelError
from models.fit import segmenter_config
from models.fit.checkpoint_store import CheckpointStore
from models.fit.segmenter_config import NETWORKS, SegmenterConfig
from models.fit.segmenter_run import SegmenterTrainingRun
from models.patch_classifier import load_patch_classifier
from models.segmentation.tiling import Tiling
from models.train import loop, segmenter_export, segmenter_trainer
from models.train.distributed import DistributedContext
from models.train.segmenter_trainer import load_float_segmenter, train_segmenter_network
from models.train.unets import build_segmenter_network
from sim.datasets.rapeseed import PURPLE, RapeseedTrial, write_dataset
from tests.support.training import invoke_cli_json

COMMON_ARGUMENTS = ("--target", PURPLE, "--device", "cpu")
LIGHT_UNET_ARGUMENTS = ("--arch", "unet-light", "--epochs", 12, *COMMON_ARGUMENTS)


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segmenter_config, "PIXELS_PER_BATCH", 4 * 64 * 64)
        patch.setattr(segmenter_trainer, "VALIDATION_BATCHES", 1)
        patch.setattr(segmenter_trainer, "CALIBRATION_PATCH_COUNT", 4)
        yield


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("rapeseed"), 1, 15, 96)


@pytest.fixture(scope="module")
def trained_light_unet(dataset_directory, tmp_path_factory):
    """The model's path, and the summary that `train` printed."""
    path = tmp_path_factory.mktemp("models") / "light.model"
    return path, invoke_cli_json("train", dataset_directory, "--out", path, *LIGHT_UNET_ARGUMENTS)


def test_light_unet_learns_and_exports_to_int8(trained_light_unet, dataset_directory, tmp_path):
    model_path, summary = trained_light_unet
    assert summary["validation"]["iou"] > 0.7
    assert (summary["trained_on"]["images"], summary["validation"]["images"]) == (12, 3)
    assert "held-out IoU" in model_path.with_suffix(".model.curves.svg").read_text()
    held_out_directory = write_dataset(tmp_path / "held-out", 2, 4, 150)
    int8_path = tmp_path / "int8.model"
    with pytest.raises(InputError, match="12 images"):
        invoke_cli_json("export", model_path, "--dataset", dataset_directory, "--out", int8_path)
    arguments = ("--dataset", held_out_directory, "--size", 128, "--levels", "1%,90%", "--out", int8_path)
    stored_ious = invoke_cli_json("export", model_path, *arguments)["iou"]
    for path, backend in ((model_path, "float"), (int8_path, "litert")):
        assert invoke_cli_json("evaluate", path, held_out_directory)["iou"] == stored_ious[backend] > 0.7
    classifier = load_patch_classifier(int8_path, "onnx")
    assert classifier.footprint_m == 1.28
    assert classifier.predict_label(RapeseedTrial.from_rates(1, np.array([[30]]), 128).image) == ("mild", 1)


def test_export_rejects_network_degraded_by_int8(trained_light_unet, monkeypatch):
    model_path, _ = trained_light_unet
    with open_bundle(model_path) as trained:
        constant_segmenter = replace(load_float_segmenter(trained), predict_tile=lambda tile: np.zeros(tile.shape[:2]))
        monkeypatch.setattr(segmenter_export, "quantize_segmenter", lambda *_: trained)
        monkeypatch.setattr(segmenter_export, "open_segmenter", lambda *_: constant_segmenter)
        with pytest.raises(ModelError, match="degrades"):
            segmenter_export.export_segmenter(trained, [], None, print)


def test_unet_and_segnet_learn(dataset_directory):
    rows = invoke_cli_json(
        "compare", dataset_directory, "--arch=unet", "--arch=segnet", "--epochs=5", *COMMON_ARGUMENTS
    )
    pixels = rows["unet"]["pixels"]
    all_positive_iou = (pixels["true_positive"] + pixels["false_negative"]) / (3 * 96**2)
    assert rows["unet"]["iou"] > 0.7
    assert rows["segnet"]["iou"] > all_positive_iou + 0.05


def test_sweep_reuses_cached_model(trained_light_unet, dataset_directory):
    model_path, summary = trained_light_unet
    arguments = ("--patches", 64, "--coarser", "1,2", "--keep", model_path.parent, *LIGHT_UNET_ARGUMENTS)
    full_resolution, half_resolution = invoke_cli_json("compare", dataset_directory, *arguments)["study"]
    assert full_resolution["iou"] == summary["validation"]["iou"]
    assert half_resolution["iou"] > 0.5
    assert 3 * sum(half_resolution["pixels"].values()) < sum(full_resolution["pixels"].values())
    assert len(list(model_path.parent.glob("*.model"))) == 2


def test_tiled_logits_match_single_pass_only_with_margin(trained_light_unet):
    model_path, _ = trained_light_unet
    image = RapeseedTrial.from_rates(1, np.array([[0, 75]]), 157).image
    with open_bundle(model_path) as trained:
        segmenter = load_float_segmenter(trained)
    expected = segmenter.compute_logits(image)
    with_margin = replace(segmenter, tiling=Tiling(128, segmenter.tiling.margin_px, 8))
    without_margin = replace(segmenter, tiling=Tiling(128, 0, 8))
    assert np.abs(with_margin.compute_logits(image) - expected).max() < 1e-3
    assert np.abs(without_margin.compute_logits(image) - expected).max() > 0.1


@pytest.mark.parametrize("architecture", NETWORKS)
def test_receptive_field_is_within_declared_radius(architecture):
    spec = NETWORKS[architecture]
    network = build_segmenter_network(architecture).eval()
    width_px = 2 * spec.receptive_radius_px + 3 * spec.stride_px
    inputs = torch.randn(1, 3, 32, width_px, requires_grad=True)
    start = spec.receptive_radius_px + spec.stride_px
    network(inputs)[..., start : start + spec.stride_px].sum().backward()
    contributing_columns = np.flatnonzero(inputs.grad.abs().sum((0, 1, 2)))
    assert spec.stride_px <= contributing_columns[0] < start
    assert contributing_columns[-1] < width_px - spec.stride_px


def test_resumed_run_equals_uninterrupted_run(dataset_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    dataset = load_training_masks(dataset_directory, PURPLE, print)
    run = SegmenterTrainingRun(SegmenterConfig("unet-light", epochs=2), dataset.samples[:4], dataset.metadata)
    context = DistributedContext(torch.device("cpu"))
    checkpoints = CheckpointStore(tmp_path / "model")
    with pytest.raises(KeyboardInterrupt):
        train_segmenter_network(run, [], context, Mock(side_effect=KeyboardInterrupt), checkpoints)
    messages = []
    resumed = train_segmenter_network(run, [], context, messages.append, checkpoints)
    assert messages[0] == "resuming after epoch 1"
    assert resumed == train_segmenter_network(run, [], context, print)
