"""Logistic regression."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import numpy as np

from foldwise.classifiers.base import ProbabilityMixin
from foldwise.classifiers.linear.design import DesignMatrix
from foldwise.classifiers.linear.form import VERBOSITY, positive_classes
from foldwise.classifiers.linear.losses import Binomial, Multinomial
from foldwise.classifiers.linear.newton import Solution
from foldwise.classifiers.linear.penalised import PenalisedClassifier
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.labels import Labels
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats

_SAMPLED_ROWS, _LARGEST_OFFSET = 500, 0.5  # Over a column's root mean square.


@with_parameters
class LogisticRegression(ProbabilityMixin, PenalisedClassifier):
    """Logistic regression; multinomial for more than two classes.

    Minimises ``C * sum(log loss) + l1_ratio * sum(|w|) + (1 - l1_ratio) * |w|^2 / 2``.
    The intercept is not penalised.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        "l1" stands for ``l1_ratio=1``, and None for ``C=inf``. The others follow `l1_ratio`.
    C : float, default=1.0
        Inverse strength of the penalty.
    alpha : float, default=None
        Strength of the penalty, as in scikit-learn 1.10: another way to give ``1 / C``.
    l1_ratio : float, default=0.0
        Share of the penalty that is L1, which sets weights to 0.
    tol : float, default=1e-4
        Stopping tolerance, relative to the objective.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows.
    max_iter : int, default=100
        Most Newton steps. Each stands for ten passes of coordinate ascent, or with an L1 penalty
        for 50 quasi-Newton steps.
    scale : bool, default=False
        Standardise numeric columns first, leaving out wild cells.
    n_jobs : int, default=None
        Threads, which share the rows of a large table. None uses every core.
    dual, intercept_scaling, random_state, solver, verbose, warm_start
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
    n_iter_ : ndarray of shape (1,)
        Iterations taken.

    Notes
    -----
    It is solved by Newton's method; on wide sparse rows by dual coordinate ascent, while that makes
    good progress; and with an L1 penalty by L-BFGS-B, which is slower. Missing values,
    categories, scaling and convergence are as for `LinearSVC`.
    """

    _output = "logit"
    _swept = frozenset({"C", "alpha"})
    _rules: ClassVar = {
        "penalty": rules.one_of("l2", "l1", "elasticnet") | rules.NONE,
        "C": rules.number(1e-100, ends="(]"),
        "alpha": rules.NONE | rules.number(0, 1e100, "[)"),
        "l1_ratio": rules.NONE | rules.number(0, 1, "[]"),
        "tol": rules.NON_NEGATIVE,
        "intercept_scaling": rules.POSITIVE,
        "solver": rules.one_of(
            "auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"
        ),
        "max_iter": rules.whole(1),
        "verbose": VERBOSITY,
        **dict.fromkeys(["dual", "fit_intercept", "warm_start"], rules.FLAG),
    }

    penalty: str | None = "l2"
    _: KW_ONLY
    C: float = 1.0
    alpha: float | None = None
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = None
    solver: str = "auto"
    max_iter: int = 100
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None
    scale: bool = False

    @property
    def n_iter_(self) -> np.ndarray:
        return np.array([super().n_iter_])

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.alpha is not None and self.C != 1:
            raise ValueError(
                f"LogisticRegression was given both C={self.C!r} and alpha={self.alpha!r}. "
                "Give only one: alpha is 1 / C."
            )

    @property
    def _strength(self) -> float:
        if self.penalty is None:
            return 0.0
        return 1 / float(self.C) if self.alpha is None else float(self.alpha)

    def _path(self, design: DesignMatrix, labels: Labels, strengths: list[float]) -> list[Solution]:
        centre = np.zeros(design.dense.shape[1])
        if not self.fit_intercept:
            design = replace(design, constant=0.0)
        elif not self.scale and _is_off_centre(design.dense):  # The intercept absorbs any shift.
            centre = labels.weights @ design.dense / labels.weights.sum()
            design = replace(design, dense=design.dense - centre)
        kind = Binomial if labels.n_classes == 2 else Multinomial
        loss = kind(labels.codes, labels.weights, positive_classes(labels))
        penalties = [np.where(np.arange(design.width), strength, 0.0) for strength in strengths]
        l1_ratio = 1.0 if self.penalty == "l1" else self.l1_ratio or 0.0
        solutions = self._smooth_path(design, loss, penalties, l1_ratio, self._threads)
        for solution in solutions:
            intercepts = solution.weights[:, 0]
            intercepts -= solution.weights[:, 1 : 1 + len(centre)] @ centre
            if loss.coupled:
                intercepts -= intercepts.mean()
        return solutions


def _is_off_centre(dense: Floats) -> bool:
    """Whether a centred copy pays: offsets slow the solver, and large ones lose digits."""
    sample = dense[:: 1 + len(dense) // _SAMPLED_ROWS]
    squares = np.einsum("ij,ij->j", sample, sample) / len(sample)
    return bool((np.square(sample.mean(axis=0)) > _LARGEST_OFFSET**2 * squares).any())
