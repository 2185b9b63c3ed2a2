"""One working day in Chromium, against the real `serve` and `fly` and the built-in autopilot.

The tests share one aircraft. Each first lands or launches it as it needs.
"""

import json
import os
import shutil
import signal
import time
from contextlib import ExitStack

import cv2
import httpx2
import numpy as np
import pytest
from playwright.sync_api import expect

from edge.core.events import OperatorAction, OperatorStop
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from sim.sitl.console_process import ConsoleProcess
from sim.sitl.demo_aircraft import DemoAircraft
from sim.sitl.demo_files import write_demo_files
from sim.sitl.worker import wait_until
from tests.support.console import assert_fits_viewport, open_signed_in_page, wait_for_task
from tests.support.live import list_record_paths

pytestmark = pytest.mark.realtime
TIMEOUT_S = 30
TASK_TIMEOUT_S = 120
POLL_INTERVAL_S = 0.1
expect.set_options(timeout=TIMEOUT_S * 1000)


class WorkingDay(ExitStack):
    def start_processes(self, browser, directory, model_path):
        self.aircraft = self.enter_context(DemoAircraft())
        self.aircraft.start_aircraft(directory, write_demo_files(directory, model_path))
        self.harness = self.aircraft.harness
        self.station = self.harness.station
        self.server = ConsoleProcess(self.harness)
        self.server.start_server()
        self.callback(self.server.kill_server)
        headers = {"Authorization": f"Bearer {self.server.password}"}
        self.client = self.enter_context(
            httpx2.Client(base_url=self.server.url, headers=headers, timeout=TIMEOUT_S, trust_env=False)
        )
        self.open_page = lambda screen, device="phone": open_signed_in_page(
            browser, self.server.url, self.server.password, screen, device
        )

    def get_aircraft_status(self):
        time.sleep(POLL_INTERVAL_S)
        return self.client.get("/api/status").json()["aircraft"] or {}

    def get_live_status(self):
        return self.get_aircraft_status().get("live") or {}

    def wait_for_status(self, **expected):
        assert wait_until(lambda: self.get_live_status().items() >= expected.items(), TIMEOUT_S), self.get_live_status()

    def read_actions(self):
        lines = (self.harness.directory / "console-actions.jsonl").read_text().splitlines()
        return [json.loads(line)["action"] for line in lines]

    def land_aircraft(self):
        if self.station.is_armed:
            self.aircraft.land_in_place()
        self.wait_for_status(reason="disarmed", has_heartbeat=True)

    def start_spraying(self):
        if not self.station.is_armed:
            self.wait_for_status(reason="disarmed")
            self.aircraft.take_off()
        assert self.harness.wait_until_spraying(TIMEOUT_S), self.get_live_status()


@pytest.fixture(scope="module")
def day(browser, tmp_path_factory, spray_model_paths):
    with WorkingDay() as working_day:
        working_day.start_processes(browser, tmp_path_factory.mktemp("day"), spray_model_paths["field"])
        yield working_day


def test_statements_and_selection_reach_fly(day):
    day.land_aircraft()
    name = "<img src=x onerror=alert(1)>.model"
    shutil.copy(day.harness.directory / "models/demo.model", day.harness.directory / "models" / name)
    with day.open_page("prepare") as page:
        page.get_by_label("Speed, m/s").fill("0.5")
        page.reload()
        expect(page.get_by_label("Speed, m/s")).to_have_value("0.5")
        page.get_by_label("From, degrees").fill("270")
        page.get_by_role("button", name="State the wind").click()
        page.get_by_label("Litres in the tank").fill("9")
        page.get_by_role("button", name="State the level").click()
        day.wait_for_status(wind={"speed_m_s": 0.5, "from_deg": 270}, tank_l=9)
        page.locator("select[name=model]").select_option(label=name)
        page.get_by_role("button", name="Use these").click()
        expect(page.locator(".toast")).to_contain_text("loading the job")
        assert wait_until(lambda: day.get_aircraft_status()["model"].endswith(name), TIMEOUT_S)
        assert_fits_viewport(page)
    day.land_aircraft()
    response = day.client.put("/api/selection", json={"job": "jobs/demo", "model": None})
    assert "There is no spray model" in response.json()["detail"]
    assert day.client.delete("/api/files/jobs/demo").status_code == 409


def test_preflight_borrows_the_link_and_returns_it(day):
    day.land_aircraft()
    results = {
        result["subject"]: result for result in wait_for_task(day.client, day.client.post("/api/preflight"))["result"]
    }
    assert results["rig"]["status"] == results["wind"]["status"] == "PASS"
    assert "new frames a second" in results["camera"]["detail"]
    day.land_aircraft()


def test_priming_ends_when_the_phone_goes_away(day):
    day.land_aircraft()
    level_l = day.get_live_status()["tank_l"]
    edge_count = len(day.station.edges_s)
    with day.open_page("prepare") as page:
        expect(page.get_by_role("button", name="Use these")).to_be_visible()  # this form moves the prime button
        page.locator("#prime").hover()
        with page.expect_response("**/api/prime"):
            page.mouse.down()
        page.evaluate("for (const endMs = Date.now() + 900; Date.now() < endMs; );")  # as on a busy phone
        assert wait_until(lambda: len(day.station.edges_s) > edge_count, TIMEOUT_S), page.inner_text("#toasts")
        day.harness.wait_until_spraying(1)
        page.context.set_offline(True)
        offline_s = time.monotonic()
        assert wait_until(lambda: not day.station.is_valve_open, TIMEOUT_S)
        assert day.station.edges_s[-1] - offline_s < 1
        expect(page.get_by_text("Nothing here is live")).to_be_visible()
    day.land_aircraft()
    assert level_l - 0.2 < day.get_live_status()["tank_l"] < level_l


@pytest.mark.parametrize("device", ["phone", "desktop"])
def test_fly_screen_shows_the_flight(day, device):
    with day.open_page("fly", device) as page:
        day.start_spraying()
        expect(page.locator(".camera")).not_to_have_class("camera stale")
        expect(page.locator(".nozzles li")).to_have_count(4)
        expect(page.locator(".metrics")).to_contain_text("Linked")
        page.wait_for_selector(".nozzles .open")
        page.wait_for_selector(".map:not([data-strip-index='1'])[data-strip-index]")
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        assert_fits_viewport(page)


def test_frame_marks_targets_and_snapshot_has_a_scale(day):
    day.start_spraying()
    image = cv2.imdecode(np.frombuffer(day.client.get("/api/frame").content, np.uint8), cv2.IMREAD_COLOR).astype(int)
    assert np.mean(image[..., 0] > image[..., 2] + 60) > 0.01
    assert day.client.get("/api/coverage").json()["strips"]
    assert 0.01 < day.client.post("/api/snapshots").json()["gsd_m"] < 0.02


def test_changes_are_rejected_while_armed(day):
    day.start_spraying()
    operations = "PUT wind", "PUT tank", "PUT selection", "POST prime", "POST preflight", "POST shutdown", "DELETE stop"
    for operation in (*operations, "PUT files/uploads/a", "DELETE files/uploads/farm.tif"):
        method, path = operation.split()
        response = day.client.request(method, f"/api/{path}")
        assert response.status_code == 409
        assert "is armed" in response.json()["detail"]


def test_server_faults_leave_control_alone_and_stop_is_latched(day):
    day.start_spraying()
    pids = day.harness.read_worker_pids()
    with day.open_page("fly") as page, day.server.connect_slow_clients():
        expect(page.locator(".metrics")).to_contain_text("Linked")
        day.server.process.send_signal(signal.SIGSTOP)
        expect(page.locator(".spray-state")).to_contain_text("No connection", timeout=3000)
        expect(page.locator(".camera")).to_have_class("camera stale")
        expect(page.locator(".metrics")).not_to_contain_text("Linked")
        day.start_spraying()
        day.server.kill_server()
        day.start_spraying()
        assert day.harness.read_worker_pids() == pids
        page.locator("#stop").tap()
        expect(page.get_by_text("Stop not delivered yet")).to_be_visible()
        day.server.start_server()
        expect(page.get_by_text("Spraying is stopped. Disarm")).to_be_visible()
    assert wait_until(lambda: not day.station.is_valve_open, 0.5)
    edge_count = len(day.station.edges_s)

    os.kill(pids["control"], signal.SIGKILL)
    assert wait_until(lambda: day.harness.read_worker_pids().get("control") not in (None, pids["control"]), TIMEOUT_S)
    day.wait_for_status(reason="operator stop", is_armed=True)
    day.server.kill_server()
    day.harness.stop_fly()
    day.harness.start_fly(
        ["--model", day.harness.directory / "models/demo.model", "--job", day.harness.directory / "jobs/demo"]
    )
    day.harness.cycle_switch()
    assert day.station.has_received_text("stopped from the console", time.monotonic() - 2)
    day.aircraft.land_in_place()
    day.server.start_server()
    day.wait_for_status(reason="operator stop", is_armed=False, has_heartbeat=True)
    assert len(day.station.edges_s) == edge_count
    assert day.client.delete("/api/stop").status_code == 204
    day.wait_for_status(reason="disarmed")

    entries = (entry for path in list_record_paths(day.harness)[:-1] for entry in FlightRecord(path))
    events = [event for entry in entries if isinstance(entry, ControlStep) for event in entry.events]
    assert OperatorStop(True) in events
    assert OperatorAction("Stopped spraying") in events
    assert day.read_actions()[-2:] == ["Stopped spraying", "Released the stop"]


def test_sortie_is_sent_while_disarmed_and_rejected_while_armed(day):
    day.land_aircraft()
    with day.open_page("jobs/view/demo", "desktop") as page:
        page.set_default_timeout(TASK_TIMEOUT_S * 1000)
        page.get_by_label("Height, m", exact=True).fill("4")  # the autopilot's present mission is at 5 m
        page.get_by_role("button", name="At the aircraft").click()
        page.get_by_role("button", name="Plan sorties").click()

        def send_sortie():
            page.get_by_role("button", name="Send sortie 1 to the autopilot").click()
            page.get_by_role("button", name="Replace").click()

        send_sortie()
        assert "is on the autopilot" in page.locator(".notice[role=status]").inner_text()
        actions = day.read_actions()
        assert actions[-2:] == [f"{verb} sortie 1 of demo to the autopilot" for verb in ("Began sending", "Sent")]
        day.start_spraying()
        assert wait_until(lambda: day.get_live_status().get("height_m") == pytest.approx(4, abs=0.05), TIMEOUT_S)

        send_sortie()
        expect(page.locator(".toast")).to_contain_text("The aircraft is armed")
        assert day.read_actions() == actions


def test_flight_report_opens_beside_the_stop_button(day):
    day.land_aircraft()
    with day.open_page("records") as page:
        page.get_by_role("button", name="Report").last.click()
        expect(page.frame_locator("iframe").locator("h1")).to_be_visible()
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        assert_fits_viewport(page)
