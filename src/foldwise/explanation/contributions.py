"""How much each of the user's columns adds to each answer of a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.data.table import Table
from foldwise.data.user_rows import TableWithSource
from foldwise.explanation.shapley.members import MemberShapley
from foldwise.explanation.shapley.sampling import MOST_STEPS, SampledShapley
from foldwise.explanation.stability import stable_reasons
from foldwise.explanation.telling_words import TellingWords
from foldwise.model.guests import GuestPredictor, every_column
from foldwise.model.predictor import Predictor
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints, softmax
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import counted
from foldwise.runtime.threads import blocks, checkpoint, thread_count

_VALUES_PER_BLOCK = 2**20
_ROWS_PER_BLOCK = 4096  # Derived columns can far outnumber the user's.
_FARTHEST_CENTRE = 1e4
_SETTLED_REASONS = 3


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
    sampled : list of str
        The methods whose values are sampled. Empty if all are exact.
    errors : ndarray of shape (rows, columns, classes)
        The standard errors of `values`, from sampling. With two classes, that of the change in the
        log odds is twice as large.
    n_walks : ndarray of shape (rows,)
        How many orders of the columns were sampled for each row.
    """

    columns: list[str]
    classes: np.ndarray
    base: Floats
    values: Floats
    sampled: list[str]
    errors: Floats
    n_walks: Ints

    def __repr__(self) -> str:
        n_rows, n_columns, n_classes = self.values.shape
        sizes = f"{counted(n_rows, 'row')}, {counted(n_columns, 'column')}, {n_classes} classes"
        if self.sampled:
            sizes += f"; sampled for {', '.join(self.sampled)}, with standard errors in .errors"
        return f"<Contributions: {sizes}>"


def contributions(
    model: Any, X: Any, *, random_state: Any = 0, n_jobs: int | None = None
) -> Contributions:
    """Split each row's answer among the columns, by Shapley values.

    They are exact for trees, linear models, naive Bayes and kernel ridge. For other methods they
    are sampled until the row's first three `reasons` are stable or a limit is reached, and come
    with standard errors. A row's values depend neither on the other rows nor on the threads.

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
    columns. Another library's estimator is sampled against 32
    training rows, which the model holds in memory, and so in a pickle; `columns` then lists all
    that it was given.

    Calibration is not linear, so each column's part is multiplied by the mean slope between the
    base scores and the row's (the Aumann-Shapley rule). The result adds up exactly, but is not the
    Shapley value of the calibrated function. A blend adds its members' values by their weights. A
    derived column counts as the columns that it comes from, in equal shares. For an estimator
    without probabilities, the values add up to its margins.

    A bare estimator keeps no quantiles, nor do some older model files. Then k-NN and
    kernel methods take quantiles of the rows that they hold, and a cascade starts from a row of
    missing values. A linear model that kept no means takes categories as equally common, and
    numbers as it fills missing ones.

    Examples
    --------
    >>> from foldwise import NaiveBayes
    >>> bayes = NaiveBayes().fit([[0, 7], [2, 7], [4, 7], [6, 7]], ["a", "a", "b", "b"])
    >>> contributions(bayes, [[4, 7]]).values.round(2).tolist()
    [[[-2.0, 2.0], [0.0, 0.0]]]
    """
    from foldwise.model.model import predictor_of  # An `Explainer` needs no scikit-learn.

    predictor = predictor_of(model)
    found = Explainer(predictor, random_state, n_jobs).contributions(predictor.rows(X))
    if predictor.origin.order is None:
        return found
    by_class = ("classes", "base", "values", "errors")
    return replace(found, **{n: getattr(found, n)[..., predictor.sorted_codes] for n in by_class})


class Explainer:
    """Contributions to one predictor's answers. It prepares once, for any number of batches.

    A sampled member makes about `most_steps` predictions for a row at most, or one round of walks.
    """

    def __init__(
        self,
        predictor: Predictor,
        random_state: Any = 0,
        n_jobs: int | None = None,
        most_steps: int = MOST_STEPS,
    ) -> None:
        rules.SEED.check("random_state", random_state)
        self.predictor, self._n_threads = predictor, thread_count(n_jobs)
        # Each has its own walks, so that the members' variances add.
        seeds = enumerate(predictor.members, rules.as_seed(random_state))
        self.members = [MemberShapley(each, predictor, seed, most_steps) for seed, each in seeds]
        self._base = _centred(np.sum([member.base for member in self.members], axis=0))

    @property
    def sampled(self) -> list[str]:
        """The methods whose values are not exact."""
        pairs = zip(self.predictor.members, self.members, strict=True)
        return [*{each.method: None for each, of in pairs if isinstance(of.raw, SampledShapley)}]

    @cached_property
    def telling_words(self) -> TellingWords:
        return TellingWords(self.predictor)

    def contributions(self, table: Table, n_reasons: int = 0) -> Contributions:
        """`table` is from `Predictor.rows`. Sampling settles `n_reasons`, if that is over three."""
        predictor = self.predictor
        names, classes = predictor.column_names, predictor.classes
        require_memory(
            (16 if self.sampled else 8) * len(table) * len(names) * len(classes),
            f"An array of contributions for {counted(len(table), 'row')}",
            "Pass fewer rows at a time.",
        )
        values = np.zeros((len(table), len(names), len(classes)))
        errors = np.zeros_like(values) if self.sampled else np.broadcast_to(0.0, values.shape)
        n_walks = np.zeros(len(table), np.int64)
        for rows in self.blocks(len(table)):
            block = table.take(rows).recoded(predictor.schema)
            for member in self.members:
                checkpoint()
                if not isinstance(member.raw, SampledShapley):
                    parts = member.logits(member.raw.values(block, self._n_threads))
                    values[rows, self._places(parts.shape[1])] += parts
            for at, row in enumerate(range(len(table))[rows] if self.sampled else ()):
                values[row], errors[row], n_walks[row] = self._with_sampled(
                    values[row], block.take(slice(at, at + 1)), max(n_reasons, _SETTLED_REASONS)
                )
            values[rows] = _centred(values[rows])
        return Contributions(
            list(names), classes, self._base, values, self.sampled, errors, n_walks
        )

    def _with_sampled(self, exact: Floats, row: Table, n: int) -> tuple[Floats, Floats, int]:
        """Add the sampled members' values, with half as many walks again until `n` are stable."""
        walking = [(m, m.raw.walks(row)) for m in self.members if isinstance(m.raw, SampledShapley)]
        n_walks = 0
        while True:
            values, variances, can_go_on = exact.copy(), np.zeros_like(exact), False
            for member, walks in walking:
                can_go_on |= walks.extend(n_walks * 3 // 2 + 1)
                parts, noise = member.estimate(walks)
                values[self._places(len(parts))] += parts
                variances[self._places(len(parts))] += noise
            errors, n_walks = np.sqrt(variances), max(len(walks) for _, walks in walking)
            code = self.predictor.decision.codes(softmax(self._base + values.sum(axis=0)[None]))
            leads, lead_errors = lead(values[None], code)[0], lead_error(errors[None], code)[0]
            if not can_go_on or stable_reasons(leads, lead_errors, n_walks, n)[1]:
                return values, errors, n_walks

    def _places(self, width: int) -> Ints | slice:
        """Where a member's columns stand among all: ours may read fewer than a guest."""
        predictor = self.predictor
        return slice(None) if width == len(predictor.column_names) else predictor.origin.positions

    def shown(self, table: Table) -> Table:
        """The columns that contributions are for. A guest may read those that we set aside."""
        if isinstance(self.predictor, GuestPredictor) and isinstance(table, TableWithSource):
            return every_column(table.source)
        return table

    def blocks(self, n_rows: int) -> list[slice]:
        """Runs of rows whose contributions take a few megabytes."""
        per_row = len(self.predictor.column_names) * len(self.predictor.classes)
        return blocks(n_rows, min(_ROWS_PER_BLOCK, 1 + _VALUES_PER_BLOCK // per_row))


def lead(values: Floats, codes: Ints) -> Floats:
    """From (rows, columns, classes): what each row's class gains on the mean of the others."""
    own = values[np.arange(len(values)), :, codes]
    return (own[:, :, None] - values).sum(axis=2) / (values.shape[2] - 1)


def lead_error(errors: Floats, codes: Ints) -> Floats:
    """The standard errors of `lead`, from those of `Contributions`."""
    n_classes = errors.shape[2]
    return errors[np.arange(len(errors)), :, codes] * n_classes / (n_classes - 1)


def _centred(logits: Floats) -> Floats:
    """About the classes' mean, unless one is so low that this would round the others away."""
    centre = np.einsum("...c->...", logits) / logits.shape[-1]  # `mean` is slow on a short axis.
    if np.ptp(logits) > _FARTHEST_CENTRE:
        centre = np.maximum(centre, logits.max(axis=-1) - _FARTHEST_CENTRE)
    return logits - centre[..., None]
