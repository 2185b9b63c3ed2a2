"""The Jobs screen: its API, and one pass through its pages."""

import numpy as np
import pytest
import shapely
from shapely.geometry import mapping

from edge.config.rig_file import save_rig
from edge.job.directory import JobDirectory
from edge.job.geometry import build_no_fly_area
from ground.geo.geotiff import create_geotiff
from ground.geo.mission_files import read_waypoints
from ground.jobs.backdrop import load_backdrop
from sim.scenarios.scenario import BOOM_PRESETS, make_boom_rig, to_lon_lat
from tests.support.console import assert_fits_viewport, make_console, wait_for_task

POLE = {"geometry": mapping(to_lon_lat(shapely.Point(30, 15))), "buffer_m": 4}
DRAFT = {
    "boundary": mapping(to_lon_lat(shapely.box(0, 0, 60, 30))),
    "exclusions": [POLE],
    "settings": {"name": "North #2", "spray": "everywhere", "rate": {"l_ha": 25, "max_l_ha": 40}},
}


@pytest.fixture
def console(tmp_path):
    save_rig(tmp_path / "rig.yaml", make_boom_rig(BOOM_PRESETS["narrow"], 8, 4, 5, False))
    return make_console(tmp_path, rig_path=tmp_path / "rig.yaml")


def write_mosaic(path, image):
    """Write an RGB `image` that is 120 m wide and 90 m high."""
    west, south, east, north = to_lon_lat(shapely.box(0, 0, 120, 90)).bounds
    row_count, column_count, _ = image.shape
    affine = ((east - west) / column_count, 0, west, 0, (south - north) / row_count, north)
    with create_geotiff(path, shape=(row_count, column_count), band_count=3, dtype="uint8", affine=affine) as dataset:
        dataset.write(image.transpose(2, 0, 1))


def test_amended_job_loses_its_plan_and_rejected_draft_changes_nothing(client, console):
    assert client.put("/api/jobs/north", json=DRAFT).status_code == 200
    assert client.put("/api/jobs/north", json=DRAFT).status_code == 409
    task = wait_for_task(client, client.post("/api/jobs/north/missions", json={"height_m": 3, "speed_m_s": 4}))
    assert task["state"] == "done", task["error"]
    assert read_waypoints(console.data.root / "results/north-missions/mission.waypoints")
    assert client.post("/api/jobs/north/missions/1/upload").status_code == 409  # a laptop has no link

    for changes, expected_text in [
        ({"settings": {"rate": {"l_ha": 50, "max_l_ha": 40}}}, "above the label"),
        ({"boundary": {"type": "Polygon"}}, "not a GeoJSON geometry"),
        ({"exclusions": [{**POLE, "buffer_m": -1}]}, "buffer_m"),
    ]:
        response = client.put("/api/jobs/north?overwrite=true", json=DRAFT | changes)
        assert response.status_code == 400
        assert expected_text in response.json()["detail"]
    job = client.get("/api/jobs/north").json()
    assert (job["name"], len(job["plan"]["sorties"]), len(job["no_fly"])) == ("North #2", 1, 1)

    assert client.put("/api/jobs/north?overwrite=true", json=job["draft"] | {"exclusions": []}).status_code == 200
    assert client.get("/api/jobs/north").json()["plan"] is None


def draw_shape(page, tool, fractions):
    """Tap the map at `fractions` of its width and height."""
    page.get_by_role("button", name=tool, exact=True).click()
    canvas = page.locator(".map canvas[role=img]")
    box = canvas.bounding_box()
    for x, y in fractions:
        canvas.click(position={"x": x * box["width"], "y": y * box["height"]})


def test_job_is_drawn_on_mosaic_in_us_units_and_planned(open_page, console, tmp_path):
    write_mosaic(tmp_path / "mosaic.tif", np.full((90, 120, 3), (80, 130, 60), np.uint8))
    page = open_page("jobs/new")
    page.set_default_timeout(180_000)  # the first request starts a process that imports the GIS libraries
    page.get_by_label("Upload mosaic").set_input_files(tmp_path / "mosaic.tif")
    page.get_by_text("Choose what to draw").wait_for()
    draw_shape(page, "Boundary", [(0.15, 0.3), (0.8, 0.3), (0.8, 0.7), (0.15, 0.7)])
    page.get_by_role("button", name="Finish").click()
    draw_shape(page, "Pole", [(0.5, 0.5)])
    page.get_by_label("Job name").fill("<b>North")
    page.get_by_label("Rate, L/ha").fill("25")
    page.get_by_label("Label max").fill("40")
    page.locator("[name=units]").select_option("us")
    page.reload()
    assert float(page.get_by_label("Rate, gal/ac").input_value()) == pytest.approx(2.673, abs=0.001)
    assert_fits_viewport(page)
    page.get_by_role("button", name="Save job").click()
    page.get_by_role("button", name="Plan sorties").click()
    page.get_by_role("heading", name="Download sortie 1").wait_for()
    assert page.locator("h1").inner_text() == "<b>North"
    assert_fits_viewport(page)

    assert load_backdrop(console.data.root / "jobs/<b>North")[1] == pytest.approx(
        to_lon_lat(shapely.box(0, 0, 120, 90)).bounds, abs=1e-6
    )
    job = JobDirectory(console.data.root / "jobs/<b>North").job
    assert (job.units, job.dose.l_ha) == ("us", pytest.approx(25, abs=0.001))
    assert build_no_fly_area(job).area == pytest.approx(np.pi * 5**2, rel=0.02)
