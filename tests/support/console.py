"""A console for tests: its API in-process, or its pages in Chromium."""

import threading
import time
from contextlib import contextmanager

from fastapi.testclient import TestClient

from sim.sitl.worker import wait_until
from sprayline.web.app import create_app
from sprayline.web.context import Console
from sprayline.web.server import create_server, format_url, open_listener
from sprayline.web.settings import ConsoleSettings

POLL_INTERVAL_S = 0.1
VIEWPORTS = {"phone": {"width": 390, "height": 844}, "desktop": {"width": 1280, "height": 800}}


def make_console(directory, **settings):
    return Console(ConsoleSettings(directory / "data", directory / "state", **settings))


@contextmanager
def open_client(console, is_signed_in=True):
    with TestClient(create_app(console), base_url="http://127.0.0.1") as client:
        if is_signed_in:
            assert client.post("/api/session", json={"password": console.password}).status_code == 204
        yield client


def wait_for_task(client, response, timeout_s=60):
    """Return the final state of the task that `response` started."""
    assert response.is_success, response.text
    url = f"/api/tasks/{response.json()['id']}"

    def has_ended():
        time.sleep(POLL_INTERVAL_S)
        return client.get(url).json()["state"] != "running"

    assert wait_until(has_ended, timeout_s)
    return client.get(url).json()


@contextmanager
def serve_in_thread(console):
    """Yield the URL of `console`, on a free loopback port."""
    server = create_server(console)
    with open_listener("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield format_url(listener)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def open_signed_in_page(browser, url, password, screen, device):
    """Yield a Playwright page. A script error or a request to another origin fails the test."""
    is_phone = device == "phone"
    with browser.new_context(viewport=VIEWPORTS[device], is_mobile=is_phone, has_touch=is_phone) as context:
        assert context.request.post(f"{url}api/session", data={"password": password}).ok
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(f"{url}#{screen}")
        yield page
        assert not errors


def assert_fits_viewport(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
