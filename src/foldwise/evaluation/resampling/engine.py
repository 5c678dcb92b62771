"""The one engine that turns splits and settings into held-out scores, for any estimator.

Our estimators are swept, so that settings share work. Others are fitted once apiece.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone

from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.form import Output, with_absent_classes
from foldwise.classifiers.sweep import sharing_groups, sweep
from foldwise.data.labels import Labels
from foldwise.data.splits import Split
from foldwise.data.table import Table
from foldwise.data.user_rows import take_rows
from foldwise.evaluation.metrics import responses
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.execution import executor
from foldwise.evaluation.resampling.inputs import EstimatorInput, is_swept
from foldwise.evaluation.resampling.nesting import NestsItself, constrain
from foldwise.evaluation.resampling.protocols import RowMetadata
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint, thread_count


class Reducer(Protocol):
    """Reduces what a model says about some rows to what is kept of it."""

    def of_scores(self, scores: Floats, output: Output, rows: Ints) -> Any: ...

    def of_model(self, model: Any, X: Any, rows: Ints) -> Any: ...


@dataclass(frozen=True, eq=False)
class KeepPredictions:
    """Keeps the predictions as the estimator's public methods would give them."""

    rows: RowMetadata

    def of_scores(self, scores: Floats, output: Output, rows: Ints) -> Predictions:
        return self._placed(responses.from_scores(scores, output, self.rows.labels, rows), rows)

    def of_model(self, model: Any, X: Any, rows: Ints) -> Predictions:
        labels = self.rows.labels
        return self._placed(
            responses.from_model(model, X, labels.classes, labels.codes[rows]), rows
        )

    def _placed(self, predictions: Predictions, rows: Ints) -> Predictions:
        weights = self.rows.weights
        return replace(predictions, rows=rows, weights=None if weights is None else weights[rows])


@dataclass(frozen=True, eq=False)
class KeepScores:
    """Keeps the estimator's own (rows, classes) scores, and what kind of number they are."""

    classes: np.ndarray

    def of_scores(self, scores: Floats, output: Output, rows: Ints) -> tuple[Floats, Output]:
        return scores, output

    def of_model(self, model: Any, X: Any, rows: Ints) -> tuple[Floats, Output]:
        return responses.raw_scores(model, X, self.classes)


@dataclass(frozen=True, eq=False)
class Experiment:
    """An estimator, its settings, and the splits to try them on.

    training_rows : the most training rows to score as well as the test rows.
    records_errors : whether a failed fit is a result, in place of an exception.
    """

    estimator: Any
    data: EstimatorInput
    splits: Sequence[Split]
    reducer: Reducer
    settings: Sequence[Setting] = ({},)
    training_rows: int = 0
    records_errors: bool = False
    on_cluster: bool = False
    configuration: dict[str, Any] = field(default_factory=get_config)  # Threads do not inherit it.

    @cached_property
    def groups(self) -> list[list[int]] | None:
        """Positions of the settings that share a sweep, or None where sweeps cannot serve."""
        if not (isinstance(self.data.X, Table) and isinstance(self.estimator, Classifier)):
            return None
        groups = sharing_groups(self.estimator, self.settings)
        examples = (self.estimator._with(self.settings[group[0]]) for group in groups)
        return groups if all(map(is_swept, examples)) else None

    def scored_rows(self, split: Split) -> list[Ints]:
        if not self.training_rows:
            return [split.test]
        if len(split.train) <= self.training_rows:
            return [split.test, split.train]
        random = np.random.default_rng(0)
        return [split.test, random.choice(split.train, self.training_rows, replace=False)]


class SplitResult(NamedTuple):
    """One setting on one split. `reduced` is for the test rows, then for any training rows."""

    split: int
    setting: int
    reduced: list[Any]
    fit_time: float
    score_time: float
    error: Exception | None = None


class _Assignment(NamedTuple):
    """Positions of a split and of the settings that one worker runs on it."""

    split: int
    settings: Sequence[int]
    threads: int = 1


def run_experiment(experiment: Experiment, n_jobs: int | None, scheduler: Any) -> list[SplitResult]:
    """Return an outcome for each split and setting, ordered by split and then by setting.

    Unless asked, other libraries' estimators get one thread: some are not safe on several.
    """
    threads = (
        1 if n_jobs is None and not _ends_in_ours(experiment.estimator) else thread_count(n_jobs)
    )
    tasks = _tasks(experiment)
    if scheduler is None:
        # The tasks of a last, partial round would leave threads idle, so they get those.
        for position in range(len(tasks) - (left := len(tasks) % threads), len(tasks)):
            tasks[position] = tasks[position]._replace(threads=threads // left)
    else:
        experiment = replace(experiment, on_cluster=True)
    with executor(experiment, threads, scheduler) as pool:
        outcomes = [each for _, found in pool.run(_run_task, tasks) for each in found]
    return sorted(outcomes, key=lambda outcome: outcome[:2])


def _ends_in_ours(estimator: Any) -> bool:
    if hasattr(estimator, "steps"):  # A pipeline.
        return _ends_in_ours(estimator.steps[-1][1])
    if isinstance(estimator, NestsItself) and hasattr(estimator, "estimator"):
        return _ends_in_ours(estimator.estimator)
    return isinstance(estimator, Classifier)


def _tasks(experiment: Experiment) -> list[_Assignment]:
    """Never cut by threads or backend, so that all of them give the same results."""
    groups = experiment.groups or [[setting] for setting in range(len(experiment.settings))]
    return [_Assignment(*each) for each in product(range(len(experiment.splits)), groups)]


def held_out_results(
    experiment: Experiment, split: int, settings: Sequence[int], threads: int
) -> Iterator[SplitResult]:
    """Yield the result of each of these settings as it is made, on this thread."""
    run = _fitted_apiece if experiment.groups is None else _swept
    return run(experiment, _Assignment(split, settings, threads))


def _run_task(experiment: Experiment, task: _Assignment) -> list[SplitResult]:
    if experiment.groups is None:
        return list(_fitted_apiece(experiment, task))
    try:
        found = list(_swept(experiment, task))
    except Exception:
        if not experiment.records_errors:  # Otherwise single fits find which are to blame.
            raise
        return list(_fitted_apiece(experiment, task))
    shared = sum(each.fit_time for each in found) / len(found)
    return [each._replace(fit_time=shared) for each in found]


def _swept(experiment: Experiment, task: _Assignment) -> Iterator[SplitResult]:
    estimator, reducer, started = experiment.estimator, experiment.reducer, perf_counter()
    if hasattr(estimator, "n_jobs"):
        estimator = estimator._with({"n_jobs": task.threads})
    split = experiment.splits[task.split]
    scored = experiment.scored_rows(split)
    if experiment.training_rows:
        split = Split(split.train, np.concatenate(scored))
    settings = [experiment.settings[position] for position in task.settings]
    table, output = experiment.data.X, estimator._output
    for _, position, scores in sweep(estimator, table, _labels(experiment), [split], settings):
        fitted = perf_counter()
        if not isinstance(reducer, KeepScores):
            scores, output = responses.as_offered(estimator, scores)
        reduced = _reduced(reducer, scores, output, scored)
        times = fitted - started, perf_counter() - fitted
        yield SplitResult(task.split, task.settings[position], reduced, *times)
        started = perf_counter()


def _reduced(reducer: Reducer, scores: Floats, output: Output, parts: list[Ints]) -> list[Any]:
    pieces = np.split(scores, [len(parts[0])]) if len(parts) > 1 else [scores]
    return [reducer.of_scores(s, output, rows) for s, rows in zip(pieces, parts, strict=True)]


def _fitted_apiece(experiment: Experiment, task: _Assignment) -> Iterator[SplitResult]:
    for setting in task.settings:
        checkpoint()
        with config_context(**experiment.configuration):
            result = _fitted(experiment, task.split, setting, task.threads)
        yield result


def _fitted(experiment: Experiment, number: int, setting: int, threads: int) -> SplitResult:
    data, split, started = experiment.data, experiment.splits[number], perf_counter()
    parts = experiment.scored_rows(split)
    if isinstance(experiment.reducer, KeepPredictions | KeepScores):
        totals = _labels(experiment).take(split.train).class_totals
        if len(only := np.flatnonzero(totals)) == 1:  # Many estimators refuse a lone class.
            sure = np.zeros((sum(map(len, parts)), 1))
            scores = with_absent_classes(sure, only, len(totals), "logit")
            reduced = _reduced(experiment.reducer, scores, "logit", parts)
            return SplitResult(number, setting, reduced, 0, 0)
    model = configured(experiment.estimator, experiment.settings[setting])
    for part in (model, *model.get_params().values()):
        if isinstance(part, Classifier | NestsItself) and hasattr(part, "n_jobs"):
            part.n_jobs = threads
        if isinstance(part, NestsItself) and experiment.on_cluster and hasattr(part, "scheduler"):
            part.scheduler = None  # Tasks that wait for tasks could hold every worker.
    try:
        fit_on(model, data, split.train)
        fitted = perf_counter()
        reduced = [
            experiment.reducer.of_model(model, data.features(rows, split.train), rows)
            for rows in parts
        ]
    except Exception as error:
        if not experiment.records_errors:
            raise
        return SplitResult(number, setting, [], perf_counter() - started, 0, error)
    return SplitResult(number, setting, reduced, fitted - started, perf_counter() - fitted)


def fit_on(model: Any, data: EstimatorInput, rows: Ints) -> Any:
    """Fit `model` on these rows, with their weights, and with their groups in any inner folds."""
    X, arguments = data.features(rows, rows), data.arguments_for(rows)
    if data.rows is not None:
        arguments |= constrain(model, data.rows.take(rows), X)
    model.fit(X, None if data.y is None else take_rows(data.y, rows), **arguments)
    return model


def configured(estimator: Any, setting: Setting) -> Any:
    """An unfitted copy with `setting`, whose values may themselves be estimators."""
    return clone(estimator).set_params(**clone(dict(setting), safe=False))


def _labels(experiment: Experiment) -> Labels:
    assert experiment.data.rows is not None
    return experiment.data.rows.labels
