import inspect
import json
from dataclasses import fields
from pathlib import Path

import pytest

from foldwise.cli.reading import _read_options
from foldwise.io.options import ReadOptions
from foldwise.schema.dataset import read_table
from support import shared


def test_json_gives_kinds_use_and_warnings(foldwise):
    ran = foldwise("inspect", shared("files/penguins_raw.csv"), "--target", "species", "--json")
    found = json.loads(ran.out)
    columns = {column["name"]: (column["kind"], column["used"]) for column in found["columns"]}
    assert (found["rows"], found["target"], len(columns)) == (344, "Species", 16)
    assert columns["Sample Number"] == ("numeric", False)
    assert columns["Individual ID"] == columns["Comments"] == ("text", False)
    assert columns["Region"] == ("categorical", False)
    assert columns["Date Egg"] == ("date", True)
    assert {tuple(warning) for warning in found["warnings"]} == {("kind", "column", "message")}


def test_the_table_goes_to_output_and_warnings_to_error(foldwise):
    Path("a.csv").write_text("[/b];数;y\n1,5;\x1b[31m;<script>\n2,5;u;=1+1\n3;u;\n", "utf-8")
    ran = foldwise("inspect", "a.csv", "--target", 3)
    assert ran.out.startswith("3 rows and 3 columns, read as text separated by semicolons.")
    assert all(text in ran.out for text in ("[/b]", "数", "1.5 to 2.5", "<script>", "=1+1"))
    assert "\x1b" not in ran.out
    assert "Warning: Column 'y' is empty in 1 row (line 4)" in ran.err


def test_a_target_is_optional(foldwise):
    Path("a.csv").write_text("x,y\n1,a\n2,b\n")
    found = json.loads(foldwise("inspect", "a.csv", "--json").out)
    assert (found["classes"], len(found["columns"])) == ({}, 2)
    assert json.loads(foldwise("inspect", "example:iris", "--json").out)["target"] == "species"


def test_reading_flags_reach_the_reader(foldwise):
    Path("a.csv").write_text("junk\n1:1.000:-9:NA\n2:2.000:5:é\n", "cp1252")
    flags = "--skip-rows 1 --no-header --separator : --decimal , --missing -9 --keep-na "
    flags += "--encoding cp1252 --format csv --kind 1=categorical --target 4 --json"
    found = json.loads(foldwise("inspect", "a.csv", *flags.split()).out)
    assert found["classes"] == {"NA": 1, "é": 1}
    assert [c["values"] for c in found["columns"]] == ["'1', '2'", "1000 to 2000", "5 to 5"]


def test_every_option_has_a_flag_and_is_documented():
    assert len(inspect.signature(_read_options).parameters) == len(fields(ReadOptions))
    assert all(f"{field.name} : " in read_table.__doc__ for field in fields(ReadOptions))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind x", "Write it like"),
        ("--kind x=number", "'numeric'"),
        ("--kind z=date", "no column 'z'"),
        ("--separator ;;", "one character"),
        ("--encoding klingon", "no text encoding"),
        ("--date-format ymd2", "'dmy'"),
        ("--date-format %Q", "not a date pattern"),
        ("--skip-rows 9", "no rows"),
        ("--target 7", "from 1 to 2"),
    ],
)
def test_a_wrong_flag_gets_one_message(foldwise, flags, message):
    Path("a.csv").write_text("x,y\n1,a\n2,b\n")
    ran = foldwise("inspect", "a.csv", *flags.split())
    assert (ran.status, len(ran.err.splitlines())) == (1, 1)
    assert message in ran.err
