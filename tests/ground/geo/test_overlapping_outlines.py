"""The field's area where partfields overlap, or a recorded lap continues past its start."""

import numpy as np
import pytest
import shapely

from edge.common.errors import InputError
from ground.geo.boundary import read_boundary
from ground.geo.feature import compute_area_ha, compute_metres_per_degree
from tests.support.map_files import write_document

ORIGIN = shapely.Point(15.3, 47.2)
SQUARE_M = shapely.LinearRing([(0, 0), (100, 0), (100, 100), (0, 100)])


def to_degrees(points_m):
    return np.asarray(points_m) / compute_metres_per_degree(ORIGIN) + ORIGIN.coords[0]


def format_partfield(name, outline_m):
    points = "".join(f'<PNT A="2" C="{lat}" D="{lon}"/>' for lon, lat in to_degrees(shapely.get_coordinates(outline_m)))
    return f'<PFD A="PFD-{name}" C="{name}"><PLN A="1"><LSG A="1">{points}</LSG></PLN></PFD>'


@pytest.mark.parametrize("other_bounds_m", [(1, 1, 101, 101), (-200, 0, 95, 300), (20, 20, 60, 60)])
def test_other_partfield_is_not_an_exclusion(tmp_path, other_bounds_m):
    partfields = format_partfield("other", shapely.box(*other_bounds_m)) + format_partfield("north", SQUARE_M)
    (tmp_path / "TASKDATA.XML").write_text(f"<ISO11783_TaskData>{partfields}</ISO11783_TaskData>")
    boundary = read_boundary(tmp_path, "north")
    assert compute_area_ha(boundary.field) == pytest.approx(1, rel=1e-3)
    assert not boundary.exclusions
    assert "'other'" in boundary.notes[0]


@pytest.mark.parametrize("form", ["line", "polygon", "reversed polygon"])
@pytest.mark.parametrize("overrun_m", [20, 60, 150, 290])
@pytest.mark.parametrize("seed", range(4))
def test_lap_past_its_start_encloses_the_field_once(tmp_path, form, overrun_m, seed):
    generator = np.random.default_rng(seed)
    distances_m = np.arange(0, 400 + overrun_m, 5) + 5 * generator.integers(80)
    points_m = shapely.get_coordinates(shapely.line_interpolate_point(SQUARE_M, distances_m % 400))
    points_m[80:] += generator.uniform(-1.5, 1.5, 2) + generator.uniform(-0.5, 0.5, points_m[80:].shape)
    geometry = (shapely.LineString if form == "line" else shapely.Polygon)(to_degrees(points_m))
    geometry = geometry.reverse() if form == "reversed polygon" else geometry
    write_document(tmp_path / "lap.geojson", shapely.to_geojson(geometry))
    assert compute_area_ha(read_boundary(tmp_path / "lap.geojson").field) == pytest.approx(1, rel=0.005)


def test_track_that_leaves_the_lap_after_its_start_is_rejected(tmp_path):
    points_m = [(0, 0), (100, 0), (100, 100), (0, 100), (0, 1), (60, -40), (60, 40)]
    write_document(tmp_path / "lap.geojson", shapely.to_geojson(shapely.Polygon(to_degrees(points_m))))
    with pytest.raises(InputError, match="crosses itself"):
        read_boundary(tmp_path / "lap.geojson")
