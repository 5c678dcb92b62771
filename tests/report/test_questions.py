"""The four questions: their figures against held-out predictions, and their words against truth."""

import json
import re
import shlex
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, fbeta_score, make_scorer

import foldwise as fw
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.pictures import style
from foldwise.report.questions import drivers, evidence, examples
from foldwise.report.typical_rows import typical_rows
from foldwise.study.results.summary import as_text
from foldwise.study.results.tally import Tally

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUESTIONS = ["Can I use this?", "What should I do with it?", "What drives it?", "How do we know?"]


def loans(n_rows=900):
    """Debt raises the risk and income lowers it; a middling age and the north lower it too."""
    random = np.random.default_rng(0)
    debt, income, age, noise = random.normal(size=(4, n_rows)).round(1)
    area = random.choice(["north", "south", "east"], n_rows)
    logit = 1.5 * (debt - income) + 3 * (np.abs(age) > 0.9) - 2.5 * (area == "north")
    X = pl.DataFrame({"debt": debt, "income": income, "age": age, "area": area, "noise": noise})
    return X, np.where(random.logistic(size=n_rows) < logit, "late", "paid")


def compare(X, y, methods=("logistic",), **options):
    return fw.compare(X, y, methods, folds=3, progress=False, **options)


def pooled(study):
    repeats = study._outcome.held_out
    return repeats[0].joined(repeats)


@pytest.fixture(scope="module")
def weighted():
    X, y = loans()
    weights = np.where(X["debt"] > 0, 5.0, 1.0)
    return compare(X, y, ["additive"], positive="late", sample_weight=weights)


def test_the_hundred_rows_are_the_held_out_ones_by_weight(weighted):
    said, tally = pooled(weighted), Tally.of(weighted._outcome)
    shares = confusion_matrix(
        said.truth, said.predicted, sample_weight=said.weights, normalize="all"
    )
    counts = [tally.caught, tally.missed, tally.false_alarms, tally.cleared]
    assert sum(counts) == 100
    np.testing.assert_allclose(counts, 100 * shares.ravel(), atol=1.5)


def test_directions_are_those_that_made_the_data(weighted):
    headline, cards = drivers.drivers(weighted._diagnostics)
    said = {card.name.removesuffix(" *"): card.direction for card in cards.drivers}
    assert "noise" not in said and "noise" not in headline.text
    assert said["debt"] == "Higher values make 'late' likelier."
    assert said["income"] == "Higher values make 'late' less likely."
    assert said["area"].endswith("least likely with north.")
    assert "Higher" not in said["age"]


def test_an_additive_models_shapes_favour_the_positive_class(weighted):
    _, text, *pictures = examples.scorecard(weighted._diagnostics)
    assert "More points favour 'late'" in text.text and len(pictures) == 2


def test_explained_rows_have_the_models_own_reasons(weighted):
    _, shown = examples.explained_rows(weighted._diagnostics)
    rows = typical_rows(weighted._outcome).values()
    assert [each.reasons for each in shown.examples] == [
        fw.reasons(weighted.model, row)[0] for row in rows
    ]
    real = weighted._outcome.problem.table.values
    assert not any((real == row.values).all(axis=1).any() for row in rows)
    assert {each.answer for each in shown.examples} == {"It answers 'late'", "It answers 'paid'"}


def test_a_rare_class_is_counted_in_more_rows_and_may_only_be_ranked():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 2))
    y = random.logistic(size=3000) < X[:, 0] - 4.8
    by_accuracy = str(compare(X, y, metric="accuracy"))
    assert by_accuracy.startswith("Can I use this? No:") and "again by roc_auc" in by_accuracy
    flagging = str(compare(X, y, metric="accuracy", threshold=0.005))
    assert flagging.startswith("Can I use this? Only to put rows in order")
    assert f"Of 1,000 rows, {1000 * y.mean():.0f} are 'True'" in flagging


def test_a_leak_changes_the_answer():
    X, y = loans(200)
    text = str(compare(X.with_columns(chased=y == "late"), y))
    opening = text.partition(QUESTIONS[1])[0]
    assert "Not until" in opening and "leave it out with X.drop" in opening
    assert text.count("'chased' alone") == 1


def test_noise_gets_no_encouragement(tmp_path):
    random = np.random.default_rng(0)
    study = compare(random.normal(size=(200, 3)), random.random(200) < 0.5, ["logistic", "knn"])
    page = study.report(tmp_path / "report.html").read_text()
    assert re.search(r'class="answer bad">\s*<p class="verdict">No', page)
    assert "Do not act" in page and "--threshold" not in page and "relies most" not in page


def test_a_guest_under_a_scorer_is_not_offered_the_file_of_another_model(tmp_path):
    X, y = loans(300)
    scorer = make_scorer(fbeta_score, beta=2, pos_label="late")
    study = compare(X.select("debt", "income"), y, [LogisticRegression()], metric=scorer)
    page = unescape(study.report(tmp_path / "report.html").read_text())
    assert 'class="absent"' not in page.partition('id="evidence"')[0]
    assert "model.fw is not the winner" in page.partition('id="action"')[0]
    assert "foldwise predict" not in page and "with_decision(threshold=" in page


def test_a_winner_that_is_not_the_best_is_the_one_marked(costed_study):
    outcome = replace(costed_study._outcome, winner=costed_study.methods[1])
    dots = [line for line in fw.plots.ranking(outcome).lines if line.get_marker() == "o"]
    assert [dot.get_ydata()[0] for dot in dots if dot.get_color() == style.ORANGE] == [1]
    assert "preferred as simpler" in list(evidence.ranking(Diagnostics(outcome)))[-1].caption


def test_the_command_on_the_page_applies_the_threshold(foldwise):
    X, y = loans(300)
    X.with_columns(y=y).write_csv("new.csv")
    options = "--target y --methods logistic --positive late --cost late=3 --folds 3 --out ."
    out = foldwise("compare", "new.csv", *options.split()).out
    assert "What drives it? It relies most on" in out
    page = Path("report.html").read_text()
    assert "Odds ratios" in page
    command = re.sub("<.*?>", "", re.search("<code>(foldwise predict.*?)</code>", page)[1])
    assert "--threshold 0.25 " in command
    assert foldwise(*shlex.split(command.replace("0.25", "0.7"))[1:]).status == 0
    scored = pl.read_csv("scored.csv")
    assert ((scored["prediction"] == "late") == (scored["p_late"] >= 0.7)).all()


def test_the_summary_of_many_methods_fits_a_screen():
    methods = ["logistic", "tree", "bayes", "knn", "perceptron", "linear-svm", "adaboost", "blend"]
    study = compare(*loans(150), methods)
    text = as_text(study._outcome, "It relies most on 'debt'.", Path("run"), 80)
    assert len(text.splitlines()) <= 30 and max(map(len, text.splitlines())) <= 80
    assert sorted(QUESTIONS, key=text.index) == QUESTIONS
    assert all(re.search(rf"{m.name}\s+{m.estimate.value:.4f}", text) for m in study.methods)


@pytest.fixture(scope="module")
def address(weighted, tmp_path_factory):
    return weighted.report(tmp_path_factory.mktemp("page") / "report.html").as_uri()


def test_the_control_follows_the_slider_and_the_costs(address, browser):
    tab = browser.new_page(offline=True)
    tab.goto(address)
    figures = json.loads(tab.locator(".control").get_attribute("data-figures"))
    stops, positives = figures["stops"], figures["positives"]
    tab.get_by_label("A miss costs").fill("9")
    tab.get_by_role("slider").fill("70")
    threshold, caught, alarms = stops[70]
    missed = positives - caught
    shown = [f"{count:,}" for count in (caught, alarms, missed, 9 * missed + alarms)]
    assert tab.locator(".control dd").all_inner_texts() == shown
    assert f"--threshold {threshold} " in tab.locator(".control code").first.inner_text()

    tab.get_by_role("button", name="Find the cheapest").click()
    cheapest = min(stops, key=lambda stop: stop[2] - 9 * stop[1])[0]
    assert tab.locator("output").inner_text() == cheapest
    tab.get_by_label("A miss costs").fill("")
    assert "NaN" not in tab.locator(".control").inner_text()


@pytest.mark.parametrize("media", ["screen", "print"])
def test_it_reads_the_same_without_scripts(address, browser, media):
    texts = []
    for scripts in (True, False):
        tab = browser.new_page(java_script_enabled=scripts, viewport={"width": 360, "height": 700})
        tab.emulate_media(media=media)
        tab.goto(address)
        assert tab.locator("h2").all_inner_texts() == QUESTIONS
        assert tab.get_by_role("slider").is_visible() == (scripts and media == "screen")
        tab.evaluate("document.body.innerHTML += '<details><p id=folded>A long table</details>'")
        assert tab.locator("#folded").is_visible() == (media == "print")
        texts.append(tab.locator(".control :is(dd, td, code)").all_inner_texts())
    assert texts[0] == texts[1]


def test_a_capacity_shapes_the_advice_the_importances_and_the_groups(tmp_path):
    (X, y), part = loans(900), slice(600)
    test, indebted = (X[600:], y[600:]), (X["debt"] > X["debt"].median())[part].alias("indebted")
    study = compare(X[part], y[part], positive="late", capacity=0.05, test=test, by=indebted)
    page = unescape(study.report(tmp_path / "report.html").read_text())
    assert "Review the top 5%" in page and "new.csv --limit 5% " in page
    assert "Harm to ROC AUC" in page and "By 'indebted': recall for 'late' runs" in page
    assert f"{study.test.value:.3f} (" in page.partition('id="test"')[2].partition("</table>")[0]
    assert "Test rows in tenths" in page and 'class="absent"' not in page


def test_top_k_accuracy_gets_the_command_for_suggestions(tmp_path):
    rows = fw.read_table("example:iris")
    study = compare(rows[:, :2], rows[:, 4], metric="top_k_accuracy")
    page = study.report(tmp_path / "report.html").read_text()
    assert "--top-classes 2 " in page and "predict_top(rows, 2)" in page
    assert re.search(r"at least (\d+)% sure, and.*?--abstain-below 0\.\d", page, re.DOTALL)
