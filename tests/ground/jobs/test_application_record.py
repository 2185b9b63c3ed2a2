"""A job's records, from journals whose every figure is known, read back by independent readers."""

import csv
import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path
from pytest import approx

from calibration.geometry.position import to_north_east
from edge.core import events
from edge.core.reasons import Reason
from ground.jobs import as_applied_zones, coverage_status
from ground.jobs.application_record import build_application_record
from ground.reports.job_export import write_records
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.core_harness import HOME, CoreHarness, make_boom_rig, make_job, make_rig
from tests.support.journals import INJECTION_TEXT, JournalBuilder, create_job_directory, create_reference_job

# Positions in the reference job, as metres north and east.
DOSED_POSITION = 10, 6
UNCONFIRMED_POSITION = 10, 10
DOUBLED_POSITION = 10, 11.5
DRY_POSITION = 33, 13
UNCERTAIN_POSITION = 13, 17
NOT_CROP_POSITION = 35, 6


def to_lon_lat(position):
    return HOME.to_lat_lon_deg(complex(*position))[::-1]


def read_features(path):
    """Return (geometry, properties) pairs, as GDAL reads them."""
    metadata, _, geometries, columns = pyogrio.raw.read(path)
    rows = [dict(zip(metadata["fields"], values, strict=True)) for values in zip(*columns, strict=True)]
    return list(zip(shapely.from_wkb(geometries), rows, strict=True))


def find_properties(features, position):
    point = shapely.Point(to_lon_lat(position))
    return next((properties for geometry, properties in features if geometry.contains(point)), None)


@pytest.fixture(scope="module")
def records_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("records")
    result = run_cli_ok("job", "records", create_reference_job(directory / "job").path, "--out", directory / "out")
    assert "Measured    0.0372       34.5      1.28" in result.stdout
    return directory / "out"


@pytest.fixture(scope="module")
def record(records_directory):
    return json.loads((records_directory / "record.json").read_text())


def test_bases_are_separate_and_exclude_dry_and_uncertain_ground(record):
    # 120 m2 + 160 m2 + 80 m2 + 32 m2 at 30 L/ha, of which 20 m2 twice. The meter reads a tenth high, then true.
    total = record["total"]
    assert total["commanded"] == {
        "area_m2": approx(372, abs=0.2),
        "volume_l": 1.176,
        "dose_l_ha": approx(31.6, abs=0.1),
        "product": 23.52,
    }
    assert (total["confirmed"]["area_m2"], total["confirmed"]["volume_l"]) == approx((232, 0.696))
    assert total["measured"]["volume_l"] == approx(1.176 + 0.108)
    assert (total["overlap_m2"], total["dry_m2"], total["dry_l"]) == approx((20, 80, 0.24), abs=0.2)
    assert (total["uncertain_m2"], total["uncertain_l"]) == approx((16 * 2.42, 0.116), rel=0.01)  # 2.42 s unknown
    assert [sortie["commanded"]["volume_l"] for sortie in record["sorties"]] == [1.08, 0.096]
    assert [sortie["whole"] for sortie in record["sorties"]] == [True, False]
    assert (total["start_utc"], total["end_utc"]) == ("2027-01-15T08:00:05+00:00", "2027-01-15T09:00:09+00:00")
    assert (record["version"], record["amended"]) == (2, False)
    assert to_north_east(HOME.to_position(record["latitude_deg"], record["longitude_deg"])) == approx((20, 15), abs=0.1)


def test_saving_excludes_missed_ground(record):
    saving = record["saving"]
    assert (saving["spared_m2"], saving["blanket_m2"], saving["blanket_l_ha"]) == approx((40, 412, 30), abs=0.2)
    assert (saving["share"], saving["volume_l"]) == approx((20 / 412, 0.06), abs=0.001)


def test_csv_escapes_formulas_and_matches_the_json(records_directory, record):
    with (records_directory / "record.csv").open(encoding="utf-8-sig") as file:
        first, _, total = csv.DictReader(file)
    assert (first["customer"], first["operator"], first["crop_code"]) == ("'=1+1", INJECTION_TEXT, "ZEAMX")
    assert (total["sortie"], total["journal_whole"], total["product_unit"]) == ("total", "no", "ml")
    for basis in ("commanded", "confirmed", "measured"):
        assert float(total[f"{basis}_volume_l"]) == record["total"][basis]["volume_l"]


def test_geotiff_bands_are_readable_by_gdal(records_directory):
    with rasterio.open(records_directory / "as-applied.tif") as raster:
        assert raster.descriptions == ("commanded_l_ha", "confirmed_l_ha", "measured_l_ha", "passes", "state")
        values = list(
            raster.sample(
                map(
                    to_lon_lat,
                    (
                        DOSED_POSITION,
                        UNCONFIRMED_POSITION,
                        DOUBLED_POSITION,
                        DRY_POSITION,
                        UNCERTAIN_POSITION,
                        NOT_CROP_POSITION,
                    ),
                )
            )
        )
    expected = [
        (30, 30, 33, 1, 1),
        (30, 0, 33, 1, 2),
        (60, 30, 66, 2, 2),
        (0, 0, 0, 0, 3),
        (*[np.nan] * 3, 0, 4),
        [0] * 5,
    ]
    np.testing.assert_allclose(values, expected, atol=0.02)


@pytest.mark.parametrize("name", ["as-applied.geojson", "as-applied.kml"])
def test_zones_are_readable_by_gdal(records_directory, name):
    zones = read_features(records_directory / name)
    assert all(shape.is_valid for shape, _ in zones)
    assert find_properties(zones, NOT_CROP_POSITION) is None
    names = [
        find_properties(zones, position).get("Name") or find_properties(zones, position)["state"]
        for position in (DOSED_POSITION, UNCONFIRMED_POSITION, DRY_POSITION, UNCERTAIN_POSITION)
    ]
    if name.endswith("kml"):
        assert names == ["30 L/ha commanded", "30 L/ha commanded", "dry", "uncertain"]
    else:
        assert names == ["confirmed", "commanded only", "dry", "uncertain"]
        doses = [
            [find_properties(zones, position)[f"{basis}_l_ha"] for basis in ("commanded", "confirmed", "measured")]
            for position in (DOSED_POSITION, UNCONFIRMED_POSITION, DRY_POSITION)
        ]
        np.testing.assert_allclose(doses, [(30, 30, 33), (30, 0, 33), [np.nan] * 3], atol=0.7)  # means of zones


@pytest.mark.filterwarnings("ignore:Failed to convert value for `Time.type`")
@pytest.mark.parametrize(("basis", "doses"), [("commanded", [30, 30]), ("confirmed", [30, 0]), ("measured", [33, 33])])
def test_isoxml_is_readable_by_an_independent_reader(records_directory, tmp_path, basis, doses):
    with zipfile.ZipFile(records_directory / f"isoxml-{basis}.zip") as archive:
        archive.extractall(tmp_path)
    data, files = isoxml_from_path(tmp_path / "TASKDATA")
    (grid,) = data.tasks[0].grids
    cells = to_numpy_array(files[grid.filename], grid, scale=False).reshape(grid.maximum_row, grid.maximum_column)
    corner = np.array([grid.minimum_east_position, grid.minimum_north_position], float)
    positions = np.array(
        [to_lon_lat(position) for position in (DOSED_POSITION, UNCONFIRMED_POSITION, DRY_POSITION, UNCERTAIN_POSITION)]
    )
    columns, rows = ((positions - corner) / (grid.cell_east_size, grid.cell_north_size)).astype(int).T
    assert cells[rows, columns] / 1e4 == approx([*doses, 0, 0], abs=0.02)
    assert data.tasks[0].designator.startswith(basis.title())
    assert (data.products[0].designator, data.customers[0].last_name) == ("Urea", "=1+1")


def test_patches_distinguish_missed_margin_and_uncertain_ground(records_directory, record):
    patches = read_features(records_directory / "missed.geojson")
    total = record["total"]
    kinds = [
        (find_properties(patches, position)["kind"], find_properties(patches, position)["reason"])
        for position in (DRY_POSITION, (20, 24), (20, 0.5), UNCERTAIN_POSITION)
    ]
    assert kinds[:3] == [("missed", "dry"), ("missed", coverage_status.NOT_FLOWN), ("margin", "safety margin")]
    assert kinds[3][0] == "uncertain"
    assert find_properties(patches, DRY_POSITION)["area_m2"] == approx(
        60, abs=0.5
    )  # the lane beside it covered the rest
    assert [find_properties(patches, position) for position in (DOSED_POSITION, NOT_CROP_POSITION, (20, 27))] == [
        None
    ] * 3
    assert sum(row["area_m2"] for _, row in patches if row["kind"] == "missed") == approx(total["missed_m2"], abs=0.1)
    parts = [total[f"{name}_m2"] for name in ("missed", "margin", "narrow_gaps", "uncertain")]
    assert sum(parts) + record["saving"]["blanket_m2"] == approx(record["allowed_m2"], abs=1)


def test_totals_are_independent_of_the_cell_size(tmp_path, monkeypatch, record):
    monkeypatch.setattr(coverage_status, "MIN_CELL_SIZE_M", 0.7)
    _, coarse = build_application_record(create_reference_job(tmp_path))
    names = "commanded", "confirmed", "measured", "overlap_m2", "dry_m2", "uncertain_m2"
    assert coarse["total"]["pitch_m"] == 0.7
    assert [coarse["total"][name] for name in names] == [record["total"][name] for name in names]
    assert coarse["saving"] == record["saving"]


def test_coarse_zones_preserve_undosed_states_and_warn_of_omitted_patches(tmp_path, monkeypatch):
    monkeypatch.setattr(as_applied_zones, "MAX_VERTEX_COUNT", 20)
    monkeypatch.setattr(as_applied_zones, "MAX_PATCH_COUNT", 0)
    record = write_records(create_reference_job(tmp_path / "job"), tmp_path / "out", overwrite=False)
    zones = read_features(tmp_path / "out/as-applied.geojson")
    assert zones[0][1]["cell_m"] > 1
    assert [find_properties(zones, position)["state"] for position in ((20.1, 11.1), (15, 18.9))] == [
        "dry",
        "uncertain",
    ]
    assert "omits its smallest" in record["warnings"][-1]
    assert [row["kind"] for _, row in read_features(tmp_path / "out/missed.geojson")] == ["uncertain"]


def test_values_are_null_without_flow_clock_or_meter(tmp_path):
    job = make_job(shapely.box(-20, -20, 20, 60), dose=None)
    rig = make_rig(drift="none")
    harness = CoreHarness(rig, job=job)
    builder = JournalBuilder()
    builder.entries = [
        entry for _, decision in harness.run_for(3) for entry in decision.coverage_events
    ] + harness.core.flush_coverage()
    directory = create_job_directory(tmp_path / "job", job)
    builder.write_journal(directory, rig)
    record = write_records(directory, tmp_path / "out", overwrite=False)
    total = record["total"]
    unknown_amounts = dict.fromkeys(("volume_l", "dose_l_ha", "product"))
    assert total["commanded"] == {"area_m2": approx(11, abs=1), **unknown_amounts}
    assert (total["measured"], total["start_utc"]) == ({"area_m2": None, **unknown_amounts}, None)
    assert "unknown,unknown" in (tmp_path / "out/record.csv").read_text()
    assert all(any(part in text for text in record["warnings"]) for part in ("no GPS time", "no flow_l_min"))
    with rasterio.open(tmp_path / "out/as-applied.tif") as raster:
        np.testing.assert_array_equal(next(raster.sample([to_lon_lat((6, 0))])), [np.nan] * 3 + [1, 1])
    assert not list(tmp_path.glob("out/*.zip"))


def test_record_flags_amendments_and_unmetered_sorties(tmp_path):
    job = create_reference_job(tmp_path / "job").job
    directory = create_job_directory(
        tmp_path / "job", job.model_copy(update={"allowed_wkt": shapely.box(5, 0, 30, 40).wkt})
    )
    builder = JournalBuilder()
    builder.add_lane(24, [Reason.CROP] * 4)
    builder.entries = [
        replace(entry, measured_l=None) if isinstance(entry, events.CoverageCheckpoint) else entry
        for entry in builder.entries
    ]
    builder.write_journal(directory, make_boom_rig(8), 1.9e9)
    record = write_records(directory, tmp_path / "out", overwrite=False)
    assert [sortie["as_job_now_stands"] for sortie in record["sorties"]] == [False, False, True]
    assert [sortie["measured"]["volume_l"] for sortie in record["sorties"]] == [1.188, 0.096, None]
    assert (record["total"]["measured"]["volume_l"], record["total"]["sprayed_outside_m2"]) == (None, 0)
    assert record["total"]["treated_outside_present_boundary_m2"] == 30
    assert "amended" in record["warnings"][0]
    assert find_properties(read_features(tmp_path / "out/as-applied.geojson"), DOSED_POSITION)[
        "measured_l_ha"
    ] == approx(33, abs=0.02)
    assert sorted(path.name for path in tmp_path.glob("out/*.zip")) == ["isoxml-commanded.zip", "isoxml-confirmed.zip"]


def test_record_warns_if_nothing_was_sprayed(tmp_path):
    directory = create_job_directory(tmp_path / "job", make_job(shapely.box(0, 0, 20, 20)))
    builder = JournalBuilder()
    builder.add_leak(0.3)
    builder.write_journal(directory, make_boom_rig())
    (directory.path / "sorties/0002-00000000.jsonl").write_text('{"vers')
    record = write_records(directory, tmp_path / "out", overwrite=False)
    assert (record["total"]["commanded"]["volume_l"], record["saving"]["share"]) == (0, None)
    assert record["total"]["missed_m2"] + record["total"]["margin_m2"] == approx(400)
    assert record["warnings"][0] == "Nothing was sprayed."
    assert "0.30 L while no nozzle was open" in record["warnings"][-1]


def test_command_rejects_existing_output_no_sorties_and_duplicate_journals(records_directory, tmp_path):
    assert "--overwrite" in assert_cli_error(
        "job", "records", records_directory.parent / "job", "--out", records_directory
    )
    unflown = create_job_directory(tmp_path / "unflown", make_job(shapely.box(0, 0, 9, 9)))
    assert "no sortie" in assert_cli_error("job", "records", unflown.path, "--out", tmp_path / "out")
    first = create_reference_job(tmp_path / "job").list_journals()[0]
    shutil.copy(first, first.with_stem(f"{first.stem} (1)"))
    assert "copies of one sortie" in assert_cli_error("job", "records", tmp_path / "job", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
