"""A US job with a tank mix and a sensitive area, whose details are completed after the flight."""

import csv
import json
import zipfile

import pyogrio.raw
import pytest
import shapely
from pytest import approx

from edge.common.errors import InputError
from edge.core.events import Decision, StatedWind
from edge.core.reasons import Reason
from edge.job.directory import JobDirectory
from edge.job.journal_writer import JournalWriter
from edge.recording.schema import ControlStep
from firmware_bridge import events as telemetry
from ground.jobs.prepare import prepare_job
from tests.support.core_harness import make_boom_rig
from tests.support.job_specs import write_job_spec
from tests.support.journals import JournalBuilder
from tests.support.training import invoke_cli

MAPS = {"field": shapely.box(0, 0, 20, 30), "stream": shapely.LineString([(22, -10), (22, 40)])}
SETTINGS = {
    "rate": {"gal_ac": 3.2, "max_gal_ac": 4},
    "sensitive_areas": [{"file": "stream.geojson", "downwind_buffer_ft": 30}],
}
FIRST_PRODUCT = {"name": "Fungicide A", "authorisation": "100-1", "per_l": 20, "unit": "ml"}
SECOND_PRODUCT = {"name": "Boron B", "per_gal": 2, "unit": "oz"}
LATER_DETAILS = {
    "growth_stage": "BBCH 65",
    "parcel_id": "DEBY-1234",
    "target_pest": "Tar spot",
    "certificate": "C-778",
    "customer_address": "1 Zoë Lane",
    "aircraft": "N123SL",
    "type_of_use": "Agricultural area",
    "remarks": "Dew until nine",
}


def fly_lane(directory):
    """Spray 40 m² with 0.12 L, north from the field's centre, at 3 m and 4 m/s in 3 m/s of wind from the east."""
    builder = JournalBuilder()
    builder.add_lane(0, [Reason.CROP] * 5)
    events = (
        telemetry.WallTime(0, 1.8e9),
        telemetry.Heartbeat(0, True, "AUTO", False),
        telemetry.Attitude(0, (0, 0, 0), (0, 0, 0)),
        telemetry.Position(0, *directory.job.origin_deg, 9, (4, 0, 0)),
        telemetry.RangefinderReading(0, 3),
        StatedWind((0, -3), 1000),
    )
    decision = Decision(False, "", False, None, 0, coverage_events=tuple(builder.entries))
    journal = JournalWriter(directory, make_boom_rig(8), "flight-1.mcap")
    journal.write_step(ControlStep(builder.entries[-1].at_s, events, decision, False, 0, 1, 0))
    journal.close(control_ended=True)


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("details")
    path = write_job_spec(directory, SETTINGS | {"record": {"products": [FIRST_PRODUCT, SECOND_PRODUCT]}}, **MAPS)
    output = invoke_cli("job", "new", path, "--out", directory / "job").stdout
    assert "Field: 0.15 ac" in output and "29.93 L/ha = 3.2 gal/ac" in output and "stream: 30 ft" in output
    fly_lane(JobDirectory(directory / "job"))
    details = {
        "products": [FIRST_PRODUCT, SECOND_PRODUCT | {"authorisation": "200-2"}],
        "time_zone": "America/Chicago",
        "reentry_interval_h": 12,
        "preharvest_interval_days": 7,
        **LATER_DETAILS,
    }
    prepare_job(write_job_spec(directory, SETTINGS | {"record": details}, **MAPS), directory / "job", overwrite=True)
    assert "Dose gal/ac" in invoke_cli("job", "records", directory / "job", "--out", directory / "out").stdout
    return directory


@pytest.fixture(scope="module")
def record(directory):
    return json.loads((directory / "out" / "record.json").read_text())


@pytest.mark.parametrize("name", ["record.json", "record.csv", "record.html", "report.html"])
def test_later_details_reach_each_record(directory, name):
    text = (directory / "out" / name).read_text("utf-8").replace("\\u00eb", "ë")
    assert [value for value in (*LATER_DETAILS.values(), "Fungicide A", "200-2") if value not in text] == []


def test_later_details_are_marked_and_reach_isoxml(directory, record):
    assert set(LATER_DETAILS) < set(record["sorties"][0]["details_added_later"])
    with zipfile.ZipFile(directory / "out" / "isoxml-commanded.zip") as archive:
        task_text = archive.read("TASKDATA/TASKDATA.XML").decode()
    assert all(text in task_text for text in ("C-778", "DEBY-1234", "Fungicide A + Boron B"))


def test_each_product_has_its_amount_and_rate(directory):
    first, second = (row for row in read_rows(directory / "out" / "products.csv") if row["sortie"] == "total")
    assert (first["name"], float(first["commanded"]), float(first["per_ha"])) == ("Fungicide A", 2.4, 600)
    assert (second["unit"], second["authorisation"]) == ("oz", "200-2")
    assert float(second["per_ac"]) == approx(2 * 3.2072, rel=1e-4)  # 30 L/ha is 3.2072 gal/ac


def test_times_are_local_and_amounts_are_also_in_us_units(record):
    total = record["total"]
    assert (total["start_utc"], total["start_local"]) == ("2027-01-15T08:00:05+00:00", "2027-01-15T02:00:05-06:00")
    assert (total["reentry_from_local"][:16], total["harvest_from_local"][:10]) == ("2027-01-15T14:00", "2027-01-22")
    assert total["us_units"]["commanded"] == {"area_ac": 0.0099, "volume_gal": 0.032, "dose_gal_ac": 3.207}


def test_the_pass_has_its_wind_and_distance(directory):
    (row,) = read_rows(directory / "out" / "passes.csv")
    names = "course_deg", "height_m", "speed_m_s", "wind_m_s", "wind_from_deg", "sensitive_area_bearing_deg"
    assert [float(row[name]) for name in names] == [0, 3, 4, 3, 90, 90]
    assert (row["wind_source"], row["sensitive_area_name"]) == ("operator", "stream")
    assert 9.85 <= float(row["sensitive_area_distance_m"]) <= 10


def test_the_shapefile_is_readable_by_gdal(directory):
    metadata, _, geometries, values = pyogrio.raw.read(directory / "out" / "as-applied.shp")
    columns = dict(zip(metadata["fields"], values, strict=True))
    assert (metadata["crs"], len(geometries)) == ("EPSG:4326", 1)
    assert (columns["rate_l_ha"][0], columns["rate_gpa"][0], columns["parcel_id"][0]) == (30, 3.207, "DEBY-1234")


def test_inspect_shows_the_rates_and_what_is_left(directory, tmp_path):
    summary = json.loads(invoke_cli("inspect", directory / "job", "--json").stdout)
    progress = summary["progress"]
    assert (summary["rates_l_ha"], summary["details"]["growth_stage"]) == (approx([29.9327]), "BBCH 65")
    assert progress["treated_m2"] + progress["remaining_m2"] + progress["margin_m2"] == approx(600, abs=3)
    assert progress["remaining_l"] == approx(progress["remaining_m2"] * 29.93e-4, abs=0.01)
    prepare_job(write_job_spec(tmp_path, SETTINGS, **MAPS), tmp_path / "job", False)
    progress = json.loads(invoke_cli("inspect", tmp_path / "job", "--json").stdout)["progress"]
    assert (progress["completed_fraction"], progress["remaining_m2"]) == (0, approx(600, abs=3))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"rate": {"gal_ac": 5, "max_gal_ac": 4}}, "5 gal/ac is above the label's max_gal_ac"),
        ({"rate": {"gal_ac": 4, "max_l_ha": 30}}, "37.4158 L/ha is above"),
        ({"rate": {"gal_ac": 2, "l_ha": 2, "max_l_ha": 30}}, "one setting in two units"),
        ({"rate": {"gal_ac": 2, "max_gal_ac": 4, "by_grade": {"low": 3}}}, "use by_grade_gal_ac"),
        ({"rate": {"ml_ha": 2, "max_l_ha": 30}}, "convert the value"),
        ({"boundary": {"file": "field.geojson", "buffer_yd": 2}}, "convert the value"),
        ({"sensitive_areas": "field.geojson"}, "downwind_buffer_m"),
        ({"record": {"products": [{"name": "A", "per_gal": 2}]}}, "needs a unit"),
        ({"record": {"products": [{"name": "A", "authorization": "1"}]}}, "Did you mean authorisation"),
        ({"record": {"product": "A", "products": [{"name": "B"}]}}, "whole tank mix"),
        ({"record": {"time_zone": "Chicago"}}, "America/Chicago"),
    ],
)
def test_ambiguous_settings_are_rejected(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        prepare_job(write_job_spec(tmp_path, overrides), tmp_path / "job", False)


def test_a_truncated_authorisation_in_a_tank_mix_is_rejected(tmp_path):
    path = write_job_spec(tmp_path)
    path.write_text(path.read_text() + "record:\n  products:\n  - name: A\n    authorisation: EPA Reg #100-1\n")
    with pytest.raises(InputError, match="would be truncated"):
        prepare_job(path, tmp_path / "job", False)
