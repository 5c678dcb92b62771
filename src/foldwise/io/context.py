"""The state of one reading of one source of rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from foldwise.data.findings import capped
from foldwise.io.options import Reading, ReadOptions
from foldwise.runtime.messages import Finding, shortened

_PLACES_SHOWN = 5


@dataclass
class ReadContext:
    """What is known of a source before it is read, and what is noticed on the way.

    name : the file's name, in quotes; empty for rows in memory.
    wanted : column names that the caller expects, which give a header away.
    like : how the training file was read, if these are new rows for a model.
    streams : whether batches must be of bounded size.
    number_types : given the first rows of delimited text, names the columns that the parser may
        give as numbers from there on, with their types.
    packed : the size of the file, which bounds what it may expand to.
    has_types : whether the source could hold numbers, so that digits kept as text were a choice.
    exact_numbers : whether text such as 1.250 was a number in the file.
    usual_decimal : the decimal mark that goes with the format: a comma beside semicolons, and a
        point beside commas.
    decimal_beside : gives the mark that a training file's columns prove, be they used or not.
    rows_stand_alone : whether each row is a request of its own, which no other may bear on.
    is_ascii : whether the text so far is known to have no accents or odd spaces.
    settled : for each column, the decimal mark or date order that earlier batches were read by.
    """

    name: str
    options: ReadOptions
    wanted: Sequence[str] = ()
    like: Reading | None = None
    streams: bool = True
    number_types: Callable[[pl.DataFrame], dict[str, pl.DataType]] | None = None
    packed: int = 0
    unit: str = "row"
    read_as: str = "a table"
    sheets: Sequence[str] = ()
    has_types: bool = False
    exact_numbers: bool = False
    usual_decimal: str | None = None
    decimal_beside: Callable[[], str | None] | None = None
    rows_stand_alone: bool = False
    is_ascii: bool = False
    settled: dict[str, str] = field(default_factory=dict)
    _noted: dict[Finding, tuple[list[int], int]] = field(default_factory=dict)

    def silent(self) -> "ReadContext":
        """A copy whose findings go nowhere."""
        return replace(self, _noted={})

    def place(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def remedy(self, for_file: str, in_memory: str) -> str:
        return for_file if self.name else in_memory

    def note(self, kind: str, column: str | None, message: str) -> None:
        """Keep one finding of a kind for a column: later batches would say the same again."""
        if not (column and any((f.kind, f.column) == (kind, column) for f in self._noted)):
            self._noted.setdefault(Finding(kind, column, message), ([], 0))

    def note_lines(self, kind: str, column: str | None, message: str, lines: pl.Series) -> None:
        """Gather `lines` over all batches into one finding, where `message` says <lines>."""
        if len(lines):
            key = Finding(kind, column, message)
            shown, count = self._noted.get(key, ([], 0))
            shown = [*shown, *lines.head(_PLACES_SHOWN)][:_PLACES_SHOWN]
            self._noted[key] = shown, count + len(lines)

    @property
    def findings(self) -> list[Finding]:
        return capped(
            replace(finding, message=finding.message.replace("<lines>", self._places(*places)))
            for finding, places in self._noted.items()
        )

    def _places(self, shown: list[int], count: int) -> str:
        numbers = ", ".join(map(str, shown))
        if count == 1:
            return f"1 row ({self.unit} {numbers})"
        return f"{count:,} rows ({self.unit}s {numbers}{', …' if count > len(shown) else ''})"


@contextmanager
def damage_explained(name: str, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about the bytes of file `name` into a message with a remedy."""
    try:
        yield
    except errors as error:
        raise damaged(name, kind, str(error)) from None


def damaged(name: str, kind: str, complaint: str) -> ValueError:
    reason = shortened(complaint.partition("\n")[0], 120)
    remedy = "It may be damaged or cut short: copy or export it again."
    if "not supported by Polars" in complaint:  # As pandas' periods are by Polars 1.35.
        remedy = "Upgrade Polars, or save the column as text or dates."
    return ValueError(f"{name} is not a readable {kind} file ({reason}). {remedy}")
