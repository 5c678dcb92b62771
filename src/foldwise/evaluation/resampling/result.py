"""What `evaluate` returns, and the comparison of two of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.evaluation.display import Tabular
from foldwise.evaluation.inference import bootstrap, intervals
from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.held_out import HeldOut, held_out_test
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.inference.significance import TestResult
from foldwise.evaluation.metrics.contingency import Contingency, contingency
from foldwise.evaluation.metrics.measures import Measure, measure_for, measure_named, standard_names
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints

BOOTSTRAPS = ("bootstrap", "loo-bootstrap", ".632", ".632+")
_BIASED = {
    "bootstrap": "testing on training rows is optimistic",
    "loo-bootstrap": "training on 63% of the rows is pessimistic",
    ".632": "the rule is optimistic for a learner that memorises",
    ".632+": "the rule's bias does not shrink with more rows",
}
"""Why each bootstrap gets no interval."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Tabular):
    """Held-out predictions, from which any measure can be estimated without fitting again.

    It prints as a table of the usual measures. A `metric` is a name or a scorer; `options` are
    `positive`, `class_weights` and `costs`, as for `foldwise.metrics.score`.
    """

    _description: str
    _protocol: str
    _held_out: HeldOut
    _groups: Ints | None
    _apparent: Predictions | None
    _times: Floats | None = None

    @cached_property
    def predictions(self) -> Predictions:
        """Every test prediction, for curves. A row tested three times has weight 1/3 in each."""
        return self._held_out.pooled

    def estimate(self, metric: Any = "accuracy", **options: Any) -> Estimate:
        """Return the measure with its 95% interval and its spread between splits."""
        return self._estimate(self._measure(metric, options))

    def per_split(self, metric: Any = "accuracy", **options: Any) -> Floats:
        """Return the measure on each split's test rows, with NaN where it is undefined."""
        return self._held_out.per_split(self._measure(metric, options))

    def contingency(self) -> Contingency:
        """Return the contingency matrix of `predictions`; it has `per_class()`."""
        return contingency(self.predictions)

    def _measure(self, metric: Any, options: dict[str, Any]) -> Measure:
        example = self._held_out.predictions
        return measure_for(metric, example, is_weighted=example.weights is not None, **options)

    def _estimate(self, measure: Measure) -> Estimate:
        value = self._out_of_bag(measure) if self._protocol in BOOTSTRAPS[1:] else None
        found = Forecast(self._held_out, self._groups, self._times).estimate(measure, value)
        if bias := _BIASED.get(self._protocol):
            reason = found.reason or f"{bias}; folds give one"
            found = replace(found, low=np.nan, high=np.nan, reason=reason)
        values = self._held_out.per_split(measure)
        values = values[~np.isnan(values)]
        return replace(found, spread=float(values.std(ddof=1)) if len(values) > 1 else np.nan)

    def _out_of_bag(self, measure: Measure) -> float:
        left_out = measure(self.predictions)
        if self._apparent is None:
            return left_out
        training = measure(self._apparent)
        if self._protocol == ".632":
            return bootstrap.point_632(training, left_out)
        sign = measure.sign
        uninformed = bootstrap.no_information(measure, self._apparent)
        return sign * bootstrap.point_632_plus(sign * training, sign * left_out, sign * uninformed)

    @cached_property
    def _summary(self) -> list[Estimate]:
        predictions = self._held_out.predictions
        measures = [measure_named(name, predictions.classes) for name in standard_names()]
        return [self._estimate(measure) for measure in measures if measure.applies_to(predictions)]

    def _caption(self) -> str:
        has_intervals = self._protocol not in _BIASED
        return f"{self._description}; 95% intervals" if has_intervals else self._description

    def _columns(self) -> dict[str, Any]:
        return intervals.estimate_columns(self._summary)

    def _notes(self) -> list[str]:
        return intervals.estimate_notes(self._summary)


def paired_test(
    first: Evaluation,
    second: Evaluation,
    metric: Any = "accuracy",
    test: str | None = None,
    **options: Any,
) -> TestResult:
    """Test whether two classifiers, evaluated on the same splits, differ.

    Parameters
    ----------
    first, second : Evaluation
    metric : str or scorer, default="accuracy"
    test : {"corrected-t", "t", "z", "rows", "mcnemar"}, optional
        The first three use the difference on each split, the last two that on each row. The
        default is "corrected-t", or "rows" where splits are too few, too small or too alike for it.
    **options
        `positive`, `class_weights` and `costs`, as for `Evaluation.estimate`.

    Notes
    -----
    "corrected-t" is Nadeau and Bengio's test: the variance of the J splits' differences is
    multiplied by 1/J + test rows / training rows, because the training sets overlap. The classic
    "t" and "z" raise far too many false alarms on splits of one table. "mcnemar" is exact for
    accuracy on rows that are each tested once, and compares fitted models, not methods. "rows" is
    the same idea for any measure and for groups; for ROC AUC it is DeLong's test.
    """
    (rules.NONE | rules.one_of("corrected-t", "t", "z", "rows", "mcnemar")).check("test", test)
    ours, theirs = first._held_out, second._held_out
    _require_same_splits(ours, theirs)
    measure = first._measure(metric, options)
    for predictions in (ours.predictions, theirs.predictions):
        if not measure.applies_to(predictions):
            raise ValueError(
                f"{measure.title} needs {measure.needs}, which one of the classifiers does not "
                "give. Compare them by another measure."
            )
    if test == "mcnemar" and (
        measure.name != "accuracy" or first._groups is not None or ours.pooled.weights is not None
    ):
        raise ValueError(
            "McNemar's test is for accuracy, on ungrouped, unweighted rows that are each tested "
            "once. Use test='rows', or the default."
        )
    return held_out_test(measure, ours, theirs, first._groups, test)


def _require_same_splits(ours: HeldOut, theirs: HeldOut) -> None:
    marks = [
        (each.edges, row_positions(each.predictions), each.predictions.truth)
        for each in (ours, theirs)
    ]
    if not all(map(np.array_equal, *marks)):
        raise ValueError(
            "The two evaluations tested different rows, so they cannot be paired. Evaluate both "
            "with the same rows, cv, groups, time and random_state."
        )
