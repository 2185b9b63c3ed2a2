"""The no-fly area of new and of stored jobs."""

import math

import pytest
import shapely
from pytest import approx

from edge.job.directory import JobDirectory
from edge.job.geometry import build_no_fly_area, build_outline
from ground.jobs.prepare import prepare_job
from tests.support.job_specs import DEFAULT_FIELD, write_job_spec
from tests.support.paths import STORED


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Its origin is (50, 30) of the maps, to within a metre."""
    directory = tmp_path_factory.mktemp("geometry")
    overrides = {
        "boundary": {"file": "field.geojson", "buffer_m": 3},
        "exclusions": [{"file": "poles.geojson", "buffer_m": 5}, {"file": "pond.geojson", "overfly": True}],
    }
    maps = {
        "field": DEFAULT_FIELD - shapely.box(48, 28, 52, 32),
        "poles": shapely.MultiPoint([(20, 30), (80, 1), (120, 30)]),
        "pond": shapely.box(65, 25, 75, 35),
    }
    return prepare_job(write_job_spec(directory, overrides, **maps), directory / "job", False)


def test_exclusions_and_holes_are_no_fly_unless_marked(job):
    no_fly_area = build_no_fly_area(job)
    assert shapely.contains_xy(no_fly_area, [-30, 30, 70, 0], [4.9, -29, 0, 4.9]).all()
    assert not shapely.contains_xy(no_fly_area, 20, 0)
    assert not shapely.contains_xy(shapely.from_wkt(job.allowed_wkt), 20, 0)
    assert build_outline(job).area == approx(6000, abs=1)


def test_a_version_1_job_recovers_its_exclusions_but_not_its_boundary_buffer(job):
    no_fly_area = build_no_fly_area(job.model_copy(update={"version": 1, "exclusions": ()}))
    assert shapely.contains_xy(no_fly_area, [-30, 30, 20, 0], [4.9, -29, 0, 4.9]).all()
    assert not shapely.contains_xy(no_fly_area, [-49, 0, 49], [0, 29, 29]).any()


def test_the_stored_job_recovers_its_well():
    assert build_no_fly_area(JobDirectory(STORED / "job-v1").job).area == approx(4 * math.pi, rel=0.01)
