"""Refits of a study's winner, tested on rows that neither they nor their tuning saw.

The work is sized by the cost models and never by the clock, so a study always gives one report.
No cost model knows a guest's speed, so it also scores at most a fixed multiple of the table's rows.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.linear.form import Linear
from foldwise.classifiers.trees.form import Trees
from foldwise.data.splits import stratified_sample
from foldwise.evaluation.diagnostics.diagnosis import diagnosed
from foldwise.evaluation.diagnostics.learning import LearningCurve
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.explanation.shapley.sampling import MOST_STEPS, steps_per_round
from foldwise.model.predictor import Predictor
from foldwise.report.association import MOST_ROWS, columns_by_association
from foldwise.report.effects import Effect
from foldwise.report.importance import Importance
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.progress import Progress
from foldwise.runtime.threads import blocks, checkpoint
from foldwise.study.methods import BASELINE
from foldwise.study.planning.plan import refit_seconds
from foldwise.study.planning.shape import Shape
from foldwise.study.results.advice import Advice
from foldwise.study.results.outcome import Outcome
from foldwise.study.tuning.refit import refitted
from foldwise.study.tuning.selection import Candidate, CandidateMember

# In the cost models' seconds.
_LEAST_ALLOWANCE, _ALLOWANCE_PER_ROOT_ROW = 0.5, 0.017
_SHARE_OF_BUDGET = 0.05
_PER_FIT, _PER_CELL = 4e-3, 1.5e-8
_PER_EXPLAINED_NODE = 5e-8
# Shares of the allowance.
_FITTING, _SHUFFLING, _CURVE_SCORING, _REGIONS = 0.5, 0.35, 0.1, 0.05
_EXPLAINING = 0.5
_GUEST_PASSES = 60  # A guest's whole allowance, in passes over the table's rows.

_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_FLEXIBLE = ("svm", "forest", "boosting")
_FEWEST_ROWS = 200
_ENOUGH_TEST_ROWS, _MOST_TEST_ROWS = 1000, 5000
_FEWEST_COLUMNS, _MOST_COLUMNS = 12, 100
_MOST_SHUFFLES = 3
_MOST_PROBABILITIES = 400_000  # That a test must have, however many the classes.
_CELLS_PER_BATCH = 2**21


@dataclass(frozen=True, eq=False)
class Fold:
    """One of the study's outer folds, with the winning method as it was tuned without `test`."""

    candidate: Candidate
    train: Ints
    test: Ints


class Diagnostics:
    """Refits of the winner for importances and curves. Each raises ValueError if it cannot."""

    def __init__(self, outcome: Outcome, progress: Progress | None = None) -> None:
        self.outcome, self.progress = outcome, progress or Progress(shown=False)
        self._problem, self._shape = outcome.problem, Shape.of(outcome.problem)
        by_size = max(_ALLOWANCE_PER_ROOT_ROW * self._shape.rows**0.5, _LEAST_ALLOWANCE)
        self._allowance = float(min(by_size, _SHARE_OF_BUDGET * (outcome.budget or np.inf)))
        self._fewest_rows = max(_FEWEST_ROWS, 20 * self._shape.classes)

    @cached_property
    def folds(self) -> list[Fold]:
        """Enough folds to test on, if they can be afforded; or else one, with fewer rows."""
        self.require_learner()
        affordable, (first, *others) = _FITTING * self._allowance, self._outer_folds
        count = len(first.train)
        while (
            count > self._fewest_rows and self._curve_seconds(first.candidate, count) > affordable
        ):
            count = max(int(float(f"{0.8 * count:.2g}")), self._fewest_rows)
        spent = self._curve_seconds(first.candidate, count)
        if self.outcome.budget and spent > 2 * self._allowance:
            raise ValueError("Refitting the winner would not fit in the time budget.")
        folds = [replace(first, train=self._sample(first.train, count))]
        for fold in others if count == len(first.train) else []:
            spent += self._curve_seconds(fold.candidate, len(fold.train))
            if spent > affordable or sum(len(each.test) for each in folds) >= _ENOUGH_TEST_ROWS:
                break
            folds.append(fold)
        return folds

    @cached_property
    def advice(self) -> Advice:
        return Advice(self.outcome)

    @property
    def importance(self) -> Importance:
        return self._shuffling[0]

    @property
    def effects(self) -> dict[int, Effect]:
        """By position, for each column that was shuffled."""
        return self._shuffling[1]

    @cached_property
    def associated_columns(self) -> Ints:
        """First those that differ most between classes, in the first fold's training rows."""
        rows = self._outer_folds[0].train
        rows = rows[:: -(-len(rows) // MOST_ROWS)]
        table = self.outcome.predictor.own_columns(self._problem.table.take(rows))
        return self.columns[columns_by_association(table, self._problem.labels.take(rows))]

    @cached_property
    def columns(self) -> Ints:
        """The positions of those that the delivered model takes."""
        return np.array(self.outcome.predictor.places_in(self._problem.table.schema))

    @property
    def has_shuffled(self) -> bool:
        return "_shuffling" in vars(self)

    @cached_property
    def _shuffling(self) -> tuple[Importance, dict[int, Effect]]:
        table, first = self._problem.table, self.folds[0]
        affordable = self._affordable_rows(_SHUFFLING, first.candidate, len(first.train))
        columns = self.columns
        tests = self._tests(affordable // min(len(columns), _MOST_COLUMNS))
        n_rows = sum(map(len, tests))
        n_columns = int(np.clip(affordable // n_rows, _FEWEST_COLUMNS, _MOST_COLUMNS))
        if n_columns < len(columns):
            columns = np.sort(self.associated_columns[:n_columns])
        per_column = min(affordable // len(columns), 2 * _MOST_TEST_ROWS)
        n_shuffles = int(np.clip(per_column // n_rows, 1, _MOST_SHUFFLES))

        pairs = list(zip(self._models, tests, strict=True))
        by_fold = [self._shuffled(model, test, columns, n_shuffles) for model, test in pairs]
        intact = Predictions.joined([self._predictions(model, test) for model, test in pairs])
        starts = np.cumsum([0, *map(len, tests[:-1])])
        orders = [self._orders(len(test), n_shuffles) for test in tests]
        donors = np.hstack([start + each for start, each in zip(starts, orders, strict=True)])
        effects: dict[int, Effect] = {}

        def shuffles() -> Iterator[list[Predictions]]:
            """One column's at a time, since all would not fit in memory."""
            for at, of_folds in zip(columns.tolist(), zip(*by_fold, strict=True), strict=True):
                self.progress.advance("Report: shuffling columns", len(effects) / len(columns))
                said = [Predictions.joined(parts) for parts in zip(*of_folds, strict=True)]
                moved = list(zip(donors, said, strict=True))
                cells = table.values[intact.rows, at]
                effects[at] = Effect.of(table.schema.columns[at], cells, intact, moved)
                yield said

        names = {int(column): table.schema.names[column] for column in columns}
        measure, groups = self.outcome.objective.measure_of_skill, self._problem.groups
        return Importance.of(measure, intact, shuffles(), names, groups), effects

    @cached_property
    def learning_curve(self) -> LearningCurve:
        outcome, first = self.outcome, self.folds[0]
        n_train = len(first.train)
        affordable = self._affordable_rows(_CURVE_SCORING, first.candidate, n_train)
        tests = self._tests(affordable // (2 * len(_CURVE_SHARES)))
        fewest = min(max(10, 2 * self._shape.classes), n_train)
        sizes, seen, unseen = [], [], []
        for size in sorted({max(round(share * n_train), fewest) for share in _CURVE_SHARES}):
            self.progress.advance("Report: learning curve", size / n_train)
            trains = [
                f.train if size == n_train else self._sample(f.train, size) for f in self.folds
            ]
            try:
                models = (
                    self._models
                    if size == n_train
                    else [
                        self._refitted(fold.candidate, rows)
                        for fold, rows in zip(self.folds, trains, strict=True)
                    ]
                )
                owns = [self._own_rows(rows, len(t)) for rows, t in zip(trains, tests, strict=True)]
                said = [list(map(self._predictions, models, rows)) for rows in (owns, tests)]
            except ValueError:
                if size == n_train:
                    raise
                continue  # The winning setting needs more rows, as 45 neighbours do.
            sizes.append(size)
            seen.append(said[0])
            unseen.append(said[1])
        if self.ends_with_study:
            rows = self._own_rows(np.arange(self._shape.rows), len(tests[0]))
            sizes.append(len(self._outer_folds[0].train))
            seen.append([self._predictions(self.delivered, rows)])
            unseen.append([outcome.held_out[0]])
        values = {row.name: row.estimate.value for row in outcome.ranking}  # Best first.
        flexible = next((value for name, value in values.items() if name in _FLEXIBLE), None)
        measure, score = outcome.objective.measure, outcome.winner.estimate
        baseline = values[BASELINE]
        curve = LearningCurve.of(
            measure, sizes, seen, unseen, baseline, groups=self._problem.groups
        )
        # The curve gives the slope, but only the ranking's scores share their rows with each other.
        with_fewer = score.value - np.diff(curve.test[-2:]).sum()
        perfect, train = measure.perfect_value(outcome.held_out[0]), curve.train[-1]
        diagnosis = diagnosed(measure, perfect, train, score, with_fewer, baseline, flexible)
        return replace(curve, diagnosis=diagnosis)

    @property
    def ends_with_study(self) -> bool:
        """Whether the refits stop short, so that the curve's last point is the study's own."""
        is_sampled = any(
            part.best_setting.grid.most_final_rows for part in self.outcome.candidate.parts
        )
        return len(self.folds[0].train) < len(self._outer_folds[0].train) and not is_sampled

    @cached_property
    def delivered(self) -> Predictor:
        return self._on_our_threads(self.outcome.predictor)

    @property
    def grid_steps(self) -> int:
        """How fine a square grid the delivered model can afford to answer."""
        affordable = self._affordable_rows(_REGIONS, self.outcome.candidate, self._shape.rows)
        return int(np.clip(affordable**0.5, 40, 110))

    def explaining_plan(self, wanted: int) -> tuple[int, int]:
        """How many rows' reasons can be afforded, and how many steps of sampling for each.

        Exact ones visit every node of every tree.
        """
        outcome, seconds, per_step = self.outcome, 1e-3, 0.0
        for part, member in zip(outcome.candidate.parts, outcome.predictor.members, strict=True):
            form = member.form
            if isinstance(form, Trees):
                seconds += _PER_EXPLAINED_NODE * len(form.column) * self._shape.n_outputs**0.5
            elif not isinstance(form, Linear | Bayes):
                per_step += self._row_seconds(part, self._shape)
        width, allowance = len(outcome.predictor.column_names), _EXPLAINING * self._allowance
        n_rows = min(int(allowance / (seconds + per_step * steps_per_round(width))), wanted)
        if not (n_rows and per_step):
            return n_rows, MOST_STEPS
        return n_rows, min(int((allowance / n_rows - seconds) / per_step), MOST_STEPS)

    def require_learner(self) -> None:
        if self.outcome.winner.name == BASELINE:
            raise ValueError("The baseline won, and it ignores the columns.")

    @cached_property
    def _outer_folds(self) -> list[Fold]:
        """Those of the first repeat. Forward in time they differ in size, so the last serves."""
        design = self.outcome.design
        folds = [
            Fold(candidate, design.fits[outer.test.fit].split.train, design.rows(outer.test))
            for outer, candidate in zip(
                design.outer_folds, self.outcome.outer_candidates, strict=True
            )
            if outer.test is not None
        ]
        return folds[: design.scheme.folds] if design.scheme.kind == "nested" else folds[-1:]

    @cached_property
    def _models(self) -> list[Predictor]:
        models = []
        for done, fold in enumerate(self.folds):
            self.progress.advance("Report: refitting", done / len(self.folds))
            models.append(self._refitted(fold.candidate, fold.train))
        return models

    def _refitted(self, candidate: Candidate, rows: Ints) -> Predictor:
        checkpoint()
        outcome = self.outcome
        model = refitted(self._problem, candidate, outcome.options, outcome.n_threads, rows)
        return self._on_our_threads(model)

    def _on_our_threads(self, model: Predictor) -> Predictor:
        members = [
            replace(member, estimator=copy.copy(member.estimator)) for member in model.members
        ]
        for member in members:
            member.estimator.n_jobs = self.outcome.n_threads
        return replace(model, members=tuple(members))

    def _predictions(self, model: Predictor, rows: Ints) -> Predictions:
        return self._judged(model, model.apply(self._problem.table_of(rows))[1], rows)

    def _judged(self, model: Predictor, probabilities: Floats, rows: Ints) -> Predictions:
        return self._problem.predictions(rows, model.decision.codes(probabilities), probabilities)

    def _shuffled(
        self, model: Predictor, test: Ints, columns: Ints, n_shuffles: int
    ) -> Iterator[list[Predictions]]:
        """For each column, the predictions after each shuffle of its values."""
        orders = self._orders(len(test), n_shuffles)
        per_column = orders.size * len(model.column_names)
        for batch in blocks(len(columns), 1 + _CELLS_PER_BATCH // per_column):
            checkpoint()
            some, shuffles = columns[batch], []
            for place, column in enumerate(some):  # Each has its own copies of the rows.
                order = np.arange(len(some) * orders.size).reshape(len(some), -1)
                order[place] = orders.ravel()  # Every copy starts as the first does.
                shuffles.append((column[None], order.ravel()))
            copies = np.tile(test, len(some) * n_shuffles)
            chances = model.apply(self._problem.table_of(copies, shuffles))[1]
            for of_column in chances.reshape(len(some), n_shuffles, len(test), -1):
                yield [self._judged(model, each, test) for each in of_column]

    def _orders(self, n_rows: int, n_shuffles: int) -> Ints:
        random = np.random.default_rng(self.outcome.seed)
        return np.array([random.permutation(n_rows) for _ in range(n_shuffles)])

    def _sample(self, rows: Ints, most: int) -> Ints:
        return stratified_sample(rows, self._problem.labels.codes, most, self.outcome.seed)

    def _own_rows(self, train: Ints, n_tested: int) -> Ints:
        return self._sample(train, max(n_tested, _FEWEST_ROWS))

    def _tests(self, affordable: int) -> list[Ints]:
        """Each fold's test rows, cut to its share of those that can be afforded."""
        fewest = min(self._fewest_rows, _MOST_PROBABILITIES // self._shape.classes)
        total = max(fewest, min(affordable, _MOST_TEST_ROWS))
        return [self._sample(fold.test, total // len(self.folds)) for fold in self.folds]

    def _curve_seconds(self, candidate: Candidate, n_rows: int) -> float:
        return sum(
            _PER_FIT
            + _PER_CELL * share * n_rows * self._shape.columns
            + refit_seconds(
                best_setting.grid, best_setting.setting, self._shape.with_rows(share * n_rows)
            )
            for best_setting, _, _ in candidate.parts
            for share in _CURVE_SHARES
        )

    def _affordable_rows(self, share: float, candidate: Candidate, n_trained: int) -> int:
        """How many rows a share of the allowance can score."""
        shape = self._shape.with_rows(n_trained)
        per_row = sum(self._row_seconds(part, shape) for part in candidate.parts)
        return int(share * self._allowance / per_row)

    def _row_seconds(self, part: CandidateMember, shape: Shape) -> float:
        learner = part.best_setting.grid.learner
        seconds = learner.cost_model(shape, part.best_setting.setting).per_row
        seconds += _PER_CELL * (shape.columns + 4 * shape.classes)
        if learner.is_guest:
            return max(seconds, self._allowance / (_GUEST_PASSES * self._shape.rows))
        return seconds
