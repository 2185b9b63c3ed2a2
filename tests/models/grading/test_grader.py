"""Loading and inference of exported graders, on simulated farms."""

import subprocess
import sys
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from models.bundle import open_bundle, pack_arrays, write_bundle
from models.errors import ModelError
from models.grading.grader import (
    NETWORK_MEMBERS,
    NITROGEN_LABELS,
    UNKNOWN,
    dequantize_input,
    load_grader,
    quantize_input,
)
from sim.assets import SHIPPED_GRADER
from sim.benchmarks.grader import compare_grader_runtimes
from sim.datasets.crop_patches import PatchCameraModel, extract_source_images
from sim.world.farm import LandCover, generate_farm
from tests.support.paths import STORED
from tests.support.training import write_modified_model


@pytest.fixture(params=NETWORK_MEMBERS)
def backend(request):
    # find_spec does not import it, so the grader can still disable its telemetry first.
    if request.param == "onnx" and find_spec("onnxruntime") is None:
        pytest.skip("needs the onnx extra")
    return request.param


@pytest.fixture(scope="module")
def shipped_grader():
    return load_grader(SHIPPED_GRADER)


@pytest.fixture
def shipped_bundle():
    with open_bundle(SHIPPED_GRADER, "grader") as bundle:
        return bundle


@pytest.fixture(scope="module")
def held_out_crop(shipped_grader):
    """Patches of farms that the shipped grader was not trained on, and their classes."""
    rng = np.random.default_rng(0)
    camera = PatchCameraModel(shipped_grader.size_px, shipped_grader.footprint_m)
    source_images, classes = extract_source_images(range(4), 20, shipped_grader.footprint_m)
    return [camera(image, rng) for image in source_images], classes


@pytest.fixture(scope="module")
def simulated_farm():
    return generate_farm(0)


def test_shipped_grader_generalises_to_held_out_farms(backend, held_out_crop):
    grader = load_grader(SHIPPED_GRADER, backend)
    patches, classes = held_out_crop
    probabilities = np.stack([grader.predict_probabilities(patch) for patch in patches])
    assert grader.labels == ("low", "medium", "high")
    assert probabilities.dtype == np.float32
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == classes) > 0.9


def test_strided_view_and_contiguous_copy_give_equal_probabilities(backend, held_out_crop):
    grader = load_grader(SHIPPED_GRADER, backend)
    patches, _ = held_out_crop
    view = patches[0].transpose(1, 0, 2)[::-1]
    assert np.array_equal(grader.predict_probabilities(view), grader.predict_probabilities(view.copy()))


def test_input_quantization_centres_and_scales_every_level():
    levels = np.arange(256, dtype=np.uint8)
    assert np.array_equal(dequantize_input(quantize_input(levels)), (np.arange(256) - 128) / 64)


def test_inference_prints_nothing_and_imports_only_its_backend(backend):
    forbidden_modules = {"torch", "onnxruntime" if backend == "litert" else "ai_edge_litert"}
    script = f"""
import pathlib, sys, numpy
from models.grading.grader import load_grader
grader = load_grader(pathlib.Path(sys.argv[1]), {backend!r})
grader.predict_probabilities(numpy.zeros((grader.size_px, grader.size_px, 3), numpy.uint8))
print({forbidden_modules!r} & set(sys.modules), file=sys.stderr)
"""
    result = subprocess.run([sys.executable, "-c", script, SHIPPED_GRADER], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("", "set()\n")


def test_grader_rejects_patch_of_wrong_shape_or_dtype(shipped_grader):
    size_px = shipped_grader.size_px
    for patch in (np.zeros((8, 8, 3), np.uint8), np.zeros((size_px, size_px, 3), np.float32)):
        with pytest.raises(ValueError, match="must be uint8 of shape"):
            shipped_grader.predict_probabilities(patch)


@pytest.mark.parametrize("retained_bytes", [0, 1000, 300_000])
def test_loader_rejects_truncated_network(backend, retained_bytes, shipped_bundle, tmp_path, capfd):
    name = NETWORK_MEMBERS[backend]
    path = write_modified_model(SHIPPED_GRADER, tmp_path, members={name: shipped_bundle.members[name][:retained_bytes]})
    with pytest.raises(ModelError, match=r"damaged.*Copy it again"):
        load_grader(path, backend)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("info", [{"size_px": 48}, {"labels": ["low"]}, {"footprint_m": 0}, {"footprint_m": None}])
def test_loader_rejects_inconsistent_manifest(info, tmp_path):
    with pytest.raises(ModelError, match="damaged"):
        load_grader(write_modified_model(SHIPPED_GRADER, tmp_path, info=info))


def test_loader_rejects_malformed_ood_detector(tmp_path):
    members = pack_arrays(novelty_examples=np.zeros((5, 3)))
    with pytest.raises(ModelError, match="damaged"):
        load_grader(write_modified_model(SHIPPED_GRADER, tmp_path, members=members))


def test_loader_rejects_grader_that_fails_self_test(backend, shipped_bundle, tmp_path):
    reversed_patches = pack_arrays(test_patches=shipped_bundle.read_array("test_patches")[::-1])
    with pytest.raises(ModelError, match="fails its stored test"):
        load_grader(write_modified_model(SHIPPED_GRADER, tmp_path, members=reversed_patches), backend)


def test_loader_rejects_other_model_kind():
    with pytest.raises(ModelError, match="is a leaf classifier model"):
        load_grader(STORED / "leaf-v1.model")


def test_missing_backend_error_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match=r"pip install .*onnx"):
        load_grader(SHIPPED_GRADER, "onnx")


def test_unknown_backend_error_lists_choices():
    with pytest.raises(ModelError, match="litert, onnx"):
        load_grader(SHIPPED_GRADER, "hailo")


def test_benchmark_reports_latency_sizes_and_stored_agreement(shipped_bundle):
    result = compare_grader_runtimes(SHIPPED_GRADER, round_count=2)
    assert result["median_ms"]["litert"] > 0
    assert ("litert" in result["speed_up"]) == (find_spec("torch") is not None)
    assert result["network_bytes"]["litert"] < result["float_bytes"] / 2
    assert result["agreement"] == shipped_bundle.info["scores"]["agreement"]


def test_crop_is_classified_and_rarely_unknown(shipped_grader, held_out_crop):
    patches, classes = held_out_crop
    labels = np.array([shipped_grader.predict_label(patch)[0] for patch in patches])
    assert np.mean(labels == UNKNOWN) < 0.02
    assert np.mean(labels == np.take(NITROGEN_LABELS, classes)) > 0.9


@pytest.mark.parametrize("cover", [LandCover.SOIL, LandCover.BUILDING, LandCover.GRASS, LandCover.ROAD, LandCover.POND])
def test_non_crop_ground_is_unknown(cover, shipped_grader, simulated_farm):
    rng = np.random.default_rng(0)
    interior_mask = cv2.erode((simulated_farm.cover == cover).astype(np.uint8), np.ones((100, 100), np.uint8))
    for row, column in rng.choice(np.argwhere(interior_mask), 20).tolist():
        source_image = cv2.getRectSubPix(simulated_farm.image, (160, 160), (column, row))
        assert shipped_grader.predict_label(PatchCameraModel(64, 2.0)(source_image, rng)) == (UNKNOWN, 0)


@pytest.mark.parametrize(
    "degrade",
    [
        pytest.param(lambda patch: patch // 7, id="underexposed"),
        pytest.param(lambda patch: cv2.convertScaleAbs(patch, alpha=2, beta=90), id="overexposed"),
        pytest.param(lambda patch: np.random.default_rng(patch.sum()).integers(0, 256, patch.shape, "u1"), id="noise"),
        pytest.param(lambda patch: cv2.blur(patch, (25, 25)), id="blurred"),
    ],
)
def test_degraded_crop_image_is_unknown(degrade, shipped_grader, held_out_crop):
    patches, _ = held_out_crop
    assert {shipped_grader.predict_label(degrade(patch))[0] for patch in patches[::4]} == {UNKNOWN}


def test_version_1_grader_classifies_crop(backend, held_out_crop):
    grader = load_grader(STORED / "grader-v1.model", backend)
    patches, classes = held_out_crop
    assert grader.footprint_m == 2
    assert np.mean([grader.predict_label(patch)[0] for patch in patches] == np.take(NITROGEN_LABELS, classes)) > 0.9


def test_grader_without_footprint_classifies_images_only(shipped_bundle, held_out_crop, tmp_path):
    del shipped_bundle.info["footprint_m"]
    write_bundle(tmp_path / "model", shipped_bundle)
    grader = load_grader(tmp_path / "model")
    patches, _ = held_out_crop
    assert grader.predict_label(cv2.resize(patches[0], (128, 192), interpolation=cv2.INTER_NEAREST))[0] == "low"
    with pytest.raises(ModelError, match="Set footprint_m"):
        grader.footprint_m  # noqa: B018
