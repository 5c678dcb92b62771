"""What a person does in the app, and what holds of every screen."""

import re

UNLABELLED = """() => [...document.querySelectorAll('input:not([type=hidden]), select, textarea')]
    .filter((each) => !each.labels.length && !each.ariaLabel).map((each) => each.outerHTML)"""


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def follow(tab, name):
    tab.get_by_role("link", name=name, exact=True).click()


def upload(tab, path):
    tab.locator(".drop input").set_input_files(path)


def download(tab, name):
    with tab.expect_download() as coming:
        follow(tab, name)
    coming.value.save_as(coming.value.suggested_filename)
    return coming.value.suggested_filename


def only_methods(tab, *names):
    tab.get_by_text("row weights, ranking and methods").click()
    for name in names:
        tab.get_by_label(name).check()


def assert_usable(tab):
    """Controls have labels, markup stays text, no flag shows, and it fits a phone's width."""
    assert not re.search(r"--[a-z]|\w=", tab.locator("main").inner_text())
    assert tab.evaluate(UNLABELLED) == []
    assert tab.locator("main i, td b, h1 b").count() == 0
    size = tab.viewport_size
    tab.set_viewport_size({"width": 340, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340
    tab.set_viewport_size(size)
