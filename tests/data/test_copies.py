"""Copies are named, and rows that are merely alike are not."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.data.labels import as_labels
from foldwise.data.screening import screen
from foldwise.schema.frames import as_table
from support import real_table, shared

DOWNGRADING = {"duplicate_rows", "copies_in_class", "repeated_identifier", "leak", "date_leak"}
SEEDS = range(20)


def doubts(X, y, **options):
    if options:
        findings = screen(as_table(X), as_labels(y, len(y)), **options).findings
    else:
        findings = fw.check_data(X, y)
    return {finding.kind for finding in findings} & DOWNGRADING


def titanic():
    frame = pl.read_csv(shared("files/titanic.csv"))
    return frame.drop("Survived"), frame["Survived"].to_numpy()


def oversampled(y, random):
    """The rows, with the rarest class drawn again until it is twice as large."""
    classes, counts = np.unique(y, return_counts=True)
    rare = np.flatnonzero(y == classes[counts.argmin()])
    return random.permutation(np.r_[: len(y), random.choice(rare, len(rare))])


def independent_cases(random, fineness):
    """Rows drawn independently, with columns that are rounded, skewed and correlated."""
    n_rows, n_columns = random.choice([300, 1000, 3000]), random.integers(3, 10)
    common = random.normal(size=(n_rows, 1))
    X = np.round(fineness * np.exp((common + random.normal(size=(n_rows, n_columns))) / 2))
    return X, common[:, 0] + random.normal(size=n_rows) > random.uniform(0.5, 1.5)


@pytest.mark.parametrize("fineness", [0.5, 1, 3, 10])
def test_independent_cases_are_no_copies(fineness):
    for seed in SEEDS:
        assert not doubts(*independent_cases(np.random.default_rng(seed), fineness)), seed


def test_oversampling_and_copying_are_caught_under_fresh_identifiers_times_or_groups():
    for seed in SEEDS:
        X, y = independent_cases(random := np.random.default_rng(seed), 100)
        for rows, kind in (
            (oversampled(y, random), "copies_in_class"),
            (np.r_[: len(y), : len(y) // 5], "duplicate_rows"),
        ):
            fresh = np.arange(len(rows))
            assert kind in doubts(pl.DataFrame(X[rows]).with_row_index("id"), y[rows]), seed
            assert kind in doubts(X[rows], y[rows], times=fresh), seed
            assert kind in doubts(X[rows], y[rows], groups=fresh), seed
            assert not doubts(X[rows], y[rows], groups=rows), seed


@pytest.mark.parametrize("n_distinct", [2, 4, 30])
def test_a_row_of_blanks_hides_no_oversampling(n_distinct):
    X = np.random.default_rng(0).normal(size=(1000, 5))
    X[-300:], y = -9, (np.arange(1000) < n_distinct).astype(int)
    y[-300::2] = 2 if n_distinct < 30 else 1
    rows = np.r_[:1000, np.arange(n_distinct).repeat(10)]
    assert "copies_in_class" in doubts(X[rows], y[rows])


def test_a_few_copies_are_named_without_alarm():
    X, y = independent_cases(np.random.default_rng(0), 1e6)
    rows = np.r_[: len(y), : len(y) // 40]
    assert "few_duplicates" in {finding.kind for finding in fw.check_data(X[rows], y[rows])}
    assert not doubts(X[rows], y[rows])


@pytest.mark.parametrize("name", ["titanic", "house_votes", "soybean", "letter"])
def test_real_tables_are_doubted_only_once_oversampled(name):
    X, y = titanic() if name == "titanic" else real_table(name)
    assert not doubts(X, y)
    rows = oversampled(y, np.random.default_rng(0))
    X = X.drop("PassengerId", "Name", strict=False)[rows].with_row_index("id")
    assert "copies_in_class" in doubts(X, y[rows])


@pytest.mark.parametrize("n_rows", [1000, 5000, 50_000])
def test_recurring_flights_are_no_copies(n_rows):
    X, y = real_table("flights", n_rows)
    days, timetable = (31 * X["month"] + X["day"]).to_numpy(), X.drop("month", "day", "weekday")
    assert not doubts(timetable, y)
    assert not doubts(timetable, y, times=days)
    rows = oversampled(y, np.random.default_rng(0))
    assert "copies_in_class" in doubts(timetable[rows], y[rows], times=days[rows])


def test_a_shared_key_is_doubted_only_if_its_rows_share_labels():
    random = np.random.default_rng(0)
    keys = random.integers(0, 50, 1000)
    X = pl.DataFrame({"product_id": keys, "size": random.normal(size=1000)})
    assert not doubts(X, random.random(1000) < 0.5)
    assert "repeated_identifier" in doubts(X, (keys % 2 == 0) ^ (random.random(1000) < 0.15))
