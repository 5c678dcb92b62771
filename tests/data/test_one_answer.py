"""One table gives one answer in any container, and a row's answer depends on that row alone."""

import csv
import io
import warnings
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")

N_ROWS = 60
DIALECTS = {  # Separator, decimal mark, thousands mark, date pattern, truth.
    "plain.csv": (",", ".", "", "%Y-%m-%d", ("false", "true")),
    "american.csv": (",", ".", ",", "%m/%d/%Y", ("FALSE", "TRUE")),
    "german.csv": (";", ",", ".", "%d.%m.%y", ("FALSE", "TRUE")),
    "british.tsv": ("\t", ".", ",", "%d-%b-%Y", ("False", "True")),
}
FILES = [*DIALECTS, "sheet.xlsx", "polars.parquet", "pandas.parquet"]


def random_table(seed):
    """Columns of Python values with gaps, and labels."""
    random = np.random.default_rng(seed)

    def draw(stop):
        return random.integers(0, stop, N_ROWS).tolist()

    columns = {
        "amount": [n / 100 for n in draw(500_000)],
        "ratio": [n / 1000 for n in draw(4000)],
        "count": draw(3000),
        "share": [n / 1000 for n in draw(1000)],
        "flag": [bool(n) for n in draw(2)],
        "day": [date(2023, 1, 1) + timedelta(n) for n in draw(700)],
        "moment": [datetime(2023, 1, 1) + timedelta(minutes=n) for n in draw(900_000)],
        "clock": [time(n // 60, n % 60) for n in draw(1440)],
        "colour": [("red", "green", "dark blue")[n] for n in draw(3)],
        "boxes": [("1,2", "2", "1,2,3", "none of them")[n] for n in draw(4)],
    }
    labels = [
        "ab"[amount + 20 * n > 3500] for amount, n in zip(columns["amount"], draw(100), strict=True)
    ]
    for cells in columns.values():
        cells[random.integers(N_ROWS)] = None
    return columns, labels


def spelt(name, cell, dialect):
    _, decimal, thousands, pattern, truths = dialect
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return truths[cell]
    if isinstance(cell, time):
        return f"{cell:%H:%M}"
    if isinstance(cell, date):
        return cell.strftime(pattern + " %H:%M" * isinstance(cell, datetime))
    text = f"{100 * cell:.1f}%" if name == "share" and thousands else f"{cell:,}"
    return text.translate(str.maketrans({".": decimal, ",": thousands}))


def write(name, columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if name in DIALECTS:
        with Path(name).open("w", newline="") as file:
            writer = csv.writer(file, delimiter=DIALECTS[name][0])
            writer.writerow(columns)
            writer.writerows([spelt(*item, DIALECTS[name]) for item in row.items()] for row in rows)
    elif name == "sheet.xlsx":
        book = openpyxl.Workbook()
        for row in [columns, *(row.values() for row in rows)]:
            book.active.append(list(row))
        book.save(name)
    elif name == "polars.parquet":
        pl.DataFrame(columns).write_parquet(name)
    else:
        pd.DataFrame(columns).to_parquet(name)


def in_memory(columns):
    return {
        "pandas": pd.DataFrame(columns),
        "polars": pl.DataFrame(columns),
        "read by pandas": pd.read_csv("american.csv")[list(columns)],
        "read by polars": pl.read_csv("plain.csv").select(list(columns)),
    }


def fitted(foldwise, name):
    ran = foldwise("fit", name, "--target", "y", "--method", "bayes")
    assert ran.status == 0, ran.err
    return fw.load("model.fw")


def probabilities(ran):
    assert ran.status == 0, ran.err
    return pl.read_csv(ran.out.encode())[:, 1:].to_numpy()


@pytest.mark.parametrize(
    ("seed", "source"),
    list(enumerate([*FILES, "pandas", "polars", "read by pandas", "read by polars"])),
)
def test_every_container_gives_the_same_answers(foldwise, seed, source):
    columns, y = random_table(seed)
    for name in FILES:
        write(name, columns | {"y": y})
    frames = in_memory(columns)
    if source in frames:
        fw.save(model := fw.fit(frames[source], y, method="bayes"), "model.fw")
    else:
        model = fitted(foldwise, source)
    assert model.feature_names_in_.tolist() == list(columns)

    expected = model.predict_proba(frames["polars"])
    assert len(np.unique(expected[:, 0])) == N_ROWS
    frames["dicts"] = pl.read_csv("plain.csv").to_dicts()
    frames["text"] = pd.read_csv("german.csv", sep=";", dtype=str)
    for name, frame in frames.items():
        np.testing.assert_allclose(model.predict_proba(frame), expected, rtol=1e-9, err_msg=name)
    for name in FILES:
        found = probabilities(foldwise("predict", "model.fw", name))
        np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=name)


ODD_CELLS = {
    "amount": ["1,5", "1.5", "1.250", "1,250", "1.234,5", "1,234.5", "$7", "¥7", "n/a", "5%"],
    "day": ["01/12/2024", "03/25/2024", "25/03/2024", "2024-03-25", "25.11.24", "45322", ""],
    "colour": ["red", "RED", "1,2", "NA"],
}
UNUSED = ["1,2", "3,75", "2.5", "03/25/2024", "25/03/2024", "inf", "€5"]


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*DIALECTS, "sheet.xlsx"])))
def test_other_rows_and_columns_change_no_answer_in_silence(foldwise, seed, name):
    columns, y = random_table(seed)
    write(name, {key: columns[key] for key in ODD_CELLS} | {"y": y})
    model, random = fitted(foldwise, name), np.random.default_rng(seed)

    def from_file(rows, separator):
        writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
        Path("new.csv").write_text(text.getvalue())
        ran = foldwise("predict", "model.fw", "new.csv")
        return (probabilities(ran)[0].tolist() if ran.status == 0 else None), ran.err

    def from_dicts(rows, _):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return model.predict_proba(rows)[0].tolist(), str([w.message for w in caught])
            except ValueError as error:
                return None, str(error)

    n_compared = 0
    for _ in range(16):
        row = {key: str(random.choice(cells)) for key, cells in ODD_CELLS.items()}
        changed = str(random.choice(list(ODD_CELLS)))
        more = [row | {changed: str(cell)} for cell in random.choice(ODD_CELLS[changed], 2)]
        predict, separator = random.choice([from_file, from_dicts]), str(random.choice([",", ";"]))
        alone, _ = predict([row], separator)
        assert predict([row | {"unused": str(random.choice(UNUSED))}], separator)[0] == alone
        together, said = predict([row, *more], separator)
        if alone and together:
            n_compared += 1
            assert np.allclose(together, alone, rtol=1e-12, atol=0) or " is read " in said, more
    assert n_compared >= 3
