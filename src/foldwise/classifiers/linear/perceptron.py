"""The perceptron: plain, pocket and averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from foldwise.classifiers.base import Setting
from foldwise.classifiers.fitted import Fitted
from foldwise.classifiers.linear.base import LinearClassifier
from foldwise.classifiers.linear.design import DesignMatrix, training_design
from foldwise.classifiers.linear.form import VERBOSITY, Linear, class_scores, laid_out, row_margins
from foldwise.classifiers.linear.passes import PassBatch, Passes, Schedule
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.labels import Labels, as_labels
from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import listed, warn
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import blocks, serial_blas, thread_map
from foldwise.schema.frames import as_table

_MOST_ROWS_TO_JUDGE_EVERY_UPDATE = 250
_MOST_FEATURES_TO_JUDGE_EVERY_UPDATE = 1000
_JUDGED_MARGINS = 2**16


@stored("PerceptronHistory")
class PerceptronHistory:
    """Every update, in order: in pass `epoch` (from 0), row `row` of X was a mistake for row
    `output` of `coef_`, whose weights then became `coef` and `intercept`."""

    epoch: Ints
    row: Ints
    output: Ints
    coef: Floats
    intercept: Floats


@stored("PerceptronRecord")
class PerceptronRecord:
    """What a perceptron keeps of its training.

    `last` is where training would go on from, and `visits` the rows that each output has met.
    """

    n_iter: int
    last: Floats
    visits: Floats
    history: PerceptronHistory | None


@with_parameters
class Perceptron(LinearClassifier):
    """Linear classifier that learns from its mistakes, each class against the rest.

    Where ``y * (w.x + b) <= 0``, it adds ``eta0 * y * x`` to w and ``eta0 * y`` to b.
    A pass with no mistake ends training.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    max_iter : int, default=1000
        Most passes over the rows (epochs).
    tol : float or None, default=1e-3
        Stop once `n_iter_no_change` passes in a row lower the mean loss by less than this.
    shuffle : bool, default=True
        Visit the rows in a new random order in each pass.
    eta0 : float, default=1.0
        Learning rate.
    n_jobs : int, default=None
        Threads, which share the classes. None uses every core.
    random_state : int or RandomState, default=0
        Seeds the order of rows.
    n_iter_no_change : int, default=5
        See `tol`.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows, and so their updates.
    pocket : bool, default=True
        Keep the weights with the least training error, not the last. Those that end a pass are
        judged; for two classes, up to 250 rows and 1,000 features, those after every update.
    average : bool, default=False
        Keep the average of the weights over all visits to rows. Overrides `pocket`.
    history : bool, default=False
        Record every update in `history_`.
    scale : bool, default=False
        Standardise numeric columns first, leaving out wild cells.
    verbose
        Accepted as in scikit-learn, with no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        Weights in the columns' own units, even with `scale`.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    coef_names_ : ndarray of str
        The feature behind each column of `coef_`; a category has one for each level.
    missing_coef_ : ndarray with a column for each of X's
        The weight of a number being missing, on top of that of the mean which stands in for it.
    n_iter_ : int
        Passes made.
    history_ : record of the arrays `epoch`, `row`, `output`, `coef` and `intercept`
        One entry for each update of the last call to `fit` or `partial_fit`.

    Notes
    -----
    Of equally good weights, the pocket keeps the latest. A row's weight multiplies its updates,
    which is not the same as visiting copies of it. Missing values and categories are as for
    `LinearSVC`.

    With ``pocket=False, shuffle=False, tol=None`` the weights on dense rows are scikit-learn's;
    shuffled orders differ. There is no `penalty`, `alpha`, `l1_ratio`, `early_stopping`,
    `validation_fraction` or `warm_start`.
    """

    _output = "margin"
    _swept = frozenset({"max_iter"})
    _rules: ClassVar = {
        "max_iter": rules.whole(1),
        "verbose": VERBOSITY,
        "tol": rules.NONE | rules.NON_NEGATIVE,
        "eta0": rules.POSITIVE,
        "n_iter_no_change": rules.whole(1, 2**31),
        **dict.fromkeys(["fit_intercept", "shuffle", "pocket", "average", "history"], rules.FLAG),
    }

    _: KW_ONLY
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    eta0: float = 1.0
    n_jobs: int | None = None
    random_state: Any = 0
    n_iter_no_change: int = 5
    class_weight: Any = None
    pocket: bool = True
    average: bool = False
    history: bool = False
    scale: bool = False

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over more rows. The first call must name all the `classes`.

        The first batch fixes the categories, the fills for missing values and any scaling. The
        pocket is not used, since one batch cannot judge weights for the others.
        """
        self._check_parameters()
        if self.class_weight == "balanced":
            raise ValueError("One batch cannot tell what is 'balanced'. Pass class_weight a dict.")
        before = vars(self).get("fitted_")
        warn_of_index_mismatch(X, y=y, sample_weight=sample_weight)
        table = as_table(X).for_training() if before is None else self._rows(X)
        labels = as_labels(y, len(table), sample_weight, self._batch_classes(classes))
        labels = labels.reweighted(self.class_weight)
        with serial_blas:
            if before is None:
                encoding, design = training_design(table, labels.weights, self.scale)
            else:
                encoding, design = (
                    before.form.encoding,
                    DesignMatrix.of(table, before.form.encoding),
                )
        passes = self._passes(design, labels, self.history)
        if before is not None:
            record = before.record
            kept = before.form.weights if self.average else record.last
            passes.resume(record.last, kept, record.visits, record.n_iter)
        [batch] = passes.run(passes.count + 1, self._threads)
        form = Linear(encoding, batch.ends[0])
        record = self._record(form, passes, [batch], labels)
        self.fitted_ = Fitted(
            table.schema, labels.classes, np.arange(labels.n_classes), form, record
        )
        return self

    @property
    def history_(self) -> PerceptronHistory:
        if self._fitted.record.history is None:
            raise AttributeError("history_ needs a fit with history=True.")
        return self._fitted.record.history

    def _learn(self, table: Table, labels: Labels) -> tuple[Linear, PerceptronRecord]:
        encoding, design = training_design(table, labels.weights, self.scale)
        passes = self._passes(design, labels, self.history or self._judges_updates(design, labels))
        traced: list[PassBatch] = []
        for batch, kept in self._kept(passes, design, labels, self.max_iter):
            form = Linear(encoding, kept[-1].copy())
            if self.history:
                traced.append(
                    replace(batch, updates=batch.updates.copy(), trail=batch.trail.copy())
                )
                size = 3 * len(traced) * batch.trail.nbytes
                require_memory(size, "This history", "Lower max_iter, or pass history=False.")
        if self.tol is not None and not passes.stopped:
            warn(
                f"Perceptron was still improving after max_iter={self.max_iter} passes. "
                "Raise max_iter, or pass tol=None to ask for just that many.",
                ConvergenceWarning,
                stacklevel=3,
            )
        form = replace(form, means=design.means(labels.weights))
        return form, self._record(form, passes, traced, labels)

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        encoding, design = training_design(train, labels.weights, self.scale)
        lengths = [setting.get("max_iter", self.max_iter) for setting in settings]
        passes = self._passes(design, labels, self._judges_updates(design, labels))
        weights = {}
        for batch, kept in self._kept(passes, design, labels, max(lengths)):
            for length in lengths:
                if length > batch.first:
                    weights[length] = kept[min(length - batch.first, len(kept)) - 1]
        held_out = DesignMatrix.of(test, encoding)
        for length in lengths:
            yield class_scores(held_out, weights[length])

    def _passes(self, design: DesignMatrix, labels: Labels, trace: bool) -> Passes:
        schedule = Schedule(
            rate=float(self.eta0),
            seed=self._seed() if self.shuffle else -1,
            tol=-np.inf if self.tol is None else float(self.tol),
            patience=int(self.n_iter_no_change),
            average=bool(self.average),
            trace=trace,
        )
        return Passes(replace(design, constant=float(self.fit_intercept)), labels, schedule)

    def _judges_updates(self, design: DesignMatrix, labels: Labels) -> bool:
        return (
            self.pocket
            and not self.average
            and labels.n_classes == 2
            and len(design) <= _MOST_ROWS_TO_JUDGE_EVERY_UPDATE
            and design.width - 1 <= _MOST_FEATURES_TO_JUDGE_EVERY_UPDATE
        )

    def _kept(
        self, passes: Passes, design: DesignMatrix, labels: Labels, max_iter: int
    ) -> Iterator[tuple[PassBatch, Sequence[Floats]]]:
        """Yield each batch, with the weights that a fit ending at each of its passes keeps."""
        least, best = np.inf, passes.weights
        for batch in passes.run(int(max_iter), self._threads):
            if self.average or not self.pocket:
                yield batch, list(batch.ends)
                continue
            candidates, numbers = batch.ends, batch.first + np.arange(len(batch.ends))
            if self._judges_updates(design, labels):
                candidates, numbers = batch.trail[:, None], batch.updates[:, 0]
            errors, kept = _training_errors(design, labels, candidates, self._threads), []
            for stop in np.searchsorted(numbers, batch.first + 1 + np.arange(len(batch.ends))):
                if stop and errors[:stop].min() <= least:
                    latest = stop - 1 - errors[:stop][::-1].argmin()
                    least, best = errors[latest], candidates[latest].copy()
                kept.append(best)
            yield batch, kept

    def _record(
        self, form: Linear, passes: Passes, traced: list[PassBatch], labels: Labels
    ) -> PerceptronRecord:
        history = None
        if self.history:
            epoch, row, output = np.concatenate([batch.updates for batch in traced]).T.copy()
            trail = form.in_original_units(np.concatenate([batch.trail for batch in traced]))
            coef, intercept = trail[:, 1:].copy(), trail[:, 0].copy()
            history = PerceptronHistory(epoch, labels.rows[row], output, coef, intercept)
        last = passes.weights if self.average else form.weights
        return PerceptronRecord(passes.count, last, passes.visits, history)

    def _batch_classes(self, classes: Any) -> np.ndarray:
        if classes is not None:
            classes = as_labels(classes, len(classes)).classes
        if not self.__sklearn_is_fitted__():
            if classes is None or len(classes) < 2:
                raise ValueError("Pass classes, two or more, on the first call to partial_fit.")
            return classes
        learnt = self.classes_[self._fitted.present]
        asked = self.classes_ if classes is None else classes
        if not np.array_equal(asked, learnt):
            raise ValueError(
                f"partial_fit cannot go on with the classes {listed(asked)}: the model has learnt "
                f"{listed(learnt)}. Start a new Perceptron to change them."
            )
        return learnt

    def _check_loaded(self) -> None:
        super()._check_loaded()
        record, shape = self._fitted.record, self._fitted.form.weights.shape
        require(
            isinstance(record, PerceptronRecord)
            and (record.last.shape, record.visits.shape) == (shape, shape[:1])
            and 0 <= record.n_iter < 2**62,
            "the perceptron's record does not match its weights",
        )


def _training_errors(
    design: DesignMatrix, labels: Labels, candidates: Floats, n_threads: int
) -> Floats:
    """The weight of the rows that each of (candidates, outputs, width) gets wrong."""
    n_candidates, n_outputs, width = candidates.shape
    stacked = candidates.reshape(-1, width)
    stacked = stacked if design.dense.size else laid_out(stacked)

    def errors(rows: slice) -> Floats:
        part, codes = design.take(rows), labels.codes[rows]
        margins = part.margins(stacked) if design.dense.size else row_margins(part, stacked).T
        if n_outputs == 1:
            wrong = margins * (2.0 * codes - 1) <= 0
        else:
            margins = margins.reshape(n_candidates, n_outputs, len(codes))
            truths = slice(None), codes, np.arange(len(codes))
            own = margins[truths]
            margins[truths] = -np.inf
            wrong = own <= margins.max(axis=1)
        return wrong @ labels.weights[rows]

    spans = blocks(len(design), max(64, _JUDGED_MARGINS // max(len(stacked), 1)))
    return np.sum(thread_map(errors, spans, n_threads if len(spans) > 4 else 1), axis=0)
