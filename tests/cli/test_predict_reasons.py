"""`predict --reasons`."""

import io

import polars as pl
import pytest

import foldwise as fw
from support import mixed_table

NAMES = ["reason_1", "reason_2", "reason_3", "reason_4"]


@pytest.fixture
def fitted(foldwise):
    X, y = mixed_table(rows=60, classes=2)
    X = X.rename({"size": "=size"})
    X.with_columns(reason_1=pl.lit("mine")).write_parquet("rows.parquet")
    model = fw.fit(X, y, "logistic")
    fw.save(model, "model.fw")
    return model, X


def listed(frame):
    return [[cell for cell in row if cell] for row in frame[NAMES].rows()]


@pytest.mark.parametrize(
    ("name", "read"),
    [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet), ("out.xlsx", pl.read_excel)],
)
def test_every_batch_and_format_gets_the_same_reasons(foldwise, fitted, monkeypatch, name, read):
    monkeypatch.setattr("foldwise.model.batch._MOST_SCORES", 14)
    ran = foldwise("predict", "model.fw", "rows.parquet", "--reasons", 4, "--out", name)
    assert ran.status == 0, ran.err
    assert "formula" not in ran.err
    written = read(name)
    assert written.columns == ["prediction", "p_a", "p_b", *NAMES]
    assert listed(written) == fw.reasons(*fitted, 4)


def test_reasons_follow_a_threshold_and_spare_a_kept_column(foldwise, fitted):
    model, X = fitted
    flags = "--reasons", 4, "--threshold", 0.05, "--keep", "reason_1"
    written = pl.read_csv(io.StringIO(foldwise("predict", "model.fw", "rows.parquet", *flags).out))
    assert written[0, 0] == "mine"
    assert listed(written) == fw.reasons(model.with_decision(threshold=0.05), X, 4)
    assert listed(written) != fw.reasons(model, X, 4)


@pytest.mark.parametrize("count", [-1, 101])
def test_a_count_out_of_range_is_refused(foldwise, fitted, count):
    ran = foldwise("predict", "model.fw", "rows.parquet", "--reasons", count)
    assert ran.status != 0
    assert "--reasons" in ran.err
