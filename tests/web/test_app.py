"""`foldwise app` in Chromium: the whole job, as someone with a spreadsheet does it."""

import json
import shlex
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
import xlsxwriter
from playwright.sync_api import expect

import foldwise as fw
from foldwise.web.app.commands import Log
from servers import customers, started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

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
    tab.get_by_text("Row weights, ranking and methods").click()
    for name in names:
        tab.get_by_label(name).check()


def assert_usable(tab):
    """Controls have labels, users' markup stays text, and a phone needs no sideways scrolling."""
    assert tab.evaluate(UNLABELLED) == []
    assert tab.locator("main i, td b, h1 b").count() == 0
    size = tab.viewport_size
    tab.set_viewport_size({"width": 340, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340
    tab.set_viewport_size(size)


def test_the_whole_job(tab, foldwise):
    with xlsxwriter.Workbook("Customers 2024.xlsx") as book:
        pl.DataFrame({"a": range(200), "b": range(200)}).write_excel(book, "Totals")
        customers().write_excel(book, "Rows")
    later = customers(200, seed=1)
    later.write_csv("later.csv")
    later.drop("tenure").write_csv("lacking.csv")
    tab.set_default_timeout(240_000)  # A first study compiles.

    with started("app", "studies", "--no-browser") as running:
        tab.goto(running.url)
        assert "token" not in tab.url
        upload(tab, "Customers 2024.xlsx")
        tab.get_by_label("Sheet").select_option("Rows")
        expect(tab.get_by_label("Column to predict")).to_have_value("churn")
        expect(tab.get_by_label("Warnings")).to_contain_text("'id' is set aside")
        expect(tab.get_by_label("Treat joined as")).to_contain_text("Date (guessed)")
        assert_usable(tab)

        tab.get_by_label("Missing a “yes”").fill("lots")
        tab.get_by_label("Treat zip as").select_option("Category")
        tab.get_by_label("Treat joined as").select_option("Leave out")
        tab.get_by_label("Treat plan as").select_option("Number")
        expect(tab.locator(".columns tr", has_text="plan").get_by_role("alert")).to_be_visible()
        tab.get_by_label("Treat plan as").select_option("")
        tab.get_by_label("Column to predict").select_option("<i>spend</i>")
        expect(tab.locator("#target-error")).to_contain_text("continuous")
        tab.get_by_label("Column to predict").select_option("churn")
        expect(tab.locator("#target-error")).to_have_count(0)
        tab.get_by_label("Prefer a simple model").check()
        tab.get_by_label("No limit").check()
        only_methods(tab, "Logistic regression")
        tab.get_by_label("hold rows of my table").check()
        press(tab, "Start")
        cost = tab.get_by_label("Missing a “yes”")
        expect(cost).to_be_focused()
        expect(cost).to_have_accessible_description("A cost is a number above 0, such as 5 or 2.5.")
        expect(cost).to_have_value("lots")
        cost.fill("4")
        cost.press("Enter")

        report = tab.frame_locator("iframe")
        report.locator("[type=range]:enabled").wait_for()  # Its script ran.
        assert tab.frames[1].evaluate("window.origin") == "null"
        folder = Path("studies/customers-2024").resolve()
        results = json.loads((folder / "results.json").read_text())
        assert results["decision"]["costs"] == [[0, 1], [4, 0]] and results["prefer"] == "simple"
        assert results["keep_rows"]
        assert results["data"]["columns"] == ["tenure", "plan", "zip", "<i>spend</i>"]
        expect(tab.get_by_label("from a probability of")).to_have_value("0.2")
        assert_usable(tab)
        tab.get_by_label("from a probability of").fill("7")
        press(tab, "Set the threshold")
        expect(tab.locator(".threshold .error")).to_contain_text("from 0 to 1")
        tab.get_by_label("from a probability of").fill("0.8")
        press(tab, "Set the threshold")
        expect(tab.locator(".lead")).to_contain_text("of 0.8 up")
        model = fw.load(folder / "model.fw").with_decision(threshold=0.8)
        expected = model.predict(later).tolist()
        assert expected != fw.load(folder / "model.fw").predict(later).tolist()

        follow(tab, "Try a row")
        row = {"tenure": 3, "plan": "monthly", "zip": "2002", "<i>spend</i>": 40}
        for name, cell in row.items():
            control = tab.get_by_label(name, exact=True)
            control.select_option(cell) if isinstance(cell, str) else control.fill(str(cell))
        press(tab, "Predict")
        expect(tab.locator(".shares")).to_contain_text(f"yes{model.predict_proba(row)[0, 1]:.1%}")
        expect(tab.locator(".reasons li")).to_have_text(fw.reasons(model, row, 4)[0])
        assert_usable(tab)

        follow(tab, "Score")
        tab.get_by_label("strongest reasons").check()
        upload(tab, "lacking.csv")
        press(tab, "Score the file")
        expect(tab.locator("form.card .error")).to_contain_text(
            "'lacking.csv' lacks column 'tenure'"
        )
        later.write_csv("lacking.csv")
        press(tab, "Score the file")
        expect(tab.locator("form.card .error")).to_contain_text("has changed since you chose it")
        upload(tab, "lacking.csv")
        press(tab, "Score the file")
        scored = pl.read_excel(download(tab, "Download the predictions"))
        assert scored["prediction"].to_list() == expected and "reason_1" in scored.columns
        assert_usable(tab)
        tab.get_by_label("CSV", exact=True).check()
        upload(tab, "later.csv")
        press(tab, "Score the file")
        tab.get_by_text("later-scored.csv is ready").wait_for()
        scored = pl.read_csv(download(tab, "Download the predictions"))
        assert scored["id"].equals(later["id"])
        np.testing.assert_allclose(scored["p_yes"], model.predict_proba(later)[:, 1], atol=1e-6)

        follow(tab, "Validate")
        tab.get_by_label("Also compare groups by").fill("plan")
        upload(tab, "later.csv")
        press(tab, "Validate the model")
        tab.frame_locator("iframe").get_by_text("200 rows").first.wait_for()
        expect(tab.frame_locator("iframe").locator("body")).to_contain_text("<b>gold</b>")
        assert_usable(tab)

        follow(tab, "Export")
        assert fw.load(download(tab, "Download the model")).predict(later).tolist() == expected
        assert Path(download(tab, "Download the report")).stat().st_size > 10_000
        change, command = map(shlex.split, tab.locator("pre").inner_text().splitlines())
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(change[1])
            assert foldwise(*command[1:]).status == 0
        assert (folder / "repeat/model.fw").read_bytes() == (folder / "model.fw").read_bytes()

        press(tab, "Make a copy")
        expect(tab.get_by_label("Missing a “yes”")).to_have_value("4")
        follow(tab, "All studies")
        press(tab, "Rename Customers 2024")
        tab.get_by_role("textbox", name="Name").fill("<i>Churn</i>")
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("link", name="<i>Churn</i>")).to_be_visible()
        assert_usable(tab)
        for title in ("<i>Churn</i>", "Customers 2024 (copy)"):
            press(tab, f"Delete {title}")
            press(tab, "Delete for good")
            expect(tab.get_by_role("link", name=title)).to_have_count(0)
    assert [path.name for path in Path("studies").glob("*/*")] == ["repeat"]  # The user's own.


def test_bad_files_are_explained_and_mended_where_they_can_be(tab, tmp_path):
    table = customers(60).rename({"plan": "größe"}).write_csv()
    (tmp_path / "western.csv").write_bytes(table.encode("cp1252"))
    with started("app", tmp_path / "studies", "--no-browser") as running:
        tab.goto(running.url)
        dropped = tab.evaluate_handle(
            "() => { const t = new DataTransfer(); t.items.add(new File([], 'no.csv')); return t }"
        )
        tab.dispatch_event("body", "drop", {"dataTransfer": dropped})
        expect(tab.locator("[data-at-once] .error")).to_contain_text("'no.csv' is empty")
        assert not list((tmp_path / "studies").glob("*/"))

        with (tmp_path / "huge.csv").open("wb") as huge:
            huge.truncate(500_000_001)
        upload(tab, tmp_path / "huge.csv")
        expect(tab.locator("[data-at-once] .error")).to_contain_text("500 MB")

        upload(tab, tmp_path / "western.csv")
        expect(tab.locator("#file-error")).to_contain_text("“Encoding”")
        assert str(tmp_path) not in tab.locator("#file-error").inner_text()
        tab.get_by_label("Encoding").select_option("cp1252")
        expect(tab.get_by_role("columnheader", name="größe")).to_be_visible()

        tab.get_by_label("Time order").select_option("größe")  # Only the study finds this out.
        press(tab, "Start")
        expect(tab.locator("#time-error")).to_be_visible(timeout=120_000)
        expect(tab.get_by_label("Encoding")).to_have_value("cp1252")


def test_a_study_outlives_a_cancel_a_closed_tab_and_restarts(tab, tmp_path):
    folder = tmp_path / "breast-cancer"
    tab.set_default_timeout(240_000)

    def worker():
        return psutil.Process(json.loads((folder / ".app/study.json").read_text())["process"][0])

    def reopen(running):
        tab.goto(running.url)
        follow(tab, "Breast cancer")

    with started("app", tmp_path, "--no-browser") as running:
        tab.goto(running.url)
        tab.get_by_role("button", name="Breast cancer").click()
        tab.get_by_label("5 minutes").check()
        only_methods(tab, "Naive Bayes", "Random forest")
        tab.get_by_label("Rank methods by").select_option("roc_auc")
        press(tab, "Start")
        tab.get_by_text("Comparing methods").wait_for()
        cancelled = worker()
        press(tab, "Cancel the study")
        press(tab, "Change the settings")
        assert not cancelled.is_running()
        tab.get_by_label("No limit").check()
        press(tab, "Start")
        tab.get_by_text("Comparing methods").wait_for()
        first = worker()
        while first.is_running() and not Log.read(folder / ".app/log.txt").share:
            time.sleep(0.01)
        first.suspend()  # Held part of the way through, so that there is something to resume.
        expect(tab.locator("#share")).to_contain_text("%")
        assert_usable(tab)
        tab.goto("about:blank")
        running.process.kill()
        running.process.wait()
    try:
        with started("app", tmp_path, "--no-browser") as running:
            reopen(running)
            expect(tab.locator("#share")).to_contain_text("%")
            assert worker() == first
        assert not first.is_running() or first.status() == psutil.STATUS_ZOMBIE
    finally:
        if first.is_running():
            first.kill()
    with started("app", tmp_path, "--no-browser") as running:
        reopen(running)
        tab.get_by_title("Report").wait_for()
    results = json.loads((folder / "results.json").read_text())
    assert 0 < results["reused_tasks"] < results["tasks"] and results["metric"] == "roc_auc"
