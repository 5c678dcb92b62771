"""Monotone constraints, and the preference for a simple method."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw


def wavy(seed):
    random = np.random.default_rng(seed)
    X = pl.DataFrame(random.normal(size=(240, 3)), schema=["up", "down", "free"])
    logits = np.sin(3 * X["up"].to_numpy()) + (X["up"] - X["down"] + X["free"] ** 2 - 1).to_numpy()
    return X, np.where(logits + random.logistic(size=240) > 0, "bad", "good")


@pytest.mark.parametrize(("seed", "positive"), [(0, "bad"), (1, "good")])
def test_the_delivered_model_is_exactly_monotone(seed, positive):
    X, y = wavy(seed)
    sign = 1 if positive == "bad" else -1
    options = {"monotone": {"up": sign, "down": -sign}, "positive": positive}
    study = fw.compare(X, y, metric="log_loss", folds=2, progress=False, **options)
    assert "knn, svm" in study.to_dict()["notes"][0]
    for model in (study.model, fw.fit(X, y, "forest", **options)):
        for column, direction in (("up", 1), ("down", -1)):
            moved = (X.with_columns(pl.lit(v).alias(column)) for v in np.linspace(-2.5, 2.5, 30))
            steps = direction * np.diff([model.predict_proba(rows)[:, 0] for rows in moved], axis=0)
            assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"upp": 1}}, "no column 'upp'"),
        ({"monotone": {"up": 2}}, "Use 1 or -1"),
        ({"monotone": {"kind": 1}}, "holds categories"),
        ({"monotone": {"up": 1}, "methods": ["svm"], "positive": "bad"}, "svm cannot promise"),
        ({"prefer": "easy"}, "prefer"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    X, y = wavy(0)
    with pytest.raises(ValueError, match=message):
        fw.compare(X.with_columns(kind=pl.Series(["a", "b"] * 120)), y, **options)


def test_a_simple_method_is_delivered_only_where_it_is_as_good():
    random = np.random.default_rng(0)
    X, methods = random.normal(size=(300, 2)), ["bayes", "knn", "svm"]
    options = {"methods": methods, "folds": 3, "progress": False}
    linear = X[:, 0] + X[:, 1] + random.normal(size=300) > 0
    simple, best = (fw.compare(X, linear, prefer=p, **options) for p in ("simple", "best"))
    assert simple.winner == "bayes" != best.winner
    assert isinstance(simple.model.estimators_[0], fw.NaiveBayes)
    assert simple.to_dict()["estimate_of_best"] == best.estimate.to_dict()
    assert "Preferring a simple method costs" in str(simple)
    assert fw.compare(X, X[:, 0] * X[:, 1] > 0, prefer="simple", **options).winner != "bayes"


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_delivered_scorecard_adds_up_to_the_probabilities(n_classes):
    random = np.random.default_rng(0)
    codes = random.integers(n_classes, size=200)
    X = pl.DataFrame({"kind": np.array(list("abc"))[(codes + (random.random(200) < 0.3)) % 3]})
    model = fw.compare(X, codes, ["additive"], folds=3, progress=False).model
    points = model.scorecard().filter(pl.col("range").is_in(["every row", "b"]))["points"]
    logits = points.to_numpy().reshape(-1, 2).sum(axis=1)
    odds = np.exp([0, *logits] if n_classes == 2 else logits)
    np.testing.assert_allclose(model.predict_proba({"kind": "b"})[0], odds / odds.sum())
    with pytest.raises(ValueError, match="Only the method 'additive'"):
        fw.fit(X, codes, "bayes").scorecard()
