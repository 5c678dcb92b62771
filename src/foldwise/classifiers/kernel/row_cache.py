"""The rows of a pair of classes' Gram matrix, each computed when the solver first asks for it.

Only support vectors are ever asked for, and they are often a small part of the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.kernel.gram import Buffers
from foldwise.classifiers.kernel.loops import ZERO, ListedRows, fill_powers, fill_products
from foldwise.runtime.arrays import Floats32, Ints
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.panels import PANEL
from foldwise.runtime.jit.simd import LANES, load, store

NO_RATE = -1.0
_NO_ROWS = ListedRows(
    np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool), 0
)
_NO_PANELS = np.empty((0, 0, PANEL), np.float32)


class RowCache(NamedTuple):
    """Kernel values, and the products that they come from. Class c begins at `starts[c]`.

    If there are `panels`, products are computed from them and `rows`. If `keeps_products`, they
    then stay in `products` for the next gamma. With no panels, that is the whole matrix already.

    The pair's row t is in slot `slots[0, t]` of `values` and `slots[1, t]` of `products`, or in -1.
    For each of the two, `tallies` has the pair that it holds and the number of slots in use.
    """

    starts: Ints
    rows: ListedRows
    panels: Floats32
    keeps_products: bool
    products: Floats32
    values: Floats32
    slots: Ints
    tallies: Ints

    @classmethod
    def of_matrix(cls, matrix: Floats32, starts: Ints, n: int, buffers: Buffers) -> "RowCache":
        """For pairs of up to `n` rows. The matrix is flat, and followed by a vector of numbers."""
        values = buffers.get("values", n * (n + 2 * LANES))
        slots, tallies = np.empty((2, n + LANES), np.int64), np.full((2, 2), -1)
        return cls(starts, _NO_ROWS, _NO_PANELS, False, matrix, values, slots, tallies)

    @classmethod
    def of_rows(
        cls, rows: ListedRows, panels: Floats32, starts: Ints, n: int, buffers: Buffers, keeps: bool
    ) -> "RowCache":
        products = buffers.get("products", (n if keeps else 1) * (n + 4 * PANEL))
        given = cls.of_matrix(products, starts, n, buffers)
        return given._replace(rows=rows, panels=panels, keeps_products=keeps)

    def forget_values(self) -> None:
        self.tallies[0, 0] = -1


@inner_kernel
def turn_to(cache: Any, pair: int, first: int, second: int) -> int:
    """Forget the rows of any other pair. Return the number of rows in this one."""
    keep_compact()
    starts = cache.starts
    n = starts[first + 1] - starts[first] + starts[second + 1] - starts[second]
    for kind in range(2):
        if cache.tallies[kind, 0] != pair:
            cache.tallies[kind, 0], cache.tallies[kind, 1] = pair, 0
            for t in range(n):
                cache.slots[kind, t] = -1
    return n


@inner_kernel
def fetch(cache: Any, first: int, second: int, t: int, rate: float, stride: int) -> None:
    """Give row `t` of two classes' rows a slot, and fill that with its kernel values.

    They are 2 ^ (`rate` x product) or, with NO_RATE, the products themselves.
    """
    keep_compact()
    starts, slots, tallies, panels = cache.starts, cache.slots, cache.tallies, cache.panels
    products, values = cache.products, cache.values
    n_first = starts[first + 1] - starts[first]
    row = starts[first] + t if t < n_first else starts[second] + t - n_first
    is_new = slots[1, t] < 0
    if is_new and cache.keeps_products:
        slots[1, t] = tallies[1, 1]
        tallies[1, 1] += 1
    slots[0, t] = tallies[0, 1]
    tallies[0, 1] += 1
    n = n_first + starts[second + 1] - starts[second]
    room, target = max(slots[1, t], 0) * (n // PANEL + 4) * PANEL, slots[0, t] * stride
    for side in range(2):
        own = second if side else first
        begin, end = starts[own], starts[own + 1]
        source = row * starts[-1] + begin
        if len(panels):  # Whole panels, of which the outer two reach into other classes.
            covering = panels[begin // PANEL : (end + PANEL - 1) // PANEL]
            if is_new:
                fill_products(cache.rows, row, row + 1, covering, products[room:], ZERO)
            source = room + begin % PANEL
            room += len(covering) * PANEL
        if rate == NO_RATE:
            for u in range(0, end - begin, LANES):
                store(values, target + u, load(products, source + u))
        else:
            fill_powers(products[source:], max(end - begin, LANES), rate, values[target:])
        target += end - begin
