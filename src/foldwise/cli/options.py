"""Flags that several commands share, and the small grammars of their values."""

import ast
import csv
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

COLUMNS, TESTING, DECIDING, SEARCHING = "Columns", "Testing", "Deciding", "Searching"


def flag(
    panel: str, metavar: str | None, text: str, *names: str, default: str | bool = True
) -> Any:
    """An option in one of the panels of --help. `default` is what to show as its default."""
    return Option(*names, metavar=metavar, help=text, show_default=default, rich_help_panel=panel)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table file, a SQLite or DuckDB file, a postgresql:// URL, - for standard input, "
        "or example:iris (wine, breast-cancer, digits).",
    ),
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file from compare or fit.")]
Target = Annotated[
    str | None, Option(metavar="COL", help="The column to predict: a name, or a position from 1.")
]
Group = Annotated[
    str | None, flag(TESTING, "COL", "Keep rows that share this column's value in one fold.")
]
Time = Annotated[
    str | None, flag(TESTING, "COL", "Always train on earlier rows and test on later ones.")
]
Gap = Annotated[
    str | None,
    flag(TESTING, "LENGTH", "How late labels arrive: 30d, 2w, 12h, or a number if --time is one."),
]
FoldColumn = Annotated[
    str | None, flag(TESTING, "COL", "Each row's fold. Rows of fold -1 are only trained on.")
]
Weight = Annotated[
    str | None, flag(COLUMNS, "COL", "How much each row counts. Only proportions matter.")
]
Order = Annotated[
    str | None,
    flag(DECIDING, "A,B,C", "The classes from lowest to highest, if they have an order."),
]
By = Annotated[
    list[str] | None,
    Option(
        metavar="COL[:EDGES]",
        help="Also measure each of its groups. Numbers and dates go in bands: Age, "
        "Age:25,60 or Age:each. Repeatable.",
    ),
]
Drop = Annotated[list[str] | None, flag(COLUMNS, "COL", "Leave a column out. Repeatable.")]
Use = Annotated[
    list[str] | None, flag(COLUMNS, "COL", "Use a column that was set aside. Repeatable.")
]
Text = Annotated[list[str] | None, flag(COLUMNS, "COL", "Learn from a column's words. Repeatable.")]
NotText = Annotated[
    list[str] | None,
    flag(COLUMNS, "COL", "Never read a column as words, whatever it looks like. Repeatable."),
]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The file to write.")]
Jobs = Annotated[int | None, Option(help="Threads to use.", show_default="every core")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Cost = Annotated[
    list[str] | None,
    flag(
        DECIDING,
        "CLASS=N",
        "The cost of missing a class (Yes=5), or of one mistake, as TRUE:PREDICTED=N. "
        "Repeatable. Other mistakes cost 1.",
    ),
]
ClassWeight = Annotated[
    list[str] | None,
    flag(DECIDING, "CLASS=N", "A class's weight in weighted accuracy. Repeatable. Others weigh 1."),
]
Positive = Annotated[
    str | None,
    Option(
        metavar="CLASS",
        help="The class that precision, recall and the threshold refer to.",
        show_default="of two: 1, true or yes; else the rarer",
        rich_help_panel=DECIDING,
    ),
]


def refuse_overwriting(source: str | Path, out: Path | None) -> None:
    """A `source` of - is standard input, and an `out` of None is standard output."""
    if out and out.parts[:1] == ("-",):
        raise ValueError("--out takes a name here, not -. To pipe one file, name /dev/stdout.")
    read = _file_behind(sys.stdin if source == "-" else Path(source))
    if read is not None and read == _file_behind(out or sys.stdout):
        subject = f"--out {str(out)!r}" if out else "Standard output"
        raise ValueError(f"{subject} would overwrite the input. Choose another name.")


def _file_behind(place: Any) -> tuple[int, int] | None:
    """The identity of the regular file behind a path or stream. A terminal is safe to share."""
    with suppress(OSError, ValueError, AttributeError, RuntimeError):  # Absent, closed, or no file.
        status = place.expanduser().stat() if isinstance(place, Path) else os.fstat(place.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def parse_weights(texts: list[str] | None, classes: Any) -> dict[str, float] | None:
    """Read --class-weight flags."""
    return _amounts(texts, "--class-weight", [str(label) for label in classes]) or None


def parse_costs(texts: list[str] | None, classes: Any) -> dict[Any, float] | None:
    """Read --cost flags into a mapping whose keys are a class, or (true, predicted)."""
    names = [str(label) for label in classes]
    amounts = _amounts(texts, "--cost", names)
    return {_cost_key(key, names): amount for key, amount in amounts.items()} or None


def parse_order(text: str | None) -> list[str] | None:
    """Read --order, which is a line of CSV: a class with a comma goes in double quotes."""
    if text is None:
        return None
    [names] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [name.strip() for name in names if name.strip()]


def parse_settings(texts: list[str] | None) -> dict[str, Any]:
    """Read --set flags, such as C=10 or kernel=rbf."""
    settings = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"--set {text!r} has no value. Write it like --set {text}=10.")
        settings[name.strip()] = literal(value.strip())
    return settings


def literal(text: str) -> Any:
    """The number, list or constant that some text spells, or else the text."""
    words = {"none": None, "true": True, "false": False, "inf": float("inf")}
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return words.get(text.casefold(), text)


def _amounts(texts: list[str] | None, flag: str, names: list[str]) -> dict[str, float]:
    amounts = {}
    for text in texts or []:
        # A label may itself hold commas and equals signs, as "<=50K" does.
        items = [text] if text.rpartition("=")[0] in names else _split_after_numbers(text)
        for item in items:
            key, _, amount = item.rpartition("=")
            if not key or not _is_number(amount):
                raise ValueError(
                    f"Cannot read {flag} {text!r}. Write it like {names[-1] + '=5'!r}."
                )
            amounts[key if key in names else key.strip()] = float(amount)
    return amounts


def _split_after_numbers(text: str) -> list[str]:
    items: list[str] = []
    for piece in text.split(","):
        if items and not ("=" in items[-1] and _is_number(items[-1].rpartition("=")[2])):
            items[-1] += "," + piece
        else:
            items.append(piece)
    return items


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _cost_key(key: str, names: list[str]) -> str | tuple[str, str]:
    if key in names or ":" not in key:
        return key
    pairs = [(key[:at], key[at + 1 :]) for at, letter in enumerate(key) if letter == ":"]
    return next((pair for pair in pairs if pair[0] in names and pair[1] in names), pairs[0])
