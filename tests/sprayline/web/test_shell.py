"""What every screen shares, in Chromium: the stop button, a lost connection, and tasks of other screens."""

import pytest
from playwright.sync_api import expect

from sim.sitl.worker import wait_until
from tests.support.console import make_console

TIMEOUT_MS = 60_000
IS_STOP_VISIBLE = """() => {
  const box = document.querySelector("#stop").getBoundingClientRect();
  const { offsetLeft, offsetTop, width, height, scale } = visualViewport;
  const isInside = box.left >= offsetLeft && box.right <= offsetLeft + width
    && box.top >= offsetTop && box.bottom <= offsetTop + height;
  return scale > 1.5 && isInside;
}"""


@pytest.fixture
def console(tmp_path):
    return make_console(tmp_path, is_onboard=True)


def test_shell_recovers_from_a_lost_connection_cancels_a_task_and_follows_zoom(open_page, console, tmp_path):
    page = open_page("records")
    page.set_default_timeout(TIMEOUT_MS)
    page.get_by_text("No flights yet").wait_for()
    page.context.set_offline(True)
    page.get_by_role("button", name="Models").click()
    page.get_by_text("This screen opens when the connection is back").wait_for()
    page.context.set_offline(False)
    page.get_by_text("No models yet").wait_for()

    target = "tests.sprayline.web.task_functions:wait_for_cancellation"
    task = console.tasks.get_task(console.tasks.start_task("Waiting", target, partial_path=tmp_path / "partial")["id"])
    expect(page.locator(".task-banner")).to_contain_text("Waiting: 25%", timeout=TIMEOUT_MS)
    page.get_by_role("button", name="Cancel").click()
    assert wait_until(lambda: task.state == "cancelled", TIMEOUT_MS / 1000)

    page.context.new_cdp_session(page).send("Emulation.setPageScaleFactor", {"pageScaleFactor": 2.5})
    page.wait_for_function(IS_STOP_VISIBLE)
