"""Retracting coverage, and journals that are missing."""

import shutil

import numpy as np
import pytest
import shapely
from pytest import approx

from edge.common.errors import InputError
from edge.core.reasons import Reason
from edge.job.directory import JobDirectory
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.application_record import build_application_record
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.retract import CoverageSelection, retract_coverage
from ground.reports.job_export import write_records
from tests.support.cli import run_cli_ok
from tests.support.core_harness import HOME, make_boom_rig
from tests.support.journals import INJECTION_TEXT, JournalBuilder, create_reference_job, load_core_coverage
from tests.support.paths import STORED

# North + east * 1j: twice in lane 1, in lane 2, in lane 3, and in sortie 2's lane and its uncertain end.
PROBES = np.array([5 + 6j, 25 + 6j, 5 + 10j, 5 + 13j, 5 + 17j, 13 + 17j])


@pytest.fixture
def job_directory(tmp_path):
    return create_reference_job(tmp_path / "job")


def write_area(path, west_m, south_m, east_m, north_m):
    corners = *HOME.to_lat_lon_deg(complex(south_m, west_m))[::-1], *HOME.to_lat_lon_deg(complex(north_m, east_m))[::-1]
    write_geojson(path, [Feature(shapely.box(*corners))])
    return path


def find_ground_to_treat(job_directory):
    """Return the indices of the probes to treat, on which the aircraft and the mission planner must agree."""
    progress = load_coverage_status(job_directory)
    planned = np.flatnonzero(progress.compute_missed_mask()[progress.grid.find_cells(PROBES)]).tolist()
    assert np.flatnonzero(~load_core_coverage(job_directory).is_sprayed(PROBES)).tolist() == planned
    return planned


@pytest.mark.parametrize(
    ("selection", "expected_probes", "expected_m2"),
    [
        ({"sorties": ["2"]}, [4, 5], 32 + 16 * 2.42),
        ({"sorties": ["0001"]}, [0, 1, 2, 3], 340),
        ({"from_utc": "2027-01-15T08:00:10Z", "to_utc": "2027-01-15T09:00:15+01:00"}, [1], 40),
        ({"from_utc": "2027-01-15T08:30"}, [4, 5], 32 + 16 * 2.42),
        ({"area_path": (4, 1, 8, 9)}, [0], 32),
        ({"area_path": (12, 1, 20, 9), "sorties": ["1"]}, [3], 24),
    ],
)
def test_retracted_ground_is_treated_again(job_directory, tmp_path, selection, expected_probes, expected_m2):
    assert find_ground_to_treat(job_directory) == []
    if "area_path" in selection:
        selection = {**selection, "area_path": write_area(tmp_path / "area.geojson", *selection["area_path"])}
    retraction = retract_coverage(job_directory, CoverageSelection(**selection), "Blocked filter")
    assert retraction["area_m2"] == approx(expected_m2, abs=0.5)
    assert find_ground_to_treat(job_directory) == expected_probes
    assert job_directory.is_replaced()


def test_a_retraction_is_in_the_record_and_changes_no_journal(job_directory, tmp_path):
    journals = [path.read_bytes() for path in job_directory.list_journals()]
    measured_l = build_application_record(job_directory)[1]["total"]["measured"]["volume_l"]
    result = run_cli_ok("job", "retract", job_directory.path, "--sortie", 1, "--reason", INJECTION_TEXT)
    assert "Retracted 340" in result.stdout
    assert [path.read_bytes() for path in job_directory.list_journals()] == journals
    record = write_records(JobDirectory(job_directory.path), tmp_path / "out", overwrite=False)
    (retraction,) = record["retractions"]
    assert (retraction["reason"], retraction["volume_l"]) == (INJECTION_TEXT, 1.08)
    total = record["total"]
    assert (total["commanded"]["area_m2"], total["commanded"]["volume_l"]) == approx((32, 0.096), abs=0.01)
    assert (total["measured"]["volume_l"], total["measured"]["dose_l_ha"]) == approx((measured_l, 30), rel=0.01)
    assert total["missed_m2_by_reason"]["retracted"] > 300
    page = (tmp_path / "out" / "record.html").read_text()
    assert "was retracted" in page
    assert "<img src=x" not in page


def test_a_retraction_does_not_apply_to_later_spraying(job_directory, tmp_path):
    area_path = write_area(tmp_path / "area.geojson", 4, 1, 8, 9)
    retract_coverage(job_directory, CoverageSelection(area_path=area_path), "Rain")
    builder = JournalBuilder()
    builder.add_lane(6, [Reason.CROP] * 5)
    builder.write_journal(job_directory, make_boom_rig(8), 1.9e9)
    assert find_ground_to_treat(job_directory) == []
    retract_coverage(job_directory, CoverageSelection(area_path=area_path), "Rain again")
    retractions = build_application_record(job_directory)[1]["retractions"]
    assert [[sortie[:4] for sortie in entry["sorties"]] for entry in retractions] == [["0001"], ["0003"]]


@pytest.mark.parametrize(
    ("selection", "reason", "message"),
    [
        ({}, "Rain", "No ground is selected"),
        ({"sorties": ["1"]}, " ", "--reason"),
        ({"sorties": ["7"]}, "Rain", "matches 0 sorties"),
        ({"from_utc": "yesterday"}, "Rain", "is not a time"),
        ({"from_utc": "2030-01-01"}, "Rain", "no sprayed ground"),
    ],
)
def test_an_invalid_retraction_is_rejected_and_stores_nothing(job_directory, selection, reason, message):
    with pytest.raises(InputError, match=message):
        retract_coverage(job_directory, CoverageSelection(**selection), reason)
    assert job_directory.load_retractions() == []


def test_coverage_in_a_version_1_journal_can_be_retracted(tmp_path):
    job_directory = JobDirectory(shutil.copytree(STORED / "job-v1", tmp_path / "job"))
    assert retract_coverage(job_directory, CoverageSelection(sorties=["1"]), "Rain")["volume_l"] == 0.047
    assert not (load_coverage_status(job_directory).passes > 0).any()


@pytest.mark.parametrize(("journal_index", "has_index"), [(0, True), (1, True), (0, False)])
def test_a_missing_journal_stops_the_job_until_its_loss_is_accepted(job_directory, journal_index, has_index):
    number = f"{journal_index + 1:04d}"
    retract_coverage(job_directory, CoverageSelection(from_utc="2027-01-15T08:00:10"), "Only a part")
    job_directory.list_journals()[journal_index].unlink()
    if not has_index:
        (job_directory.path / "sorties.txt").unlink()
    for load in (load_coverage_status, load_core_coverage):
        with pytest.raises(InputError, match=f"sortie {number}.* is missing"):
            load(job_directory)
    retract_coverage(job_directory, CoverageSelection(sorties=[number]), "Card lost")
    assert set(find_ground_to_treat(job_directory)) >= ({4, 5} if journal_index else {0, 1, 2, 3})
    record = build_application_record(job_directory)[1]
    assert [sortie_id[:4] for sortie_id in record["missing_sorties"]] == [number]
    assert any("journal is missing" in warning for warning in record["warnings"])
    JournalBuilder().write_journal(job_directory, make_boom_rig())
    assert job_directory.list_journals()[-1].name.startswith("0003-")


def test_a_journal_that_was_copied_as_an_empty_file_is_missing(job_directory):
    job_directory.list_journals()[1].write_bytes(b"")
    with pytest.raises(InputError, match=r"sortie 0002.* is missing"):
        load_coverage_status(job_directory)


def test_the_loss_of_every_journal_is_detected(job_directory):
    shutil.rmtree(job_directory.path / "sorties")
    with pytest.raises(InputError, match="is missing"):
        load_core_coverage(job_directory)
