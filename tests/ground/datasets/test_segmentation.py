"""Loading of segmentation datasets."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from edge.common.errors import InputError
from ground.datasets.segmentation import load_scoring_masks, load_training_masks
from sim.datasets.rapeseed import PURPLE, write_dataset


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("rapeseed"), 7, 10, 96)


@pytest.fixture
def dataset_copy(dataset_directory, tmp_path):
    return shutil.copytree(dataset_directory, tmp_path / "copy")


def test_indexed_and_rgb_masks_equal_greyscale_masks(dataset_directory, dataset_copy):
    for index, path in enumerate(sorted(dataset_copy.glob("masks/*"))):
        mask = Image.fromarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
        if index % 2:
            mask.putpalette([0, 0, 0, 0, 128, 0, 128, 0, 128, 128, 128, 0])
        else:
            mask = mask.convert("RGB")
        path.unlink()
        mask.save(path.with_name(f"{path.stem}_mask.PNG"))
    expected_samples = load_scoring_masks(dataset_directory, PURPLE, print).samples
    actual_samples = load_scoring_masks(dataset_copy, PURPLE, print).samples
    for expected, actual in zip(expected_samples, actual_samples, strict=True):
        assert np.array_equal(actual.mask, expected.mask)


def test_held_out_group_is_excluded_from_training(dataset_copy):
    rows = [f"{index}.png,plot{index // 2},{'val' if index >= 7 else 'train'}" for index in range(10)]
    (dataset_copy / "groups.csv").write_text("\n".join(["file,group,split", *rows]))
    dataset = load_training_masks(dataset_copy, PURPLE, print)
    assert {sample.group for sample in dataset.select_samples(~dataset.is_held_out)} == {"plot0", "plot1", "plot2"}
    assert len(load_scoring_masks(dataset_copy, PURPLE, print).samples) == 3


@pytest.mark.parametrize(
    ("mask", "target", "message"),
    [
        (np.zeros((96, 96), np.uint8), None, "Pass --target"),
        (np.zeros((96, 96), np.uint8), 9, "but not 9"),
        (np.zeros((50, 96), np.uint8), 2, "96x50"),
        (np.full((96, 96, 3), (0, 0, 255), np.uint8), 2, "one value"),
    ],
)
def test_loader_rejects_invalid_mask_or_target(mask, target, message, dataset_copy):
    cv2.imwrite(str(dataset_copy / "masks" / "3.png"), mask)
    with pytest.raises(InputError, match=message):
        load_scoring_masks(dataset_copy, target, print)


def test_loader_rejects_image_without_mask(dataset_copy):
    (dataset_copy / "masks" / "3.png").unlink()
    with pytest.raises(InputError, match="no mask"):
        load_scoring_masks(dataset_copy, PURPLE, print)
