"""The roles that a user gives to a file's columns."""

from collections.abc import Sequence
from typing import NamedTuple


class ColumnFlags(NamedTuple):
    """The columns of a file that have a role, each by name or by position."""

    group: str | None = None
    time: str | None = None
    weight: str | None = None
    drop: Sequence[str] = ()
    use: Sequence[str] = ()
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
