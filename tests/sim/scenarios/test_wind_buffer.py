"""One simulated sortie beside a sensitive area, from its droplets to its record."""

import pytest
from pytest import approx

from edge.core.reasons import Reason
from edge.job.directory import JobDirectory
from ground.jobs.application_record import build_application_record
from ground.jobs.coverage_status import load_coverage_status
from sim.scenarios.wind_buffer import run_wind_buffer_job

SEED = 1
LULL_SEED = 198  # the true wind falls below 1 m/s while the estimate is 1.8 m/s


@pytest.fixture(scope="module")
def flown_job(tmp_path_factory):
    directory = tmp_path_factory.mktemp("buffer")
    return run_wind_buffer_job(SEED, directory), JobDirectory(directory)


def test_droplets_land_near_the_area_only_while_it_is_upwind(flown_job):
    result, _ = flown_job
    assert result.nearby_droplet_count > 1000
    assert result.buffer_droplet_count == 0


def test_droplets_land_in_the_buffer_if_the_job_omits_the_area(tmp_path):
    assert run_wind_buffer_job(0, tmp_path, declares_area=False).buffer_droplet_count > 1000


def test_no_droplet_lands_in_the_buffer_when_the_wind_dies_before_its_estimate_does(tmp_path):
    result = run_wind_buffer_job(LULL_SEED, tmp_path)
    assert result.droplet_count > 1000
    assert result.buffer_droplet_count == 0


def test_the_strip_that_was_left_is_still_to_do(flown_job):
    _, directory = flown_job
    status = load_coverage_status(directory)
    left_mask = status.compute_untreated_mask(Reason.DOWNWIND_BUFFER) & status.allowed_mask
    assert status.compute_pending_mask()[left_mask].all()
    record = build_application_record(directory)[1]
    assert record["total"]["missed_m2_by_reason"][Reason.DOWNWIND_BUFFER] > 30
    assert any("still to be sprayed" in warning for warning in record["warnings"])
    passes = record["sorties"][0]["passes"]
    assert [entry["course_deg"] for entry in passes] == approx([90, 270, 90], abs=3)
