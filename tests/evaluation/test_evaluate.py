"""Each protocol against scikit-learn or its definition."""

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics, model_selection, naive_bayes, svm
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import foldwise as fw
from foldwise.evaluation.inference.bootstrap import no_information, point_632, point_632_plus
from foldwise.evaluation.metrics.measures import measure_named
from support import mixed_table

X, y = make_classification(120, 6, flip_y=0.15, random_state=0)
PROTOCOLS = [5, "holdout", "loo", "bootstrap", "loo-bootstrap", ".632", ".632+"]


@pytest.mark.parametrize("estimator", [fw.NaiveBayes(), LogisticRegression()], ids=repr)
def test_a_splitter_gives_scikit_learns_predictions(estimator):
    folds = model_selection.StratifiedKFold(4, shuffle=True, random_state=0)
    result = fw.evaluate(estimator, X, y, cv=folds)
    chances = model_selection.cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
    scores = model_selection.cross_val_score(estimator, X, y, cv=folds)
    np.testing.assert_allclose(result.per_split(), scores)
    assert result.estimate().spread == pytest.approx(scores.std(ddof=1))
    assert result.estimate("log_loss").value == pytest.approx(metrics.log_loss(y, chances))
    assert result.estimate("auc").value == pytest.approx(metrics.roc_auc_score(y, chances[:, 1]))
    assert not hasattr(estimator, "classes_")


@pytest.mark.parametrize("cv", PROTOCOLS)
def test_every_protocol_gives_the_same_whatever_the_threads(cv):
    table, labels = mixed_table(60)
    repeats = None if cv == "loo" else 6
    results = [
        fw.evaluate(fw.NaiveBayes(), table, labels, cv=cv, repeats=repeats, n_jobs=n_jobs)
        for n_jobs in (1, 3)
    ]
    frame = results[0].to_frame()
    assert frame.equals(results[1].to_frame())
    assert results[0].estimate().spread > 0
    if cv in PROTOCOLS[3:]:
        assert np.isnan(frame["low", "high"].to_numpy()).all()
        assert results[0].estimate().to_dict()["low"] is None
        for text in map(str, (results[0], results[0].estimate())):
            assert "folds give one" in text
            assert "95%" not in text
    else:
        assert ((frame["low"] <= frame["value"]) & (frame["value"] <= frame["high"])).all()
        assert (frame["low"] < frame["high"]).all()
        assert "No interval" not in str(results[0])


def test_accuracy_has_clopper_and_pearsons_interval_on_fewer_rows():
    found = fw.evaluate(fw.NaiveBayes(), X, y).estimate()
    hits, misses = np.array([found.value, 1 - found.value]) * len(y) * 3 / 4
    expected = stats.beta.ppf(0.025, hits, misses + 1), stats.beta.ppf(0.975, hits + 1, misses)
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_perfect_score_still_has_an_interval():
    found = fw.evaluate(fw.NaiveBayes(), y[:, None] + 0.01 * X, y).estimate()
    assert found.low < 0.96 < found.value == found.high == 1


def test_copies_within_groups_and_repeats_do_not_narrow_the_interval():
    def width(rows, **options):
        found = fw.evaluate(fw.NaiveBayes(), X[rows], y[rows], **options).estimate()
        return found.high - found.low

    once, copied = np.arange(len(y)), np.repeat(np.arange(len(y)), 5)
    assert width(copied, groups=copied) == pytest.approx(width(once), rel=0.2)
    assert width(once, repeats=5) == pytest.approx(width(once), rel=0.1)


@pytest.mark.parametrize("estimator", [fw.NaiveBayes(), fw.KNeighborsClassifier(3)], ids=repr)
def test_leave_one_out_needs_no_refits_and_equals_them(estimator, monkeypatch):
    folds = model_selection.LeaveOneOut()
    expected = model_selection.cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
    monkeypatch.delattr("foldwise.evaluation.resampling.evaluate.run_experiment")
    said = fw.evaluate(estimator, X, y, cv="loo").predictions
    np.testing.assert_allclose(said.probabilities, expected, atol=1e-7)


def test_the_632_rules_give_their_known_values():
    said = fw.metrics.as_predictions([0] * 6 + [1] * 4, [0] * 7 + [1] * 3)
    uninformed = 1 - no_information(measure_named("accuracy", said.classes), said)
    assert uninformed == pytest.approx(0.46)
    assert point_632(0.1, 0.3) == pytest.approx(0.2264)
    assert point_632_plus(0.1, 0.3, uninformed) == pytest.approx(0.25888, abs=1e-5)


def test_bootstraps_of_a_memoriser_on_random_labels():
    rows, labels = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) % 2
    errors = {
        cv: 1
        - fw.evaluate(fw.KNeighborsClassifier(1), rows, labels, cv, repeats=20).estimate().value
        for cv in PROTOCOLS[3:]
    }
    expected = {"bootstrap": 0.184, "loo-bootstrap": 0.5, ".632": 0.316, ".632+": 0.5}
    assert errors == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("estimator", [fw.NaiveBayes(), LogisticRegression()], ids=repr)
def test_a_class_absent_from_a_fold(estimator):
    labels = np.array(list("aaaaaaccccccb"))
    rows = np.array([0.0] * 6 + [5.0] * 6 + [9.0])[:, None] + np.arange(13)[:, None] / 20
    with pytest.warns(fw.DataWarning, match="no row of class 'b'"):
        result = fw.evaluate(estimator, rows, labels, cv=3)
    assert result.contingency().counts.tolist() == [[6, 0, 0], [0, 0, 1], [0, 0, 6]]
    said = result.predictions
    np.testing.assert_array_equal(said.probabilities.argmax(axis=1), said.predicted)
    assert np.isfinite(result.estimate("log_loss").value)


def test_other_libraries_get_rows_as_they_were_given():
    texts, labels = ["good fine", "bad poor"] * 10, ["up", "down"] * 10
    pipeline = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB())
    assert fw.evaluate(pipeline, texts, labels, cv=2).estimate().value == 1
    frame, species = load_iris(return_X_y=True, as_frame=True)
    frame.index = species.index = frame.index[::-1]
    rows = frame.to_numpy()
    expected = fw.evaluate(svm.SVC(kernel="linear"), rows, species, 2).estimate()
    for estimator, given in [
        (svm.SVC(kernel="linear"), frame),
        (svm.SVC(kernel="linear"), sparse.coo_matrix(rows)),
        (svm.SVC(kernel="precomputed"), rows @ rows.T),
    ]:
        assert fw.evaluate(estimator, given, species, 2).estimate() == expected


def test_margins_rank_but_are_no_probabilities():
    result = fw.evaluate(svm.SVC(), X, y, cv=3)
    assert result.estimate("roc_auc").value > 0.7
    assert "needs probabilities" in result.estimate("log_loss").reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": "hold-out"}, "Did you mean 'holdout'"),
        ({"cv": 1}, "2 or more"),
        ({"cv": 2.5}, "cv must be a count"),
        ({"cv": "holdout", "test_size": 1.0}, "test_size must be"),
        ({"cv": "loo", "repeats": 2}, "splits are fixed"),
        ({"cv": ".632", "time": np.arange(120)}, "would train on later rows"),
        ({"groups": [1] * 120}, "one group"),
        ({"groups": [1, 2]}, "one value for each row"),
        ({"groups": [None] + [1] * 119}, "missing in 1 row"),
        ({"time": "day"}, "not a name"),
        ({"y": np.zeros(120)}, "one class"),
        ({"estimator": LinearRegression()}, "not a classifier"),
        ({"estimator": fw.NaiveBayes}, "not a scikit-learn estimator"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        fw.evaluate(**{"estimator": fw.NaiveBayes(), "X": X, "y": y} | options)
