import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise as fw
from foldwise.evaluation.inference.intervals import uncertainty

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(300, 2))
y = (X[:, 0] + RANDOM.normal(0, 0.8, 300) > 0.3).astype(int)
WEIGHTS = RANDOM.gamma(1.0, size=300)


def compare(X=X, y=y, methods=("bayes", "logistic"), **options):
    return fw.compare(X, y, methods, folds=3, progress=False, **options)


def test_predictions_are_by_the_users_row_and_give_the_estimate():
    study = compare(time=-np.arange(300), sample_weight=WEIGHTS)
    for name, estimate in [(None, study.estimate), *((m.name, m.estimate) for m in study.methods)]:
        found = study.predictions(name)
        assert found.rows.tolist() == list(range(180))
        assert (found.classes[found.truth] == y[:180]).all()
        expected = metrics.accuracy_score(y[:180], found.predicted, sample_weight=WEIGHTS[:180])
        assert estimate.value == pytest.approx(expected)
    with pytest.raises(ValueError, match="no method 'forest'"):
        study.predictions("forest")


@pytest.mark.parametrize("options", [{"metric": "f1", "threshold": "auto"}, {"metric": "log_loss"}])
def test_only_the_proportions_of_weights_matter(options):
    studies = [compare(sample_weight=WEIGHTS * k, **options).to_dict() for k in (1, 1e6 / 3)]
    assert studies[0] == studies[1]
    equal = compare(sample_weight=[7] * 300, **options).to_dict()
    del equal["protocol"]["roles"]["sample_weight"]  # Kept, so that `refit` asks for weights.
    assert equal == compare(**options).to_dict()


def test_weights_reach_fitting_and_calibration():
    # The light rows follow the opposite rule, and outnumber the heavy ones.
    is_heavy = np.arange(300) % 3 == 0
    labels, weights = (X[:, 0] > 0) == is_heavy, np.where(is_heavy, 100.0, 1.0)
    study = compare(y=labels, sample_weight=weights)
    assert study.estimate.value > 0.9
    for model in (study.model, fw.fit(X, labels, "logistic", sample_weight=weights)):
        assert model.predict_proba([[1.5, 0]])[0, 1] > 0.9


def test_weighted_measures_match_scikit_learn_and_rest_on_the_effective_size():
    chances = 1 / (1 + np.exp(-X[:, 0]))
    card = fw.metrics.score(y, probabilities=chances, sample_weight=WEIGHTS)
    for name, oracle, answers in [
        ("f1", metrics.f1_score, chances > 0.5),
        ("roc_auc", metrics.roc_auc_score, chances),
        ("log_loss", metrics.log_loss, chances),
    ]:
        assert card[name] == pytest.approx(oracle(y, answers, sample_weight=WEIGHTS))
    few = fw.metrics.score(y, chances > 0.5, sample_weight=np.arange(300) < 40).estimate()
    alone = fw.metrics.score(y[:40], chances[:40] > 0.5).estimate()
    assert (few.low, few.high) == pytest.approx((alone.low, alone.high))


def test_evaluate_weighs_a_pipelines_fits_and_scores():
    pipeline, folds = make_pipeline(StandardScaler(), LogisticRegression()), KFold(3)
    params = {"logisticregression__sample_weight": WEIGHTS / WEIGHTS.mean()}
    chances = cross_val_predict(pipeline, X, y, cv=folds, params=params, method="predict_proba")
    found = fw.evaluate(pipeline, X, y, folds, sample_weight=WEIGHTS).estimate("log_loss")
    assert found.value == pytest.approx(metrics.log_loss(y, chances, sample_weight=WEIGHTS))


@pytest.mark.parametrize("bad", [-1.0, np.nan, None, "heavy"])
def test_a_bad_weight_is_refused_by_row(bad):
    with pytest.raises(ValueError, match="first in row 8 "):
        compare(sample_weight=[1.0] * 7 + [bad] + [1.0] * 292)


def test_the_weight_column_is_no_feature_and_is_refused_by_line(tmp_path, foldwise):
    frame, path = pl.DataFrame({"a": X[:, 0], "w": WEIGHTS, "y": y}), tmp_path / "rows.csv"
    command = ["fit", path, "--target", "y", "--method", "bayes", "--weight", "w"]
    frame.write_csv(path)
    foldwise(*command, "--out", tmp_path / "m.fw")
    expected = fw.fit(frame[["a"]], y, "bayes", sample_weight=WEIGHTS).predict_proba(frame)
    np.testing.assert_allclose(fw.load(tmp_path / "m.fw").predict_proba(frame), expected, 1e-5)
    frame[4, "w"] = -2
    frame.write_csv(path)
    assert (
        "negative in 1 row, first in line 6" in foldwise(*command, "--out", tmp_path / "m.fw").err
    )


@pytest.mark.parametrize("name", ["f1", "roc_auc", "neg_log_loss"])
@pytest.mark.parametrize("options", [{}, {"sample_weight": WEIGHTS, "groups": np.arange(300) // 3}])
def test_a_scorer_agrees_with_the_measure_of_its_name(name, options):
    result = fw.evaluate(fw.NaiveBayes(), X, y, 3, **options)
    ours, theirs = result.estimate(name), result.estimate(metrics.get_scorer(name))
    assert abs(theirs.value) == pytest.approx(ours.value)
    repeats, groups = [result.predictions], options.get("groups")
    exact, jackknifed = (
        uncertainty(result._measure(metric, {}), repeats, groups).variance
        for metric in (name, metrics.get_scorer(name))
    )
    assert jackknifed**0.5 == pytest.approx(exact**0.5, rel=0.25)
    assert theirs.high - theirs.low > 4 * jackknifed**0.5


def test_a_scorer_ranks_tunes_the_threshold_and_has_its_own_baseline():
    f2 = metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="yes")
    labels = np.array(["no", "yes"])[y]
    study = compare(y=labels, methods=["bayes"], metric=f2, threshold="auto")
    results = study.to_dict()
    assert (results["metric"], results["baseline"]["beaten"]) == ("fbeta_score", True)
    assert results["decision"]["threshold"] < 0.4
    always = metrics.fbeta_score(y, np.ones_like(y), beta=2)
    assert study.methods[-1].estimate.value == pytest.approx(always)


def test_a_plain_function_reads_the_users_rows():
    def profit(model, rows, labels):
        return np.mean(np.abs(rows[:, 1]) * (model.predict(rows) == labels))

    study = compare(methods=["bayes"], metric=profit, time=np.arange(300))
    found = study.predictions()
    expected = np.mean(np.abs(X[found.rows, 1]) * (found.predicted == found.truth))
    assert study.estimate.low < study.estimate.value == pytest.approx(expected)


def test_a_perfect_score_still_has_an_interval():
    found = fw.evaluate(fw.DecisionTreeClassifier(), y[:, None], y, 3)
    estimate = found.estimate(metrics.make_scorer(metrics.accuracy_score))
    assert 0.98 < estimate.low < estimate.value == estimate.high == 1


def test_a_bare_metric_function_is_refused():
    with pytest.raises(ValueError, match="make_scorer"):
        compare(metric=metrics.f1_score)
