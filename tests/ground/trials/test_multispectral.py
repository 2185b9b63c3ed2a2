"""From a four-band trial with alleys to a nitrogen prescription, through the commands."""

import csv
import json
import shutil
import zipfile

import cv2
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path

from edge.common.errors import InputError
from ground.datasets.classification import open_dataset
from ground.geo.prescription import read_prescription
from models.errors import ModelError
from models.grading.grader import NITROGEN_LABELS
from sim.assets import SHIPPED_GRADER
from tests.support.multispectral_trial import (
    BAND_NAMES,
    LAYOUT_OPTIONS,
    ORIGIN,
    REFLECTANCE,
    MultispectralTrial,
    write_bands,
)
from tests.support.training import invoke_cli

TRIAL = MultispectralTrial.from_seed(0)
FIELD = MultispectralTrial.from_seed(1)
TRUE_SQUARE_LEVELS = FIELD.pixel_levels[10::20, 10::20]
RATE_OPTIONS = ("--rates", "low=90,medium=60,high=30,unknown=45", "--unit", "kg-n/ha")
TRUE_N_KG_HA = np.take([90, 60, 30, 0], TRUE_SQUARE_LEVELS)


def get_error_message(*arguments):
    with pytest.raises((InputError, ModelError)) as error:
        invoke_cli(*arguments)
    return str(error.value)


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def read_isoxml_task(directory):
    with zipfile.ZipFile(directory / "prescription-isoxml.zip") as archive:
        archive.extractall(directory)
    taskdata, binary_files = isoxml_from_path(directory / "TASKDATA")
    (task,) = taskdata.tasks
    return task, to_numpy_array(binary_files[task.grids[0].filename], task.grids[0])[::-1]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with the trial's dataset and models, and the mosaic of a field with other levels."""
    directory = tmp_path_factory.mktemp("multispectral")
    mosaic_path = TRIAL.write_mosaic(directory / "trial.tif")
    sheet_path = TRIAL.write_sheet(directory / "spad.csv")
    invoke_cli(
        "plots", mosaic_path, "--spad", sheet_path, *LAYOUT_OPTIONS, "--soil-mask", "--out", directory / "dataset"
    )
    invoke_cli("features", directory / "dataset", "--folds", 2, "--save-models", directory)
    FIELD.write_mosaic(directory / "field.tif")
    FIELD.write_sheet(directory / "field.csv")
    return directory


def test_prescription_follows_true_zones_in_independent_readers(directory, tmp_path):
    options = [*RATE_OPTIONS, "--concentration", "400 g/L", *LAYOUT_OPTIONS, "--out", tmp_path, "--json"]
    process = invoke_cli("predict", directory / "logistic.model", directory / "field.tif", *options)
    with rasterio.open(tmp_path / "prescription.tif") as dataset:
        assert dataset.descriptions == ("rate_l_ha", "n_kg_ha")
        rates_l_ha, n_kg_ha = dataset.read()
    assert (n_kg_ha[TRUE_N_KG_HA == 0] == 0).all()
    assert (n_kg_ha == TRUE_N_KG_HA)[TRUE_N_KG_HA > 0].mean() > 0.9
    assert rates_l_ha == pytest.approx(n_kg_ha / 0.4)

    metadata, _, geometries, columns = pyogrio.raw.read(tmp_path / "prescription.shp")
    zone_n_kg_ha = columns[list(metadata["fields"]).index("n_kg_ha")]
    for (row, column), rate in np.ndenumerate(n_kg_ha):
        centre = shapely.Point(ORIGIN.to_lat_lon_deg(complex(-2 * row - 1, 2 * column + 1))[::-1])
        assert zone_n_kg_ha[shapely.contains(shapely.from_wkb(geometries), centre)].tolist() == [rate]

    task, counts = read_isoxml_task(tmp_path)
    assert task.status.name == "Planned"
    assert task.treatment_zones[0].process_data_variables[0].process_data_ddi == b"\0\1"
    assert counts / 10_000 == pytest.approx(rates_l_ha)

    for name in ("prescription.geojson", "prescription.shp", "prescription.tif", "prescription-isoxml.zip"):
        assert read_prescription(tmp_path / name).range_l_ha == pytest.approx((0, 225))
    litres = sum(zone["litres"] for zone in json.loads(process.stdout)["zones"].values())
    assert litres == pytest.approx(rates_l_ha.sum() * 4 / 1e4)
    plot_grades = [row["grade"] for row in read_rows(tmp_path / "plot-grades.csv")]
    assert plot_grades == np.take(NITROGEN_LABELS, FIELD.plot_levels.ravel()).tolist()


def test_model_supplies_band_names_and_solid_product_is_prescribed_by_mass(directory, tmp_path):
    mosaic_path = write_bands(tmp_path / "field.tif", np.rint(FIELD.reflectance * 1e4).astype(np.uint16))
    options = [*RATE_OPTIONS, "--concentration", "30%", "--out", tmp_path]
    assert "kg N/ha" in invoke_cli("predict", directory / "forest.model", mosaic_path, *options).stdout
    task, counts = read_isoxml_task(tmp_path)
    assert task.treatment_zones[0].process_data_variables[0].process_data_ddi == b"\0\6"
    assert np.isclose(counts / 100, TRUE_N_KG_HA / 0.3).mean() > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (RATE_OPTIONS, "needs --concentration"),
        ((*RATE_OPTIONS, "--concentration", "0.4"), "390g/L"),
        ((*RATE_OPTIONS, "--concentration", "390kg/L"), "not a fertiliser's"),
        ((*RATE_OPTIONS[:2], "--concentration", "30%"), "Pass --unit kg-n/ha"),
    ],
)
def test_unclear_rate_unit_is_rejected(directory, options, message):
    assert message in get_error_message("predict", directory / "svm.model", directory / "field.tif", *options)


def test_model_and_mosaic_with_different_bands_are_rejected(directory, tmp_path):
    assert "no blue band" in get_error_message("predict", SHIPPED_GRADER, directory / "field.tif")
    colour_path = write_bands(tmp_path / "rgb.tif", np.full((40, 40, 3), 90, np.uint8))
    assert "no near-infrared" in get_error_message("predict", directory / "svm.model", colour_path)


def test_plot_table_excludes_alleys_and_soil_and_preview_is_bright(directory):
    rows = read_rows(directory / "dataset/plots.csv")
    _, red, _, nir = REFLECTANCE[TRIAL.plot_levels.ravel()].T
    assert [float(row["ndvi"]) for row in rows] == pytest.approx((nir - red) / (nir + red), abs=0.03)
    assert [float(row["cover"]) for row in rows] == pytest.approx([0.8] * 12, abs=0.02)
    assert {row["images"] for row in rows} == {"4"}
    assert open_dataset(directory / "dataset").metadata.radiometry.bands == [name.lower() for name in BAND_NAMES]
    assert np.median(cv2.imread(str(directory / "dataset/cut.jpg")).max(axis=2)) > 80


def test_pooled_trials_share_limits_and_saved_models_score_them(directory, tmp_path):
    options = [
        directory / "field.tif",
        "--spad",
        directory / "field.csv",
        *LAYOUT_OPTIONS,
        "--pool",
        directory / "dataset",
    ]
    assert "--soil-mask" in get_error_message("plots", *options, "--out", tmp_path)
    invoke_cli("plots", *options, "--soil-mask", "--limits", "38,56", "--out", tmp_path)
    dataset = open_dataset(tmp_path)
    assert len(set(dataset.groups)) == 24
    assert (dataset.classes == np.searchsorted([38, 50], dataset.measurements)).all()
    for name in ("svm", "knn", "tree"):  # The other two predict in the tests above.
        scores = json.loads(invoke_cli("evaluate", directory / f"{name}.model", tmp_path, "--json").stdout)
        assert (scores["images"], scores["images_trained_on"]) == (96, 48)
        assert scores["accuracy"] > 0.9


def test_fixed_limits_may_leave_a_grade_empty(directory, tmp_path):
    options = ["--spad", directory / "spad.csv", *LAYOUT_OPTIONS, "--out", tmp_path, "--json"]
    assert "increasing" in get_error_message("plots", directory / "trial.tif", *options, "--limits", "50,38")
    process = invoke_cli("plots", directory / "trial.tif", *options, "--limits", "20,50")
    assert [grade["plots"] for grade in json.loads(process.stdout)["grades"].values()] == [0, 8, 4]


@pytest.mark.parametrize(("header", "factor"), [("N (%)", 1), ("Leaf N (g/kg)", 10), ("nitrogen", 1)])
def test_laboratory_nitrogen_is_graded_as_per_cent(directory, tmp_path, header, factor):
    sheet_path = TRIAL.write_sheet(tmp_path / "lab.csv", header, np.multiply([1.8, 2.6, 3.4], factor))
    options = ["--nitrogen", sheet_path, *LAYOUT_OPTIONS, "--tile", 0, "--out", tmp_path / "out"]
    invoke_cli("plots", directory / "trial.tif", *options)
    dataset = open_dataset(tmp_path / "out")
    assert dataset.measurements == pytest.approx(np.take([1.8, 2.6, 3.4], dataset.classes))


@pytest.mark.parametrize("header", ["N (kg/ha)", "N", "nitrogen"])
def test_applied_nitrogen_is_rejected_as_a_concentration(directory, tmp_path, header):
    sheet_path = TRIAL.write_sheet(tmp_path / "lab.csv", header, [0, 60, 120])
    options = ["--nitrogen", sheet_path, *LAYOUT_OPTIONS, "--out", tmp_path / "out"]
    assert "N (g/kg)" in get_error_message("plots", directory / "trial.tif", *options)


def test_model_with_missing_array_is_rejected(directory, tmp_path):
    path = shutil.copy(directory / "tree.model", tmp_path / "tree.model")
    with zipfile.ZipFile(directory / "tree.model") as source, zipfile.ZipFile(path, "w") as archive:
        for name in set(source.namelist()) - {"classifier_children.npy"}:
            archive.writestr(name, source.read(name))
    assert "damaged" in get_error_message("predict", path, directory / "field.tif")
