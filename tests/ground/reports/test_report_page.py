"""A flight's metrics from its strips, and the report pages in a real browser."""

import base64
import json
import re

import numpy as np
import pytest
import shapely
from pytest import approx

from edge.core import events
from edge.core.impact_point import Ballistics
from edge.core.reasons import Reason
from ground.reports.flight_map import GRADE_COLOURS
from ground.reports.flight_page import write_report
from ground.reports.flight_statistics import FlightStatistics
from ground.reports.job_export import write_records
from ground.reports.timeline import categorize_reason
from tests.support.browser import CHROMIUM_PATH, launch_chromium
from tests.support.cli import run_cli_ok
from tests.support.core_harness import CoreHarness, make_boom_rig, make_job
from tests.support.journals import INJECTION_TEXT, create_reference_job
from tests.support.paths import STORED

SUMMARY_METADATA = {
    "title": INJECTION_TEXT,
    "what": "A test.",
    "profile": "field",
    "model": {"name": "test"},
    "grader": None,
}
BACKGROUND_RGB = 236, 236, 236


def collect_flight_statistics(harness, duration_s, job=None, commands_sent=False):
    statistics = FlightStatistics(harness.rig, job, commands_sent)
    statistics.start_s = 0.0
    step_core = harness.core.step

    def record_step(now_s, step_events):
        decision = step_core(now_s, step_events)
        statistics.record_step(now_s, step_events, decision, harness.core)
        return decision

    harness.core.step = record_step
    harness.run_for(duration_s)
    harness.core.flush_coverage()
    statistics.set_end_time(harness.now_s)
    return statistics


@pytest.fixture(scope="module")
def crosswind_flight():
    """A wind from the west, and crop only under the two eastern nozzles, from 10 m to 20 m north."""
    job = make_job(shapely.box(-20, -20, 20, 60))
    harness = CoreHarness(make_boom_rig(), crop_m=((10, 20),), job=job)
    harness.wind_m_s = 0, 3
    harness.run_for(0.2)
    drift_m = Ballistics(harness.rig).compute_drift(harness.core.status.pose, harness.core.status.wind).imag
    harness.spray_scores[:, : round((40 + drift_m) / 0.2 + 0.5)] = 0
    harness.view_counts[: round(46 / 0.2)] = 0
    statistics = collect_flight_statistics(harness, 7, job)
    statistics.grades.append(events.Grade(1, 25 - 3j, 2.0, "unknown", 0.1))
    return statistics, drift_m


@pytest.fixture(scope="module")
def pages_directory(tmp_path_factory, crosswind_flight):
    directory = tmp_path_factory.mktemp("pages")
    write_records(create_reference_job(directory / "job"), directory, overwrite=False)
    (directory / "flight").mkdir()
    write_report(
        directory / "flight",
        {**SUMMARY_METADATA, **crosswind_flight[0].compute_metrics(), "warnings": [], "assumptions": []},
        crosswind_flight[0],
    )
    return directory


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM_PATH:
        pytest.skip("needs chromium on the PATH")
    with launch_chromium(tmp_path_factory.mktemp("profile")) as instance:
        yield instance


def project_to_screen(browser, north_m, east_m):
    screen_point = f"new DOMPoint({east_m}, {-north_m}).matrixTransform(document.querySelector('.map').getScreenCTM())"
    return np.array(browser.evaluate_script(f"[{screen_point}.x, {screen_point}.y]"))


def measure_map_scale(browser):
    """Return the scale in pixels per metre, and assert that the scale bar agrees with it."""
    scale = (project_to_screen(browser, 0, 1) - project_to_screen(browser, 0, 0))[0]
    label, bar_px = browser.evaluate_script("[scale.textContent, scale.lastChild.getBoundingClientRect().width]")
    assert bar_px == approx(float(label.split()[0]) * scale, abs=0.6)
    return scale


def sample_colours(browser, *positions):
    """Return the RGB colour on screen at each (north, east) position."""
    browser.get_element_centre(".map")
    points = [project_to_screen(browser, *position).astype(int) for position in positions]
    screenshot = browser.capture_screenshot()
    return [tuple(screenshot[y, x, ::-1].tolist()) for x, y in points]


def test_flight_metrics_count_only_open_nozzles(crosswind_flight):
    summary = crosswind_flight[0].compute_metrics()
    assert summary["sprayed_m2"] == approx(10 * 1.0, rel=0.05)
    assert summary["applied"]["commanded"]["dose_l_ha"] == approx(30, rel=0.05)
    assert summary["applied"]["confirmed"]["volume_l"] is summary["applied"]["measured"]["volume_l"] is None
    # The 2 m boom saw nothing up to 6 m north, and its liquid reached a little beyond 29 m.
    assert summary["applied"]["missed_m2_by_reason"][Reason.GROUND_NOT_SEEN] > 4
    assert summary["saving"]["blanket_m2"] == approx(2 * 23.5, abs=1)
    assert summary["chemical_saved"] == approx(1 - 10 / 47, abs=0.02)


def test_sent_commands_are_confirmed_and_measured():
    job = make_job(shapely.box(-20, -20, 20, 20))
    applied = collect_flight_statistics(
        CoreHarness(make_boom_rig(), job=job), 7, job, commands_sent=True
    ).compute_metrics()["applied"]
    assert applied["confirmed"] == applied["commanded"]
    assert applied["measured"]["volume_l"] == approx(applied["commanded"]["volume_l"], rel=0.01)
    assert applied["margin_m2"] > 2
    assert applied["sprayed_outside_m2"] == 0


def test_version_1_record_retains_its_metrics_and_map(tmp_path):
    run_cli_ok("report", STORED / "record-v1.mcap", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["sprayed_m2"], summary["chemical_saved"], summary["applied"]) == (0.1, approx(0.8, abs=0.01), None)
    assert re.search(r'<path class="open" stroke-width="1.0" d="M', (tmp_path / "report.html").read_text())


def test_planned_closures_are_not_categorized_as_faults():
    assert [categorize_reason(reason).value for reason in (*events.PLANNED_REASONS, Reason.PUMP_STARTING)] == [
        "open",
        *["closed"] * 6,
        "uncertain",
    ]


def test_flight_map_shows_spray_at_its_drifted_position(browser, pages_directory, crosswind_flight):
    browser.open_page(pages_directory / "flight/report.html")
    drift_m = crosswind_flight[1]
    sprayed_rgb, adjacent_rgb = sample_colours(browser, (15, drift_m + 0.7), (15, drift_m - 0.25))
    assert drift_m > 0.5
    assert sprayed_rgb[2] > 240 > 100 > sprayed_rgb[0]
    assert adjacent_rgb == BACKGROUND_RGB
    browser.click_element("[value=nitrogen]")
    assert sample_colours(browser, (25, -3), (15, drift_m + 0.7)) == [
        tuple(bytes.fromhex(GRADE_COLOURS["unknown"][1:])),
        BACKGROUND_RGB,
    ]


def test_layer_controls_toggle_layers(browser, pages_directory):
    browser.open_page(pages_directory / "report.html")
    positions = {
        "overlaps": (10, 11.5),
        "missed": (20, 22),
        "margin": (20, 0.6),
        "uncertain": (13, 17),
        "exclusions": (20, 27),
    }
    visible_colours = sample_colours(browser, *positions.values(), (10, 6))
    assert len({*visible_colours, BACKGROUND_RGB}) == 7
    for name in (*positions, "nothing", "saved"):
        browser.click_element(f"[value={name}]")
    *hidden, spared = sample_colours(browser, *positions.values(), (10, 6), (35, 6))
    assert (set(hidden), np.argmax(spared)) == ({BACKGROUND_RGB}, 1)
    doses = []
    for basis in ("commanded", "confirmed", "measured"):
        browser.click_element(f"[value={basis}]")
        doses.append(sample_colours(browser, (10, 6), (10, 9)))
    assert doses[0][0] == doses[0][1] == doses[1][0] != doses[2][0]
    assert doses[1][1] == (255, 255, 255)


def test_map_pans_and_zooms_by_mouse_buttons_and_keys(browser, pages_directory):
    browser.open_page(pages_directory / "report.html")
    centre = browser.get_element_centre(".map")
    initial_scale = measure_map_scale(browser)
    initial_point = project_to_screen(browser, 30, 5)
    browser.drag_mouse(centre, centre + np.array([50, -20]))
    point = project_to_screen(browser, 30, 5)
    assert point == approx(initial_point + np.array([50, -20]), abs=0.1)
    browser.dispatch_mouse_event("Wheel", point, deltaX=0, deltaY=-600)
    browser.evaluate_script("0")
    assert measure_map_scale(browser) == approx(4 * initial_scale, rel=0.01)
    assert project_to_screen(browser, 30, 5) == approx(point, abs=4)
    for button, zoom in (("#out", 2), ("#in", 4), ("#fit", 1)):
        browser.click_element(button)
        assert measure_map_scale(browser) == approx(zoom * initial_scale, rel=0.01)
    browser.click_element(".map")
    browser.send_command("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    assert project_to_screen(browser, 30, 5) == approx(initial_point - np.array([60, 0]), abs=0.1)
    browser.send_command("Input.dispatchKeyEvent", type="keyDown", key="+")
    assert measure_map_scale(browser) == approx(2 * initial_scale, rel=0.01)
    assert browser.page_errors == []


def test_map_zooms_by_pinch_gesture(browser, pages_directory):
    browser.open_page(pages_directory / "report.html", 360, 740)
    centre = browser.get_element_centre(".map")
    initial_scale = measure_map_scale(browser)
    finger_offset = np.array([30, 0])
    browser.dispatch_touch_event("Start", centre - finger_offset, centre + finger_offset)
    browser.dispatch_touch_event("Move", centre - 3 * finger_offset, centre + 3 * finger_offset)
    browser.dispatch_touch_event("End")
    assert measure_map_scale(browser) == approx(3 * initial_scale, rel=0.02)


@pytest.mark.parametrize("name", ["report.html", "record.html", "flight/report.html"])
def test_page_fits_a_phone_makes_no_request_and_escapes_text(browser, pages_directory, name):
    browser.open_page(pages_directory / name, 360, 740)
    assert browser.evaluate_script("[document.documentElement.scrollWidth, innerWidth]") == [360, 360]
    table_overflow = "[...document.querySelectorAll('.table-container')].map(box => box.scrollWidth - box.clientWidth)"
    assert set(browser.evaluate_script(table_overflow)) == {0}
    assert INJECTION_TEXT in browser.evaluate_script("document.body.innerText")
    assert browser.page_errors == []


def test_content_security_policy_blocks_a_modified_script(browser, pages_directory, tmp_path):
    (tmp_path / "page.html").write_text((pages_directory / "report.html").read_text().replace("<script>", "<script> "))
    browser.open_page(tmp_path / "page.html")
    assert browser.evaluate_script("typeof zoomView") == "undefined"
    assert "Content Security Policy" in str(browser.page_errors)


def test_application_record_prints_on_both_sides_of_one_a4_sheet(browser, pages_directory):
    browser.open_page(pages_directory / "record.html")
    pdf = base64.b64decode(browser.send_command("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"])
    assert len(re.findall(rb"/Type /Page\b", pdf)) in (1, 2)
