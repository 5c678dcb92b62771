"""Derived columns for a study's fits: learnt from each training set once, and shared."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.boosting.estimator import GradientBoostingClassifier
from foldwise.classifiers.trees.monotone import column_directions
from foldwise.data.labels import Labels
from foldwise.data.splits import Split
from foldwise.data.table import Table
from foldwise.features.recipe import FeatureRecipe, choose_panel, fit_features
from foldwise.features.training import TrainingRows
from foldwise.features.transformer import Transformer
from foldwise.runtime.arrays import Ints
from foldwise.runtime.memory import memory_limit
from foldwise.study.planning.grid import Grid
from foldwise.study.problem import Problem

_MOST_KEPT_BYTES = 400e6  # Prepared forms can triple it.


class DerivedSplit(NamedTuple):
    """A split's own derived table: its training rows, then its test rows.

    `rows` are their positions in the problem, and `split` their positions in `table`.
    """

    transformer: Transformer
    table: Table
    rows: Ints
    split: Split


@dataclass(eq=False)
class _Entry:
    """A derived split, or the lock under which one thread is making it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    derived: DerivedSplit | None = None
    n_bytes: int = 0


class DerivedSplits:
    """Derives a problem's columns for a split, and keeps the latest. Safe on several threads."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self._entries: OrderedDict[Any, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._panels: dict[bytes, tuple[int, ...]] = {}
        self._panel_locks: dict[bytes, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return DerivedSplits, (self.problem, self.seed)

    def panel(self, train: Ints) -> tuple[int, ...] | None:
        """The columns that every method fitted on these rows may read; None if it may read all."""
        if self.problem.max_columns is None:
            return None
        key = train.tobytes()
        with self._panel_locks.setdefault(key, threading.Lock()):
            if key not in self._panels:
                rows = self._training_rows(train)[1]
                self._panels[key] = choose_panel(rows, self.problem.max_columns, _quick_booster)
        return self._panels[key]

    def on_panel(self, grid: Grid, train: Ints) -> Grid:
        """`grid`, held to the panel of `train` even if it is fitted on a sample of those rows."""
        if (panel := self.panel(train)) is None:
            return grid
        recipe = (grid.learner.recipe or FeatureRecipe())._replace(panel=panel)
        return replace(grid, learner=replace(grid.learner, recipe=recipe))

    def of(
        self, recipe: FeatureRecipe, split: Split, estimator: Any, settings: Sequence[Setting]
    ) -> tuple[DerivedSplit, list[Setting]]:
        """Also return `settings`, with any monotone constraint restated for the derived table.

        A constrained column feeds no derived one, through which it could move the other way.
        """
        schema, n_classes = self.problem.table.schema, self.problem.labels.n_classes
        fixed = getattr(estimator, "monotonic_cst", None)
        directions = [
            column_directions(setting.get("monotonic_cst", fixed), schema, n_classes)
            for setting in settings
        ]
        if recipe.panel:
            directions = [each[list(recipe.panel)] for each in directions]
        withheld = tuple(np.flatnonzero(np.any(directions, axis=0)).tolist())
        derived = self._shared(recipe._replace(withheld=withheld), split)
        if fixed is None and not any("monotonic_cst" in setting for setting in settings):
            return derived, list(settings)
        kept = derived.transformer.kept
        restated: dict[bytes, list[int]] = {}
        for each in directions:  # Equal constraints must be one object, to share a sweep.
            added = [0] * (len(derived.table.schema) - len(kept))
            restated.setdefault(each.tobytes(), each[kept].tolist() + added)
        return derived, [
            {**setting, "monotonic_cst": restated[each.tobytes()]}
            for setting, each in zip(settings, directions, strict=True)
        ]

    def _shared(self, recipe: FeatureRecipe, split: Split) -> DerivedSplit:
        key = recipe, split.train.tobytes(), split.test.tobytes()
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
        with entry.lock:
            if entry.derived is None:
                entry.derived = self._derived(recipe, split)
                table = entry.derived.table
                entry.n_bytes = (12 if table.is_sparse else 8) * table.cells.size
        with self._lock:
            room = min(_MOST_KEPT_BYTES, memory_limit() / 20)
            while len(self._entries) > 1 and sum(e.n_bytes for e in self._entries.values()) > room:
                self._entries.popitem(last=False)
        return entry.derived

    def _training_rows(self, train: Ints) -> tuple[Ints, TrainingRows]:
        """Those of `train` that have weight: their positions, and the rows."""
        problem, labels = self.problem, self.problem.labels
        if labels.weights[train].any():
            train = train[labels.weights[train] > 0]
        else:  # The estimator will learn nothing, but it needs its columns.
            labels = replace(labels, weights=np.ones(len(labels)))
        everything = TrainingRows(
            problem.table, labels, problem.groups, problem.times, self.seed, problem.gap
        )
        return train, everything.take(train)

    def _derived(self, recipe: FeatureRecipe, split: Split) -> DerivedSplit:
        (train, rows), test = self._training_rows(split.train), self.problem.table.take(split.test)
        if recipe.panel:
            rows = replace(rows, table=rows.table.select(recipe.panel))
            test = test.select(recipe.panel)
        transformer, table = fit_features(recipe, rows, _quick_booster)
        if len(test):
            parts = table.cells, transformer.transform(test).cells
            cells = sparse.vstack(parts, format="csr") if table.is_sparse else np.vstack(parts)
            table = Table(table.schema, cells)
        own = Split(np.arange(len(train)), np.arange(len(train), len(table)))
        return DerivedSplit(transformer, table, np.concatenate([train, split.test]), own)


def fit_member(
    estimator: Classifier[Any], recipe: FeatureRecipe | None, splits: DerivedSplits, rows: Ints
) -> Transformer | None:
    """Fit `estimator` on some of the problem's rows, and return what must stand in front of it."""
    table, labels = splits.problem.table, splits.problem.labels
    if recipe is None:
        table = table if len(rows) == len(table) else table.take(rows)
        estimator.fit(table.without_texts(), labels.take(rows))
        return None
    derived, (setting,) = splits.of(recipe, Split(rows, rows[:0]), estimator, [{}])
    estimator.set_params(**setting).fit(derived.table, labels.take(derived.rows))
    return derived.transformer


def _quick_booster(table: Table, labels: Labels) -> GradientBoostingClassifier:
    return GradientBoostingClassifier(
        n_estimators=20,
        learning_rate=0.3,
        max_leaf_nodes=8,
        max_bins=63,
        min_samples_leaf=5,
        l2_regularization=1.0,
        random_state=0,
        n_jobs=1,
    ).fit(table, labels)
