"""What a report's sections are made of. templates/blocks.html has a macro for each class."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from foldwise.report.pictures.style import PANEL


class Block:
    """A piece of a page."""


@dataclass(frozen=True)
class Heading(Block):
    """The start of a part within a section. `name` is its id in the page."""

    name: str
    text: str


@dataclass(frozen=True)
class Answer(Block):
    """A verdict in a box, with what qualifies it. `tone` is "plain", "good", "doubt" or "bad"."""

    sentence: str
    points: Sequence[str] = ()
    tone: str = "plain"


@dataclass(frozen=True)
class Notices(Block):
    """A boxed list, not shown if empty. `tone` is "warnings" or the quieter "caveats"."""

    heading: str
    messages: Sequence[str]
    tone: str = "caveats"


@dataclass(frozen=True)
class Paragraph(Block):
    """Text. `tone` is "plain", "finding" (a conclusion), "absent", "caption" or "code".

    An "own-rule" is hidden while the reader has set another.
    """

    text: str
    tone: str = "plain"


@dataclass(frozen=True)
class Picture(Block):
    """A plot. `draw` takes `ax`, and making the page fills `svg`. No two titles may be alike."""

    title: str
    caption: str
    draw: Callable[..., Any] | None
    size: tuple[float, float] = PANEL
    svg: str = ""


@dataclass(frozen=True)
class Listing(Block):
    """A table. `numbers` are the positions of the columns to align right.

    With a `fold`, a long one stays behind those words until it is opened or printed.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    caption: str = ""
    is_wide: bool = False
    fold: str = ""


@dataclass(frozen=True)
class Matrix(Block):
    """A contingency matrix. `cells[true][predicted]` is a count, and its shade from 0 to 1."""

    classes: Sequence[str]
    cells: Sequence[Sequence[tuple[int, float]]]
    caption: str
    is_wide: bool


class Count(NamedTuple):
    """Rows that got one kind of answer. `tone` is its colour's class in the stylesheet."""

    tone: str
    rows: int
    name: str
    meaning: str


@dataclass(frozen=True)
class Counts(Block):
    """Kinds of answer, also drawn as squares if they come to 100."""

    title: str
    counts: Sequence[Count]
    caption: str


@dataclass(frozen=True)
class ThresholdControl:
    """The thresholds for one class, with a gains chart and a table that need no script.

    stops : each threshold, with the rows caught and the false alarms among `total` rows.
    recalls : the percentage of the class that each stop catches.
    own, listed : the places of the model's own threshold, if any, and of those in the table.
    unset : the rows caught and the false alarms under the model's rule, for when it has none.
    costs : of a catch, a miss, a false alarm and a row rightly passed over.
    commands : each with the words that lead to it, and "{}" for the threshold.
    rows : the kind of rows that the figures are for.
    """

    code: int
    positive: str
    total: int
    positives: int
    stops: Sequence[tuple[str, int, int]]
    recalls: Sequence[float]
    own: int | None
    unset: tuple[int, int]
    listed: Sequence[int]
    costs: Sequence[float]
    gains: Sequence[float]
    commands: Sequence[tuple[str, str]]
    rows: str

    @property
    def figures(self) -> str:
        """What the script reads. None of it is users' text."""
        names = ("code", "stops", "recalls", "own", "start", "total", "positives", "costs")
        return json.dumps({name: getattr(self, name) for name in names}, separators=(",", ":"))

    @property
    def start(self) -> tuple[str, int, int]:
        """The stop that stands for the model's own rule."""
        return ("", *self.unset) if self.own is None else self.stops[self.own]

    def cost(self, caught: int, alarms: int) -> str:
        rows = caught, self.positives - caught, alarms, self.total - self.positives - alarms
        amount = sum(count * cost for count, cost in zip(rows, self.costs, strict=True))
        return f"{amount:,.2f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class DecisionControl(Block):
    """A choice of class, and the control for each. The page shows the first."""

    classes: Sequence[ThresholdControl]


class Driver(NamedTuple):
    """A column that matters, with percentage points for each range, or words for each class."""

    name: str
    direction: str
    bars: Sequence[tuple[str, float]] = ()
    words: Sequence[tuple[str, Sequence[str]]] = ()


@dataclass(frozen=True)
class Drivers(Block):
    """A card for each column, with all bars on one scale."""

    drivers: Sequence[Driver]
    caption: str

    @cached_property
    def longest(self) -> float:
        return max([1e-6, *(abs(points) for each in self.drivers for _, points in each.bars)])

    def signed(self, points: float) -> str:
        decimals = 0 if self.longest >= 10 else 1 if self.longest >= 1 else 2
        text = f"{points:+.{decimals}f}" if round(points, decimals) else "0"
        return text.replace("-", "\N{MINUS SIGN}")


class ExplainedRow(NamedTuple):
    """One row's answer, and the reasons for it."""

    name: str
    answer: str
    detail: str
    reasons: Sequence[str]


@dataclass(frozen=True)
class ExplainedRows(Block):
    """A card for each explained row."""

    examples: Sequence[ExplainedRow]
    caption: str
