"""What every estimator owes to scikit-learn's users."""

import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import foldwise as fw
from estimators import DEFAULTS, name_of
from foldwise.runtime.threads import Stopped, stop_when
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
every_estimator = pytest.mark.parametrize("estimator", DEFAULTS, ids=name_of)

UNLIKE_REPEATED_ROWS = {
    fw.AdditiveClassifier: "rows are dealt to folds at random, and copies of one may be parted",
    fw.CascadeClassifier: "rows are held out at random, and copies of one may be parted",
    fw.KernelPerceptron: "it depends on the order of rows, and copies of one are visited apart",
    fw.Perceptron: "it depends on the order of rows, and copies of one are visited apart",
    fw.RandomForestClassifier: "bootstrap samples of repeated rows are other random draws",
}


@every_estimator
def test_passes_scikit_learns_checks(estimator):
    reason = UNLIKE_REPEATED_ROWS.get(type(estimator))
    excused = {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}
    check_estimator(estimator, expected_failed_checks=excused if reason else None)


@every_estimator
def test_works_inside_scikit_learns_tools(estimator):
    X, y = load_breast_cancer(return_X_y=True)
    calibrated = CalibratedClassifierCV(make_pipeline(StandardScaler(), estimator), cv=2)
    assert cross_val_score(calibrated, X, y, cv=2, scoring="roc_auc").mean() > 0.9


@every_estimator
def test_a_dropped_model_frees_its_memory_without_the_garbage_collector(estimator):
    X, y = load_breast_cancer(return_X_y=True)
    clone(estimator).fit(X, y).predict(X)  # Loading a kernel leaves cycles.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        clone(estimator).fit(X, y).predict(X)
        gc.collect()
        assert [each for each in gc.garbage if "foldwise" in str(type(each))] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@every_estimator
def test_columns_are_matched_by_name(estimator):
    X, y = mixed_table(classes=2)
    fitted = clone(estimator).fit(X, y)
    shuffled = X.select(reversed(X.columns)).with_columns(extra=1).to_pandas()
    assert fitted.predict(shuffled).tolist() == fitted.predict(X).tolist()
    with pytest.raises(ValueError, match="'colour'"):
        fitted.predict(X.drop("colour"))


@every_estimator
def test_categories_are_read_by_value_and_the_frame_is_left_alone(estimator):
    X = pd.DataFrame({"pet": pd.Categorical(["cat", "dog"] * 30)})
    fitted = clone(estimator).fit(X, ["meow", "woof"] * 30)
    dogs = pd.DataFrame({"pet": pd.Categorical(["dog"])})
    assert fitted.predict(dogs).tolist() == ["woof"]
    assert dogs["pet"].cat.categories.tolist() == ["dog"]


@every_estimator
def test_an_unseen_category_counts_as_missing(estimator):
    X, y = mixed_table(classes=2)
    fitted, rows = clone(estimator).fit(X, y), X.head(10).to_pandas()
    unseen, missing = rows.assign(colour="teal"), rows.assign(colour=None)
    np.testing.assert_array_equal(fitted._scores(unseen), fitted._scores(missing))


@every_estimator
@pytest.mark.parametrize("labels", [(0, 2), (False, True), ("01", "1"), (-1.0, 1.0)])
def test_labels_come_back_as_given(estimator, labels):
    X, y = np.repeat([[0.0], [10.0]], 30, axis=0), np.repeat(labels, 30)
    predicted = clone(estimator).fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    assert predicted.tolist() == y.tolist()


@every_estimator
def test_a_bad_parameter_is_named_with_what_it_allows(estimator):
    for name in estimator.get_params(deep=False):
        with pytest.raises(ValueError, match=rf"{name} must be .+, not"):
            clone(estimator).set_params(**{name: object()}).fit([[0], [1]], [0, 1])


@every_estimator
def test_threads_may_fit_and_predict_at_once(estimator):
    X, y = mixed_table(classes=2)
    shared = clone(estimator).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(lambda _: clone(estimator).fit(X, y)._scores(X), range(4))
        predictions = pool.map(lambda _: shared._scores(X), range(4))
    for scores in (*fits, *predictions):
        np.testing.assert_array_equal(scores, shared._scores(X))


@every_estimator
def test_work_stops_when_asked_and_leaves_no_thread(estimator):
    X, y = load_breast_cancer(return_X_y=True)
    threads = threading.active_count()
    with pytest.raises(Stopped), stop_when(lambda: True):
        clone(estimator).fit(X, y).predict(X)
    assert threading.active_count() <= threads


def fit_them_all():
    X, y = load_breast_cancer(return_X_y=True)
    for estimator in DEFAULTS:
        clone(estimator).fit(X, y).predict(X)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_fit_after_its_parent():
    fit_them_all()
    child = multiprocessing.get_context("fork").Process(target=fit_them_all, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_no_estimator_passes_for_a_dataclass():
    """Dask would give two fits with the same parameters one token, and so one cached result."""
    assert not any(map(is_dataclass, [fw.SVC(), fw.vision.HaarDetector()]))
