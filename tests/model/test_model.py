"""A Model in scikit-learn's tools, and with another decision rule."""

import copy
import io
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import calibration, inspection, metrics, model_selection
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import foldwise as fw
from support import mixed_table

matplotlib.use("agg")
X, Y = mixed_table(classes=2)
X = X.to_pandas()


@pytest.fixture(scope="module")
def model():
    return fw.fit(X, Y, "bayes")


def test_scorers_read_it(model):
    check_is_fitted(model)
    assert is_classifier(model) and model.n_features_in_ == 3
    shares = model.predict_proba(X)
    for name, expected in {
        "accuracy": np.mean(model.predict(X) == Y),
        "roc_auc": metrics.roc_auc_score(Y, shares[:, 1]),
        "neg_log_loss": -metrics.log_loss(Y, shares),
    }.items():
        assert metrics.get_scorer(name)(model, X, Y) == pytest.approx(expected)
    weights = np.arange(len(Y))
    weighted = metrics.accuracy_score(Y, model.predict(X), sample_weight=weights)
    assert model.score(X, Y, weights) == pytest.approx(weighted)


def test_inspection_reads_it(model):
    found = inspection.permutation_importance(model, X, Y, n_repeats=2, random_state=0)
    assert found.importances_mean.max() > 0.05
    found = inspection.partial_dependence(model, X, ["weight"], grid_resolution=3)
    by_hand = [model.predict_proba(X.assign(weight=w))[:, 1].mean() for w in found.grid_values[0]]
    np.testing.assert_allclose(found.average[0], by_hand)


def test_displays_draw_it(model):
    shares = model.predict_proba(X)[:, 1]
    roc = metrics.RocCurveDisplay.from_estimator(model, X, Y)
    assert roc.roc_auc == pytest.approx(metrics.roc_auc_score(Y, shares))
    matrix = metrics.ConfusionMatrixDisplay.from_estimator(model, X, Y).confusion_matrix
    assert matrix.trace() == np.sum(model.predict(X) == Y)
    metrics.PrecisionRecallDisplay.from_estimator(model, X, Y)
    metrics.DetCurveDisplay.from_estimator(model, X, Y)
    calibration.CalibrationDisplay.from_estimator(model, X, Y)
    inspection.PartialDependenceDisplay.from_estimator(model, X, ["weight"], grid_resolution=3)
    plane = X[["size", "weight"]].fillna(0)
    flat = fw.fit(plane, Y, "bayes")
    inspection.DecisionBoundaryDisplay.from_estimator(flat, plane, grid_resolution=5, eps=0)
    pyplot.close("all")


def test_it_can_be_frozen_wrapped_and_pickled(model):
    frozen = FrozenEstimator(model)
    calibrated = calibration.CalibratedClassifierCV(frozen).fit(X, Y)
    assert calibrated.score(X, Y) == pytest.approx(model.score(X, Y), abs=0.05)
    for same in (
        make_pipeline(frozen).fit(X, Y),
        make_pipeline(model),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        np.testing.assert_array_equal(same.predict_proba(X), model.predict_proba(X))
        assert "Model" in repr(same) and "Model" in same._repr_html_()


def test_cross_validation_cannot_score_it_on_its_own_rows(model):
    with pytest.raises(TypeError, match="FrozenEstimator"):
        model_selection.cross_val_score(model, X, Y, error_score="raise")


def test_another_rule_changes_answers_and_nothing_else(model, tmp_path):
    shares, before = model.predict_proba(X), model.predict(X)
    eager = model.with_decision(threshold=0.2)
    fw.save(eager, tmp_path / "m.fw")
    for same in (eager, fw.load(tmp_path / "m.fw"), model.with_decision(costs={"b": 4})):
        np.testing.assert_array_equal(same.predict(X) == "b", shares[:, 1] >= 0.2)
        np.testing.assert_array_equal(same.predict_proba(X), shares)
    other_way = model.with_decision(threshold=0.2, positive="a")
    np.testing.assert_array_equal(other_way.predict(X) == "a", shares[:, 0] >= 0.2)
    assert (eager.predict(X) != before).any()
    assert (eager.with_decision().predict(X) == before).all() and (model.predict(X) == before).all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"threshold": 20, "positive": "a"}, "threshold"),
        ({"threshold": 0.2}, "Name the positive"),
        ({"threshold": 0.2, "costs": {"a": 2}}, "Give one"),
        ({"costs": {"z": 2}}, "not a class"),
    ],
)
def test_a_faulty_rule_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        fw.fit(*mixed_table(), "bayes").with_decision(**rule)


@pytest.mark.parametrize("flags", [("--threshold", 0.2), ("--cost", "b=4")])
def test_predict_takes_another_rule(foldwise, model, flags):
    fw.save(model, "m.fw")
    X.to_csv("d.csv", index=False)
    answers = pd.read_csv(io.StringIO(foldwise("predict", "m.fw", "d.csv", *flags).out))
    assert ((answers["prediction"] == "b") == (answers["p_b"] >= 0.2)).all()
    assert answers["p_b"].between(0.2, 0.5).any()
