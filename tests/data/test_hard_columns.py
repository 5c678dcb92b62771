"""Columns that are easy to misread: codes, limits, zones, other languages and other programs."""

import base64
import zlib
from datetime import UTC, date, datetime, time, timedelta, timezone
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from babel.dates import format_date, format_datetime
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

import foldwise as fw
from foldwise.evaluation.resampling.folds import time_values
from foldwise.export.records import decoded, encoded
from foldwise.schema.frames import as_table
from foldwise.web.endpoint import Endpoint
from foldwise.web.pages import RowError

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")

# DuckDB's: copy (select 1 as x, interval 3 day as wait, 'a' as y) to 'interval.parquet'
WITH_AN_INTERVAL = (
    "eNpVUV1LhEAUvU62SLjSPtxhBB8kUGwx0ehjCwmKfSjoYekPiK5Gkq7gutb2K/oB/diu+uIOl5k555577lxm9fgWIKCC"
    "qouMLhOcAMiqBACEBBojWnWJhSMYFrEnqI3Sx6ddVYxMf70GMU136880ibbrj6yMKY/MAiF9W2eAGhmDkL/ivLHmgGqX"
    "2FsAnOmGHtpgkAeCTmpknPE592wlFHJnP+wcnBGazUA3sHsQI9SVa31536B3uOcP9s3LoUYdWux7gct9uwmFFFOQeX8e"
    "2vJfiTNb4X8SscIYpvPyTZPVbVxESVFVZfSeF4TFdFPVZVzkP1l60QYgnCWpl09mm9XbvNqY7aXne4HpJLu8SM1FersI"
    "gqvszj/XQwNgCHim0Vb0O/8GvT3o"
)


@pytest.fixture
def column(table_of):
    def column(cells, separator=",", **options):
        frame = pl.DataFrame({"x": list(map(str, cells)), "y": "a"})
        return table_of(frame.write_csv(separator=separator), header=True, **options)["x"]

    return column


@pytest.fixture
def fit(foldwise):
    def fit(x, y, *flags, method="tree"):
        pl.DataFrame({"x": x, "y": y}).write_csv("training.csv")
        ran = foldwise("fit", "training.csv", "--target", "y", "--method", method, *flags)
        assert ran.status == 0, ran.err
        return fw.load("model.fw")

    return fit


def test_diagnosis_codes_are_categories_and_new_ones_are_scored(fit, foldwise):
    random = np.random.default_rng(0)
    codes = [*map(str, range(100, 760)), *(f"250.{n}" for n in range(25))]
    codes += [*(f"V{n}" for n in range(40, 50)), *(f"E{n}" for n in range(880, 885))]
    cells = random.choice(codes, 3000).tolist()
    model = fit(cells[:2000], ["ab"[cell[0] == "4"] for cell in cells[:2000]], method="bayes")
    assert model._predictor.schema.columns[0].kind == "categorical"
    pl.DataFrame({"x": [*cells[2000:], "V99"]}).write_csv("new.csv")
    assert len(foldwise("predict", "model.fw", "new.csv").out.splitlines()) == 1002


@pytest.mark.parametrize("first", [1234567890123456789, 10**24])
def test_long_codes_stay_apart(column, first):
    codes = [first + row % 4 for row in range(40)]
    assert column(codes).to_list() == list(map(str, codes))
    assert as_table(pd.DataFrame({"x": codes})).schema.level_counts.tolist() == [4]


def test_one_padded_cell_makes_no_codes_of_years(column):
    years = [1900 + row % 120 for row in range(150)]
    assert column([*years, "0000"]).to_list() == [*years, 0]
    assert column([*years, "0123", "0456", "0789"]).dtype == pl.String


def test_one_odd_cell_in_a_frame_retypes_no_short_scale():
    steps = pd.DataFrame({"x": [*[1, 2, 3] * 10, "oops"], "share": [*["5%", "7%"] * 15, "oops"]})
    assert not as_table(steps).schema.categorical.any()


def test_thousands_beside_semicolons_need_no_other_column(table_of):
    with pytest.warns(fw.DataWarning, match=r"'31\.436' in line 2.*thousands.*decimal='\.'"):
        assert table_of("x;y\n31.436;a\n18.748;b\n777;a\n")["x"].to_list() == [31436, 18748, 777]
    for beside in ("0,72", "a"):
        assert table_of(f"x;z\n1.148;{beside}\n2.305;{beside}\n")["x"].to_list() == [1148, 2305]
    assert table_of("x;z\n1.148;0.72\n2.305;0.5\n")["x"].to_list() == [1.148, 2.305]


@pytest.mark.parametrize(
    ("training", "plain", "odd"),
    [
        ([f"{day}/11/2024" for day in range(1, 31)], "02/11/2024", "03/25/2024"),
        ([f"{n / 8}" for n in range(30)], "1.250", "3,5"),
    ],
)
def test_the_odd_row_is_refused(fit, training, plain, odd):
    model = fit(training, ["a"] * 15 + ["b"] * 15)
    assert model.predict({"x": plain}).tolist() == ["a"]
    for rows in ([{"x": plain}, *[{"x": odd}] * 20], pl.DataFrame({"x": [plain, odd]})):
        with pytest.raises(ValueError, match=f"'{odd}' in row 2"):
            model.predict(rows)


def test_limits_of_detection_stay_at_their_ends(fit, column):
    levels = np.linspace(0.3, 490, 100).round(1).tolist()
    cells = [*["<0.2"] * 10, *map(str, levels), *["> 500"] * 10]
    with pytest.warns(fw.DataWarning, match="limits such as '<0.2' in line 2"):
        assert column(cells).to_list() == [*[0.2] * 10, *levels, *[500] * 10]
    model = fit(cells, ["low"] * 60 + ["high"] * 60)
    assert model.predict([{"x": ">500"}, {"x": "≤0.1"}]).tolist() == ["high", "low"]
    assert column(["<5", ">=5"] * 20).n_unique() == 2


def test_na_is_a_region_where_blanks_mark_the_missing(fit, foldwise):
    model = fit(["NA", "EU", None] * 20, ["a", "b", "c"] * 20)
    for regions in (["NA", "EU", None], ["NA", "EU"], ["NA"]):
        pl.DataFrame({"x": regions, "n": 1}).write_csv("new.csv")
        expected = list("abc"[: len(regions)])
        assert model.predict(fw.read_table("new.csv")).tolist() == expected
        lines = foldwise("predict", "model.fw", "new.csv").out.splitlines()
        assert [line[0] for line in lines[1:]] == expected


def test_na_that_is_read_as_missing_is_named(column):
    with pytest.warns(fw.DataWarning, match=r"'NA' in 1 row \(line 3\).*keep_na=True"):
        assert column(["red", "NA", "blue"]).to_list() == ["red", None, "blue"]


def office_hours(offsets):
    random = np.random.default_rng(0)
    clocks = [datetime(2024, 1, 1) + timedelta(hours=int(n)) for n in random.integers(0, 9000, 400)]
    zones = [timezone(timedelta(hours=float(n))) for n in random.choice(offsets, 400)]
    zoned = [clock.replace(tzinfo=zone) for clock, zone in zip(clocks, zones, strict=True)]
    return clocks, zoned, ["open" if 9 <= clock.hour < 17 else "shut" for clock in clocks]


@pytest.mark.parametrize("offsets", [[9], [5.5], [-8, 1, 9]])
def test_calendar_parts_follow_the_clock_and_order_the_instant(fit, offsets):
    clocks, zoned, y = office_hours(offsets)
    model = fit([moment.isoformat() for moment in zoned], y)
    frame = fw.read_table("training.csv")
    for rows in (frame, pl.DataFrame({"x": clocks}), pd.DataFrame({"x": zoned})):
        assert model.predict(rows).tolist() == y
    instants = [moment.timestamp() / 86_400 for moment in zoned]
    np.testing.assert_allclose(time_values(frame["x"], 400), instants, rtol=1e-12)


def test_a_stored_column_that_names_no_clock_is_read_in_utc():
    stored = encoded(as_table(pl.DataFrame({"x": [datetime(2024, 1, 1)]})).schema, [])
    rows = (
        [{"x": "1970-01-02T21:00+09:00"}],
        pd.DataFrame({"x": [pd.Timestamp("1970-01-02T21:00+09:00")]}),
    )
    assert [as_table(each, decoded(stored, None)).values[0, 0] for each in rows] == [1.875] * 2
    del stored["fields"]["columns"][0]["fields"]["in_utc"]
    assert [as_table(each, decoded(stored, None)).values[0, 0] for each in rows] == [1.5] * 2


@pytest.mark.parametrize("years", [(1950, 2005), (1925, 1965), (2015, 2024), (2020, 2050)])
@pytest.mark.parametrize("options", [{}, {"date_format": "%d/%m/%y"}])
def test_two_digit_years_take_the_century_that_fits(column, years, options):
    days = [date(year, 3, 20) for year in range(*years)]
    assert column([f"{day:%d/%m/%y}" for day in days], **options).to_list() == days


def test_an_arff_year_of_two_digits_follows_java(table_of):
    first = date.today().year - 80
    rows = "".join(f"{year % 100:02}-12-31\n" for year in (first, first + 98))
    found = table_of(f'@relation r\n@attribute d date "yy-MM-dd"\n@data\n{rows}')["d"]
    assert found.dt.year().to_list() == [first, first + 98]


LOCALES = "fr de es it pt nl pl cs hr sv fi hu ro ru uk el tr ar he hi ja zh ko id vi ca da"


@pytest.mark.parametrize("locale", LOCALES.split())
@pytest.mark.parametrize("length", ["medium", "long", "full"])
def test_dates_as_each_locale_writes_them(column, locale, length):
    days = [date(2023, 1, 3) + timedelta(17 * n) for n in range(24)]
    assert column(format_date(day, length, locale) for day in days).to_list() == days
    moments = [datetime.combine(day, time(n, 30, 5)) for n, day in enumerate(days)]
    assert column(format_datetime(m, "medium", locale=locale) for m in moments).to_list() == moments


@pytest.mark.parametrize(
    ("cell", "hours_ahead"),
    [
        ("2023-02-03 14:30 GMT+2", 2),
        ("2023-02-03 14:30:00 CET", 1),
        ("2023-02-03 14:30:00 Europe/Paris", 1),
        ("Feb 3, 2023 2:30 PM EST", -5),
        ("Fri Feb 03 14:30:00 JST 2023", 9),
        ("Fri Feb 03 2023 14:30:00 GMT+0530 (India Standard Time)", 5.5),
        ("Fri, 3 Feb 2023 14:30:00 -0800", -8),
        ("3 févr. 2023 à 14h30 UTC", 0),
    ],
)
def test_a_zone_at_the_end(column, cell, hours_ahead):
    found = column([cell] * 2)[0]
    assert found.replace(tzinfo=None) == datetime(2023, 2, 3, 14, 30)
    assert found == datetime(2023, 2, 3, 14, 30, tzinfo=UTC) - timedelta(hours=hours_ahead)


@pytest.mark.parametrize(
    "cells", [["18 bis 24", "25 bis 34"], ["1,2,10", "2,3,11"], ["Model 2020", "Model 2021"]]
)
def test_what_is_no_date_stays_text(column, cells):
    assert column(cells * 5, ";").to_list() == cells * 5


def test_a_number_is_no_date_in_a_request_or_frame(fit):
    model = fit([f"2024-01-{day:02}" for day in range(1, 31)], ["a"] * 15 + ["b"] * 15)
    for number in (1704067200000, 1704067200, 45322):
        for rows in ({"x": number}, pd.DataFrame({"x": [number]})):
            with pytest.raises(ValueError, match=f"must hold dates, but holds '{number}'"):
                model.predict(rows)
    with pytest.raises(RowError, match="must hold dates"):
        Endpoint(model._predictor).answer([{"x": 1704067200000}], 0)


def test_nested_records_are_predicted(foldwise):
    rows = [{"home": {"town": town}, "y": town[0]} for town in ["Oslo", "Bonn"] * 15]
    pl.DataFrame(rows).write_ndjson("rows.jsonl")
    foldwise("fit", "rows.jsonl", "--target", "y", "--method", "bayes")
    model = fw.load("model.fw")
    assert model.predict([*rows[:2], {"home.town": "Bonn"}]).tolist() == ["O", "B", "B"]
    assert Endpoint(model._predictor).answer(rows[:1], 0)["predictions"][0]["prediction"] == "O"
    assert (
        model.predict_proba({"home": None}).tolist()
        == model.predict_proba({"home.town": None}).tolist()
    )


@pytest.mark.parametrize("format_", ["sav", "dta"])
def test_a_scale_with_labelled_ends_is_numbers(foldwise, format_):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "trust": random.normal(50, 45, 600).clip(0, 100).round(),
            "age": random.integers(18, 99, 600).clip(0, 89).astype(float),
            "agree": random.integers(1, 8, 600).astype(float),
            "y": ["a", "b"] * 300,
        }
    )
    labels = {
        "trust": {0: "Not at all", 100: "Completely"},
        "age": {89: "89 or older", 99: "Refused"},
        "agree": {1: "Never", 7: "Always", 9: "Refused"},
    }
    write = getattr(pyreadstat, f"write_{format_}")
    write(frame, "all", variable_value_labels=labels)
    assert fw.read_table("all").rows() == list(frame.itertuples(index=False, name=None))
    foldwise("fit", "all", "--target", "y", "--method", "bayes")
    ends = frame[(frame["trust"] == 100) & (frame["age"] == 89)][:1]
    write(ends, "one", variable_value_labels=labels)
    scored = pl.read_csv(foldwise("predict", "model.fw", "one").out.encode())
    np.testing.assert_allclose(scored[:, 1:].to_numpy(), fw.load("model.fw").predict_proba(ends))


def test_declared_missing_codes_are_named(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 98, 2, 99]})
    pyreadstat.write_sav(frame, tmp_path / "d", missing_ranges={"x": [{"lo": 98, "hi": 99}]})
    with pytest.warns(
        fw.DataWarning, match=r"'98', '99' in 2 rows \(rows 2, 4\).*declares missing"
    ):
        assert fw.read_table(tmp_path / "d")["x"].to_list() == [1, None, 2, None]


@pytest.mark.parametrize("encoding", ["latin-1", "l1", "cp1252"])
def test_stata_takes_pythons_names_for_encodings(tmp_path, encoding):
    pd.DataFrame({"x": ["Köln"]}).to_stata(tmp_path / "d", version=114, write_index=False)
    assert fw.read_table(tmp_path / "d", encoding=encoding).rows() == [("Köln",)]


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_a_sheets_durations_and_times_are_hours(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["span", "clock"])
    for hours in (3, 768, 2000.5):
        book.active.append([timedelta(hours=hours), time(17, 30)])
    book.save(tmp_path / "a.xlsx")
    assert fw.read_table(tmp_path / "a.xlsx").rows() == [(3, 17.5), (768, 17.5), (2000.5, 17.5)]


def test_sparks_distant_times_keep_their_values(tmp_path):
    moments = [datetime(9999, 12, 31), datetime(1500, 1, 1), datetime(2020, 1, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"x": moments}), tmp_path / "d", **options)
    if pl.__version__.startswith("1."):  # It cannot read them, but must not change them.
        with pytest.raises(ValueError, match="column x"):
            fw.read_table(tmp_path / "d")
    else:
        assert fw.read_table(tmp_path / "d")["x"].to_list() == moments


def test_duckdbs_interval_is_named_and_the_rest_is_read(foldwise):
    Path("d").write_bytes(zlib.decompress(base64.b64decode(WITH_AN_INTERVAL)))
    with pytest.warns(fw.DataWarning, match="'wait' holds intervals"):
        assert fw.read_table("d").rows() == [(1, None, "a")]
