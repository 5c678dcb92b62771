"""The linear support vector machine."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import numpy as np

from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.dual import suits_dual_ascent
from foldwise.classifiers.linear.form import VERBOSITY, positive_classes
from foldwise.classifiers.linear.hinge import DualDescent
from foldwise.classifiers.linear.losses import SquaredHinge
from foldwise.classifiers.linear.newton import Solution
from foldwise.classifiers.linear.penalised import PenalisedClassifier
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.labels import Labels
from foldwise.runtime import rules
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.threads import blocks, thread_map

_MARGINS_PER_GROUP = 2**14


@with_parameters
class LinearSVC(PenalisedClassifier):
    """Linear support vector machine, in time linear in the rows.

    Minimises ``|w|^2 / 2 + C * sum(loss)`` for each class against the rest. As in LIBLINEAR,
    the intercept is the weight of a constant feature, so it is penalised too.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" penalises ``sum(|w|)``, which sets weights to 0. It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The hinge is solved by dual coordinate descent. So is the squared hinge on wide sparse rows,
        while that makes good progress, and otherwise by Newton's method.
    tol : float, default=1e-4
        Stopping tolerance.
    C : float, default=1.0
        Cost of a margin violation.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    intercept_scaling : float, default=1
        Value of the constant feature. A larger one penalises the intercept less.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows.
    random_state : int or RandomState, default=None
        Seeds the order of rows for the hinge loss.
    max_iter : int, default=1000
        Most Newton steps, for each of which ten passes over sparse rows may stand. For the hinge
        loss, most passes' worth of rows.
    scale : bool, default=False
        Standardise numeric columns first, leaving out wild cells.
    n_jobs : int, default=None
        Threads, which share the classes or the rows. None uses every core.
    dual, multi_class, verbose
        Accepted as in scikit-learn, with no effect. `multi_class` must be "ovr".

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
        Most iterations taken by any class.

    Notes
    -----
    A missing number becomes the mean, beside a 0/1 flag if that column lacked any in training. A
    missing or unseen level sets no feature. For a table of numbers alone, `coef_` has just its
    columns, as `RFE` needs. `scale` does not centre sparse columns.

    In a dense table, `scale` also fences off wild cells, such as 9999999 among incomes: those
    beyond an empty stretch three times as wide as the column's bulk. They count as missing if
    training met any on that side, and otherwise as the furthest value that it met.

    Hundreds of correlated columns with a large `C` need many iterations, and reaching `max_iter`
    warns. In Newton's method `tol` is relative to the objective; in coordinate descent it bounds
    the dual's slopes. With more than two classes, a class weight applies to its rows in every
    class's problem, where LIBLINEAR applies it only in that class's own.
    """

    _output = "margin"
    _swept = frozenset({"C"})
    _rules: ClassVar = {
        "penalty": rules.one_of("l2", "l1"),
        "loss": rules.one_of("squared_hinge", "hinge"),
        "dual": rules.one_of("auto") | rules.FLAG,
        "tol": rules.POSITIVE,
        "C": rules.number(1e-100, 1e100),
        "multi_class": rules.one_of("ovr"),
        "fit_intercept": rules.FLAG,
        "intercept_scaling": rules.number(0, 1e100),
        "max_iter": rules.whole(1),
        "verbose": VERBOSITY,
    }

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    dual: bool | str = "auto"
    tol: float = 1e-4
    C: float = 1.0
    multi_class: str = "ovr"
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    verbose: int = 0
    random_state: Any = None
    max_iter: int = 1000
    scale: bool = False
    n_jobs: int | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError("LinearSVC's penalty='l1' needs loss='squared_hinge', not 'hinge'.")

    @property
    def _strength(self) -> float:
        return 1 / float(self.C)

    def _path(self, design: DesignMatrix, labels: Labels, strengths: list[float]) -> list[Solution]:
        design = replace(design, constant=float(self.intercept_scaling * self.fit_intercept))
        positives = positive_classes(labels)
        if self.loss == "hinge":
            seed = self._seed()
            paths = thread_map(
                lambda positive: self._hinge_path(design, labels, positive, strengths, seed),
                positives,
                self._threads,
            )
        else:
            penalties = [np.full(design.width, strength) for strength in strengths]
            # On a small table, classes solved in step share the cost of each call.
            size = max(1, _MARGINS_PER_GROUP // len(design))
            if self.penalty == "l2" and suits_dual_ascent(design, min(len(positives), LANES)):
                size = LANES
            groups = blocks(len(positives), size)
            l1_ratio, each = self.penalty == "l1", max(1, self._threads // len(groups))
            paths = thread_map(
                lambda loss: self._smooth_path(design, loss, penalties, l1_ratio, each),
                [SquaredHinge(labels.codes, labels.weights, positives[g]) for g in groups],
                self._threads,
            )
        solutions = [Solution.joined(parts) for parts in zip(*paths, strict=True)]
        for solution in solutions:
            solution.weights[:, 0] *= design.constant
        return solutions

    def _hinge_path(
        self, design: DesignMatrix, labels: Labels, positive: int, strengths: list[float], seed: int
    ) -> list[Solution]:
        descent = DualDescent(design, np.where(labels.codes == positive, 1.0, -1.0), seed)
        limits = float(self.tol), int(self.max_iter)
        return [descent.solve(labels.weights / strength, *limits) for strength in strengths]
