"""Reading of COCO, YOLO and indexed PNG labels, in the layouts that annotation tools export."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from edge.common.errors import InputError
from ground.learning.discovery import find_scouting_inputs
from ground.learning.label_map import SprayLabelMap

SHAPE = (20, 40)
EXPECTED_MASK = np.zeros(SHAPE, np.uint8)
EXPECTED_MASK[5:15, 10:30] = 1
POLYGON = [10, 5, 30, 5, 30, 15, 10, 15]
RUN_LENGTHS = [205, *[10] * 39, 205]


def write_files(directory, contents_by_name):
    """None stands for a photograph, an array for an indexed PNG, and a dict for JSON."""
    for name, content in contents_by_name.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            cv2.imwrite(str(path), np.full((*SHAPE, 3), (40, 90, 60), np.uint8))
        elif isinstance(content, np.ndarray):
            image = Image.fromarray(content)
            image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253)
            image.save(path)
        else:
            path.write_text(json.dumps(content) if isinstance(content, dict) else content)


def read_masks(directory, spray="weed", non_spray=""):
    label_map = SprayLabelMap.from_options([spray], [non_spray], [], rest_is_non_spray=True)
    return [mask for _, mask in find_scouting_inputs(directory, label_map).read_labelled_images()]


def make_coco_document(file_name="a.jpg", width=40, **annotation):
    return {
        "images": [{"id": 7, "file_name": file_name, "width": width, "height": 20}],
        "categories": [{"id": 0, "name": "unused parent"}, {"id": 3, "name": "Weed"}],
        "annotations": [{"image_id": 7, "category_id": 3, **annotation}],
    }


@pytest.mark.parametrize(
    "annotation",
    [
        {"segmentation": [POLYGON], "bbox": [0, 0, 1, 1]},
        {"segmentation": POLYGON},
        {"segmentation": [[10, 5, 20, 5, 20, 15, 10, 15], [20, 5, 30, 5, 30, 15, 20, 15]]},
        {"segmentation": [], "bbox": [10, 5, 20, 10]},
        {"segmentation": {"size": SHAPE, "counts": RUN_LENGTHS}, "iscrowd": 1},
        # 205, 10, 10, then differences of 0, and a last one of 195.
        {"segmentation": {"size": SHAPE, "counts": "]6::" + "0" * 37 + "S6"}},
    ],
)
def test_coco_shape_gives_its_mask(tmp_path, annotation):
    write_files(tmp_path, {"a.jpg": None, "labels.json": make_coco_document(**annotation)})
    assert np.array_equal(read_masks(tmp_path), [EXPECTED_MASK])


def test_coco_run_lengths_may_decrease(tmp_path):
    run_lengths = {"size": SHAPE, "counts": "54?Ngg0"}  # 5, 4, 15, 4 - 2, 15 + 759
    write_files(tmp_path, {"a.jpg": None, "labels.json": make_coco_document(segmentation=run_lengths)})
    assert np.argwhere(read_masks(tmp_path)[0].T).tolist() == [[0, 5], [0, 6], [0, 7], [0, 8], [1, 4], [1, 5]]


def test_coco_files_of_two_splits_find_images_of_one_name(tmp_path):
    for split in ("train", "val"):
        document = make_coco_document("C:\\data\\a.jpg", segmentation=[POLYGON])
        write_files(tmp_path, {f"{split}/a.jpg": None, f"annotations/instances_{split}.json": document})
    pairs = [(image.path.parent.name, image.label_path.stem) for image in find_weed_images(tmp_path)]
    assert pairs == [("train", "instances_train"), ("val", "instances_val")]


def find_weed_images(directory):
    return find_scouting_inputs(directory, SprayLabelMap.from_options(["weed"], [], [], False)).labelled_images


@pytest.mark.parametrize(
    "line",
    [
        "1 0.5 0.5 0.5 0.5",
        "1 .5 .5 5e-1 0.5 0.93",
        "1 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75",
        "\ufeff1.0\t0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75 0.9\r\n\r\n",
    ],
)
@pytest.mark.parametrize(
    ("image_name", "label_name", "names_file"),
    [
        ("a.jpg", "a.txt", {"classes.txt": "crop\nweed\n"}),
        ("images/train/a.jpg", "labels/train/a.txt", {"data.yaml": "names:\n  0: crop\n  1: weed\n"}),
        ("train/images/a.png", "train/labels/a.txt", {"data.yaml": "nc: 2\nnames: ['crop', 'weed']\n"}),
        ("obj_train_data/a.jpg", "obj_train_data/a.txt", {"obj.names": "crop\r\nweed"}),
    ],
)
def test_yolo_shape_gives_its_mask(tmp_path, line, image_name, label_name, names_file):
    write_files(tmp_path, {image_name: None, label_name: line, **names_file})
    assert np.array_equal(read_masks(tmp_path), [EXPECTED_MASK])


def test_yolo_class_is_selected_by_number_and_empty_file_has_no_target(tmp_path):
    write_files(tmp_path, {"a.jpg": None, "a.txt": "4 0.5 0.5 0.5 0.5", "b.jpg": None, "b.txt": "", "c.jpg": None})
    assert np.array_equal(read_masks(tmp_path, spray="4"), [EXPECTED_MASK, np.zeros(SHAPE)])


@pytest.mark.parametrize(
    ("image_name", "mask_name", "names_file"),
    [
        ("a.jpg", "a.mask.png", {"classes.txt": "background\ncrop\nweed"}),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", {"class_names.txt": "_background_\ncrop\nweed"}),
        ("images/a.png", "masks/a.png", {"labelmap.txt": "# label\nbackground:0,0,0::\ncrop:1,2,3::\nweed:4,5,6::"}),
        ("t/a.jpg", "t/a_mask.png", {"t/_classes.csv": "Pixel Value, Class\n0, background\n1, crop\n2, weed"}),
        ("a_json/img.png", "a_json/label.png", {"a_json/label_names.txt": "_background_\ncrop\nweed"}),
    ],
)
def test_indexed_mask_is_read_by_class_name_or_number(tmp_path, image_name, mask_name, names_file):
    indices = EXPECTED_MASK * 2
    indices[:3] = 1
    write_files(tmp_path, {image_name: None, mask_name: indices, **names_file})
    assert np.array_equal(read_masks(tmp_path, "weed", "crop"), [EXPECTED_MASK])
    assert np.array_equal(read_masks(tmp_path, "2", "1"), [EXPECTED_MASK])
    for spray in ("weed", "2"):
        with pytest.raises(InputError, match=r"value 1 \('crop'\)"):
            read_masks(tmp_path, spray)


@pytest.mark.parametrize(
    ("label_files", "expected_message"),
    [
        ({"a.txt": "0 20 10 20 10"}, "Line 1 .* fractions"),
        ({"a.txt": "0 .5 .5 .1 .1\n0 .5 nan .1 .1"}, "Line 2"),
        ({"a.txt": "0 .5 .5 .1 .1", "classes.txt": "thistle"}, "unknown labels: 'thistle'"),
        ({"a.txt": "0 .5 .5 .1 .1", "classes.txt": "weed", "obj.names": "crop"}, "different classes"),
        ({"a.txt": "0 .5 .5 .1 .1", "data.yaml": "names: [weed"}, "no valid `names`"),
        ({"a.txt": "0 .5 .5 .1 .1 .5 .5 1", "data.yaml": "kpt_shape: [1, 3]\nnames: [weed]"}, "keypoints"),
        ({"a.txt": "Flown on Monday"}, "does not contain both classes"),
        ({"c.json": make_coco_document("../b.jpg", segmentation=[POLYGON])}, "lacks its image, 'b.jpg'"),
        ({"c.json": make_coco_document(width=80, segmentation=[POLYGON])}, "drawn on 80x20"),
        ({"c.json": make_coco_document(segmentation=[POLYGON[:-1]])}, "odd number"),
        ({"c.json": make_coco_document()}, "neither a polygon"),
        ({"c.json": make_coco_document(segmentation={"size": SHAPE, "counts": [10**12]})}, "cover the image"),
        ({"c.json": make_coco_document(segmentation={"size": SHAPE, "counts": "o" * 99})}, "corrupt"),
        ({"c.json": make_coco_document(image_id=8)}, "does not list"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, label_files, expected_message):
    write_files(tmp_path, {"a.jpg": None, **label_files})
    with pytest.raises(InputError, match=expected_message):
        read_masks(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", json.dumps(make_coco_document(segmentation=[POLYGON]))), ("a.txt", "# weeds\n0 0.5 0.5 0.5 0.5")],
)
def test_utf_16_labels_are_read(tmp_path, name, text):
    write_files(tmp_path, {"a.jpg": None, "classes.txt": "weed"})
    (tmp_path / name).write_text(text, "utf-16")
    assert np.array_equal(read_masks(tmp_path), [EXPECTED_MASK])


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.json", make_coco_document(bbox=[0.25, 0.25, 0.5, 0.5]), "from 0 to 1"),
        ("a.json", make_coco_document(bbox=[100, 50, 200, 100]), "outside its 40x20"),
        ("a.txt", "0 0,5 0,5 0,5 0,5", "Line 1 of YOLO"),
        ("a.txt", "weed 0.5 0.5 0.5 0.5", "Line 1 of YOLO"),
    ],
)
def test_coordinates_in_another_convention_are_rejected(tmp_path, name, content, expected_message):
    write_files(tmp_path, {"a.jpg": None, name: content})
    with pytest.raises(InputError, match=expected_message):
        read_masks(tmp_path)


def test_mask_drawn_only_in_transparency_is_rejected(tmp_path):
    write_files(tmp_path, {"a.jpg": None})
    cv2.imwrite(str(tmp_path / "a.mask.png"), EXPECTED_MASK[..., None] * np.uint8([0, 0, 0, 255]))
    with pytest.raises(InputError, match="transparency"):
        read_masks(tmp_path)
