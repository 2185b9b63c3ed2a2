"""Files exported by other programs, checked against the areas that they declare and against independent readers."""

import json
import re
import zipfile

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path
from pymavlink import mavwp

from edge.common.errors import InputError
from ground.geo.boundary import read_boundary
from ground.geo.feature import compute_area_ha
from ground.geo.grid import Grid
from ground.geo.mission_files import read_plan, read_waypoints, write_plan
from ground.geo.prescription import read_prescription
from ground.geo.summary import summarize_map_file

MULTI_FIELD_EXPORT = "isoxml/2021-04-09T15_33_26_taskdata.zip"


@pytest.fixture
def sample_directory(shared_directory):
    return shared_directory / "data/files"


def compute_geodesic_area_ha(lon_lat_deg):
    signed_area_m2, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*np.transpose(lon_lat_deg))
    return abs(signed_area_m2) / 1e4


@pytest.mark.parametrize(
    ("file_name", "declared_ha"),
    [
        ("boundaries/aoi.shp", 2.271),
        ("isoxml/task_with_grid.zip", 243.783),
        ("isoxml/v3/grid_type_2", 1.747),
        ("isoxml/v3/onesoil_demo/TASKDATA.XML", 57.2698),
        ("isoxml/v4/cnh_export", 0.3629),
        ("isoxml/v4/farmdoc/field_export", 6.4104),
        ("isoxml/v4/farmdoc/fertilizer_map_2", 1.7137),
    ],
)
def test_field_area_matches_declared_area(sample_directory, file_name, declared_ha):
    assert summarize_map_file(sample_directory / file_name)["area_ha"] == pytest.approx(declared_ha, rel=0.003)


def test_each_partfield_area_matches_declared_area(sample_directory):
    path = sample_directory / MULTI_FIELD_EXPORT
    with zipfile.ZipFile(path) as archive:
        partfields_xml = archive.read("TASKDATA/PFD00000.XML").decode()
    partfields = re.findall(r'<PFD A="PFD\d".* C="(.*?)" D="(\d+)"', partfields_xml)
    assert len(partfields) == 9
    actual_m2 = [compute_area_ha(read_boundary(path, name).field) * 1e4 for name, _ in partfields]
    assert actual_m2[:8] == pytest.approx([int(declared_m2) for _, declared_m2 in partfields[:8]], rel=0.01)
    # The last partfield's interior ring is stored as a separate polygon, and crosses the boundary.
    assert 6745 - 455 < actual_m2[8] < 6745 - 100


@pytest.mark.parametrize("file_name", ["flightarea.kml", "cofly_map_data.geojson"])
def test_outline_area_matches_geodesic_area(sample_directory, file_name):
    path = sample_directory / "boundaries" / file_name
    vertices = np.array(re.findall(r"([\d.]{8,}), ?([\d.]{8,})", path.read_text()), float)
    assert summarize_map_file(path)["area_ha"] == pytest.approx(compute_geodesic_area_ha(vertices), rel=1e-3)


@pytest.mark.parametrize(
    "stem", ["tutdata_qgc_survey", "qgroundcontrol_sample_with_survey", "qgroundcontrol_sample_with_structured_scan"]
)
def test_survey_area_matches_geodesic_area(sample_directory, stem):
    path = sample_directory / f"missions/{stem}.plan"
    vertices = np.fliplr(json.loads(path.read_text())["mission"]["items"][1]["polygon"])
    assert summarize_map_file(path)["area_ha"] == pytest.approx(compute_geodesic_area_ha(vertices), rel=1e-3)


def test_shapefile_area_matches_projected_area(sample_directory):
    path = sample_directory / "boundaries/plots_1.shp"
    _, _, geometries, _ = pyogrio.raw.read(path)
    projected_area_m2 = shapely.union_all(shapely.from_wkb(geometries)).area
    assert summarize_map_file(path)["area_ha"] == pytest.approx(projected_area_m2 / 1e4, rel=1e-3)


@pytest.mark.filterwarnings("ignore:Failed to convert value for `Point.type`")
@pytest.mark.parametrize(("export_name", "task_index"), [("grid_type_2", 0), ("onesoil_demo", 1)])
def test_grid_rates_match_isoxml_library(sample_directory, export_name, task_index):
    directory = sample_directory / "isoxml/v3" / export_name
    taskdata, binary_files = isoxml_from_path(directory)
    (reference,) = taskdata.tasks[task_index].grids
    grid = Grid(
        north_deg=float(reference.minimum_north_position) + reference.maximum_row * reference.cell_north_size,
        west_deg=float(reference.minimum_east_position),
        lat_step_deg=reference.cell_north_size,
        lon_step_deg=reference.cell_east_size,
        row_count=reference.maximum_row,
        column_count=reference.maximum_column,
    )
    rates_l_ha = read_prescription(directory).sample_rates(grid)
    assert np.allclose(rates_l_ha, to_numpy_array(binary_files[reference.filename], reference)[::-1] * 1e-4)
    # The rates align with the field boundary, and would not if the rows were flipped.
    is_in_field = grid.rasterize_areas([read_boundary(directory).field], [1]) == 1
    assert np.mean((rates_l_ha > 0) == is_in_field) > 0.9 > np.mean((rates_l_ha[::-1] > 0) == is_in_field)


@pytest.mark.parametrize("field_name", [None, "border"])
def test_prescription_zones_inside_boundary_are_not_exclusions(sample_directory, field_name):
    path = sample_directory / "boundaries/app_map_vector.geojson"
    boundary = read_boundary(path, field_name)
    assert boundary.exclusions == []
    assert boundary.field.area == pytest.approx(read_prescription(path, unit="l/ha").outline.area, rel=0.05)


def test_vector_prescription_has_expected_rates_at_sample_points(sample_directory):
    prescription = read_prescription(sample_directory / "boundaries/app_map_vector.geojson", unit="l/ha")
    positions_deg = [(48.1258, 15.1452), (48.1267, 15.1477), (48.1263, 15.1473), (48.127, 15.145)]
    rates_l_ha = [prescription.sample_rates(Grid(*position, 1e-7, 1e-7, 1, 1))[0, 0] for position in positions_deg]
    assert np.array_equal(rates_l_ha, [10, 20, 30, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("read_file", "file_name", "expected_message"),
    [
        (read_boundary, MULTI_FIELD_EXPORT, "several fields"),
        (read_boundary, "missions/qgroundcontrol_sample.plan", "contains no area"),
        (read_prescription, MULTI_FIELD_EXPORT, "no task with rates"),
        (read_prescription, "isoxml/task_with_grid.zip", "mass per area"),
        (read_prescription, "isoxml/v4/farmdoc/fertilizer_map_2", "NAC 27 N: mass per area"),
    ],
)
def test_unsuitable_file_is_rejected_with_cause(sample_directory, read_file, file_name, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_file(sample_directory / file_name)


@pytest.mark.parametrize(
    "file_name", ["MAVLINK_waypoints.txt", "TopOfTheWorldShort.waypoints", "jump_tags_calibrate_agl.waypoints"]
)
def test_waypoints_match_pymavlink(sample_directory, file_name):
    path = sample_directory / "missions" / file_name
    loader = mavwp.MAVWPLoader()
    loader.load(str(path))
    expected = [(item.command, item.frame, item.param2, item.x, item.y, item.z) for item in loader.wpoints[1:]]
    actual = [
        (item.command, item.frame, item.params[1], item.lat_deg, item.lon_deg, item.height_m)
        for item in read_waypoints(path)
    ]
    assert actual == expected
    assert "contains no area" in summarize_map_file(path)["not_a_boundary"]


def test_written_plan_matches_qgroundcontrol_structure(sample_directory, tmp_path):
    reference_path = sample_directory / "missions/qgroundcontrol_sample.plan"
    expected = json.loads(reference_path.read_text())
    write_plan(tmp_path / "a.plan", (47, 8), read_plan(reference_path), 5)
    actual = json.loads((tmp_path / "a.plan").read_text())
    assert actual.keys() == expected.keys()
    assert expected["mission"].keys() - actual["mission"].keys() == {"globalPlanAltitudeMode"}
    assert actual["mission"]["items"][0].items() <= expected["mission"]["items"][0].items()
