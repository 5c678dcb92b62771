from datetime import date
from functools import cache

import numpy as np
import polars as pl
import pytest

from foldwise import DataWarning, fit
from foldwise.data.spelling import respellings
from foldwise.monitoring.drift import DriftMonitor, drift_of_call
from foldwise.monitoring.summary import ColumnSummary
from foldwise.schema.frames import as_table

ROWS = pl.DataFrame(
    {
        "months": np.arange(120) % 73,
        "plan": ["One year", "Month-to-month"] * 60,
        "day": [date(2024, 1, 1 + row % 28) for row in range(120)],
    }
)
TRAINED = as_table(ROWS)


@cache
def predictor():
    return fit(ROWS, np.arange(120) % 3, "bayes")._predictor


def findings(rows):
    return drift_of_call(predictor(), as_table(rows, TRAINED.schema))


def test_rows_like_the_training_rows_raise_nothing():
    assert findings(ROWS) == findings(ROWS[:1]) == findings(ROWS.with_columns(months=100)) == []


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (pl.col("months") * 30, "out_of_range", "0 to 2160, against 0 to 75"),
        (pl.col("months") / 24, "narrow_range", "0 to 3, against 0 to 75"),
        (pl.col("months") * None, "more_missing", "120 of 120 rows"),
        (pl.col("day").dt.offset_by("1y"), "out_of_range", "2025-01-28, against 2024-01-01"),
        (pl.col("plan").replace("One year", "Weekly"), "unseen_category", "'Weekly' in 60 of"),
    ],
)
def test_a_change_is_named_by_column_and_value(change, kind, words):
    (finding,) = findings(ROWS.with_columns(change))
    assert (finding.kind, finding.column) == (kind, change.meta.output_name())
    assert words in finding.message


def test_batches_add_up_to_the_whole():
    rows = ROWS.with_columns(pl.col("months") * 3, plan=pl.format("p{}", pl.int_range(100, 220)))
    drift = DriftMonitor(predictor())
    for batch in rows.iter_slices(7):
        drift.add(as_table(batch, TRAINED.schema))
    assert drift.findings == findings(rows)
    assert "'p104' and others in 120 of 120 rows" in drift.findings[0].message


def test_respelt_levels_merge_with_the_trained_ones():
    shouted = pl.concat([ROWS[:60], ROWS[60:].with_columns(pl.col("plan").str.to_uppercase())])
    with pytest.warns(DataWarning, match="'ONE YEAR' in row 61, where training had .*'One year'"):
        table = as_table(shouted, TRAINED.schema)
    np.testing.assert_array_equal(table.values, TRAINED.values)


def test_only_a_plain_respelling_is_taken():
    known = ["01", "A-", "1 2", "ab", "AB", "True"]
    meant = respellings(["1.0", "A", "12", "Ab", "TRUE"], known)
    assert meant == {"1.0": "01", "A": None, "12": None, "Ab": None, "TRUE": "True"}


def test_a_loaded_summary_must_match_its_columns():
    with pytest.raises(ValueError, match="do not match"):
        ColumnSummary.of(TRAINED).check(TRAINED.select([0]).schema)
