"""What goes out shows a value as its user wrote it."""

import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import foldwise as fw
from foldwise.io import sources
from foldwise.web.inputs import inputs_of


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def day(n):
    return date(2021, 1, 1) + timedelta(n)


# How a whole number from 0 to 999 is written, and what any value in that notation looks like.
NOTATIONS = {
    "clock": (lambda n: f"{(n + 400) // 60}:{(n + 400) % 60:02}", r"\d+:\d\d(:[\d.]+)?"),
    "percent": (lambda n: f"{n // 10}%", r"[\d.]+%"),
    "euros": (lambda n: f"{german(n * 12.5)} €", r"[\d.]+,\d\d+ €"),
    "dollars": (lambda n: f"${n * 31:,}", r"\$[\d,.]+"),
    "day first": (lambda n: f"{day(n):%d.%m.%Y}", r"\d\d\.\d\d\.\d{4}"),
    "month first": (lambda n: f"{day(n):%m/%d/%Y}", r"\d\d/\d\d/\d{4}"),
}


@pytest.mark.parametrize(("seed", "notation"), list(enumerate(NOTATIONS)))
def test_reasons_messages_and_forms_use_the_users_notation(foldwise, seed, notation):
    (write, shape), random = NOTATIONS[notation], np.random.default_rng(seed)
    numbers = random.integers(300, size=200)
    labels = np.where(numbers + random.normal(0, 20, 200) > 150, "a", "b")
    cells = [write(n) for n in numbers.tolist()]
    pl.DataFrame({"x": cells, "y": labels}).write_csv("d.csv")
    pl.DataFrame({"x": [write(n + 699) for n in numbers.tolist()]}).write_csv(
        "new.csv", quote_style="always"
    )
    assert foldwise("fit", "d.csv", "--target", "y", "--method", "tree").status == 0

    foldwise("predict", "model.fw", "d.csv", "--reasons", 1, "--out", "o.csv")
    reasons = pl.read_csv("o.csv")["reason_1"].to_list()
    assert any(reasons)
    assert all(said in (None, f"x is {cell}") for said, cell in zip(reasons, cells, strict=True))

    explained = foldwise("explain", "model.fw", "d.csv").out
    assert f"here {cells[0]};" in explained
    assert re.search(rf"x (<=|>) {shape}\s", explained)

    warned = " ".join(foldwise("predict", "model.fw", "new.csv").err.split())
    assert re.search(rf"from {shape} to {shape}, against {shape} to {shape} in", warned)

    model = fw.load("model.fw")
    (field,) = inputs_of(model._predictor)
    assert re.fullmatch(shape, field.typical)
    assert re.fullmatch(f"{shape} to {shape}", field.span)
    assert fw.reasons(model, {"x": field.typical}) in ([[]], [[f"x is {field.typical}"]])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_a_scored_file_has_numbers_as_numbers_and_codes_as_text(
    foldwise, monkeypatch, seed, ending
):
    random = np.random.default_rng(seed)
    whole, odd = random.integers(1, 9000, 300).tolist(), random.integers(200, 300)

    def but_one(cell):
        return [cell if row == odd else str(n) for row, n in enumerate(whole)]

    numbers = {
        "x": ([str(n) for n in whole], whole),
        "euros": ([f"{german(n / 4)} €" for n in whole], [n / 4 for n in whole]),
        "share": ([f"{n % 100}%" for n in whole], [n % 100 / 100 for n in whole]),
        "sparse": (but_one("NA"), [None if row == odd else n for row, n in enumerate(whole)]),
    }
    texts = {
        "zip": [f"{n:05}" for n in whole],
        "account": [str(10**17 + n) for n in whole],
        "clock": [f"{n % 24}:{n % 60:02}" for n in whole],
        **{cell: but_one(cell) for cell in ("00123", "<5", "unknown", "+4912345", "$7")},
    }
    rows = pl.DataFrame({name: cells for name, (cells, _) in numbers.items()} | texts)
    rows.rename({name: f"c{at}" for at, name in enumerate(texts)}).write_csv("d.csv", separator=";")
    fw.save(fw.NaiveBayes().fit(pl.DataFrame({"x": whole}), np.arange(300) % 2), "model.fw")
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 8000)  # The odd cell is in a later batch.

    ran = foldwise(
        "predict", "model.fw", "d.csv", "--keep-all", "--out", out := Path(f"o.{ending}")
    )
    assert ran.status == 0, ran.err
    if ending == "xlsx":
        sheet = openpyxl.load_workbook(out).active
        found = [list(column[1:]) for column in zip(*sheet.values, strict=True)]
        assert [cell.number_format for cell in sheet[2][1:3]] == ["#,##0.00\\ \\€", "0%"]
    else:
        found = [column.to_list() for column in pl.read_parquet(out)]
        assert pl.read_parquet_schema(out)["x"] == pl.Int64
    for column, (_, expected) in zip(found, numbers.values(), strict=False):
        assert column == pytest.approx(expected)
    assert found[len(numbers) : rows.width] == list(texts.values())
