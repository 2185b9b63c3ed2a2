"""Teaching with a brush: the API, and the screen in Chromium."""

import base64
import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from models.spray.serialization import load_classifier
from tests.support.console import assert_fits_viewport, wait_for_task
from tests.support.weeds import LEAF_BGR, render_weeds

IMAGE_PATH = "uploads/<b>plot.png"
SPRAY_STROKE = {"brush": "spray", "radius": 0.03, "points": [[0.1, 0.1], [0.1, 0.6], [0.4, 0.6]]}
NON_SPRAY_STROKE = {"brush": "non-spray", "radius": 0.03, "points": [[0.9, 0.1], [0.9, 0.6], [0.6, 0.6]]}


@pytest.fixture(autouse=True)
def stored_image(console):
    """8 m by 6 m, with crop in its left half."""
    image = np.hstack([render_weeds((300, 200), [], soil_bgr=LEAF_BGR)[0], render_weeds((300, 200), [])[0]])
    cv2.imwrite(str(console.data.resolve_path(IMAGE_PATH)), image)


def make_painting(*strokes, path=IMAGE_PATH, gsd_m=0.02, **settings):
    return {"images": [{"path": path, "gsd_m": gsd_m, "strokes": strokes}], **settings}


def request_preview(client, painting):
    return client.post("/api/teach/preview", json={"painting": painting, "image_index": 0, "view": [0, 0, 1, 0.75]})


def test_strokes_give_a_preview_and_a_saved_model(client, console):
    eraser = NON_SPRAY_STROKE | {"brush": "erase", "radius": 0.05}
    for strokes in ([SPRAY_STROKE], [SPRAY_STROKE, NON_SPRAY_STROKE, eraser]):
        preview = request_preview(client, make_painting(*strokes)).json()
        assert preview["overlay"] is None and "non-spray" in preview["hint"]

    painting = make_painting(SPRAY_STROKE, NON_SPRAY_STROKE)
    preview = request_preview(client, painting).json()
    png = np.frombuffer(base64.b64decode(preview["overlay"].partition(",")[2]), np.uint8)
    overlay = cv2.imdecode(png, cv2.IMREAD_UNCHANGED)
    crop_quarter, _, _, soil_quarter = np.array_split(overlay, 4, axis=1)
    assert preview["bounds"] == pytest.approx([0, 0, 1, 0.75])
    assert (crop_quarter[..., 2] == 0).mean() > 0.9 and crop_quarter[..., 3].mean() > 80
    assert soil_quarter[..., 3].mean() < 10

    request = {"painting": painting | {"sensitivity": 0.6}, "name": "plot"}
    assert wait_for_task(client, client.post("/api/teach/models", json=request))["state"] == "done"
    assert load_classifier(console.data.resolve_path("models/plot.model")).spot is None
    assert client.post("/api/teach/models", json=request).status_code == 409

    for invalid_painting, expected_message in [
        (painting | {"sensitivity": 2}, "from 0 to 1"),
        (make_painting(SPRAY_STROKE, NON_SPRAY_STROKE, gsd_m=None), "does not record its scale"),
        (make_painting(path="uploads/../password"), "cannot be a file name"),
    ]:
        response = request_preview(client, invalid_painting)
        assert response.status_code == 400 and expected_message in response.json()["detail"]


def test_model_of_strokes_on_identical_ground_is_not_saved(client, console):
    rows = [0.2, 0.35, 0.5, 0.65]
    cv2.imwrite(str(console.data.resolve_path(IMAGE_PATH)), render_weeds((300, 400), [])[0][:1].repeat(300, axis=0))
    strokes = [
        {"brush": brush, "radius": 0.03, "points": [[0.1, y], [0.9, y]]}
        for y, brush in zip(rows, ["spray", "non-spray"] * 2, strict=True)
    ]
    response = client.post("/api/teach/models", json={"painting": make_painting(*strokes), "name": "plot"})
    assert "was not saved" in wait_for_task(client, response)["error"]
    assert not console.data.resolve_path("models/plot.model").exists()


def test_rehearsal_reports_area_and_litres(client, console, rendered_flight, spray_model_paths):
    sources = {
        "uploads/flight.mp4": rendered_flight.video_path,
        "uploads/flight.tlog": rendered_flight.log_path,
        "uploads/rig.yaml": rendered_flight.rig_path,
        "models/farm.model": spray_model_paths["field"],
    }
    for path, source in sources.items():
        console.data.resolve_path(path).write_bytes(source.read_bytes())
    files = client.get("/api/teach/files").json()
    request = {"flight": files["flights"][0], "log": files["logs"][0], "model": files["models"][0], "rate_l_ha": 200}
    request["first_frame_boot_s"] = rendered_flight.first_frame_boot_s
    result = wait_for_task(client, client.post("/api/teach/rehearsals", json=request))["result"]
    summary = client.get("/api/files/results/rehearsal-1/summary.json").json()
    assert result["sprayed_m2"] == summary["sprayed_m2"] > 1
    assert result["litres"] == pytest.approx(summary["sprayed_m2"] * 0.02)
    assert client.get(f"/api/files/{result['report']}").status_code == 200


def test_painting_survives_a_lost_connection_and_a_reload(open_page, console):
    page = open_page("teach", "phone")
    status = page.locator(".teach-status")
    page.get_by_role("combobox", name="Image").select_option(IMAGE_PATH)
    expect(status).to_contain_text("scale", timeout=30_000)
    page.get_by_label("Scale").fill("2")
    page.get_by_label("Scale").blur()

    def paint_stroke(tool, x_fraction):
        page.get_by_role("button", name=tool, exact=True).click()
        box = page.locator(".teach-stage canvas").bounding_box()
        page.mouse.move(box["x"] + x_fraction * box["width"], box["y"] + 0.3 * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + x_fraction * box["width"], box["y"] + 0.7 * box["height"], steps=4)
        page.mouse.up()

    paint_stroke("Spray", 0.25)
    page.context.set_offline(True)
    paint_stroke("Don\u2019t spray", 0.75)
    expect(status).to_contain_text("No connection")
    page.context.set_offline(False)
    page.reload()
    expect(status).to_contain_text(re.compile(r"^[345]\d% spray"), timeout=30_000)
    page.get_by_role("button", name="Undo").click()
    expect(status).to_contain_text("Paint some non-spray")
    page.get_by_role("button", name="Redo").click()
    page.get_by_label("Name").fill("plot")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved plot.model")).to_be_visible(timeout=30_000)
    assert load_classifier(console.data.resolve_path("models/plot.model")).profile == "field"
    assert_fits_viewport(page)
