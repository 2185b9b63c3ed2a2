"""A model is not applied to images on another scale than that of its training images."""

import numpy as np
import pytest
import yaml

from edge.common.errors import InputError
from edge.perception.pipeline import load_perception
from ground.datasets.classification import DatasetMetadata, read_bgr_image
from models.errors import ModelError
from sim.assets import SHIPPED_GRADER
from tests.support.cli import assert_cli_error
from tests.support.multispectral_trial import write_bands
from tests.support.paths import STORED
from tests.support.training import write_image_dataset, write_modified_model

COLOUR = {"bands": ["red", "green", "blue"], "dtype": "uint16", "is_reflectance": False, "white": 1}
FIVE_BANDS = COLOUR | {"bands": ["red", "green", "blue", "nir", "rededge"], "is_reflectance": True, "white": 0.4}
FALSE_COLOUR = FIVE_BANDS | {"bands": ["green", "red", "rededge", "nir"], "false_colour": True}


def load_flight_grader(directory, radiometry):
    grader_path = write_modified_model(SHIPPED_GRADER, directory, info={"radiometry": radiometry})
    return load_perception(STORED / "field-v1.model", grader_path, "litert")


@pytest.mark.parametrize("radiometry", [FIVE_BANDS, FALSE_COLOUR])
def test_multispectral_grader_is_rejected_for_flight(tmp_path, radiometry):
    with pytest.raises(ModelError, match=r"multispectral bands .*nir"):
        load_flight_grader(tmp_path, radiometry)


def test_grader_of_16_bit_colour_is_accepted_for_flight(tmp_path):
    assert load_flight_grader(tmp_path, COLOUR).provenance["grader"]["name"] == "modified.model"


def test_colour_grader_is_not_scored_on_false_colour(tmp_path):
    write_image_dataset(tmp_path, ["low/a.png", "high/b.png"])
    (tmp_path / "dataset.yaml").write_text(yaml.safe_dump({"radiometry": FALSE_COLOUR}))
    assert "false colour" in assert_cli_error("evaluate", SHIPPED_GRADER, tmp_path)


def test_reflectance_needs_a_white_level_for_a_grader_that_stores_none(tmp_path):
    path = write_bands(tmp_path / "field.tif", np.full((40, 40, 4), 0.3, np.float32), ("red", "green", "blue", "nir"))
    assert "--white" in assert_cli_error("predict", SHIPPED_GRADER, path, "--out", tmp_path / "zones")


def test_16_bit_image_is_scaled_by_its_stated_bit_depth(tmp_path):
    pixels = np.tile(np.uint16([800, 1600, 320]), (8, 8, 1))
    stated_path = write_bands(tmp_path / "stated.tif", pixels, nbits=12)
    full_range_path = write_bands(tmp_path / "full.tif", pixels * 16)
    for path in (stated_path, full_range_path):
        assert read_bgr_image(path, DatasetMetadata())[0, 0].tolist() == [20, 100, 50]
    with pytest.raises(InputError, match="white level is unknown"):
        read_bgr_image(write_bands(tmp_path / "unstated.tif", pixels), DatasetMetadata())
