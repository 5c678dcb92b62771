"""Which rows each fit trains on and scores, and which scores each choice may look at."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from foldwise.data.splits import Split
from foldwise.evaluation.resampling.folds import assign_folds
from foldwise.evaluation.resampling.protocols import RowMetadata, holdout, k_fold
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import Message, Setting, counted

_HOLDOUT_FOLDS = 7  # Five to train on, one to choose by, one to test on.
_DRAWN_INNER_FOLDS = 3


class Scheme(NamedTuple):
    """A kind of nested resampling, with its numbers of outer folds and repeats.

    inner_folds : how many of the other folds are enough for an outer fold to choose by, if not all.
    drawn_shares : each fit's shares of training and test rows, where the kind does not tell them.
    """

    kind: Literal["nested", "forward", "holdout", "given"]
    folds: int
    repeats: int = 1
    inner_folds: int | None = None
    drawn_shares: tuple[tuple[float, float], ...] = ()

    @property
    def inner_pairs(self) -> list[tuple[int, int]]:
        """The two folds that each inner fit leaves out. It serves the choices of both."""
        pairs: list[tuple[int, int]] = []
        for step, i in product(range(1, self.folds), range(self.folds)):
            j, served = (i + step) % self.folds, sum(i in pair for pair in pairs)
            if served < (self.inner_folds or self.folds) and (j, i) not in pairs:
                pairs.append((i, j))
        return pairs

    @property
    def description(self) -> str:
        if self.kind == "given":
            return f"{counted(self.folds, 'given split')}, with every choice nested inside"
        if self.kind == "holdout":
            return "one split into training, validation and test rows (5:1:1)"
        if self.kind == "forward":
            return f"nested validation forward in time, over {counted(self.folds, 'test period')}"
        repeats = f", repeated {self.repeats} times" if self.repeats > 1 else ""
        return f"nested {self.folds}-fold cross-validation{repeats}"

    @property
    def training_shares(self) -> list[float]:
        """Each fit's share of the rows."""
        folds = self.folds
        if self.drawn_shares:
            return [training for training, _ in self.drawn_shares]
        if self.kind == "holdout":
            return [1 - 2 / _HOLDOUT_FOLDS]
        if self.kind == "forward":
            return [block / (folds + 2) for block in range(1, folds + 2)]
        inner = [1 - 2 / folds] * len(self.inner_pairs) if folds > 2 else [0.25] * 4
        return ([1 - 1 / folds] * folds + inner) * self.repeats

    @property
    def test_share(self) -> float:
        """All the fits' test rows, over the rows in the table."""
        if self.drawn_shares:
            return sum(test for _, test in self.drawn_shares)
        if self.kind == "holdout":
            return 2 / _HOLDOUT_FOLDS
        if self.kind == "forward":
            return 1.0
        return (1 + 2 * len(self.inner_pairs) / self.folds) * self.repeats


class Fit(NamedTuple):
    """One training set. Its test rows are whole folds, laid end to end as `parts`."""

    split: Split
    parts: tuple[slice, ...]


class FoldScores(NamedTuple):
    """One fold's held-out scores from one fit."""

    fit: int
    part: int


@dataclass(frozen=True, eq=False)
class OuterFold:
    """An outer fold: choices are made on the `inner` scores, and judged on the `test` ones.

    No inner fit has trained on or scored a test row. The choice of the final model has no test.
    """

    inner: tuple[FoldScores, ...]
    test: FoldScores | None = None
    repeat: int = 0

    @property
    def scores(self) -> tuple[FoldScores, ...]:
        return self.inner if self.test is None else (*self.inner, self.test)


@dataclass(frozen=True, eq=False)
class ResamplingDesign:
    """A scheme as drawn for some rows: its fits, its outer folds and its final choice."""

    scheme: Scheme
    fits: tuple[Fit, ...]
    outer_folds: tuple[OuterFold, ...]
    final: OuterFold

    @property
    def all_folds(self) -> tuple[OuterFold, ...]:
        return (*self.outer_folds, self.final)

    def rows(self, fold: FoldScores) -> Ints:
        fit = self.fits[fold.fit]
        return fit.split.test[fit.parts[fold.part]]


def draw_design(
    rows: RowMetadata, scheme: Scheme, seed: int, given: Sequence[Split] = ()
) -> ResamplingDesign:
    """Draw the folds, unless the outer ones are `given`.

    The design's scheme has fewer where rows, groups or times run short.
    """
    builder = _Builder(rows, seed)
    if given:
        scheme = Scheme("given", len(given))
        for split in given:
            builder.add_outer(split, _within(split, given) or builder.drawn_within(split))
    else:
        for repeat, child in enumerate(np.random.SeedSequence(seed).generate_state(scheme.repeats)):
            builder.add_repeat(scheme, repeat, int(child))
    if not builder.outer_folds:
        cause, remedy = ("gap", "Shorten it") if rows.gap else ("folds", "Give larger splits")
        shortage = " leaves too few rows to train on, to choose by and to test on. "
        raise ValueError(Message(Setting(cause), f"{shortage}{remedy}, or add rows."))
    scheme = scheme._replace(folds=len(builder.outer_folds) // scheme.repeats)
    if given or rows.gap:
        sizes = np.array([(len(split.train), len(split.test)) for split, _ in builder.fits])
        scheme = scheme._replace(drawn_shares=tuple(map(tuple, (sizes / len(rows)).round(3))))
    return ResamplingDesign(
        scheme, tuple(builder.fits), tuple(builder.outer_folds), OuterFold(tuple(builder.final))
    )


def _within(outer: Split, splits: Sequence[Split]) -> list[Split]:
    """The splits that test other rows than `outer` does, cut down to its training rows."""
    cut = (
        Split(*(side[np.isin(side, outer.train)] for side in (split.train, split.test)))
        for split in splits
        if not np.isin(split.test, outer.test).any()
    )
    return [split for split in cut if len(split.train) and len(split.test)]


class _Builder:
    """Collects a design's fits and outer folds, one repeat at a time."""

    def __init__(self, rows: RowMetadata, seed: int) -> None:
        self._rows, self._seed, self._repeat = rows, seed, 0
        self._fit_of: dict[bytes, int] = {}
        self.fits: list[Fit] = []
        self.outer_folds: list[OuterFold] = []
        self.final: list[FoldScores] = []

    def add_repeat(self, scheme: Scheme, repeat: int, seed: int) -> None:
        wanted = {"holdout": _HOLDOUT_FOLDS, "forward": scheme.folds + 2}.get(scheme.kind)
        rows, wanted = self._rows, wanted or (4 if scheme.folds == 2 else scheme.folds)
        self._folds = assign_folds(rows.labels, wanted, seed, rows.groups, rows.times)
        self._repeat, count = repeat, int(self._folds.max()) + 1
        if count < 3:
            units = "times" if rows.times is not None else "groups"
            units = "rows" if rows.times is None and rows.groups is None else units
            raise ValueError(
                f"There are only {count} different {units}, and a study needs 3: to train on, to "
                f"choose by and to test on. Add {units}, or divide them more finely."
            )
        if scheme.kind == "holdout":
            self._add_holdout(count)
        elif scheme.kind == "forward":
            periods = [self._split(range(block), [block]) for block in range(1, count)]
            for period in periods:
                self.add_outer(period, _within(period, periods))
        elif scheme.folds == 2 and count == 4:  # There is no other fold to choose by: halve each.
            for (a, b), held_out in (((0, 1), [2, 3]), ((2, 3), [0, 1])):
                inner = [self._split([a], [b]), self._split([b], [a])]
                self.add_outer(self._split([a, b], held_out), inner)
        else:
            self._add_nested(scheme._replace(folds=count))

    def add_outer(self, split: Split, inner: Sequence[Split]) -> None:
        """A split with nothing to choose by, as the first period, serves only the final choice."""
        if len(split.train):
            scores = tuple(map(self._scores, inner))
            self.final.append(self._scores(split))
            if scores:
                self.outer_folds.append(OuterFold(scores, self.final[-1], self._repeat))

    def drawn_within(self, outer: Split) -> list[Split]:
        """Splits of its training rows, if they are enough: folds, or else the latest held out."""
        drawn: list[Split] = []
        with suppress(ValueError):
            own = self._rows.take(outer.train)
            if own.times is None:
                drawn = k_fold(own, _DRAWN_INNER_FOLDS, self._seed)
            else:
                drawn = holdout(own, 1 / (_HOLDOUT_FOLDS - 1), self._seed)
        return [Split(outer.train[s.train], outer.train[s.test]) for s in drawn if len(s.train)]

    def _add_nested(self, scheme: Scheme) -> None:
        """Each outer fold's inner folds are in cyclic order, from the one after it."""
        count, everything = scheme.folds, set(range(scheme.folds))
        pairs = {frozenset(pair) for pair in scheme.inner_pairs}
        for i in range(count):
            others = [j % count for j in range(i + 1, i + count) if {i, j % count} in pairs]
            inner = [self._split(everything - {i, j}, [j]) for j in others]
            self.add_outer(self._split(everything - {i}, [i]), inner)

    def _add_holdout(self, count: int) -> None:
        """One fit serves both splits, unless its rows would then lie two gaps before the test."""
        outer = self._split(range(count - 1), [count - 1])
        if self._rows.gap:
            inner = self.drawn_within(outer)
        else:
            inner = _within(outer, [self._split(range(count - 2), [count - 2])])
            outer = Split(inner[0].train, outer.test) if inner else outer
        self.final += map(self._scores, inner)
        self.add_outer(outer, inner)

    def _split(self, trained: Iterable[int], tested: Iterable[int]) -> Split:
        train, test = (np.flatnonzero(np.isin(self._folds, [*each])) for each in (trained, tested))
        return self._rows.split(train, test)

    def _scores(self, split: Split) -> FoldScores:
        """Splits with the same training rows share a fit, which then scores the rows of each."""
        at = self._fit_of.setdefault(split.train.tobytes(), len(self.fits))
        if at == len(self.fits):
            self.fits.append(Fit(Split(split.train, split.test[:0]), ()))
        known, parts = self.fits[at]
        for place, part in enumerate(parts):
            if np.array_equal(known.test[part], split.test):
                return FoldScores(at, place)
        test = np.concatenate([known.test, split.test])
        self.fits[at] = Fit(Split(known.train, test), (*parts, slice(len(known.test), len(test))))
        return FoldScores(at, len(parts))
