"""The rows of a pair of classes' Gram matrix, each computed when the solver first asks for it.

Only support vectors are ever asked for, and they are often a small part of the rows.
Computing every product instead takes 1.6 to 2.7 times as long on spambase, letter and satellite.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.kernel.gram import Buffers
from foldwise.classifiers.kernel.loops import ZERO, ListedRows, fill_powers, fill_products
from foldwise.runtime.arrays import Floats32, Ints
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from
from foldwise.runtime.jit.simd import LANES, PANEL, load, store

NO_RATE = -1.0
_NO_ROWS = ListedRows(
    np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool), 0
)
_NO_PANELS = np.empty((0, 0, PANEL), np.float32)


class RowCache(NamedTuple):
    """Kernel values, and the products that they come from. Class c begins at `starts[c]`.

    If there are `panels`, products are computed from them and `rows`. If `keeps_products`, they
    then stay in `products` for the next gamma. With no panels, that is the whole matrix already.
    It `is_filled` if `values` is that same matrix, and so has no padding between its rows.

    The pair's row t is in `value_slots[t]` and `product_slots[t]`, or those are -1. `tallies` has
    the pair whose values are held and the slots that they take, then the same for products.
    """

    starts: Ints
    rows: ListedRows
    panels: Floats32
    keeps_products: bool
    is_filled: bool
    products: Floats32
    values: Floats32
    value_slots: Ints
    product_slots: Ints
    tallies: Ints

    @classmethod
    def of_matrix(cls, matrix: Floats32, starts: Ints, n: int, buffers: Buffers) -> "RowCache":
        """For pairs of up to `n` rows. The matrix is flat, and followed by a vector of numbers."""
        values = buffers.get("values", n * (n + 2 * LANES))
        slots, tallies = np.empty((2, n), np.int64), np.array([-1, 0, -1, 0])
        return cls(
            starts, _NO_ROWS, _NO_PANELS, False, False, matrix, values, slots[0], slots[1], tallies
        )

    @classmethod
    def of_values(cls, matrix: Floats32, starts: Ints) -> "RowCache":
        """For the kernel values of two classes, which can be used where they lie."""
        slots, tallies = np.arange(starts[-1]), np.array([0, starts[-1], 0, 0])
        return cls(starts, _NO_ROWS, _NO_PANELS, False, True, matrix, matrix, slots, slots, tallies)

    @classmethod
    def of_rows(
        cls, rows: ListedRows, panels: Floats32, starts: Ints, n: int, buffers: Buffers, keeps: bool
    ) -> "RowCache":
        products = buffers.get("products", (n if keeps else 1) * (n + 4 * PANEL))
        given = cls.of_matrix(products, starts, n, buffers)
        return given._replace(rows=rows, panels=panels, keeps_products=keeps)

    def forget_values(self) -> None:
        if not self.is_filled:
            self.tallies[0] = -1


@inner_kernel
def turn_to(cache: Any, pair: int, first: int, second: int) -> int:
    """Forget the rows of any other pair. Return the number of rows in this one."""
    keep_compact()
    starts, tallies = items_from(cache.starts, 0), items_from(cache.tallies, 0)
    n = starts[first + 1] - starts[first] + starts[second + 1] - starts[second]
    for kind in (0, 2):
        if tallies[kind] != pair:
            tallies[kind], tallies[kind + 1] = pair, 0
            slots = items_from(cache.product_slots if kind else cache.value_slots, 0)
            for t in range(n):
                slots[t] = -1
    return n


@inner_kernel
def fetch(cache: Any, first: int, second: int, t: int, rate: float, stride: int) -> None:
    """Give row `t` of two classes' rows a slot, and fill that with its kernel values.

    They are 2 ^ (`rate` x product) or, with NO_RATE, the products themselves.
    """
    keep_compact()
    starts, tallies = items_from(cache.starts, 0), items_from(cache.tallies, 0)
    n_first = starts[first + 1] - starts[first]
    n = n_first + starts[second + 1] - starts[second]
    row = starts[first] + t if t < n_first else starts[second] + t - n_first
    slot = cache.product_slots[t]
    is_new = slot < 0
    if is_new:
        slot = tallies[3]
        if cache.keeps_products:
            cache.product_slots[t], tallies[3] = slot, slot + 1
    room, target = slot * (n // PANEL + 4) * PANEL, tallies[1] * stride
    cache.value_slots[t], tallies[1] = tallies[1], tallies[1] + 1
    for label in (first, second):
        begin, end = starts[label], starts[label + 1]
        source = row * starts[len(cache.starts) - 1] + begin
        if len(cache.panels):  # Whole panels, of which the outer two reach into other classes.
            low, high = begin // PANEL, (end + PANEL - 1) // PANEL
            if is_new:
                alone = row, row + 1
                fill_products(
                    cache.rows, alone, cache.panels, (low, high), cache.products, room, ZERO
                )
            source, room = room + begin % PANEL, room + (high - low) * PANEL
        if rate == NO_RATE:
            for u in range(0, end - begin, LANES):
                store(cache.values, target + u, load(cache.products, source + u))
        else:
            fill_powers(cache.products, source, max(end - begin, LANES), rate, cache.values, target)
        target += end - begin
