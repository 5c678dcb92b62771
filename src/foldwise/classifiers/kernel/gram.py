"""Kernel values among training rows, in single precision and a bounded piece at a time."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.loops import add_rows, with_overrun
from foldwise.runtime.arrays import Floats, Floats32, Ints
from foldwise.runtime.jit.simd import LANES, PANEL
from foldwise.runtime.threads import Workers, blocks

_TILE_ROWS = 256  # Smaller tiles fit the cache better, but threads then queue for the GIL.
_TILE_COLUMNS = 1024
_MIRRORED_ROWS = 128  # Transposing is quick only within the cache.


class Buffers(threading.local):
    """Memory that a thread reuses, as fresh pages cost more than filling them.

    It holds only finite numbers, so that loops may overrun into what they have not written.
    """

    def get(self, name: str, size: int) -> Floats32:
        held = vars(self)
        if len(held.get(name, ())) < size + PANEL:
            held.pop(name, None)
            held[name] = with_overrun(size, make=np.zeros)
        return held[name]


@dataclass(frozen=True, eq=False)
class Gram:
    """The Gram matrix of `points`, divided by `unit`, and computed on demand."""

    points: Any
    kernel: Kernel
    unit: float

    def __len__(self) -> int:
        return len(self.points)

    @property
    def is_single(self) -> bool:
        """Whether even the products are computed in single precision."""
        return bool(self.points.dtype == np.float32)

    def diagonal(self) -> Floats:
        return self.kernel.values(self.points.own_products()) / self.unit

    def among(self, rows: Ints | slice) -> "Gram":
        return Gram(self.points[rows], self.kernel, self.unit)

    def fill(self, flat: Floats32, workers: Workers, held: Any = None) -> Floats32:
        """Write the whole matrix at the start of `flat`, and return that part as a square.

        `held` is the result of `held_products`, which serves every gamma.
        """
        n, points = len(self), self.points
        square = flat[: n * n].reshape(n, n)
        if held is None and points.costly:
            held = held_products(points, workers)

        def fill(strip: slice) -> None:
            products = points.products(points, strip) if held is None else held[strip]
            self.kernel.fill_single(square[strip], products, self.unit)

        workers.map(fill, _row_strips(n))
        return square

    def add_rows(self, rows: Ints, factors: Floats, totals: Floats, workers: Workers) -> None:
        """totals += factors @ gram[rows], summed in double precision."""
        parts = [
            (self.points[rows[part]], factors[:, part].copy())
            for part in blocks(len(rows), _TILE_ROWS)
        ]

        def add(item: tuple[slice, Any]) -> None:
            strip, others = item
            m = len(others)
            room, sums = with_overrun(_TILE_ROWS * m), np.zeros((len(factors), m + -m % LANES))
            for points, part in parts:
                values = room[: len(points) * m].reshape(-1, m)
                self.kernel.fill_single(values, points.products(others), self.unit)
                for own, total in zip(part, sums, strict=True):
                    add_rows(room, m, own, total)
            totals[:, strip] += sums[:, :m]

        workers.map(add, self._strips)

    @cached_property
    def _strips(self) -> list[tuple[slice, Any]]:
        size = max(_TILE_COLUMNS, self.points.least_strip)
        return [(strip, self.points[strip]) for strip in blocks(len(self), size)]


def held_products(points: Any, workers: Workers, flat: Any = None, known: Any = None) -> Any:
    """The products of all the rows with one another, at the start of `flat` if it is given.

    `known` may hold the two blocks on the diagonal, which are the same for a class in every pair.
    """
    n, split = len(points), len(known[0]) if known else 0
    square = np.empty((n, n), points.dtype) if flat is None else flat[: n * n].reshape(n, n)

    def fill(strip: slice) -> None:
        square[strip] = points.products(points, strip)

    def fill_and_mirror(strip: slice) -> None:
        above = points.products(points[strip], slice(split or strip.stop))
        square[: len(above), strip] = above
        for part in blocks(split or strip.start, _MIRRORED_ROWS):
            square[strip, part] = above[part].T

    if known:
        square[:split, :split], square[split:, split:] = known
        parts = blocks(n - split, 2 * _TILE_ROWS)
        workers.map(fill_and_mirror, [slice(split + p.start, split + p.stop) for p in parts])
    elif points.costly:
        workers.map(fill_and_mirror, blocks(n, _TILE_ROWS)[::-1])
    else:
        workers.map(fill, _row_strips(n))
    return square


def _row_strips(n: int) -> list[slice]:
    return blocks(n, max(_TILE_ROWS // 2, _TILE_ROWS * _TILE_COLUMNS // n))
