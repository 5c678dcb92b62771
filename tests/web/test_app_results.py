"""`foldwise app` in Chromium: using a finished study."""

import json
import re
import shutil
from itertools import count
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psutil
import pytest
from browsing import assert_usable, download, follow, press, upload
from playwright.sync_api import expect

import foldwise as fw
from servers import customers, started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LATER = customers(400, seed=1)
COPIES = count()


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Three small run folders: of two classes, of three, and of a leak."""
    folder, table = tmp_path_factory.mktemp("made"), customers(600)
    calls = [f"{9 + row % 9}:{row % 6}0" for row in range(len(table))]
    X = table.drop("id", "churn")
    leaky = X.with_columns(left=table["churn"], call=pl.Series(calls))
    tiers = np.array(["a", "b", "c"])[
        ((table["tenure"] + table["<i>spend</i>"] / 2) // 30).clip(0, 2).cast(int)
    ]
    for name, rows, y in [
        ("churn", X, table["churn"]),
        ("tiers", X.drop("<i>spend</i>"), tiers),
        ("leak", leaky, table["churn"]),
    ]:
        fw.compare(rows, y, ["logistic"], folds=3, out=folder / name, progress=False)
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(scope="module")
def running(root):
    with started("app", root, "--no-browser") as running:
        yield running


@pytest.fixture
def opened(tab, made, root, running):
    """A function that opens a fresh copy of a study, and returns its folder."""
    tab.set_default_timeout(60_000)

    def opened(name):
        folder = shutil.copytree(made / name, root / f"{name} {next(COPIES)}")
        tab.goto(running.url)
        follow(tab, folder.name)
        return folder

    return opened


def control(tab, label):
    return tab.frame_locator("#report").get_by_label(label, exact=True)


def saved_threshold(tab, label, value):
    """Type in the control, and wait until the app states the rule that it shows."""
    control(tab, label).fill(value)
    threshold = control(tab, "Threshold").input_value()
    expect(tab.locator("#rule")).to_contain_text(f"of {threshold} up")
    return float(threshold)


def send(tab, name, table, button):
    table.write_csv(name)
    upload(tab, name)
    with tab.expect_navigation():
        press(tab, button)
    return tab.get_by_role("region", name=name).first


def test_one_control_sets_the_decision_everywhere(tab, opened):
    model = fw.load(opened("churn") / "model.fw")
    tab.set_viewport_size({"width": 360, "height": 700})
    control(tab, "Catch").wait_for()
    tab.get_by_role("button", name="Change the rule").press("Enter")
    expect(control(tab, "Catch")).to_be_focused()
    tab.keyboard.press("Control+a")
    tab.keyboard.type("95")
    threshold = control(tab, "Threshold").input_value()
    follow(tab, "Try a row")  # At once.
    expect(tab.locator("#rule")).to_contain_text(f"“yes” from a probability of {threshold} up")
    expected = model.with_decision(threshold=float(threshold)).predict(LATER)
    assert 0.89 < np.mean(expected[LATER["churn"] == "yes"] == "yes") < 1

    row = LATER.drop("id", "churn").row(
        int(np.argmax(expected != model.predict(LATER))), named=True
    )
    for name, cell in row.items():
        tab.get_by_label(name, exact=True).fill(str(cell))
    tab.keyboard.press("Enter")
    expect(tab.locator(".figure")).to_have_text("yes")
    expect(tab.locator("#answer")).to_contain_text("not the likeliest class")
    assert_usable(tab)

    follow(tab, "Score")
    tab.get_by_label("strongest reasons").check()
    send(tab, "later.csv", LATER, "Score the file")
    scored = pl.read_excel(download(tab, "Download the predictions"))
    assert scored["prediction"].to_list() == expected.tolist() and "reason_1" in scored.columns
    assert_usable(tab)

    follow(tab, "Export")
    assert (fw.load(download(tab, "Download the model")).predict(LATER) == expected).all()
    saved = tab.context.browser.new_page()
    saved.goto(Path(download(tab, "Download the report")).resolve().as_uri())
    expect(saved.locator("#use .counts")).to_contain_text(f"probability of {threshold},")
    saved.close()

    follow(tab, "Change the rule")
    expect(control(tab, "Threshold")).to_have_value(threshold)
    few = saved_threshold(tab, "Review", "100")
    assert 0.05 < np.mean(model.predict_proba(LATER)[:, 1] >= few) < 0.15
    control(tab, "A miss costs").fill("9")
    tab.frame_locator("#report").get_by_role("button", name="Find the cheapest").click()
    expect(tab.locator("#rule")).to_contain_text(re.compile(r"of 0\.[01]"))
    tab.get_by_role("button", name="Back to the study").click()
    expect(tab.locator("#rule")).to_contain_text("likeliest")
    expect(control(tab, "Threshold")).to_have_value("0.5")


def test_any_of_three_classes_can_be_caught(tab, opened):
    model = fw.load(opened("tiers") / "model.fw")
    control(tab, "Class").select_option("'a'")
    expect(control(tab, "Threshold")).to_have_value("")
    saved_threshold(tab, "Catch", "60")
    control(tab, "Class").select_option("'c'")
    expect(tab.locator("#rule")).to_contain_text("“c”")
    assert 60 <= float(control(tab, "Catch").input_value()) < 65
    tab.reload()
    expect(control(tab, "Class")).to_have_value("2")
    threshold = float(control(tab, "Threshold").input_value())
    is_c = LATER["tenure"] + LATER["<i>spend</i>"] / 2 >= 60
    answers = model.with_decision(threshold=threshold, positive="c").predict(LATER.filter(is_c))
    assert 0.45 < np.mean(answers == "c") < 0.75


def test_a_result_carries_its_rule_and_stays_until_it_is_deleted(tab, opened):
    folder = opened("churn")
    model = fw.load(folder / "model.fw")
    follow(tab, "Score")
    tab.get_by_label("CSV", exact=True).check()
    first = send(tab, "later.csv", LATER, "Score the file")
    (notes,) = folder.glob(".app/*/job.json")
    scorer = psutil.Process(json.loads(notes.read_text())["process"][0])
    scorer.suspend()
    try:
        follow(tab, "Report")
        saved_threshold(tab, "Threshold", "0.2")
        follow(tab, "Score")
        expect(first).to_contain_text("Running")
    finally:
        scorer.resume()
    expect(first).to_contain_text("It gives the likeliest answer")
    earlier = pl.read_csv(download(tab, "Download under the earlier rule"))
    assert earlier["prediction"].to_list() == model.predict(LATER).tolist()
    expect(tab.locator("#new").get_by_label("CSV", exact=True)).to_be_checked()

    press(tab, "Run again under the present rule")
    present = pl.read_csv(download(tab, "Download the predictions"))
    assert ((present["p_yes"] >= 0.2) == (present["prediction"] == "yes")).all()
    expect(tab.locator(".job")).to_have_count(2)
    tab.locator(".job").last.get_by_role("button", name="Delete").click()
    press(tab, "Delete for good")
    expect(tab.locator(".job")).to_have_count(1)
    assert not notes.parent.exists()


def test_validation_takes_a_remedy_another_outcome_and_the_back_button(tab, opened):
    opened("churn")
    follow(tab, "Validate")
    tab.get_by_label("Column to predict").fill("outcome")
    tab.get_by_label("Also compare groups by").fill("plan")
    table = LATER.rename({"churn": "outcome"}).with_columns(joined=pl.lit("01/02/2021"))
    send(tab, "renamed.csv", table, "Validate the model")
    press(tab, "Date order: Day first")
    page = tab.frame_locator("iframe")
    page.get_by_text("400 rows").first.wait_for()
    expect(page.locator("body")).to_contain_text("<b>gold</b>")
    expect(page.locator("body")).to_contain_text("accuracy")
    expect(tab.locator(".job")).to_have_count(1)
    assert_usable(tab)
    for name in ("Validate", "Report"):
        follow(tab, name)
        page.locator("nav a").last.click()
        follow(tab, "Export")
        tab.get_by_text("Download the model").wait_for()
        tab.evaluate("setTimeout(() => history.back())")  # Or the page may go before it answers.
        expect(page.locator("h1")).to_be_visible()


def test_a_refitted_model_gives_a_ranked_list_with_a_limit(tab, opened):
    opened("churn")
    saved_threshold(tab, "Threshold", "0.3")
    follow(tab, "Refit")
    send(tab, "newer.csv", customers(200, seed=2), "Refit the model")
    refitted = fw.load(download(tab, "Download the refitted model"))
    chances = refitted.predict_proba(LATER)[:, 1]
    assert ((chances >= 0.3) == (refitted.predict(LATER) == "yes")).all()
    assert_usable(tab)

    follow(tab, "Score")
    tab.get_by_label("Model", exact=True).select_option("Refitted on newer.csv")
    tab.get_by_label("Rank by").select_option("yes")
    tab.get_by_label("Limit").fill("5%")
    job = send(tab, "later.csv", LATER, "Score the file")
    ranked = pl.read_excel(download(tab, "Download the predictions"))
    assert ranked["id"].equals(LATER["id"].gather(np.argsort(-chances)[:20]))
    expect(job).to_contain_text("By the model refitted on newer.csv")


def test_the_sql_follows_the_rule(tab, opened):
    model = fw.load(opened("churn") / "model.fw").with_decision(threshold=0.2)
    saved_threshold(tab, "Threshold", "0.2")
    follow(tab, "Export")
    tab.get_by_label("Database").select_option("DuckDB")
    tab.get_by_label("Table to score").fill("later")
    with tab.expect_download() as coming:
        tab.get_by_label("Column to copy").fill("id")
        tab.keyboard.press("Enter")
    with duckdb.connect() as database:
        scored = database.register("later", LATER).sql(coming.value.path().read_text()).pl()
    assert scored["id"].equals(LATER["id"])
    assert scored["prediction"].to_list() == model.predict(LATER).tolist()


def test_the_verdict_goes_with_the_model(tab, opened):
    folder = opened("leak")
    for name in ("Report", "Try a row", "Score", "Validate", "Refit", "Export"):
        follow(tab, name)
        expect(tab.locator(".caution")).to_contain_text("Not until you have checked")
    follow(tab, "All studies")
    entry = tab.get_by_role("listitem").filter(has_text=folder.name)
    expect(entry).to_contain_text("Not fit to use")
    expect(entry).not_to_contain_text("%")
    assert_usable(tab)
    with started("serve", folder / "model.fw") as service:
        tab.goto(service.url)
        expect(tab.locator("main")).to_contain_text("Not until you have checked")


def test_a_row_takes_any_value_and_has_its_warnings_beside_the_answer(tab, opened):
    opened("leak")
    tab.set_viewport_size({"width": 360, "height": 700})
    follow(tab, "Try a row")
    expect(tab.get_by_label("call")).to_have_value(re.compile(r"^\d+:\d\d$"))
    tab.get_by_label("call").fill("17:33")
    tab.get_by_label("plan").fill("weekly")
    tab.keyboard.press("Enter")
    expect(tab.locator("#answer").get_by_text("'weekly'")).to_be_in_viewport()
    expect(tab.locator(".figure")).to_be_in_viewport()
    expect(tab.locator("#answer")).to_contain_text("Not until you have checked")
    tab.get_by_label("tenure").fill("many")
    tab.keyboard.press("Enter")
    expect(tab.get_by_label("tenure")).to_have_accessible_description(re.compile("'many'"))
    for box in tab.locator("#row input").all():
        box.fill("")
    press(tab, "Predict")
    expect(tab.locator("#answer")).to_contain_text("knows no value in this row")


def test_a_study_deleted_in_another_tab_says_so(tab, opened):
    folder = opened("churn")
    follow(tab, "Try a row")
    other = tab.context.new_page()
    other.goto(tab.url)
    press(other, f"Delete {folder.name}")
    press(other, "Delete for good")
    expect(tab.locator("main")).to_contain_text("This study was deleted")


def test_a_study_of_an_earlier_release_opens_and_takes_a_threshold(tab, root, running):
    folder, stored = root / "old", Path(__file__).parents[1] / "fixtures/format-1-promises"
    folder.mkdir()
    shutil.copy(stored / "derived.fw", folder / "model.fw")
    shutil.copy(stored / "derived.results.json", folder / "results.json")
    (folder / "report.html").write_text("<body>A report")
    tab.goto(running.url)
    follow(tab, "old")
    tab.get_by_text("Set a threshold").click()
    tab.get_by_label("from a probability of").fill("0.3")
    press(tab, "Set the threshold")
    expect(tab.locator("#rule")).to_contain_text("of 0.3 up")
    follow(tab, "Export")
    tab.get_by_text("The same in a terminal").click()
    expect(tab.get_by_text("so it may differ")).to_be_visible()  # It had a budget.
