"""Refits of a study's winner, probed on rows that neither they nor its tuning saw.

The work is sized by the effort model and never by the clock, so a study always gives one report.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.data.table import Table
from foldwise.evaluation.predictions import Predictions
from foldwise.model.predictor import Predictor
from foldwise.report.association import columns_by_association
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.threads import blocks
from foldwise.study.grid import sampled
from foldwise.study.methods import METHODS
from foldwise.study.outcome import Outcome
from foldwise.study.plan import refit_seconds
from foldwise.study.refit import refitted
from foldwise.study.selection import Recipe
from foldwise.study.shape import Shape

# In the effort model's seconds.
_LEAST_ALLOWANCE, _MOST_ALLOWANCE, _ALLOWANCE_PER_ROW = 0.8, 9.0, 2e-4
_SHARE_OF_BUDGET = 0.05
_PER_CELL = 1.5e-8
# Shares of the allowance. The learning curve's smaller fits together cost about as much as its last.
_FITTING, _SHUFFLING, _CURVE_SCORING, _REGIONS = 0.25, 0.3, 0.1, 0.1

_FEWEST_ROWS = 200
_MOST_TEST_ROWS = 5000
_FEWEST_COLUMNS, _MOST_COLUMNS = 12, 100
_MOST_SHUFFLES = 5
_CELLS_PER_BATCH = 2**21
_CURVE_POINTS = 5
_Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Importance:
    """How much worse the measure gets when each of `columns` is shuffled, worst first.

    `half_widths` are those of approximate 95% intervals, from the held-out rows' influences.
    """

    columns: Ints
    names: list[str]
    harms: Floats
    half_widths: Floats
    measure: str
    n_rows: int
    n_shuffles: int

    @property
    def is_clear(self) -> Bools:
        return self.harms > self.half_widths


class Probes:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self._problem, self._shape = outcome.problem, Shape.of(outcome.problem)
        by_size = np.clip(self._shape.rows * _ALLOWANCE_PER_ROW, _LEAST_ALLOWANCE, _MOST_ALLOWANCE)
        self._allowance = float(min(by_size, _SHARE_OF_BUDGET * (outcome.budget or np.inf)))
        self._fewest_rows = max(_FEWEST_ROWS, 20 * self._shape.classes)

    @cached_property
    def train(self) -> Ints:
        """The training rows, or as many as can be afforded."""
        count = len(self.outcome.trial_train)
        while count > self._fewest_rows and self._fit_seconds(count) > _FITTING * self._allowance:
            count = max(int(float(f"{0.8 * count:.2g}")), self._fewest_rows)
        if self.outcome.budget and self._fit_seconds(count) > self._allowance:
            raise ValueError("Refitting the winner would not fit in the time budget.")
        return self._sample(self.outcome.trial_train, count)

    @cached_property
    def importance(self) -> Importance:
        table, labels, measure = (
            self._problem.table,
            self._problem.labels,
            self.outcome.goal.measure,
        )
        affordable = self._affordable_rows(_SHUFFLING, self.outcome.trial_recipe, len(self.train))
        columns = np.arange(self._shape.columns)
        test = self._test_rows(
            self.outcome.trial_test, affordable // min(len(columns), _MOST_COLUMNS)
        )
        n_columns = int(np.clip(affordable // len(test), _FEWEST_COLUMNS, _MOST_COLUMNS))
        if n_columns < len(columns):
            columns = columns_by_association(table.take(self.train), labels.take(self.train))
            columns = np.sort(columns[:n_columns])
        n_shuffles = int(np.clip(affordable // (len(test) * len(columns)), 1, _MOST_SHUFFLES))

        intact = self._predictions(self._model, test)
        if reason := measure.why_undefined(intact):
            raise ValueError(
                f"On the {len(test):,} held-out rows, {measure.title} is undefined: {reason}."
            )
        groups = self._problem.groups
        units = np.arange(len(test)) if groups is None else groups[test]
        score, influences = measure(intact), measure.influences(intact)
        changes, errors = np.zeros((2, len(columns)))
        random = np.random.default_rng(self.outcome.seed)
        orders = np.concatenate([random.permutation(len(test)) for _ in range(n_shuffles)])
        for place, shuffles in enumerate(self._shuffled(test, columns, orders)):
            # Shuffling may leave a measure undefined, as precision is with no row called positive.
            defined = [(v, each) for each in shuffles if not np.isnan(v := measure(each))]
            if defined:
                changes[place] = np.mean([value for value, _ in defined]) - score
                moved = np.mean([measure.influences(each) for _, each in defined], axis=0)
                errors[place] = np.linalg.norm(np.bincount(units, moved - influences))
            else:
                changes[place] = errors[place] = np.nan
        harms = -changes if measure.higher_is_better else changes
        order = np.argsort(-harms, kind="stable")
        names = [table.schema.names[column] for column in columns[order]]
        return Importance(
            columns[order],
            names,
            harms[order],
            _Z_95 * errors[order],
            measure.title,
            len(test),
            n_shuffles,
        )

    @cached_property
    def delivered(self) -> Predictor:
        return self._on_our_threads(self.outcome.predictor)

    @property
    def grid_steps(self) -> int:
        """How fine a square grid the delivered model can afford to answer."""
        affordable = self._affordable_rows(_REGIONS, self.outcome.recipe, self._shape.rows)
        return int(np.clip(affordable**0.5, 32, 110))

    @cached_property
    def _model(self) -> Predictor:
        return self._refitted(self.train)

    def _refitted(self, rows: Ints) -> Predictor:
        outcome = self.outcome
        model = refitted(self._problem, outcome.trial_recipe, outcome.seed, outcome.n_threads, rows)
        return self._on_our_threads(model)

    def _on_our_threads(self, model: Predictor) -> Predictor:
        members = [
            replace(member, estimator=copy.copy(member.estimator)) for member in model.members
        ]
        for member in members:
            member.estimator.n_jobs = self.outcome.n_threads
        return replace(model, members=tuple(members))

    def _predictions(self, model: Predictor, rows: Ints) -> Predictions:
        return self._judged(model.apply(self._problem.table.take(rows))[1], rows)

    def _judged(self, probabilities: Floats, rows: Ints) -> Predictions:
        decision, truth = self.outcome.trial_recipe.decision, self._problem.labels.codes[rows]
        return self.outcome.goal.predictions(decision, probabilities, truth, rows)

    def _shuffled(self, test: Ints, columns: Ints, orders: Ints) -> Iterator[list[Predictions]]:
        """For each column, the predictions with its values put in each of the orders."""
        table = self._problem.table
        cells = table.take(test).values
        n_shuffles = len(orders) // len(test)
        for batch in blocks(len(columns), 1 + _CELLS_PER_BATCH // (n_shuffles * cells.size)):
            copies = np.tile(cells, (len(columns[batch]), n_shuffles, 1))
            for rows, column in zip(copies, columns[batch], strict=True):
                rows[:, column] = cells[orders, column]
            chances = self._model.apply(Table(table.schema, copies.reshape(-1, cells.shape[1])))[1]
            for of_column in chances.reshape(len(copies), n_shuffles, len(test), -1):
                yield [self._judged(each, test) for each in of_column]

    def _sample(self, rows: Ints, most: int) -> Ints:
        return sampled(rows, self._problem.labels, most, self.outcome.seed)

    def _test_rows(self, rows: Ints, affordable: int) -> Ints:
        return self._sample(rows, max(self._fewest_rows, min(affordable, _MOST_TEST_ROWS)))

    def _fit_seconds(self, n_rows: int) -> float:
        picks = [part.pick for part in self.outcome.trial_recipe.parts]
        shape = self._shape.with_rows(n_rows)
        return sum(refit_seconds(pick.grid, pick.setting, shape) for pick in picks)

    def _affordable_rows(self, share: float, recipe: Recipe, n_trained: int) -> int:
        """How many rows a share of the allowance can score."""
        shape = self._shape.with_rows(n_trained)
        per_row = sum(
            METHODS[part.pick.grid.method].effort(shape, part.pick.setting).per_row
            + _PER_CELL * (shape.columns + 4 * shape.classes)
            for part in recipe.parts
        )
        return int(share * self._allowance / per_row)
