"""A point's nearest rows, under each way of measuring distance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from foldwise.classifiers.neighbours.estimator import KNeighborsClassifier
from foldwise.explanation.wording import one_line
from foldwise.report.pictures import style
from foldwise.report.pictures.plane import Plane
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats

_NORMS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "gower": 1}
_METRIC = rules.one_of(*_NORMS, "cosine")
_VIEW = 1.1  # Half the width of a panel, in widths of its ball.


def neighbours(
    X: Any,
    y: Any,
    point: Sequence[float],
    *,
    n_neighbors: int = 5,
    metrics: Sequence[str] = ("euclidean", "manhattan", "chebyshev", "cosine"),
    ax: Any = None,
) -> Figure:
    """Ring the rows nearest to `point` among two numeric columns, a panel for each of `metrics`.

    A panel closes in on the ball that just holds the neighbours, and its title gives their vote.
    "gower" is the other metric on offer. Columns are not scaled.
    """
    plane, query = Plane.of_two_numbers(X, y), np.array([point], dtype=np.float64)
    if query.shape != (1, 2) or not np.isfinite(query).all():
        raise ValueError(f"point must be two numbers, one for each column, not {point!r}.")
    metrics = [metrics] if isinstance(metrics, str) else metrics
    for metric in metrics or [""]:
        _METRIC.check("Each of metrics", metric)
    models = [
        KNeighborsClassifier(n_neighbors, metric=metric).fit(plane.points, plane.labels)
        for metric in metrics
    ]
    axes = style.panels(ax, len(metrics))
    for panel, metric, model in zip(axes, metrics, models, strict=True):
        nearest = plane.points[model._fitted.form.voters(model._rows(query)).rows]
        vote = f"{one_line(model.predict(query)[0], 20)}, {model.predict_proba(query).max():.0%}"
        plane.frame(panel, f"{metric.capitalize()}: {vote}")
        plane.draw_rows(panel, key=panel is axes[0])
        style.rings(panel, *nearest.T)
        style.dots(panel, *query.T, marker="*", markersize=13, color=style.INK, mec="w", zorder=4)
        outline = _reach(metric, query[0], nearest, plane.points)
        panel.fill(*outline.T, facecolor=style.RULE, edgecolor=style.MUTED, lw=0.9, zorder=0)
        width, height = _VIEW * np.ptp(outline, axis=0)
        if metric != "cosine" and width:
            across, up = query[0]
            panel.set(xlim=(across - width, across + width), ylim=(up - height, up + height))
            panel.set_box_aspect(1)
    return style.figure_of(axes)


def _reach(metric: str, point: Floats, nearest: Floats, rows: Floats) -> Floats:
    """The outline of the ball around `point`, or the cosine's wedge, that just holds `nearest`."""
    if metric == "cosine":
        here = complex(*point)
        widest = np.abs(np.angle(nearest @ [1, 1j] * here.conjugate())).max()
        arc = np.exp(1j * (np.angle(here) + np.linspace(-widest, widest, 65)))
        edge = np.r_[0, 4 * max(np.abs(rows).max(), abs(here)) * arc]
        return np.column_stack([edge.real, edge.imag])
    ranges = np.ptp(rows, axis=0)
    units = np.where((ranges > 0) & (metric == "gower"), ranges, 1.0)
    turns = np.linspace(0, 2 * np.pi, 129)
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    radius = np.linalg.norm((nearest - point) / units, _NORMS[metric], axis=1).max()
    ball = circle / np.linalg.norm(circle, _NORMS[metric], axis=1, keepdims=True)
    return point + radius * units * ball
