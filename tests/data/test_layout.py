"""Finding the table in delimited text."""

import gzip
import io
import json
import sys

import pytest

import foldwise as fw
from foldwise.io import sources
from foldwise.io.options import ReadOptions
from foldwise.schema.inspection import inspected
from support import shared

ROWS = [(f"{1.5 + n}", f"{10 * n}", ("red", "blue")[n % 2], "ab"[n // 4]) for n in range(8)]
NAMES = ("size", "count", "colour", "label")


def text(separator=",", rows=ROWS, names=NAMES):
    return "".join(separator.join(row) + "\n" for row in ([names, *rows] if names else rows))


CLEAN = text()


def assert_clean(dataset):
    assert dataset.features.rows() == [(float(a), int(b), c) for a, b, c, _ in ROWS]
    assert list(dataset.labels) == [row[3] for row in ROWS]


@pytest.mark.parametrize("position", range(13))
def test_shared_files_read_as_their_index_says(position):
    entry = json.loads(shared("files/index.json").read_text())[position]
    found = inspected(shared(f"files/{entry['file']}"), entry["target"], ReadOptions())
    assert (found.rows, found.classes) == (entry["rows"], entry["classes"])
    assert [c.kind for c in found.columns].count("numeric") == entry["numeric_columns"]


SAME = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "spaces": text("   "),
    "comma and space": text(", "),
    "padding": text(" ; "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("a\n", "a\n\n  \n") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": text(rows=[(*row, "") for row in ROWS]),
    "all quoted": text(rows=[[f'"{c}"' for c in row] for row in ROWS]),
    "single quotes in the header": text(names=[f"'{name}'" for name in NAMES]),
    "single quotes": text(rows=[[f"'{c}'" for c in row] for row in ROWS]),
    "capitals": text(names=[name.upper() for name in NAMES]),
    "decimal commas": text(";").replace(".", ","),
    "separator line": "sep=;\n" + text(";"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", SAME)
def test_other_ways_of_saving_give_the_same_table_and_no_warning(read, form):
    dataset = read(SAME[form], "label")
    assert_clean(dataset)
    assert dataset.findings == []


@pytest.mark.parametrize("target", ["label", 4])
@pytest.mark.parametrize(
    ("content", "kind", "place"),
    [
        ("Survey of 2024\n\n" + CLEAN, "title_rows", "line 1"),
        ("Exported by,Ann\nOn,2024-01-31\n" + CLEAN, "title_rows", "lines 1, 2"),
        ("# Made by a tool, v2\n# In m\n" + text(" "), "title_rows", "lines 1, 2"),
        ("# Made by a tool\n# " + text(" "), "title_rows", "line 1"),
        ("Measures,,Looks,\n" + CLEAN, "title_rows", "line 1"),
        (text(rows=[("cm", "pcs", "", ""), *ROWS]), "units_row", "line 2"),
        (CLEAN + "Total,280,,\n", "totals_row", "line 10"),
        (CLEAN + "40,280,,\n", "totals_row", "line 10"),
        (CLEAN + "\nSource: our own survey\n", "footer_row", "line 11"),
        (text(rows=[*ROWS[:4], NAMES, *ROWS[4:]]), "repeated_header", "line 6"),
    ],
)
def test_rows_that_are_not_data_are_named_with_their_line(read, content, kind, place, target):
    dataset = read(content, target)
    assert_clean(dataset)
    assert [(f.kind, place in f.message) for f in dataset.findings] == [(kind, True)]


def test_a_file_without_a_header_keeps_its_first_row(read):
    dataset = read(text(names=None), 4)
    assert_clean(dataset)
    assert dataset.features.columns == ["column_1", "column_2", "column_3"]
    assert [finding.kind for finding in dataset.findings] == ["no_header"]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n" + "5.1,3.5,1\n4.9,3.0,0\n" * 3, ["0", "1", "2"]),
        ("region,2020,2021,2022\n" + "north,5,6,7\nsouth,8,9,1\n" * 6, ["region", "2020"]),
        ("name,2020,2021,2022\nann,5,6,7\nbob,8,9,1\ncy,4,4,2\n", ["name", "2020"]),
        ("400,402,404,kind\n" + "0.1,0.2,0.3,a\n0.4,0.5,0.6,b\n" * 6, ["400", "402"]),
        ("outlook,play\n" + "sunny,no\nrain,yes\n" * 2, ["outlook", "play"]),
        ("sunny,no\nrain,yes\n" * 3, ["column_1", "column_2"]),
        ("# of rooms,price\n1,5\n2,7\n", ["# of rooms", "price"]),
        ("a,a,,b\n1,2,3,4\n5,6,7,8\n", ["a", "a_2", "column_3", "b"]),
        ('"x" "y"\n"1" 5 7\n"2" 6 8\n"3" 7 9\n', ["column_1", "x", "y"]),
        ("first name\nAnn Lee\nBo\nCy Twombly Jr\nDi\n", ["first name"]),
    ],
)
def test_names(read, content, names):
    assert read(content).features.columns[: len(names)] == names


def test_every_guess_about_layout_can_be_overridden(read):
    assert read(CLEAN, header=False).n_rows == 9
    assert read(text(names=None), header=True).n_rows == 7
    assert read(CLEAN + "Total,280,,\n", all_rows=True).n_rows == 9
    assert_clean(read("a,b,c,d\n1,2,3,4\n" + CLEAN, "label", skip_rows=2))
    assert_clean(read(text(":"), "label", separator=":"))
    assert_clean(read(CLEAN.encode("utf-16"), "label", encoding="utf-16"))
    assert read("a,b\n'x,y',1\n'z',2\n", quote="'").features["a"].to_list() == ["x,y", "z"]
    assert read('a,b\n"x,1\ny,2\n', quote="none").features["a"].to_list() == ['"x', "y"]


def test_a_row_that_looks_like_a_comment_is_kept(read):
    assert read("id,x\n#12,1\n#13,2\n14a,3\n").features["id"].to_list() == ["#12", "#13", "14a"]


def test_a_class_named_like_a_total_is_kept(read):
    dataset = read("rating,x,y\ngood,1,2\ngood,3,5\npoor,2,2\naverage,2,4\n", "rating")
    assert list(dataset.labels) == ["good", "good", "poor", "average"]


def test_a_short_row_is_kept_and_named(read):
    dataset = read("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert dataset.features["c"].to_list() == [3, None, 8]
    assert "line 3" in dataset.findings[0].message


@pytest.mark.parametrize("block", [300, 2**20])
def test_late_surprises(read, monkeypatch, block):
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 20 * block)
    lines = ["x,y", *(f"{row},{'ab'[row % 2]}" for row in range(6000))]
    lines[5000] = "1.6,a"
    assert read("\n".join(lines), "y").features["x"][4999] == 1.6
    lines[5000] = "1,a,extra"
    with pytest.raises(ValueError, match="3 fields in line 5001"):
        read("\n".join(lines), "y")


def test_quoted_line_breaks_may_cross_blocks_and_lines_are_still_counted(read, monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 200)
    dataset = read("x,note\n" + '1,"one\n""two""\nthree"\n' * 40)
    assert dataset.features["note"].to_list() == ['one\n"two"\nthree'] * 40
    assert [*map(dataset.row_numbers.at, range(40))] == list(range(2, 122, 3))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode(), mtime=0)))
    )
    assert fw.read_table("-").shape == (8, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "is empty"),
        ("x,y\n1,é\n".encode("cp1252"), "encoding='cp1252'"),
        (CLEAN.encode("utf-16-le"), "or 'utf-16'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cut short"),
        (b"PAR1 and no more", "not a readable Parquet"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
        ('x,y\n1,a\n2,"b\n3,a\n4,b\n', "quote opens in line 3"),
        ('x,y\n1,a\n2,"b\n3,"a"\n4,b\n', "quote opens in line 3"),
        ("x,y\n1," + "a" * 100_001 + "\n", "line 2 .* 100,000 characters"),
        ("x,y\n1," + "a" * 200_000 + "\n2\n", "line 2 .* 100,000 characters"),
        ("x," * 200_000 + "y\n" + "1," * 200_000 + "a\n", "limit for files is 10,000"),
        ("x" * 13_000_000, "line longer than"),
        ("1 99999999999:1\n0 1:1\n", "limit for files is 10,000"),
        ("x,y\n" + "".join(f"{n},c{n % 1001}\n" for n in range(5000)), "limit is 1,000"),
        ("x,y\n" + "".join(f"{n},{n / 7}\n" for n in range(50)), "continuous"),
        ("x,why\n1,a\n2,b\n", "no column 'y'"),
        ("y\na\nb\n", "one column"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "y")


def test_a_missing_file_gets_the_nearest_name(read):
    read(CLEAN)
    with pytest.raises(FileNotFoundError, match="Did you mean 'data'"):
        fw.read_table("date")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        fw.read_table(".")
    with pytest.raises(ValueError, match="Did you mean 'iris'"):
        fw.read_table("example:irs")


@pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
def test_each_column_of_a_wide_file_reads_as_it_does_in_a_narrow_one(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK_LENGTH", 100_000)
    kinds = [
        lambda row: f" {row * 1001}",
        lambda row: "NA" if row == 7 else f"{row / 7:.4f}",
        lambda row: f"{row:05}",
        lambda row: ("red", "", "?", "green")[row % 4],
        lambda row: "#DIV/0!" if row == 40 else f"{row}.250",
        lambda row: f"2024-03-{row % 28 + 1:02}",
    ]

    def table(width):
        rows = [[kinds[at % len(kinds)](row) for at in range(width)] for row in range(60)]
        lines = map(",".join, [[f"c{at}" for at in range(width)], *rows])
        (tmp_path / "table.csv").write_text("\n".join(lines))
        return fw.read_table(tmp_path / "table.csv").get_columns()

    narrow = table(len(kinds))
    for at, column in enumerate(table(1800)):
        assert column.equals(narrow[at % len(kinds)], check_dtypes=True)
