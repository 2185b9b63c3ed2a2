"""Reading of an image with its mask."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from edge.common.errors import InputError
from ground.learning.masks import read_image_and_mask

CORNER_MASK = np.pad(np.ones((16, 16), np.uint8), ((0, 16), (0, 32)))


def write_rotated_pair(directory, orientation, mask_quarter_turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(CORNER_MASK * 255).save(directory / "a.jpg", exif=exif)
    cv2.imwrite(str(directory / "a.mask.png"), np.rot90(CORNER_MASK, mask_quarter_turns))
    return directory / "a.jpg", directory / "a.mask.png"


@pytest.mark.parametrize("mask_quarter_turns", [0, -1])
def test_image_with_exif_rotation_is_oriented_to_match_mask(tmp_path, mask_quarter_turns):
    image, mask = read_image_and_mask(*write_rotated_pair(tmp_path, 6, mask_quarter_turns))
    assert np.array_equal(image[..., 0] > 127, mask)


def test_reader_rejects_ambiguous_half_turn(tmp_path):
    with pytest.raises(InputError, match="ambiguous"):
        read_image_and_mask(*write_rotated_pair(tmp_path, 3, 0))


def test_colour_palette_mask_is_read_by_index(tmp_path):
    image_path, mask_path = write_rotated_pair(tmp_path, 1, 0)
    indexed_mask = Image.fromarray(CORNER_MASK)
    indexed_mask.putpalette([0, 0, 0, 128, 0, 0])
    indexed_mask.save(mask_path)
    _, mask = read_image_and_mask(image_path, mask_path)
    assert np.array_equal(mask, CORNER_MASK)
