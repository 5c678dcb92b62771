import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is absent")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """A page that fails its test if a script breaks, is blocked, or reaches for the network."""
    faults = []

    def watch(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            faults.append(request.url)

    with browser.new_context() as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        context.on("request", watch)
        yield context.new_page()
    assert not faults


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    """Journeys write the files that they upload, and download others."""
    monkeypatch.chdir(tmp_path)
