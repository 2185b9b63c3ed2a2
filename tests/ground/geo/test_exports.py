"""Exported files, checked with independent readers and by reading them back."""

import zipfile
from datetime import datetime, timezone

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path
from numpy.testing import assert_array_equal
from pymavlink import mavwp

from firmware_bridge.mission import MissionCommand
from ground.geo.boundary import read_boundary
from ground.geo.exports import TaskDetails, write_geotiff, write_isoxml, write_kml
from ground.geo.feature import Feature
from ground.geo.mission_files import read_plan, read_waypoints, write_plan, write_waypoints
from ground.geo.prescription import read_prescription
from tests.support.map_files import RATE_GRID, RATE_GRID_OUTLINE, WEST_COLUMN_OUTLINE

RATES_L_HA = np.array([[10, 20.5, np.nan], [0, 40, 50]], np.float32)


def test_geotiff_export_is_readable_by_rasterio_and_round_trips(tmp_path):
    path = tmp_path / "a.tif"
    write_geotiff(path, RATE_GRID, {"passes": np.ones(RATE_GRID.shape), "dose_l_ha": RATES_L_HA})
    with rasterio.open(path) as dataset:
        assert [values.tolist() for values in dataset.sample([(15.003, 48.0015)])] == [[1, 20.5]]
        assert np.isnan(dataset.nodata)
    assert_array_equal(read_prescription(path).sample_rates(RATE_GRID), RATES_L_HA)
    assert_array_equal(read_prescription(path, "1", "l/ha").sample_rates(RATE_GRID), 1)


@pytest.mark.filterwarnings("ignore:Failed to convert value for `Time.type`")
def test_isoxml_export_is_readable_by_isoxml_library_and_round_trips(tmp_path):
    field = RATE_GRID_OUTLINE.difference(shapely.box(15.001, 48.0005, 15.002, 48.001))
    details = TaskDetails(
        start=datetime(2025, 5, 1, 8, tzinfo=timezone.utc),
        stop=datetime(2025, 5, 1, 9, tzinfo=timezone.utc),
        customer='Hö & "<B>"',
        worker="W",
        product="P" * 40,
    )
    path = tmp_path / "a.zip"
    write_isoxml(path, RATE_GRID, RATES_L_HA, field, details)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path)

    taskdata, binary_files = isoxml_from_path(tmp_path / "TASKDATA")
    (task,) = taskdata.tasks
    (grid,) = task.grids
    assert taskdata.customers[0].last_name == details.customer
    assert taskdata.products[0].designator == "P" * 32
    assert task.status.name == "Completed"
    assert task.times[0].stop.to_datetime() == details.stop
    assert task.treatment_zones[0].process_data_variables[0].process_data_ddi == b"\0\2"
    assert (grid.minimum_north_position, grid.minimum_east_position, grid.cell_east_size) == (48, 15, 0.002)
    assert (to_numpy_array(binary_files[grid.filename], grid) / 10_000).tolist() == [[0, 40, 50], [10, 20.5, 0]]
    rings = taskdata.partfields[0].polygons[0].line_strings
    assert [ring.type.name for ring in rings] == ["PolygonExterior", "PolygonInterior"]

    assert read_boundary(path).field.equals(field)
    assert_array_equal(read_prescription(path).sample_rates(RATE_GRID), np.nan_to_num(RATES_L_HA))


def test_kml_export_is_readable_by_gdal_and_round_trips(tmp_path):
    polygon_with_hole = RATE_GRID_OUTLINE.difference(shapely.box(15.0012, 48.0006, 15.002, 48.001))
    features = [
        Feature(polygon_with_hole, {"dose": 1}, "A & B\0"),
        Feature(WEST_COLUMN_OUTLINE, {"dose": 9}, "<img>"),
        Feature(WEST_COLUMN_OUTLINE.centroid),
    ]
    path = tmp_path / "a.kml"
    write_kml(path, features, colour_by="dose", colours={9: "#112233"})
    metadata, _, geometries, columns = pyogrio.raw.read(path)
    names = columns[list(metadata["fields"]).index("Name")].tolist()
    assert names[:2] == ["A & B ", "&lt;img&gt;"]
    assert shapely.from_wkb(geometries[0]).equals(polygon_with_hole)
    assert len(geometries) == 3
    assert "<color>b0332211</color>" in path.read_text()
    assert_array_equal(read_prescription(path, unit="l/ha").sample_rates(RATE_GRID), np.ones(RATE_GRID.shape))


def test_mission_export_is_readable_by_pymavlink_and_round_trips(tmp_path):
    takeoff = MissionCommand(22, height_m=3)
    change_speed = MissionCommand(178, params=(1, 4.5, -1, 0))
    waypoint = MissionCommand(16, -35.3629591, 149.1647941, 3.5, frame=10)
    return_to_launch = MissionCommand(20)
    items = [takeoff, change_speed, waypoint, return_to_launch]
    write_waypoints(tmp_path / "a.waypoints", (-35.36, 149.16), items)
    write_plan(tmp_path / "a.plan", (-35.36, 149.16), items, 4.5)
    loader = mavwp.MAVWPLoader()
    loader.load(str(tmp_path / "a.waypoints"))
    assert [(item.command, item.frame) for item in loader.wpoints] == [(16, 0), (22, 3), (178, 3), (16, 10), (20, 3)]
    assert (loader.wp(0).x, loader.wp(2).param2, loader.wp(3).y, loader.wp(3).z) == (-35.36, 4.5, 149.1647941, 3.5)
    assert read_waypoints(tmp_path / "a.waypoints") == read_plan(tmp_path / "a.plan") == items
