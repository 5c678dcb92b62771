"""What a user may say about a file, and what a model remembers of one."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from foldwise.data.table import Kind, Notation
from foldwise.runtime.messages import Message, Setting
from foldwise.runtime.rules import FLAG, NONE, Rule, one_of, whole
from foldwise.runtime.stored import stored

Source = str | os.PathLike[str]

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_FORMATS = ("csv", "parquet", "xlsx", "arff", "libsvm", "json", "spss", "stata", "sas")
_CHARACTER = Rule(
    "one character, such as ';'",
    lambda value: isinstance(value, str) and len(value) == 1 and "\t" <= value <= "~",
)
_TEXT = Rule("text", lambda value: isinstance(value, str))
_RULES = {
    "table": NONE | _TEXT,
    "query": NONE | _TEXT,
    "format": NONE | one_of(*_FORMATS),
    "separator": NONE | _CHARACTER | one_of(*SEPARATORS),
    "quote": NONE | one_of('"', "'", "none"),
    "header": NONE | FLAG,
    "skip_rows": NONE | whole(0, 1_000_000),
    "decimal": NONE | one_of(".", ","),
}


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for each guess that reading makes; `read_table` describes them."""

    table: str | None = None
    query: str | None = None
    format: str | None = None
    separator: str | None = None
    quote: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    all_rows: bool = False
    sheet: str | int | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str] = ()
    keep_na: bool = False
    kinds: Mapping[str, Kind] = field(default_factory=dict)

    def __post_init__(self) -> None:
        separator = "tab" if self.separator == "\\t" else self.separator
        object.__setattr__(self, "separator", SEPARATORS.get(separator or "", separator))
        marks = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(str(mark).strip() for mark in marks))
        for name, rule in _RULES.items():
            rule.check(name, getattr(self, name))
        if self.table is not None and self.query is not None:
            both = Setting("table"), " or ", Setting("query")
            raise ValueError(Message("Give ", *both, ", not both."))
        if self.separator in (self.quote or '"', "\n", "\r"):
            raise ValueError(f"{self.separator!r} cannot separate fields. Name another separator.")
        for column, kind in self.kinds.items():
            one_of(*get_args(Kind)).check(f"The kind of column {column!r}", kind)
        if self.date_format not in (None, "dmy", "mdy") and "%" not in str(self.date_format):
            raise ValueError(
                f"date_format must be 'dmy', 'mdy' or a pattern such as '%Y%m%d', "
                f"not {self.date_format!r}."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(
                f"There is no text encoding named {self.encoding!r}. "
                "Name one such as utf-8, cp1252 or utf-16."
            ) from None


@stored("Reading")
class Reading:
    """What a later file needs in order to be read as the training file was.

    `notations` is where the first model files kept them. Loading moves them to their columns.
    """

    columns: tuple[str, ...]
    target: str | None = None
    header: bool = True
    missing: tuple[str, ...] = ()
    keep_na: bool = False
    notations: tuple[Notation, ...] = ()
