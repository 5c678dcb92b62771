"""One member's Shapley values, by whichever algorithm suits its form."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.form import ClassShares, with_absent_classes
from foldwise.classifiers.kernel.form import Expansion
from foldwise.classifiers.kernel.landmarks import Landmarks
from foldwise.classifiers.linear.form import Linear
from foldwise.classifiers.neighbours.form import Neighbours
from foldwise.classifiers.trees.form import Trees
from foldwise.data.encoding import Features
from foldwise.data.table import Schema, Table
from foldwise.explanation.shapley.additive import BaselineShapley, BayesShapley, LinearShapley
from foldwise.explanation.shapley.guests import GuestShapley
from foldwise.explanation.shapley.landmarks import LandmarkShapley
from foldwise.explanation.shapley.link import as_logits
from foldwise.explanation.shapley.sampling import SampledShapley, Walks
from foldwise.explanation.shapley.trees import TreeShapley
from foldwise.explanation.training_rows import decoded
from foldwise.model.guests import Guest, GuestPredictor
from foldwise.model.predictor import Member, Predictor
from foldwise.monitoring.summary import quantile_ranks
from foldwise.runtime.arrays import Floats, Ints


class Algorithm(Protocol):
    """Splits raw scores into `base` (classes) and `values` (rows, columns, classes)."""

    base: Floats

    def values(self, table: Table, n_threads: int) -> Floats: ...


_MOST_SPARSE_ROWS = 128
_EXACT: dict[type, Callable[[Any, Schema, Ints], Algorithm]] = {
    Bayes: BayesShapley,
    ClassShares: BaselineShapley,
    Linear: LinearShapley,
    Trees: TreeShapley,
}


class MemberShapley:
    """Splits a member's weighted logits among the user's columns. `raw` splits its scores."""

    def __init__(self, member: Member, predictor: Predictor, seed: int, most_steps: int) -> None:
        self._member, estimator = member, member.estimator
        self.raw: Algorithm | SampledShapley
        self.output = estimator._output
        if isinstance(estimator, Guest) and isinstance(predictor, GuestPredictor):
            self.raw = GuestShapley(estimator, predictor.background, seed, most_steps)
            return
        if type(member.form) in (*_EXACT, Landmarks):
            self.raw = _Exact(member, predictor)
            return
        score = estimator._scores
        if member.calibration is None and getattr(estimator, "probability", False):
            score, self.output = estimator.predict_proba, "probability"  # An SVC's own.
        background = _background(member, predictor)
        self.raw = SampledShapley(
            lambda table: score(member.inputs(table)), background, seed, most_steps
        )

    @property
    def base(self) -> Floats:
        return self._as_logits(np.zeros((0, 1, len(self.raw.base))))[0]

    def logits(self, values: Floats) -> Floats:
        """Restate (rows, columns, classes) values of the raw scores."""
        return self._as_logits(values)[1]

    def estimate(self, walks: Walks) -> tuple[Floats, Floats]:
        """One row's values as logits, and the variances of those about the classes' mean."""
        values = walks.values()
        # Given the row's total the logits are linear in the values, so unit steps give the slopes.
        units = np.eye(values.shape[1])
        slopes = self.logits(np.vstack([units, -units, values.sum(axis=0)])[None])[0, : len(units)]
        errors = walks.errors(slopes - slopes.mean(axis=1, keepdims=True))
        return self.logits(values[None])[0], np.square(errors)

    def _as_logits(self, values: Floats) -> tuple[Floats, Floats]:
        member = self._member
        base, values = as_logits(self.raw.base, values, self.output, member.calibration)
        return member.weight * base, member.weight * values


class _Exact:
    """A form's own algorithm, restated for the user's columns and for every class.

    Inputs that derive from the same columns are one player, whose value those columns share.
    """

    def __init__(self, member: Member, predictor: Predictor) -> None:
        n_columns, fitted = len(predictor.schema), member.estimator._fitted
        self._member, self._n_columns = member, n_columns
        players = np.arange(n_columns)
        if member.transformer is not None:
            ends = np.array([(min(each), max(each)) for each in member.transformer.sources])
            pairs, players = np.unique(ends @ [n_columns, 1], return_inverse=True)
            self._sources = np.divmod(pairs, n_columns)
        self._algorithm: Algorithm
        if isinstance(fitted.form, Landmarks):
            # Sorted side by side, two columns would give a ratio values that it never has.
            cells = np.random.default_rng(0).permuted(_background(member, predictor).values, axis=0)
            inputs = member.estimator._rows(member.inputs(Table(predictor.schema, cells)))
            self._algorithm = LandmarkShapley(fitted.form, inputs, players)
        else:
            self._algorithm = _EXACT[type(fitted.form)](fitted.form, fitted.schema, players)
        self.base = self._widened(self._algorithm.base[None])[0]

    def values(self, table: Table, n_threads: int) -> Floats:
        member, fitted = self._member, self._member.estimator._fitted
        values = self._algorithm.values(member.estimator._rows(member.inputs(table)), n_threads)
        if member.transformer is not None:
            halves, values = values / 2, np.zeros((len(table), self._n_columns, values.shape[2]))
            for player, (first, second) in enumerate(zip(*self._sources, strict=True)):
                values[:, first] += halves[:, player]
                values[:, second] += halves[:, player]
        if len(fitted.present) == len(fitted.classes):
            return np.ascontiguousarray(values)
        # An absent class trails the lowest score, so columns move it as far as they move any.
        moves = self._widened(self._algorithm.base + values.sum(axis=1)) - self.base
        sizes = np.abs(values).sum(axis=2, keepdims=True)
        widened = moves[:, None] * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
        widened[:, :, fitted.present] = values
        return widened

    def _widened(self, scores: Floats) -> Floats:
        fitted, output = self._member.estimator._fitted, self._member.estimator._output
        return with_absent_classes(scores, fitted.present, len(fitted.classes), output)


def _background(member: Member, predictor: Predictor) -> Table:
    """The model's own; else one from the training rows in the form; else rows of gaps."""
    schema, summary = predictor.schema, predictor.origin.summary
    if summary is not None and summary.quantiles is not None:
        return Table(schema, summary.quantiles)
    fitted = member.estimator._fitted
    match form := fitted.form:
        case Neighbours():
            cells = decoded(form.metric.encoding, _spaced(form.features))
        case Expansion() if form.kernel.name != "precomputed" and len(form.basis):
            cells = decoded(form.basis.encoding, _spaced(form.basis.features))
        case Expansion():
            cells = np.where(schema.categorical, np.nan, 0.0)[None]
        case _:
            cells = np.full((1, len(schema)), np.nan)
    return Table(fitted.schema, np.sort(cells, axis=0)[quantile_ranks(len(cells))]).recoded(schema)


def _spaced(rows: Features) -> Features:
    """Sparse rows are about to be made dense, so take only some."""
    return rows.take(np.s_[:: 1 + len(rows.codes) // _MOST_SPARSE_ROWS]) if rows.is_sparse else rows
