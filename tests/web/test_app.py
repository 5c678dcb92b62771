"""`foldwise app` in Chromium: from a spreadsheet to a finished study."""

import json
import re
import shlex
import time
from pathlib import Path

import polars as pl
import psutil
import pytest
import xlsxwriter
from browsing import assert_usable, download, follow, only_methods, press, upload
from playwright.sync_api import expect

import foldwise as fw
from foldwise.web.app.commands import Log
from servers import customers, started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(scope="module")
def running(root):
    with started("app", root, "--no-browser") as running:
        yield running


@pytest.fixture
def home(tab, running):
    tab.set_default_timeout(240_000)  # A first study compiles.
    tab.goto(running.url)
    return tab


def add(tab, name, table):
    table.write_csv(name)
    upload(tab, name)
    tab.get_by_role("button", name="Start").wait_for()


def test_the_whole_job(home, root, foldwise):
    tab = home
    with xlsxwriter.Workbook("Customers 2024.xlsx") as book:
        pl.DataFrame({"a": range(200), "b": range(200)}).write_excel(book, "Totals")
        customers().write_excel(book, "Rows")
    later = customers(200, seed=1)
    later.write_csv("later.csv")
    later.drop("tenure").write_csv("lacking.csv")

    assert "token" not in tab.url
    upload(tab, "Customers 2024.xlsx")
    press(tab, "Sheet: Rows")
    tab.get_by_label("Column to predict").select_option("churn")
    expect(tab.get_by_label("Warnings")).to_contain_text("'id' is set aside")
    expect(tab.get_by_label("Treat joined as")).to_contain_text("Date (guessed)")
    assert_usable(tab)

    tab.get_by_label("Treat zip as").select_option("Category")
    tab.get_by_label("Treat joined as").select_option("Leave out")
    tab.get_by_label("Treat plan as").select_option("Number")
    expect(tab.locator(".columns tr", has_text="plan").get_by_role("alert")).to_be_visible()
    tab.get_by_label("Treat plan as").select_option("")
    tab.get_by_label("Prefer a simple model").check()
    tab.get_by_label("No limit").check()
    only_methods(tab, "Logistic regression")
    tab.get_by_label("hold rows of my table").check()
    tab.get_by_label("Most columns").fill("3")
    tab.get_by_label("Test file").set_input_files("lacking.csv")
    expect(tab.locator("#test-file-error")).to_contain_text("'lacking.csv' lacks column 'tenure'")
    tab.get_by_label("Test file").set_input_files("later.csv")
    tab.get_by_text("It will be tested on later.csv").wait_for()
    cost = tab.get_by_label("Missing a “yes”")
    cost.fill("lots")
    press(tab, "Start")
    expect(cost).to_be_focused()
    expect(cost).to_have_accessible_description(
        "A cost is a number above 0, such as 5, 2.5 or 1000."
    )
    cost.fill("2,5")
    cost.press("Enter")

    expect(tab.frame_locator("iframe").get_by_label("A miss costs")).to_have_value(
        "2.5", timeout=240_000
    )
    assert tab.frames[1].evaluate("window.origin") == "null"
    folder = root / "customers-2024"
    results = json.loads((folder / "results.json").read_text())
    assert results["decision"]["costs"] == [[0, 1], [2.5, 0]] and results["prefer"] == "simple"
    assert results["keep_rows"] and results["max_columns"] == 3 and results["test"]["rows"] == 200
    assert results["data"]["columns"] == ["tenure", "plan", "zip", "<i>spend</i>"]

    follow(tab, "Export")
    assert Path(download(tab, "Download the report")).stat().st_size > 10_000
    doubtful = pl.read_csv(download(tab, "Download the doubtful labels"))
    assert len(doubtful) == 300 and doubtful["truth"][0] != doubtful["prediction"][0]
    assert_usable(tab)
    tab.get_by_text("The same in a terminal").click()
    expect(tab.get_by_text("repeats the study exactly")).to_be_visible()
    change, command = map(shlex.split, tab.locator("pre").inner_text().splitlines())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(change[1])
        assert foldwise(*command[1:]).status == 0
    assert (folder / "repeat/model.fw").read_bytes() == (folder / "model.fw").read_bytes()

    press(tab, "Make a copy")
    expect(tab.get_by_label("Missing a “yes”")).to_have_value("2,5")
    expect(tab.locator("#more")).to_contain_text("It will be tested on later.csv")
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
    assert [path.name for path in root.glob("customers*/*")] == ["repeat"]  # The user's own.


def test_a_scorecard_gives_its_table_and_a_rows_points(home, root):
    tab = home
    add(tab, "card.csv", customers().select("tenure", "plan", "churn"))
    tab.get_by_label("Column to predict").select_option("churn")
    tab.get_by_label("Build a points scorecard").check()
    expect(tab.get_by_label("No limit")).to_be_hidden()
    press(tab, "Start")
    follow(tab, "Export")
    card = pl.read_csv(download(tab, "Download the scorecard"))
    model = fw.load(root / "card/model.fw")
    assert card["points"].equals(model.scorecard()["points"])
    follow(tab, "Try a row")
    tab.get_by_label("tenure").fill("3")
    press(tab, "yearly")
    press(tab, "Predict")
    (points,) = model.points({"tenure": 3, "plan": "yearly"})
    expect(tab.locator("#answer")).to_contain_text(f"{points} points")


def test_the_target_is_the_first_choice_and_takes_its_costs_with_it(home):
    tab, table = home, customers(100).with_columns(paid=pl.Series(["yes", "no"] * 50), same=1)
    tab.set_viewport_size({"width": 360, "height": 640})
    add(tab, "targets.csv", table.with_columns(table["churn"].scatter(range(10), None)))
    target = tab.get_by_label("Column to predict")
    expect(target).to_be_in_viewport()
    expect(target).to_have_value("")
    press(tab, "Start")
    expect(target).to_be_focused()
    target.select_option("same")
    expect(tab.locator("#target-error")).to_contain_text("one class")
    expect(target).to_have_value("same")
    target.select_option("churn")
    expect(tab.locator(".launch")).to_contain_text("churn from 90 labelled rows")
    tab.get_by_label("Missing a “yes”").fill("7")
    target.select_option("paid")
    expect(tab.locator(".launch")).to_contain_text("paid from 100 labelled rows")
    expect(tab.get_by_label("Missing a “yes”")).to_have_value("1")


def test_bad_roles_are_found_before_start_by_name_and_line(home, root):
    tab, table = home, customers(60).with_columns(same=1)
    add(
        tab,
        "roles.csv",
        table.with_columns(table["tenure"].scatter(4, -1), table["zip"].scatter(7, None)),
    )
    tab.get_by_label("Column to predict").select_option("churn")
    for label, control, column, said in [
        ("Row weights", "weight", "tenure", r"'tenure'.*line 6"),
        ("Group of related rows", "group", "zip", r"'zip'.*line 9"),
        ("Time order", "time", "plan", r"'plan'.*line 2"),
        ("Time order", "time", "same", "the same time"),
    ]:
        tab.get_by_label(label).select_option(column, force=True)
        expect(tab.locator(f"#{control}-error")).to_have_text(re.compile(said))
        press(tab, "Start")
        expect(tab.get_by_label(label)).to_be_focused()
        tab.get_by_label(label).select_option("")
        expect(tab.locator(f"#{control}-error")).to_have_count(0)
    assert not (root / "roles/.app/log.txt").exists()


def test_a_remedy_is_a_button(home, root):
    tab, table = home, customers(90).rename({"plan": "тариф"})
    days = [f"{1 + row % 12:02}/{1 + row % 11:02}/2024" for row in range(90)]
    table = table.with_columns(joined=pl.Series(days), left=pl.col("churn") == "yes")
    Path("remedies.csv").write_bytes(table.write_csv().encode("cp1251"))
    upload(tab, "remedies.csv")
    expect(tab.locator("#file-error")).to_have_text(re.compile("^'remedies.csv' .*“Encoding”"))
    tab.get_by_role("button", name="тариф").press("Enter")
    tab.get_by_label("Column to predict").select_option("churn")
    expect(tab.get_by_role("alert").filter(has_text="“Date order”")).to_be_visible()
    assert_usable(tab)
    press(tab, "Date order: Day first")
    expect(tab.get_by_label("Column to predict")).to_have_value("churn")
    press(tab, "Leave out “left”")
    expect(tab.get_by_label("Warnings")).not_to_contain_text("'left'")
    press(tab, "Use “id”")
    expect(tab.get_by_role("columnheader", name="id Use anyway")).to_be_visible()
    settings = json.loads((root / "remedies/.app/study.json").read_text())["settings"]
    assert (settings["encoding"], settings["date-format"]) == ("cp1251", "dmy")


def test_uploads_keep_their_names_and_work_after_back(home, root):
    tab, name = home, "Año 2024, cafe\u0301 & thé [final] " + "x" * 70
    dropped = tab.evaluate_handle(
        "() => { const t = new DataTransfer(); t.items.add(new File([], 'no.csv')); return t }"
    )
    tab.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(tab.locator("[data-at-once] .error")).to_contain_text("'no.csv' is empty")
    assert not (root / "no").exists()
    with Path("huge.csv").open("wb") as huge:
        huge.truncate(500_000_001)
    upload(tab, "huge.csv")
    expect(tab.locator("[data-at-once] .error")).to_contain_text("500 MB")

    add(tab, f"{name}.csv", customers(40))
    expect(tab.locator("h1")).to_have_text(name)
    tab.go_back()
    expect(tab.locator(".drop input")).to_have_value("")  # Or choosing it again is no change.
    add(tab, f"{name}.csv", customers(50))
    expect(tab.locator("h1")).to_have_text(f"{name} (2)")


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
        only_methods(tab, "Naive Bayes", "Random forest", "Gradient-boosted")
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
        tab.goto(running.url)
        expect(tab.locator(".badge")).to_have_text("Running")
        expect(tab.locator(".badge")).to_have_text("Finished", timeout=240_000)  # With no reload.
    results = json.loads((folder / "results.json").read_text())
    assert results["reused_tasks"] > 0 and results["metric"] == "roc_auc"
