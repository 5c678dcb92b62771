"""Intervals against the truth, in small. benchmarks/simulation.py measures the rates closely."""

import re

import numpy as np
import pytest
from sklearn import metrics

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_the_promised_recall_allows_for_the_final_models_own_line():
    """On noise each fold answers mostly one class, and not always the final model's."""
    held = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(1200, 5)), random.integers(2, size=1200)
        study = fw.compare(X[:200], y[:200], ["bayes"], "log_loss", folds=3, progress=False)
        found = fw.validate(study.model, X[200:], y[200:]).to_dict()["measures"]["recall"]
        held.append(found["promised"]["low"] <= found["value"] <= found["promised"]["high"])
    assert np.mean(held) >= 0.9


def test_an_interval_in_time_order_holds_for_a_period_that_differs():
    held = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=7000)
        X = random.normal(size=(7000, 1)) + (y * random.uniform(1, 3, 7).repeat(1000))[:, None]
        result = fw.evaluate(fw.NaiveBayes(), X[:6000], y[:6000], cv=5, time=np.arange(6000))
        truth = fw.NaiveBayes().fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])
        held.append(holds(result.estimate(), truth))
    assert np.mean(held) >= 0.85


def test_a_study_allows_for_what_the_last_fold_of_rows_teaches():
    """Each of many places has its own class, so the score grows with every place seen."""
    random = np.random.default_rng(0)
    places = random.integers(3000, size=23_000)
    X, y = places[:, None] * 1.0, random.integers(2, size=3000)[places]
    nearest = fw.KNeighborsClassifier(1)
    study = fw.compare(X[:3000], y[:3000], [nearest], folds=3, progress=False)
    truth = study.model.score(X[3000:], y[3000:])
    assert study.estimate.value + 0.04 < truth < study.estimate.high < truth + 0.07


def test_small_classes_are_allowed_the_row_that_they_lend():
    held = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        y = np.arange(2200) % 20
        X = random.normal(size=(len(y), 8)) + random.normal(size=(20, 8))[y]
        chances = fw.NaiveBayes().fit(X[:200], y[:200]).predict_proba(X[200:])
        truth = metrics.roc_auc_score(y[200:], chances, multi_class="ovr")
        held.append(holds(fw.evaluate(fw.NaiveBayes(), X[:200], y[:200]).estimate("auc"), truth))
    assert np.mean(held) >= 0.9


def test_classes_of_very_few_rows_get_no_interval_and_every_output_copes(tmp_path):
    random = np.random.default_rng(0)
    y = np.arange(200) % 10
    X = random.normal(size=(len(y), 4)) + 3 * random.normal(size=(10, 4))[y]
    study = fw.compare(X[:50], y[:50], ["bayes", "knn"], folds=3, progress=False)
    found = study.to_dict()["estimate"]
    assert found["value"] > 0.5 and found["low"] is found["high"] is None
    page = study.report(tmp_path / "report.html").read_text()
    for text in (str(study), page, str(fw.evaluate(fw.NaiveBayes(), X[:50], y[:50], cv=5))):
        assert "rows of a class, on average" in text
    for text in (str(study), page, str(fw.validate(study.model, X[50:], y[50:]))):
        assert not re.search(r"\bnan\b", text)
    assert 'class="absent"' not in page


def test_groups_widen_an_interval_only_as_far_as_their_rows_go_together():
    random = np.random.default_rng(0)
    y = random.integers(2, size=1000)
    X, groups = random.normal(size=(1000, 2)) + y[:, None], np.arange(1000) // 40
    plain, grouped = (
        fw.evaluate(fw.NaiveBayes(), X, y, groups=g).estimate() for g in (None, groups)
    )
    assert grouped.high - grouped.low < 2 * (plain.high - plain.low)
    perfect = fw.evaluate(fw.NaiveBayes(), X + 99 * y[:, None], y, groups=groups).estimate()
    assert perfect.low < 0.05 ** (1 / 25)  # One group in nine could be wholly wrong, and unmet.
