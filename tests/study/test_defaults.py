"""With no flags, a rare class gets a useful model, and measures that speak of that class."""

import json
import re

import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text
from scipy.special import logit
from sklearn.metrics import average_precision_score, roc_auc_score

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")


def events(share, rows=2_000, strength=0.8, names=("delayed", "on_time"), seed=0):
    """The first of `names` is in about this share of the rows, and has higher values of x."""
    random = np.random.default_rng(seed)
    happens = random.random(rows) < share
    X = pl.DataFrame({"x": random.normal(strength * happens), "z": random.normal(size=rows)})
    return X, np.where(happens, *names)


def compare(X, y, methods=("logistic", "tree"), **options):
    return fw.compare(X, y, list(methods), folds=3, progress=False, **options)


def positive_of(study):
    return study.to_dict()["decision"]["positive"]


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("delayed", "on_time", "delayed"),
        ("spam", "ham", "spam"),
        ("x", "y", "x"),
        (1, 2, "1"),
        (0, 1, "1"),
        (0.0, 1.0, "1.0"),
        ("-1", "+1", "+1"),
        (False, True, "True"),
        ("false", "TRUE", "TRUE"),
        ("no", "Yes", "Yes"),
        ("N", "Y", "Y"),
        ("nein", "ja", "ja"),
    ],
)
def test_the_positive_class_is_the_rarer_unless_the_labels_say(rare, common, positive):
    study = compare(*events(0.3, 100, names=(rare, common)), ["bayes"])
    assert positive_of(study) == positive


def test_weights_that_make_up_for_a_rare_class_do_not_hide_it():
    X, y = events(0.1, 300)
    weights = np.where(y == "delayed", 12.0, 1.0)
    assert positive_of(compare(X, y, ["bayes"], sample_weight=weights)) == "delayed"


def test_measures_are_of_the_rare_class_in_the_study_and_in_its_promise():
    X, y = events(0.03)
    study = compare(X, y, ["logistic"], metric="average_precision")
    expected = average_precision_score(y == "delayed", X["x"])
    assert study.estimate.value == pytest.approx(expected, abs=0.04)
    promised = fw.validate(study.model, *events(0.03, seed=1)).to_dict()["measures"]
    assert promised["average_precision"]["promised"]["value"] == study.estimate.value
    assert "'delayed'" in promised["recall"]["title"]
    assert any("delayed" in text.get_text() for text in fw.plots.roc(study).findobj(Text))
    assert "'on_time'" in fw.metrics.score(y, y).estimate("recall").title


@pytest.mark.parametrize("setting", [{"threshold": 0.2}, {"monotone": {"x": 1}}])
def test_a_setting_whose_class_is_in_doubt_is_refused(setting):
    X, y = events(0.1, 200)
    with pytest.raises(ValueError, match=r"'delayed'.*'on_time'.*positive="):
        fw.fit(X, y, "tree", **setting)
    fw.fit(X, y, "tree", positive="delayed", **setting)
    fw.fit(*events(0.1, 200, names=("late", "early")), "tree", **setting)


def test_a_later_threshold_whose_class_is_in_doubt_is_refused(foldwise):
    X, y = events(0.1, 200)
    X.with_columns(y=y).write_csv("t.csv")
    foldwise("fit", "t.csv", "--target", "y", "--method", "logistic")
    scoring = ["predict", "model.fw", "t.csv", "--threshold", 0.2]
    refused = foldwise(*scoring)
    assert refused.status and "--positive" in refused.err
    with pytest.raises(ValueError, match="positive="):
        fw.load("model.fw").with_decision(costs={"delayed": 5}).with_decision(threshold=0.2)
    scored = pl.read_csv(foldwise(*scoring, "--positive", "delayed").out.encode())
    assert ((scored["p_delayed"] >= 0.2) == (scored["prediction"] == "delayed")).all()


@pytest.mark.parametrize(
    ("share", "strength"), [(0.02, 1.0), (0.05, 0.8), (0.15, 0.5), (0.24, 0.35), (0.96, 0.8)]
)
def test_a_rare_class_gets_a_model_that_ranks(share, strength):
    study = compare(*events(share, 4_000, strength))
    X, y = events(share, 20_000, strength, seed=1)
    best = roc_auc_score(y == "delayed", X["x"])
    assert roc_auc_score(y == "delayed", study.model.predict_proba(X)[:, 0]) > best - 0.02
    assert not re.match("Can I use this[?] No", str(study))


def test_the_verdict_on_a_rare_class_says_how_it_is_ranked():
    X, y = events(0.05, 4_000)
    study = compare(X, y)
    said = re.match(r"Can I use this\? Yes, to rank .* 'delayed' rows .* (\d+) times", str(study))
    assert int(said[1]) == pytest.approx(100 * roc_auc_score(y == "delayed", X["x"]), abs=2)
    assert "set a threshold" in str(study)
    assert study.to_dict()["metric"] == "roc_auc"
    assert compare(X, y, metric="accuracy").to_dict()["metric"] == "accuracy"


def test_several_rare_classes_get_a_model_that_ranks():
    X, y = events(0.08, 3_000)
    y = np.where((y == "delayed") & (np.arange(len(y)) % 2 == 0), "cancelled", y)
    study = compare(X, y)
    assert study.to_dict()["baseline"]["beaten"]
    assert roc_auc_score(y == "cancelled", study.model.predict_proba(X)[:, 0]) > 0.65


@pytest.mark.parametrize(("flags", "metric"), [([], "roc_auc"), (["--metric", "f1"], "f1")])
def test_fit_promises_a_measure_that_sees_a_rare_class(flags, metric, foldwise):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        X, y = events(0.05, seed=seed)
        X.with_columns(y=y).write_csv(name)
    foldwise("fit", "old.csv", "--target", "y", "--method", "logistic", *flags)
    assert json.loads(foldwise("validate", "model.fw", "new.csv", "--json").out)["metric"] == metric


def test_a_warning_does_not_hide_that_the_answers_are_no_better_than_the_baseline():
    X, y = events(0.05)
    copied = np.r_[: len(y), :500]
    study = compare(
        X[copied], y[copied], ["logistic"], metric="accuracy", threshold=0.01, positive="delayed"
    )
    assert "duplicate_rows" in [each.kind for each in study.warnings]
    assert "cannot be shown to beat ignoring" in str(study).splitlines()[0]


@pytest.mark.parametrize("positive", ["delayed", "on_time"])
@pytest.mark.parametrize("order", [None, ["on_time", "delayed"]])
def test_a_cards_points_favour_the_positive_class_and_say_so(positive, order):
    X, y = events(0.3, 300)
    X = X.select(kind=pl.when(pl.col("x") > 0).then(pl.lit("a")).otherwise(pl.lit("b")))
    model = fw.fit(X, y, "additive", positive=positive, order=order)
    card = model.scorecard().filter(pl.col("range").is_in(["every row", "a"]))
    chance = model.predict_proba({"kind": "a"})[0, list(model.classes_).index(positive)]
    assert card["points"].sum() == pytest.approx(logit(chance))
    assert set(card["class"]) == {positive}


def test_a_rare_class_whose_periods_differ_still_shows_its_signal():
    strengths = np.repeat([0.6, 0.6, 0.1, 1.5, 0.3], 1_000)
    study = compare(*events(0.04, 5_000, strengths), ["logistic"], time=np.arange(5_000))
    assert study.to_dict()["baseline"]["beaten"]


def test_a_rare_class_of_noise_seldom_shows_skill():
    studies = [compare(*events(0.1, 200, 0, seed=seed), ["bayes"]) for seed in range(40)]
    assert sum(study.to_dict()["baseline"]["beaten"] for study in studies) <= 2


def test_a_plain_gain_in_accuracy_counts_though_the_periods_differ():
    strengths = np.repeat([1.5, 1.5, 0.3, 3.0, 0.6], 400)
    study = compare(*events(0.35, 2_000, strengths), ["logistic"], time=np.arange(2_000))
    assert str(study).startswith("Can I use this? Yes, on rows")


def test_noise_seldom_beats_the_baselines_accuracy():
    studies = [compare(*events(0.5, 100, 0, seed=seed), ["bayes"]) for seed in range(40)]
    assert sum(study.to_dict()["baseline"]["beaten"] for study in studies) <= 2
