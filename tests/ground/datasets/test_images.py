"""The image and mask readers."""

import cv2
import numpy as np
import pytest
from PIL import Image

from edge.common.errors import InputError
from ground.datasets.images import decode_image, list_files, read_mask
from tests.support.training import make_random_image


def write_indexed_png(path, indices, palette_rgb):
    image = Image.fromarray(np.array(indices, np.uint8))
    image.putpalette(np.ravel(palette_rgb).tolist())
    image.save(path)
    return path


def test_list_files_sorts_naturally_and_ignores_hidden_files(tmp_path):
    for name in ("10.png", "2.png", ".hidden.png"):
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path)] == ["2.png", "10.png"]


@pytest.mark.parametrize("retained_fraction", [0, 0.1, 0.9])
def test_decoder_rejects_truncated_jpeg(retained_fraction):
    content = cv2.imencode(".jpg", make_random_image(0))[1].tobytes()
    with pytest.raises(InputError, match=r"leaf\.jpg is empty, truncated"):
        decode_image(content[: int(retained_fraction * len(content))], "leaf.jpg")


@pytest.mark.parametrize("resolve_grey_palette", [False, True])
def test_colour_palette_mask_is_read_by_index(tmp_path, resolve_grey_palette):
    path = write_indexed_png(tmp_path / "mask.png", [[0, 1]], [(0, 0, 0), (128, 0, 0)])
    assert read_mask(path, resolve_grey_palette=resolve_grey_palette).tolist() == [[0, 1]]


def test_grey_palette_mask_is_read_by_level_only_on_request(tmp_path):
    path = write_indexed_png(tmp_path / "mask.png", [[0, 1, 2]], [(0, 0, 0), (255, 255, 255), (1, 1, 1)])
    assert read_mask(path).tolist() == [[0, 1, 2]]
    assert read_mask(path, resolve_grey_palette=True).tolist() == [[0, 255, 1]]


def test_16_bit_mask_is_accepted_only_within_8_bit_range(tmp_path):
    path = tmp_path / "mask.png"
    cv2.imwrite(str(path), np.array([[0, 255]], np.uint16))
    assert read_mask(path).tolist() == [[0, 255]]
    cv2.imwrite(str(path), np.array([[0, 257]], np.uint16))
    with pytest.raises(InputError, match="one value from 0 to 255"):
        read_mask(path)


def test_jpeg_mask_is_rejected(tmp_path):
    cv2.imwrite(str(tmp_path / "mask.jpg"), np.zeros((8, 8), np.uint8))
    with pytest.raises(InputError, match="Save it as PNG"):
        read_mask(tmp_path / "mask.jpg")
