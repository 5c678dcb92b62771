"""Every measure of one fixed classifier on one set of test rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.data.class_order import codes_in_order, declared_order, given_order
from foldwise.evaluation.display import Tabular, json_number
from foldwise.evaluation.inference import intervals
from foldwise.evaluation.inference.intervals import Estimate, Uncertainty
from foldwise.evaluation.metrics.column_order import (
    classes_in_order,
    refuse_other_column_order,
    with_classes_reordered,
)
from foldwise.evaluation.metrics.contingency import Contingency, contingency
from foldwise.evaluation.metrics.curves import Lift
from foldwise.evaluation.metrics.measure_kinds import Measure, RankMeasure, TopClassesMeasure
from foldwise.evaluation.metrics.measures import measure_named, standard_names
from foldwise.evaluation.metrics.predictions import Predictions, positive_code, row_weights
from foldwise.evaluation.metrics.ranking import class_ranking
from foldwise.evaluation.metrics.rates import RATES
from foldwise.evaluation.metrics.responses import as_predictions
from foldwise.evaluation.metrics.score_totals import ScoreTotals
from foldwise.runtime.messages import Message, Setting, counted

_ROUNDED = (
    "To bound memory, very close scores were tied. That can move the last digits of the measures "
    "of ranking, and nothing else."
)


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard(Tabular):
    """The measures of one set of predictions, each with a 95% interval.

    The intervals allow for the luck of these test rows, taken as independent. They are about this
    one fitted classifier, not about the method that made it.
    """

    _matrix: Contingency
    _scores: ScoreTotals | None
    _options: Mapping[str, Any]
    _rows: Predictions | None = None

    def estimate(self, metric: str = "accuracy") -> Estimate:
        """Return any measure, by name, with its interval."""
        measure = measure_named(metric, self._matrix.classes, **self._options)
        if self._rows is not None and self._rows.weights is not None:
            # Counts cannot tell one heavy row from many light ones.
            return intervals.estimate(measure, [self._rows], is_one_model=True)
        if measure.needs == "labels":
            return _of_counts(measure, self._matrix)
        tally = self._scores
        if tally is None or (measure.needs == "probabilities" and not tally.are_probabilities):
            return intervals.undefined(measure, f"it needs {measure.needs}, and there are none")
        positive = self._options.get("positive")
        if positive is not None and str(positive) not in map(str, tally.classes):
            return intervals.undefined(measure, "the positive class has no scores")
        measure = measure_named(metric, tally.classes, positive=positive)
        if isinstance(measure, RankMeasure):
            return _of_rankings(measure, tally)
        if isinstance(measure, TopClassesMeasure):
            return _of_places(measure, tally)
        return _of_losses(measure, tally)

    def __getitem__(self, metric: str) -> float:
        rows, measure = self._rows, measure_named(metric, self._matrix.classes, **self._options)
        if rows is None or (rows.weights is None and measure.needs == "labels"):
            return self.estimate(metric).value
        return measure(rows)  # Quicker, without the interval.

    def lift(self, bins: int = 10) -> Lift | None:
        """Return the positive class's lift table, or None without scores or such a class."""
        tally, positive = self._scores, self._options.get("positive")
        if tally is None or (positive is None and len(tally.classes) != 2):
            return None
        if positive is not None and str(positive) not in map(str, tally.classes):
            return None
        code, rows = positive_code(tally.classes, positive), self._rows
        ranking = tally.ranking(code) if rows is None else class_ranking(rows, code)
        return Lift.of(tally.classes[code], ranking, bins)

    def contingency(self) -> Contingency:
        """Return the contingency matrix; it has `per_class()`."""
        return self._matrix

    def to_dict(self) -> dict[str, Any]:
        """Return plain values fit for JSON, with None for NaN."""
        matrix, each, lift = self._matrix, self._matrix.per_class(), self.lift()
        return {
            "rows": self._n_rows,
            "classes": [str(label) for label in matrix.classes],
            "measures": {
                name: {"title": found.title} | found.to_dict()
                for name, found in self._summary.items()
            },
            "per_class": {
                str(label): {"rows": round(each.rows[code])}
                | {name: json_number(getattr(each, name)[code]) for name in RATES}
                for code, label in enumerate(matrix.classes)
            },
            "lift": lift and lift.to_dicts(),
            "contingency": {
                "rows": "true",
                "columns": "predicted",
                "counts": matrix.counts.tolist(),
            },
        }

    @property
    def _n_rows(self) -> int:
        return int(self._matrix.counts.sum()) if self._rows is None else len(self._rows)

    @cached_property
    def _summary(self) -> dict[str, Estimate]:
        return {name: self.estimate(name) for name in self._names()}

    def _names(self) -> list[str]:
        given = ["labels"]
        if self._scores is not None:
            given += ["scores", "probabilities"] if self._scores.are_probabilities else ["scores"]
        options, classes = self._options, self._matrix.classes
        chosen = (options.get(key) for key in ("class_weights", "costs", "order"))
        names = standard_names(len((self._scores or self._matrix).classes), *chosen)
        return [name for name in names if measure_named(name, classes, **options).needs in given]

    def _caption(self) -> str:
        return f"Measures on {counted(self._n_rows, 'row')}; 95% intervals"

    def _columns(self) -> dict[str, Any]:
        return intervals.estimate_columns(list(self._summary.values()))

    def _notes(self) -> list[str]:
        notes = intervals.estimate_notes(list(self._summary.values()))
        return [*notes, _ROUNDED] if self._scores and self._scores.is_rounded else notes


def score(
    y_true: Any,
    y_predicted: Any = None,
    *,
    probabilities: Any = None,
    scores: Any = None,
    classes: Any = None,
    positive: Any = None,
    class_weights: Any = None,
    costs: Any = None,
    sample_weight: Any = None,
    order: Any = None,
) -> Scorecard:
    """Measure predictions from any source against the true labels.

    Parameters
    ----------
    y_true, y_predicted, probabilities, scores, classes, sample_weight
        As for `as_predictions`.
    positive : label, optional
        The class that precision, recall and the like refer to. By default it is the last of two
        classes; with more, those measures are macro averages. A single column is about it.
    class_weights : dict, optional
        Adds "weighted_accuracy", in which each class counts this much. Others weigh 1.
    costs : dict or matrix, optional
        Adds "cost": `{class: cost of missing it}`, `{(true, predicted): cost}`, or a matrix with
        true classes as rows.
    order : list, optional
        The classes from lowest to highest. Adds "quadratic_weighted_kappa" and
        "mean_class_distance", and is the order of the matrix. Columns of probabilities or scores
        stay in sorted order, unless `classes` says otherwise.

    Returns
    -------
    Scorecard
        `card["f1"]` is a measure's value, and `card.estimate("f1")` has its interval too.

    Notes
    -----
    Of two classes that are numbers written as text, the greater is the last. An undefined measure
    is NaN with a `reason`, never 0, and averages leave out the classes for which it is undefined.
    Tied scores move together in ROC AUC, average precision, KS and Gini, and share the places that
    are left in top-k accuracy. Log loss and the Brier score are clipped and scaled as in
    scikit-learn. Labels that are an ordered categorical give their order, but unnamed columns are
    then still taken to be sorted.
    """
    order = None if order is None else given_order(order)
    numbers = scores if probabilities is None else probabilities
    are_columns_named = classes is not None or np.ndim(numbers) < 2
    if order is not None and classes is None:
        classes = classes_in_order(order, y_true, y_predicted, numbers)
    predictions = as_predictions(
        y_true,
        y_predicted,
        probabilities=probabilities,
        scores=scores,
        classes=classes,
        positive=positive,
        sample_weight=sample_weight,
    )
    may_reorder = order is not None or (classes is None and costs is None)
    if order is None:  # A categorical says nothing of the order of the caller's columns or costs.
        order = declared_order(y_true, predictions.classes, is_needed=False)
    if order is not None and not are_columns_named:
        refuse_other_column_order(predictions, order)
    if order is not None and may_reorder:
        predictions = with_classes_reordered(
            predictions, codes_in_order(predictions.classes, order)
        )
    tally = None
    if probabilities is not None or scores is not None:
        tally = ScoreTotals(predictions.classes)
        tally.add(predictions)
    options = {"positive": positive, "class_weights": class_weights, "costs": costs, "order": order}
    card = Scorecard(contingency(predictions), tally, options, predictions)
    card._names()  # A wrong option is refused now, not when the card is printed.
    return card


def lift_table(
    y_true: Any,
    probabilities: Any,
    bins: int = 10,
    *,
    classes: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
) -> Any:
    """Rank rows by the probability of the positive class, and cut them into equal `bins`.

    Returns a Polars frame, best bin first, with the columns of `Lift`. One column of
    `probabilities` may be any score that favours `positive`. The rest is as for `score`.
    """
    given = {"scores" if np.ndim(probabilities) == 1 else "probabilities": probabilities}
    rows = as_predictions(
        y_true, classes=classes, positive=positive, sample_weight=sample_weight, **given
    )
    if positive is None and len(rows.classes) > 2:
        about = f"Lift is of one class, and there are {len(rows.classes)}. Name it with "
        raise ValueError(Message(about, Setting("positive"), "."))
    code = positive_code(rows.classes, positive)
    return Lift.of(rows.classes[code], class_ranking(rows, code), bins).to_frame()


def _of_counts(measure: Measure, matrix: Contingency) -> Estimate:
    """Each cell of the matrix stands for as many like rows as it counts."""
    truth, predicted = np.nonzero(matrix.counts)
    counts = matrix.counts[truth, predicted] * 1.0
    cells = Predictions(matrix.classes, truth, predicted, weights=counts)
    if reason := measure.why_undefined(cells):
        return intervals.undefined(measure, reason)
    variance = float((measure.influences(cells) ** 2 / counts).sum())
    return intervals.with_interval(measure, measure(cells), _uncertainty(measure, cells, variance))


def _of_losses(measure: Measure, tally: ScoreTotals) -> Estimate:
    totals, n_rows = tally.losses(measure.name), int(tally.counts.sum())
    mean = float(totals.total / n_rows)
    variance = max(totals.squares / n_rows - mean**2, 0.0) / n_rows
    worst = intervals.worst_loss(measure, totals.worst, totals.possible, n_rows)
    return intervals.with_interval(measure, mean, Uncertainty(variance, n_rows, 1 / n_rows, worst))


def _of_places(measure: TopClassesMeasure, tally: ScoreTotals) -> Estimate:
    ahead, tied, counts = tally.places()
    credits, n_rows = measure.credits(ahead, tied), int(counts.sum())
    mean = float(credits @ counts / n_rows)
    variance = float((credits - mean) ** 2 @ counts) / n_rows**2
    return intervals.with_interval(measure, mean, Uncertainty(variance, n_rows, 1 / n_rows))


def _of_rankings(measure: RankMeasure, tally: ScoreTotals) -> Estimate:
    rankings = [tally.ranking(code) for code in measure.codes]
    value = measure.of_rankings(rankings)
    if np.isnan(value):
        return intervals.undefined(measure, measure.undefined)
    present = np.flatnonzero(tally.counts)
    counts = tally.counts[present].astype(np.float64)
    sizes = Predictions(tally.classes, present, present, weights=counts)
    error = _uncertainty(measure, sizes, measure.variance(rankings))
    return intervals.with_interval(measure, value, error)


def _uncertainty(measure: Measure, cells: Predictions, variance: float) -> Uncertainty:
    """Each of `cells` stands for as many like rows as its weight."""
    evidence = measure.evidence(cells)
    if not evidence.any():
        return Uncertainty(variance, 1.0)
    of_one_row = evidence / row_weights(cells) / evidence.sum()
    units = evidence.sum() / (of_one_row @ evidence)
    return Uncertainty(variance, float(units), float(of_one_row.max()), measure.bounds[1])
