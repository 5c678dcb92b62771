"""The report: what it says, that it always says the same, and that a browser shows it."""

import re
from dataclasses import replace
from html import unescape

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import foldwise as fw
from foldwise.report import diagnostics as diagnostics
from foldwise.report import page as pages
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def render(outcome):
    return pages.render(diagnostics.Diagnostics(outcome))


def pictures(page):
    return re.findall(r"<h4>(.*?)</h4>", page)


def absences(page):
    return [unescape(text) for text in re.findall(r'<p class="absent">(.*?)</p>', page, re.DOTALL)]


def section(page, name):
    """A question, or a part of one."""
    part = rf'<h3 class="part" id="{name}">.*?(<h3 class="part"|</section>)'
    return re.search(rf'<section id="{name}">.*?</section>|{part}', page, re.DOTALL)[0]


def page_of(X, y, methods=("bayes",), **options):
    return render(fw.compare(X, y, methods, folds=3, progress=False, **options)._outcome)


@pytest.fixture(scope="module")
def costed_page(costed_study):
    return render(costed_study._outcome)


@pytest.fixture(scope="module")
def awkward_page(awkward_study):
    return render(awkward_study._outcome)


@pytest.fixture(scope="module")
def large_page():
    """26 classes and 800 columns, of which x700 alone tells the classes apart."""
    codes = np.arange(520) % 26
    X = np.random.default_rng(0).normal(size=(520, 800))
    X[:, 700] += 2 * codes
    return page_of(X, np.array([f"class-with-a-long-name-{code}" for code in codes]), ["tree"])


def test_every_part_is_there(costed_study, costed_page):
    assert absences(costed_page) == []
    assert set(pictures(section(costed_page, "evidence"))) == {
        "Score on unseen rows, with 95% intervals",
        "ROC curve",
        "Precision and recall",
        "Calibration",
        "Learning curve",
        "Tuning logistic",
        "Tuning tree",
        "Permutation importance",
        "Decision regions",
    }
    opening = unescape(section(costed_page, "evidence"))
    assert f"{costed_study.estimate.value:.3f}" in opening
    assert "The winner is" in opening
    assert "More rows would probably" in section(costed_page, "learning")
    assert f"foldwise {fw.__version__}" in section(costed_page, "methods")


def test_the_matrix_and_the_worst_rows_are_those_held_out(costed_study, costed_page):
    said = costed_study._outcome.held_out[0]
    cells = re.findall(r'<td class="(?:right|wrong|none)".*?>(\d+)</td>', costed_page)
    assert list(map(int, cells)) == confusion_matrix(said.truth, said.predicted).ravel().tolist()
    sureness = said.probabilities[np.arange(len(said)), said.predicted]
    worst = said.rows[np.argsort(-sureness * (said.truth != said.predicted), kind="stable")[:10]]
    listed = re.findall(r"<tr><td>(\d+)</td>", section(costed_page, "rows"))
    assert list(map(int, listed)) == (worst + 1).tolist()


def test_the_stated_call_repeats_the_study(costed_study, costed_page):
    X, y = mixed_table(rows=300, classes=2)
    X = X.with_columns(noise=np.random.default_rng(1).normal(size=len(X)))
    call = unescape(re.search(r"<code>(.*?)</code>", section(costed_page, "methods"))[1])
    assert eval(call, {"foldwise": fw, "X": X, "y": y}).to_dict() == costed_study.to_dict()


def test_threads_and_matplotlib_settings_change_nothing(costed_study, costed_page):
    outcome = costed_study._outcome
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        assert render(replace(outcome, n_threads=outcome.n_threads % 2 + 1)) == costed_page
        assert matplotlib.rcParams["lines.linewidth"] == 9


def test_many_classes_and_columns_keep_it_small(large_page):
    assert absences(large_page) == []
    assert "It relies most on 'x700'." in unescape(large_page)
    assert "Of 800 columns" in large_page
    assert len(large_page) < 500_000


def test_a_study_of_noise_says_what_it_cannot_show():
    X = np.random.default_rng(0).normal(size=(60, 2))
    page = page_of(X, np.arange(60) % 5 == 0, ["baseline"])
    assert [text.split(".")[0] for text in absences(page)] == [
        "No learning curve",
        "No tuning curve",
        "No permutation importance",
        "No decision regions",
    ]
    assert "Error" not in "".join(absences(page))


@pytest.mark.parametrize(
    "options",
    [
        {"time": np.arange(120), "metric": "roc_auc"},
        {"groups": np.arange(120) // 4, "metric": "f1", "positive": "a", "threshold": "auto"},
    ],
    ids=["time", "groups"],
)
def test_other_designs_and_measures_lose_no_part(options):
    assert absences(page_of(*mixed_table(classes=2), **options)) == []


def test_a_part_that_fails_does_not_lose_the_study(costed_study, monkeypatch):
    monkeypatch.setattr(diagnostics, "refitted", lambda *_: 1 / 0)
    page = render(costed_study._outcome)
    assert "No learning curve. ZeroDivisionError: division by zero" in absences(page)
    assert "ROC curve" in pictures(page)


@pytest.mark.parametrize("name", ["costed_page", "awkward_page", "large_page"])
def test_a_browser_shows_it_with_no_errors_or_requests(name, request, browser, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(request.getfixturevalue(name), encoding="utf-8")
    tab, requests, complaints = browser.new_page(offline=True), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.goto(path.as_uri())
    assert (requests, complaints) == ([path.as_uri()], [])
    assert tab.locator("script[src], img, iframe, object").count() == 0
    ids = tab.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")
    assert len(ids) == len(set(ids))
    clipped = "[...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)"
    assert name == "large_page" or not tab.evaluate(clipped)
    for width in (1200, 340):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert (
            min(each.bounding_box()["width"] for each in tab.locator("[role=img] > svg").all())
            > 200
        )


def test_users_text_stays_text(awkward_page, awkward_words, browser):
    assert absences(awkward_page) == []
    tab = browser.new_page(offline=True)
    tab.set_content(awkward_page)
    assert tab.title() == "Predicting </title><img src=x>"
    for place in (".matrix th[scope=row]", "[aria-label='Permutation importance'] text"):
        assert set(awkward_words) <= set(tab.locator(place).all_text_contents())
    cards = {name.removesuffix(" *") for name in tab.locator(".driver h3").all_text_contents()}
    assert "<script>" in cards and cards <= set(awkward_words)
    legend = tab.locator("[aria-label='ROC curve'] text").all_text_contents()
    assert {text.split(": AUC")[0] for text in legend} >= set(awkward_words)
