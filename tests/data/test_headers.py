"""Headers of several rows, and columns set off by mixed white space."""

import csv
import io

import pytest

import foldwise as fw

ANSWERS = [[f"{101 + n}", f"{20 + n}", ("red", "blue")[n % 2], "ab"[n // 6]] for n in range(12)]
WORDS = [row[2:] for row in ANSWERS]
NAMES = ["id", "Q1", "Q2", "Q3"]
QUESTIONS = ["Response ID", "How old are you?", "Which colour, of these?", "Will you return?"]
IMPORT_IDS = [f'{{"ImportId":"QID{n}"}}' for n in range(4)]

HEADERS = {
    "Qualtrics": ([NAMES, QUESTIONS, IMPORT_IDS], NAMES),
    "Qualtrics, two rows": ([NAMES, QUESTIONS], NAMES),
    "SurveyMonkey": (
        [["Respondent ID", "Age", "Colour", "Q3"], ["", "Open-Ended Response", *["Response"] * 2]],
        ["Respondent ID", "Age", "Colour", "Q3"],
    ),
    "SurveyMonkey, a matrix": (
        [["Respondent ID", "Rate", "", "Q3"], ["", "1", "red", "Response"]],
        ["Respondent ID", "Rate - 1", "Rate - red", "Q3"],
    ),
    "Orange": ([NAMES, ["continuous"] * 2 + ["discrete"] * 2, ["", "", "", "class"]], NAMES),
    "Orange, by letters": ([NAMES, ["c", "c", "red blue", "d"], ["", "", "", "c"]], NAMES),
    "Orange, no roles": ([NAMES, ["c", "c", "d", "d"], [""] * 4], NAMES),
    "types and units": ([NAMES, ["int", "float", "str", "str"], ["no.", "years", "", ""]], NAMES),
    "one unit": ([NAMES, ["-", "years", "-", ""]], NAMES),
    "short labels": ([NAMES, ["-", "Age", "Colour", "Returns"]], NAMES),
    "pandas' two levels": (
        [["a", "a", "b", "Q3"], ["x", "y", "x", ""]],
        ["a - x", "y", "b - x", "Q3"],
    ),
    "merged cells": ([["id", "Person", "", "Q3"], ["", "Q1", "Q2", ""]], NAMES),
    "pandas' index name": ([["", *NAMES[1:]], ["id", "", "", ""]], NAMES),
}


def as_text(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("target", [None, "Q3"])
@pytest.mark.parametrize("tool", HEADERS)
def test_no_row_of_a_header_becomes_data(table_of, tool, target):
    header, names = HEADERS[tool]
    with pytest.warns(fw.DataWarning, match=r"header: .*lines? 2") as caught:
        table = table_of(as_text([*header, *ANSWERS], "\t"), target=target)
    assert table.equals(table_of(as_text([names, *ANSWERS])))
    assert (table.columns, len(caught)) == (names, 1)


@pytest.mark.parametrize(
    "below",
    [
        [QUESTIONS[2:], IMPORT_IDS[2:]],
        [QUESTIONS[2:]],
        [["d", "d"], ["", "class"]],
        [["nominal", "binominal"]],
    ],
)
def test_a_header_is_found_above_words_alone(table_of, below):
    with pytest.warns(fw.DataWarning, match="header"):
        table = table_of(as_text([NAMES[2:], *below, *WORDS]), target="Q3")
    assert table.rows() == list(map(tuple, WORDS))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows",
    [
        [["green", "c"], *WORDS],
        [["c", "d"], ["c", ""], *[["d", "c"], ["c", "d"]] * 5],
        [["New York", "very good"], ["", ""], *[["New York", "very good"], ["Oslo", "bad"]] * 5],
    ],
)
def test_an_unusual_first_row_is_still_data(table_of, rows):
    assert len(table_of(as_text([["x", "y"], *rows]))) == sum(map(any, rows))


def test_rows_keep_the_files_own_numbers(read):
    rows = [
        ["Survey"],
        [],
        NAMES,
        QUESTIONS,
        *ANSWERS[:2],
        [],
        ["9", "9", "a\nb", ""],
        *ANSWERS[2:],
    ]
    numbers = read(as_text(rows), "Q3").row_numbers
    assert (numbers.unit, [numbers.at(row) for row in range(12)]) == (
        "line",
        [5, 6, *range(10, 20)],
    )


def test_orange_declares_its_target_and_categories(read):
    dataset = read("x\tcode\ty\nc\td\td\n\t\tclass\n" + "1.5\t1\ta\n2.5\t?\tb\n" * 3)
    assert (dataset.target, dataset.features["code"].to_list()) == ("y", ["1", None] * 3)


@pytest.mark.filterwarnings("ignore:The first row looks like data")
@pytest.mark.parametrize(
    "content",
    [
        '18.0   8   307.0\t"chevy malibu"\n9.5    4   97.00\t"ford"\n' * 3,
        '18.0 8 307.0\t"chevy malibu"\n9.5 4 97.00\t"ford"\n' * 3,
        '18.0\t8\t307.0\t"chevy malibu"\n9.5\t\t4\t97.00\t"ford"\n' * 3,
    ],
)
def test_tabs_and_spaces_may_be_mixed(table_of, content):
    assert table_of(content).rows() == [(18, 8, 307, "chevy malibu"), (9.5, 4, 97, "ford")] * 3


def test_spaces_inside_tab_separated_cells_are_kept(table_of):
    table = table_of("full name\tnet pay\n" + "Ann Lee\t1 234\nBo Li\t2 500\n" * 3)
    assert table.rows()[:2] == [("Ann Lee", 1234), ("Bo Li", 2500)]
