"""How good held-out predictions are: the contingency matrix, and curves over the threshold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from foldwise.evaluation.metrics import contingency as matrices
from foldwise.evaluation.metrics import curves
from foldwise.explanation.wording import one_line
from foldwise.report.pictures import style
from foldwise.report.pictures.sources import outcome_if_study, positive_of, predictions_of
from foldwise.report.thresholds import threshold_of
from foldwise.runtime.arrays import Floats

_MOST_NAMED_CURVES = 6
_WORST_NAMED = 3
_MOST_CURVES = 40
_MOST_POINTS = 300
_STEADY_BIN = 10
_MOST_NUMBERED_CLASSES = 30


def contingency(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the contingency matrix, each cell shaded by its share of the true class.

    `result` is a study, an evaluation or a `Contingency`.
    """
    is_matrix = isinstance(result, matrices.Contingency)
    matrix = result if is_matrix else matrices.contingency(predictions_of(result))
    counts, places = matrix.counts, np.arange(len(matrix.classes))
    side = min(3.4 + 0.2 * len(places), 9.0)
    ax = style.canvas(ax, (side, side))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax.pcolormesh(places, places, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1)
    if len(places) <= _MOST_NUMBERED_CLASSES:
        for true, called in np.argwhere(counts):
            shade = "white" if shares[true, called] > 0.45 else style.INK
            size = 9 if len(places) < 12 else 7
            style.write(ax, called, true, f"{counts[true, called]:.0f}", color=shade, fontsize=size)
    named = places[:: -(-len(places) // _MOST_NUMBERED_CLASSES)]
    is_crowded = sum(len(str(name)) for name in matrix.classes[named]) > 9 * side
    style.name_ticks(ax.xaxis, named, list(matrix.classes[named]), rotation=90 * is_crowded)
    style.name_ticks(ax.yaxis, named, list(matrix.classes[named]))
    ax.set(ylim=(len(places) - 0.5, -0.5), aspect="equal")
    return style.label(ax, "Predicted class", "True class")


def roc(result: Any, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of `positive`, or of each class against the rest.

    `result` is a study, an evaluation or a `RocCurve`. Of many classes, the worst are named.
    """
    found = _per_class(result, positive, curves.RocCurve, curves.roc_curve)
    lines = [(c.positive, c.false_positive_rate, c.true_positive_rate, c.auc) for c in found]
    ax = _unit_square(ax)
    ax.plot([0, 1], [0, 1], color=style.FAINT, linestyle="--", linewidth=1)
    _draw_curves(ax, lines, "AUC", "lower right")
    return style.label(ax, "False positive rate", "True positive rate (recall)")


def precision_recall(result: Any, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """Draw precision against recall for `positive`, or for each class against the rest.

    `result` is a study, an evaluation or a `PrecisionRecallCurve`.
    """
    found = _per_class(result, positive, curves.PrecisionRecallCurve, curves.precision_recall_curve)
    lines = [  # In steps, since a straight line between two points is not attainable.
        (c.positive, np.r_[0, c.recall.repeat(2)[:-1]], c.precision.repeat(2), c.average_precision)
        for c in found
    ]
    ax = _unit_square(ax)
    if len(found) == 1:
        ax.axhline(found[0].prevalence, color=style.FAINT, linestyle="--", linewidth=1)
    _draw_curves(ax, lines, "AP", "lower left")
    return style.label(ax, "Recall", "Precision")


def calibration(result: Any, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how often probabilities come true, with a dot's area by its number of rows.

    `result` is a study, an evaluation or a `CalibrationCurve`.
    """
    curve = result
    if not isinstance(result, curves.CalibrationCurve):
        curve = curves.calibration_curve(predictions_of(result), positive_of(result, positive))
    ax = _unit_square(ax)
    ax.plot([0, 1], [0, 1], color=style.FAINT, linestyle="--", linewidth=1)
    steady = curve.rows >= _STEADY_BIN
    ax.plot(curve.predicted[steady], curve.observed[steady], color=style.BLUE, lw=1, alpha=0.5)
    areas = 12 + 130 * curve.rows / curve.rows.max()
    ax.scatter(curve.predicted, curve.observed, areas, color=style.BLUE, lw=0, clip_on=False)
    style.write(ax, 0.02, 0.97, f"mean gap {curve.error:.3f}", ha="left")
    named = "the likeliest class" if curve.positive is None else one_line(curve.positive, 28)
    return style.label(ax, f"Probability given to {named}", "Share that came true")


def threshold_cost(
    result: Any, *, costs: Any = None, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the cost per row against the threshold, for two classes.

    `result` is a study, an evaluation or a `CostCurve`. Without `costs`, a study's own are used,
    or else each mistake costs 1. A dashed line marks the threshold of a study's model.
    """
    curve, outcome = result, outcome_if_study(result)
    if not isinstance(result, curves.CostCurve):
        if costs is None and outcome:
            costs = outcome.objective.decision.costs
        curve = curves.cost_curve(predictions_of(result), costs, positive_of(result, positive))
    inner = curve.thresholds[1:-1]
    is_share = bool(np.all((inner >= 0) & (inner <= 1)))
    low, high = (0, 1) if is_share else (inner.min(), inner.max())
    ax = style.canvas(ax)
    ax.plot(*_thinned(curve.thresholds.clip(low, high), curve.cost), color=style.BLUE)
    best = np.clip(curve.best_threshold, low, high)
    lowest = style.dots(ax, best, curve.best_cost, color=style.ORANGE, markersize=7, clip_on=False)
    key = [(lowest, f"lowest: {curve.best_cost:.3f} at {best:.2f}")]
    if (
        outcome
        and positive is None
        and 0 <= (used := threshold_of(outcome.predictor.decision)) <= 1
    ):
        line = ax.axvline(used, ymax=0.8, color=style.MUTED, linestyle="--", linewidth=1)
        key.append((line, f"the model's threshold: {used:.2f}"))
    style.legend(ax, key, "upper center")
    ax.set_ylim(0, 1.25 * curve.cost.max() or 1)
    ax.grid(axis="y", color=style.RULE)
    score = "probability" if is_share else "score"
    threshold = f"Answer {one_line(curve.positive, 20)} from this {score} up"
    return style.label(ax, threshold, "Cost per row")


def _per_class(result: Any, positive: Any, kind: type, trace: Callable[..., Any]) -> list[Any]:
    if isinstance(result, kind):
        return [result]
    if isinstance(result, list) and all(isinstance(each, kind) for each in result):
        return result
    predictions, positive = predictions_of(result), positive_of(result, positive)
    if positive is not None or len(predictions.classes) == 2:
        return [trace(predictions, positive)]
    return [trace(predictions, name) for name in predictions.classes]


def _unit_square(ax: Axes | None) -> Axes:
    ax = style.canvas(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def _draw_curves(
    ax: Axes, lines: Sequence[tuple[Any, Floats, Floats, float]], summary: str, corner: str
) -> None:
    """Each line is (class, x, y, area)."""
    lines = [line for line in lines if not np.isnan(line[3])]
    if not lines:
        raise ValueError("The held-out rows are all of one class, so there is nothing to rank.")
    rest = []
    if len(lines) > _MOST_NAMED_CURVES:
        by_area = sorted(lines, key=lambda line: line[3])
        lines, others = by_area[:_WORST_NAMED], by_area[_WORST_NAMED:]
        paths = [np.column_stack(_thinned(x, y)) for _, x, y, _ in others[:_MOST_CURVES]]
        grey = LineCollection(paths, colors=style.FAINT, linewidths=0.6)
        ax.add_collection(grey, autolim=False)
        rest = [(grey, f"{len(others)} others: {summary} from {others[0][3]:.3f}")]
    entries: list[tuple[Any, str]] = [
        (
            ax.plot(*_thinned(x, y), color=style.colour(code), linewidth=1.6)[0],
            f"{one_line(name, style.LONGEST_NAME)}: {summary} {area:.3f}",
        )
        for code, (name, x, y, area) in enumerate(lines)
    ]
    style.legend(ax, [*entries, *rest], corner)


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Keep the points on both sides of each step that the eye can see."""
    cells = [np.floor(v * _MOST_POINTS / (np.ptp(v) or 1)) for v in (x, y)]
    moves = np.any(np.diff(cells) != 0, axis=0)
    kept = np.r_[True, moves] | np.r_[moves, True]
    return x[kept], y[kept]
