"""Pieces of messages to users."""

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)


class DataWarning(UserWarning):
    """Something in the data that may make a result misleading."""


@dataclass(frozen=True)
class Setting:
    """A setting that a message names, by its name in Python, with any values that would help.

    column : the column that it should name, or that its value is for.
    """

    name: str
    choices: Sequence[Any] = ()
    column: str | None = None

    def __str__(self) -> str:
        if self.name == "drop":  # In Python, one leaves a column out of the frame.
            return "X.drop"
        values = ({self.column: each} if self.column else each for each in self.choices)
        return f"{self.name}={' or '.join(map(repr, values))}"


class Message(str):
    """A sentence of text and `Setting`s. As a string it has Python's words for them.

    `str`, an f-string or a join gives plain text, so take one from an error by `message_of`.
    """

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> Self:
        pieces = tuple(piece for part in parts for piece in parts_of(part))
        message = super().__new__(cls, "".join(map(str, pieces)))
        message.parts = pieces
        return message

    def replace(self, old: str, new: str) -> "Message":  # type: ignore[override]
        return Message(*(p.replace(old, new) if isinstance(p, str) else p for p in self.parts))


def parts_of(message: str | Setting) -> tuple[str | Setting, ...]:
    return message.parts if isinstance(message, Message) else (message,)


def message_of(error: BaseException | str) -> str:
    """What an error or a warning says, with any settings that it names."""
    said = error.args[0] if isinstance(error, BaseException) and error.args else error
    return said if isinstance(said, Message) else str(error)


def worded(message: str, words: Callable[[Setting], str]) -> str:
    """Any sentence, with a front's own `words` for the settings that it names."""
    return "".join(words(part) if isinstance(part, Setting) else part for part in parts_of(message))


def message_to_json(message: str) -> list[Any]:
    return [vars(part) if isinstance(part, Setting) else part for part in parts_of(message)]


def message_from_json(parts: list[Any]) -> Message:
    return Message(*(part if isinstance(part, str) else Setting(**part) for part in parts))


@dataclass(frozen=True)
class Finding:
    """A warning about the data: a stable `kind` for programs, and a sentence for people."""

    kind: str
    column: str | None
    message: str


def warn(message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
    """`warnings.warn`, unless the caller is inside `quiet_warnings`."""
    if not _is_quiet.get():
        warnings.warn(message, category, stacklevel=stacklevel + 1)


@contextmanager
def quiet_warnings() -> Iterator[None]:
    """Drop what `warn` is given, here and in `Workers` started from here.

    `warnings.catch_warnings` would change the whole process, for good if two threads overlap.
    """
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def shortened(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values, and count the rest."""
    quoted = [repr(shortened(str(value))) for value in values]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggestion(wrong: object, options: Iterable[object]) -> str:
    """Offer the nearest of `options`, or list them where none is near."""
    names = [str(option) for option in options]
    by_folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listed(names, 20)}."
