"""Any bytes are read or refused with a message; any table comes back as it was written."""

import csv
import io

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foldwise.io.options import ReadOptions
from foldwise.io.writers import write_batches
from foldwise.schema.cells import UnclearValue
from foldwise.schema.frames import as_table
from foldwise.schema.inspection import inspected
from foldwise.schema.new_rows import NewRows

quick = settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.filterwarnings("error")

CELLS = st.sampled_from(
    [
        *["", " ", "NA", "?", "-", "0", "1", "01", "2.5", "1,5", "1,234", "1e308", "-1e308", "nan"],
        *["$3", "5%", "(4)", "٣", "2024-01-31", "31/01/2024", "1/2/24", "0000-00-00", "9 May 9999"],
        *[
            "a",
            "b",
            "Total",
            "*",
            "^a$",
            "id",
            "<lines>",
            "数",
            '"',
            "'",
            '"x\ny"',
            "\x00",
            "\ufeff",
        ],
    ]
)
PIECES = CELLS | st.sampled_from([*",;\t| \n\r{}:%#", "@data\n", "@attribute ", "1:", "sep=;\n"])
GRIDS = st.integers(1, 4).flatmap(
    lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width), max_size=12)
)
OPTIONS = st.sampled_from(
    [
        *[{}] * 6,
        *({"format": name} for name in ("arff", "libsvm", "xlsx", "parquet")),
        *({"kinds": {"2": kind}} for kind in ("numeric", "date", "categorical")),
        *({"header": True}, {"header": False}, {"skip_rows": 2}, {"separator": "space"}),
        *({"decimal": ","}, {"date_format": "%Y%m%d"}, {"quote": "none"}, {"missing": ["1"]}),
    ]
)
BEGINNINGS = ["", "", "a,b\n1,2\n", "1 1:2\n", "@relation r\n@attribute a real\n@data\n"]


def is_ours(error):
    """Our messages are plain ValueErrors of whole sentences."""
    return (
        type(error) in (ValueError, UnclearValue) and str(error)[-1] in ".?," and " " in str(error)
    )


def survives(path, content, target=None, **options):
    path.write_bytes(content)
    try:
        found = inspected(path, target, ReadOptions(**options))
    except ValueError as error:
        if not is_ours(error):
            raise
    else:
        assert found.rows >= max(sum(found.classes.values()), 1)


@quick
@given(
    st.sampled_from([b"", b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"]), st.binary()
)
def test_any_bytes(tmp_path, signature, content):
    survives(tmp_path / "data", signature + content)


@quick
@given(st.sampled_from(BEGINNINGS), st.lists(PIECES, max_size=30), OPTIONS)
def test_any_text(tmp_path, beginning, pieces, options):
    survives(tmp_path / "data", (beginning + "".join(pieces)).encode(), **options)


@quick
@given(GRIDS, st.sampled_from(";\t, "), st.sampled_from([None, 1, "a"]), OPTIONS)
def test_any_grid(tmp_path, rows, separator, target, options):
    survives(tmp_path / "data", "\n".join(map(separator.join, rows)).encode(), target, **options)


@quick
@given(st.sampled_from(["whole.parquet", "whole.xlsx", "whole.csv.gz"]), st.data())
def test_any_damage(tmp_path, name, data):
    if not (tmp_path / name).exists():
        write_batches([pl.DataFrame({"x": [1.5, 2.5], "y": ["a", "b"]})], tmp_path / name)
    content = bytearray((tmp_path / name).read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    survives(tmp_path / "data", content)


@quick
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=5))
def test_any_new_rows(read, tmp_path, rows):
    trained = read("n;c;d\n1,5;a;31/01/2024\n2;b;01/02/2024\n")
    schema = as_table(trained.features).schema
    (tmp_path / "new").write_text("\n".join(map(";".join, ["ncd", *rows])), encoding="utf-8")
    new_rows = NewRows("new", ReadOptions(), schema, trained.reading)
    try:
        for cells, _ in new_rows:
            assert new_rows.table(cells).values.shape == (len(cells), 3)
    except ValueError as error:
        if not is_ours(error):
            raise


WORDS = st.text("ab,;\t|'\" \n#数=", max_size=6).map(lambda text: f"w{text}w")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@quick
@given(
    st.lists(st.tuples(NUMBERS, WORDS, st.integers(-999, 999)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_a_written_table_comes_back(read, rows, separator, quoting):
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
        ["xyz", *rows]
    )
    assert read(text.getvalue()).features.rows() == rows
