"""A capacity or a minimum chooses the threshold, and everything then speaks in its terms."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import foldwise as fw
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.model.constraint import codes_by_period, meeting
from foldwise.model.decision import Decision


def payments(n_rows, seed=0, shift=2.0, share=0.2):
    random = np.random.default_rng(seed)
    is_fraud = random.random(n_rows) < share
    X = pl.DataFrame({"a": random.normal(shift * is_fraud), "b": random.normal(size=n_rows)})
    return X, np.where(is_fraud, "fraud", "clean")


def compare(X, y, methods=("logistic",), **options):
    return fw.compare(X, y, methods, progress=False, **options)


def on_new_rows(model):
    X, y = payments(20_000, 99)
    flagged, is_fraud = model.predict(X) == "fraud", y == "fraud"
    found = flagged.mean(), is_fraud[flagged].mean(), flagged[is_fraud].mean()
    return dict(zip(["capacity", "min_precision", "min_recall"], found, strict=True))


def test_a_capacity_is_met_and_the_verdict_says_what_it_catches():
    study = compare(*payments(3_000), ["logistic", "bayes"], capacity=0.1)
    assert on_new_rows(study.model)["capacity"] == pytest.approx(0.1, abs=0.015)
    X, y = payments(20_000, 99)
    top = np.argsort(-study.model.predict_proba(X)[:, 1])[:2_000]
    assert (
        study.estimate.low < (y[top] == "fraud").sum() / (y == "fraud").sum() < study.estimate.high
    )
    caught = round(100 * study.estimate.value)
    assert f"reviewing 10% of rows catches {caught} of 100 'fraud' rows" in str(study)
    assert study.to_dict()["decision"]["constraint"]["capacity"] == 0.1


@pytest.mark.parametrize("name", ["min_precision", "min_recall"])
@pytest.mark.parametrize("kind", ["plain", "repeated", "weighted", "grouped"])
def test_a_minimum_holds_for_nine_samples_in_ten_and_wastes_little(name, kind):
    found = []
    for seed in range(60):
        random, rows = np.random.default_rng(seed), np.arange(600)
        groups = rows // 10 if kind == "grouped" else None
        units = rows if groups is None else groups  # A group's rows are all alike.
        truth = (random.random(600) < 0.4).astype(int)[units]
        chances = stats.norm.cdf(2 * truth + random.normal(size=600)[units] - 1)
        weights = random.exponential(size=600) ** 2 if kind == "weighted" else None
        both = np.c_[1 - chances, chances]
        said = Predictions(np.arange(2), truth, truth, None, both, rows, weights)
        said = said.take(np.tile(rows, 5)) if kind == "repeated" else said
        rule = meeting(Decision(1, constraint=name, level=0.7), said, groups, False)
        hits, alarms = stats.norm.sf(stats.norm.ppf(rule.threshold) + np.array([-1, 1]))
        found.append(hits if name == "min_recall" else hits / (hits + 1.5 * alarms))
    assert np.mean(np.array(found) >= 0.7) >= 0.9
    assert np.median(found) < (0.78 if kind in ("plain", "repeated") else 0.95)


@pytest.mark.parametrize("name", ["capacity", "min_precision", "min_recall"])
@pytest.mark.parametrize("role", ["groups", "time", "sample_weight", "guest", "fit", "refit"])
def test_each_works_with_the_rest(name, role):
    X, y = payments(1_500)
    aim, column = {name: 0.1 if name == "capacity" else 0.7}, 1 + np.arange(len(y)) // 10
    if role == "fit":
        model = fw.fit(X, y, "logistic", time=column, **aim)
    elif role == "refit":
        model = fw.refit(compare(*payments(300, 1), **aim), X, y)
    elif role == "guest":
        model = compare(X, y, [LogisticRegression()], **aim).model
    else:
        model = compare(X, y, **{role: column}, **aim).model
    low, high = (0.06, 0.14) if name == "capacity" else (0.7, 0.92)
    assert low < on_new_rows(model)[name] < high


def test_a_minimum_that_cannot_be_met_says_so_with_the_best_that_can():
    study = compare(*payments(1_000, shift=1.0), ["logistic", "bayes"], min_precision=0.95)
    best = re.search(r"95% cannot be met.*The best that can is (\d+)%", str(study))
    constraint = study.to_dict()["decision"]["constraint"]
    assert not constraint["met"] and int(best[1]) == int(100 * constraint["reached"])
    X, y = payments(20_000, 99, shift=1.0)
    assert 0.3 < constraint["reached"] < (y[study.model.predict(X) == "fraud"] == "fraud").mean()
    assert "could not promise" in str(fw.validate(study.model, X, y))
    with pytest.warns(fw.DataWarning, match="95% cannot be met"):
        fw.fit(*payments(1_000, shift=1.0, share=0.3), "logistic", min_precision=0.95)


@pytest.mark.parametrize("aim", [{"capacity": 0.1}, {"min_precision": 0.3}, {"min_recall": 0.5}])
def test_noise_shows_no_skill(aim):
    study = compare(*payments(400, shift=0), **aim)
    assert not study.to_dict()["baseline"]["beaten"] and "Yes" not in str(study).splitlines()[0]


def test_one_of_three_classes_is_held_to_a_minimum():
    def rows(n_rows, seed):
        X, y = payments(n_rows, seed)
        return X, np.where((y == "clean") & (X["b"].to_numpy() > 0), "new", y)

    with pytest.raises(ValueError, match=r"min_recall= is about one class.*positive="):
        compare(*rows(300, 0), min_recall=0.9)
    model = compare(*rows(1_500, 0), min_recall=0.9, positive="fraud").model
    checked = fw.validate(model, *rows(5_000, 1)).to_dict()
    assert checked["constraint"]["met"] and 0.9 < checked["constraint"]["recall"]["value"] < 0.98


def test_the_file_carries_the_rule_and_score_and_validate_judge_by_it(foldwise):
    for name, given in {"old": (), "new": (1,), "weak": (2, 0.7)}.items():
        X, y = payments(1_500, *given)
        X.with_columns(y=y).write_csv(f"{name}.csv")
    study = ["compare", "old.csv", "--target", "y", "--methods", "bayes", "--min-recall", "80%"]
    assert "That keeps its recall at 80% or more" in foldwise(*study).out
    first, again = (json.loads(foldwise(*study[:-1], r, "--json").out) for r in ("0.8", "0.6"))
    assert first["reused_tasks"] and again["decision"]["threshold"] > first["decision"]["threshold"]
    foldwise(*study)
    assert "recall of 80% is met" in foldwise("score", "run/model.fw", "new.csv").out
    for name, verdict in {"new": "as promised", "weak": "worse"}.items():
        found = json.loads(foldwise("validate", "run/model.fw", f"{name}.csv", "--json").out)
        assert (found["verdict"], found["constraint"]["met"]) == (verdict, name == "new")
    free = fw.load("run/model.fw").with_decision(threshold=0.5)
    assert fw.validate(free, X, y).to_dict()["constraint"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 0.1, "min_recall": 0.5}, "capacity= and min_recall= cannot go together"),
        ({"min_precision": 0.5, "threshold": "auto"}, "min_precision= and threshold= cannot"),
        ({"capacity": 0.1, "costs": {"fraud": 5}}, "capacity= and costs= cannot"),
        ({"capacity": 200}, "capacity= a share between 0 and 1"),
        ({"min_recall": True}, "min_recall= a share between 0 and 1"),
        ({"min_precision": 0.1}, "flagging them all has a precision"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        compare(*payments(200), **options)


@pytest.mark.parametrize("name", ["min_precision", "min_recall"])
def test_in_time_order_a_minimum_holds_for_one_more_period_whatever_each_models_scale(name):
    found = []
    for seed in range(250):
        random, periods = np.random.default_rng(seed), np.repeat(np.arange(6), 2_000)
        truth = (random.random(len(periods)) < 0.4).astype(int)
        scores = random.normal(random.normal(1.8, 0.25, 6)[periods] * truth)
        chances = stats.norm.cdf(scores / 3 + random.normal(size=6)[periods])
        said = Predictions(np.arange(2), truth, truth, None, np.c_[1 - chances, chances])
        past = replace(said, folds=periods).take(periods < 5)
        rule = meeting(Decision(1, constraint=name, level=0.7), past, None, True)
        flagged, truth = codes_by_period(rule, said.take(periods == 5)), truth[periods == 5]
        found.append(flagged @ truth / (truth if name == "min_recall" else flagged).sum())
    assert np.mean(np.array(found) >= 0.7) >= 0.9 and np.median(found) < 0.85
