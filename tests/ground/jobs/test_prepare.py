"""Creating a job from its YAML file and map files."""

import numpy as np
import pytest
import shapely

from edge.common.errors import InputError
from edge.job.directory import JobDirectory
from ground.jobs.prepare import prepare_job
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.job_specs import DEFAULT_FIELD, write_job_spec


def test_holes_and_buffers_are_subtracted_from_the_field(tmp_path):
    overrides = {
        "boundary": {"file": "field.geojson", "buffer_m": 2},
        "exclusions": [{"file": "well.geojson", "buffer_m": 10}],
    }
    path = write_job_spec(
        tmp_path, overrides, field=DEFAULT_FIELD - shapely.box(10, 10, 20, 20), well=shapely.Point(60, 30)
    )
    result = run_cli_ok("job", "new", path, "--out", tmp_path / "job")
    assert "Field: 0.59 ha" in result.stdout and "authorisation" in result.stderr
    allowed = shapely.from_wkt(JobDirectory(tmp_path / "job").job.allowed_wkt)
    assert allowed.area == pytest.approx(96 * 56 - (100 + 80 + 4 * np.pi) - 100 * np.pi, rel=0.002)
    assert "--overwrite" in assert_cli_error("job", "new", path, "--out", tmp_path / "job")


@pytest.mark.parametrize(
    ("overrides", "maps", "message"),
    [
        ({"boundry": "x"}, {}, "Did you mean boundary"),
        ({"rate": {"l_ha": 41, "max_l_ha": 40}}, {}, "41 L/ha is above the label's"),
        ({"rate": {"l_ha": 30}}, {}, "max_l_ha is missing"),
        ({"rate": {"by_grade": {"low": 30}, "max_l_ha": 40}}, {}, "base rate"),
        ({}, {"field": shapely.Polygon([(0, 0), (99, 60), (99, 0), (0, 60)])}, "cross"),
        ({}, {"field": shapely.box(0, 0, 12_000, 50)}, "12 km across"),
        ({"exclusions": "ditch.geojson"}, {"ditch": shapely.LineString([(0, 0), (9, 9)])}, "buffer_m"),
        ({"exclusions": "pond.geojson"}, {"pond": shapely.box(9e4, 0, 9e4 + 9, 9)}, "90 km from the field"),
        ({"exclusions": "pond.geojson"}, {"pond": DEFAULT_FIELD.buffer(1)}, "leave nothing"),
        ({}, {"field": [(DEFAULT_FIELD, {}), (shapely.Point(9, 9), {"name": "well"})]}, "buffer_m"),
        ({"exclusions": "gone.kml"}, {}, "gone.kml"),
        (
            {"rate": {"prescription": "rx.geojson", "max_l_ha": 40}},
            {"rx": [(DEFAULT_FIELD, {"rate_l_ha": 400})]},
            "up to 400 L/ha",
        ),
        (
            {"rate": {"prescription": "rx.geojson", "max_l_ha": 40}},
            {"rx": [(shapely.box(200, 0, 300, 60), {"rate_l_ha": 30})]},
            "nothing inside the field",
        ),
    ],
)
def test_invalid_spec_is_rejected_and_writes_nothing(tmp_path, overrides, maps, message):
    with pytest.raises(InputError, match=message):
        prepare_job(write_job_spec(tmp_path, overrides, **maps), tmp_path / "job", False)
    assert not (tmp_path / "job").exists()
