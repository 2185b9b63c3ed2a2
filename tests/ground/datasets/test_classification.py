"""Indexing and loading of classification datasets."""

import numpy as np
import pytest
import rasterio

from edge.common.errors import InputError
from ground.datasets.classification import DatasetMetadata, open_dataset, read_bands, read_bgr_image
from ground.datasets.loading import load_scoring_images, load_training_images
from tests.support.training import make_random_image, write_image_dataset

TWO_CLASSES = ["low/a.png", "high/b.png"]


def write_tiff(path, bands):
    rows, columns, band_count = bands.shape
    layout = {"count": band_count, "height": rows, "width": columns, "transform": rasterio.Affine.scale(2)}
    with rasterio.open(path, "w", dtype=bands.dtype, **layout) as tiff:
        tiff.write(np.moveaxis(bands, -1, 0))
    return path


@pytest.fixture
def six_bands():
    return np.dstack([make_random_image(0), make_random_image(1)])


@pytest.mark.parametrize(
    "sheet",
    [
        "file,group,spad\ndark/a.png,P1,41.5\npale/b.png,p1,12\npale/c.png,,\ngone/d.png,p2,3\n",
        "\ufeffTrial\n\nFile;Group;SPAD\r\ndark\\a.png;P1;41,5\r\nmoved/B.PNG;p1;12\r\n;;\r\nc.png;;NA\r\n",
    ],
)
def test_sheet_sets_groups_measurements_and_label_order(sheet, tmp_path):
    dataset = open_dataset(write_image_dataset(tmp_path, ["dark/a.png", "pale/b.png", "pale/c.png"], sheet))
    assert dataset.labels == ("pale", "dark")
    assert dataset.classes.tolist() == [1, 0, 0]
    assert dataset.groups.tolist() == ["p1", "p1", "pale/c.png"]
    assert np.array_equal(dataset.measurements, [41.5, 12, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("relative_paths", "sheet", "message"),
    [
        (["low/a.png"], None, "only the class low"),
        (["a.png"], None, "no class directories"),
        (["train/low/a.png", "test/low/b.png"], None, "not classes"),
        (["low/a.png", "unknown/b.png"], None, "class named unknown"),
        (TWO_CLASSES, "file,grop\na.png,1\nb.png,1\n", "a column named group"),
        (TWO_CLASSES, "file,group\nlow/a.png,1\n", "no row for high/b.png"),
        (TWO_CLASSES, "file,group\na.png,1\nb.png,2\na.png,3\n", "line 4.*Line 2 has different values"),
        (TWO_CLASSES, "file,split\na.png,train\nb.png,later\n", "line 3: split is 'later'"),
        (TWO_CLASSES, "file,split\na.png,train\nb.png,test\n", "no image of high to train on"),
        ([*TWO_CLASSES, "low/c.png"], "file,group,split\na.png,1,\nb.png,2,\nc.png,1,val", "is held out"),
    ],
)
def test_loader_rejects_invalid_dataset(relative_paths, sheet, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_training_images(write_image_dataset(tmp_path, relative_paths, sheet), 32, print)


def test_colour_bands_are_selected_by_name(six_bands, tmp_path):
    path = write_tiff(tmp_path / "plot.tif", six_bands)
    assert np.array_equal(read_bands(path), six_bands)
    assert np.array_equal(
        read_bgr_image(path, DatasetMetadata(bands=["nir", "Blue", "Green", "Red"])), six_bands[..., 1:4]
    )
    with pytest.raises(InputError, match="lacks a red, green or blue band"):
        read_bgr_image(path, DatasetMetadata(bands=["nir", "green", "red"]))


@pytest.mark.parametrize("scale", [np.uint16(40), np.float32(1 / 255)])
def test_reflectance_bands_are_rejected_as_colour(six_bands, scale, tmp_path):
    path = write_tiff(tmp_path / "plot.tif", six_bands * scale)
    with pytest.raises(InputError, match="takes 8-bit colour"):
        read_bgr_image(path, DatasetMetadata())


def test_footprint_is_derived_from_gsd(tmp_path):
    write_image_dataset(tmp_path, ["low/a.png"])
    (tmp_path / "dataset.yaml").write_text("gsd_m: 0.025\ncrop: maize\n")
    metadata = load_scoring_images(tmp_path, 32, print).metadata
    assert metadata["footprint_m"] == pytest.approx(2.4)
    assert metadata["crop"] == "maize"


def test_duplicate_image_is_merged_into_group_of_original(tmp_path):
    images = [make_random_image(0), make_random_image(1), np.rot90(make_random_image(0))]
    write_image_dataset(tmp_path, ["a/1.png", "b/2.png", "b/3.png"], images=images)
    messages = []
    samples, _ = load_training_images(tmp_path, 64, messages.append)
    assert samples.groups[0] == samples.groups[2] != samples.groups[1]
    assert "duplicate" in messages[0]


def test_group_sheet_columns_are_reported(tmp_path):
    write_image_dataset(tmp_path, ["low/a.png", "high/b.png"], "Image,Group ID,Value\nlow/a.png,1,30\nhigh/b.png,2,50")
    messages = []
    load_scoring_images(tmp_path, 32, messages.append)
    assert messages == [f"Read {tmp_path / 'groups.csv'}: file from 'Image'; group from 'Group ID'; spad from 'Value'."]
