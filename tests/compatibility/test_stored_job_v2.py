"""A version 2 job with a version 2 journal, and the record that was written from them. Never regenerate them."""

import json

from edge.job.directory import JobDirectory
from edge.job.geometry import build_no_fly_area
from ground.jobs.application_record import build_application_record
from tests.support.paths import STORED

# The version of Sprayline, and wording, may change.
UNSTABLE_KEYS = {"sprayline", "warnings", "basis"}


def assert_contains(actual, expected, path="record"):
    """`actual` may have gained keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - UNSTABLE_KEYS:
            assert_contains(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{path}[{index}]")
    else:
        assert actual == expected, path


def test_the_job_retains_its_restrictions():
    job = JobDirectory(STORED / "job-v2").job
    assert [exclusion.overfly for exclusion in job.exclusions] == [False, True]
    assert round(build_no_fly_area(job).area) == 13
    assert (job.sensitive_areas[0].name, round(job.sensitive_areas[0].downwind_buffer_m, 3)) == ("stream", 9.144)


def test_the_journal_still_gives_the_stored_record():
    record = build_application_record(JobDirectory(STORED / "job-v2"))[1]
    stored_record = json.loads((STORED / "application-record-v2.json").read_text())
    assert (
        stored_record["alarms"] and stored_record["sorties"][0]["passes"] and stored_record["total"]["uncommanded_m2"]
    )
    assert_contains(json.loads(json.dumps(record)), stored_record)
