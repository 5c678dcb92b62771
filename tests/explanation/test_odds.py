import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import foldwise as fw


def patients(rows=600, seed=0):
    random = np.random.default_rng(seed)
    age, income = random.normal(50, 12, rows), random.lognormal(10, 0.5, rows)
    smoker = random.choice(["never", "once", "daily"], rows, p=[0.5, 0.3, 0.2])
    logit = 0.05 * (age - 50) - 2e-5 * income + (smoker == "daily")
    y = np.where(logit + random.logistic(size=rows) > 0, "sick", "fit")
    return pl.DataFrame({"age": age, "income": income, "smoker": smoker}), y


def assert_agrees(result, X, events, levels=("daily", "once"), weights=None, level=0.95):
    columns = [X["age"], X["income"], *(X["smoker"] == name for name in levels)]
    design = sm.add_constant(np.column_stack(columns))
    model = sm.GLM(events.astype(float), design, sm.families.Binomial(), freq_weights=weights)
    fit = model.fit(tol=1e-13)
    found = result.to_frame().head(4)
    expected = np.column_stack([fit.params, fit.conf_int(1 - level)])[1:]
    assert_allclose(np.log(found.select("odds_ratio", "low", "high")), expected, rtol=1e-5)
    assert_allclose(found["p_value"], fit.pvalues[1:], rtol=1e-4)


def kinds(result):
    return {finding.kind: finding.message for finding in result.warnings}


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_statsmodels(seed):
    X, y = patients(seed=seed)
    result = fw.odds_ratios(X, y)
    assert_agrees(result, X, y == "sick")
    assert [term.comparison for term in result.terms[2:]] == ["daily vs never", "once vs never"]
    assert not result.warnings


def test_options_choose_the_class_the_reference_the_level_and_the_counts():
    X, y = patients()
    weights = np.arange(len(y)) % 4
    y[::7] = "away"
    result = fw.odds_ratios(
        X, y, positive="fit", level=0.9, sample_weight=weights, reference={"smoker": "daily"}
    )
    assert_agrees(result, X, y == "fit", ("never", "once"), weights, level=0.9)


def test_a_two_by_two_table_gives_woolfs_interval():
    counts = np.array([80, 20, 50, 50])
    (term,) = fw.odds_ratios([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=counts).terms
    reach = 1.959964 * np.sqrt(np.sum(1 / counts))
    assert_allclose([term.low, term.odds_ratio, term.high], 4 * np.exp([-reach, 0, reach]), 1e-6)


def test_rows_with_gaps_are_left_out_and_counted():
    X, y = patients()
    gapped = X.with_columns(smoker=pl.when(pl.col("age") < 65).then("smoker"), empty=np.nan)
    result, kept = fw.odds_ratios(gapped, y), (X["age"] < 65).to_numpy()
    assert_agrees(result, X.filter(kept), y[kept] == "sick")
    assert f"{np.sum(~kept)} rows with gaps in 'smoker'." in kinds(result)["missing"]
    assert (result.n_rows, result.terms[-1].note) == (kept.sum(), "constant")


def test_a_date_counts_in_years():
    X, y = patients()
    days = (X["age"] * 365.25).round()
    dated = pl.DataFrame({"born": [date(1950, 1, 1) + timedelta(day) for day in days]})
    (by_date,), (by_year,) = (fw.odds_ratios(x, y).terms for x in (dated, days.to_frame() / 365.25))
    assert by_date.comparison == "per year later"
    assert by_date.odds_ratio == pytest.approx(by_year.odds_ratio)


def test_collinear_columns_are_named():
    X, y = patients()
    more = X.with_columns(mix=3 * pl.col("age") - pl.col("income") + 7, copy="smoker")
    result = fw.odds_ratios(more, y)
    assert_agrees(result, X, y == "sick")
    assert [term.note for term in result.terms[4:]] == ["collinear"] * 3
    assert "'mix' follows exactly from 'age', 'income'," in result.warnings[0].message


def test_quasi_separation_is_named_and_spares_the_other_estimates():
    X, y = patients()
    marked = (y == "fit") & (np.arange(len(y)) < 12)
    result = fw.odds_ratios(X.with_columns(vaccine=np.where(marked, "yes", "no")), y)
    assert_agrees(result, X.filter(~marked), y[~marked] == "sick")
    assert (result.terms[-1].odds_ratio, result.terms[-1].note) == (0, "separation")
    assert f"{marked.sum()} rows follows from 'vaccine = yes'," in kinds(result)["separation"]


@pytest.mark.parametrize("seed", range(4))
def test_complete_separation_by_two_columns_together_is_named(seed):
    X = np.random.default_rng(seed).normal(size=(300, 3))
    X = X[np.abs(X[:, 0] - X[:, 2]) > 0.3]
    result = fw.odds_ratios(X, X[:, 0] > X[:, 2])
    assert [term.odds_ratio for term in result.terms[::2]] == [np.inf, 0]
    assert all(np.isnan(term.low) for term in result.terms)
    assert kinds(result)["separation"].startswith("Complete separation")


def test_a_far_outlier_is_not_separation():
    X, y = patients()
    X[0, "age"], y[0] = 900, "sick"
    result = fw.odds_ratios(X, y)
    assert_agrees(result, X, y == "sick")
    assert not result.warnings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.arange(600) % 3}, "3 classes. Name the positive"),
        ({"positive": "sik"}, "Did you mean 'sick'"),
        ({"level": 95}, "level must be"),
        ({"reference": {"smokes": "never"}}, "Did you mean 'smoker'"),
        ({"reference": {"smoker": "nevr"}}, "Did you mean 'never'"),
        ({"reference": {"age": 50}}, "no levels"),
        ({"X": pl.DataFrame({"id": [f"p{n}" for n in range(600)]})}, "'id' has 600 levels"),
        ({"X": np.tile([[1, np.nan], [np.nan, 1]], (300, 1))}, "Fill or drop 'x0', 'x1'"),
    ],
)
def test_mistakes_are_explained(options, message):
    X, y = patients()
    with pytest.raises(ValueError, match=message):
        fw.odds_ratios(**{"X": X, "y": y} | options)


def test_the_command_prints_a_table_or_json(foldwise):
    X, y = patients()
    X.with_columns(state=y, copy="age").write_csv("patients.csv")
    words = ("odds", "patients.csv", "--target", "state", "--reference", "smoker=once")
    expected = fw.odds_ratios(X, y, reference={"smoker": "once"}).terms[2]
    ran = foldwise(*words)
    (line,) = (line for line in ran.out.splitlines() if "daily vs once" in line)
    assert f"{expected.odds_ratio:.2f}  {expected.low:.2f} to {expected.high:.2f}" in line
    assert "'copy' follows exactly from 'age'" in ran.out
    terms = json.loads(foldwise(*words, "--json").out)["terms"]
    assert terms[2]["high"] == pytest.approx(expected.high)
    assert terms[-1]["odds_ratio"] is None
