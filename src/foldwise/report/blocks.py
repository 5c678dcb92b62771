"""What a report's sections are made of. templates/blocks.html has a macro for each class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from foldwise.report.pictures.style import PANEL
from foldwise.report.svg import inline_svg


@dataclass(frozen=True)
class Heading:
    """The start of a part within a section. `name` is its id in the page."""

    name: str
    text: str


@dataclass(frozen=True)
class Answer:
    """A verdict in a box, with what qualifies it. `tone` is "plain", "good", "doubt" or "bad"."""

    sentence: str
    points: Sequence[str] = ()
    tone: str = "plain"


@dataclass(frozen=True)
class Notices:
    """A boxed list, not shown if empty. `tone` is "warnings" or the quieter "caveats"."""

    heading: str
    messages: Sequence[str]
    tone: str = "caveats"


@dataclass(frozen=True)
class Paragraph:
    """`tone` is "plain", "finding" for a conclusion, "absent" for what is missing, or "code"."""

    text: str
    tone: str = "plain"


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: Markup

    @classmethod
    def of(
        cls, title: str, caption: str, draw: Callable[..., Any], size: tuple[float, float] = PANEL
    ) -> "Picture":
        """No two titles in a report may be alike."""
        return cls(title, caption, inline_svg(draw, size, title))


@dataclass(frozen=True)
class Listing:
    """A table. `numbers` are the positions of the columns to align right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    caption: str = ""
    is_wide: bool = False


@dataclass(frozen=True)
class Matrix:
    """`cells[true][predicted]` is a count, with how dark to shade it from 0 to 1."""

    classes: Sequence[str]
    cells: Sequence[Sequence[tuple[int, float]]]
    caption: str
    is_wide: bool


Block = Heading | Answer | Notices | Paragraph | Picture | Listing | Matrix
