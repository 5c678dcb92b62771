"""Where a table's rows stand in the file that they came from."""

from typing import Any, Literal

import numpy as np

from foldwise.runtime.arrays import Ints
from foldwise.runtime.stored import require, stored


@stored("RowNumbers")
class RowNumbers:
    """The line, or sheet row, of each row of a table, as runs of consecutive numbers.

    starts : the position in the table at which each run begins.
    firsts : the number in the file of that row.
    """

    unit: Literal["line", "row"]
    starts: Ints
    firsts: Ints

    @classmethod
    def of(cls, lines: np.ndarray, unit: str) -> "RowNumbers":
        numbers = lines.astype(np.int64)
        starts = np.flatnonzero(np.diff(numbers, prepend=numbers[:1]) != 1)
        return cls("line" if unit == "line" else "row", starts, numbers[starts])

    def at(self, position: int | Ints) -> Any:
        run = np.searchsorted(self.starts, position, side="right") - 1
        return (self.firsts[run] + position - self.starts[run]).tolist()

    def check(self) -> None:
        require(
            self.starts.ndim == 1 and len(self.starts) and self.starts.shape == self.firsts.shape,
            "its row numbers are out of range",
        )
