"""Sets of classes cover the truth as often as asked."""

import io
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import foldwise as fw
from foldwise.metrics import Predictions
from foldwise.model.conformal import SetCutoffs, cutoff_for, spelt_sets

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1" / "Model.fw"


def blobs(rows, seed):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    return random.normal(np.eye(3)[y, :2] * 1.5, 1 + y[:, None] / 2), y


X_NEW, Y_NEW = blobs(6000, 1000)


def covered(model, coverage, weights=None):
    sets = model.predict_set(X_NEW, coverage)
    return np.average(sets[np.arange(len(Y_NEW)), Y_NEW], weights=weights)


@pytest.mark.parametrize("n_rows", [19, 100, 5003])
def test_the_cutoff_is_the_textbook_order_statistic(n_rows):
    chances, zeros = np.random.default_rng(0).random(n_rows), np.zeros(n_rows, int)
    both = np.column_stack([chances, 1 - chances])
    sets = SetCutoffs.learn(Predictions(np.arange(2), zeros, zeros, probabilities=both))
    for percent in (50, 80, 90, 95):
        expected = np.sort(chances)[-math.ceil(percent * (n_rows + 1) / 100)]
        assert cutoff_for(sets, percent / 100) == pytest.approx(expected, rel=2e-5)


def test_mean_coverage_is_as_asked():
    models = [fw.fit(*blobs(300, seed), "bayes") for seed in range(30)]
    for coverage in (0.8, 0.95):
        assert np.mean([covered(m, coverage) for m in models]) == pytest.approx(coverage, abs=0.012)


def test_few_distinct_probabilities_never_fall_short():
    for seed in range(4):
        unpruned = fw.Method(fw.DecisionTreeClassifier(), name="full")
        study = fw.compare(*blobs(300, seed), [unpruned], folds=3, progress=False)
        assert covered(study.model, 0.7) > 0.64
    assert covered(fw.fit(*blobs(300, 0), "tree"), 0.7) > 0.64
    assert covered(fw.fit(*blobs(300, 0), "baseline"), 0.7) == 1


def test_coverage_is_of_the_weight():
    (X, y), by_class = blobs(3000, 0), np.array([1, 1, 8])
    model = fw.fit(X, y, "bayes", sample_weight=by_class[y])
    assert covered(model, 0.8, by_class[Y_NEW]) == pytest.approx(0.8, abs=0.03)
    assert covered(model, 0.8) < 0.6


def test_a_guest_and_the_model_stored_in_its_place_each_have_their_own(tmp_path):
    auto = fw.AutoClassifier([QuadraticDiscriminantAnalysis(), "logistic"], metric="log_loss")
    study = auto.fit(*blobs(1500, 0)).study_
    assert study.storable_model is not study.model
    fw.save(study.storable_model.with_decision(costs={0: 9}), tmp_path / "m.fw")
    loaded = fw.load(tmp_path / "m.fw")
    assert np.array_equal(loaded.predict_set(X_NEW), study.storable_model.predict_set(X_NEW))
    assert [covered(auto, 0.9), covered(loaded, 0.9)] == pytest.approx([0.9, 0.9], abs=0.025)


def test_what_cannot_be_promised_is_refused():
    model = fw.fit(*blobs(30, 0), "bayes")
    with pytest.raises(ValueError, match=r"needs 99 held-out rows.*worth 30\. Ask for 0\.967"):
        model.predict_set(X_NEW, 0.99)
    assert model.predict_set([[0, 0]], 0.967).shape == (1, 3)
    for coverage in (0, 1, 90, math.nan, "0.9", None):
        with pytest.raises(ValueError, match="coverage"):
            model.predict_set(X_NEW, coverage)
    with pytest.raises(ValueError, match=r"earlier Foldwise.*again"):
        fw.load(RELEASED).predict_set(X_NEW)


@pytest.mark.parametrize(
    "damage", [{"cutoffs": [0.5]}, {"cutoffs": [0.5, np.nan]}, {"coverages": [0.9, 0.8]}]
)
def test_damaged_cutoffs_are_refused(damage):
    arrays = {"coverages": [0.8, 0.9], "cutoffs": [0.5, 0.2]} | damage
    with pytest.raises(ValueError, match="out of range"):
        SetCutoffs(*map(np.array, arrays.values()), 50.0).check()


def test_sets_are_spelt_without_ambiguity():
    members = np.eye(10, dtype=bool)[[9, 0, 9]] | np.eye(10, dtype=bool)[[1, 0, 8]]
    members = np.vstack([members, np.zeros(10, bool)])
    assert list(spelt_sets(members, [*"abcdefghi", "j|k"])) == ['b|"j|k"', "a", 'i|"j|k"', ""]


def test_predict_writes_the_sets(foldwise):
    X, y = blobs(200, 0)
    frame = pl.DataFrame({"a": X[:, 0], "set": X[:, 1]})
    frame.write_csv("new.csv")
    model = fw.fit(frame, y, "bayes")
    fw.save(model, "m.fw")
    ran = foldwise("predict", "m.fw", "new.csv", "--coverage", 0.8, "--keep-all", "--cost", "0=5")
    said = pl.read_csv(io.StringIO(ran.out), infer_schema=False)
    expected = ["|".join(map(str, np.flatnonzero(row))) for row in model.predict_set(frame, 0.8)]
    assert said["set"].to_list() == expected
    refused = foldwise("predict", "m.fw", "new.csv", "--coverage", 0.999)
    assert (refused.status, refused.out) == (1, "")
    assert "999 held-out rows" in refused.err
