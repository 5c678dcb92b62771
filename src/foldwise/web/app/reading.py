"""The controls for reading a file: each stands for the flag of its name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from foldwise.io.options import ReadOptions


class Control(NamedTuple):
    """A menu of `choices`, from value to label, or without them a box that shows an `example`."""

    choices: Mapping[str, str] | None = None
    example: str = ""


_GUESS = {"": "Guess"}
CONTROLS = {
    "sheet": Control(example="Name or number"),
    "table": Control(example="Of a database"),
    "query": Control(example="Of a database: SELECT …"),
    "encoding": Control(
        {
            "": "UTF-8",
            "cp1252": "Western (cp1252)",
            "cp1250": "Central European (cp1250)",
            "cp1251": "Cyrillic (cp1251)",
            "cp932": "Japanese (cp932)",
            "gb18030": "Chinese (gb18030)",
            "cp949": "Korean (cp949)",
            "utf-16": "UTF-16",
        },
    ),
    "header": Control(_GUESS | {"yes": "Holds the names", "no": "Holds data"}),
    "skip-rows": Control(example="Guess"),
    "all-rows": Control({"": "Leave out", "yes": "Keep as rows"}),
    "decimal": Control(_GUESS | {".": "Point, as in 1.5", ",": "Comma, as in 1,5"}),
    "date-format": Control(_GUESS | {"dmy": "Day first", "mdy": "Month first"}),
    "missing": Control(example="Such as -999; unknown"),
    "keep-na": Control({"": "Mean missing", "yes": "Are real values"}),
    "separator": Control(
        _GUESS | {name: name.title() for name in ("comma", "semicolon", "tab", "bar", "space")},
    ),
    "quote": Control(_GUESS | {'"': "Double", "'": "Single", "none": "None"}),
    "format": Control(_GUESS | {name: name.upper() for name in ("csv", "json", "arff", "libsvm")}),
}


def reading_flags(form: Mapping[str, str]) -> list[str]:
    flags = []
    for name, value in _given(form).items():
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        else:
            flags += [f"--{name}={each}" for each in (value if name == "missing" else [value])]
    return flags


def read_options(form: Mapping[str, str]) -> ReadOptions:
    return ReadOptions(**{name.replace("-", "_"): value for name, value in _given(form).items()})


def _given(form: Mapping[str, str]) -> dict[str, Any]:
    given: dict[str, Any] = {name: form[name] for name in CONTROLS if form.get(name, "").strip()}
    for name in given.keys() & {"header", "all-rows", "keep-na"}:
        given[name] = given[name] == "yes"
    if "missing" in given:
        given["missing"] = [mark.strip() for mark in given["missing"].split(";") if mark.strip()]
    if "skip-rows" in given:
        if not given["skip-rows"].strip().isdecimal():
            raise ValueError("“Lines above the table” takes a whole number, such as 3.")
        given["skip-rows"] = int(given["skip-rows"])
    return given
