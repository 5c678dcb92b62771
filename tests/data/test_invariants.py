"""What holds for any table, over generated ones of mixed kinds, notations and a few odd cells."""

import csv
import warnings
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from babel.dates import format_datetime
from babel.numbers import format_decimal

import foldwise as fw
from foldwise.io import sources
from foldwise.io.options import ReadOptions
from foldwise.schema.dataset import read_dataset
from foldwise.schema.frames import as_table
from foldwise.schema.new_rows import NewRows
from foldwise.schema.notation import spell

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")

N_ROWS = 180
LOCALES = ["en_US", "de_DE", "fr_FR", "es_ES", "pl_PL", "pt_BR", "ru_RU", "tr_TR", "en_IN", "fi_FI"]
ODD = ["n.d.", "oops", "12..5", "see note", "k.A.", "不明"]
each_seed = pytest.mark.parametrize("seed", range(len(LOCALES)))


class Generated(NamedTuple):
    """Columns of text; the number or day that each cell stands for; the file's separator."""

    cells: dict[str, list[str]]
    values: dict[str, np.ndarray]
    separator: str

    def write(self, name, rows=range(N_ROWS), columns=None):
        columns = columns or list(self.cells)
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=self.separator)
            writer.writerows([columns, *([self.cells[c][row] for c in columns] for row in rows)])
        return name

    def records(self, rows):
        return [{name: cells[row] for name, cells in self.cells.items()} for row in rows]


def generated(seed, n_odd=2):
    random, locale = np.random.default_rng(seed), LOCALES[seed]

    def numbers(pattern):
        return lambda value: format_decimal(value, pattern, locale=locale)

    def times(pattern):
        def written(days):
            moment = datetime(1970, 1, 1) + timedelta(minutes=round(days * 1440))
            return format_datetime(moment, pattern, locale=locale)

        return written

    def draw(low, high, unit=1):
        return random.integers(low, high, N_ROWS) / unit

    kinds = {
        "amount": (draw(-50_000, 900_000, 100), numbers("#,##0.00 €" if seed % 2 else "$#,##0.00")),
        "count": (draw(0, 900), numbers("0")),
        "ratio": (draw(0, 3000, 1000), numbers("0.000")),
        "share": (draw(0, 1000, 1000), numbers("0.0%")),
        "mass": (draw(400, 1200, 10), numbers("0.0 kg")),
        "clock": (draw(0, 1440, 60), lambda hours: times("HH:mm")(hours / 24)),
        "born": (draw(-7000, 12_000), times("dd/MM/yy" if seed % 2 else "M/d/yy")),
        "seen": (draw(19_000, 20_000), times("d MMMM yyyy" if seed % 3 else "EEE d MMM yyyy")),
        "sent": (draw(19_000 * 1440, 20_000 * 1440, 1440), times("dd.MM.yyyy HH:mm")),
    }
    values = {name: drawn for name, (drawn, _) in kinds.items()}
    cells = {name: list(map(write, drawn)) for name, (drawn, write) in kinds.items()}
    for name in kinds:
        odd = ["", *random.choice(ODD, random.integers(n_odd + 1))]
        for row, cell in zip(random.choice(N_ROWS, len(odd), replace=False), odd, strict=True):
            cells[name][row], values[name][row] = str(cell), np.nan
    codes = [*map(str, range(400, 460)), "250.83", "V43", "V45", "E888", "E812"]
    cells["code"] = random.choice(codes, N_ROWS).tolist()
    cells["region"] = random.choice(["NA", "EU", "APAC", ""], N_ROWS).tolist()
    cells["y"] = ["ab"[row % 2] for row in range(N_ROWS)]
    return Generated(cells, values, str(random.choice([",", ";", "\t"])))


def trained(name, **options):
    dataset = read_dataset(name, "y", **options)
    return dataset, dataset.table(list(dataset.columns))


def scored(name, dataset, schema):
    rows = NewRows(name, ReadOptions(), schema, dataset.reading, only_those=True)
    return np.vstack([rows.table(batch).recoded(schema).values for batch, _ in rows])


@pytest.fixture(autouse=True)
def in_a_folder_with_short_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 4000)


@each_seed
def test_no_held_out_part_is_refused_or_misread(seed):
    table, rows = generated(seed), np.random.default_rng(seed).permutation(N_ROWS)
    dataset, learnt = trained(table.write("training.csv", rows[60:]))
    schema, at = learnt.schema, [learnt.schema.names.index(name) for name in table.values]
    expected = np.column_stack(list(table.values.values()))
    for part in (rows[:60], rows[:20], rows[60:]):
        from_file = scored(table.write("part.csv", part), dataset, schema)
        np.testing.assert_allclose(from_file[:, at], expected[part])
        from_frame = as_table(pl.DataFrame(table.records(part)), schema)
        np.testing.assert_array_equal(from_frame.recoded(schema).values, from_file)
    np.testing.assert_array_equal(from_file, learnt.values)
    for row in rows[60:]:  # Every part of what it was given, down to one row.
        alone = as_table(table.records([row]), schema).values[0, at]
        np.testing.assert_allclose(alone, expected[row])


@each_seed
def test_dicts_never_change_each_others_values(seed):
    schema = trained(generated(seed).write("training.csv"))[1].schema
    random, other = np.random.default_rng(seed), generated((seed + 1) % len(LOCALES))
    rows = generated(seed).records(range(40))
    for row in rows[10:]:
        name = str(random.choice(list(other.cells)))
        choices = [other.cells[name][random.integers(N_ROWS)], "1.250", "1,250", True, 1]
        row[name if random.random() < 0.8 else name.upper()] = choices[random.integers(5)]
        if name.upper() in row:
            del row[name]

    def read(rows):
        try:
            return as_table(rows, schema).recoded(schema).values
        except ValueError:
            return None

    alone = [read([row]) for row in rows]
    accepted = [row for row, values in zip(rows, alone, strict=True) if values is not None]
    assert len(accepted) > 10
    np.testing.assert_array_equal(read(accepted), np.vstack([v for v in alone if v is not None]))
    for row, values in zip(rows, alone, strict=True):
        assert (read([*accepted, *[row] * 50]) is None) == (values is None)


@each_seed
def test_a_file_in_another_notation_is_read_in_it_or_refused_with_the_flag(seed):
    dataset, learnt = trained(generated(seed, n_odd=0).write("training.csv"))
    other = generated((seed + 1) % len(LOCALES), n_odd=0)
    for name in ("amount", "mass", "share", "born"):
        schema = learnt.select([learnt.schema.names.index(name)]).schema
        rows = np.flatnonzero(~np.isnan(other.values[name]))
        found = scored(other.write("new.csv", rows, [name, "y"]), dataset, schema)
        np.testing.assert_allclose(found[:, 0], other.values[name][rows])
    is_proof = [len(c) > 0 and max(map(int, c.split("/")[:2])) > 12 for c in other.cells["born"]]
    with pytest.raises(ValueError, match=r"date_format='(dmy|mdy)'"):
        scored(other.write("new.csv", np.flatnonzero(is_proof)[:2]), dataset, schema)


@each_seed
def test_a_column_is_read_the_same_whichever_others_are_used(seed):
    table, random = generated(seed), np.random.default_rng(seed)
    table.cells["pay"] = [f"{n // 1000}.{n % 1000:03}" for n in random.integers(1000, 9999, N_ROWS)]
    whole = trained(table.write("all.csv"))[1]
    for _ in range(3):
        others = random.permutation([*table.values]).tolist()
        options = ReadOptions(kinds=dict.fromkeys(others[:3], "categorical"))
        part = trained("all.csv", options=options, drop=others[3:7])[1]
        for name in {*part.schema.names} - {*others[:3]}:
            ours, theirs = (t.values[:, t.schema.names.index(name)] for t in (part, whole))
            np.testing.assert_array_equal(ours, theirs, err_msg=name)
    for name in table.values:
        alone = trained(table.write("one.csv", columns=[name, "y"]))[1]
        np.testing.assert_array_equal(
            alone.values.T[0], whole.values.T[whole.schema.names.index(name)]
        )


@each_seed
def test_odd_cells_are_named_and_change_no_other(seed):
    table = generated(seed)
    dataset, learnt = trained(table.write("all.csv"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        in_memory = as_table(pl.DataFrame(table.records(range(N_ROWS))).select(*table.values))
    for at, (name, values) in enumerate(table.values.items()):
        np.testing.assert_allclose(learnt.values[:, at], values, err_msg=name)
        if name != "count":  # A frame that keeps whole numbers as text means codes.
            np.testing.assert_allclose(in_memory.values[:, at], values, err_msg=name)
        if {*table.cells[name]} & {*ODD}:
            said = (
                [finding.message for finding in dataset.findings],
                [str(w.message) for w in caught],
            )
            assert all(any(repr(name) in message for message in each) for each in said)
    assert learnt.schema.columns[-1].levels == ("APAC", "EU", "NA")


@each_seed
def test_a_value_is_shown_as_it_was_written(seed):
    table = generated(seed)
    learnt = trained(table.write("all.csv"))[1]
    for column, values in zip(learnt.schema.columns, learnt.values.T, strict=True):
        written = ["" if cell in ODD else cell for cell in table.cells[column.name]]
        if not column.notation or not column.notation.pattern:  # Plain numbers are not padded.
            written = [cell.rstrip("0").rstrip(".") if "." in cell else cell for cell in written]
        assert [spell(column, value) for value in values] == written


@each_seed
def test_the_size_of_blocks_changes_nothing(seed, monkeypatch):
    table, random = generated(seed), np.random.default_rng(seed)
    late = ["007", "1.50", "V43", "NA", "1,5", " 8 ", 'a "b"', "two\nlines", "#REF!", "1e3"]
    for name, pattern in {"whole": "{:.0f}", "pointed": "{:.2f}"}.items():
        table.cells[name] = list(map(pattern.format, random.uniform(0, 99, N_ROWS)))
        if random.random() < 0.7:
            table.cells[name][-30:] = [late[seed]] * 30
    in_blocks = fw.read_table(table.write("all.csv"))
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 10**6)
    assert in_blocks.equals(whole := fw.read_table("all.csv"))
    assert in_blocks.schema == whole.schema
