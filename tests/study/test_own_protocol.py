"""The user's own folds, gap and fixed settings, and options that contradict each other."""

import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import model_selection as sk
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise.evaluation.resampling.design import Scheme, draw_design
from foldwise.features.categories import LevelStatistics
from foldwise.study.problem import DataSpec, build_problem
from foldwise.study.tuning.deriving import DerivedSplits
from support import mixed_table

X, y = mixed_table(180, 2)
ROWS = np.arange(180)
DAYS = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(180)
QUICK = {"methods": ["logistic"], "progress": False}


def choices(design):
    """For each outer fold: its test rows, and every row whose label its fit or choices read."""
    for outer in design.outer_folds:
        trained = [design.fits[each.fit].split.train for each in outer.scores]
        yield design.rows(outer.test), np.concatenate([*trained, *map(design.rows, outer.inner)])


@pytest.mark.parametrize(
    "splitter",
    [
        sk.KFold(2),
        sk.KFold(5),
        sk.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        sk.ShuffleSplit(4, train_size=0.5, test_size=0.2, random_state=0),
        sk.TimeSeriesSplit(4, gap=10),
        sk.PredefinedSplit(np.where(ROWS < 130, -1, 0)),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_choices_stay_within_each_given_splits_training_rows(splitter):
    problem = build_problem(X, y, DataSpec(folds=splitter))
    design = draw_design(problem, Scheme("nested", 5), 0, problem.splits)
    for (train, test), (tested, read) in zip(splitter.split(X, y), choices(design), strict=True):
        assert set(tested) == set(test) and set(read) == set(train)
    assert not any(set(split.train) & set(split.test) for split, _ in design.fits)
    assert splitter.get_n_splits() != 5 or len(design.fits) == 15
    study = fw.compare(X, y, folds=splitter, **QUICK)
    assert study.estimate.low < study.model.score(*mixed_table(2000, 2, 1)) < study.estimate.high


def test_a_splitter_pairs_and_each_rows_fold_give_one_study():
    splitter = sk.KFold(3)
    forms = splitter, splitter.split(X), list(splitter.split(X)), ROWS // 60, list("abc" * 60)
    first, *same, other = (fw.compare(X, y, folds=each, **QUICK).estimate for each in forms)
    assert all(each.to_dict() == first.to_dict() for each in same)
    assert other.to_dict() != first.to_dict()


def test_a_splitter_gets_the_groups_as_they_were_given():
    groups, splitter = np.random.default_rng(0).permutation(ROWS // 6), sk.GroupKFold(4)
    ours = build_problem(X, y, DataSpec(groups=groups, folds=splitter)).splits
    theirs = splitter.split(X, y, groups)
    assert [split.test.tolist() for split in ours] == [test.tolist() for _, test in theirs]


def test_in_time_order_a_splitter_may_name_rows_as_they_stand():
    is_late = np.datetime64("2024-05-01") < DAYS
    spec = DataSpec(time=DAYS, folds=sk.PredefinedSplit(is_late - 1))
    assert np.array_equal(build_problem(X, y, spec).splits[0].test, np.flatnonzero(is_late))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["forward", "holdout", "splitter", "column"])
def test_no_fit_or_choice_reads_a_label_within_the_gap(kind, seed):
    random = np.random.default_rng(seed)
    time, gap = random.integers(0, 100, 180), random.integers(0, 20)
    groups = (time + random.integers(0, 8, 180)) // 4 if seed % 2 and kind[0] in "fh" else None
    folds = {"splitter": sk.TimeSeriesSplit(4), "column": 9 - time // 20}.get(kind)
    problem = build_problem(X, y, DataSpec(time=time, gap=gap, groups=groups, folds=folds))
    design = draw_design(problem, Scheme(kind, 5), seed, problem.splits)
    for tested, read in choices(design):
        assert time[read].max() + gap < time[tested].min()
    for split, _ in design.fits:
        assert time[split.train].max() + gap < time[split.test].min()


def test_a_derived_value_ignores_the_labels_within_the_gap():
    def shares(labels, gap):
        problem = build_problem(X, labels, DataSpec(time=ROWS, gap=gap))
        return LevelStatistics.learn(DerivedSplits(problem, 0)._training_rows(ROWS)[1], (1,))[1]

    changed = np.where((ROWS >= 80) & (ROWS < 100), "a", y)
    assert np.array_equal(shares(y, 30)[:111], shares(changed, 30)[:111])
    assert not np.array_equal(shares(y, 30)[111:], shares(changed, 30)[111:])
    assert not np.array_equal(shares(y, 0)[:111], shares(changed, 0)[:111])


@pytest.mark.parametrize("gap", [0, 12])
def test_the_labels_within_the_gap_change_no_answer_after_it(gap):
    rows = X.with_columns(
        note=pl.Series([f"said {k}{n % 3} on the phone" for n, k in enumerate(y)])
    )
    options = {"time": ROWS, "gap": gap, "text": ["note"], "folds": [(ROWS[:140], ROWS[140:])]}
    options |= {"metric": "f1", "threshold": "auto", "positive": "b", "progress": False}
    options["settings"] = {"boosting": {"early_stopping": True, "n_estimators": 20}}
    changed = np.where((ROWS >= 128) & (ROWS < 140), np.roll(y, 1), y)
    first, second = (
        fw.compare(rows, labels, ["logistic", "boosting", "blend"], **options).predictions()
        for labels in (y, changed)
    )
    assert np.array_equal(first.probabilities, second.probabilities) == bool(gap)
    assert np.array_equal(first.predicted, second.predicted) or not gap


class Watchful(ClassifierMixin, BaseEstimator):
    """Notes how long after its training rows, and its inner ones, it is asked about others."""

    leads = []  # noqa: RUF012

    def __init__(self, cv=2):
        self.cv = cv

    def fit(self, X, y):
        self.classes_, self.last_ = np.unique(y), X[:, 0].max()
        self.leads += [X[test, 0].min() - X[train, 0].max() for train, test in self.cv]
        return self

    def predict_proba(self, X):
        if X[:, 0].max() > self.last_:
            self.leads.append(X[:, 0].min() - self.last_)
        return np.full((len(X), 2), 0.5)


def test_a_guests_own_folds_keep_the_gap():
    rows, Watchful.leads = np.column_stack([ROWS, X["weight"]]), []
    fw.compare(rows, y, [Watchful()], time=ROWS, gap=7, progress=False)
    assert len(Watchful.leads) > 10 and min(Watchful.leads) == 8
    search = fw.GridSearchCV(fw.NaiveBayes(), {"alpha": [1, 2]}, cv=2)
    (fitted,) = fw.compare(rows, y, [search], time=ROWS, gap=7, progress=False).model.estimators_
    assert [test.min() - train.max() for train, test in fitted.cv] == [8, 8]


@pytest.mark.parametrize("gap", ["14d", "2w", "336 hours", timedelta(14), np.timedelta64(2, "W")])
def test_a_gap_is_read_however_it_is_given(gap):
    problem = build_problem(X, y, DataSpec(time=DAYS, gap=gap))
    assert (problem.gap, problem.typed_gap) == (14, "14d")


def test_fixed_settings_hold_in_every_grid_and_the_rest_are_tuned():
    settings = {"boosting": {"max_depth": 2, "n_estimators": 7}, "tree.max_depth": 1}
    settings["GaussianNB.var_smoothing"] = 0.5
    methods = ["boosting", "tree", GaussianNB()]
    study = fw.compare(X[["weight"]], y, methods, settings=settings, folds=3, progress=False)
    tried = {name: [each for each, _ in found] for name, found in study._outcome.tuning.items()}
    assert {(each["max_depth"], each["n_estimators"]) for each in tried["boosting"]} == {(2, 7)}
    assert {each["max_depth"] for each in tried["tree"]} == {1} and len(tried["tree"]) > 1
    assert tried["GaussianNB"] == [{"var_smoothing": 0.5}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 0.1, "threshold": 0.5}, "capacity= and threshold= cannot go together"),
        ({"min_recall": 0.8, "costs": {"a": 2}}, "min_recall= and costs= cannot go together"),
        ({"gap": 3}, "gap= .* needs time="),
        ({"gap": 3, "time": DAYS}, "a date, so gap= must be a length"),
        ({"gap": "1m", "time": DAYS}, "a date, so gap= must be a length"),
        ({"gap": "3d", "time": ROWS}, "a number, so gap= must be a number"),
        ({"gap": -1, "time": ROWS}, "0 or more"),
        ({"gap": 170, "time": ROWS}, "gap= leaves too few rows"),
        ({"folds": sk.KFold(3), "time": ROWS}, "folds= trains on later rows, which time="),
        ({"folds": ROWS % 3, "time": ROWS}, "folds= trains on later rows"),
        ({"folds": ROWS % 3, "groups": ROWS // 2}, "folds= parts a group, which groups="),
        ({"folds": [(ROWS, ROWS[:9])]}, "trains on rows that it also tests"),
        ({"folds": [(ROWS[9:], [999])]}, "folds must be a count, a splitter"),
        ({"folds": sk.LeaveOneOut()}, "more than 100 splits"),
        ({"folds": ROWS[1:] % 3}, "one value for each row"),
        ({"folds": [None, *ROWS[1:] % 3]}, "fold is missing in 1 row"),
        ({"folds": "site"}, "not a name"),
        ({"settings": {"svm.C": 1}}, "settings= names 'svm', which methods= leaves out"),
        ({"settings": {"C": 1}}, "Say which method 'C' is for"),
        ({"settings": {"logistic": {"c": 1}}}, "no parameter 'c'. Did you mean 'C'"),
        ({"settings": {"logistic.C": -1}}, "C must be"),
    ],
)
def test_contradictions_are_refused_by_name_before_any_fit(options, message, monkeypatch):
    monkeypatch.setattr("foldwise.study.run.executor", None)
    with pytest.raises(ValueError, match=message):
        fw.compare(X, y, **QUICK, **options)


def test_on_the_command_line(foldwise):
    X.with_columns(label=y, day=DAYS, month=DAYS.astype("M8[M]").astype(str)).write_csv("a.csv")
    start = "compare", "a.csv", "--target", "label", "--methods", "logistic"
    own = "--time", "day", "--gap", "1w", "--fold-column", "month", "--set", "logistic.C=0.5"
    assert "5 given splits" in foldwise(*start, *own).err
    results = json.loads(Path("run/results.json").read_text())
    assert (results["protocol"]["kind"], results["protocol"]["gap"]) == ("given", "7d")
    assert results["data"]["columns"] == X.columns
    assert results["model_file"]["params"]["C"] == 0.5
    assert pl.read_csv("run/held_out.csv").height == 180 - 31
    ran = foldwise("compare", "absent.csv", "--folds", 3, "--fold-column", "month")
    assert "--folds and --fold-column cannot go together" in ran.err
    assert "'size' cannot be in both --drop and --use" in (
        foldwise(*start, "--drop", "SIZE", "--use", "1").err
    )
    assert " boosting.C=1." in foldwise(*start, "--set", "C=1").err
