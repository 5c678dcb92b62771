"""Scores for many settings and splits, from whatever work a method can share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.form import with_absent_classes
from foldwise.data.labels import Labels
from foldwise.data.splits import Split, split_tables
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import checkpoint, serial_blas


def sweep(
    estimator: Classifier[Any],
    table: Table,
    labels: Labels,
    splits: Sequence[Split],
    settings: Sequence[Setting],
) -> Iterator[tuple[int, int, Floats]]:
    """Yield (split, setting, scores on the split's test rows), in no fixed order.

    The scores are those of a separate fit, with a column for each of `labels.classes`.
    """
    for setting in settings:
        estimator._with(setting)._check_parameters()
    with serial_blas:
        for group in sharing_groups(estimator, settings):
            shared = estimator._with(_part(settings[group[0]], estimator, swept=False))
            varied = [_part(settings[position], estimator, swept=True) for position in group]
            for split, position, scores in _sweep_group(shared, table, labels, splits, varied):
                yield split, group[position], scores


def sharing_groups(estimator: Classifier[Any], settings: Sequence[Setting]) -> list[list[int]]:
    """Positions of the settings, gathered where one piece of work serves them all."""
    groups: dict[str, list[int]] = {}
    for position, setting in enumerate(settings):
        fixed = sorted(setting.keys() - estimator._swept)
        key = repr([(name, _identity(setting[name])) for name in fixed])
        groups.setdefault(key, []).append(position)
    return list(groups.values())


def leave_one_out(estimator: Classifier[Any], table: Table, labels: Labels) -> Floats | None:
    """Leave-one-out scores for about the cost of one fit, where the method can be exact."""
    estimator._check_parameters()
    is_weighted = (
        getattr(estimator, "class_weight", None) is not None or (labels.weights != 1).any()
    )
    if is_weighted or labels.counts.min() < 2:
        return None
    with serial_blas:
        return estimator._leave_one_out(table.for_training(), labels)


def _sweep_group(
    estimator: Classifier[Any],
    table: Table,
    labels: Labels,
    splits: Sequence[Split],
    settings: Sequence[Setting],
) -> Iterator[tuple[int, int, Floats]]:
    for number, split in enumerate(splits):
        checkpoint()
        train, test = split_tables(table, split)
        train, train_labels, present = estimator._training_set(train, labels.take(split.train))
        if len(present) > 1:
            results = estimator._sweep_fold(
                train, train_labels, test.recoded(train.schema), settings
            )
        else:
            results = (np.ones((len(test), 1)) for _ in settings)
        for position, scores in enumerate(results):
            widened = with_absent_classes(scores, present, labels.n_classes, estimator._output)
            yield number, position, widened


def _part(setting: Setting, estimator: Classifier[Any], *, swept: bool) -> Setting:
    return {name: value for name, value in setting.items() if (name in estimator._swept) == swept}


def _identity(value: Any) -> Any:
    return value if value is None or np.isscalar(value) else id(value)
