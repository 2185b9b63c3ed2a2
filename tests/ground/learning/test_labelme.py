"""Reading of Labelme files."""

import base64

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from edge.common.errors import InputError
from ground.learning.discovery import find_scouting_inputs
from ground.learning.label_map import SprayLabelMap
from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE
from tests.support.labels import make_labelme_shape, write_labelme_file

TWO_POINTS = [[0, 0], [5, 0]]


def encode_base64_png(pixels):
    return base64.b64encode(cv2.imencode(".png", pixels)[1]).decode()


def read_single_labelled_image(directory, background_label=UNSURE):
    inputs = find_scouting_inputs(directory, SprayLabelMap(background_label=background_label))
    (image_and_mask,) = inputs.read_labelled_images()
    return image_and_mask


def test_every_shape_type_is_rasterized_and_background_is_unsure(tmp_path):
    triangle = np.triu(np.ones((6, 8), np.uint8))
    shapes = [
        make_labelme_shape("no_spray", "circle", [[15, 15], [15, 19]]),
        make_labelme_shape("SPRAY", "rectangle", [[30, 30], [2, 4]]),
        make_labelme_shape("spray2", "mask", [[40, 5], [47, 10]], mask=encode_base64_png(triangle)),
        make_labelme_shape("Don't spray", "polygon", [[40, 20], [70, 20], [70, 30], [40, 30]]),
        make_labelme_shape("ignore", "point", [[1, 1]]),
    ]
    image_data = encode_base64_png(np.full((40, 60, 3), 99, np.uint8))
    write_labelme_file(tmp_path / "a.json", shapes, imagePath="missing.png", imageData=image_data)
    expected = np.full((40, 60), UNSURE)
    expected[4:30, 2:30] = SPRAY
    expected[20:30, 40:] = NON_SPRAY
    expected[5:11, 40:48][triangle == 1] = SPRAY
    expected[np.hypot(*(np.indices((40, 60)) - 14.5)) < 4] = NON_SPRAY
    image, mask = read_single_labelled_image(tmp_path)
    assert (image == 99).all()
    assert np.array_equal(mask, expected)
    _, mask_with_background = read_single_labelled_image(tmp_path, NON_SPRAY)
    assert np.array_equal(mask_with_background, expected == SPRAY)


@pytest.mark.parametrize("declared_path", ["..\\Pictures\\IMG 1.JPG", "C:\\Users\\me\\img 1.jpg"])
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(6, -1), (3, 2), (8, 0)])
def test_reader_resolves_windows_path_and_matches_displayed_orientation(
    tmp_path, declared_path, orientation, quarter_turns
):
    stored_pixels = np.zeros((32, 48), np.uint8)
    stored_pixels[:16, :16] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    (tmp_path / "Pictures").mkdir()
    (tmp_path / "labels").mkdir()
    Image.fromarray(stored_pixels).save(tmp_path / "Pictures/IMG 1.JPG", exif=exif)
    displayed_pixels = np.rot90(stored_pixels, quarter_turns).copy()
    left, top, width, height = cv2.boundingRect(displayed_pixels)
    write_labelme_file(
        tmp_path / "labels/a.json",
        [make_labelme_shape("spray", "rectangle", [[left, top], [left + width, top + height]])],
        imagePath=declared_path,
        imageHeight=displayed_pixels.shape[0],
        imageWidth=displayed_pixels.shape[1],
    )
    image, mask = read_single_labelled_image(tmp_path, NON_SPRAY)
    assert np.array_equal(image[..., 0] > 127, mask)


@pytest.mark.parametrize(
    ("shape", "fields", "expected_message"),
    [
        (make_labelme_shape("spray", "linestrip", [[0, 0], [5, 0], [5, 5]]), {}, "no area"),
        (make_labelme_shape("spray", "polygon", [[0, 0], [5, "far"]]), {}, "shapes.0.points.1.1"),
        (make_labelme_shape("spray", "circle", TWO_POINTS), {"imageWidth": 99, "imageHeight": 9}, "99x9"),
        (make_labelme_shape("spray", "circle", TWO_POINTS), {"imageData": None}, "lacks its image"),
        (make_labelme_shape("spray", "mask", TWO_POINTS, mask="abc"), {}, "corrupt"),
        (make_labelme_shape("sprya", "circle", TWO_POINTS), {}, "'sprya'.*--spray"),
    ],
)
def test_reader_rejects_invalid_file(tmp_path, shape, fields, expected_message):
    default_fields = {"imageData": encode_base64_png(np.zeros((9, 9, 3), np.uint8))}
    write_labelme_file(tmp_path / "a.json", [shape], **(default_fields | fields))
    with pytest.raises(InputError, match=expected_message):
        read_single_labelled_image(tmp_path)


def test_mask_takes_precedence_over_labelme_file_and_other_json_is_ignored(tmp_path):
    for name in ("a.png", "a.mask.png"):
        cv2.imwrite(str(tmp_path / name), np.ones((9, 9), np.uint8))
    write_labelme_file(tmp_path / "a.json", [make_labelme_shape("tree", "circle", TWO_POINTS)])
    (tmp_path / "notes.json").write_text("{}")
    _, mask = read_single_labelled_image(tmp_path)
    assert mask.tolist() == [[SPRAY] * 9] * 9
