"""Chromium, on pages that must raise no error and call no other host."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deploy.tools import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    context, crashes, addresses = browser.new_context(), [], set()
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.on("pageerror", lambda error: crashes.append(error))
    page.on("request", lambda request: addresses.add(request.url.split("/")[2]))

    def open_page(client, path=""):
        page.goto(f"{client.base_url.join(path)}")
        return page

    open_page.page = page
    yield open_page
    context.close()
    assert crashes == []
    assert len(addresses) == 1
