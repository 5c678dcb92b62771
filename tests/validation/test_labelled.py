import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from fairlearn import metrics as fair
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.contingency_tables import mcnemar

import foldwise as fw
from foldwise.evaluation.metrics import score_totals as tally
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")


def applicants(n_rows, seed, signal=2.0):
    random = np.random.default_rng(seed)
    site = random.choice(["north", "south", "west"], n_rows, p=[0.5, 0.3, 0.2])
    a, b = random.standard_normal((2, n_rows)) + 0.6 * (site == "south")
    y = (signal * a + b / 2 > random.logistic(size=n_rows)) * 1
    return pl.DataFrame({"a": a, "b": b}), y, site


X, y, site = applicants(1500, 1, signal=1.0)
TRAINING = applicants(1000, 0)[:2]


def compare(*rows, methods=("logistic",), **options):
    return fw.compare(*(rows or TRAINING), list(methods), folds=3, progress=False, **options)


@pytest.fixture(scope="module")
def model():
    return fw.fit(*TRAINING, "logistic")


@pytest.fixture(scope="module")
def found(model):
    return fw.validate(model, X, y, by={"site": site}).to_dict()


def line(y, chances):
    return sm.Logit(y, sm.add_constant(logit(chances))).fit(disp=0)


def test_measures_agree_with_scikit_learn(model, found):
    values = {name: each["value"] for name, each in found["measures"].items()}
    assert values["f1"] == pytest.approx(metrics.f1_score(y, model.predict(X)))
    assert values["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
    )
    assert values["log_loss"] == pytest.approx(metrics.log_loss(y, model.predict_proba(X)))


def test_a_weaker_signal_breaks_the_promise_and_the_same_signal_keeps_it(model, found):
    assert (found["verdict"], found["drifted"], found["passed"]) == ("worse", False, False)
    for signal in (2.0, 6.0):
        assert (
            fw.validate(model, *applicants(1500, 2, signal)[:2]).to_dict()["verdict"]
            == "as promised"
        )


def test_calibration_agrees_with_statsmodels(model, found):
    chances, ours = model.predict_proba(X)[:, 1], found["calibration"]
    theirs = line(y, chances)
    np.testing.assert_allclose([ours["intercept"], ours["slope"]], theirs.params, atol=1e-6)
    intervals = [ours["intercept_interval"], ours["slope_interval"]]
    np.testing.assert_allclose(intervals, theirs.conf_int(), atol=1e-6)
    level = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=logit(chances)).fit()
    assert ours["in_the_large"] == pytest.approx(level.params[0], abs=1e-6)
    curve = fw.metrics.calibration_curve(fw.metrics.as_predictions(y, probabilities=chances))
    np.testing.assert_allclose(ours["curve"]["observed"], curve.observed)


def test_many_classes_are_calibrated_by_the_likeliest():
    model, (rows, labels) = fw.fit(*mixed_table(200), "bayes"), mixed_table(300, seed=1)
    found = fw.validate(model, rows, labels, by="colour").to_dict()
    theirs = line((model.predict(rows) == labels) * 1, model.predict_proba(rows).max(axis=1))
    assert found["calibration"]["slope"] == pytest.approx(theirs.params[1], abs=1e-6)
    assert found["decision_curve"] is None
    assert None in [group["value"] for group in found["groups"]]


def test_the_decision_curve_is_the_net_benefit(model, found):
    curve, acted = found["decision_curve"], model.predict_proba(X)[:, 1] >= 0.2
    at = curve["thresholds"].index(0.2)
    assert curve["model"][at] == pytest.approx(np.mean(acted * np.where(y, 1, -0.25)))
    assert curve["everyone"][at] == pytest.approx(np.mean(np.where(y, 1, -0.25)))


def assert_groups_agree_with_fairlearn(found, y, predicted, site, weights=None):
    functions = {
        "selection_rate": fair.selection_rate,
        "recall": fair.true_positive_rate,
        "false_positive_rate": fair.false_positive_rate,
        "accuracy": metrics.accuracy_score,
    }
    frame = fair.MetricFrame(
        metrics=functions,
        y_true=y,
        y_pred=predicted,
        sensitive_features=site,
        sample_params={name: {"sample_weight": weights} for name in functions},
    )
    gaps = {gap["measure"]: gap for gap in found["gaps"]}
    for name in functions:
        ours = {group["value"]: group["measures"][name]["value"] for group in found["groups"]}
        assert ours == pytest.approx(frame.by_group[name].to_dict())
        assert gaps[name]["difference"] == pytest.approx(frame.difference()[name])
        assert gaps[name]["ratio"] == pytest.approx(frame.ratio()[name])


def test_groups_agree_with_fairlearn_and_statsmodels(model, found):
    assert_groups_agree_with_fairlearn(found, y, model.predict(X), site)
    west, rows = found["groups"][2], site == "west"
    theirs = line(y[rows], model.predict_proba(X)[rows, 1])
    assert west["calibration"]["slope"] == pytest.approx(theirs.params[1], abs=1e-6)
    rate = west["measures"]["selection_rate"]
    exact = sm.stats.proportion_confint(model.predict(X)[rows].sum(), rows.sum(), method="beta")
    assert (rate["low"], rate["high"]) == pytest.approx(exact, abs=1e-5)


def test_a_weighted_study_by_group_agrees_with_fairlearn(tmp_path):
    weights = 1.0 + np.arange(len(y)) % 3
    study = compare(X, y, by=site, sample_weight=weights, out=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert_groups_agree_with_fairlearn(results, y, study.predictions().predicted, site, weights)
    assert "By 'group'" in repr(study)
    assert "Selection rate by group" in (tmp_path / "report.html").read_text()


def test_a_small_group_is_marked_and_not_ranked(model):
    by = np.where((model.predict(X) != y) & (np.arange(len(y)) < 40), "tiny", site)
    found = fw.validate(model, X, y, by=by).to_dict()
    tiny = found["groups"][-1]
    assert (tiny["value"], tiny["small"], tiny["measures"]["accuracy"]["value"]) == (
        "tiny",
        True,
        0,
    )
    assert "tiny" not in {gap[end] for gap in found["gaps"] for end in ("lowest", "highest")}


def test_the_widest_gap_among_many_like_groups_is_put_down_to_chance(model):
    gaps = fw.validate(model, X, y, by=np.arange(len(y)) % 20).to_dict()["gaps"]
    assert all(gap["low"] < 0 < gap["difference"] for gap in gaps)


def test_against_is_mcnemars_test_and_lists_the_changed_rows(model):
    old = fw.fit(TRAINING[0]["b"].to_frame(), TRAINING[1].astype(str), "bayes", order=["1", "0"])
    validation = fw.validate(model, X, y, against=old)
    against, ours, theirs = (
        validation.to_dict()["against"],
        model.predict(X),
        old.predict(X).astype(int),
    )
    table = metrics.confusion_matrix(ours == y, theirs == y)
    assert against["p_value"] == pytest.approx(mcnemar(table).pvalue)
    assert against["difference"] == pytest.approx(np.mean(ours == y) - np.mean(theirs == y))
    assert against["verdict"] == "better"
    assert validation.changes()["row"].to_list() == np.flatnonzero(ours != theirs).tolist()
    with pytest.raises(ValueError, match="same classes"):
        fw.validate(model, X, against=fw.fit(X, site, "bayes"))


def test_batches_in_little_memory_give_the_same_answer(model, found, monkeypatch):
    monkeypatch.setattr("foldwise.model.batch._MOST_SCORES", 200)
    monkeypatch.setattr("foldwise.validation.against._MOST_TESTED_SCORES", 1000)
    for name in ("_MOST_WAITING_CELLS", "_MOST_KEPT_SCORES", "_FEWEST_KEPT_PER_CLASS"):
        monkeypatch.setattr(tally, name, 500)
    batched = fw.validate(model, X, y, against=model).to_dict()
    assert batched["drift"] == found["drift"]
    assert batched["measures"]["f1"] == found["measures"]["f1"]
    slope = found["calibration"]["slope"]
    assert slope != batched["calibration"]["slope"] == pytest.approx(slope, abs=0.01)
    assert 200 < batched["against"]["tested_rows"] <= 500
    assert (batched["against"]["p_value"], batched["against"]["changed"]) == (1, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "roc_auc", "groups": np.arange(1000) // 5},
        {"metric": "f1", "positive": 0, "threshold": "auto"},
        {"costs": {1: 5}},
        {"class_weights": {1: 3}},
        {"metric": "quadratic_weighted_kappa", "order": [1, 0]},
    ],
)
def test_the_saved_promise_is_the_studys_estimate(options, tmp_path):
    study = compare(**options)
    fw.save(study.model, tmp_path / "model.fw")
    found = fw.validate(fw.load(tmp_path / "model.fw"), *applicants(1000, 2)[:2]).to_dict()
    main = found["measures"][study.to_dict()["metric"]]
    assert main["promised"] == {
        end: getattr(study.estimate, end) for end in ("value", "low", "high")
    }
    assert (main["title"], found["verdict"]) == (study.estimate.title, "as promised")


def test_a_guest_with_weights_and_a_scorer_is_validated_row_for_row():
    rows, weights = TRAINING[0].to_pandas(), np.where(TRAINING[1], 6.0, 1.0)
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=0.5)
    study = compare(
        rows, TRAINING[1], methods=[LogisticRegression()], metric=scorer, sample_weight=weights
    )
    new, labels, sites = applicants(1000, 2)
    found = fw.validate(
        study.model, new.to_pandas().assign(site=sites), labels, by="site"
    ).to_dict()
    held_out = study.predictions()
    promised = found["measures"]["accuracy"]["promised"]["value"]
    assert promised == pytest.approx(np.mean(held_out.truth == held_out.predicted))
    assert found["passed"] and [each["column"] for each in found["drift"]] == ["a", "b"]
    assert [each["kind"] for each in found["warnings"]] == ["other_metric", "unweighted"]


def test_a_bare_margin_estimator_is_measured_without_probabilities(model, tmp_path):
    svm = fw.LinearSVC().fit(*TRAINING)
    validation = fw.validate(svm, X, y, by=site, against=model)
    found = validation.to_dict()
    assert found["calibration"] is found["drift"] is None and "log_loss" not in found["measures"]
    auc = metrics.roc_auc_score(y, svm.decision_function(X))
    assert found["measures"]["roc_auc"]["value"] == pytest.approx(auc)
    assert "Error" not in validation.report(tmp_path / "page.html").read_text()


def test_gaps_in_y_are_unlabelled_rows_and_a_wrong_length_is_refused(model):
    found = fw.validate(model, X, np.where(np.arange(len(y)) < 500, np.nan, y)).to_dict()
    assert (found["rows"], found["labelled_rows"]) == (1500, 1000)
    assert found["measures"]["accuracy"]["value"] == pytest.approx(model.score(X[500:], y[500:]))
    with pytest.raises(ValueError, match="1,500 rows and y has 3 labels"):
        fw.validate(model, X, y[:3])
    with pytest.raises(ValueError, match="too many groups"):
        fw.validate(model, X, by="a:each")
