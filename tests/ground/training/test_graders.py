"""The grader commands, as far as they run without torch."""

import json

import numpy as np

from models.grading.grader import NITROGEN_LABELS
from sim.assets import SHIPPED_GRADER
from sim.datasets.crop_patches import PatchCameraModel, extract_source_images
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.training import write_image_dataset


def test_evaluate_scores_only_held_out_images(tmp_path):
    source_images, classes = extract_source_images([0], 10, 2.0)
    rng = np.random.default_rng(0)
    images = [PatchCameraModel(100, 2.0)(image, rng) for image in source_images]
    images[-1][:] = 0
    paths = [f"{NITROGEN_LABELS[label_index].upper()}/{index}.png" for index, label_index in enumerate(classes)]
    rows = [f"{path},{'test' if index >= 6 else 'train'}" for index, path in enumerate(paths)]
    write_image_dataset(tmp_path, paths, "\n".join(["file,split", *rows]), images)
    scores = json.loads(run_cli_ok("evaluate", SHIPPED_GRADER, tmp_path, "--json").stdout)
    assert (scores["images"], scores["unknown"], scores["images_trained_on"]) == (24, 1, 0)
    assert np.sum(scores["confusion"], axis=1).tolist() == [8, 8, 8]
    assert 0.8 < scores["accuracy_with_unknown_as_wrong"] <= scores["accuracy"]


def test_commands_reject_invalid_input_and_write_nothing(tmp_path):
    dataset_directory = write_image_dataset(tmp_path / "data", ["low/a.png", "ripe/b.png"])
    output_path = tmp_path / "model"
    assert "no class ripe" in assert_cli_error("evaluate", SHIPPED_GRADER, dataset_directory)
    assert "Pass a trained grader" in assert_cli_error("export", SHIPPED_GRADER, "--out", output_path)
    assert "shufflenet-se" in assert_cli_error("train", dataset_directory, "--arch", "vgg", "--out", output_path)
    (dataset_directory / "low/a.png").write_bytes(b"")
    assert "low/a.png is empty" in assert_cli_error("train", dataset_directory, "--out", output_path)
    assert list(tmp_path.iterdir()) == [dataset_directory]
