"""How much each of the user's columns adds to each answer of a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.base import as_seed
from foldwise.data.table import Table
from foldwise.data.user_rows import TableWithSource
from foldwise.explanation.shapley.members import MemberShapley
from foldwise.explanation.telling_words import TellingWords
from foldwise.model.guests import GuestPredictor
from foldwise.model.model import predictor_of
from foldwise.model.predictor import Predictor
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import counted
from foldwise.runtime.threads import blocks, thread_count

_VALUES_PER_BLOCK = 2**20
_ROWS_PER_BLOCK = 4096  # Derived columns can far outnumber the user's.
_FARTHEST_CENTRE = 1e4


@dataclass(frozen=True, eq=False, repr=False)
class Contributions:
    """Each column's part in each row's answer, in log odds.

    `softmax(base + values.sum(axis=1))` equals the model's `predict_proba`.

    Attributes
    ----------
    columns : list of str
        The columns that the model uses.
    classes : ndarray
        The labels, in the order of the last axis.
    base : ndarray of shape (classes,)
        The logits before any column is known.
    values : ndarray of shape (rows, columns, classes)
        What each column adds. Only differences between classes matter: with two classes,
        `values[..., 1] - values[..., 0]` is the change in the log odds of the second.
    """

    columns: list[str]
    classes: np.ndarray
    base: Floats
    values: Floats

    def __repr__(self) -> str:
        n_rows, n_columns, n_classes = self.values.shape
        sizes = f"{counted(n_rows, 'row')}, {counted(n_columns, 'column')}, {n_classes} classes"
        return f"<Contributions: {sizes}>"


def contributions(
    model: Any, X: Any, *, random_state: Any = 0, n_jobs: int | None = None
) -> Contributions:
    """Split each row's answer among the columns, by Shapley values.

    They are exact for trees, linear models and naive Bayes, and sampled for other methods. A
    row's values depend neither on the other rows nor on the threads.

    Parameters
    ----------
    model : Model or fitted Foldwise estimator
    X : array or dataframe
        Rows, as for `predict`.
    random_state : int, default=0
        Seeds the sampling.
    n_jobs : int, default=None
        Threads for trees. None means every core.

    Returns
    -------
    Contributions

    Notes
    -----
    The values start as those of each member's raw scores. In trees, a column that is left out takes
    both branches of a test, in the shares of the training weight, as in shap's path-dependent
    `TreeExplainer`. In a linear model it has its mean effect, and in naive Bayes it gives no
    evidence. In other methods it takes 32 quantiles of its training values, independently of other
    columns, or as few as 4 past 64 columns. Another library's estimator is sampled against 32
    training rows, which the model holds in memory, and so in a pickle; `columns` then lists all
    that it was given.

    Calibration is not linear, so each column's part is multiplied by the mean slope between the
    base scores and the row's (the Aumann-Shapley rule). The result adds up exactly, but is not the
    Shapley value of the calibrated function. A blend adds its members' values by their weights. A
    derived column counts as the columns that it comes from, in equal shares. For an estimator
    without probabilities, the values add up to its margins.

    A bare estimator keeps no quantiles, nor does a model file of the first release. Then k-NN and
    kernel methods take quantiles of the rows that they hold, and a cascade starts from a row of
    gaps. A linear model of that release takes categories as equally common, and numbers from their
    mean, or from 0 if it kept none.

    Examples
    --------
    >>> from foldwise import NaiveBayes
    >>> bayes = NaiveBayes().fit([[0, 7], [2, 7], [4, 7], [6, 7]], ["a", "a", "b", "b"])
    >>> contributions(bayes, [[4, 7]]).values.round(2).tolist()
    [[[-2.0, 2.0], [0.0, 0.0]]]
    """
    predictor = predictor_of(model)
    return Explainer(predictor, random_state, n_jobs).contributions(predictor.rows(X))


class Explainer:
    """Contributions to one predictor's answers. It prepares once, for any number of batches."""

    def __init__(self, predictor: Predictor, random_state: Any = 0, n_jobs: int | None = None):
        rules.SEED.check("random_state", random_state)
        self.predictor, self._n_threads, seed = (
            predictor,
            thread_count(n_jobs),
            as_seed(random_state),
        )
        self.members = [MemberShapley(member, predictor, seed) for member in predictor.members]

    @cached_property
    def telling_words(self) -> TellingWords:
        return TellingWords(self.predictor)

    def contributions(self, table: Table) -> Contributions:
        """`table` is from `Predictor.rows`."""
        predictor, names, classes = self.predictor, self._names, self.predictor.classes
        require_memory(
            8 * len(table) * len(names) * len(classes),
            f"An array of contributions for {counted(len(table), 'row')}",
            "Pass fewer rows at a time.",
        )
        base, values = np.zeros(len(classes)), np.zeros((len(table), len(names), len(classes)))
        for rows in self.blocks(len(table)):
            block, base = table.take(rows).recoded(predictor.schema), np.zeros(len(classes))
            for member in self.members:
                start, parts = member.split(block, self._n_threads)
                is_whole = parts.shape[1] == len(names)
                values[rows, slice(None) if is_whole else predictor.origin.positions] += parts
                base += start
            values[rows] = _centred(values[rows])
        return Contributions(list(names), classes, _centred(base), values)

    def shown(self, table: Table) -> Table:
        """The columns that contributions are for. A guest may read those that we set aside."""
        if isinstance(self.predictor, GuestPredictor) and isinstance(table, TableWithSource):
            return self.predictor.every_column(table.source)
        return table

    @cached_property
    def _names(self) -> list[str]:
        if isinstance(self.predictor, GuestPredictor):
            return self.predictor.every_column(self.predictor.background).schema.names
        return self.predictor.schema.names

    def blocks(self, n_rows: int) -> list[slice]:
        """Runs of rows whose contributions take a few megabytes."""
        per_row = len(self._names) * len(self.predictor.classes)
        return blocks(n_rows, min(_ROWS_PER_BLOCK, 1 + _VALUES_PER_BLOCK // per_row))


def lead(values: Floats, codes: Ints) -> Floats:
    """From (rows, columns, classes): what each row's class gains on the mean of the others."""
    own = values[np.arange(len(values)), :, codes]
    return (own[:, :, None] - values).sum(axis=2) / (values.shape[2] - 1)


def _centred(logits: Floats) -> Floats:
    """About the classes' mean, unless one is so low that this would round the others away."""
    centre = np.maximum(logits.mean(axis=-1), logits.max(axis=-1) - _FARTHEST_CENTRE)
    return logits - centre[..., None]
