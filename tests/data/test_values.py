"""Reading numbers, dates, categories and labels as people write them."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw
from foldwise.schema.frames import as_table
from foldwise.schema.numbers import figure, figures


def table(cells):
    return "x;y\n" + "".join(f"{cell};{'ab'[row % 2]}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1|-2|+3|4e2|.5", [1, -2, 3, 400, 0.5]),
        ("1,5|2,25|3", [1.5, 2.25, 3]),
        ("1,234.5|12|1,000", [1234.5, 12, 1000]),
        ("1.234,5|12|1.000", [1234.5, 12, 1000]),
        ("1\u00a0234,5|12|7", [1234.5, 12, 7]),
        ("1,234,567|1,000|5", [1234567, 1000, 5]),
        ("1.234|2.345|0.5", [1.234, 2.345, 0.5]),
        ("$5|$1,200.50|($3)|-$4", [5, 1200.5, -3, -4]),
        ("5 €|7,5 €", [5, 7.5]),
        ("08:30|12:15 AM|1:00:36 pm", [8.5, 0.25, 13.01]),
        ("5%|12.5%", [0.05, 0.125]),
        ("\u22125|\uff11\uff12|3", [-5, 12, 3]),
        ("1|NA|n/a|?|-|NULL|NaN|#N/A| |2", [1, *[None] * 8, 2]),
        ("9007199254740993|1", [9007199254740993, 1]),
        ("01|1|002", ["01", "1", "002"]),
        ("007.5|010.0", [7.5, 10]),
        ("0|1|2|3+|3+|1", ["0", "1", "2", "3+", "3+", "1"]),
        ("yes|no|T|None|NA|?", ["yes", "no", "T", "None", None, None]),
        ("1.2.3|1.2.4|2.0.1", ["1.2.3", "1.2.4", "2.0.1"]),
        ("1-5|6-10|11-20", ["1-5", "6-10", "11-20"]),
        ("New York|New\u00a0York", ["New York", "New York"]),
        ("caf\u00e9|cafe\u0301", ["caf\u00e9", "caf\u00e9"]),
    ],
)
def test_cells(read, cells, expected):
    assert read(table(cells.split("|")), "y").features["x"].to_list() == expected


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
    ],
)
def test_dates(read, pattern):
    days = [date(2024, 1, 31), date(2023, 2, 1)]
    assert read(table(f"{day:{pattern}}" for day in days), "y").features["x"].to_list() == days


@pytest.mark.parametrize("cells", ["45322|44958", "20240131|20230201"])
def test_numbers_are_dates_only_in_a_column_named_so(read, cells):
    content = table(cells.split("|"))
    days = read(content.replace("x", "Start date"), "y").features["Start date"]
    assert days.to_list() == [date(2024, 1, 31), date(2023, 2, 1)]
    assert read(content.replace("x", "candidates"), "y").features["candidates"].dtype.is_integer()


def test_one_leading_zero_does_not_make_codes_of_numbers(read):
    assert read(table(["05", *range(30)]), "y").features["x"][0] == 5


def test_times_keep_the_clock_that_they_show(read):
    cells = ["2024-01-31T08:30:00+02:00", "2024-01-31 8:30", "1/31/2024 8:30 AM"]
    assert set(read(table(cells), "y").table(["x"]).values[:, 0]) == {19753 + 8.5 / 24}


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        ("01/02/2024|03/04/2024", "date_format=", {"date_format": "dmy"}, date(2024, 2, 1)),
        ("01/02/2024|03/04/2024", "date_format=", {"date_format": "mdy"}, date(2024, 1, 2)),
        ("1,234|2,345", "decimal=", {"decimal": "."}, 1234),
        ("1,234|2,345", "decimal=", {"decimal": ","}, 1.234),
        ("inf|2", "infinity", {"missing": ["inf"]}, None),
    ],
)
def test_an_unclear_value_is_refused_by_line_and_an_option_settles_it(
    read, cells, message, options, expected
):
    with pytest.raises(ValueError, match=message) as refusal:
        read(table(cells.split("|")), "y")
    assert "line 2" in str(refusal.value)
    assert read(table(cells.split("|")), "y", **options).features["x"][0] == expected


def test_mixed_currencies_are_refused(read):
    with pytest.raises(ValueError, match="mixes the currencies"):
        read(table(["$5", "€6"]), "y")


@pytest.mark.parametrize("word", ["about 7", "twelve"])
def test_a_stray_word_among_numbers_is_named_with_its_line(read, word):
    dataset = read(table([*range(20), word, 21]), "y")
    assert dataset.features["x"].to_list() == [*range(20), None, 21]
    (finding,) = dataset.findings
    assert (finding.kind, finding.column) == ("stray_values", "x")
    assert f"{word!r} in line 22" in finding.message


def test_kinds_can_be_named(read):
    def column(cells, **options):
        return read(table(cells), "y", **options).features["x"].to_list()

    assert column([10, 20], kinds={"x": "categorical"}) == ["10", "20"]
    assert column(["01", "02"], kinds={"1": "numeric"}) == [1, 2]
    assert column([20240131, 20240201], date_format="%Y%m%d")[0] == date(2024, 1, 31)
    assert column([-999, "-999.0", 3], missing=["-999"]) == [None, None, 3]
    assert column(["NA", "EU"], keep_na=True) == ["NA", "EU"]
    with pytest.raises(ValueError, match="holds no dates"):
        column(["u", "v"], kinds={"x": "date"})


def test_labels_are_never_retyped_or_merged(read):
    labels = ["None", "01", "1", "1.0", "T", "yes", "Yes", "NA", "?", ""] * 2
    content = "x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels))
    dataset = read(content, "y")
    assert list(dataset.labels) == labels[:7] * 2
    assert dataset.n_rows == 20
    empty, marked = (finding.message for finding in dataset.findings)
    assert "2 rows (lines 11, 21)" in empty
    assert "4 rows" in marked
    assert "keep_na=True" in marked
    assert list(read(content, "y", keep_na=True).labels) == labels[:9] * 2


def test_read_table_keeps_every_row_and_warns(tmp_path):
    (tmp_path / "a.csv").write_text("y,x\n01,1\n,2\n1,3\n")
    with pytest.warns(fw.DataWarning, match="line 3"):
        frame = fw.read_table(tmp_path / "a.csv", target="y")
    assert frame.rows() == [("01", 1), (None, 2), ("1", 3)]


def test_a_long_column_is_read_as_its_cells_are_alone():
    random = np.random.default_rng(0)
    pieces = [*"0123456789", "250", "000", "12", *".,.,$€- "]
    cells = ["".join(random.choice(pieces, random.integers(1, 7))) for _ in range(5000)]
    together, alone = figures(cells), list(map(figure, cells))
    np.testing.assert_array_equal(together.by_point, [found.by_point for found in alone])
    np.testing.assert_array_equal(together.by_comma, [found.by_comma for found in alone])
    in_dollars = [at for at, found in enumerate(alone) if found.currency == "$"]
    assert sorted(together.currencies["$"]) == in_dollars != []


@pytest.mark.parametrize("n_rows", [4, 600])
@pytest.mark.parametrize("kind", ["category", "string", object, pl.String, pl.Categorical])
def test_a_mark_outranks_a_level_of_training_in_any_frame(kind, n_rows):
    schema = as_table(pl.DataFrame({"town": ["Bonn", "Oslo", "unknown"]})).schema
    cells = ["Oslo", "unknown", None, "Bonn"] * (n_rows // 4)
    if kind in ("category", "string", object):
        frame = pd.DataFrame({"town": pd.Series(cells, dtype=kind)})
    else:
        frame = pl.DataFrame({"town": cells}, {"town": kind})
    for marks, code in (((), 2), (["unknown"], np.nan)):
        codes = as_table(frame, schema, missing=marks).recoded(schema).cells[:4, 0]
        np.testing.assert_array_equal(codes, [1, code, np.nan, 0])
