"""The traits of a column whose shares are tested for a change, and the words for them."""

import numpy as np

from foldwise.data.table import Column
from foldwise.monitoring.changes import Shares
from foldwise.monitoring.counts import ColumnCounts
from foldwise.monitoring.summary import CUTS, N_LOWER_CUTS, OUTSIDE, ColumnSummary
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import listed
from foldwise.schema.notation import spell

_STEADY_LEVEL_ROWS = 20
_DIGITS = 6


def column_shares(
    column: Column, at: int, trained: ColumnSummary, new: ColumnCounts
) -> list[Shares]:
    effect, totals = trained.design_effects[at], (trained.n_rows, new.n_rows)
    missing = trained.n_missing[at], new.n_missing[at]
    absent = Shares.of("gaps", lambda _: "missing", missing, totals, effect)
    present = totals[0] - missing[0], totals[1] - missing[1]
    if column.kind == "categorical" and not column.is_text:
        levels = trained.level_rows[new.levels_of(at)], new.level_rows[new.levels_of(at)]
        return [*_level_shares(column, levels, new.n_unseen[at], present, effect), absent]
    cuts = trained.cuts[at]
    kept = np.flatnonzero(
        np.r_[True, cuts[1:] != cuts[:-1]] | (np.arange(len(cuts)) == N_LOWER_CUTS)
    )

    def trait(tail: int) -> str:
        return _beyond(column, cuts[kept[tail]], is_lower=kept[tail] < N_LOWER_CUTS)

    rows = trained.beyond[at, kept], new.beyond[at, :, CUTS].ravel()[kept]
    values = Shares.of("values", trait, rows, present, effect)
    if column.is_text:
        return [values, absent]
    # Unshifted rows fall outside the range as often as training rows lay at its two ends.
    outside = Shares.of(
        "range",
        lambda _: f"outside {span_text(column, trained.low[at], trained.high[at])}",
        (2 * effect, new.beyond[at, :, OUTSIDE].sum()),
        present,
        effect,
    ).rises()
    return [values, outside._replace(before=0 * outside.before), absent]


def _level_shares(
    column: Column, rows: tuple[Ints, Ints], n_unseen: int, totals: tuple[int, int], effect: float
) -> list[Shares]:
    before, now = rows
    # A level that training met by luck is over-counted there, so its fall says nothing.
    kept = np.flatnonzero((before > 2 * effect) | (now * totals[0] >= before * totals[1]))

    def trait(level: int) -> str:
        return f"with {listed([column.levels[kept[level]]])}"

    # Good and Turing: new levels will fill about as many rows as those met once did. The levels
    # met twice add to that estimate's variance.
    once, twice = (before[np.ceil(before / effect - 1e-9) == times].sum() for times in (1, 2))
    widened = effect * min(1 + twice / max(once, 1), 3)
    novel = Shares.of("new_levels", lambda _: "with a new level", (once, n_unseen), totals, widened)
    each = Shares.of("values", trait, (before[kept], now[kept]), totals, effect)
    return [each, novel.rises(), *_risen_levels(rows, totals, effect)]


def _risen_levels(rows: tuple[Ints, Ints], totals: tuple[int, int], effect: float) -> list[Shares]:
    """Many small levels can move together, though none moves far.

    The levels that rose are picked by these same rows, so their joint rise is read against a
    bound on what luck gives, with McDiarmid's inequality for the excess.
    """
    steady = rows[0] >= _STEADY_LEVEL_ROWS * effect
    if steady.sum() <= N_LOWER_CUTS or not min(totals):
        return []
    before, now = rows[0][steady] / totals[0], rows[1][steady] / totals[1]
    rose, noise = now > before, effect * (1 / totals[0] + 1 / totals[1])
    by_luck = np.sqrt(np.maximum(before, now) * noise).sum() / 2
    excess = max((now - before)[rose].sum() - by_luck, 0)
    numbers = np.array([[before[rose].sum()], [now[rose].sum()], [np.exp(-2 * excess**2 / noise)]])
    return [Shares("values", lambda _: f"in the {rose.sum():,} levels that rose", *numbers)]


def _beyond(column: Column, cut: float, is_lower: bool) -> str:
    if column.is_text:
        return f"{'under' if is_lower else 'over'} {cut:,.0f} characters"
    words = ("before", "after") if column.kind == "date" else ("below", "above")
    return f"{words[not is_lower]} {spell(column, cut, _DIGITS)}"


def span_text(column: Column, low: float, high: float) -> str:
    return f"{spell(column, low, _DIGITS)} to {spell(column, high, _DIGITS)}"
