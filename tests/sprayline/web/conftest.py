"""Fixtures for the console. Override `console` in a test module to give it other settings."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import CHROMIUM_PATH
from tests.support.console import make_console, open_client, open_signed_in_page, serve_in_thread


@pytest.fixture
def console(tmp_path):
    """A console on a laptop, with an empty data directory."""
    return make_console(tmp_path)


@pytest.fixture
def client(console):
    """A signed-in HTTP client, in-process."""
    with open_client(console) as signed_in_client:
        yield signed_in_client


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=["--disable-gpu"])
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser, console):
    """`open_page("jobs", "phone")` returns a signed-in Playwright page of `console`."""
    with ExitStack() as stack:
        url = stack.enter_context(serve_in_thread(console))
        yield lambda screen, device="phone": stack.enter_context(
            open_signed_in_page(browser, url, console.password, screen, device)
        )
