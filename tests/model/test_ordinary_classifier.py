"""A `Model` is an ordinary scikit-learn classifier, whoever asks and whatever is inside."""

import pickle
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_predict
from sklearn.pipeline import make_pipeline

import foldwise as fw

SCALES = [["low", "high"], ["low", "medium", "high"]]


def graded(order, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(0, len(order), 200)
    X = pd.DataFrame({"a": codes + random.normal(0, 0.4, 200), "b": random.normal(size=200)})
    return X, np.array(order)[codes]


@pytest.fixture(
    scope="module", params=list(product(SCALES, ["logistic", LogisticRegression()])), ids=str
)
def case(request):
    """A model of ordered classes, new rows, their labels, and an oracle's probabilities."""
    order, method = request.param
    train, (X, y) = graded(order, 0), graded(order, 1)
    study = fw.compare(*train, [method], "log_loss", order=order, folds=3, progress=False)
    return study.model, X, y, LogisticRegression(C=10).fit(*train).predict_proba(X)


def is_near(probabilities, expected):
    return np.abs(probabilities - expected).mean() < 0.06


@pytest.mark.parametrize("order", [*permutations(["b", "c", "a"]), (3, 1, 2)])
def test_an_order_changes_no_column(order):
    X, y = graded(order, 0)
    model, plain = fw.fit(X, y, "bayes", order=order), fw.fit(X, y, "bayes")
    assert (list(model.classes_), tuple(model.order_)) == (sorted(order), order)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=0.03)
    assert (model.predict_set(X) == plain.predict_set(X)).mean() > 0.95
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()


def test_every_caller_gets_sorted_columns(case):
    model, X, y, expected = case
    wrapped = FrozenEstimator(model), make_pipeline(model), make_sampling_pipeline(model)
    for each in (model, *wrapped, pickle.loads(pickle.dumps(model))):
        assert list(each.classes_) == sorted(set(y))
        assert is_near(each.predict_proba(X), expected)
        loss = log_loss(y, each.predict_proba(X))
        assert get_scorer("neg_log_loss")(each, X, y) == pytest.approx(-loss)


def test_it_can_be_calibrated_stacked_and_voted_with(case):
    model, X, y, expected = case
    frozen = FrozenEstimator(model)
    for meta in (
        CalibratedClassifierCV(frozen),
        StackingClassifier([("ours", model)], LogisticRegression(C=100), cv="prefit"),
        StackingClassifier([("ours", frozen)], LogisticRegression(C=100)),
        VotingClassifier([("ours", frozen), ("theirs", LogisticRegression())], voting="soft"),
    ):
        assert is_near(meta.fit(X, y).predict_proba(X), expected), meta


def test_its_threshold_can_be_tuned(case):
    model, X, y, _ = case
    if len(model.classes_) == 2:
        tuned = TunedThresholdClassifierCV(model, cv="prefit", refit=False).fit(X, y)
        assert tuned.score(X, y) > 0.85


def test_a_subclass_of_a_whole_study_is_no_different():
    class Mine(fw.AutoClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X)

    X, y = graded(SCALES[1], 0)
    auto = Mine(["bayes"], order=SCALES[1], folds=2)
    assert get_scorer("roc_auc_ovr")(auto.fit(X, y), X, y) > 0.9
    unordered = fw.AutoClassifier(["bayes"], folds=2)
    ordered = pd.Series(pd.Categorical(y, SCALES[1], ordered=True))
    assert log_loss(y, cross_val_predict(unordered, X, ordered, cv=2, method="predict_proba")) < 0.5
