"""Kernel values among training rows, in single precision and a bounded piece at a time."""

import math
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.kernel.functions import Kernel
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.compiling import vector_kernel
from foldwise.runtime.threads import Workers, blocks

PADDING = 64
"""Finite numbers after a flat Gram matrix, so that loops may overrun to a whole vector."""

_TILE_ROWS = 256
_TILE_COLUMNS = 512


class Buffers(threading.local):
    """Padded memory that a thread reuses, as fresh pages cost more than filling them."""

    def get(self, name: str, size: int) -> Floats32:
        held = vars(self)
        if len(held.get(name, ())) < size + PADDING:
            held.pop(name, None)
            held[name] = np.zeros(size + PADDING, dtype=np.float32)
        return held[name]


@dataclass(frozen=True, eq=False)
class Gram:
    """The Gram matrix of `points`, divided by `unit`, and computed on demand."""

    points: Any
    kernel: Kernel
    unit: float

    def __len__(self) -> int:
        return len(self.points)

    def among(self, rows: Ints | slice) -> "Gram":
        return Gram(self.points[rows], self.kernel, self.unit)

    def fill(self, flat: Floats32, workers: Workers) -> Floats32:
        """Write the whole matrix at the start of `flat`, and return that part as a square."""
        n, points = len(self), self.points
        square = flat[: n * n].reshape(n, n)

        def fill(strip: slice) -> None:
            self.kernel.fill_single(square[strip], points[strip].products(points), self.unit)

        workers.map(fill, blocks(n, _TILE_ROWS))
        return square

    def add_rows(self, rows: Ints, factors: Floats, totals: Floats, workers: Workers) -> None:
        """totals += factors @ gram[rows], summed in double precision."""
        parts = [
            (self.points[rows[part]], factors[:, part].copy())
            for part in blocks(len(rows), _TILE_ROWS)
        ]

        def add(item: tuple[slice, Any]) -> None:
            strip, others = item
            for points, part in parts:
                values = np.empty((len(points), len(others)), dtype=np.float32)
                self.kernel.fill_single(values, points.products(others), self.unit)
                _add_rows(values, part, totals, strip.start)

        workers.map(add, self._strips)

    @cached_property
    def _strips(self) -> list[tuple[slice, Any]]:
        return [(strip, self.points[strip]) for strip in blocks(len(self), _TILE_COLUMNS)]


def unit_for(largest_value: float) -> float:
    """The power of two that brings kernel values within the range of single precision."""
    exponent = math.frexp(largest_value)[1] - 1
    return math.ldexp(1.0, max(exponent, -600) if exponent < 0 else max(exponent - 60, 0))


@vector_kernel
def _add_rows(values: Floats32, factors: Floats, totals: Floats, start: int) -> None:
    """Add factors @ values to the columns of `totals` from `start` on. Most factors are zero."""
    n_rows, n_columns = values.shape
    for output in range(len(factors)):
        for row in range(n_rows):
            factor = factors[output, row]
            if factor != 0:
                for t in range(n_columns):
                    totals[output, np.uint64(start + t)] += factor * values[row, t]
