"""The additive classifier."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from foldwise.classifiers.additive.boosting import CyclicBooster
from foldwise.classifiers.additive.kernels import TERM
from foldwise.classifiers.additive.pairs import strongest_pairs
from foldwise.classifiers.additive.shapes import Binning, ShapeFunction, as_trees
from foldwise.classifiers.base import Classifier, MarginMixin, ProbabilityMixin, Setting
from foldwise.classifiers.boosting.rounds import trees_per_round
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.monotone import MONOTONIC_CST, column_directions
from foldwise.classifiers.trees.structure import as_shares
from foldwise.data.edges import dense_edges
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.stored import require, stored

if TYPE_CHECKING:
    import polars as pl


@stored("AdditiveRecord")
class AdditiveRecord:
    """The shapes that the trees were made from: one for each column, and then the pairs.

    `n_rounds` were kept for the columns, and for the pairs.
    """

    shapes: tuple[ShapeFunction, ...]
    n_rounds: tuple[int, int]


@with_parameters
class AdditiveClassifier(ProbabilityMixin, MarginMixin, Classifier[Trees]):
    """A sum of boosted shape functions: one for each column, and a few for pairs of columns.

    The whole model can be read: see `scorecard` and `foldwise.plots.shapes`. It is the mean of 16
    fits that each leave out a fold, and boosting stops when the loss on those folds stops falling.

    Parameters
    ----------
    interactions : int, default=10
        Most pairs. Only those that stand out from chance are taken.
    learning_rate : float, default=0.15
        Shrinks each step.
    max_iter : int, default=2000
        Most rounds for the columns, and again for the pairs. A round steps each of them once.
    max_bins : int, default=255
        Most ranges of a numeric column, from 2 to 255. Few give a short scorecard.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name: 1 if the second of two classes may only grow likelier as the
        column rises, -1 if only less likely, 0 for no constraint. Such columns join no pair.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows.
    random_state : int or RandomState, default=0
        Seeds the folds.
    n_jobs : int, default=None
        Threads for binning and predicting; None uses every core. It changes only the speed.

    Attributes
    ----------
    term_names_ : list of str
        The columns, and then the pairs, as "a & b".
    term_importances_ : ndarray
        The mean size of what each term adds to a training row's logits.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of those, with half of each pair that it is in.
    n_iter_ : int
        Rounds kept.

    Notes
    -----
    A round gives each column a Newton step: the mean of all its stumps, weighted by their gains.
    Columns with less gain take smaller steps. Pairs are sought among the 32 most important columns,
    and boosted on what is left. Training takes about 200 bytes a row for each class. Repeated rows,
    such as one person's, straddle the folds and make it stop late, so lower `max_iter` for them.

    A column's points average 0 in training. Missing values have their own points, which are 0 if
    training met none, and a rare category stays near 0. For a card of whole points that is short
    enough to use by hand, see `foldwise.scorecard`.

    Examples
    --------
    >>> model = AdditiveClassifier().fit([[0], [1], [10], [11]], list("aabb"))
    >>> model.predict([[0], [11]]).tolist()
    ['a', 'b']
    """

    _output = "logit"
    _swept = frozenset({"interactions"})
    _rules: ClassVar = {
        "interactions": rules.whole(0),
        "learning_rate": rules.number(1e-6, 1, "[]"),
        "max_iter": rules.whole(1),
        "max_bins": rules.whole(2, 255),
        "monotonic_cst": MONOTONIC_CST,
    }

    _: KW_ONLY
    interactions: int = 10
    learning_rate: float = 0.15
    max_iter: int = 2000
    max_bins: int = 255
    monotonic_cst: Any = None
    class_weight: Any = None
    random_state: Any = 0
    n_jobs: int | None = None

    def scorecard(self) -> "pl.DataFrame":
        """Return the whole model as a Polars frame of `column`, `range` and `points`.

        A row's points, from the first line and from each range that it falls in, add up to its
        `decision_function`: for two classes, the log odds of the second. With more classes, each
        has its own lines, named in `class`. An unseen category counts as "(missing)".
        """
        from foldwise.classifiers.additive.scorecard import scorecard

        return scorecard(self._fitted)

    @property
    def term_names_(self) -> list[str]:
        return [shape.name(self._fitted.schema) for shape in self._fitted.record.shapes]

    @property
    def term_importances_(self) -> Floats:
        return np.array([shape.importance for shape in self._fitted.record.shapes])

    @property
    def feature_importances_(self) -> Floats:
        totals = np.zeros(self.n_features_in_)
        for shape in self._fitted.record.shapes:
            columns = [binning.column for binning in shape.binnings]
            totals[columns] += shape.importance / len(columns)
        return as_shares(totals)

    @property
    def n_iter_(self) -> int:
        return sum(self._fitted.record.n_rounds)

    def _learn(self, table: Table, labels: Labels) -> tuple[Trees, AdditiveRecord]:
        record, intercept = next(self._models(table, labels, [self.interactions]))
        return as_trees(record.shapes, table.schema, intercept), record

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        counts = [setting.get("interactions", self.interactions) for setting in settings]
        n_singles, singles = len(train.schema), None
        for record, intercept in self._models(train, labels, counts):
            if singles is None:  # Looking scores up is quicker than making trees to walk.
                singles = sum(shape.at(test) for shape in record.shapes[:n_singles])
            scores = sum((shape.at(test) for shape in record.shapes[n_singles:]), singles)
            yield np.pad(scores + intercept, ((0, 0), (labels.n_classes - len(intercept), 0)))

    def _models(
        self, table: Table, labels: Labels, pair_counts: Sequence[int]
    ) -> Iterator[tuple[AdditiveRecord, Floats]]:
        """A model and its intercept for each number of pairs, all on the same single shapes."""
        directions = column_directions(self.monotonic_cst, table.schema, labels.n_classes)
        booster = CyclicBooster(labels, self.learning_rate, self.max_iter, self._seed())
        singles = [(binning,) for binning in self._binnings(table, labels)]
        shapes, n_rounds = _boosted(booster, table, singles, directions)
        free = [shape for shape, sign in zip(shapes, directions, strict=True) if not sign]
        pairs = (
            strongest_pairs(free, table, *booster.derivatives(), booster.weights)
            if max(pair_counts)
            else []
        )
        for count in pair_counts:
            more: list[ShapeFunction] = []
            onward, n_more = booster, 0
            if pairs[:count]:
                onward = deepcopy(booster)
                more, n_more = _boosted(onward, table, pairs[:count], directions)
            record = AdditiveRecord(
                (*shapes, *more) if n_more else tuple(shapes), (n_rounds, n_more)
            )
            yield record, onward.base

    def _binnings(self, table: Table, labels: Labels) -> Iterator[Binning]:
        dense = Table(table.schema, table.values)
        tops = dense_edges(dense, labels.weights, int(self.max_bins), self._threads)
        for column, n_levels in enumerate(table.schema.level_counts.tolist()):
            if table.schema.categorical[column]:
                yield Binning(column, n_levels + 1, np.empty(0), np.arange(n_levels))
            else:
                edges, values = tops.of(column)[:-1], np.sort(dense.cells[:, column])
                short = np.array([float(f"{edge:.12g}") for edge in edges.tolist()])  # To print.
                is_same = values.searchsorted(short, "right") == values.searchsorted(edges, "right")
                edges = np.where(is_same, short, edges)
                yield Binning(column, len(edges) + 2, edges, np.empty(0, np.int64))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        fitted = self._fitted
        require(isinstance(fitted.record, AdditiveRecord), "the record holds no shapes")
        for shape in fitted.record.shapes:
            shape.check(fitted.schema, trees_per_round(len(fitted.present)))


def _boosted(
    booster: CyclicBooster, table: Table, wanted: Sequence[tuple[Binning, ...]], directions: Ints
) -> tuple[list[ShapeFunction], int]:
    """Boost a shape for each of the `wanted` binnings. Their means move to the booster's base."""
    terms, codes = np.zeros(len(wanted), TERM), np.empty((len(wanted), len(table)), np.uint32)
    sizes, first = [tuple(binning.size for binning in binnings) for binnings in wanted], 0
    for number, binnings in enumerate(wanted):
        bins = [binning.bins(table.values[:, binning.column]) for binning in binnings]
        codes[number], size = np.ravel_multi_index(bins, sizes[number]), sizes[number]
        column, stop = binnings[0].column, first + math.prod(size)
        n_ordered = 0 if table.schema.categorical[column] else size[0] - 1
        terms[number] = first, stop, n_ordered, size[1] if size[1:] else 0, directions[column]
        first = stop
    all_scores, n_rounds = booster.boost(terms, codes)
    shapes = []
    for term, cells, binnings, size in zip(terms, codes, wanted, sizes, strict=True):
        scores, sign = all_scores[term["first"] : term["stop"]], term["direction"]
        weights = np.bincount(cells, booster.weights, len(scores)).astype(np.float64)
        if sign:  # Against rounding.
            scores[:-1] = sign * np.maximum.accumulate(sign * scores[:-1])
        mean = weights @ scores / weights.sum()
        booster.base = booster.base + mean
        scores = (scores - mean).reshape(*size, -1)
        weights = weights.reshape(size)
        for axis in range(len(size)):  # If training had none missing, they add the mean, 0.
            if not weights.take(-1, axis).any():
                scores.swapaxes(axis, 0)[-1] = 0.0
        shapes.append(ShapeFunction(binnings, scores, weights).merged())
    return shapes, n_rounds
