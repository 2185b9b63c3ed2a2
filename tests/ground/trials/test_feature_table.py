"""Feature tables of datasets, and `sprayline features`."""

import csv
import json

import cv2
import numpy as np
import pytest
import tifffile

from edge.common.errors import InputError
from ground.datasets.classification import open_dataset
from ground.trials.feature_table import build_feature_table
from ground.trials.scale_resolution import BandOptions
from tests.support.cli import assert_cli_error, run_cli, run_cli_ok

BAND_NAMES = ["Red", "Green", "Blue", "NIR", "Red edge"]


@pytest.fixture
def multispectral_directory(tmp_path):
    """A dataset whose classes differ only in near infrared. The left column of each image is outside the plot."""
    rng = np.random.default_rng(0)
    for label, nir in (("low", 3000), ("high", 5000)):
        (tmp_path / label).mkdir()
        for index in range(2):
            pixels = (rng.normal(0, 10, (20, 12, 5)) + np.array([500, 900, 400, nir, 2000])).astype(np.uint16)
            pixels[:, 0] = 0
            tifffile.imwrite(tmp_path / label / f"{index}.tif", pixels, photometric="minisblack", planarconfig="contig")
    return tmp_path


def compute_feature_columns(directory, band_names):
    table = build_feature_table(open_dataset(directory), BandOptions(band_names), lambda *_: None)
    return dict(zip(table.feature_names, table.values.T, strict=True))


def test_five_bands_yield_all_vegetation_indices(multispectral_directory):
    columns = compute_feature_columns(multispectral_directory, BAND_NAMES)
    expected = {
        "ndvi": 45 / 55,
        "gndvi": 41 / 59,
        "ndre": 3 / 7,
        "lci": 30 / 55,
        "osavi": 45 / 71,
        "r": 500 / 4000 * 255,
    }
    assert len(columns) == 79
    assert {name: columns[name][0] for name in expected} == pytest.approx(expected, rel=0.005)


def test_indices_that_need_red_edge_are_omitted_without_it(multispectral_directory):
    assert list(compute_feature_columns(multispectral_directory, BAND_NAMES[:4]))[74:] == ["ndvi", "gndvi", "osavi"]


@pytest.mark.parametrize(
    ("band_names", "expected_message"),
    [([], "--bands"), (["red", "green", "rededge"], "which one is blue"), ([*BAND_NAMES, "swir"], "lacks swir")],
)
def test_missing_band_is_named_in_error(multispectral_directory, band_names, expected_message):
    with pytest.raises(InputError, match=expected_message):
        compute_feature_columns(multispectral_directory, band_names)


def test_cross_validation_does_not_leak_groups(tmp_path):
    """Each group has a random colour that is unrelated to its class, so only leakage could give a high accuracy."""
    rng = np.random.default_rng(0)
    group_lines = ["file,group"]
    for group, colour in enumerate(rng.integers(40, 200, (30, 3))):
        label = "ab"[group % 2]
        (tmp_path / label).mkdir(exist_ok=True)
        for index in range(4):
            relative_path = f"{label}/{group}-{index}.png"
            cv2.imwrite(str(tmp_path / relative_path), rng.normal(colour, 8, (24, 24, 3)).astype(np.uint8))
            group_lines.append(f"{relative_path},{group}")
    (tmp_path / "groups.csv").write_text("\n".join(group_lines))

    process = run_cli_ok("features", tmp_path, "--folds", 3, "--json", "--out", tmp_path / "features.csv")
    comparison = json.loads(process.stdout)
    assert len(comparison["features"]) == 74
    assert comparison["classifiers"]["tree"]["groups"] == 30
    assert max(metrics["accuracy"] for metrics in comparison["classifiers"].values()) < 0.75
    assert "Without NDVI" in process.stderr

    header, *rows = csv.reader((tmp_path / "features.csv").read_text().splitlines())
    assert header[3:] == comparison["features"]
    assert len(rows) == 120
    assert rows[0][:3] == ["a/0-0.png", "a", "0"]
    assert float(rows[0][3]) == pytest.approx(cv2.imread(str(tmp_path / "a/0-0.png"))[..., 2].mean())


def test_single_class_and_corrupt_image_are_rejected(tmp_path):
    (tmp_path / "low").mkdir()
    (tmp_path / "low" / "a.jpg").write_text("not an image")
    assert "only the class low" in assert_cli_error("features", tmp_path)
    (tmp_path / "high").mkdir()
    cv2.imwrite(str(tmp_path / "high" / "b.png"), np.full((8, 8, 3), 90, np.uint8))
    process = run_cli("features", tmp_path)
    assert process.returncode == 2
    assert "a.jpg is empty, truncated or not an image" in process.stderr.splitlines()[-1]
