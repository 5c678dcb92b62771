"""Testing whether new rows are distributed as the training rows were.

Every test asks whether the share of rows with some trait has changed: a gap, a level, a value
beyond a cut. It is a test of two samples, so a small training set is not taken for the truth.
Bonferroni's rule bounds the chance of any false alarm, and a change must also be large enough to
matter, which keeps a huge file quiet.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, xlogy

from foldwise.data.distribution import N_LOWER_CUTS, ColumnCounts, Distribution
from foldwise.data.table import Column, Schema
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed

LEVEL = 0.05
_SMALL_EFFECT = 0.2  # Cohen's h. A normal column reaches it by moving a quarter of a deviation.
_SMALLEST_CHANGE = 0.03
_STEADY_LEVEL_ROWS = 20


@dataclass(frozen=True)
class Change:
    """How the share of rows with one trait has moved.

    kind : "values", "range", "gaps", "new_levels", "words", "new_words", "decisions" or "scores".
    trait : such as "above 40".
    p_value : adjusted for all that was tested of the same rows.
    """

    kind: str
    trait: str
    before: float
    now: float
    p_value: float

    @property
    def effect(self) -> float:
        return float(_effect(self.before, self.now))

    @property
    def is_alarm(self) -> bool:
        return bool(self.p_value < LEVEL and _matters(self.before, self.now))

    @property
    def upheaval(self) -> float:
        """The change in share, if it is no gradual shift but a break, such as in units; else 0."""
        size, least = abs(self.now - self.before), 0.9 if self.kind in ("values", "words") else 0.25
        return size if self.is_alarm and size >= least else 0.0

    def __str__(self) -> str:
        return f"{self.trait} went from {percent(self.before)} to {percent(self.now)}"


class Shares(NamedTuple):
    """The share of rows with each of some traits, before and now. `trait` words one of them."""

    kind: str
    trait: Callable[[int], str]
    before: Floats
    now: Floats
    p_values: Floats

    @classmethod
    def of(
        cls,
        kind: str,
        trait: Callable[[int], str],
        rows: tuple[ArrayLike, ArrayLike],
        totals: tuple[float, float],
        design_effect: float,
    ) -> "Shares":
        """`rows` have each trait and `totals` might have had it, before and now."""
        if not min(totals):
            return cls(kind, trait, *np.zeros((3, 0)))
        before, now = (
            np.clip(np.atleast_1d(count) / total, 0, 1)
            for count, total in zip(rows, totals, strict=True)
        )
        sizes = (total / design_effect for total in totals)
        return cls(kind, trait, before, now, two_share_p_values(before, now, *sizes))

    def rises(self) -> "Shares":
        """The same, where a fall is no sign of anything."""
        return self._replace(p_values=np.where(self.now > self.before, self.p_values, 1.0))


def two_share_p_values(before: Floats, now: Floats, n_before: float, n_now: float) -> Floats:
    """The likelihood-ratio test with Yates's correction, which stays near Fisher's in the tails."""
    pooled = (before * n_before + now * n_now) / (n_before + n_now)
    excess = (now - pooled) * n_now
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    deviance = np.zeros(len(pooled))
    for share, sign in ((pooled, 1), (1 - pooled, -1)):
        for size, side in ((n_now, 1), (n_before, -1)):
            expected = np.maximum(share * size, 1e-300)
            observed = np.maximum(expected + sign * side * excess, 0)
            deviance += 2 * xlogy(observed, observed / expected)
    return 2 * ndtr(-np.sqrt(np.maximum(deviance, 0)))


def clearest_changes(families: Sequence[Shares], n_subjects: int) -> list[Change]:
    """One change for each family, alarms and large ones first. They share one subject's level."""
    changes = []
    for kind, trait, before, now, p_values in families:
        if len(p_values):
            adjusted = np.minimum(p_values * len(p_values) * len(families) * n_subjects, 1)
            alarms = (adjusted < LEVEL) & _matters(before, now)
            at = int(np.argmax(alarms + np.abs(now - before)))
            numbers = (float(each[at]) for each in (before, now, adjusted))
            changes.append(Change(kind, trait(at), *numbers))
    return sorted(changes, key=lambda c: (not c.upheaval, not c.is_alarm, -abs(c.now - c.before)))


def column_changes(
    schema: Schema,
    trained: Distribution,
    new: ColumnCounts | None,
    of_words: Mapping[int, list[Shares]],
) -> dict[str, list[Change]]:
    """Each counted column's changes. A share of the level is left for the model's answers."""
    changes = {}
    for at in of_words if new is None else range(len(schema)):
        column = schema.columns[at]
        families = [] if new is None else _column_shares(column, at, trained, new)
        changes[column.name] = clearest_changes(families + of_words.get(at, []), len(schema) + 1)
    return changes


def _column_shares(
    column: Column, at: int, trained: Distribution, new: ColumnCounts
) -> list[Shares]:
    effect, totals = trained.design_effects[at], (trained.n_rows, new.n_rows)
    missing = trained.n_missing[at], new.n_missing[at]
    gaps = Shares.of("gaps", lambda _: "missing", missing, totals, effect)
    present = totals[0] - missing[0], totals[1] - missing[1]
    if column.kind == "categorical" and not column.is_text:
        levels = trained.level_rows[new.levels_of(at)], new.level_rows[new.levels_of(at)]
        return [*_level_shares(column, levels, new.n_unseen[at], present, effect), gaps]
    cuts = trained.cuts[at]
    kept = np.flatnonzero(
        np.r_[True, cuts[1:] != cuts[:-1]] | (np.arange(len(cuts)) == N_LOWER_CUTS)
    )

    def trait(tail: int) -> str:
        return _beyond(column, cuts[kept[tail]], is_lower=kept[tail] < N_LOWER_CUTS)

    rows = trained.beyond[at, kept], new.beyond[at, kept]
    values = Shares.of("values", trait, rows, present, effect)
    if column.is_text:
        return [values, gaps]
    # Unshifted rows fall outside the range as often as training rows lay at its two ends.
    outside = Shares.of(
        "range",
        lambda _: f"outside {span_text(column, *new.ranges[at])}",
        (2 * effect, new.n_outside[at]),
        present,
        effect,
    ).rises()
    return [values, outside._replace(before=0 * outside.before), gaps]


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
    return f"{words[not is_lower]} {value_text(column, cut)}"


def span_text(column: Column, low: float, high: float) -> str:
    return f"{value_text(column, low)} to {value_text(column, high)}"


def value_text(column: Column, value: float) -> str:
    if column.kind == "date" and abs(value) < 1e7:
        return str(np.datetime64(int(value // 1), "D"))
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:g}"


def _effect(before: Floats | float, now: Floats | float) -> Floats:
    return 2 * np.abs(np.arcsin(np.sqrt(np.minimum(now, 1))) - np.arcsin(np.sqrt(before)))


def _matters(before: Floats | float, now: Floats | float) -> np.ndarray:
    return (_effect(before, now) >= _SMALL_EFFECT) & (np.abs(now - before) >= _SMALLEST_CHANGE)


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.0995 else f"{share:.0%}"
