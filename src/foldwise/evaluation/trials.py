"""Trying each setting on each split: by sweeps where they serve, and else by one fit apiece."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone

from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.form import Output, with_absent_classes
from foldwise.classifiers.sweep import can_share_splits, sharing_groups, sweep
from foldwise.data.labels import Labels
from foldwise.data.splits import Split
from foldwise.data.table import Table
from foldwise.evaluation import responses
from foldwise.evaluation.dataset import Dataset, is_swept, take_rows
from foldwise.evaluation.execution import executor
from foldwise.evaluation.nesting import NestsItself, constrain
from foldwise.evaluation.predictions import Predictions
from foldwise.evaluation.protocols import LazySplits
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import thread_count

_MOST_SHARED_SPLITS = 50


class Judge(Protocol):
    """Reduces what a model says about some rows to what is kept of it."""

    def of_scores(self, scores: Floats, output: Output, rows: Ints) -> Any: ...

    def of_model(self, model: Any, X: Any, rows: Ints) -> Any: ...


@dataclass(frozen=True, eq=False)
class KeepPredictions:
    labels: Labels

    def of_scores(self, scores: Floats, output: Output, rows: Ints) -> Predictions:
        return responses.from_scores(scores, output, self.labels, rows)

    def of_model(self, model: Any, X: Any, rows: Ints) -> Predictions:
        said = responses.from_model(model, X, self.labels.classes, self.labels.codes[rows])
        return replace(said, rows=rows)


@dataclass(frozen=True, eq=False)
class Trials:
    """`training_rows` is the most training rows to judge too. `forgiving` records failed fits."""

    estimator: Any
    data: Dataset
    splits: Sequence[Split]
    judge: Judge
    settings: Sequence[Setting] = ({},)
    training_rows: int = 0
    forgiving: bool = False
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

    def judged_rows(self, split: Split) -> list[Ints]:
        if not self.training_rows:
            return [split.test]
        if len(split.train) <= self.training_rows:
            return [split.test, split.train]
        random = np.random.default_rng(0)
        return [split.test, random.choice(split.train, self.training_rows, replace=False)]


class Outcome(NamedTuple):
    """`verdicts` are the judge's, of the test rows and then of any training rows."""

    split: int
    setting: int
    verdicts: list[Any]
    fit_time: float
    score_time: float
    error: Exception | None = None


class _Task(NamedTuple):
    splits: Sequence[int]
    settings: Sequence[int]
    threads: int = 1


def run_trials(trials: Trials, n_jobs: int | None, scheduler: Any) -> list[Outcome]:
    """Return an outcome for each split and setting, ordered by split and then by setting.

    Unless asked, other libraries' estimators get one thread: some are not safe on several.
    """
    threads = 1 if n_jobs is None and not _ends_in_ours(trials.estimator) else thread_count(n_jobs)
    tasks = _tasks(trials)
    if scheduler is None:
        # The tasks of a last, partial round would leave threads idle, so they get those.
        for position in range(len(tasks) - (left := len(tasks) % threads), len(tasks)):
            tasks[position] = tasks[position]._replace(threads=threads // left)
    else:
        trials = replace(trials, on_cluster=True)
    with executor(trials, threads, scheduler) as pool:
        outcomes = [each for _, found in pool.run(_run_task, tasks) for each in found]
    return sorted(outcomes, key=lambda outcome: outcome[:2])


def _ends_in_ours(estimator: Any) -> bool:
    if hasattr(estimator, "steps"):  # A pipeline.
        return _ends_in_ours(estimator.steps[-1][1])
    if isinstance(estimator, NestsItself):
        return _ends_in_ours(estimator.estimator)
    return isinstance(estimator, Classifier)


def _tasks(trials: Trials) -> list[_Task]:
    """Never cut by threads or backend, so that all of them give the same results."""
    numbers, groups = range(len(trials.splits)), trials.groups
    if groups is None:
        return [_Task([n], [setting]) for n in numbers for setting in range(len(trials.settings))]
    if (
        not trials.training_rows
        and not isinstance(trials.splits, LazySplits)
        and len(numbers) <= _MOST_SHARED_SPLITS
        and can_share_splits(trials.estimator, trials.data.X, _labels(trials), trials.splits)
    ):
        return [_Task(numbers, group) for group in groups]
    return [_Task([number], group) for number in numbers for group in groups]


def _run_task(trials: Trials, task: _Task) -> list[Outcome]:
    if trials.groups is not None:
        try:
            return _swept(trials, task)
        except Exception:
            if not trials.forgiving:  # Otherwise single fits find which settings are to blame.
                raise
    with config_context(**trials.configuration):
        return [
            _fitted(trials, number, setting, task.threads)
            for number in task.splits
            for setting in task.settings
        ]


def _swept(trials: Trials, task: _Task) -> list[Outcome]:
    estimator, judge, started = trials.estimator, trials.judge, perf_counter()
    if hasattr(estimator, "n_jobs"):
        estimator = estimator._with({"n_jobs": task.threads})
    splits = [trials.splits[number] for number in task.splits]
    judged = [trials.judged_rows(split) for split in splits]
    asked = [Split(s.train, np.concatenate(rows)) for s, rows in zip(splits, judged, strict=True)]
    settings = [trials.settings[position] for position in task.settings]
    found, judging = [], 0.0
    for number, position, scores in sweep(
        estimator, trials.data.X, _labels(trials), asked, settings
    ):
        began = perf_counter()
        verdicts = _judged(judge, *responses.as_offered(estimator, scores), judged[number])
        found.append((task.splits[number], task.settings[position], verdicts))
        judging += perf_counter() - began
    times = (perf_counter() - started - judging) / len(found), judging / len(found)
    return [Outcome(*each, *times) for each in found]


def _judged(judge: Judge, scores: Floats, output: Output, parts: list[Ints]) -> list[Any]:
    if len(parts) == 1:
        return [judge.of_scores(scores, output, parts[0])]
    pieces = np.split(scores, [len(parts[0])])
    return [judge.of_scores(piece, output, rows) for piece, rows in zip(pieces, parts, strict=True)]


def _fitted(trials: Trials, number: int, setting: int, threads: int) -> Outcome:
    data, split, started = trials.data, trials.splits[number], perf_counter()
    parts = trials.judged_rows(split)
    if (
        isinstance(trials.judge, KeepPredictions)
        and (only := _trained_classes(trials, split)).size == 1
    ):
        sure = np.zeros((sum(map(len, parts)), 1))
        scores = with_absent_classes(sure, only, _labels(trials).n_classes, "logit")
        return Outcome(number, setting, _judged(trials.judge, scores, "logit", parts), 0, 0)
    model = configured(trials.estimator, trials.settings[setting])
    for part in (model, *model.get_params().values()):
        if isinstance(part, Classifier | NestsItself) and hasattr(part, "n_jobs"):
            part.n_jobs = threads
        if isinstance(part, NestsItself) and trials.on_cluster:
            part.scheduler = None  # Tasks that wait for tasks could hold every worker.
    X = data.features(split.train, split.train)
    arguments = data.arguments_for(split.train)
    if data.rows is not None:
        arguments |= constrain(model, data.rows.take(split.train), X)
    try:
        model.fit(X, None if data.y is None else take_rows(data.y, split.train), **arguments)
        fitted = perf_counter()
        verdicts = [
            trials.judge.of_model(model, data.features(rows, split.train), rows) for rows in parts
        ]
    except Exception as error:
        if not trials.forgiving:
            raise
        return Outcome(number, setting, [], perf_counter() - started, 0, error)
    return Outcome(number, setting, verdicts, fitted - started, perf_counter() - fitted)


def configured(estimator: Any, setting: Setting) -> Any:
    """An unfitted copy with `setting`, whose values may themselves be estimators."""
    return clone(estimator).set_params(**clone(dict(setting), safe=False))


def _trained_classes(trials: Trials, split: Split) -> Ints:
    return np.flatnonzero(_labels(trials).take(split.train).counts)


def _labels(trials: Trials) -> Labels:
    assert trials.data.rows is not None
    return trials.data.rows.labels
