"""Trained models as released versions wrote them. Add fixtures; never regenerate them."""

import pytest

from sim.datasets.rapeseed import write_dataset
from tests.support.paths import STORED
from tests.support.training import invoke_cli_json, write_spad_dataset

pytest.importorskip("torch")


def test_version_1_trained_grader_keeps_its_accuracy(tmp_path):
    scores = invoke_cli_json("evaluate", STORED / "trained-grader-v1.model", write_spad_dataset(tmp_path, 7, 18))
    assert scores["accuracy"] == 1


def test_version_1_trained_segmenter_keeps_its_iou(tmp_path):
    scores = invoke_cli_json("evaluate", STORED / "trained-segmenter-v1.model", write_dataset(tmp_path, 2, 4, 150))
    assert scores["iou"] == pytest.approx(0.876, abs=0.005)
