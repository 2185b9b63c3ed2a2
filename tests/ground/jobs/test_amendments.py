"""Amending a job never moves or relabels what it has sprayed."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
import yaml
from pytest import approx

from edge.common.errors import InputError
from edge.core.reasons import Reason
from edge.job.directory import JobDirectory
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.application_record import build_application_record
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.prepare import prepare_job
from ground.reports.job_export import write_records
from sim.scenarios.scenario import to_lon_lat
from tests.support.core_harness import make_boom_rig
from tests.support.journals import JournalBuilder, load_core_coverage
from tests.support.paths import STORED

FIELD = shapely.box(0, 0, 40, 60)
DISTANT_FIELD = shapely.box(550, 0, 590, 60)


def write_spec(path, field=FIELD, **details):
    write_geojson(path.with_suffix(".geojson"), [Feature(to_lon_lat(field))])
    path.write_text(yaml.safe_dump({"boundary": path.with_suffix(".geojson").name, "record": details}))
    return path


def save_revision(tmp_path, field=FIELD, name="job", **details):
    prepare_job(write_spec(tmp_path / "spec.yaml", field, **details), tmp_path / name, overwrite=True)
    return JobDirectory(tmp_path / name)


def spray_lane(directory, east_m=0):
    """Spray 40 m², northward from the job's origin."""
    builder = JournalBuilder()
    builder.add_lane(east_m, [Reason.CROP] * 5)
    builder.write_journal(directory, make_boom_rig(8), 1.8e9)


@pytest.mark.parametrize("revision_state", ["archived", "version 1", "lost"])
def test_another_field_is_rejected(tmp_path, revision_state):
    directory = save_revision(tmp_path)
    spray_lane(directory)
    if revision_state != "archived":
        next(directory.path.glob("sorties/job-*.json")).unlink()
    if revision_state == "lost":
        (directory.path / "job.json").write_text("{")
    content = (directory.path / "job.json").read_bytes()
    with pytest.raises(InputError, match="already been sprayed on another field"):
        save_revision(tmp_path, DISTANT_FIELD)
    assert (directory.path / "job.json").read_bytes() == content


@pytest.mark.parametrize("field", [DISTANT_FIELD, shapely.box(200_000, 0, 200_040, 60)])
def test_a_job_that_has_sprayed_nothing_may_change_its_field_and_product(tmp_path, field):
    JournalBuilder().write_journal(save_revision(tmp_path, product="Urea"), make_boom_rig())
    directory = save_revision(tmp_path, field, product="Copper")
    spray_lane(directory)
    assert build_application_record(directory)[1]["product"] == "Copper"
    assert load_core_coverage(directory).is_sprayed(np.array([1 + 0j])).all()


@pytest.mark.parametrize(
    ("field", "product", "message"), [(DISTANT_FIELD, "Urea", "another field"), (FIELD, "Copper", "another product")]
)
def test_journals_copied_into_another_application_are_rejected(tmp_path, field, product, message):
    spray_lane(save_revision(tmp_path, product="Urea"))
    other = save_revision(tmp_path, field, name="other", product=product)
    shutil.copytree(tmp_path / "job" / "sorties", other.path / "sorties")
    for load in (load_coverage_status, build_application_record):
        with pytest.raises(InputError, match=message):
            load(other)


def test_a_later_product_or_a_changed_detail_is_not_given_to_earlier_sorties(tmp_path):
    spray_lane(save_revision(tmp_path, operator="Ann", customer="Farm"))
    directory = save_revision(tmp_path, product="Urea", product_per_l=10, operator="Bo", customer="Farm")
    record = build_application_record(directory)[1]
    assert (record["product"], record["operator"], record["total"]["commanded"]["product"]) == (None, "Ann", None)

    spray_lane(directory, east_m=6)
    record = write_records(directory, tmp_path / "out", overwrite=False)
    with (tmp_path / "out" / "record.csv").open(encoding="utf-8-sig") as file:
        rows = [
            (row["product"], row["operator"], row["customer"], row["commanded_product"]) for row in csv.DictReader(file)
        ]
    assert rows == [("", "Ann", "Farm", ""), ("Urea", "Bo", "Farm", "1.2"), ("", "", "Farm", "")]
    assert any("differ in product: not stated in sortie 0001" in warning for warning in record["warnings"])


def test_each_sortie_is_measured_against_its_flown_boundary(tmp_path):
    spray_lane(save_revision(tmp_path), east_m=20)  # half of it is outside
    record = build_application_record(save_revision(tmp_path, shapely.box(0, 0, 70, 60)))[1]
    assert record["total"]["sprayed_outside_m2"] == approx(20, abs=0.5)
    assert record["total"]["treated_outside_present_boundary_m2"] == 0
    assert (record["sorties"][0]["flown_with"]["field_m2"], record["field_m2"]) == approx((2400, 4200), abs=1)


def test_a_version_1_job_retains_its_details_when_amended(tmp_path):
    job = JobDirectory(shutil.copytree(STORED / "job-v1", tmp_path / "job")).job
    field = shapely.transform(
        shapely.from_wkt(job.field_wkt),
        job.origin.unproject_points,
    )
    spec_path = write_spec(tmp_path / "spec.yaml", product="Water", operator="Named later")
    write_geojson(tmp_path / "spec.geojson", [Feature(field)])
    prepare_job(spec_path, tmp_path / "job", overwrite=True)
    record = build_application_record(JobDirectory(tmp_path / "job"))[1]
    assert (record["operator"], record["rate"]["max_l_ha"]) == ("Named later", 36)
    assert record["sorties"][0]["details_added_later"] == ["operator"]
    assert record["total"]["confirmed"]["area_m2"] == 18.8


@pytest.mark.parametrize("overwrite", [False, True])
def test_concurrent_saves_leave_one_valid_job(tmp_path, overwrite):
    spec_paths = [write_spec(tmp_path / f"spec-{index}.yaml", place="x" * 20 * index) for index in range(8)]
    with ThreadPoolExecutor(len(spec_paths)) as executor:
        futures = [executor.submit(prepare_job, path, tmp_path / "job", overwrite) for path in spec_paths]
    saved_jobs = [future.result() for future in futures if not isinstance(future.exception(), InputError)]
    assert len(saved_jobs) == (len(spec_paths) if overwrite else 1)
    assert JobDirectory(tmp_path / "job").job in saved_jobs
