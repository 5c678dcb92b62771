"""KS, Gini, top-k accuracy, recall in a top share, and lift, against independent oracles."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as theirs

import foldwise as fw
from foldwise import metrics
from foldwise.evaluation.inference import intervals
from foldwise.evaluation.metrics import score_totals
from foldwise.evaluation.metrics.measures import measure_named


def two_classes(seed, n_rows=300, digits=1):
    """With few digits, many scores tie."""
    random = np.random.default_rng(seed)
    y = (random.random(n_rows) < 0.3).astype(int)
    return y, (1 / (1 + np.exp(-random.normal(1.5 * y - 1)))).round(digits)


def many_classes(seed, n_rows=200):
    random = np.random.default_rng(seed)
    y = random.integers(5, size=n_rows)
    numbers = random.random((n_rows, 5)) + 0.3 * np.eye(5)[y]
    return y, numbers / numbers.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(4))
def test_ks_gini_and_top_k_agree_with_scipy_and_scikit_learn(seed):
    y, p = two_classes(seed)
    card = metrics.score(y, probabilities=p)
    assert card["ks"] == pytest.approx(stats.ks_2samp(p[y == 1], p[y == 0]).statistic)
    assert card["gini"] == pytest.approx(stats.somersd(y, p).statistic)
    weights = np.random.default_rng(seed).random(len(y))
    card = metrics.score(y, probabilities=p, sample_weight=weights)
    alarms, hits, _ = theirs.roc_curve(y, p, sample_weight=weights)
    assert card["ks"] == pytest.approx((hits - alarms).max())
    assert card["gini"] == pytest.approx(2 * theirs.auc(alarms, hits) - 1)
    y, p = many_classes(seed, len(weights))
    for given, (name, k) in itertools.product(
        (None, weights), {"top_k_accuracy": 2, "top_4_accuracy": 4}.items()
    ):
        expected = theirs.top_k_accuracy_score(y, p, k=k, sample_weight=given)
        card = metrics.score(y, probabilities=p, sample_weight=given)
        assert card.estimate(name).value == card[name] == pytest.approx(expected)


def test_ties_count_as_the_mean_over_every_way_to_break_them():
    y, p = np.array([1, 0, 1, 0, 0, 1]), np.array([0.9, 0.5, 0.5, 0.5, 0.1, 0.1])
    orders = [np.lexsort((draw, -p)) for draw in itertools.permutations(range(6))]
    positives = np.mean([y[order].reshape(3, 2).sum(axis=1) for order in orders], axis=0)
    table = metrics.lift_table(y, p, bins=3)
    np.testing.assert_allclose(table["lift"], positives / 2 / y.mean())
    np.testing.assert_allclose(table["caught"], positives.cumsum() / 3)
    top_half = np.mean([y[order[:3]].sum() / 3 for order in orders])
    assert metrics.score(y, probabilities=p)["recall_at_50%"] == pytest.approx(top_half)
    flat = metrics.score([0, 0, 0, 3], probabilities=np.full((4, 4), 0.25), classes=range(4))
    assert flat["top_3_accuracy"] == 0.75


def test_lift_by_tenths_is_that_of_sorting_and_weights_are_as_repeats():
    y, p = two_classes(0, digits=12)
    table = metrics.lift_table(np.where(y, "bad", "good"), p, positive="bad")
    np.testing.assert_allclose(table["lift"], y[np.argsort(-p)].reshape(10, -1).mean(1) / y.mean())
    times = 1 + np.arange(len(y)) % 3
    weighted = metrics.lift_table(y, np.c_[1 - p, p], sample_weight=times)
    repeated = metrics.lift_table(y.repeat(times), p.repeat(times))
    np.testing.assert_allclose(weighted["lift"], repeated["lift"])
    with pytest.raises(ValueError, match=r"5.*positive="):
        metrics.lift_table(*many_classes(0))


@pytest.mark.parametrize("name", ["ks", "gini", "recall_at_10%", "top_3_accuracy"])
def test_a_stream_of_totals_gives_the_interval_of_its_rows(name, monkeypatch):
    monkeypatch.setattr(score_totals, "_MOST_WAITING_CELLS", 150)
    y, p = many_classes(0) if "top" in name else two_classes(0)
    said = metrics.as_predictions(y, probabilities=p)
    totals = score_totals.ScoreTotals(said.classes)
    card = metrics.Scorecard(metrics.contingency(said), totals, {})
    for start in range(0, len(y), 30):
        totals.add(said.take(slice(start, start + 30)))
        found = card.estimate(name)  # Asking early must count no row twice.
    expected = intervals.estimate(measure_named(name, said.classes), [said], is_one_model=True)
    assert vars(found) == pytest.approx(vars(expected), nan_ok=True)


@pytest.mark.parametrize("shift", [0, 0.3, 1.5])
def test_the_intervals_cover_the_truth(shift):
    cut = stats.norm.isf(0.1)
    for _ in range(50):  # The score that a tenth of all rows pass.
        cut += 3 * (0.7 * stats.norm.sf(cut) + 0.3 * stats.norm.sf(cut - shift) - 0.1)
    truths = {
        "ks": 2 * stats.norm.cdf(shift / 2) - 1,
        "gini": 2 * stats.norm.cdf(shift / 2**0.5) - 1,
        "recall_at_10%": stats.norm.sf(cut - shift),
    }
    random, covered = np.random.default_rng(0), dict.fromkeys(truths, 0)
    for _ in range(100):
        y = random.random(300) < 0.3
        card = metrics.score(y, scores=random.normal(shift * y))
        for name, truth in truths.items():
            found = card.estimate(name)
            covered[name] += found.low <= truth <= found.high
    assert min(covered.values()) >= 90, covered


@pytest.mark.parametrize(("metric", "baseline"), [("ks", 0), ("gini", 0), ("top_k_accuracy", 0.4)])
def test_a_study_ranks_by_each_and_leads_with_it(metric, baseline, foldwise):
    y, X = many_classes(0, 300) if "top" in metric else two_classes(0, digits=6)
    X = X.reshape(len(y), -1)
    study = fw.compare(X, y, ["bayes"], metric, progress=False)
    of_baseline = next(m for m in study.to_dict()["methods"] if m["name"] == "baseline")
    assert of_baseline["estimate"]["value"] == pytest.approx(baseline, abs=0.08)
    headline = str(study).splitlines()[0]
    assert "Yes" in headline and f"{study.estimate.title} of {study.estimate.value:.3f}" in headline
    fw.save(study.model, "model.fw")
    y, X = many_classes(1, 2_000) if "top" in metric else two_classes(1, 2_000, digits=6)
    X = X.reshape(len(y), -1)
    checked = fw.validate(fw.load("model.fw"), X, y).to_dict()
    assert (checked["metric"], checked["verdict"]) == (metric, "as promised")
    assert (checked["lift"] is None) == ("top" in metric)


def test_ks_above_zero_on_noise_is_no_skill():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 3)), random.integers(2, size=300)
    study = fw.compare(X, y, ["bayes"], "ks", progress=False)
    assert study.estimate.value > 0 and not study.to_dict()["baseline"]["beaten"]
    with pytest.raises(ValueError, match="top-2 accuracy is always 1"):
        fw.compare(X, y, ["bayes"], "top_k_accuracy")


def test_score_gives_them_for_a_file_of_predictions(foldwise):
    y, p = two_classes(0)
    pl.DataFrame({"y": y, "p": p}).write_csv("p.csv")
    command = ["score", "p.csv", "--target", "y", "--probability", "p"]
    found = json.loads(foldwise(*command, "--json").out)
    assert found["measures"]["gini"]["value"] == pytest.approx(2 * theirs.roc_auc_score(y, p) - 1)
    assert [row["lift"] for row in found["lift"]] == pytest.approx(metrics.lift_table(y, p)["lift"])
    assert "Lift for '1'" in foldwise(*command).out
