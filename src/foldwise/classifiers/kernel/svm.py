"""The support vector classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from foldwise.classifiers.base import Setting, as_decision
from foldwise.classifiers.kernel.base import KERNEL_RULES, KernelClassifier
from foldwise.classifiers.kernel.form import Expansion, Rule, class_scores
from foldwise.classifiers.kernel.functions import Kernel
from foldwise.classifiers.kernel.models import stacked_scores
from foldwise.classifiers.kernel.path import CostPath, unsolved_paths
from foldwise.classifiers.kernel.smo import LEAST_VIOLATION, Stopping
from foldwise.classifiers.kernel.solver import Solver
from foldwise.classifiers.kernel.temperature import fit_sharpness
from foldwise.classifiers.kernel.training import Training
from foldwise.classifiers.linear.form import missing_weights, public_features
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Floats32, Ints, softmax
from foldwise.runtime.messages import warn
from foldwise.runtime.stored import require, stored
from foldwise.runtime.threads import serial_blas

_REFINED_ROWS = 100  # Problems this small are solved to rounding error, in microseconds.
_REFINING_STEPS = 2000


@stored("SvmRecord")
class SvmRecord:
    """What an SVM keeps of its training.

    `steps` and `widths` are per pair of classes, and `slacks` is laid out as the coefficients.

    `sharpness` multiplies margins before their softmax; None if no probabilities were fitted.
    """

    steps: Ints
    widths: Floats
    slacks: Floats32
    class_weights: Floats
    converged: bool
    sharpness: float | None


def _has_probabilities(estimator: "SVC") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba needs probability=True. Set it, then fit.")
    return True


@with_parameters
class SVC(KernelClassifier):
    """Support vector classifier, with one machine for each pair of classes.

    Each machine minimises ``|w|^2 / 2 + C sum(slack)`` subject to ``y (w.x + b) >= 1 - slack``.

    Parameters
    ----------
    C : float, default=1.0
        Cost of slack. ``inf`` is the hard margin, which refuses data that is not separable.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", a row of X holds kernel values with every training row. A callable
        takes two matrices of features, and returns a value for each pair of their rows.
    degree : int, default=3
        Degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (features x variance of all cells), and "auto" is 1 / features.
    coef0 : float, default=0.0
        Constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Accepted for compatibility; the solver works on all rows.
    probability : bool, default=False
        Offer `predict_proba`, at the cost of five more fits.
    tol : float, default=1e-3
        Largest violation of the optimality conditions at which to stop.
    cache_size : float, default=1000
        Most megabytes of kernel values to hold, over all threads.
    class_weight : dict or "balanced", default=None
        Multiplies C for the rows of each class.
    verbose : bool or int, default=False
        Accepted for compatibility; nothing is printed.
    max_iter : int, default=-1
        Most steps for each pair of classes. -1 means 10 million, or 100 a row if that is more.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column per class, or per pair of classes.
    break_ties : bool, default=False
        Accepted for compatibility; tied votes always go to the larger sum of margins.
    random_state : int, RandomState or None, default=None
        Seeds the folds on which probabilities are fitted.
    gamma_factor : float, default=1.0
        Multiplies gamma, so that a search can try multiples of "scale".
    multiclass : {"votes", "margin"}, default="votes"
        Score a class by the pairs that it wins, or by its least margin over a rival.
    scale : bool, default=False
        Standardise numeric columns first, leaving out wild cells.
    n_jobs : int or None, default=None
        Threads; None means every usable core.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : ndarray
        The support vectors' positions in X, their encoded features, and their count per class.
    dual_coef_, intercept_, coef_ : ndarray
        Laid out as in scikit-learn. `coef_` needs the linear kernel, and weighs encoded features.
    slack_ : ndarray
        Each support vector's slack, laid out as `dual_coef_`. Other rows have none.
    margin_width_ : ndarray of shape (pairs,)
        2 / |w|, in the kernel's feature space.
    gamma_ : float
        The gamma that was used.
    class_weight_, n_iter_, fit_status_
        Each class's factor on C; steps per pair; 0 if the solver converged, else 1.

    Notes
    -----
    Sparse rows with under a tenth of their cells filled stay sparse, as do `support_vectors_`.
    Missing values and categories are as for `LinearSVC`. Reaching `max_iter` warns. A precomputed
    or callable kernel's whole matrix is held, whatever `cache_size` says. It is refused if it is
    asymmetric, and warns if it is not positive semi-definite; above 2,000 rows, an evenly spaced
    part is judged. A model with a callable cannot be saved, and neither kind exports to ONNX.

    Unlike in scikit-learn, `predict` always agrees with `decision_function`, "scale" counts the row
    weights, and probabilities are a softmax of margins with one fitted sharpness, not pairwise
    Platt scaling.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[-1], [3]], ["a", "b"])
    >>> model.coef_, model.intercept_, model.margin_width_
    (array([[0.5]]), array([-0.5]), array([4.]))
    """

    _rules: ClassVar = KERNEL_RULES | {
        "C": rules.number(0, ends="(]"),
        "shrinking": rules.FLAG,
        "probability": rules.FLAG,
        "tol": rules.POSITIVE,
        "cache_size": rules.POSITIVE,
        "verbose": rules.FLAG | rules.whole(0),
        "max_iter": rules.whole(-1),
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.FLAG,
        "multiclass": rules.one_of("votes", "margin"),
    }
    _swept = frozenset({"C", "gamma", "gamma_factor"})
    _centred_kernels = ("rbf", "linear")

    _: KW_ONLY
    C: float = 1.0
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 1000
    class_weight: Any = None
    verbose: bool | int = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    gamma_factor: float = 1.0
    multiclass: Any = "votes"
    scale: bool = False
    n_jobs: int | None = None

    def decision_function(self, X: Any) -> Floats:
        """Return a score per class or per pair; for two classes, one that favours the second."""
        form = self._fitted.form
        if self.decision_function_shape == "ovr" or form.rule == "direct":
            return as_decision(self._scores(X))
        with serial_blas:
            return form.outputs(self._rows(X), self._threads)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability. The largest is that of the predicted class."""
        form, sharpness = self._fitted.form, self._fitted.record.sharpness
        if sharpness is None:
            raise ValueError("This SVC was fitted with probability=False. Fit it again.")
        n_classes = len(form.basis.counts)
        with serial_blas:
            outputs = form.outputs(self._rows(X), self._threads).T
        logits = sharpness * class_scores(outputs, n_classes, _rule(n_classes, "margin")).T
        # Where no class wins all its pairs, votes may choose another than margins do.
        winners = class_scores(outputs, n_classes, form.rule).argmax(axis=0)
        logits -= logits.max(axis=1, keepdims=True)
        logits[np.arange(len(logits)), winners] = 1e-12
        return softmax(self._widened(logits))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def coef_(self) -> Floats:
        return self._weights()[:, public_features(self._fitted.schema)]

    @property
    def missing_coef_(self) -> Floats:
        return missing_weights(self._weights(), self._fitted.form.basis.encoding)

    def _weights(self) -> Floats:
        form = self._fitted.form
        if form.kernel.name != "linear":
            raise AttributeError("coef_ needs the linear kernel.")
        return form.linear.weights[:, 1:].copy()

    @property
    def intercept_(self) -> Floats:
        form = self._fitted.form
        return form.linear.weights[:, 0].copy() if form.kernel.name == "linear" else form.intercepts

    @property
    def slack_(self) -> Floats:
        return self._fitted.record.slacks.astype(np.float64)

    @property
    def margin_width_(self) -> Floats:
        return self._fitted.record.widths

    @property
    def class_weight_(self) -> Floats:
        factors = np.zeros(len(self.classes_))
        factors[self._fitted.present] = self._fitted.record.class_weights
        return factors

    @property
    def n_iter_(self) -> Ints:
        return self._fitted.record.steps

    @property
    def fit_status_(self) -> int:
        return int(not self._fitted.record.converged)

    def _learn(self, table: Table, labels: Any) -> tuple[Expansion, SvmRecord]:
        training = self._training(table, labels)
        kernel = self._kernel(self._gamma(training, {}))
        (path,) = self._solve(training, labels, [kernel], [[self.C]])
        models = path.models()
        form = models.expansion(training, _rule(labels.n_classes, self.multiclass))
        slacks = path.slacks.take(models.support, axis=1).clip(0, np.finfo(np.float32).max)
        record = SvmRecord(
            path.duals.steps[0],
            path.margin_widths(),
            slacks.astype(np.float32),
            labels.class_weights,
            path.failure is None,
            self._sharpness(table, labels) if self.probability else None,
        )
        return form, record

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        training = self._training(train, labels)
        kernels, penalties, places = self._grouped(training, settings, "C")
        models = [path.models() for path in self._solve(training, labels, kernels, penalties)]
        rule = _rule(labels.n_classes, self.multiclass)
        scores = stacked_scores(models, training, test, rule, self._threads)
        return (scores[place].T.copy() for place in places)

    def _solve(
        self,
        training: Training,
        labels: Labels,
        kernels: Sequence[Kernel],
        penalties: Sequence[Sequence[float]],
    ) -> list[CostPath]:
        """Solve each kernel at its ascending values of C."""
        n_rows = len(training.order)
        most_steps = int(self.max_iter) if self.max_iter >= 0 else max(10**7, 100 * n_rows)
        limits = Stopping(
            tolerance=max(float(self.tol), LEAST_VIOLATION),
            least_steps=min(_REFINING_STEPS, most_steps) if n_rows <= _REFINED_ROWS else 0,
            most_steps=min(most_steps, 2**62),
            thinnest=0.0,
        )
        paths = unsolved_paths(training, kernels, penalties, limits)
        Solver(paths, 1e6 * self.cache_size).solve(self._threads)
        for path in paths:
            path.refuse_inseparable(labels.classes)
        if failure := next((path.failure for path in paths if path.failure), None):
            warn(
                f"The SVM solver {failure} and did not converge. Try scaling the columns "
                "(scale=True), a smaller C, or a larger max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return paths

    def _sharpness(self, table: Table, labels: Labels) -> float:
        plain = self._with({"multiclass": "margin", "class_weight": None})
        return fit_sharpness(plain, table, labels, self._seed())

    def _check_loaded(self) -> None:
        super()._check_loaded()
        form, record = self._fitted.form, self._fitted.record
        require(
            isinstance(record, SvmRecord)
            and (form.rule == "direct") == (len(form.basis.counts) == 2)
            and record.class_weights.shape == form.basis.counts.shape
            and (record.sharpness is None or 0 < record.sharpness < 1e6),
            "the SVM's record does not match its form",
        )


def _rule(n_classes: int, multiclass: Rule) -> Rule:
    return "direct" if n_classes == 2 else multiclass
