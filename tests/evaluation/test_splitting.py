"""Groups stay whole and training precedes testing, at every level of nesting."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw
from foldwise.data.labels import as_labels
from foldwise.evaluation.resampling.folds import assign_folds

RANDOM = np.random.default_rng(0)
GROUPS, TIMES = RANDOM.permutation(np.arange(60) % 6), RANDOM.integers(0, 30, 60)
X, y = np.column_stack([np.arange(60), GROUPS, TIMES]), np.arange(60) % 2


class Witness(ClassifierMixin, BaseEstimator):
    """Fails when asked about rows that its training should have ruled out."""

    def __init__(self, kept_apart="row", unused=0):
        self.kept_apart, self.unused = kept_apart, unused

    def fit(self, X, y):
        self.trained_, self.classes_ = X, np.unique(y)
        return self

    def predict(self, X):
        if self.kept_apart == "time":
            assert self.trained_[:, 2].max() < X[:, 2].min()
        else:
            column = ["row", "groups"].index(self.kept_apart)
            assert not np.isin(X[:, column], self.trained_[:, column]).any()
        return np.full(len(X), self.classes_[0])


def searches(witness):
    options = {"param_grid": {"unused": [0, 1]}, "cv": 2, "error_score": "raise"}
    return {
        "ours": fw.GridSearchCV(witness, **options),
        "theirs": model_selection.GridSearchCV(witness, **options),
        "piped": make_pipeline(FunctionTransformer(), fw.GridSearchCV(witness, **options)),
        "twice": fw.GridSearchCV(
            fw.GridSearchCV(witness, **options),
            {"estimator__unused": [0]},
            cv=2,
            error_score="raise",
        ),
    }


@pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
@pytest.mark.parametrize("kind", ["ours", "theirs", "piped", "twice"])
@pytest.mark.parametrize(
    ("kept_apart", "cv"),
    [
        ("groups", 3),
        ("groups", "holdout"),
        ("groups", "loo"),
        ("time", 3),
        ("time", "holdout"),
        ("row", "loo-bootstrap"),
    ],
)
def test_constraints_hold_inside_searches(kind, kept_apart, cv):
    options = {"groups": {"groups": GROUPS}, "time": {"time": TIMES}, "row": {"repeats": 2}}
    search = searches(Witness(kept_apart))[kind]
    assert len(fw.evaluate(search, X, y, cv=cv, **options[kept_apart]).predictions) > 0


def test_the_witness_notices_an_unconstrained_split():
    with pytest.raises(AssertionError):
        fw.evaluate(Witness("groups"), X, y)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_would_part_groups_is_replaced_with_a_warning():
    with pytest.warns(fw.DataWarning, match="KFold would part a group"):
        fw.evaluate(Witness("groups"), X, y, cv=model_selection.KFold(3), groups=GROUPS)


def test_a_time_splitter_follows_the_time_and_not_the_row_order():
    result = fw.evaluate(Witness("time"), X, y, cv=model_selection.TimeSeriesSplit(3), time=TIMES)
    assert len(result.per_split()) == 3


def test_folds_that_cannot_be_constrained_are_refused():
    bagged = BaggingClassifier(searches(Witness())["theirs"])
    with pytest.raises(ValueError, match="rows that BaggingClassifier picks"):
        fw.evaluate(bagged, X, y, groups=GROUPS)


def test_lopsided_groups_leave_no_fold_empty():
    groups = np.repeat([0, 1, 2], [1, 2, 9])
    folds = assign_folds(as_labels(np.arange(12) % 2, 12), 3, 0, groups)
    assert sorted(np.bincount(folds)) == [1, 2, 9]


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_stratified_and_even(seed):
    labels = as_labels(np.random.default_rng(seed).choice(3, 53, p=[0.7, 0.2, 0.1]), 53)
    folds = assign_folds(labels, 5, seed)
    assert np.ptp(np.bincount(folds)) <= 1
    for code in range(labels.n_classes):
        assert np.ptp(np.bincount(folds[labels.codes == code], minlength=5)) <= 1


def test_dates_as_text_are_put_in_time_order():
    days = (np.datetime64("2020-01-01") + TIMES).astype(str)
    by_text, by_number = (fw.evaluate(Witness("time"), X, y, time=time) for time in (days, TIMES))
    np.testing.assert_array_equal(by_text.predictions.rows, by_number.predictions.rows)
