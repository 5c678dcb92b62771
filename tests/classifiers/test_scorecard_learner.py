"""The scorecard's bins and points, against OptBinning, brute force and known shapes."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from optbinning import OptimalBinning
from scipy.special import expit, xlogy

from foldwise.classifiers.scorecard.estimator import ScorecardClassifier
from foldwise.model.points import points_table
from foldwise.model.predictor import Predictor


def drawn(logits, seed=0):
    return (np.random.default_rng(seed + 100).random(len(logits)) < expit(logits)).astype(int)


def card(columns, y, sample_weight=None, **parameters):
    model = ScorecardClassifier(**parameters).fit(pl.DataFrame(columns), y, sample_weight)
    return points_table(Predictor.around(model))[1:]


def test_woe_and_iv_are_optbinnings_on_the_same_cuts():
    x = np.random.default_rng(0).gamma(2, 10, 3000)
    y = drawn(x / 20 - 2)
    x[::9] = np.nan
    model = ScorecardClassifier().fit(x[:, None], y)
    edges = model.fitted_.record.characteristics[0].binning.edges
    fixed = [True] * len(edges)
    oracle = OptimalBinning(user_splits=edges, user_splits_fixed=fixed, monotonic_trend=None)
    table = oracle.fit(x, y).binning_table
    theirs = table.build(add_totals=False).query("Count > 0")
    ours = points_table(Predictor.around(model))[1:]
    assert ours["rows"].to_list() == theirs["Count"].tolist()
    np.testing.assert_allclose(ours["event_rate"], theirs["Event rate"])
    np.testing.assert_allclose(ours["woe"], theirs["WoE"].astype(float))
    np.testing.assert_allclose(ours["iv"], table.iv)


@pytest.mark.parametrize("seed", range(4))
def test_three_bins_are_the_likeliest_monotone_ones(seed):
    x = np.repeat(np.arange(10.0), 200)
    y = drawn(x / 3 - 1.5 + np.random.default_rng(seed).normal(0, 0.4, 10)[x.astype(int)], seed)

    def likelihood(cuts):
        bins = np.searchsorted(cuts, x)
        rows, events = np.bincount(bins), np.bincount(bins, y)
        rates = events / rows
        value = np.sum(xlogy(events, rates) + xlogy(rows - events, 1 - rates))
        return value if (np.diff(rates) > 0).all() else -np.inf

    best = max(combinations(range(9), 2), key=likelihood)
    found = card({"x": x}, y, bins=3, monotonic_cst=[1])
    assert found["rows"][:3].to_list() == np.bincount(np.searchsorted(best, x)).tolist()


def test_a_column_turns_only_where_that_is_plain_and_allowed():
    u, line = np.random.default_rng(0).normal(size=(2, 4000))
    y = drawn(0.6 * u**2 + 0.3 * u + 0.7 * line - 2)

    def turns(found, name):
        steps = np.sign(np.diff(found.filter(column=name)["woe"][:-1]))
        return np.count_nonzero(np.diff(steps))

    free = card({"u": u, "line": line}, y)
    assert (turns(free, "u"), turns(free, "line")) == (1, 0)
    held = card({"u": u, "line": line}, y, monotonic_cst={"u": 1})
    assert held.filter(column="u")["points"][:-1].is_sorted(descending=True)


def test_noise_twins_and_a_category_of_many_idle_levels_are_left_out():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 3000))
    shop = random.integers(0, 120, 3000).astype(str).astype(object) + "s"
    found = card({"x": x, "twin": 2 * x + 1, "noise": noise, "shop": shop.tolist()}, drawn(x - 1))
    assert {*found["column"]} in ({"x"}, {"twin"})


def test_codes_stand_outside_the_order():
    x = np.random.default_rng(0).integers(0, 60, 5000).astype(float)
    logits = x / 20 - 3
    for rows, code, logit in (
        (slice(600), -9, 1),
        (slice(600, 700), -8, 0),
        (slice(-500, None), 999, -3),
    ):
        x[rows], logits[rows] = code, logit
    found = card({"x": x}, drawn(logits))
    points = dict(found["range", "points"].iter_rows())
    assert points.pop("<= -9") < -30 and points.pop("> 998") > 20
    assert points.pop("> -9 and <= -1, or (missing)") < 0
    assert sorted(points.values(), reverse=True) == list(points.values())


def test_rows_that_are_missing_everywhere_are_counted_once():
    X = np.random.default_rng(0).normal(size=(6000, 5))
    logits = 0.7 * X.sum(axis=1) - 2
    X[:900], logits[:900] = np.nan, 0
    model = ScorecardClassifier().fit(X, drawn(logits))
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("seed", range(25))
def test_no_line_is_of_few_rows_and_points_give_the_probability(seed):
    random = np.random.default_rng(seed)
    n_rows, bins = int(random.choice([12, 40, 300, 1500])), int(random.integers(2, 8))
    x, level = random.normal(size=n_rows), random.zipf(1.5, n_rows) % 50
    y = np.r_[0, 1, drawn(2 * x + (level < 2) - random.choice([0, 5]), seed)[2:]]
    x[: random.choice([0, 1, 3, n_rows // 4, n_rows - 2])] = np.nan
    X = pl.DataFrame({"x": x, "level": [f"k{each}" for each in level]})
    weights = random.exponential(size=n_rows) if seed % 2 else None
    model = ScorecardClassifier(bins=bins, positive=seed % 3 % 2, pdo=35).fit(X, y, weights)
    fitted, table = model.fitted_.record, model._rows(X)
    for each in fitted.characteristics:
        assert each.rows.sum() == n_rows and len(each.rows) <= bins + 1
        assert not ((each.rows > 0) & (each.rows < 5)).any()
        shares = each.counts.sum(axis=1) / each.counts.sum()
        assert (np.delete(shares, each.lines[-1]) > 0.04999).all()
    lines = (each.points[each.lines_of(table)] for each in fitted.characteristics)
    expected = 1 / (1 + 50 * 2 ** ((fitted.base_points + sum(lines) - 600) / 35))
    np.testing.assert_allclose(model.predict_proba(X)[:, seed % 3 % 2], expected, rtol=1e-10)


def test_a_level_of_one_row_goes_to_the_same_line_whatever_its_class():
    levels = ["a", "b"] * 200 + ["a", "lone"]
    y = drawn(np.where(np.array(levels) == "a", 1.5, -1.5))
    ranges = [card({"kind": levels}, np.append(y[:-1], last))["range"].to_list() for last in (0, 1)]
    assert ranges[0] == ranges[1]


def test_weights_count_as_repeated_rows_do_in_rates():
    kind, y = ["a"] * 200 + ["b"] * 200, np.tile([1, 0, 0, 0], 100)
    found = card({"kind": kind}, y, np.where((np.arange(400) < 200) & (y == 1), 3, 1))
    assert found["event_rate"].to_list() == pytest.approx([0.5, 0.25, None])
    assert found["share"].to_list() == pytest.approx([0.6, 0.4, 0])


def test_a_constraint_holds_when_a_few_missing_rows_join_a_bin():
    x = np.r_[np.repeat([0.0, 1, 2], [30, 40, 30]), [np.nan] * 4]
    y = np.r_[np.arange(30) < 1, np.arange(40) < 20, np.arange(30) < 19, [True] * 4].astype(int)
    found = card({"x": x}, y, np.r_[np.ones(100), [5] * 4], monotonic_cst=[1], pdo=200)
    assert found["range"][1].endswith("or (missing)") and found["woe"][1] < found["woe"][2]
    assert found["points"].is_sorted(descending=True)
