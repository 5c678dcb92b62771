"""Estimators of other libraries in a study."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 3))
y = np.where(X[:, 0] + RANDOM.normal(0, 0.6, 150) > 0, "yes", "no")
# Only a guest can read the class out of the last digit.
FRAME = pd.DataFrame({"a": X[:, 0], "code": 10 * RANDOM.integers(99, size=150) + (y == "yes")})
FRAME.index += 1000


def last_digit(frame):
    return np.asarray(frame["code"])[:, None] % 10


DIGITS = fw.Method(
    make_pipeline(FunctionTransformer(last_digit), LogisticRegression()),
    grid={"logisticregression__C": np.array([1.0, 10.0])},
    name="digits",
)


def compare(X, methods, **options):
    return fw.compare(X, y, methods, folds=3, progress=False, **options)


class Spy(ClassifierMixin, BaseEstimator):
    calls = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.trained_ = np.unique(y), (X, y, sample_weight)
        return self

    def predict(self, X):
        self.calls.append((*self.trained_, X))
        return np.where(X["a"] > 0, "yes", "no")


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("no licence")


def test_a_guest_gets_the_users_rows_labels_and_weights_in_whole_groups():
    frame, weights = FRAME.assign(site=np.arange(150) // 10, name="same"), 1 + np.arange(150) % 2
    Spy.calls.clear()
    compare(frame, [Spy()], groups=frame["site"], sample_weight=weights)
    held_out = [call for call in Spy.calls if len(call[0]) < len(frame)]  # Not the final model's.
    assert len(held_out) == 6 * 3
    for train, labels, given, test in held_out:
        pd.testing.assert_frame_equal(train, frame.loc[train.index])
        assert (labels == y[train.index - 1000]).all()
        np.testing.assert_allclose(given, weights[train.index - 1000] / 1.5)
        assert not set(train["site"]) & set(test["site"])


def test_the_same_method_scores_the_same_as_a_guest_and_as_ours():
    study = compare(X, [fw.NaiveBayes(), GaussianNB(), GaussianNB(), RidgeClassifier()])
    names = {"NaiveBayes", "GaussianNB", "GaussianNB-2", "RidgeClassifier", "baseline"}
    assert {row.name for row in study.methods} == names
    ours, theirs = (study.predictions(name) for name in ("NaiveBayes", "GaussianNB"))
    assert np.mean(ours.predicted == theirs.predicted) > 0.97


def test_a_guest_wins_and_the_file_holds_the_best_of_ours(tmp_path):
    study = compare(FRAME, ["bayes", "logistic", DIGITS, Broken(), "blend"], out=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (study.winner, study.model.score(FRAME, y)) == ("digits", 1.0)
    assert results["failures"] == [{"name": "Broken", "error": "RuntimeError: no licence"}]
    assert pickle.loads(pickle.dumps(study.model)).predict({"a": 0, "code": 31}) == ["yes"]

    alone = compare(FRAME, ["bayes", "logistic", "blend"])
    assert results["model_file"]["name"] == alone.winner
    assert results["model_file"]["estimate"] == alone.estimate.to_dict()
    saved = fw.load(tmp_path / "model.fw")
    np.testing.assert_array_equal(saved.predict_proba(FRAME), alone.model.predict_proba(FRAME))
    report = (tmp_path / "report.html").read_text()
    assert "joblib.dump" in str(study)
    assert "It relies most on &#39;code&#39;" in report
    assert "joblib.dump" in report
    assert 'class="absent"' not in report
    for store in (fw.save, fw.export_onnx):
        with pytest.raises(ValueError, match="storable_model"):
            store(study.model, tmp_path / "guest")


def test_a_guest_takes_part_in_the_blend():
    study = compare(X, ["bayes", LogisticRegression(), "blend"], metric="log_loss")
    (blend,) = (row for row in study.methods if row.name == "blend")
    assert {each["name"] for each in blend.params["members"]} == {"bayes", "LogisticRegression"}


@pytest.mark.parametrize("kind", [list, pd.Series, lambda texts: pl.DataFrame({"t": texts})])
def test_a_pipeline_reads_texts(kind):
    texts = kind([f"ticket number{row} says {label}" for row, label in enumerate(y)])
    words = CountVectorizer()
    if isinstance(texts, pl.DataFrame):
        words = make_column_transformer((words, "t"))
    study = compare(texts, [make_pipeline(words, MultinomialNB())])
    assert (study.winner, study.model.score(texts, y)) == ("Pipeline(MultinomialNB)", 1.0)


def test_a_guest_may_read_cells_that_we_cannot():
    frame = FRAME.assign(tags=[[label] * 2 for label in y])
    words = make_column_transformer((CountVectorizer(analyzer=list), "tags"))
    assert compare(frame, ["bayes", make_pipeline(words, MultinomialNB())]).estimate.value == 1


def test_a_random_guest_follows_the_seed_whatever_the_threads():
    one, two = (compare(X, [ExtraTreesClassifier(3)], n_jobs=n).to_dict() for n in (1, 2))
    assert one == two


def test_a_budget_covers_guests():
    study = compare(FRAME, ["bayes", DIGITS, Broken()], budget=600)
    assert (study.winner, study.to_dict()["failures"][0]["name"]) == ("digits", "Broken")


def test_a_guest_without_weights_is_named():
    study = compare(X, [KNeighborsClassifier()], sample_weight=1 + np.arange(150) % 3)
    assert "KNeighborsClassifier takes no weights" in str(study)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (lambda: [GaussianNB], "not a scikit-learn estimator"),
        (lambda: [LinearRegression()], "not a classifier"),
        (lambda: [fw.Method(GaussianNB(), {"C": [1]})], "Invalid parameter 'C'"),
        (lambda: [fw.Method(GaussianNB(), {"var_smoothing": 1})], "list of values"),
        (lambda: ["tree", fw.Method(GaussianNB(), name="tree")], "Two methods are called"),
        (lambda: [Broken()], "Every method failed.*no licence"),
    ],
)
def test_bad_methods_are_refused(methods, message):
    with pytest.raises(ValueError, match=message):
        compare(X, methods())
