"""Naive Bayes over measurements, counts and categories."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np

from foldwise.classifiers.base import Classifier, ProbabilityMixin, Setting
from foldwise.classifiers.bayes.form import SMALLEST, Bayes, level_starts
from foldwise.classifiers.bayes.leave_one_out import left_out_evidence
from foldwise.classifiers.bayes.totals import BayesTotals, Smoothing
from foldwise.classifiers.fitted import Fitted
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.fences import Fences, fences_of, tamed
from foldwise.data.labels import (
    Labels,
    as_labels,
    distinct_labels,
    label_values,
    require_two_weighted_classes,
)
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.table import Column, Schema, Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed
from foldwise.runtime.stored import require
from foldwise.schema.frames import as_table


def _are_shares(value: Any) -> bool:
    try:
        shares = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        return False
    return bool(shares.ndim == 1 and (shares >= 0).all() and np.isclose(shares.sum(), 1))


@with_parameters
class NaiveBayes(ProbabilityMixin, Classifier[Bayes]):
    """Classifier that treats the columns as independent within each class.

    Numeric and categorical columns share one model. A missing or unseen value gives no
    evidence, and sparse input stays sparse.

    Parameters
    ----------
    distribution : {"gaussian", "multinomial"}, default="gaussian"
        Whether numeric columns are measurements, each with a bell curve per class, or counts
        drawn from one multinomial per class.
    alpha : float, default=1.0
        Laplace smoothing, added to the count of every category and counted column. May be 0.
    var_smoothing : float, default=1e-9
        Share of a column's own variance that is added to each class's variance in it.
    priors : array-like of shape (n_classes,), default=None
        Class probabilities, in the order of `classes_`, in place of the training shares.
    fit_prior : bool, default=True
        If False and no `priors` are given, all classes are equally likely beforehand.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows.
    robust : bool, default=False
        Keep wild cells, such as 9999999 among incomes, out of the bell curves, as `scale` does in
        `LinearSVC`. With `partial_fit`, the first batch decides what is wild.
    n_jobs : int, default=None
        Threads for prediction. None uses every core.

    Attributes
    ----------
    class_count_, class_prior_, class_log_prior_ : ndarray of shape (n_classes,)
        Each class's total weight, its prior, and the prior's logarithm.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        Gaussian means and smoothed variances; NaN for categorical columns.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        Multinomial counts and smoothed log rates; NaN for categorical columns.
    categories_, category_count_, category_log_prob_ : list of ndarray
        For each categorical column: its levels, and their (n_classes, n_levels) counts and
        smoothed log-likelihoods.

    Notes
    -----
    A category's likelihood is (count + alpha) / (class count + levels x alpha), over the rows where
    the column is known. An `alpha` of 0 gives the limit from above, so scores stay finite. A
    constant Gaussian column gives no evidence. Leave-one-out is exact without refitting, when rows
    are unweighted, every class has two or more, and `robust` is off.

    It covers scikit-learn's `GaussianNB`, `CategoricalNB` and `MultinomialNB`, whose `class_prior`
    is `priors` here. `GaussianNB` takes its variance floor from the widest column, which drowns
    columns in small units; here each column has its own. Integer codes are numbers unless the
    column's type is categorical.

    Examples
    --------
    >>> model = NaiveBayes().fit([["red"], ["red"], ["blue"]], ["a", "a", "b"])
    >>> model.predict_proba([["red"], ["green"]]).round(2).tolist()
    [[0.82, 0.18], [0.67, 0.33]]
    """

    _output = "logit"
    _swept = frozenset({"alpha", "var_smoothing", "priors", "fit_prior"})
    _rules: ClassVar = {
        "distribution": rules.one_of("gaussian", "multinomial"),
        "alpha": rules.NON_NEGATIVE,
        "var_smoothing": rules.NON_NEGATIVE,
        "priors": rules.NONE | rules.Rule("a list of probabilities that sum to 1", _are_shares),
        "fit_prior": rules.FLAG,
        "robust": rules.FLAG,
    }

    _: KW_ONLY
    distribution: str = "gaussian"
    alpha: float = 1.0
    var_smoothing: float = 1e-9
    priors: Any = None
    fit_prior: bool = True
    class_weight: Any = None
    robust: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X` and labels `y`. A row of weight 3 counts as three rows."""
        self._check_parameters()
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        table = as_table(X, keeps_float32=True)
        given = as_labels(y, len(table), sample_weight)
        table, labels, present = self._training_set(table, given)
        require_two_weighted_classes(given, labels)
        fences = self._fences(table, labels)
        totals = self._totals(tamed(table, fences), labels)
        return self._keep(table.schema, given.classes, present, totals, fences)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, ending where one `fit` on all the batches would.

        The first call needs `classes`, every label that any batch will hold. New categories
        may arrive at any time.
        """
        self._check_parameters()
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        classes = self._batch_classes(classes)
        earlier = self._fitted if self.__sklearn_is_fitted__() else None
        table = as_table(X) if earlier is None else self._typed_batch(X)
        given = as_labels(y, len(table), sample_weight, classes)
        table, labels, present = self._training_set(table, given)
        if not len(present):
            raise ValueError("class_weight gives every row of this batch zero weight. Skip it.")
        fences = self._fences(table, labels) if earlier is None else earlier.form.fences
        schema, totals = table.schema, self._totals(tamed(table, fences), labels)
        if earlier is not None:
            parts = [(earlier.schema, earlier.present, earlier.record), (schema, present, totals)]
            schema = _with_levels_of(earlier.schema, schema)
            present = np.union1d(earlier.present, present)
            old, new = (
                part.spread(
                    np.searchsorted(present, rows),
                    len(present),
                    _level_places(own, schema),
                    int(schema.level_counts.sum()),
                )
                for own, rows, part in parts
            )
            totals = old + new
        return self._keep(schema, given.classes, present, totals, fences)

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return log P(class) + log P(row | class), in the order of `classes_`."""
        return self._scores(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`, finite even where that rounds to 0."""
        scores = self._scores(X)
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    @property
    def class_count_(self) -> Floats:
        return self._for_all_classes(self._fitted.record.classes, 0.0)

    @property
    def class_prior_(self) -> Floats:
        return np.exp(self.class_log_prior_)

    @property
    def class_log_prior_(self) -> Floats:
        return self._for_all_classes(self._fitted.form.log_priors, -np.inf)

    @property
    def theta_(self) -> Floats:
        means = self._numeric_totals(multinomial=False).moments.pooled().means
        return self._by_column(means, self._fitted.form.gaussian, self._fitted.form.means)

    @property
    def var_(self) -> Floats:
        self._numeric_totals(multinomial=False)
        return self._by_column(0.0, self._fitted.form.gaussian, self._fitted.form.deviations**2)

    @property
    def feature_count_(self) -> Floats:
        counts, counted = self._numeric_totals(multinomial=True).counts, self._fitted.form.counted
        return self._by_column(0.0, counted, counts[:, counted], absent=0.0)

    @property
    def feature_log_prob_(self) -> Floats:
        self._numeric_totals(multinomial=True)
        return self._by_column(0.0, self._fitted.form.counted, self._fitted.form.log_rates)

    @property
    def categories_(self) -> list[np.ndarray]:
        columns = self._fitted.schema.columns
        return [np.array(c.levels, dtype=object) for c in columns if c.kind == "categorical"]

    @property
    def category_count_(self) -> list[Floats]:
        return self._by_category(self._for_all_classes(self._fitted.record.levels, 0.0))

    @property
    def category_log_prob_(self) -> list[Floats]:
        return self._by_category(self._for_all_classes(self._fitted.form.log_likelihoods, np.nan))

    def _learn(self, table: Table, labels: Labels) -> tuple[Bayes, BayesTotals]:
        fences = self._fences(table, labels)
        totals = self._totals(tamed(table, fences), labels)
        return self._form(table.schema, totals, fences), totals

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        fences = self._fences(train, labels)
        totals, test = self._totals(tamed(train, fences), labels), tamed(test, fences)
        for setting in settings:
            yield self._with(setting)._form(train.schema, totals, None).scores(test, 1)

    def _leave_one_out(self, table: Table, labels: Labels) -> Floats | None:
        if self.robust:
            return None
        totals = self._totals(table, labels)
        log_priors = self._log_priors(totals.classes - np.eye(labels.n_classes))
        return log_priors[labels.codes] + left_out_evidence(table, labels, totals, self._smoothing)

    @property
    def _smoothing(self) -> Smoothing:
        return Smoothing(self.alpha, self.var_smoothing)

    def _fences(self, table: Table, labels: Labels) -> Fences | None:
        is_wanted = self.robust and self.distribution == "gaussian"
        return fences_of(table, labels.weights) if is_wanted else None

    def _totals(self, table: Table, labels: Labels) -> BayesTotals:
        return BayesTotals.of(table, labels, multinomial=self.distribution == "multinomial")

    def _form(self, schema: Schema, totals: BayesTotals, fences: Fences | None) -> Bayes:
        return totals.smoothed(schema, self._log_priors(totals.classes), self._smoothing, fences)

    def _keep(
        self,
        schema: Schema,
        classes: Any,
        present: Ints,
        totals: BayesTotals,
        fences: Fences | None,
    ) -> Self:
        class_totals = np.zeros(len(classes))  # `priors` also covers classes that have no rows.
        class_totals[present] = totals.classes
        log_priors = self._log_priors(class_totals)[present]
        form = totals.smoothed(schema, log_priors, self._smoothing, fences)
        self.fitted_ = Fitted(schema, classes, present, form, totals)
        return self

    def _log_priors(self, class_totals: Floats) -> Floats:
        """Classes lie along the last axis."""
        amounts = class_totals if self.fit_prior else np.sign(class_totals)
        if self.priors is not None:
            if len(self.priors) != class_totals.shape[-1]:
                raise ValueError(
                    f"priors has {len(self.priors)} values, but there are "
                    f"{class_totals.shape[-1]} classes. Give one for each, in sorted order."
                )
            amounts = np.broadcast_to(np.asarray(self.priors, dtype=float), class_totals.shape)
        return np.log(np.maximum(amounts / amounts.sum(axis=-1, keepdims=True), SMALLEST))

    def _batch_classes(self, classes: Any) -> Any:
        """Return all the classes, after checking that a batch can be added."""
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot balance classes that it has not yet counted. Give "
                "class_weight as a dict, or use fit_prior=False."
            )
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("The first call to partial_fit needs classes: list every label.")
            return distinct_labels(label_values(classes))[0]
        if self._fitted.record.multinomial != (self.distribution == "multinomial"):
            raise ValueError("distribution has changed since the last batch. Start anew with fit.")
        known = self.classes_
        if classes is not None and list(distinct_labels(label_values(classes))[0]) != list(known):
            raise ValueError(
                f"classes holds {listed(classes)}, but the model was begun with {listed(known)}. "
                "Leave it out, or start anew with fit."
            )
        return known

    def _typed_batch(self, X: Any) -> Table:
        """Read a batch by the training columns. One that was empty so far may hold categories."""
        schema, totals = self._fitted.schema, self._fitted.record
        seen = (totals.counts if totals.multinomial else totals.moments.weights).any(axis=0)
        blank = ~seen & ~schema.categorical
        if blank.any() and (own := as_table(X).schema).categorical.any():
            names = own.names if own.named and schema.named else schema.names
            texts = {name for name, is_text in zip(names, own.categorical, strict=False) if is_text}
            columns = (
                Column(column.name, "categorical") if is_blank and column.name in texts else column
                for column, is_blank in zip(schema.columns, blank, strict=True)
            )
            schema = Schema(tuple(columns), schema.named)
        return as_table(X, schema, type(self).__name__)

    def _numeric_totals(self, *, multinomial: bool) -> BayesTotals:
        totals: BayesTotals = self._fitted.record
        if totals.multinomial != multinomial:
            needed = "multinomial" if multinomial else "gaussian"
            raise AttributeError(f"This attribute needs a fit with distribution={needed!r}.")
        return totals

    def _for_all_classes(self, array: Floats, absent: float) -> Floats:
        widened = np.full((len(self.classes_), *array.shape[1:]), absent)
        widened[self._fitted.present] = array
        return widened

    def _by_column(
        self, default: Any, columns: Ints, values: Floats, absent: float = np.nan
    ) -> Floats:
        row = np.where(self._fitted.schema.categorical, np.nan, default)
        matrix = np.tile(row, (len(values), 1))
        matrix[:, columns] = values
        return self._for_all_classes(matrix, absent)

    def _by_category(self, by_level: Floats) -> list[Floats]:
        starts = self._fitted.form.level_starts
        columns = np.flatnonzero(self._fitted.schema.categorical)
        return [by_level[:, starts[column] : starts[column + 1]] for column in columns]

    def _check_loaded(self) -> None:
        super()._check_loaded()
        fitted = self._fitted
        require(isinstance(fitted.record, BayesTotals), "the naive Bayes totals are missing")
        fitted.record.check(fitted.schema, len(fitted.present))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        counts = self.distribution == "multinomial"
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = counts
        return tags


def _with_levels_of(schema: Schema, other: Schema) -> Schema:
    if not other.categorical.any():
        return schema
    columns = (
        replace(ours, kind=theirs.kind, levels=tuple(sorted({*ours.levels, *theirs.levels})))
        for ours, theirs in zip(schema.columns, other.columns, strict=True)
    )
    return Schema(tuple(columns), schema.named)


def _level_places(narrow: Schema, wide: Schema) -> Ints:
    """Where each of `narrow`'s levels lies among all of `wide`'s."""
    places: list[int] = []
    starts = level_starts(wide)
    for column in np.flatnonzero(narrow.level_counts):
        place_of = {level: i for i, level in enumerate(wide.columns[column].levels, starts[column])}
        places += (place_of[level] for level in narrow.columns[column].levels)
    return np.array(places, dtype=np.int64)
