"""What `predict` does with each row and each kept cell of its input."""

import zipfile
from datetime import datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest

from foldwise.io import sources

ROWS = "".join(f"{n},{n % 3}\n" for n in range(12))


@pytest.fixture(autouse=True)
def model(foldwise):
    Path("d.csv").write_text(
        "x,z,y\n" + "".join(f"{n / 2},{n % 3},{'ab'[n // 9]}\n" for n in range(18))
    )
    assert foldwise("fit", "d.csv", "--target", "y", "--method", "bayes").status == 0


@pytest.mark.parametrize("block", [20, 2**20])
@pytest.mark.parametrize(
    ("content", "n_rows", "lines"),
    [
        (f"x,z\n{ROWS},\n,\n\n", 12, "2 rows (lines 14, 15)"),
        (f"\nx,z\n,\n{ROWS}\n1,2\n", 13, "2 rows (lines 3, 16)"),
        (f"x,z\n-,-\n{ROWS}\n\n", 13, None),
    ],
    ids=["trailing", "inside", "dashes"],
)
def test_a_row_is_predicted_or_named(foldwise, monkeypatch, block, content, n_rows, lines):
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", block)
    Path("new.csv").write_text(content)
    ran = foldwise("predict", "model.fw", "new.csv")
    assert len(ran.out.splitlines()) == 1 + n_rows
    assert f"no prediction: {lines}" in ran.err if lines else "Skipped" not in ran.err


def test_kept_cells_of_a_workbook_keep_their_types(foldwise):
    rows = [
        ("x", "z", "day", "hour", "code", "mixed"),
        (1.5, 1, datetime(2024, 1, 31), time(8, 30), "12", 1e-12),
        (2, 2, datetime(2024, 2, 1, 9, 15), timedelta(hours=30), "2024-01-31", "n/a"),
        (3, 0, None, time(0, 5), "007", True),
    ]
    book = openpyxl.Workbook()
    for row in [(), *rows]:
        book.active.append([None, *row])
    book.save("new.xlsx")
    assert foldwise("predict", "model.fw", "new.xlsx", "--keep-all", "--out", "o.xlsx").status == 0
    assert [row[:6] for row in openpyxl.load_workbook("o.xlsx").active.values] == rows


def test_a_sheet_past_the_size_of_a_plain_zip_is_written(foldwise, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    assert foldwise("predict", "model.fw", "d.csv", "--out", "o.xlsx").status == 0
    assert openpyxl.load_workbook("o.xlsx").active.max_row == 19
