"""Which rows each fit trains on and scores, and which scores each choice may look at."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from foldwise.data.splits import Split
from foldwise.evaluation.resampling.folds import assign_folds, split_of
from foldwise.evaluation.resampling.protocols import RowMetadata
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import counted

_HOLDOUT_FOLDS = 7  # Five to train on, one to choose by, one to test on.


class Scheme(NamedTuple):
    """A kind of nested resampling, with its numbers of outer folds and repeats.

    inner_folds : how many of the other folds are enough for an outer fold to choose by, if not all.
    """

    kind: Literal["nested", "forward", "holdout"]
    folds: int
    repeats: int = 1
    inner_folds: int | None = None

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
        if self.kind == "holdout":
            return [1 - 2 / _HOLDOUT_FOLDS]
        if self.kind == "forward":
            return [block / (folds + 2) for block in range(1, folds + 2)]
        inner = [1 - 2 / folds] * len(self.inner_pairs) if folds > 2 else [0.25] * 4
        return ([1 - 1 / folds] * folds + inner) * self.repeats

    @property
    def test_share(self) -> float:
        """All the fits' test rows, over the rows in the table."""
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


def draw_design(rows: RowMetadata, scheme: Scheme, seed: int) -> ResamplingDesign:
    """Draw the folds. The design's scheme has fewer where rows, groups or times run short."""
    wanted = {"holdout": _HOLDOUT_FOLDS, "forward": scheme.folds + 2}.get(scheme.kind)
    wanted = wanted or (4 if scheme.folds == 2 else scheme.folds)
    builder = _Builder(rows)
    for repeat, child in enumerate(np.random.SeedSequence(seed).generate_state(scheme.repeats)):
        folds = assign_folds(rows.labels, wanted, int(child), rows.groups, rows.times)
        count = builder.start(folds, repeat)
        if scheme.kind == "holdout":
            builder.add_holdout(count)
        elif scheme.kind == "forward":
            builder.add_forward(count)
        elif scheme.folds == 2 and count == 4:
            builder.add_halves()
        else:
            builder.add_nested(scheme._replace(folds=count))
    scheme = scheme._replace(folds=len(builder.outer_folds) // scheme.repeats)
    return ResamplingDesign(
        scheme, tuple(builder.fits), tuple(builder.outer_folds), OuterFold(tuple(builder.final))
    )


class _Builder:
    """Collects a design's fits and outer folds, one repeat at a time."""

    def __init__(self, rows: RowMetadata) -> None:
        self._rows = rows
        self.fits: list[Fit] = []
        self.outer_folds: list[OuterFold] = []
        self.final: list[FoldScores] = []

    def start(self, folds: Ints, repeat: int) -> int:
        self._folds, self._repeat = folds, repeat
        count = int(folds.max()) + 1
        if count < 3:
            rows = self._rows
            units = "times" if rows.times is not None else "groups"
            units = "rows" if rows.times is None and rows.groups is None else units
            raise ValueError(
                f"There are only {count} different {units}, and a study needs 3: to train on, to "
                f"choose by and to test on. Add {units}, or divide them more finely."
            )
        return count

    def add_nested(self, scheme: Scheme) -> None:
        """Each outer fold's inner folds are in cyclic order, from the one after it."""
        count, everything = scheme.folds, set(range(scheme.folds))
        inner: list[dict[int, FoldScores]] = [{} for _ in range(count)]
        for i, j in scheme.inner_pairs:
            on_i, on_j = self._fit(everything - {i, j}, [[i], [j]])
            inner[i][(j - i) % count], inner[j][(i - j) % count] = on_j, on_i
        for i, by_step in enumerate(inner):
            scores = [by_step[step] for step in sorted(by_step)]
            self._add_outer(scores, *self._fit(everything - {i}, [[i]]))

    def add_halves(self) -> None:
        """With two outer folds there is no other to choose by, so each is halved."""
        for (a, b), held_out in (((0, 1), [2, 3]), ((2, 3), [0, 1])):
            inner = [*self._fit([a], [[b]]), *self._fit([b], [[a]])]
            self._add_outer(inner, *self._fit([a, b], [held_out]))

    def add_forward(self, count: int) -> None:
        periods = [self._fit(range(block), [[block]])[0] for block in range(1, count)]
        self.final.append(periods[0])
        for position in range(1, len(periods)):
            self._add_outer(periods[:position], periods[position])

    def add_holdout(self, count: int) -> None:
        validation, test = self._fit(range(count - 2), [[count - 2], [count - 1]])
        self.final.append(validation)
        self._add_outer([validation], test)

    def _add_outer(self, inner: Sequence[FoldScores], test: FoldScores) -> None:
        self.outer_folds.append(OuterFold(tuple(inner), test, self._repeat))
        self.final.append(test)

    def _fit(self, trained: Iterable[int], scored: Sequence[Sequence[int]]) -> list[FoldScores]:
        tests = [np.flatnonzero(np.isin(self._folds, folds)) for folds in scored]
        train, test = np.flatnonzero(np.isin(self._folds, list(trained))), np.concatenate(tests)
        ends = np.cumsum([len(rows) for rows in tests]).tolist()
        parts = tuple(slice(end - len(rows), end) for rows, end in zip(tests, ends, strict=True))
        self.fits.append(Fit(split_of(train, test, self._rows.times), parts))
        return [FoldScores(len(self.fits) - 1, part) for part in range(len(parts))]
