"""New cells are read as the training column was, and ordinary frames and files just work."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from foldwise.io import sources
from support import is_older

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")

N = 40
Y = ["a"] * (N // 2) + ["b"] * (N // 2)
DAYS = [date(2024, 1, 1) + timedelta(9 * row) for row in range(N)]
AMOUNTS = [f"{1.125 + row / 4:.3f}" for row in range(N)]
FIRST_RELEASE = Path(__file__).parents[1] / "fixtures" / "notations"


def save(name, separator=",", **columns):
    pl.DataFrame(columns).write_csv(name, separator=separator)
    return name


@pytest.fixture
def fit(foldwise):
    def fit(name, *flags):
        ran = foldwise("fit", name, "--target", "y", "--method", "bayes", *flags)
        assert ran.status == 0, ran.err
        return fw.load("model.fw")

    return fit


@pytest.fixture
def predict(foldwise):
    return lambda *flags, **new: foldwise("predict", "model.fw", save("new.csv", **new), *flags)


@pytest.mark.parametrize("separator", ",\t")
def test_multiple_choices_prove_no_decimal_mark(fit, predict, separator):
    boxes = ["1,2", "2", "1,3", "3"] * (N // 4)
    fit(save("all.csv", separator, amount=AMOUNTS, boxes=boxes, y=Y), "--drop", "boxes")
    assert fw.read_table("all.csv")["amount"].to_list() == list(map(float, AMOUNTS))
    beside = predict(separator=separator, amount=AMOUNTS, other=["0,5"] * N)
    assert beside == predict(amount=AMOUNTS)
    assert (beside.status, beside.err) == (0, "")


def test_a_european_files_thousands_are_read_with_a_warning(foldwise):
    save("all.csv", ";", pay=["1.250", "900"], rate=["0,5", "12,25"])
    with pytest.warns(fw.DataWarning, match="'1.250' in line 2.*decimal="):
        assert fw.read_table("all.csv")["pay"].to_list() == [1250, 900]


def test_a_sheets_text_is_told_from_its_numbers(foldwise):
    rows = {"pay": ["1.250", 2.125], "dose": [1.125, 2.125], "rate": ["0,5", "12,25"]}
    pd.DataFrame(rows).to_excel("a.xlsx", index=False)
    assert fw.read_table("a.xlsx").rows() == [(1250, 1.125, 0.5), (2.125, 2.125, 12.25)]


def test_a_sheets_long_durations_are_hours(foldwise):
    book = openpyxl.Workbook()
    for row in [("x", "n"), *((timedelta(hours=hours), 1) for hours in (3, 36.25, 50))]:
        book.active.append(row)
    book.save("a.xlsx")
    assert fw.read_table("a.xlsx")["x"].to_list() == [3, 36.25, 50]


def test_one_row_does_not_set_the_date_order(fit, predict, monkeypatch):
    fit(save("all.csv", day=[f"{day:%d/%m/%Y}" for day in DAYS], y=Y))
    ran = predict(day=["01/12/2024"] * 5 + ["03/25/2024"])
    assert ran.status == 1
    assert "day first (dmy), but holds '03/25/2024' in line 7" in ran.err

    american = predict(day=[f"{day:%m/%d/%Y}" for day in DAYS])
    assert american.out == predict(day=DAYS).out
    assert "month first (mdy), where training had the day first (dmy)" in american.err

    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 100)
    assert "in line 42" in predict(day=["01/12/2024"] * 40 + ["03/25/2024"] * 40).err


@pytest.mark.parametrize(
    ("trained", "new", "words"),
    [
        ("${}", "¥9", "'¥9' in line 2, where training had '$'"),
        ("{} kg", "9 lb", "numbers in kg, but holds '9 lb' in line 2"),
        ("{}", "9%", "training had no percent signs"),
        ("{}%", "9", "training had percent signs"),
    ],
)
def test_a_changed_unit_is_named(fit, predict, trained, new, words):
    model = fit(save("all.csv", x=[trained.format(3 * row) for row in range(N)], y=Y))
    assert words in predict(x=[new]).err
    if "kg" not in trained:
        with pytest.warns(fw.DataWarning, match="in row 1, where training had"):
            model.predict({"x": new})


@pytest.mark.parametrize("labels", [(2022, 2023), (0, 1)])
def test_columns_named_by_numbers_are_matched_by_name(foldwise, labels):
    X = pd.DataFrame({labels[0]: np.arange(N) / 4, labels[1]: -np.arange(N) / 4})
    for model in (fw.fit(X, Y, method="bayes"), fw.NaiveBayes().fit(X, Y)):
        expected = model.predict_proba(X.to_numpy())
        np.testing.assert_array_equal(model.predict_proba(X.iloc[:, ::-1]), expected)
    fw.save(model, "model.fw")
    X.iloc[:, ::-1].to_csv("new.csv", index=False)
    scored = pl.read_csv(foldwise("predict", "model.fw", "new.csv", "--header").out.encode())
    np.testing.assert_allclose(scored[:, 1:].to_numpy(), expected)


def test_a_training_file_with_many_stray_words_is_predicted(fit, foldwise):
    cells = [f"word {row}" if row % 25 == 0 else str(row / 8) for row in range(6000)]
    fit(save("all.csv", x=cells, y=Y * 150))
    ran = foldwise("predict", "model.fw", "all.csv")
    assert (ran.status, len(ran.out.splitlines())) == (0, 6001)
    assert "read as missing" in ran.err


def test_training_marks_for_a_gap_apply_to_frames(fit):
    model = fit(save("all.csv", x=["-999", *AMOUNTS[1:]], y=Y), "--missing", "-999")
    gap = model.predict_proba({"x": None})
    for rows in (pd.DataFrame({"x": [-999]}), {"x": -999}, {"x": "-999"}, np.array([[-999.0]])):
        np.testing.assert_array_equal(model.predict_proba(rows), gap)


@pytest.mark.parametrize("saved", ["unnamed.parquet", "named.parquet", "data.csv"])
def test_a_saved_row_index_is_set_aside(fit, predict, saved):
    frame = pd.DataFrame({"x": np.arange(2 * N) % 7, "y": Y * 2}).sample(frac=0.75, random_state=0)
    frame = frame.rename_axis("case" if saved == "named.parquet" else None)
    frame.to_csv(saved) if saved == "data.csv" else frame.to_parquet(saved)
    assert fit(saved).feature_names_in_.tolist() == ["x"]
    assert predict(x=[3]).status == 0


@pytest.mark.parametrize("flag", ["--drop", "--group"])
@pytest.mark.parametrize("cell", ["inf", "05/01/2024", "1,234"])
def test_a_column_left_out_is_never_parsed(fit, flag, cell):
    odd = [cell, *(cell.replace("4", str(row % 9)).replace("inf", str(row)) for row in range(1, N))]
    model = fit(save("all.csv", x=[row % 7 for row in range(N)], odd=odd, y=Y), flag, "odd")
    assert model.feature_names_in_.tolist() == ["x"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("25.11.24", date(2024, 11, 25)),
        ("25NOV2024", date(2024, 11, 25)),
        ("25NOV2024:10:30:00", datetime(2024, 11, 25, 10, 30)),
        ("Monday, November 25, 2024", date(2024, 11, 25)),
        ("2024-11-25/2024-12-01", date(2024, 11, 25)),
        ("2024-W48", date(2024, 11, 25)),
        *((cell, date(2023, 12, 1)) for cell in ("2023-12", "12/2023", "Dec-23", "December 2023")),
        *((cell, date(2023, 10, 1)) for cell in ("2023Q4", "Q4 2023")),
        ("2024-11-25 08:30:00.250000001+01:00", datetime(2024, 11, 25, 7, 30, 0, 250_000, UTC)),
        ("11/25/24 8:30 PM", datetime(2024, 11, 25, 20, 30)),
        ("36:15:00", 36.25),
        ("08:30:28.125000", 8.5078125),
        *((cell, 1.5) for cell in ("1 days 12:00:00", "1 day, 12:00:00", "P1DT12H0M0S")),
        ("-1 days +18:00:00", -0.25),
        ("3 days", 3),
    ],
)
def test_ways_of_writing_time(foldwise, cell, expected):
    assert fw.read_table(save("a.csv", x=[cell] * 2, n=[1, 2]), header=True)["x"][0] == expected


def test_months_order_the_rows(fit):
    months = [f"{2023 + row // 24}-{row // 2 % 12 + 1:02}" for row in range(N)]
    model = fit(save("all.csv", x=AMOUNTS, month=months, y=["a", "b"] * 20), "--time", "month")
    assert model.feature_names_in_.tolist() == ["x"]


PANDAS_COLUMNS = {
    **{
        unit: pd.period_range("2023-01-04", periods=N, freq=unit)
        for unit in ("M", "Q", "W", "W-WED", "D", "h", "min")
    },
    "year": pd.PeriodIndex([str(2000 + row // 4) for row in range(N)], freq="Y"),
    "time": [time(row // 2, 30) for row in range(N)],
    "timedelta": pd.to_timedelta(np.arange(N) * 5, unit="h"),
    "whole days": pd.to_timedelta(np.arange(N) // 10, unit="D"),
    "timedelta objects": pd.Series([timedelta(hours=5 * row) for row in range(N)], dtype=object),
    "zoned": pd.date_range("2024-03-20", periods=N, freq="13h", tz="Europe/Paris"),
    "interval": pd.arrays.IntervalArray.from_tuples([(row // 10, 9) for row in range(N)]),
    "nullable": pd.array([None, *(row > 15 for row in range(1, N))], dtype="boolean"),
    "arrow": pd.array(DAYS, dtype="date32[pyarrow]"),
}


@pytest.mark.parametrize("kind", PANDAS_COLUMNS)
def test_pandas_types_are_fitted_saved_and_predicted(foldwise, kind):
    X = pd.DataFrame({"x": PANDAS_COLUMNS[kind], "n": np.arange(N) % 3})
    fw.save(fw.NaiveBayes().fit(X, Y), "model.fw")
    expected = fw.load("model.fw").predict_proba(X)
    assert expected[1, 0] > 0.7 > 0.3 > expected[-1, 0]
    X.to_csv("new.csv", index=False)
    X.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        ran = foldwise("predict", "model.fw", name)
        if name == "new.parquet" and is_older("polars", (2, 0)) and "Upgrade Polars" in ran.err:
            return
        assert (ran.status, ran.err) == (0, "")
        np.testing.assert_allclose(pl.read_csv(ran.out.encode())[:, 1:].to_numpy(), expected)


def test_any_single_value_is_a_category():
    X = pd.DataFrame({"x": [uuid.UUID(int=row // 20) for row in range(N)]})
    assert fw.NaiveBayes().fit(X, Y).predict(X.astype(str)).tolist() == Y


def test_unclear_text_in_a_frame_stays_text():
    X = pl.DataFrame({"x": ["01/02/2024"] * 20 + ["03/04/2024"] * 20})
    with pytest.warns(fw.DataWarning, match="day or the month.*read as text"):
        assert fw.NaiveBayes().fit(X, Y).predict(X).tolist() == Y


def test_a_scale_with_open_ends_is_categorical(foldwise):
    X = pl.DataFrame({"years": ["<1", *map(str, range(1, 21)), *[">20"] * 5] * 4})
    assert fw.read_table(save("a.csv", years=X["years"], n=[1] * len(X)))["years"].equals(
        X["years"]
    )
    y = (X["years"] == "<1").to_list()
    assert fw.DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_a_column_named_categorical_stays_so_in_a_fit(foldwise):
    X = fw.read_table(save("a.csv", x=DAYS[:2] * 20, n=[1] * N), kinds={"x": "categorical"})
    with pytest.warns(fw.DataWarning, match="unseen"):
        fw.fit(X, ["a", "b"] * 20, method="bayes").predict({"x": "2030-01-01"})


def test_rows_may_be_dicts():
    X = pl.DataFrame({"n": np.arange(N) / 2, "c": ["u", "v"] * 20, "day": DAYS, "same": [1] * N})
    model = fw.fit(X, Y, method="bayes")
    rows = [{"n": "0.5", "c": "v", "day": "2024-01-10", "more": [1]}, {"c": None, "n": 2}]
    like = pl.DataFrame({"n": [0.5, 2.0], "c": ["v", None], "day": [DAYS[1], None]})
    np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba(like))
    np.testing.assert_array_equal(model.predict_proba(rows[0]), model.predict_proba(like[0]))
    for wrong, message in [
        (rows[1], "lack column 'day'"),
        ([*rows, {"n": "many"}], "'n' must hold numbers, but holds 'many' in row 3"),
        ([*rows, {"n": 10**400}], "'n' must hold numbers.* in row 3"),
        ([*rows, {"n": float("inf")}], "'n' holds infinity in row 3"),
        ([*rows, {"day": True}], "'day' must hold dates, but holds 'True' in row 3"),
        ([*rows, {"c": ["u"]}], "'c' holds a list in row 3"),
        ([*rows, "u"], "Row 3 is a str"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.predict(wrong)


def test_a_model_of_the_first_release_reads_its_files_as_it_did(foldwise):
    ran = foldwise("predict", FIRST_RELEASE / "model.fw", FIRST_RELEASE / "new.csv")
    found, expected = pl.read_csv(ran.out.encode()), pl.read_csv(FIRST_RELEASE / "expected.csv")
    np.testing.assert_allclose(found[:, 1:].to_numpy(), expected[:, 1:].to_numpy(), rtol=1e-9)
