"""Learning curves: how a classifier does as it is given more rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from foldwise.classifiers.trees.forest import RandomForestClassifier
from foldwise.data.splits import Split, stratified_order
from foldwise.data.table import Table
from foldwise.evaluation.diagnostics.diagnosis import Diagnosis, diagnosed
from foldwise.evaluation.diagnostics.fit_quality import (
    ByPointAndSplit,
    curve_experiment,
    held_out_estimate,
    points_of,
)
from foldwise.evaluation.display import Tabular
from foldwise.evaluation.metrics.measures import Measure, measure_named
from foldwise.evaluation.metrics.no_skill import NoSkill
from foldwise.evaluation.resampling.engine import Experiment, SplitResult, run_experiment
from foldwise.evaluation.resampling.inputs import is_pairwise, rows_for
from foldwise.evaluation.resampling.protocols import RowMetadata, seed_of
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import DataWarning, warn
from foldwise.schema.frames import as_table

_SMALLEST_SHARE = 1 / 16
_SIZE = rules.whole(2) | rules.number(0, 1, "(]")


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Tabular):
    """A measure on training and on held-out rows, at each size of training set.

    Attributes
    ----------
    measure : str
    sizes : array of int
        Training rows, rising.
    train, test, low, high : arrays of float
        `low` and `high` end the 95% interval of `test`.
    baseline : float
        The best that can be done on the measure without the columns.
    diagnosis : Diagnosis
    """

    measure: str
    sizes: Ints
    train: Floats
    test: Floats
    low: Floats
    high: Floats
    baseline: float
    diagnosis: Diagnosis

    @classmethod
    def of(
        cls,
        measure: Measure,
        sizes: Sequence[int] | Ints,
        train: ByPointAndSplit,
        test: ByPointAndSplit,
        baseline: float,
        *,
        flexible: float | None = None,
        groups: Ints | None = None,
    ) -> "LearningCurve":
        """From each size's predictions; `flexible` is a flexible model's held-out value."""
        sizes, points = np.asarray(sizes), points_of(measure, train, test, groups)
        last = points.held_out[-1]
        if last.reason:
            raise ValueError(f"On the held-out rows, {last}. Use another metric.")
        half = int(np.abs(np.log(2 * sizes[:-1] / sizes[-1])).argmin()) if len(sizes) > 1 else 0
        with_half = points.held_out[half].value
        perfect = measure.perfect_value(test[-1][0])
        diagnosis = diagnosed(
            measure, perfect, points.train[-1], last, with_half, baseline, flexible
        )
        return cls(measure.title, sizes, *points.arrays, baseline, diagnosis)

    def _caption(self) -> str:
        return f"Learning curve: {self.measure}, with 95% intervals for held-out rows"

    def _columns(self) -> dict[str, Any]:
        names = ("train", "test", "low", "high")
        return {"rows": self.sizes} | {name: getattr(self, name) for name in names}

    def _notes(self) -> list[str]:
        return [str(self.diagnosis)]


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sizes: int | Sequence[float] = 5,
    metric: str = "accuracy",
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    reference: Any = "forest",
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> LearningCurve:
    """Fit on growing parts of each training set, and say whether the fit is too loose or tight.

    Parameters
    ----------
    estimator, X, y, groups, time, random_state, n_jobs, scheduler
        As for `evaluate`. Training sets grow by whole groups, or back in time from the latest row.
    sizes : int or sequence, default=5
        A number of sizes, spaced by ratio from a sixteenth of the training rows to all of them;
        or the sizes, as counts of rows or as shares.
    metric : str, default="accuracy"
    cv : int, splitter or (train, test) pairs, default=5
    reference : "forest", classifier or None, default="forest"
        A flexible model, fitted on the same splits. Only if it does better is a poor fit called
        underfitting, not noise. "forest" is left out unless `X` is a dense table.
    **options
        `positive`, `class_weights` and `costs`, as for `Evaluation.estimate`.

    Returns
    -------
    LearningCurve
        Its `diagnosis` has the verdict, the remedy and whether more rows would help.
    """
    seed = seed_of(random_state)
    experiment, rows = curve_experiment(estimator, X, y, cv, groups, time, seed)
    measure = measure_named(metric, rows.labels.classes, **options)
    shares = _shares(sizes, min(len(split.train) for split in experiment.splits), rows)
    random = np.random.default_rng(seed)
    orders = [_growth_order(split.train, rows, random) for split in experiment.splits]
    grown = [
        Split(np.sort(order[: max(1, round(share * len(order)))]), split.test)
        for share in shares
        for order, split in zip(orders, experiment.splits, strict=True)
    ]

    def held_out(other: Experiment) -> float:
        parts = [outcome.reduced[0] for outcome in run_experiment(other, n_jobs, scheduler)]
        return held_out_estimate(measure, parts, rows.groups).value

    outcomes = run_experiment(
        replace(experiment, splits=grown, records_errors=True), n_jobs, scheduler
    )
    by_size = _fitted_sizes(outcomes, len(orders))
    test, train = (
        [[outcome.reduced[side] for outcome in outcomes[size]] for size in by_size]
        for side in (0, 1)
    )
    rival = _reference_experiment(reference, experiment, X, seed)
    guesses = [
        NoSkill.fit(measure, rows.truths(split.train)).predictions(rows.truths(split.test))
        for split in experiment.splits
    ]
    return LearningCurve.of(
        measure,
        [round(np.mean([len(split.train) for split in grown[size]])) for size in by_size],
        train,
        test,
        held_out_estimate(measure, guesses, rows.groups).value,
        flexible=None if rival is None else held_out(rival),
        groups=rows.groups,
    )


def _fitted_sizes(outcomes: list[SplitResult], n_splits: int) -> list[slice]:
    """Leave out the sizes that were too small for the estimator, as 10 rows are for k = 25."""
    failed = [each for each in outcomes if each.error is not None]
    start = (failed[-1].split // n_splits + 1) * n_splits if failed else 0
    if failed and (error := failed[-1].error):
        if start == len(outcomes):
            raise error
        message = f"The curve leaves out its smallest sizes, at which a fit failed: {error}"
        warn(message, DataWarning, stacklevel=3)
    return [slice(at, at + n_splits) for at in range(start, len(outcomes), n_splits)]


def _shares(sizes: Any, n_rows: int, rows: RowMetadata) -> Floats:
    if isinstance(sizes, Integral):
        rules.whole(2, 100).check("sizes", sizes)
        fewest = max(_SMALLEST_SHARE * n_rows, 10, 2 * rows.labels.n_classes)
        return np.unique(np.geomspace(min(fewest, n_rows), n_rows, int(sizes)).round()) / n_rows
    if not np.ndim(sizes) or not len(sizes):
        raise ValueError(f"sizes must be a count or a list of sizes, not {sizes!r}.")
    for size in sizes:
        _SIZE.check("Each of sizes", size)
        if size > n_rows:
            raise ValueError(f"sizes asks for {size:,} rows, but a training set has {n_rows:,}.")
    return np.unique([size / n_rows if size > 1 else size for size in sizes])


def _growth_order(train: Ints, rows: RowMetadata, random: np.random.Generator) -> Ints:
    """An order whose every start is a fair training set: recent, of whole groups, or stratified."""
    if not rows.is_constrained:
        return stratified_order(train, rows.labels.codes, random)
    train = random.permutation(train)
    if rows.times is not None:
        return train[np.argsort(-rows.times[train], kind="stable")]
    turns = random.permutation(rows.units.max() + 1)
    return train[np.argsort(turns[rows.units[train]], kind="stable")]


def _reference_experiment(
    reference: Any, experiment: Experiment, X: Any, seed: int
) -> Experiment | None:
    if not isinstance(reference, str):
        return None if reference is None else _with(experiment, reference, X)
    rules.one_of("forest").check("reference, if not a classifier or None,", reference)
    given = experiment.data.X
    is_table = isinstance(given, Table) or len(getattr(given, "shape", ())) == 2
    if experiment.data.pairwise or not is_table or (table := as_table(given)).is_sparse:
        return None
    leaf = 1 if len(table) < 500 else 3
    return _with(
        experiment, RandomForestClassifier(min_samples_leaf=leaf, random_state=seed), table
    )


def _with(experiment: Experiment, estimator: Any, X: Any) -> Experiment:
    data = replace(experiment.data, X=rows_for(estimator, X), pairwise=is_pairwise(estimator))
    return replace(experiment, estimator=estimator, data=data, training_rows=0)
