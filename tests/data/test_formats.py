"""Parquet, workbooks, ARFF and LIBSVM."""

import io
import re
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from scipy.io import arff
from sklearn.datasets import load_iris, load_svmlight_file

import foldwise as fw
from foldwise.schema.frames import as_table
from support import shared


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(saved := io.BytesIO())
    return saved.getvalue()


def test_a_sheets_cells_keep_their_values(read):
    rows = [
        [0.1234567890123, 1e-12, date(2024, 1, 31), datetime(2024, 1, 31, 8, 30), "007", 1],
        [123456789012, 2.5e-11, date(2024, 2, 1), datetime(2024, 2, 1, 9, 15), "008", "late"],
    ]
    dataset = read(workbook(data=[["Title"], [], list("abcdey"), *rows]), "y")
    assert dataset.features.rows() == [tuple(row[:-1]) for row in rows]
    assert (list(dataset.labels), [*map(dataset.row_numbers.at, (0, 1))]) == (["1", "late"], [4, 5])


def test_a_late_text_label_in_a_sheet_is_kept(read):
    rows = [["x", "y"], *([row, row % 2] for row in range(1200)), [5, "other"]]
    assert set(read(workbook(data=rows), "y").labels) == {"0", "1", "other"}


def test_choosing_a_sheet(read):
    book = workbook(notes=[["Read me"]], first=[["a", "b"], [1, 2]], second=[["c", "d"], [3, 4]])
    guessed = read(book)
    assert guessed.features.columns == ["a", "b"]
    assert "'notes', 'second'" in guessed.findings[0].message
    assert read(book, sheet="Second").features.rows() == read(book, sheet=3).features.rows()
    assert read(book, sheet="3").features.rows() == [(3, 4)]
    with pytest.raises(ValueError, match="Did you mean 'second'"):
        read(book, sheet="secnd")


def test_a_stray_cell_far_from_the_table_is_refused_before_loading(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", "stray"
    book.save(saved := io.BytesIO())
    with pytest.raises(ValueError, match="XFD1048576"):
        read(saved.getvalue())


@pytest.mark.parametrize("form", ["xlsx", "csv"])
def test_error_cells_are_missing_and_counted(table_of, form):
    rows = [["x", "z", "y"], *(["#NAME?", n, "a"] for n in range(5)), [7, "#SPILL!", "b"]]
    with xlsxwriter.Workbook(saved := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at + 1, 2, row)
            if at:  # Only the classic errors are written as such.
                sheet.write_formula(at + 1, 2 + (at == 6), "=A1", value="#NAME?")
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(newer := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, b"#SPILL!".join(old.read(name).rsplit(b"#NAME?", 1)))
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    with pytest.warns(fw.DataWarning) as caught:
        table = table_of(newer.getvalue() if form == "xlsx" else text)
    assert table.rows() == [*((None, n, "a") for n in range(5)), (7, None, "b")]
    counts = [re.search(r"'(.)' .* errors.* in (\d) row", str(w.message)).groups() for w in caught]
    assert counts == [("x", "5"), ("z", "1")]


def test_parquet_text_is_typed_only_where_it_is_plainly_dates_or_measurements(read):
    days = range(1, 29)
    content = parquet(
        day=[f"2024-02-{n:02}" for n in days],
        amount=[" ", *(f"{n}.5" for n in days[1:])],
        code=[str(n) for n in days],
    )
    assert read(content).features.row(1) == (date(2024, 2, 2), 2.5, "2")


def test_parquet_keeps_its_types(read):
    content = parquet(
        code=["1", "NA"],
        level=pl.Series(["u", "v"], dtype=pl.Categorical),
        nested=[[1], [2, 3]],
        price=[Decimal("1.50"), None],
        flag=[True, None],
        day=[date(1970, 1, 3), None],
        hour=[time(6, 30), None],
        wait=[timedelta(hours=12), None],
        y=[3, 7],
    )
    dataset = read(content, "y")
    table = as_table(dataset.features)
    assert [column.levels for column in table.schema.columns[:2]] == [("1", "NA"), ("u", "v")]
    assert table.values[0, 3:].tolist() == [1.5, 1, 2, 6.5, 0.5]
    assert dataset.labels.tolist() == [3, 7]


def test_parquet_columns_may_be_named_like_patterns(read):
    content = parquet(**{"*": ["a", "b"], "^x$": ["u", "v"], "": [0.5, 1.5], "y": ["p", "q"]})
    assert read(content, "y").features.rows() == [("a", "u", 0.5), ("b", "v", 1.5)]


def test_a_missing_mark_applies_to_parquet_numbers(read):
    assert read(parquet(x=[-999, 4]), missing=["-999"]).features["x"].to_list() == [None, 4]


def test_arff_agrees_with_scipy():
    expected, _ = arff.loadarff(shared("files/credit-g.arff"))
    frame = fw.read_table(shared("files/credit-g.arff"))
    for name in expected.dtype.names:
        cells = [c.decode().strip("'") if isinstance(c, bytes) else c for c in expected[name]]
        assert frame[name].to_list() == cells


ARFF = """% A comment
@RELATION r
@attribute 'a b' REAL
@attribute kind {'first, one', "it's", 7}
@attribute day date "yyyy-MM-dd"
@attribute y {p,q}
@data
1.5, "it's", 2024-01-31, q % Another
{0 ?, 1 7, 2 ?}
{2 '2024-02-01', 3 q}
"""


def test_arff_rows_may_be_dense_or_sparse(read):
    dataset = read(ARFF, "y")
    assert dataset.features.rows() == [
        (1.5, "it's", date(2024, 1, 31)),
        (None, "7", None),
        (0, "first, one", date(2024, 2, 1)),
    ]
    assert list(dataset.labels) == ["q", "p", "q"]


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("yy-MM-dd", "21-03-15", date(2021, 3, 15)),
        ("MM/dd/yyyy", "01/02/2024", date(2024, 1, 2)),
        ("yyyyMM", "202403", date(2024, 3, 1)),
        (
            "d MMM yy 'at' h:mm a Z",
            "'5 Mar 21 at 1:30 PM +0100'",
            datetime(2021, 3, 5, 12, 30, tzinfo=UTC),
        ),
    ],
)
def test_an_arff_date_follows_its_pattern(table_of, pattern, cell, moment):
    content = f'@relation r\n@attribute d DATE "{pattern}"\n@data\n{cell}\n?\n'
    assert table_of(content)["d"].to_list() == [moment, None]
    with pytest.raises(ValueError, match=r"line 6 .* as a date like"):
        table_of(content + "soon\n")


def test_arff_rows_may_have_tabs_and_weights(read):
    start = "@relation r\n@attribute x real\n@attribute s string\n@attribute y {p q}\n@data\n"
    dataset = read(
        start + "1\t'a b'\tq\n2,New York,q,{5}\n3 'c\\td' p {0.5}\n{0 4, 1 e}, {2}\n", "y"
    )
    assert dataset.features.rows() == [(1, "a b"), (2, "New York"), (3, "c\td"), (4, "e")]
    assert (list(dataset.labels), list(dataset.weights)) == (list("qqpp"), [1, 5, 0.5, 2])


def test_libsvm_agrees_with_scikit_learn():
    X, y = load_svmlight_file(shared("files/heart_scale"))
    frame = fw.read_table(shared("files/heart_scale"))
    np.testing.assert_array_equal(frame.drop("label").to_numpy(), X.toarray())
    assert frame["label"].to_list() == [f"{label:+.0f}" for label in y]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1, 7\n", "line 11 .* each of the 4 attributes"),
        (ARFF + "{9 1}\n", "line 11 .* from 0 to 3"),
        (ARFF.replace("@data", ""), "no @data line"),
        ("1 1:2\n" * 5 + "0 1:x\n", "line 6"),
    ],
    ids=["short", "position", "no data", "libsvm"],
)
def test_a_bad_line_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_examples_know_their_target():
    frame = fw.read_table("example:iris")
    np.testing.assert_array_equal(frame.drop("species").to_numpy(), load_iris().data)
