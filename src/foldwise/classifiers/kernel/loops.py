"""The loops that compute products and kernel values, and add them up.

A product's columns come in *panels* of PANEL, laid out as (panels, features, PANEL). One panel's
sums fit in registers, so a row costs one load for each of its features other than zero.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, borrowing_vector_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from
from foldwise.runtime.jit.simd import (
    LANES,
    PANEL,
    aligned,
    load,
    load_panel,
    maximum,
    reinterpreted,
    spread,
    spread_panel,
    store,
    where,
    widened,
)

_LOWEST_EXPONENT = -60.0  # Smaller values add nothing, and arithmetic on subnormals is slow.
ZERO: Any = np.int64(0)  # For a literal 0, Numba would compile a callee twice.

_ROUNDER = 1.5 * 2**23  # Adding it to a float32 leaves the nearest whole number in the last bits.


class ListedRows(NamedTuple):
    """Rows as lists of terms: those of row r are at `starts[r] : starts[r + 1]`.

    A term is its value times a column's feature, but the last `n_codes` are 1 where the two are
    equal. A radial row that goes `by_difference` instead has a value for every feature.
    """

    starts: Ints
    features: Ints32
    values: Any
    by_difference: Any
    n_codes: int


def with_overrun(size: int, dtype: Any = np.float32, make: Any = np.empty) -> Any:
    """An aligned array of `size` cells, and a PANEL more for loops to overrun."""
    return aligned((size + PANEL,), dtype, make)


@borrowing_vector_kernel
def fill_products(
    rows: ListedRows,
    row_range: tuple[int, int],
    panels: Any,
    panel_range: tuple[int, int],
    out: Any,
    at: int,
    stride: int,
) -> None:
    """Write a range of `rows` times a range of `panels` from `out[at]` on, rows `stride` apart."""
    keep_compact()
    (first, last), (low, high) = row_range, panel_range
    starts, features = items_from(rows.starts, 0), items_from(rows.features, 0)
    values, number = items_from(rows.values, 0), panels.dtype.type
    zero, one = spread_panel(number(0)), spread_panel(number(1))
    for panel in range(high - 1, low - 1, -1):  # Later writes mend the last panel's overrun.
        origin = panel * panels.shape[1]
        for row in range(first, last):
            begin, end, total = starts[row], starts[row + 1] - rows.n_codes, zero
            if rows.by_difference[row]:
                for term in range(begin, end - 2):
                    theirs = load_panel(panels, (origin + term - begin) * PANEL)
                    difference = theirs - spread_panel(values[term])
                    total = total + difference * difference
                total = total * spread_panel(number(-0.5))
            else:
                for term in range(begin, end + rows.n_codes):
                    x = spread_panel(values[term])
                    theirs = load_panel(panels, (origin + features[term]) * PANEL)
                    if term < end:
                        total = total + x * theirs
                    else:
                        total = total + where(x == theirs, one, zero)
            store(out, at + (row - first) * stride + (panel - low) * PANEL, total)


@borrowing_kernel
def fill_powers(
    exponents: Floats32, start: int, n: int, rate: float, out: Floats32, at: int
) -> None:
    """Set out[at:][:n] = 2 ^ min(rate * exponents[start:], 0) to within 2e-7, for n >= LANES."""
    keep_compact()
    f = np.float32
    zero, lowest = spread(f(0)), spread(f(_LOWEST_EXPONENT * 1.442695))
    for step in range(0, n, LANES):
        t = min(step, n - LANES)
        x = load(exponents, start + t) * spread(f(rate))
        x = maximum(lowest, x)
        x = where(x < zero, x, zero)
        whole = x + spread(f(_ROUNDER))
        x = x - (whole - spread(f(_ROUNDER)))
        # The polynomial of least relative error from 2 ^ x, for x within a half of 0.
        series = spread(f(0.00967151338)) + x * spread(f(0.00132647279))
        series = spread(f(0.240222421)) + x * (spread(f(0.0555073375)) + x * series)
        series = spread(f(1)) + x * (spread(f(0.693146978)) + x * series)
        doubled = reinterpreted(series) + reinterpreted(whole) * spread(1 << 23)
        store(out, at + t, reinterpreted(doubled))


@borrowing_vector_kernel
def exponentiate(cells: Floats, factor: float) -> None:
    """Set cells = exp(min(factor * cells, 0)). Unlike `exp`, it vectorises everywhere."""
    for t in range(len(cells)):
        x = cells[t] * factor
        x = x if x > _LOWEST_EXPONENT else _LOWEST_EXPONENT
        x = x if x < 0.0 else 0.0
        doublings = np.rint(x * 1.4426950408889634)
        x -= doublings * 0.6931471805599453
        series = 1 / 362880 + x * (1 / 3628800 + x * (1 / 39916800 + x * (1 / 479001600)))
        series = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * series)))
        series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * series))))
        exponent = np.float64(doublings + (2.0**52 + 1023)).view(np.int64)
        cells[t] = series * np.int64(exponent << 52).view(np.float64)


@borrowing_kernel
def raise_to(cells: Floats, factor: float, offset: float, degree: int) -> None:
    """Set cells = (factor * cells + offset) ^ degree. The usual degrees vectorise."""
    if degree <= 4:
        for t in range(len(cells)):
            x = factor * cells[t] + offset
            square = x * x if degree > 1 else 1.0
            cells[t] = square * (x if degree & 1 else square if degree == 4 else 1.0)
    else:
        for t in range(len(cells)):
            cells[t] = (factor * cells[t] + offset) ** degree


@borrowing_vector_kernel
def add_rows(values: Floats32, stride: int, factors: Floats, totals: Floats) -> None:
    """totals += factors @ values, whose rows are `stride` apart. It overruns to a whole vector."""
    keep_compact()
    a = b = c = d = 0.0
    p = q = r = s = held = 0
    for row in range(len(factors)):
        if factors[row] != 0:
            a, b, c, d, p, q, r, s = factors[row], a, b, c, row * stride, p, q, r
            held += 1
        if held == 4 or (held > 0 and row == len(factors) - 1):  # Fewer loads and stores of totals.
            for t in range(0, len(totals), LANES):
                one = spread(a) * widened(load(values, p + t)) + load(totals, t)
                two = spread(b) * widened(load(values, q + t))
                one = spread(c) * widened(load(values, r + t)) + one
                two = spread(d) * widened(load(values, s + t)) + two
                store(totals, t, one + two)
            a = b = c = d = 0.0
            held = 0
