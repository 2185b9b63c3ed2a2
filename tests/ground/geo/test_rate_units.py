"""A prescription's unit is converted if it is known, and is never assumed."""

import json
import shutil

import numpy as np
import pyogrio.raw
import pytest
import shapely

from edge.common.errors import InputError
from ground.geo.feature import Feature
from ground.geo.prescription import read_prescription
from tests.support.map_files import RATE_GRID_OUTLINE, write_features


def read_rate_l_ha(directory, properties, unit=None):
    write_features(directory / "rates.geojson", Feature(RATE_GRID_OUTLINE, properties))
    return read_prescription(directory / "rates.geojson", unit=unit).range_l_ha[0]


def write_deere_export(directory, column, unit_by_name):
    directory.mkdir()
    geometries = shapely.to_wkb([RATE_GRID_OUTLINE])
    rates = np.array([10.0])
    pyogrio.raw.write(directory / "Mix.shp", geometries, [rates], [column], geometry_type="Polygon", crs="EPSG:4326")
    attributes = [{"Name": name, "Unit": unit} for name, unit in unit_by_name.items()]
    (directory / "Mix-Deere-Metadata.json").write_text(json.dumps({"DataAttributes": attributes}))
    return directory


@pytest.mark.parametrize(
    ("label", "expected_l_ha"),
    [
        ("L/mu", 150),
        ("mL/mu", 0.15),
        ("升/亩", 150),
        ("л/га", 10),  # noqa: RUF001
        ("cc/ha", 0.01),
        ("hl/ha", 1000),
        ("L ha-1", 10),
        ("gal/A", 93.54),
        ("imp gal/ac", 112.34),
        ("[m3]1ha-1", 10_000),
        ("floz1ac-1", 0.7308),
    ],
)
def test_known_unit_is_converted(tmp_path, label, expected_l_ha):
    for properties in ({f"rate ({label})": 10}, {"rate": 10, "unit": label}, {"rate": 10, "TargetRateUOM": label}):
        assert read_rate_l_ha(tmp_path, properties) == pytest.approx(expected_l_ha, rel=1e-4)


@pytest.mark.parametrize("label", ["", "L/rai", "L/a", "L/10a", "L/100 m2", "0.1 l/ha", "l/ha x100", "l/ha/m", "lph"])
def test_unknown_or_missing_unit_is_rejected_until_stated(tmp_path, label):
    for properties in ({f"rate {label}": 10}, {"rate": 10, "unit": label}):
        with pytest.raises(InputError, match=r"unclear.*unit: UNIT"):
            read_rate_l_ha(tmp_path, properties)
        assert read_rate_l_ha(tmp_path, properties, "ml/ha") == pytest.approx(0.01)


@pytest.mark.parametrize("label", ["%", "pct", "L/min", "gal1min-1", "GPM", "g/mu", "lb1ac-1"])
def test_other_quantity_is_rejected_even_if_l_ha_is_stated(tmp_path, label):
    for properties in ({f"rate ({label})": 10}, {"rate": 10, "unit": label}):
        with pytest.raises(InputError, match="Convert them to L/ha"):
            read_rate_l_ha(tmp_path, properties, "l/ha")


@pytest.mark.parametrize(("column", "name"), [("TargetRate", "TargetRate"), ("AppliedRat", "AppliedRate")])
def test_sidecar_unit_is_converted_in_every_container(tmp_path, column, name):
    directory = write_deere_export(tmp_path / "export", column, {"Elevation": "ft", name: "gal1ac-1"})
    for path in (directory, directory / "Mix.shp", shutil.make_archive(directory, "zip", tmp_path, "export")):
        assert read_prescription(path, column).range_l_ha[0] == pytest.approx(93.54, rel=1e-4)
        with pytest.raises(InputError, match="states gal/ac, not l/ha"):
            read_prescription(path, column, "l/ha")


def test_sidecar_of_another_shapefile_is_ignored(tmp_path):
    directory = write_deere_export(tmp_path / "export", "TargetRate", {"TargetRate": "gal1ac-1"})
    (directory / "Mix-Deere-Metadata.json").rename(directory / "Premix-Deere-Metadata.json")
    with pytest.raises(InputError, match="missing"):
        read_prescription(directory)


@pytest.mark.parametrize("properties", [{"rate_oz_ac": 10, "unit": "l/ha"}, {"rate": 10, "unit": "thousand l/ha"}])
def test_contradicted_or_multiplied_unit_is_rejected(tmp_path, properties):
    with pytest.raises(InputError, match="State it in the job"):
        read_rate_l_ha(tmp_path, properties)


def test_invalid_sidecar_is_named(tmp_path):
    directory = write_deere_export(tmp_path / "export", "TargetRate", {None: "gal1ac-1"})
    with pytest.raises(InputError, match=r"mix-deere-metadata\.json, which is invalid"):
        read_prescription(directory)
