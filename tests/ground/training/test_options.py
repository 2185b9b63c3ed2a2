"""Rejection of options that do not apply to a model family or an architecture."""

import pytest

from edge.common.errors import InputError
from models.errors import ModelError
from sim.assets import SHIPPED_GRADER
from tests.support.paths import STORED
from tests.support.training import invoke_cli

LEAF_MODEL = STORED / "leaf-v1.model"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--combine", "vote"], "--combine is for an ensemble"),
        (["--arch", "ensemble", "--teacher", "densenet"], "takes no teacher"),
        (["--target", 0], "--target does not apply to a grader"),
        (["--arch", "unet", "--no-pretrained"], "--pretrained does not apply to a segmenter"),
        (["--arch", "leaf-svm", "--device", "cpu"], "--device does not apply to a leaf classifier"),
    ],
)
def test_train_rejects_inapplicable_option(arguments, message, tmp_path):
    with pytest.raises((InputError, ModelError), match=message):
        invoke_cli("train", tmp_path, "--out", tmp_path / "model", *arguments)


@pytest.mark.parametrize(
    ("model_path", "flag", "value"),
    [
        (LEAF_MODEL, "--grid", "2x3"),
        (LEAF_MODEL, "--inset", 0),
        (SHIPPED_GRADER, "--square", 2),
        (STORED / "segmenter-v1.model", "--reference", "strip.json"),
        (LEAF_MODEL, "--backend", "onnx"),
    ],
)
def test_predict_rejects_inapplicable_option(model_path, flag, value, tmp_path):
    with pytest.raises(InputError, match=f"{flag} does not apply"):
        invoke_cli("predict", model_path, tmp_path, flag, value)


def test_compare_rejects_architectures_of_different_families(tmp_path):
    with pytest.raises(InputError, match="no metric in common"):
        invoke_cli("compare", tmp_path, "--arch", "unet", "--arch", "leaf-svm")
